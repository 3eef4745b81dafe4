"""What Plimsoll is compared with: rules at a fixed overcommit ratio, and the paper's baselines."""

from dataclasses import dataclass, replace

import numpy as np

from plimsoll_policy.quota import Proposal, View
from plimsoll_policy.quota.arrays import TINY
from plimsoll_policy.quota.sharing import Sharing, max_min
from plimsoll_policy.quota.steps import prepare
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_traces.base import Floats


def all_or_nothing(have: Floats, want: Floats, room: Floats) -> Floats:
    """In the tenants' order, in full or not at all: a model of how kotary and Capsule decide."""
    quota, more = have.copy(), want - have
    for tenant in np.flatnonzero(((more > 0) & (more <= room)).any(axis=1)):
        fits = (more[tenant] > 0) & (more[tenant] <= room)
        quota[tenant] = np.where(fits, want[tenant], have[tenant])
        room = room - more[tenant] * fits
    return quota


FIXED_RATIO_RULES: dict[str, Sharing] = {"all-or-nothing": all_or_nothing, "max-min": max_min}


def step_at_fixed_ratio(simulator: Simulator, share: Sharing, ratio: Floats | float) -> None:
    """Each resource is shared on its own, with no basic share. Reclaim, if it is on, is Plimsoll's.

    These rules know no loans.
    """
    pool, limits = simulator.pool(), simulator.limits
    now = float(simulator.scenario.times[simulator.step])
    state, memory, quota, _ = prepare(
        pool, limits, simulator.memory.aligned(pool.tenants, pool.resources), now=now
    )
    # Reclaimed quota is wanted again once its tenant presses, or the rule would hand it straight back.
    history = memory.of_tenants
    resting = (history.before_reclaim > 0) & (history.pressure < 1)
    want = np.where(resting, quota, state.asked)
    memory = replace(memory, of_tenants=history._replace(before_reclaim=history.before_reclaim * resting))
    simulator.apply(share(quota, want, ratio * pool.capacity - quota.sum(0)), memory)


def direct(view: View, factor_action: Floats, ratio_action: Floats) -> Proposal:
    """The paper's action space: from -1 to 1, actions span every factor and every ratio."""
    low, high = view.state.limits.factor_min, view.state.limits.factor_max
    return Proposal(factor=low + (high - low) * (factor_action + 1) / 2, ratio=(ratio_action + 1) / 2)


@dataclass(frozen=True)
class Random:
    rng: np.random.Generator

    def propose(self, view: View) -> Proposal:
        shape = view.firm.shape
        return direct(view, self.rng.uniform(-1, 1, shape[1:]), self.rng.uniform(-1, 1, shape))


@dataclass(frozen=True)
class Fixed:
    """The same actions whatever the state: by default, the middle of the action space."""

    factor: Floats | float = 0.0
    ratio: Floats | float = 0.0

    def propose(self, view: View) -> Proposal:
        return direct(view, self.factor + np.zeros(view.firm.shape[1]), self.ratio + 0 * view.firm)


@dataclass(frozen=True)
class GreedyOracle:
    """Grants the demand of the coming step, which no real policy can see."""

    simulator: Simulator

    def propose(self, view: View) -> Proposal:
        demand = self.simulator.scenario.demand[self.simulator.step]
        ratio = np.minimum(demand / np.maximum(view.state.most_firm, TINY), 1)
        return Proposal(factor=view.state.limits.factor_max + np.zeros(ratio.shape[1]), ratio=ratio)
