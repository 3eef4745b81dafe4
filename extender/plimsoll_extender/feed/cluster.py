"""Turns the cluster's nodes, pods and samples into the ledger's events."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from plimsoll_extender.feed.workloads import Workloads
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.responsiveness import Calls
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects import core as objects
from plimsoll_kube.objects.reading import read_pod
from plimsoll_kube.objects.workloads import workload_key
from plimsoll_kube.sizing.nodes import Nodes
from plimsoll_kube.sizing.pods import MAX_REQUEST, PLACEHOLDER, SizablePod
from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_policy.load.forecast_model import load_forecast
from plimsoll_policy.load.slices import Slices, at_once
from plimsoll_policy.placement import Ledger, Node, Pod, node_loads
from plimsoll_policy.sizing import Advisor

MAX_CHOICES = 10_000
# Samples that take about a millisecond. Half of that is fixed, so fewer would mostly add work.
PODS_A_SLICE, _ADVISED_A_SLICE, _NODES_A_SLICE = 240, 60, 200
_SAMPLE_EXPIRY_SECONDS = 180.0


class Choice(NamedTuple):
    """How a pod was last scored."""

    node: str
    policy: str
    hot: bool  # the node was expected to be hot with the pod on it


@lru_cache(maxsize=16_384)
def _shared(node: str) -> str:
    """One copy of a name that many pods repeat. Unlike `sys.intern`, it lets go on every Python."""
    return node


def pod_record(pod: objects.Pod) -> Pod:
    metadata, reading = pod.metadata, read_pod(pod)
    workload, revision = workload_key(metadata.namespace, reading.workload), reading.workload.revision
    return Pod(
        uid=metadata.uid or f"{metadata.namespace}/{metadata.name}",
        workload=workload,
        revision=f"{workload}/{revision}" if reading.runs_as == "replica" else "",
        finite=reading.runs_as == "job",
        cpu_request=min(reading.requests.get("cpu", 0.0), MAX_REQUEST.cpu),
        memory_request=min(reading.requests.get("memory", 0.0), MAX_REQUEST.memory),
        cpu_limit=reading.ceilings["cpu"],
    )


class Cluster:
    """Touched only by the event loop's thread."""

    def __init__(self, settings: Settings, metrics: Metrics, clock: Callable[[], float] = time.time) -> None:
        expiry = max(_SAMPLE_EXPIRY_SECONDS, 3 * settings.usage_interval_seconds)
        self.ledger = Ledger(
            max_sample_age=expiry, hot=settings.hot, forecast=load_forecast(settings.forecast_model)
        )
        self.clock = clock
        self.calls = Calls()
        self.workloads = Workloads(
            Advisor(self.ledger, learn_for=settings.learn_for_seconds),
            metrics,
            clock,
            learning=settings.namespace is not None,
        )
        self.synced = False  # until the first lists are in, the ledger would mislead
        self.node_sizes = Nodes()
        self.nodes = self.node_sizes.by_name
        self.soft_taints: dict[str, list[objects.Taint]] = {}  # by node, if it has any
        self.seen_pod_affinity = False  # a bound pod's affinity also draws or repels pods that have none
        self.incomplete: set[str] = set()  # nodes whose latest sample lacks a resource
        self.choices: OrderedDict[str, Choice] = OrderedDict()  # by UID, the latest last
        self._zone_label, self._namespace = settings.zone_label, settings.namespace
        self._metrics = metrics
        self.uids: dict[str, str] = {}  # by namespace/name, which is all that a sample tells

    def watches(self, client: Client) -> tuple[Watch[objects.Node], Watch[SizablePod]]:
        holding = {"fieldSelector": f"spec.nodeName!=,{objects.UNFINISHED_PODS}"}
        return (
            Watch(client, "/api/v1/nodes", objects.Node, changed=self.node_changed, gone=self.node_gone),
            Watch(
                client,
                "/api/v1/pods",
                SizablePod,
                changed=self.pod_changed,
                gone=self.pod_gone,
                params=holding,
            ),
        )

    def failures(self, client: Client) -> Watch[SizablePod]:
        """The other watch loses a pod as it fails, and never hears why."""
        return Watch(
            client,
            "/api/v1/pods",
            SizablePod,
            changed=lambda _, pod: self.workloads.pod_failed(pod),
            gone=lambda _: None,
            params={"fieldSelector": "status.phase=Failed"},
        )

    def node_changed(self, name: str, node: objects.Node) -> None:
        size, zone = node.allocatable, (node.metadata.labels or {}).get(self._zone_label, "")
        self.node_sizes.changed(name, node)
        leaving = node.spec.unschedulable or any(
            t.key in objects.LEAVING_TAINTS for t in node.spec.taints or ()
        )
        cpu, memory, slots = (size.get(resource, 0) for resource in ("cpu", "memory", "pods"))
        self.ledger.node_seen(
            Node(name=name, zone=zone, cpu=cpu, memory=memory, slots=slots, leaving=leaving)
        )
        if soft := [taint for taint in node.spec.taints or () if taint.effect == "PreferNoSchedule"]:
            self.soft_taints[name] = soft
        else:
            self.soft_taints.pop(name, None)

    def node_gone(self, name: str) -> None:
        self.ledger.node_gone(name)
        self.node_sizes.gone(name)
        self.soft_taints.pop(name, None)
        self.incomplete.discard(name)

    def pod_changed(self, key: str, pod: SizablePod) -> None:
        holds_room = pod.metadata.namespace == self._namespace and PLACEHOLDER in (pod.metadata.labels or ())
        if pod.finished or holds_room or not pod.spec.node_name:
            self.pod_gone(key)
            return
        record, node = pod_record(pod), _shared(pod.spec.node_name)
        is_new = self.uids.get(key) != record.uid
        if is_new:
            self.pod_gone(key)  # a namesake, if it was replaced while the watch was down
            self.uids[key] = record.uid
        self.ledger.pod_bound(record, node, self.clock())
        if (affinity := pod.spec.affinity) and (affinity.pod_affinity or affinity.pod_anti_affinity):
            self.seen_pod_affinity = True
        if (since := pod.running_since) is not None:
            self.ledger.pod_started(record.uid, since, ready=False)
            if (ready_at := pod.ready_since) is not None:
                self.ledger.pod_ready(record.uid, max(ready_at, since))
        self.workloads.pod_changed(key, pod, node=node)
        if is_new and (choice := self.choices.get(record.uid)):
            self._count_binding(choice, node)

    def pod_gone(self, key: str) -> None:
        if (uid := self.uids.pop(key, None)) is not None:
            self.ledger.pod_gone(uid, self.clock())
            self.workloads.pod_gone(key)

    def remember(self, uid: str, choice: Choice) -> None:
        self.choices[uid] = choice
        self.choices.move_to_end(uid)
        if len(self.choices) > MAX_CHOICES:
            self.choices.popitem(last=False)

    def nodes_sampled(self, samples: Sequence[Sample]) -> None:
        at_once(self.nodes_sampled_in_slices(samples))

    def nodes_sampled_in_slices(self, samples: Sequence[Sample]) -> Slices[None]:
        for some in _in_batches(samples, _NODES_A_SLICE):
            names, numbers = _columns(some)
            self.incomplete.difference_update(names)
            lacking = compress(names, np.isnan(numbers).any(1).tolist())
            self.incomplete.update(name for name in lacking if name in self.ledger.nodes.known_row)
            self.ledger.learn_from_nodes(names, numbers[:, 2:], numbers[:, 0], numbers[:, 1], self.clock())
            yield
        self.ledger.renew_summary(self.clock())

    def pods_sampled(self, samples: Sequence[Sample]) -> None:
        at_once(self.pods_sampled_in_slices(samples))

    def pods_sampled_in_slices(self, samples: Sequence[Sample]) -> Slices[None]:
        """The ledger takes them all together, so pass no more than PODS_A_SLICE."""
        keys, numbers = _columns(samples)
        uids = [self.uids.get(key, "") for key in keys]
        yield from self.ledger.pods_sampled_in_slices(
            uids, numbers[:, 2:], numbers[:, 0], numbers[:, 1], self.clock()
        )
        for some in _in_batches(samples, _ADVISED_A_SLICE):
            yield
            self.workloads.pods_sampled(some)

    def _count_binding(self, choice: Choice, node: str) -> None:
        self._metrics.bindings["first" if node == choice.node else "other"].inc()
        if node != choice.node and not choice.hot:
            loads = node_loads(self.ledger, [node])
            if (loads.expected > self.ledger.hot * loads.capacity).any():
                self._metrics.avoidable_hot_bindings.inc()


def _in_batches(samples: Sequence[Sample], size: int) -> Iterator[Sequence[Sample]]:
    return (samples[start : start + size] for start in range(0, len(samples), size))


def _columns(samples: Sequence[Sample]) -> tuple[Sequence[str], np.ndarray]:
    """The keys, and (time, window, CPU, memory) for each. There must be at least one sample."""
    keys, *numbers, _ = zip(*samples, strict=True)
    return keys, np.array(numbers).T
