"""Joins the stretches into one life for each node and pod. Steps here count from the trace's start."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from plimsoll_traces import TraceError
from plimsoll_traces.base import DOUBT, MAX_NODES, MAX_PODS, Autoscaler, Flags, Floats, Ints
from plimsoll_traces.recording.autoscaling import autoscaler_of, autoscaler_signs
from plimsoll_traces.recording.rules import Rules
from plimsoll_traces.recording.stretches import SIZED_AS_A_WHOLE, SeenNode, SeenPod, Stretch

_ABSENT_SECONDS = 900  # a node that is missing for longer, while others are seen, has left


@dataclass(frozen=True, kw_only=True)
class NodeLife:
    name: str  # a name that comes back gets a suffix
    real_name: str
    seen: SeenNode
    first: int
    stop: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Survey:
    steps: range  # numbered from 1970: from the first with any node to the last
    step_seconds: int
    observed: Flags  # [steps]; False in a gap
    nodes: list[NodeLife]
    pods: list[SeenPod]
    pod_nodes: list[int]  # each pod's row in `nodes`
    hpas: dict[str, dict[str, float]]
    hpa_replicas: dict[str, tuple[int, int]]
    scoped_quotas: set[str]
    autoscaler: Autoscaler
    notes: list[str]


def survey(stretches: Iterable[Stretch], wanted: range, step_seconds: int, now: Stretch | None) -> Survey:
    """`now` is the live cluster, which lends the labels and rules that Prometheus lacks."""
    nodes: dict[str, SeenNode] = {}
    pods: dict[str, SeenPod] = {}
    presence: defaultdict[str, list[int]] = defaultdict(list)
    shared: dict[Rules, Rules] = {}
    facts, partial_steps = Stretch(first=0, stop=0), 0
    for stretch in stretches:
        _gather(facts, stretch)
        partial_steps += stretch.partial * (stretch.stop - stretch.first)
        for name, node in stretch.nodes.items():
            if node.allocatable.get("cpu", 0) >= 0.001 and node.allocatable.get("memory", 0) >= 1:
                nodes[name] = node
                presence[name] += [step for step in node.steps if step in wanted]
        for identity, pod in stretch.pods.items():
            pod.first, pod.rules = pods.get(identity, pod).first, shared.setdefault(pod.rules, pod.rules)
            pods[identity] = pod
        if len(nodes) > MAX_NODES or len(pods) > MAX_PODS:
            raise TraceError(
                f"a trace holds {MAX_NODES:,} nodes and {MAX_PODS:,} pods: record a shorter time"
            )
    seen_in = sorted({step for steps in presence.values() for step in steps})
    if len(seen_in) < 2:
        raise TraceError(
            "nodes were seen in only one step, and a trace needs two"
            if seen_in
            else "no node was seen: check the range and selector, and that kube-state-metrics is scraped"
        )
    steps = range(seen_in[0], seen_in[-1] + 1)
    observed = np.isin(steps, seen_in)
    if now:
        _gather(facts, now)
        _lend(now, nodes, pods.values())
    for pod in pods.values():
        pod.unsizable = pod.unsizable or "sized by a VPA" * (pod.scaled_as in facts.vpas)
    lives = [
        life
        for name in sorted(presence)
        for life in _lives(
            name, nodes[name], np.array(presence[name], int) - steps.start, observed, step_seconds
        )
    ]
    placed = _placed(_one_at_a_time(pods.values()), lives, steps)
    counts = Counter(step for life in lives for step in range(life.first, life.stop) if observed[step])
    autoscaler, notes = autoscaler_of(facts.autoscalers, counts.values())
    notes += sorted(facts.notes)
    if partial_steps:
        notes.append(
            f"{DOUBT}Prometheus answered only in part for {partial_steps:,} steps, which may have gaps."
        )
    if steps.start > wanted.start + 1:
        notes.append(f"The source had no node in the first {steps.start - wanted.start:,} steps asked for.")
    if lost := len({pod.name for pod in pods.values() if pod.node not in nodes}):
        notes.append(f"Left out pods on nodes whose size was not found: {lost:,}.")
    return Survey(
        hpas=facts.hpas,
        hpa_replicas=facts.hpa_replicas,
        scoped_quotas=facts.scoped_quotas,
        autoscaler=autoscaler,
        notes=notes,
        steps=steps,
        step_seconds=step_seconds,
        observed=observed,
        nodes=lives,
        pods=[pod for pod, _ in placed],
        pod_nodes=[node for _, node in placed],
    )


def unique(names: Iterable[str]) -> list[str]:
    """No Kubernetes name has a tilde, so the suffix cannot clash."""
    uses: Counter[str] = Counter()
    result = []
    for name in names:
        uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name}~{uses[name]}")
    return result


def held(values: Floats, known: Flags) -> Floats:
    """Each unknown step takes the last known one, or the first if there is none before it."""
    last_known = np.maximum.accumulate(np.where(known, np.arange(len(known)), known.argmax()))
    result: Floats = values[last_known]
    return result


def _gather(facts: Stretch, stretch: Stretch) -> None:
    """Adds what holds for the whole recording once it has been seen."""
    facts.hpas |= stretch.hpas
    facts.hpa_replicas |= stretch.hpa_replicas
    facts.vpas |= stretch.vpas
    facts.scoped_quotas |= stretch.scoped_quotas
    facts.autoscalers |= autoscaler_signs(stretch)
    facts.notes |= stretch.notes


def _lend(now: Stretch, nodes: dict[str, SeenNode], pods: Iterable[SeenPod]) -> None:
    for name in nodes.keys() & now.nodes.keys():
        nodes[name].labels |= now.nodes[name].labels
    running = {pod.scaled_as: pod for pod in now.pods.values()}
    for pod in pods:
        if twin := running.get(pod.scaled_as):
            pod.rules, pod.priority, pod.runs_as = twin.rules, twin.priority, twin.runs_as
            if not pod.controller:  # the labels that name its workload were not exported
                pod.kind, pod.workload, pod.controller = twin.kind, twin.workload, twin.controller
            pod.unsizable, pod.unmovable = pod.unsizable or twin.unsizable, pod.unmovable or twin.unmovable
            if twin.unsizable == SIZED_AS_A_WHOLE and pod.replica_group == twin.replica_group:
                pod.requests, pod.limits = twin.requests, twin.limits


def _lives(name: str, node: SeenNode, steps: Ints, observed: Flags, step_seconds: int) -> list[NodeLife]:
    missed = np.diff(observed.cumsum()[steps]) - 1
    runs = np.split(steps, np.flatnonzero(missed * step_seconds > _ABSENT_SECONDS) + 1) if len(steps) else []
    return [
        NodeLife(name=label, real_name=name, seen=node, first=int(run[0]), stop=int(run[-1]) + 1)
        for label, run in zip(unique([name] * len(runs)), runs, strict=True)
    ]


def _one_at_a_time(pods: Iterable[SeenPod]) -> list[SeenPod]:
    """Prometheus may show a pod for minutes after another took its name."""
    ordered = sorted(pods, key=lambda pod: (pod.namespace, pod.name, pod.first, pod.last))
    for pod, following in pairwise(ordered):
        if (pod.namespace, pod.name) == (following.namespace, following.name):
            pod.last = min(pod.last, following.first - 1)
    return ordered


def _placed(pods: list[SeenPod], lives: list[NodeLife], steps: range) -> list[tuple[SeenPod, int]]:
    """Cuts each pod's life to that of its node."""
    rows = defaultdict(list)
    for row, life in enumerate(lives):
        rows[life.real_name].append(row)
    placed = []
    for pod in pods:
        for row in rows[pod.node]:
            first = max(pod.first - steps.start, lives[row].first)
            last = min(pod.last - steps.start, lives[row].stop - 1)
            if first <= last:
                placed.append((msgspec.structs.replace(pod, first=first, last=last), row))
    return placed
