"""Plans each workload as the operator would, so that its profile can say what holds and why."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.workloads import Workload
from plimsoll_extender.profiles.digest import Digest, digest_of
from plimsoll_extender.profiles.status import status_of
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.sizing.facts import PodFacts
from plimsoll_kube.sizing.profiles import ProfileStatus, SizingStatus
from plimsoll_kube.sizing.workloads import Surroundings
from plimsoll_policy.load.slices import Slices, at_once
from plimsoll_policy.sizing import Pod, plan

_PODS_A_SLICE = 200
_NOTHING_SAID = SizingStatus()


class _Planned(NamedTuple):
    inputs: int  # a hash of all but its needs
    until: float


class Planner:
    def __init__(self, client: Client, cluster: Cluster, settings: Settings) -> None:
        self.around = Surroundings(
            client,
            own_namespace=settings.namespace or "",
            enabled=settings.sizing,
            learn_for=settings.learn_for_seconds,
            nodes=cluster.node_sizes,
            on_change=lambda namespace: self._changes.update([namespace]),
        )
        self._cluster, self._zone_label = cluster, settings.zone_label
        self._changes: Counter[str] = Counter()  # by namespace, and "" for those that concern all
        self._operator_says: dict[str, SizingStatus] = {}  # only while it has something to say
        self._planned: dict[str, _Planned] = {}

    def operator_said(self, key: str, sizing: SizingStatus) -> None:
        said = SizingStatus(pinned=sizing.pinned, as_written=sizing.as_written, waiting=sizing.waiting[:1])
        if said != self._operator_says.pop(key, _NOTHING_SAID):
            self.outdate(key)
        if said != _NOTHING_SAID:
            self._operator_says[key] = said

    def outdate(self, key: str) -> None:
        self._planned.pop(key, None)

    def keep_only(self, keys: set[str]) -> None:
        self._planned = {key: each for key, each in self._planned.items() if key in keys}
        self._operator_says = {key: each for key, each in self._operator_says.items() if key in keys}

    def is_current(self, workload: Workload, now: float) -> bool:
        """Whether `status` would say what it said last, unless the workload's needs have changed."""
        planned = self._planned.get(workload.key)
        return planned is not None and now < planned.until and planned.inputs == self._inputs(workload, now)

    def status(self, workload: Workload, now: float) -> tuple[ProfileStatus, Digest]:
        return at_once(self.status_in_slices(workload, now))

    def status_in_slices(self, workload: Workload, now: float) -> Slices[tuple[ProfileStatus, Digest]]:
        """Of the workload as it was at the first slice. A later change leaves the plan out of date."""
        key, raised_at, members = workload.key, workload.raised_at, workload.members.copy()
        self._planned[key] = begun = _Planned(self._inputs(workload, now), until=-math.inf)
        needs, zones = self._cluster.workloads.advisor.needs(key), self._zones(workload)
        operator = self._operator_says.get(key, _NOTHING_SAID)
        pods = [] if members else [_next_pod(workload)]
        for start in range(0, len(members), _PODS_A_SLICE):
            yield
            pods += (each.facts for each in members[start : start + _PODS_A_SLICE])
        yield
        pods.sort(key=lambda each: each.created_at)
        setback = operator.setback(now)
        situation = self.around.situation(
            pods, now, needs=needs, raised_at=raised_at, setback=setback, pinned=bool(operator.pinned)
        )
        planned = plan(*situation, now)
        yield
        status = status_of(situation, planned, operator, now)
        status.labelled, status.zones = workload.namespace in self.around.labelled, zones
        setback_ends = operator.as_written.until.timestamp() if setback and operator.as_written else math.inf
        if self._planned.get(key) is begun:
            self._planned[key] = begun._replace(until=min(planned.review_at, setback_ends))
        return status, digest_of(status, needs, raised_at=raised_at)

    def _inputs(self, workload: Workload, now: float) -> int:
        namespace = workload.namespace
        paused = self.around.pause(namespace, now) is not None
        return hash((workload.edits, self._changes[namespace], self._changes[""], paused))

    def _zones(self, workload: Workload) -> int:
        nodes = filter(None, map(self._cluster.nodes.get, {each.node for each in workload.members}))
        return len({(node.metadata.labels or {}).get(self._zone_label) for node in nodes} - {None})


def _next_pod(workload: Workload) -> PodFacts:
    """What a workload without pods is planned for."""
    last = workload.newest.common
    as_written = tuple(replace(each, current=each.written) for each in last.shape.containers)
    shape = replace(last.shape, containers=as_written)
    pod = Pod(name="", shape=shape, phase="new", exemption=last.exemption, pinned=last.pinned)
    return PodFacts(pod, workload.newest.origin, workload.newest.created_at)
