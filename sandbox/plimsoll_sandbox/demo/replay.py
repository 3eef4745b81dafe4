"""Runs a stretch twice at once, on two equal sets of nodes: one for each scheduler."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plimsoll_kube.objects.core import UNFINISHED_PODS
from plimsoll_kube.objects.quantities import amount
from plimsoll_policy.placement import HOT
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Json
from plimsoll_sandbox.demo.readings import node_loads
from plimsoll_sandbox.demo.stretch import Stretch
from plimsoll_sandbox.mirror import Mirror
from plimsoll_sandbox.nodes.script import Usage
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox
from plimsoll_traces.base import Flags, Floats, Ints

SIDES = {"stock": "default-scheduler", "plimsoll": "plimsoll"}  # a side names its namespace and its nodes
USAGE_INTERVAL_S = 0.5
TICK_S = 2
_HOLD_S = 2.5 * USAGE_INTERVAL_S  # however long a tick's changes take, the extender gets to sample it
_SIDE, _COLUMN, _REVISION = (manifests.PREFIX + key for key in ("side", "column", "revision"))


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What the cluster said of one side, at each tick after the warm-up."""

    load: Floats  # [ticks, nodes, 2]: usage over allocatable
    pods: Ints  # [ticks, nodes]
    pending: Ints  # [ticks]

    @property
    def hot(self) -> Flags:
        return np.asarray((self.load > HOT).any(axis=2))

    @property
    def hot_pods(self) -> float:
        """The percentage of pod-time spent on a hot node."""
        return float(100 * (self.hot * self.pods).sum() / max(self.pods.sum(), 1))

    @property
    def pending_pods(self) -> float:
        return float(100 * self.pending.sum() / max(self.pods.sum() + self.pending.sum(), 1))


class Replay:
    def __init__(self, stretch: Stretch) -> None:
        self._stretch, self._tick = stretch, 0

    def pod_usage(self, pod: Json) -> Usage | None:
        """For the sandbox's metrics. A tick's usage shows only once that tick's pods are placed."""
        column = pod["metadata"].get("labels", {}).get(_COLUMN)
        if column is None:
            return None
        ticks = np.flatnonzero(self._stretch.replicas[self._tick :, int(column)])
        cores, memory = self._stretch.usage[self._tick + (ticks[0] if len(ticks) else 0), int(column)]
        return cores, memory

    def run(self, sandbox: Sandbox, on_tick: Callable[[], None] = lambda: None) -> dict[str, Observed]:
        self._create_nodes(sandbox)
        stopping = threading.Event()
        pods = Mirror(sandbox.api, "/api/v1/pods", stopping, params={"fieldSelector": UNFINISHED_PODS})
        readings: dict[str, list[tuple[Floats, Ints, int]]] = {side: [] for side in SIDES}
        try:
            for tick in range(self._stretch.ticks):
                due = time.monotonic() + TICK_S
                self._roll_out(sandbox, tick)
                self._await_pods(sandbox, pods, tick)
                self._tick = tick
                time.sleep(max(_HOLD_S, due - time.monotonic()))
                for side in SIDES if tick >= self._stretch.warm_up else ():
                    readings[side].append(_read(sandbox, side, pods.objects()))
                on_tick()
        finally:
            stopping.set()
        columns = {
            side: [np.array(column) for column in zip(*rows, strict=True)] for side, rows in readings.items()
        }
        return {side: Observed(load=c[0], pods=c[1], pending=c[2]) for side, c in columns.items()}

    def _create_nodes(self, sandbox: Sandbox) -> None:
        zones = np.unique(self._stretch.zones, return_inverse=True)[
            1
        ]  # a trace's names may not be valid labels
        for side in SIDES:
            sandbox.api.create_namespace(side)
            for row, capacity in enumerate(self._stretch.capacity):
                size = _quantities(capacity)
                zone, labels = f"{side}-zone-{zones[row]}", {_SIDE: side}
                node = manifests.node(
                    f"{side}-{row:02}", cpu=size["cpu"], memory=size["memory"], zone=zone, labels=labels
                )
                sandbox.api.create(node)

    def _roll_out(self, sandbox: Sandbox, tick: int) -> None:
        replicas, revision = self._stretch.replicas, self._stretch.revision
        changed = replicas[tick] > 0
        if tick:
            changed = (replicas[tick] != replicas[tick - 1]) | (
                changed & (revision[tick] != revision[tick - 1])
            )
        for column in np.flatnonzero(changed):
            for side, scheduler in SIDES.items():
                template = manifests.pod_template(
                    requests=_quantities(self._stretch.request[tick, column]),
                    labels={_COLUMN: str(column), _REVISION: str(revision[tick, column])},
                    schedulerName=scheduler,
                    nodeSelector={_SIDE: side},
                )
                count, strategy = int(replicas[tick, column]), {"type": "Recreate"}
                sandbox.api.apply(
                    manifests.deployment(side, f"app-{column}", count, template, strategy=strategy)
                )

    def _await_pods(self, sandbox: Sandbox, pods: Mirror, tick: int) -> None:
        wanted = Counter(
            {
                (side, str(column), str(self._stretch.revision[tick, column])): int(count)
                for side in SIDES
                for column, count in enumerate(self._stretch.replicas[tick])
            }
        )

        def settled() -> bool:
            sandbox.check()
            ours = [pod for pod in pods.objects() if pod["metadata"]["namespace"] in SIDES]
            return all(map(_answered, ours)) and Counter(map(_identity, ours)) == wanted

        wait_for("the schedulers to place the demo's pods", settled, timeout_s=180, every_s=0.05)


def _quantities(pair: Floats) -> dict[str, str]:
    cores, memory = pair
    return {
        key: text
        for key, text in (("cpu", f"{cores * 1000:.0f}m"), ("memory", f"{memory:.0f}"))
        if amount(text)
    }


def _identity(pod: Json) -> tuple[str, str, str]:
    labels = pod["metadata"]["labels"]
    return pod["metadata"]["namespace"], labels[_COLUMN], labels[_REVISION]


def _answered(pod: Json) -> bool:
    reasons = [condition.get("reason") for condition in pod["status"].get("conditions", [])]
    return bool(pod["status"].get("phase") == "Running" or "Unschedulable" in reasons)


def _read(sandbox: Sandbox, side: str, pods: list[Json]) -> tuple[Floats, Ints, int]:
    names, capacity, usage = node_loads(sandbox.api, f"{_SIDE}={side}")
    counts = Counter(pod["spec"].get("nodeName") for pod in pods if pod["metadata"]["namespace"] == side)
    return usage / capacity, np.array([counts[name] for name in names]), counts[None]
