"""The size and the kind of a training run."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from plimsoll_policy.quota.proposers.constants import Mode

Algorithm = Literal["pathwise", "ddpg", "sac"]


class Plan(NamedTuple):
    """How one mode is trained."""

    stretch: int  # the rounds that a gradient is carried back through: longer where a mistake lasts longer
    cells: int  # teams × pools, played side by side
    turns: int  # its share of the updates
    over_budget: float  # the share of pools that may be over the overrun budget at their present age


PLANS = {
    Mode.FIRM: Plan(stretch=504, cells=4096, turns=1, over_budget=0.07),
    Mode.RECLAIM: Plan(stretch=96, cells=8192, turns=3, over_budget=0.07),
    Mode.LEND: Plan(stretch=64, cells=6144, turns=2, over_budget=0.02),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    algorithm: Algorithm = "pathwise"  # for the networks
    modes: tuple[Mode, ...] = tuple(Mode)
    epochs: int = 6  # each ends with a score and a checkpoint
    updates: int = 120  # of each network, in each epoch. The rule gets an eighth as many.

    # Following the simulator's gradient.
    rounds: int = 2016  # in a pool's life
    drawn: int = 1200  # pools to train on
    plans: dict[Mode, Plan] = field(default_factory=PLANS.copy)

    # DDPG and SAC.
    episode_days: float = 14.0
    pools: int = 16  # simulated side by side
    batch: int = 256
    hold_hours: float = 4.0  # exploration noise is held this long, and one transition spans it
    discount: float = 0.95  # for each transition
    learning_rate: float = 1e-3
    restraint: float = 0.4  # the cost of a correction, so that one needs evidence
    alphas: tuple[float, float] = (1.0, 1.0)  # each agent's first weight on the other's reward
    beta: float = 2.0  # how fast those weights adapt; 0 fixes them
