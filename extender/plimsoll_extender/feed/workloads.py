"""Follows each workload's containers for the advisor: what is written, what is used, and what was killed."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan

import msgspec

from plimsoll_extender.metrics import Metrics
from plimsoll_kube.sizing.kills import kills_of
from plimsoll_kube.sizing.pods import Shape, SizablePod, shape_of
from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_policy.models.reloading import ReloadingModel
from plimsoll_policy.sizing import Advisor
from plimsoll_policy.sizing.margins import Margins

MAX_IDLE = 20_000  # workloads without a pod; the longest idle goes first
_KILL_IS_NEWS_SECONDS = 3600.0  # a pod's status shows its last kill for ever


@dataclass(slots=True, eq=False)
class Workload:
    key: str  # namespace/kind/name
    shape: Shape  # of its newest pod
    seen_at: float  # when it last gained or lost a pod
    pods: int = 0
    newest_at: float = 0.0
    newest_uid: str = ""
    raised_at: float = 0.0  # when its team last wrote a larger request
    killed_at: float = 0.0
    check_at: float = 0.0  # for whether it is over, while it has no pods


class _Member(msgspec.Struct, gc=False):
    workload: Workload
    uid: str
    ready_at: float = float("inf")
    sampled_at: float = 0.0
    killed_at: float = 0.0


class Workloads:
    def __init__(self, advisor: Advisor, metrics: Metrics, clock: Callable[[], float]) -> None:
        self.advisor = advisor
        self.known: dict[str, Workload] = {}
        self.killed: set[str] = set()  # whose advice should rise at once
        self.sampled_at = 0.0  # when fresh usage of any pod last came
        self._members: dict[str, _Member] = {}  # by namespace/name
        self._idle: OrderedDict[str, None] = OrderedDict()
        self._metrics = metrics
        self._clock = clock

    def use(self, margins: Margins) -> None:
        self.advisor.margins = margins
        self._metrics.sizing_model_refused.set(0)

    async def follow(self, model: ReloadingModel[Margins]) -> None:
        refused = self._metrics.sizing_model_refused
        await model.run(loaded=lambda: self.use(model.current), refused=lambda: refused.set(1))

    def pod_changed(self, key: str, pod: SizablePod, workload_key: str) -> None:
        member = self._members.get(key)
        if member is None or (member.uid, member.workload.key) != (pod.metadata.uid, workload_key):
            self.pod_gone(key)
            workload = self.known.get(workload_key) or self.add(workload_key, shape_of(pod), seen_at=0.0)
            self._idle.pop(workload_key, None)
            member = self._members[key] = _Member(workload, pod.metadata.uid, killed_at=workload.killed_at)
            workload.pods, workload.seen_at, workload.check_at = workload.pods + 1, self._clock(), 0.0
        workload = member.workload
        if (
            pod.created_at > workload.newest_at
            or member.uid == workload.newest_uid
            or not workload.newest_uid
        ):
            _take_shape(workload, pod)
        member.ready_at = float("inf") if (since := pod.ready_since) is None else since
        member.killed_at = self._note_kills(workload, pod, after=member.killed_at)

    def pod_failed(self, pod: SizablePod, workload_key: str) -> None:
        """An eviction shows only once the pod has ended, and so does a kill that is not restarted."""
        if workload := self.known.get(workload_key):
            self._note_kills(workload, pod, after=workload.killed_at)

    def pod_gone(self, key: str) -> None:
        if member := self._members.pop(key, None):
            member.workload.pods -= 1
            member.workload.seen_at = self._clock()
            if not member.workload.pods:
                self._rest(member.workload.key)

    def pods_sampled(self, samples: Sequence[Sample]) -> None:
        now = self._clock()
        oldest = now - self.advisor.ledger.max_sample_age
        workloads, names, usage = [], [], []
        for sample in samples:
            member = self._members.get(sample.key)
            if member is None or not sample.time > max(member.sampled_at, oldest):
                continue
            member.sampled_at, self.sampled_at = sample.time, now
            # A pod that is not serving uses little CPU, and that is no reason to give it little.
            serving = member.ready_at <= sample.time - sample.window
            containers = sample.containers
            if not containers and len(only := member.workload.shape.containers) == 1:
                containers = ((only[0].name, sample.cpu, sample.memory),)
            for name, cpu, memory in containers:
                workloads.append(member.workload.key)
                names.append(name)
                usage.append((cpu if serving else nan, memory))
        if usage:
            self.advisor.containers_sampled(workloads, names, usage, now)

    def add(self, key: str, shape: Shape, *, seen_at: float) -> Workload:
        workload = self.known[key] = Workload(key, shape, seen_at)
        self._rest(key)
        return workload

    def _rest(self, key: str) -> None:
        self._idle[key] = None
        if len(self._idle) > MAX_IDLE:
            self.forget(next(iter(self._idle)))

    def forget(self, key: str) -> None:
        self._idle.pop(key, None)
        self.killed.discard(key)
        self.known.pop(key, None)
        self.advisor.forget(key)

    def _note_kills(self, workload: Workload, pod: SizablePod, *, after: float) -> float:
        now, latest = self._clock(), after
        for kill in kills_of(pod):
            if kill.time > max(after, now - _KILL_IS_NEWS_SECONDS):
                self.advisor.ran_out_of_memory(workload.key, kill.container, held=kill.held, now=now)
                self.killed.add(workload.key)
                latest = max(latest, kill.time)
        if latest > after:
            self._metrics.memory_kills["true" if pod.written else "false"].inc()
            workload.killed_at = max(workload.killed_at, latest)
        return latest


def _take_shape(workload: Workload, pod: SizablePod) -> None:
    shape, before = shape_of(pod), {each.name: each.written for each in workload.shape.containers}
    if pod.created_at < workload.newest_at:  # a restored profile knows of a newer one
        return
    for each in shape.containers:
        if any(new > old for new, old in zip(each.written, before.get(each.name, each.written), strict=True)):
            workload.raised_at = pod.created_at
    workload.shape, workload.newest_at, workload.newest_uid = shape, pod.created_at, pod.metadata.uid
