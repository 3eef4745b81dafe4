"""The leader's round: it carries out the engine's steps, and decides no size."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.sizing.namespaces import in_turn, namespace_of
from plimsoll_operator.sizing.cache import SizingCache, total_held
from plimsoll_operator.sizing.metrics import Metrics
from plimsoll_operator.sizing.pins import Pins
from plimsoll_operator.sizing.placeholders import Placeholders
from plimsoll_operator.sizing.plans import Plans
from plimsoll_operator.sizing.pods import CachedPod
from plimsoll_operator.sizing.policies import PolicyStatuses
from plimsoll_operator.sizing.preflight import Departure
from plimsoll_operator.sizing.replacer import Replacer
from plimsoll_operator.sizing.reports import Reports
from plimsoll_operator.sizing.resizer import Delay, Resizer
from plimsoll_policy.sizing.exemptions import UNTOUCHABLE
from plimsoll_policy.sizing.pace import Pace
from plimsoll_policy.sizing.plan import Plan, PodPlan
from plimsoll_policy.sizing.reasons import Wait
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.steps import Evict, Release, Resize, Step, Waiting
from plimsoll_policy.sizing.timing import Urgency
from plimsoll_policy.sizing.workload import Pod

logger = logging.getLogger(__name__)

_AT_ONCE = 8  # workloads
_MOST_WITHDRAWN = 20  # resizes in a round


@dataclass(kw_only=True)
class _View:
    """The cluster as the engine's `Cluster` asks for it."""

    cache: SizingCache
    replacer: Replacer
    plan_of: Callable[[str], Plan | None]
    with_neighbours: bool
    now: float

    @property
    def pod_count(self) -> int:
        return len(self.cache.pods.by_name)

    def room(self, node: str) -> Size:
        return self.cache.room(node)

    def leaving(self, node: str) -> Size:
        return total_held(pod for pod in self.cache.pods.on(node) if pod.facts.pod.phase == "ending")

    def may_evict(self, workload: str, pod: Pod) -> bool:
        return self.replacer.may_evict(workload, self.now)

    def could_place(self, workload: str, pod: Pod, size: Size) -> bool:
        return self.replacer.could_place(workload, self.now)

    def neighbours(self, node: str) -> Iterator[Plan]:
        workloads = {pod.workload for pod in self.cache.pods.on(node)} if self.with_neighbours else ()
        ours = (each for each in sorted(workloads) if self.cache.is_ours(namespace_of(each)))
        return filter(None, map(self.plan_of, ours))


@dataclass
class _Batch:
    """One call's steps, with the pods as they were when they were planned."""

    steps: dict[str, list[Step]] = field(default_factory=dict)  # by workload
    pods: dict[str, tuple[CachedPod, PodPlan]] = field(default_factory=dict)  # by name, as is the next
    delays: dict[str, Delay] = field(default_factory=dict)


class Rounds:
    """Lasts for one term as leader. All that it keeps can be read from the cluster again."""

    def __init__(
        self,
        client: Client,
        cache: SizingCache,
        placeholders: Placeholders,
        metrics: Metrics,
        *,
        may_act: Callable[[], bool],
    ) -> None:
        self._cache, self._placeholders, self._may_act = cache, placeholders, may_act
        self.reports = Reports(client, cache)
        self.arrivals: list[CachedPod] = []
        self._policies = PolicyStatuses(client, cache)
        self._resizer = Resizer(client, cache, metrics)
        self._replacer = Replacer(client, cache, placeholders, self._resizer, metrics, may_act=may_act)
        self._pins = Pins(client, cache, placeholders)
        self._plans = Plans(cache, self._resizer, self.reports, self._policies, self._pins)
        # By whether the workload is trusted. A forged annotation takes no turn from a sized pod.
        self._paces = {True: Pace(), False: Pace()}
        self._at_once = asyncio.Semaphore(_AT_ONCE)

    async def run_one(self, clock: Callable[[], float]) -> None:
        # 1. Plan whatever has changed.
        self._resizer.forget_old(clock())
        await self._plans.update(clock())
        await self._pins.update(clock())
        self._report_arrivals(clock())
        # 2. Take back the resizes that kubelets will not make.
        await self._withdraw_held_up(clock())
        # 3. Resize and replace.
        await self._replacer.begin_round(clock())
        began, due = clock(), self._plans.due(self._placeholders.workloads())
        for ours in self._paces:
            chosen = [each for each in due if self._is_trusted(each) == ours]
            await self._take_steps(chosen, clock(), ours=ours)
        await self._placeholders.sweep(began)
        # 4. Tell the teams.
        await self.reports.flush(clock())
        await self._policies.flush(clock())

    def _is_trusted(self, workload: str) -> bool:
        return self._cache.is_ours(namespace_of(workload)) and workload not in self._replacer.unvouched

    def _report_arrivals(self, now: float) -> None:
        newest = {pod.workload: pod for pod in self.arrivals if pod.facts.pod.sized}
        self.arrivals.clear()
        for workload, pod in newest.items():
            plan = (
                self._plans.current(workload, now)
                if self._cache.around.opted_in(namespace_of(workload))
                else None
            )
            for planned in plan.pods if plan else ():
                if plan and planned.pod.name == pod.name:
                    self.reports.admitted(pod, plan, planned, now)

    async def _withdraw_held_up(self, now: float) -> None:
        held_up = self._cache.pods.held_up
        for name in in_turn(held_up, _MOST_WITHDRAWN):
            if (pod := held_up.pop(name, None)) is None:
                continue
            held_up[name] = pod  # to the back of the line
            plan = self._plans.current(pod.workload, now)
            if plan and UNTOUCHABLE.isdisjoint(plan.reasons) and self._may_act():
                await self._resizer.withdraw(pod, now)

    async def _take_steps(self, workloads: Sequence[str], now: float, *, ours: bool) -> None:
        batch, made = _Batch(), dict[str, Plan | None]()

        def plan_of(workload: str) -> Plan | None:
            if workload not in made:
                plan = self._plans.current(workload, now)
                made[workload] = plan and replace(plan, pods=tuple(self._enter(batch, plan.pods)))
            return made[workload]

        view = _View(
            cache=self._cache, replacer=self._replacer, plan_of=plan_of, with_neighbours=ours, now=now
        )
        plans = list(filter(None, map(plan_of, workloads)))
        for step in self._paces[ours].steps(plans, view, now):
            batch.steps.setdefault(step.workload, []).append(step)
            if isinstance(step, Waiting):
                batch.delays[step.pod.name] = self._explained(batch.pods[step.pod.name][0], step.wait)
        await asyncio.gather(*(self._serve(workload, batch, now) for workload in batch.steps))
        for plan in plans:
            names = (each.pod.name for each in plan.pods if each.pod.name in batch.delays)
            self.reports.waiting(
                plan.workload.key, {n: (batch.pods[n][1], batch.delays[n]) for n in names}, now
            )

    def _enter(self, batch: _Batch, plans: Iterable[PodPlan]) -> Iterator[PodPlan]:
        """A pod that can take no step now must use up no turn."""
        for planned in plans:
            pod = self._cache.pods.by_name[planned.pod.name]
            batch.pods[pod.name] = pod, planned
            if self._replacer.was_evicted(pod.uid):
                yield planned._replace(
                    pod=replace(planned.pod, phase="ending"), urgency=None, replaceable=False
                )
            elif self._resizer.is_resting(pod):
                if planned.urgency is not None and planned.urgency < Urgency.UNBLOCK:
                    batch.delays[pod.name] = self._resizer.delay(pod) or Delay(Wait.TURN)
                yield planned._replace(urgency=None, release=False)
            else:
                yield planned

    def _explained(self, pod: CachedPod, wait: Wait) -> Delay:
        if wait == Wait.EVICTION:
            return Delay(wait, self._replacer.why_blocked(pod.workload))
        if wait in (Wait.ROOM, Wait.NEXT_POD, Wait.NO_NEIGHBOUR):
            cause = self._resizer.delay(pod)
            return Delay(wait, cause.detail if cause else self._cache.why_pinned(pod.workload))
        return Delay(wait)

    async def _serve(self, workload: str, batch: _Batch, now: float) -> None:
        async with self._at_once:
            try:
                for step in batch.steps[workload]:
                    if isinstance(step, Resize) and self._may_act():
                        await self._resize(step, batch, now)
                    elif isinstance(step, Release) and self._may_act():
                        await self._resizer.release(batch.pods[step.pod.name][0], now)
                if (departures := _departures(batch, workload)) and self._may_act():
                    await self._replace(workload, departures, batch, now)
            except KubeError as error:
                logger.warning("Cannot look after %s: %s", workload, error)

    async def _resize(self, step: Resize, batch: _Batch, now: float) -> None:
        pod, planned = batch.pods[step.pod.name]
        cutting = step.urgency >= Urgency.UNBLOCK
        if cutting and step.sizes != step.pod.shape.written and not await self._may_lower(pod, step, now):
            return
        if not cutting:
            await self._placeholders.give_way(pod.node, self._room_after(pod, step))
        if await self._resizer.resize(pod, step.sizes, now):
            self.reports.resized(pod, planned, step.sizes if cutting else planned.in_place, now)
        elif not cutting:
            batch.delays.setdefault(pod.name, self._resizer.delay(pod) or Delay(Wait.TURN))

    async def _may_lower(self, pod: CachedPod, step: Resize, now: float) -> bool:
        settled = await self._pins.is_settled(pod.workload, now)
        return settled and await self._resizer.may_lower(pod, step.sizes, now)

    def _room_after(self, pod: CachedPod, step: Resize) -> Size:
        parts = zip(self._cache.room(pod.node), pod.held, step.pod.shape.effective(step.sizes), strict=True)
        return Size(*(room + held - wanted for room, held, wanted in parts))

    async def _replace(self, workload: str, departures: list[Departure], batch: _Batch, now: float) -> None:
        for going in departures:  # until the replacer says more
            if going.due:
                batch.delays.setdefault(going.helped.name, Delay(Wait.EVICTION))
        outcome = await self._replacer.replace(workload, departures, now)
        batch.delays |= outcome.delays
        for going in outcome.evicted:
            planned = batch.pods[going.helped.name][1]
            self.reports.resized(going.helped, planned, planned.sizes, now)
            if going.for_itself:
                del batch.delays[going.pod.name]
        self.reports.evicted(outcome.evicted)


def _departures(batch: _Batch, workload: str) -> list[Departure]:
    """Those that are due, and then those in line."""
    found = []
    for step in batch.steps[workload]:
        pod, planned = batch.pods[step.pod.name]
        if isinstance(step, Evict):
            helped = batch.pods[step.for_pod.name][0]
            sizes = planned.sizes if helped is pod else step.for_sizes
            found.append(Departure(pod=pod, size=step.size, helped=helped, helped_sizes=sizes, due=True))
        elif isinstance(step, Waiting) and any(step.size):
            found.append(
                Departure(pod=pod, size=step.size, helped=pod, helped_sizes=planned.sizes, due=False)
            )
    return sorted(found, key=lambda each: not each.due)
