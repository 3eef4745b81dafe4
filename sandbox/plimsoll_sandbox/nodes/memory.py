"""What happens when memory runs out: a container is killed at its limit, and a full node evicts a pod."""

import asyncio
import contextlib
import threading
import time

from plimsoll_kube.api.errors import KubeError
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.nodes.kubelets import Kubelets
from plimsoll_sandbox.nodes.loads import Loads, NodeLoad
from plimsoll_sandbox.nodes.shares import first_to_evict
from plimsoll_sandbox.nodes.statuses import timestamp

_TAINT = {"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}
_ROUND_SECONDS = 1
_PRESSURE_SECONDS = 15  # a real kubelet reports pressure for five minutes after it has ended


class MemoryManager:
    def __init__(self, api: Api, kubelets: Kubelets, loads: Loads) -> None:
        self._client, self._kubelets, self._loads = api.client, kubelets, loads
        self._pressure_ends: dict[str, float] = {}  # by node

    async def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            began = time.thread_time()
            nodes = self._loads.now()
            spent = time.thread_time() - began
            for node in nodes:
                self._kill_at_limits(node)
                self._evict(node)
                with contextlib.suppress(KubeError):  # the next round tries again
                    await self._report_pressure(node.node)
            await asyncio.sleep(max(_ROUND_SECONDS, 20 * spent))  # a large cluster is looked at less often

    def _kill_at_limits(self, node: NodeLoad) -> None:
        for resident, containers in node.pods:
            if over := {name for name, load in containers.items() if load.memory_demand > load.memory_limit}:
                self._kubelets.kill_for_memory(resident, over)

    def _evict(self, node: NodeLoad) -> None:
        """One pod at a time, as a kubelet does."""
        if node.memory <= node.allocatable("memory"):
            return
        self._pressure_ends[node.node["metadata"]["name"]] = time.monotonic() + _PRESSURE_SECONDS
        priorities = [resident.pod["spec"].get("priority", 0) for resident, _ in node.pods]
        first = first_to_evict([load for _, load in node.pods], priorities)
        if first is not None and not any(resident.evicted_for for resident, _ in node.pods):
            self._kubelets.evict(node.pods[first][0], "memory")

    async def _report_pressure(self, node: Json) -> None:
        """Sets the taint too, as no node lifecycle controller runs here."""
        name, taints = node["metadata"]["name"], node["spec"].get("taints", [])
        if name not in self._pressure_ends:
            return
        pressed = time.monotonic() < self._pressure_ends[name]
        others = [taint for taint in taints if taint["key"] != _TAINT["key"]]
        if pressed != (others != taints):
            path = f"/api/v1/nodes/{name}"
            condition = {"type": "MemoryPressure", "status": str(pressed), "lastTransitionTime": timestamp()}
            status = {"status": {"conditions": [condition]}}
            latest = await self._client.patch(f"{path}/status", status, kind="strategic")
            others = [taint for taint in latest["spec"].get("taints", []) if taint["key"] != _TAINT["key"]]
            unchanged = {"resourceVersion": latest["metadata"]["resourceVersion"]}
            spec = {"taints": [*others, _TAINT] if pressed else others}
            await self._client.patch(path, {"metadata": unchanged, "spec": spec})
        if not pressed:
            del self._pressure_ends[name]
