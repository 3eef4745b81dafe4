"""Steps through a trace. A policy sees asks up to now, and deployments up to the step before."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plimsoll_policy.quota import Decision, Lending, Limits, Memory, Policy, Snapshot, decide
from plimsoll_policy.quota.proposers.stances import Mode
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import Floats, Ints

RECLAIM_AFTER_SECONDS = 6 * 3600.0  # a QuotaPool's default


@dataclass(frozen=True, kw_only=True, eq=False)
class Scenario:
    """A trace as the policy meets it. Columns with unrelated names are independent pools."""

    times: Ints  # [T]
    tenants: tuple[str, ...]
    resources: tuple[str, ...]  # quota keys
    asked: Floats  # [T, N, R]; NaN while a tenant is away
    demand: Floats  # [T, N, R]
    capacity: Floats  # [T, R]
    adopted: Floats | float = 0.0  # [N, R]: the quota at the start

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
        """Runs this step's round, and lets the tenants deploy."""
        now = float(self.scenario.times[self.step])
        decision = decide(self.pool(), self.limits, self.memory, model=policy, now=now)
        self.apply(decision.quota, decision.memory, decision.lent)
        return decision

    def apply(self, firm: Floats, memory: Memory, lent: Floats | None = None) -> None:
        self.firm, self.memory, self.lent = firm, memory, np.zeros_like(firm) if lent is None else lent
        self.quota = firm + self.lent
        self.deployed = np.minimum(self.scenario.demand[self.step], self.quota)
        self.step += 1
