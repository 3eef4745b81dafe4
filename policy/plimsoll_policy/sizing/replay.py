"""Sizing for a replay, in which a pod has one container, and a step takes effect at once.

It stands where the extender and the operator stand live, and decides as little as they do.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from plimsoll_policy.sizing.advisor import Advisor
from plimsoll_policy.sizing.pace import Pace
from plimsoll_policy.sizing.plan import Plan, admit, plan
from plimsoll_policy.sizing.shapes import UNSET, Container, Shape, Size
from plimsoll_policy.sizing.steps import Evict, Resize
from plimsoll_policy.sizing.workload import Constraints, Hpa, Kind, Pod, Workload

ONLY = ""  # the name of a pod's container


class Spec(NamedTuple):
    """A pod as its owner wrote it."""

    workload: str  # namespace/name
    kind: Kind
    replica: str  # its own name, or one that its replacements share
    written: Size
    limit: Size
    hpa: Hpa | None = None
    pinned: bool = False  # it may never be evicted
    kept: frozenset[str] = frozenset()  # resources that the replay cannot let anybody change


@dataclass(slots=True)
class _Running:
    spec: Spec
    pod: Pod


@lru_cache(maxsize=2**14)
def _shape(written: Size, limit: Size, current: Size, kept: frozenset[str]) -> Shape:
    return Shape(
        containers=(Container(name=ONLY, written=written, limit=limit, current=current, exposed=kept),)
    )


class Sizer:
    def __init__(
        self,
        advisor: Advisor,
        *,
        largest_node: Size,
        room: Callable[[str], Size],
        could_place: Callable[[str, Size], bool],
        may_evict: Callable[[str], bool],
    ) -> None:
        """`room` takes a node. The other two take a pod's name, and answer as in `steps.Cluster`."""
        self.advisor, self.room = advisor, room
        self._could_place, self._may_evict = could_place, may_evict
        self._constraints = Constraints(largest_node=largest_node, learn_for=advisor.learn_for)
        self._pace, self._now = Pace(), 0.0
        self._running: dict[str, _Running] = {}  # by name
        self._workloads: dict[str, Workload] = {}
        self._members: defaultdict[str, dict[str, Pod]] = defaultdict(dict)  # by workload and name
        self._on_node: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by node and name: the workload
        self._written: dict[str, Size] = {}
        self._plans: dict[str, Plan] = {}  # those that are current

    def admit(self, spec: Spec, now: float) -> Size:
        """The requests of a new pod."""
        pod = Pod(
            name="",
            shape=_shape(spec.written, spec.limit, spec.written, spec.kept),
            phase="new",
            replica=spec.replica,
            pinned=spec.pinned,
            sized_at=now,
        )
        siblings = list(self._members[spec.workload].values())
        return admit(self._workload(spec, now), pod, siblings, self._constraints, now).sizes[ONLY]

    def bound(self, name: str, spec: Spec, node: str, request: Size, now: float) -> None:
        self._workload(spec, now)
        shape = _shape(spec.written, spec.limit, request, spec.kept)
        self._keep(
            spec,
            Pod(
                name=name,
                shape=shape,
                replica=spec.replica,
                node=node,
                sized=request != spec.written,
                sized_at=now,
                pinned=spec.pinned,
            ),
        )
        self._on_node[node][name] = spec.workload

    def resized(self, name: str, request: Size, now: float) -> None:
        spec, pod = self._running[name].spec, self._running[name].pod
        self._keep(
            spec,
            replace(
                pod, shape=_shape(spec.written, spec.limit, request, spec.kept), sized=True, sized_at=now
            ),
        )

    def ended(self, name: str) -> None:
        if running := self._running.pop(name, None):
            del self._members[running.spec.workload][name], self._on_node[running.pod.node][name]
            self._plans.pop(running.spec.workload, None)

    def killed(self, name: str, now: float) -> None:
        running = self._running[name]
        held = running.pod.shape.containers[0].current.memory
        self.advisor.ran_out_of_memory(running.spec.workload, ONLY, held=held, now=now)
        self._review(now, [running.spec.workload])

    def sampled(self, names: Sequence[str], usage: ArrayLike, node_load: ArrayLike, now: float) -> None:
        """`node_load` has the use of each pod's node, over its allocatable."""
        pods = [self._running[name] for name in names]
        held = np.array(
            [(*each.pod.shape.containers[0].current, *each.spec.written) for each in pods]
        ).reshape(-1, 4)
        self.advisor.containers_sampled(
            [each.spec.workload for each in pods],
            [each.spec.replica for each in pods],
            [ONLY] * len(pods),
            usage,
            now,
            requests=held[:, :2],
            written=held[:, 2:],
            node_load=node_load,
        )
        self._review(now, None)

    def steps(self, now: float, seconds: float) -> tuple[list[tuple[str, Size]], list[str]]:
        """The pods to resize in the next `seconds`, and those to evict."""
        self._now = now
        plans = [self._plan(key) for key, members in self._members.items() if members]
        steps = self._pace.steps(plans, self, now, seconds=seconds)
        resizes = [(step.pod.name, step.sizes[ONLY]) for step in steps if isinstance(step, Resize)]
        return resizes, [step.pod.name for step in steps if isinstance(step, Evict)]

    # The rest of `steps.Cluster`.

    @property
    def pod_count(self) -> int:
        return len(self._running)

    def leaving(self, node: str) -> Size:
        return UNSET

    def may_evict(self, workload: str, pod: Pod) -> bool:
        return self._may_evict(pod.name)

    def could_place(self, workload: str, pod: Pod, size: Size) -> bool:
        return self._could_place(pod.name, size)

    def neighbours(self, node: str) -> Iterable[Plan]:
        return map(self._plan, dict.fromkeys(self._on_node[node].values()))

    def _workload(self, spec: Spec, now: float) -> Workload:
        known, before = self._workloads.get(spec.workload), self._written.get(spec.workload, spec.written)
        hpas = (spec.hpa,) if spec.hpa else ()
        if known is None or known.hpas != hpas or before != spec.written:
            raised = any(new > old for new, old in zip(spec.written, before, strict=True))
            raised_at = now if raised else known.raised_at if known else -math.inf
            self.advisor.track(spec.workload, spec.kind)
            known = Workload(
                key=spec.workload,
                kind=spec.kind,
                needs=known.needs if known else None,
                hpas=hpas,
                raised_at=raised_at,
            )
            self._workloads[spec.workload], self._written[spec.workload] = known, spec.written
        return known

    def _keep(self, spec: Spec, pod: Pod) -> None:
        self._running[pod.name] = _Running(spec, pod)
        self._members[spec.workload][pod.name] = pod
        self._plans.pop(spec.workload, None)

    def _review(self, now: float, workloads: Sequence[str] | None) -> None:
        for key in self.advisor.review(now, workloads):
            self._workloads[key] = replace(self._workloads[key], needs=self.advisor.needs(key))
            self._plans.pop(key, None)

    def _plan(self, key: str) -> Plan:
        if (known := self._plans.get(key)) is None or known.review_at <= self._now:
            pods = list(self._members[key].values())
            known = self._plans[key] = plan(self._workloads[key], pods, self._constraints, self._now)
        return known
