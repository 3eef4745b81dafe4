"""Keeps a current plan for each workload that has a step to take. The engine makes them all."""

import asyncio
import time
from collections.abc import Iterable

from plimsoll_kube.sizing.namespaces import in_turn, namespace_of
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.pins import Pins
from plimsoll_operator.sizing.policies import PolicyStatuses
from plimsoll_operator.sizing.reports import Reports
from plimsoll_operator.sizing.resizer import Resizer
from plimsoll_policy.sizing.plan import Plan, plan
from plimsoll_policy.sizing.timing import Urgency

_PLANNING_SECONDS = 0.5  # in a round
_REVIEW_SECONDS = 600.0  # at most, since no change of a quota's use or of the nodes brings a new plan
_MOST_PLANNED = 2000  # workloads in a round
# Each line holds the workloads up to that urgency, and so many of them have a turn in a round.
_LINES = {Urgency.RESTORE: 200, Urgency.UNBLOCK: 200, Urgency.CUT: 100}


class Plans:
    def __init__(
        self, cache: SizingCache, resizer: Resizer, reports: Reports, policies: PolicyStatuses, pins: Pins
    ) -> None:
        self._cache, self._resizer, self._reports, self._policies = cache, resizer, reports, policies
        self._pins = pins
        # In each line, the workloads that had their turn longest ago come first.
        self._lines: dict[Urgency, dict[str, Plan]] = {urgency: {} for urgency in _LINES}
        self._review_at: dict[str, float] = {}
        self._to_review: dict[str, None] = {}  # these come after the workloads that have changed themselves
        self._conditions: object = None

    async def update(self, now: float) -> None:
        cache = self._cache
        # These hold for every workload, and change with time alone.
        conditions = cache.usage.alive(time.monotonic()), cache.in_place, cache.around.pauses.all_holding(now)
        if conditions != self._conditions:
            self._conditions = conditions
            cache.changed_namespaces.add("")
        changed = cache.changed_namespaces
        for namespace in (
            {*cache.pods.workloads.namespaces(), *cache.profiles.namespaces()} if "" in changed else changed
        ):
            self._to_review |= dict.fromkeys(cache.pods.workloads.keys_within(namespace))
            self._to_review |= dict.fromkeys(cache.profiles.keys_within(namespace))
        self._policies.changed |= changed
        changed.clear()
        self._to_review |= {workload: None for workload, at in self._review_at.items() if at <= now}
        stop_at = time.monotonic() + _PLANNING_SECONDS
        for queue in (cache.changed_workloads, self._to_review):
            for workload in in_turn(queue, _MOST_PLANNED):
                if time.monotonic() > stop_at:
                    return
                self._plan(workload, now)
                await asyncio.sleep(0)  # admission comes first

    def due(self, first: Iterable[str]) -> list[str]:
        """The workloads whose turn it is. Those in `first` always have one."""
        chosen = dict.fromkeys(workload for workload in first if self._kept(workload))
        for urgency, plans in self._lines.items():
            for workload in in_turn(plans, _LINES[urgency]):
                chosen[workload], plans[workload] = None, plans.pop(workload)
        return list(chosen)

    def current(self, workload: str, now: float) -> Plan | None:
        """Of its pods as the cache has them this moment. None if it has none, or is no concern of sizing."""
        cache = self._cache
        outdated = (
            workload in cache.changed_workloads or workload in self._to_review or cache.changed_namespaces
        )
        return (None if outdated else self._kept(workload)) or self._plan(workload, now)

    def _kept(self, workload: str) -> Plan | None:
        return next((plans[workload] for plans in self._lines.values() if workload in plans), None)

    def _plan(self, workload: str, now: float) -> Plan | None:
        cache, namespace = self._cache, namespace_of(workload)
        cache.changed_workloads.pop(workload, None)
        self._to_review.pop(workload, None)
        self._review_at.pop(workload, None)
        self._policies.changed.add(namespace)
        pods, made = cache.pods.of(workload), None
        if pods and (cache.around.opted_in(namespace) or any(pod.facts.pod.sized for pod in pods)):
            made = plan(*cache.situation(list(map(self._resizer.facts, pods)), now), now)
            self._review_at[workload] = min(made.review_at, now + min(_REVIEW_SECONDS, cache.learn_for))
        if made or not pods:
            self._pins.planned(workload, now)
        line = _line_of(made) if made else None
        for urgency, plans in self._lines.items():
            if made and urgency == line:
                plans[workload] = made
            else:
                plans.pop(workload, None)
        if line in (None, Urgency.CUT):
            self._reports.waiting(workload, {}, now)
        self._reports.planned(workload)
        return made


def _line_of(made: Plan) -> Urgency | None:
    urgencies = {Urgency.CUT if each.release else each.urgency for each in made.pods}
    return next(
        (line for line in _LINES if any(each is not None and each <= line for each in urgencies)), None
    )
