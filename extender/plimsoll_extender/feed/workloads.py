"""Tells the Advisor what each workload's containers use, and when they are killed or suffer."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from plimsoll_extender.feed.members import Member
from plimsoll_extender.metrics import Metrics
from plimsoll_kube.sizing.facts import PodFacts, facts_of
from plimsoll_kube.sizing.kills import kills_of
from plimsoll_kube.sizing.pods import RESOURCES, SizablePod
from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_policy.load.idle import IdleWorkloads
from plimsoll_policy.load.views import measured_shares
from plimsoll_policy.models.reloading import ReloadingModel
from plimsoll_policy.sizing import Advisor
from plimsoll_policy.sizing.margins import Margins
from plimsoll_policy.sizing.needs import Cause
from plimsoll_policy.sizing.shapes import Shape, Size

_KILL_IS_NEWS_SECONDS = 3600.0  # a pod's status shows its last kill for ever
_CUT_IS_SUSPECT_SECONDS = 3600.0  # a later restart or loss of readiness is not put down to the cut
_MANY_CONTAINERS, _WEIGHT_OF_MANY = 5, 8  # each container has histories of its own
_RESTARTS_BEFORE_READY = 2  # one is common while a pod's dependencies start


@dataclass(slots=True, eq=False)
class Workload:
    key: str  # namespace/kind/name
    newest: Member  # it is kept after its pod has gone
    seen_at: float  # when it last gained or lost a pod
    members: list[Member] = field(default_factory=list)
    raised_at: float = 0.0  # when its team last wrote a larger request
    killed_at: float = 0.0
    check_at: float = 0.0  # for whether it is over, while it has no pods
    containers: int = 0  # no fewer than the names that its pods have had
    edits: int = 0  # grows whenever one of its pods changes in a way that a plan may show

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]


class Workloads:
    def __init__(
        self, advisor: Advisor, metrics: Metrics, clock: Callable[[], float], *, learning: bool
    ) -> None:
        """Without `learning` it takes no samples. Only a review lets go of the replicas that have ended."""
        self.advisor, self._learning = advisor, learning
        self.known: dict[str, Workload] = {}
        self.urgent: set[str] = set()  # whose needs may have risen, so that they are reviewed out of turn
        self.sampled_at = 0.0  # when fresh usage of any pod last came
        self._members: dict[str, Member] = {}  # by namespace/name
        self._idle, self._idle_large = IdleWorkloads(), IdleWorkloads(weight=_WEIGHT_OF_MANY)
        self._metrics = metrics
        self._clock = clock

    def use(self, margins: Margins) -> None:
        self.advisor.margins = margins
        self._metrics.sizing_model_refused.set(0)

    async def follow(self, model: ReloadingModel[Margins]) -> None:
        refused = self._metrics.sizing_model_refused
        await model.run(loaded=lambda: self.use(model.current), refused=lambda: refused.set(1))

    def pod_changed(self, key: str, pod: SizablePod, *, node: str) -> None:
        """Call `pod_gone` first for a namesake. `node` is the caller's copy of the name, which pods share."""
        facts, before = facts_of(pod), self._members.get(key)
        member = Member.of(facts, key=before.key if before else key, node=node)
        if before and before.origin.workload != facts.origin.workload:
            self.pod_gone(key)
            before = None
        workload = self.known.get(facts.origin.workload) or self.add(member, seen_at=0.0)
        member.ready_at = math.inf if (since := pod.ready_since) is None else since
        member.restarts = sum(status.restart_count for status in pod.statuses)
        member.sampled_at = before.sampled_at if before else 0.0
        killed_before = before.killed_at if before else workload.killed_at
        member.killed_at = self._note_kills(workload, pod, facts, after=killed_before)
        if before is None:
            self._wake(workload.key)
            if member.shape is not workload.newest.shape:
                workload.containers += len(member.shape.written.keys() - workload.newest.shape.written)
            workload.seen_at, workload.check_at = self._clock(), 0.0
        elif member.killed_at == killed_before:
            self._note_trouble(before, member)
        self._note_written(workload, before, member)
        workload.edits += before is None or (before.common, before.origin) != (member.common, member.origin)
        if before:
            workload.members.remove(before)
        workload.members.append(member)
        self._members[key] = member

    def pod_failed(self, pod: SizablePod) -> None:
        """An eviction shows only once the pod has ended, and so does a kill that is not restarted."""
        facts = facts_of(pod)
        if workload := self.known.get(facts.origin.workload):
            self._note_kills(workload, pod, facts, after=workload.killed_at)

    def pod_gone(self, key: str) -> None:
        if member := self._members.pop(key, None):
            workload = self.known[member.origin.workload]
            workload.members.remove(member)
            workload.seen_at, workload.edits = self._clock(), workload.edits + 1
            if not workload.members:
                self._rest(workload.key)

    def pods_sampled(self, samples: Sequence[Sample]) -> None:
        if not self._learning:
            return
        now = self._clock()
        oldest = now - self.advisor.ledger.max_sample_age
        workloads, replicas, names, nodes = [], [], [], []
        numbers: list[tuple[float, ...]] = []  # for each container: its use, its requests, and those written
        for sample in samples:
            member = self._members.get(sample.key)
            if member is None or not sample.time > max(member.sampled_at, oldest):
                continue
            member.sampled_at, self.sampled_at = sample.time, now
            # A pod that is not serving uses little CPU, and that is no reason to give it little.
            if member.ready_at <= sample.time - sample.window:
                member.ready_at = 0.0
            serving = not member.ready_at and member.common.phase == "running"
            containers, replica = member.shape.containers, member.replica
            used = {name: (cpu, memory) for name, cpu, memory in sample.containers}
            if not used and len(containers) == 1:
                used = {containers[0].name: (sample.cpu, sample.memory)}
            for each in containers:
                if each.name in used:
                    cpu, memory = used[each.name]
                    workloads.append(member.origin.workload)
                    replicas.append(replica)
                    names.append(each.name)
                    nodes.append(member.node)
                    numbers.append((cpu if serving else math.nan, memory, *each.current, *each.written))
        if not numbers:
            return
        usage, requests, written = np.hsplit(np.array(numbers), 3)
        load = measured_shares(self.advisor.ledger, nodes)
        self.advisor.containers_sampled(
            workloads, replicas, names, usage, now, requests=requests, written=written, node_load=load
        )
        squeezed = (requests < written) & ((usage > requests) | (load > self.advisor.ledger.hot))
        self.urgent.update(workloads[row] for row in np.flatnonzero(squeezed.any(1)).tolist())

    def pressure_sampled(self, key: str, resource: str) -> None:
        """A pod was kept waiting for this resource, and not by its own limit."""
        if member := self._members.get(key):
            self._note_suffering(member, [resource], "pressure")

    def throttling_sampled(self, key: str, container: str, share: float) -> None:
        if (member := self._members.get(key)) and container in member.shape.current:
            self.advisor.throttled(member.origin.workload, container, share)

    def shared(self, key: str) -> str:
        """The copy of a workload's key that is kept already, if there is one."""
        return workload.key if (workload := self.known.get(key)) else key

    def add(self, newest: Member, *, seen_at: float) -> Workload:
        key = newest.origin.workload
        workload = self.known[key] = Workload(key, newest, seen_at, containers=len(newest.shape.containers))
        self.advisor.track(key, newest.origin.kind)
        self._rest(key)
        return workload

    def compare_with_stored(self, workload: Workload, shape: Shape, *, created_at: float) -> None:
        """Notices a request that its team raised while no extender was watching."""
        newest = workload.newest
        older = {each.shape for each in workload.members if each.created_at <= created_at}
        if newest.created_at > created_at and _is_raise(newest.shape.written, {shape, *older}):
            workload.raised_at = max(workload.raised_at, newest.created_at)

    def forget(self, key: str) -> None:
        """Only for a workload that has no pods."""
        self._wake(key)
        self.urgent.discard(key)
        self.known.pop(key, None)
        self.advisor.forget(key)

    def _rest(self, key: str) -> None:
        idle = self._idle if self.known[key].containers < _MANY_CONTAINERS else self._idle_large
        if dropped := idle.add(key):
            self.forget(dropped)

    def _wake(self, key: str) -> None:
        self._idle.discard(key)
        self._idle_large.discard(key)

    def _note_kills(self, workload: Workload, pod: SizablePod, facts: PodFacts, *, after: float) -> float:
        now, latest = self._clock(), after
        for kill in kills_of(pod, facts.pod.shape):
            if kill.time > max(after, now - _KILL_IS_NEWS_SECONDS):
                self.advisor.ran_out_of_memory(workload.key, kill.container, held=kill.held, now=now)
                self.urgent.add(workload.key)
                latest = max(latest, kill.time)
        if latest > after:
            self._metrics.memory_kills["true" if facts.pod.sized else "false"].inc()
            workload.killed_at = max(workload.killed_at, latest)
        return latest

    def _note_trouble(self, before: Member, member: Member) -> None:
        """Without measures of pressure, these are what shows that a cut went too far."""
        if member.common.phase != "running" or member.origin.kind == "job":
            return
        if self._clock() > member.sized_at + _CUT_IS_SUSPECT_SECONDS:
            return
        least = 1 if before.common.ready else _RESTARTS_BEFORE_READY
        if member.restarts > before.restarts and member.restarts >= least:
            self._note_suffering(member, RESOURCES, "restart")
        elif before.common.ready and not member.common.ready:
            self._note_suffering(member, RESOURCES, "unready")

    def _note_suffering(self, member: Member, resources: Iterable[str], cause: Cause) -> None:
        for resource in resources:
            if member.shape.is_lowered(RESOURCES.index(resource)):
                self.advisor.suffered(member.origin.workload, resource, cause, self._clock())
                self.urgent.add(member.origin.workload)

    def _note_written(self, workload: Workload, before: Member | None, member: Member) -> None:
        newest, written = workload.newest, member.shape.written
        if before:
            # Its team may have resized it by hand.
            if member.shape is not before.shape and _is_raise(written, [before.shape]):
                workload.raised_at = self._clock()
        elif member.created_at >= newest.created_at and written != newest.shape.written:
            # Against every pod, so that a worker is no raise just because the head came last.
            shapes = {newest.shape, *(each.shape for each in workload.members)}
            if _is_raise(written, shapes):
                workload.raised_at = member.created_at
        if member.created_at >= newest.created_at:
            workload.newest = member


def _is_raise(written: dict[str, Size], shapes: Iterable[Shape]) -> bool:
    most: dict[str, Size] = {}
    for each in (each for shape in shapes for each in shape.containers):
        most[each.name] = Size(*map(max, each.written, most.get(each.name, each.written)))
    return any(
        new > old
        for name in written.keys() & most
        for new, old in zip(written[name], most[name], strict=True)
    )
