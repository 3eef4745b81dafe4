"""Steps through a trace. A policy sees asks up to now, and deployments up to the step before.

Where the pool lends, it also hears of refused pods within the step, one at a time, as the operator does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plimsoll_policy.quota import Decision, Lending, Limits, Memory, Policy, Snapshot, decide
from plimsoll_policy.quota.arrays import TINY
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_simulation.quota.pods import admit, lend_in_bulk, pod_sizes
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import Floats, Ints

RECLAIM_AFTER_SECONDS = 6 * 3600.0  # a QuotaPool's default
RETRY_SECONDS = 2.0  # from a refusal, through a round and the nudge, to the workload's next try


@dataclass(frozen=True, kw_only=True, eq=False)
class Scenario:
    """A trace as the policy meets it."""

    times: Ints  # [T]
    tenants: tuple[str, ...]
    resources: tuple[str, ...]  # quota keys
    asked: Floats  # [T, N, R]; NaN while a tenant is away
    demand: Floats  # [T, N, R]
    capacity: Floats  # [T, R]
    adopted: Floats | float = 0.0  # [N, R]: the quota at the start
    pod_size: Floats | None = None  # [N, R]; by default it follows from the quota
    side_by_side: bool = False  # each column is a pool of its own, and has a name that means nothing

    @classmethod
    def of(cls, trace: QuotaTrace) -> Self:
        return cls(
            times=trace.times,
            tenants=trace.tenants,
            resources=tuple(f"requests.{name}" for name in trace.resources),
            asked=np.where(trace.present[..., None], trace.asked, np.nan),
            demand=trace.demand,
            capacity=trace.capacity,
        )


def limits_of(*, reclaim: bool, lend: bool) -> Limits:
    after = RECLAIM_AFTER_SECONDS if reclaim else None
    return Limits(reclaim_after_seconds=after, lending=Lending() if lend else None)


class Simulator:
    def __init__(self, scenario: Scenario, *, reclaim: bool = False, lend: bool = False) -> None:
        self.scenario = scenario
        # As in a QuotaPool, devices are not overcommitted.
        factor_max = np.array([1.0 if "/" in name else Limits.factor_max for name in scenario.resources])
        self.limits = replace(limits_of(reclaim=reclaim, lend=lend), factor_max=factor_max)
        self.memory = Memory()
        self.lent = self.deployed = np.zeros(scenario.asked.shape[1:])
        self.quota = self.firm = self.lent + scenario.adopted  # `quota` is firm and lent together
        self.step = 0
        self.fallbacks = 0  # rounds that another policy decided in the chosen one's place

    @classmethod
    def in_mode(cls, scenario: Scenario, mode: Mode) -> Self:
        return cls(scenario, reclaim=mode is Mode.RECLAIM, lend=mode is Mode.LEND)

    @property
    def done(self) -> bool:
        return self.step == len(self.scenario.times)

    def pool(self) -> Snapshot:
        scenario = self.scenario
        asked = scenario.asked[self.step]
        return Snapshot(
            tenants=scenario.tenants,
            resources=scenario.resources,
            capacity=scenario.capacity[self.step],
            asked=asked,
            quota=np.where(asked >= 0, self.firm, 0),
            lent=np.where(asked >= 0, self.lent, 0),
            used=self.deployed,
        )

    def decide(self, policy: Policy | None) -> Decision:
        """Runs this step's rounds, and lets the tenants deploy. Returns the decision of the first."""
        pool, now = self.pool(), float(self.scenario.times[self.step])
        first = self._round(policy, pool, now)
        if self.limits.lending and not self.scenario.side_by_side:
            self._retry_refused(policy, pool, now)
        elif first.room_to_lend is not None:
            self._lend_in_bulk(pool, first.room_to_lend)
        self.apply(self.firm, self.memory, self.lent)
        return first

    def apply(self, firm: Floats, memory: Memory, lent: Floats | None = None) -> None:
        """Ends the step. A team that is still short fills the rest of its quota with a smaller pod."""
        self.firm, self.memory, self.lent = firm, memory, np.zeros_like(firm) if lent is None else lent
        self.quota = firm + self.lent
        self.deployed = np.minimum(self.scenario.demand[self.step], self.quota)
        self.step += 1

    def _round(self, policy: Policy | None, pool: Snapshot, now: float) -> Decision:
        decision = decide(pool, self.limits, self.memory, model=policy, now=now)
        self.firm, self.lent, self.memory = decision.quota, decision.lent, decision.memory
        self.quota = self.firm + self.lent
        self.fallbacks += decision.fallback is not None
        return decision

    def _retry_refused(self, policy: Policy | None, pool: Snapshot, now: float) -> None:
        """A refusal brings a round, and a round that changes a quota brings a nudge, and so a retry."""
        scenario, asked = self.scenario, np.nan_to_num(pool.asked)
        demand = np.minimum(scenario.demand[self.step], asked)  # a pod beyond the ask earns no loan
        refused = np.zeros_like(demand)
        running = np.minimum(np.minimum(self.deployed, demand), self.quota)
        for time in np.arange(now + RETRY_SECONDS, now + self._step_seconds(), RETRY_SECONDS):
            before = self.quota
            size = (
                pod_sizes(before, demand, pool.resources) if scenario.pod_size is None else scenario.pod_size
            )
            # A refused pod is tried again as it was, before any that its team's new quota makes larger.
            running = running + refused * (running + refused <= before * (1 + TINY)).all(1, keepdims=True)
            running, refused = admit(running, demand, size, before)
            if not refused.any():
                return
            # Pods that end at some time in the step are taken to keep their room through all of it.
            used = np.maximum(running, np.minimum(self.deployed, asked))
            self._round(
                policy, replace(pool, quota=self.firm, lent=self.lent, used=used, blocked=refused), time
            )
            if np.allclose(self.quota, before, rtol=1e-9, atol=0):
                return

    def _lend_in_bulk(self, pool: Snapshot, room: Floats) -> None:
        wanted = np.minimum(self.scenario.demand[self.step], np.nan_to_num(pool.asked))
        occupied = np.maximum(self.deployed, np.minimum(wanted, self.quota))
        left = room - (occupied - self.deployed).sum(0)
        total = lend_in_bulk(firm=self.firm, total=self.quota, occupied=occupied, wanted=wanted, room=left)
        self.lent = total - self.firm

    def _step_seconds(self) -> float:
        """The last step is as long as the one before it."""
        later = min(self.step + 1, len(self.scenario.times) - 1)
        return float(self.scenario.times[later] - self.scenario.times[max(later - 1, 0)])
