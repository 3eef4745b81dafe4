"""The size and the kind of a training run."""

from dataclasses import dataclass
from typing import Literal

from plimsoll_policy.quota.proposers.stances import Mode

Algorithm = Literal["pathwise", "ddpg", "sac"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    algorithm: Algorithm = "pathwise"  # for the networks
    modes: tuple[Mode, ...] = tuple(Mode)
    epochs: int = 6  # each ends with a validation and a checkpoint
    updates: int = 120  # of each network, in each epoch. The rule gets half as many.

    # Following the simulator's gradient.
    rounds: int = 2016  # in an episode
    columns: int = 128  # of 16 teams each, in a batch
    batches: int = 40  # drawn to train on; a quarter as many are drawn to validate on
    over_budget: float = 0.05  # the share of training pools that may pass the overrun budget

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
