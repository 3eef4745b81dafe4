"""The demo's first act: padded pods are lowered and nodes go, until a surge brings the nodes back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rich.console import Console
from rich.text import Text

from plimsoll_kube.objects.core import as_pod
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_policy.placement import HOT
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Json
from plimsoll_sandbox.demo.readings import node_loads
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.nodes.autoscaler import POOL
from plimsoll_sandbox.nodes.readings import served_by_node
from plimsoll_sandbox.nodes.script import Usage
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox
from plimsoll_traces.base import GIB

LEARN_SECONDS = 20
SETTINGS = ("sizing.enabled=true", f"sizing.learnFor={LEARN_SECONDS}s", "placement.goal=pack")
_SHOP = "shop"  # names the namespace and the pool of nodes
_PODS = f"/api/v1/namespaces/{_SHOP}/pods"
_NODES = 9
_WAVE, _WAVE_SECONDS = 0.2, 10
_SURGE = 2.4
_STEADY_SECONDS = 8  # without a change, and a scene is over
_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class _Workload:
    replicas: int
    asks: tuple[int, int]  # cores and GiB
    uses: tuple[float, float]


_WORKLOADS = {
    "storefront": _Workload(10, (2, 4), (0.6, 1.5)),
    "checkout": _Workload(6, (2, 4), (0.3, 1.0)),
    "search": _Workload(6, (3, 8), (1.1, 3.0)),
    "catalog": _Workload(8, (1, 2), (0.2, 0.8)),
    "images": _Workload(6, (2, 2), (0.5, 1.0)),
}
_WRITTEN_CORES = sum(workload.replicas * workload.asks[0] for workload in _WORKLOADS.values())
_REPLICAS = sum(workload.replicas for workload in _WORKLOADS.values())


@dataclass(frozen=True, kw_only=True)
class _Reading:
    time: float
    nodes: int
    requested: float  # cores, as are the next two
    used: float
    unserved: float
    hottest: float  # the highest share of a node's CPU
    hot: bool
    running: int
    restarts: int


class Shop:
    def __init__(self, seed: int) -> None:
        self._phase = dict(zip(_WORKLOADS, np.random.default_rng(seed).random(len(_WORKLOADS)), strict=True))
        self.traffic = 1.0

    def pod_usage(self, pod: Json) -> Usage | None:
        """Each workload's CPU comes in waves."""
        if pod["metadata"]["namespace"] != _SHOP:
            return None
        name = pod["metadata"]["labels"]["app"]
        cores, gib = _WORKLOADS[name].uses
        wave = math.sin(math.tau * (time.monotonic() / _WAVE_SECONDS + self._phase[name]))
        return self.traffic * cores * (1 + _WAVE * wave), gib * GIB


def show_sizing(console: Console, sandbox: Sandbox, shop: Shop) -> None:
    console.rule("1. Sizing pods, so that nodes can go and come back", align="left")
    autoscaler = sandbox.autoscaler("karpenter", pool=_SHOP)
    autoscaler.add_nodes(_NODES)
    _deploy(sandbox)
    autoscaler.start()
    wait_for("the shop's pods to run", lambda: _read(sandbox).running == _REPLICAS, every_s=0.5)
    console.print(
        f"{len(_WORKLOADS)} Deployments ask for far more than they use, and a model of Karpenter keeps the "
        f"nodes that their requests fill. Plimsoll watches them for {LEARN_SECONDS} seconds (in a real "
        "cluster, for a day), and then resizes their pods in place.\n"
    )
    _show_saving(console, sandbox)
    _show_surge(console, sandbox, shop)
    autoscaler.stop()
    sandbox.api.delete(f"/apis/apps/v1/namespaces/{_SHOP}/deployments")
    sandbox.api.delete("/api/v1/nodes", labelSelector=f"{POOL}={_SHOP}")


def _show_saving(console: Console, sandbox: Sandbox) -> None:
    def saved(first: _Reading, now: _Reading) -> bool:
        return now.nodes < first.nodes and now.requested < _WRITTEN_CORES

    readings = _watch(console, sandbox, "pods to be sized and nodes to go", saved)
    as_written = [reading for reading in readings if reading.requested == readings[0].requested]
    first, last = as_written[-1], readings[-1]
    console.print(
        f"\nNodes: {first.nodes} before, {last.nodes} now. Cores requested: {_WRITTEN_CORES} before, "
        f"{last.requested:.0f} now. All {last.running} pods run, with {last.restarts} container restarts.",
        style="bold",
    )
    hot = sum(reading.hot for reading in readings)
    verdict = f"A node was hot in {hot} of {len(readings)} readings" if hot else "No node turned hot"
    peak = max(reading.hottest for reading in readings)
    console.print(
        f"{verdict}: the hottest reached {peak:.0%} of its CPU, and the line is {HOT[0]:.0%}.\n", style="bold"
    )


def _show_surge(console: Console, sandbox: Sandbox, shop: Shop) -> None:
    console.print(
        f"Now traffic rises {_SURGE} times without warning, to more than those nodes can serve. The pods get "
        "their requests back. Where a node has no room for that, pods are replaced, and the autoscaler adds "
        "nodes for them.\n"
    )
    shop.traffic = _SURGE

    def served(first: _Reading, now: _Reading) -> bool:
        return now.nodes > first.nodes and not now.unserved

    readings = _watch(console, sandbox, "the nodes to come back", served)
    most = max(reading.unserved for reading in readings)
    short = sum(later.time - reading.time for reading, later in pairwise(readings) if reading.unserved)
    console.print(
        f"\nThe nodes came back: {readings[0].nodes} before the surge, {readings[-1].nodes} now. Pods were "
        f"short of CPU for {short:.0f} seconds, by {most:.0f} cores at most, "
        "and all demand is served again. A real node takes longer to boot.\n",
        style="bold",
    )


def _deploy(sandbox: Sandbox) -> None:
    sandbox.api.create_namespace(_SHOP, {"plimsoll.dev/sizing": "enabled"})
    for name, workload in _WORKLOADS.items():
        cores, gib = workload.asks
        requests = {"cpu": str(cores), "memory": f"{gib}Gi"}
        template = manifests.pod_template(
            requests=requests, schedulerName="plimsoll", nodeSelector={POOL: _SHOP}
        )
        sandbox.api.create(manifests.deployment(_SHOP, name, workload.replicas, template))


def _watch(
    console: Console, sandbox: Sandbox, what: str, reached: Callable[[_Reading, _Reading], bool]
) -> list[_Reading]:
    """Prints a line whenever something has changed, until the awaited state is reached and steady."""
    console.print("seconds  cores requested  used  unserved  hottest node  nodes")
    readings, shown, changed_at = [], None, time.monotonic()
    while True:
        sandbox.check()
        readings.append(now := _read(sandbox))
        seconds, settled = now.time - readings[0].time, now.running == _REPLICAS
        if settled and (state := (now.nodes, round(now.requested / 4), bool(now.unserved))) != shown:
            shown, changed_at = state, now.time
            cores = f"{now.requested:15.0f}  {now.used:4.0f}  {now.unserved:8.1f}"
            line = f"{seconds:7.0f}  {cores}  {now.hottest:12.0%}"
            console.print(Text(f"{line}  {now.nodes:2} {'█ ' * now.nodes}", "red" if now.hot else "green"))
        if settled and reached(readings[0], now) and now.time - changed_at > _STEADY_SECONDS:
            return readings
        if seconds > _PATIENCE_SECONDS:
            raise SandboxError(f"waited {_PATIENCE_SECONDS} s in vain for {what}")
        time.sleep(1)


def _read(sandbox: Sandbox) -> _Reading:
    pods = [pod for pod in sandbox.api.items(_PODS) if pod["status"]["phase"] == "Running"]
    _, capacity, usage = node_loads(sandbox.api, f"{POOL}={_SHOP}")
    return _Reading(
        time=time.monotonic(),
        nodes=len(capacity),
        requested=sum(pod_requests(as_pod(pod))["cpu"] for pod in pods),
        used=usage[:, 0].sum(),
        unserved=sum(node.unserved for node in served_by_node(sandbox.api, f"{POOL}={_SHOP}").values()),
        hottest=(usage / capacity)[:, 0].max(),
        hot=bool((usage > HOT * capacity).any()),
        running=len(pods),
        restarts=sum(status["restartCount"] for pod in pods for status in pod["status"]["containerStatuses"]),
    )
