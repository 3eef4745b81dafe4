"""The demo's first act: padded workloads get honest requests, and the autoscaler removes the spare nodes."""

import math
import time
from dataclasses import dataclass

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
_STEADY_SECONDS = 10  # without a change, and the act is over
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
_REPLICAS = sum(workload.replicas for workload in _WORKLOADS.values())


@dataclass(frozen=True, kw_only=True)
class _Reading:
    nodes: int
    requested: float  # cores, as is `used`
    used: float
    hottest: float  # the highest share of a node's CPU
    hot: bool
    running: int
    restarts: int


class Shop:
    def __init__(self, seed: int) -> None:
        self._phase = dict(zip(_WORKLOADS, np.random.default_rng(seed).random(len(_WORKLOADS)), strict=True))

    def pod_usage(self, pod: Json) -> Usage | None:
        """Each workload's CPU comes in waves."""
        if pod["metadata"]["namespace"] != _SHOP:
            return None
        name = pod["metadata"]["labels"]["app"]
        cores, gib = _WORKLOADS[name].uses
        wave = math.sin(math.tau * (time.monotonic() / _WAVE_SECONDS + self._phase[name]))
        return cores * (1 + _WAVE * wave), gib * GIB


def show_sizing(console: Console, sandbox: Sandbox) -> None:
    console.rule("1. Sizing pods, so that the autoscaler can remove nodes", align="left")
    autoscaler = sandbox.autoscaler("karpenter", pool=_SHOP)
    autoscaler.add_nodes(_NODES)
    _deploy(sandbox)
    autoscaler.start()
    wait_for("the shop's pods to run", lambda: _read(sandbox).running == _REPLICAS, every_s=0.5)
    console.print(
        f"{len(_WORKLOADS)} Deployments ask for far more than they use, and a model of Karpenter keeps the "
        f"nodes that their requests fill. Plimsoll watches them for {LEARN_SECONDS} seconds (in a real "
        "cluster, for hours), and then resizes their pods in place.\n"
    )
    readings = _watch(console, sandbox)
    autoscaler.stop()
    as_written = [reading for reading in readings if reading.requested == readings[0].requested]
    first, last = as_written[-1], readings[-1]
    console.print(
        f"\nNodes: {first.nodes} before, {last.nodes} now. Cores requested: {first.requested:.0f} before, "
        f"{last.requested:.0f} now. All {last.running} pods run, with {last.restarts} container restarts.",
        style="bold",
    )
    hot = sum(reading.hot for reading in readings)
    verdict = f"A node was hot in {hot} of {len(readings)} readings" if hot else "No node turned hot"
    peak = max(reading.hottest for reading in readings)
    console.print(
        f"{verdict}: the hottest reached {peak:.0%} of its CPU, and the line is {HOT[0]:.0%}.\n", style="bold"
    )
    sandbox.api.delete(f"/apis/apps/v1/namespaces/{_SHOP}/deployments")
    sandbox.api.delete("/api/v1/nodes", labelSelector=f"{POOL}={_SHOP}")


def _deploy(sandbox: Sandbox) -> None:
    sandbox.api.create_namespace(_SHOP, {"plimsoll.dev/sizing": "enabled"})
    for name, workload in _WORKLOADS.items():
        cores, gib = workload.asks
        requests = {"cpu": str(cores), "memory": f"{gib}Gi"}
        template = manifests.pod_template(
            requests=requests, schedulerName="plimsoll", nodeSelector={POOL: _SHOP}
        )
        sandbox.api.create(manifests.deployment(_SHOP, name, workload.replicas, template))


def _watch(console: Console, sandbox: Sandbox) -> list[_Reading]:
    """Prints a line whenever something has changed, until the nodes have fallen and are steady."""
    console.print("seconds  cores requested  used  hottest node  nodes")
    began = changed_at = time.monotonic()
    readings, shown = [], None
    while True:
        sandbox.plane.processes.check()
        readings.append(reading := _read(sandbox))
        now, settled = time.monotonic(), reading.running == _REPLICAS
        if settled and (state := (reading.nodes, round(reading.requested / 4))) != shown:
            shown, changed_at = state, now
            line = (
                f"{now - began:7.0f}  {reading.requested:15.0f}  {reading.used:4.0f}  {reading.hottest:12.0%}"
            )
            console.print(
                Text(f"{line}  {reading.nodes:2} {'█ ' * reading.nodes}", "red" if reading.hot else "green")
            )
        sized = reading.nodes < readings[0].nodes and reading.requested < readings[0].requested
        if sized and settled and now - changed_at > _STEADY_SECONDS:
            return readings
        if now - began > _PATIENCE_SECONDS:
            raise SandboxError(f"waited {_PATIENCE_SECONDS} s in vain for pods to be sized and nodes to go")
        time.sleep(1)


def _read(sandbox: Sandbox) -> _Reading:
    pods = [pod for pod in sandbox.api.items(_PODS) if pod["status"]["phase"] == "Running"]
    _, capacity, usage = node_loads(sandbox.api, f"{POOL}={_SHOP}")
    return _Reading(
        nodes=len(capacity),
        requested=sum(pod_requests(as_pod(pod))["cpu"] for pod in pods),
        used=usage[:, 0].sum(),
        hottest=(usage / capacity)[:, 0].max(),
        hot=bool((usage > HOT * capacity).any()),
        running=len(pods),
        restarts=sum(status["restartCount"] for pod in pods for status in pod["status"]["containerStatuses"]),
    )
