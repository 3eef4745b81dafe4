"""Serves `metrics.k8s.io` for the simulated nodes, through the API server's aggregation layer."""

import re
import ssl
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from plimsoll_kube.objects.quantities import amount
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.kubelets import timestamp
from plimsoll_sandbox.manifests import PREFIX
from plimsoll_sandbox.mirroring import Mirror
from plimsoll_sandbox.processes import wait_for

VERSION = "metrics.k8s.io/v1beta1"
ROOT = f"/apis/{VERSION}"
_KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
_NOT_FOUND = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}
_ROUTE = re.compile(rf"{ROOT}(?:/namespaces/([^/]+))?/(nodes|pods)(?:/([^/]+))?")

Usage = tuple[float, float]  # cores, bytes


def annotated_usage(item: Json) -> Usage:
    """What a pod's or a node's annotations say that it uses. Without them, a pod uses its requests."""
    annotations = item["metadata"].get("annotations", {})
    requests = [c.get("resources", {}).get("requests", {}) for c in item["spec"].get("containers", [])]

    def used(resource: str) -> float:
        if PREFIX + resource in annotations:
            return amount(annotations[PREFIX + resource])
        return sum(amount(request.get(resource, "0")) for request in requests)

    return used("cpu"), used("memory")


class MetricsApi:
    def __init__(self, nodes: Mirror, pods: Mirror, pod_usage: Callable[[Json], Usage]) -> None:
        self._nodes, self._pods, self._pod_usage = nodes, pods, pod_usage
        self._last_node_sample: dict[str, Json] = {}

    def answer(self, path: str) -> Json | None:
        if path == ROOT:
            resources = [
                {"name": name, "kind": kind, "namespaced": name == "pods", "verbs": ["get", "list"]}
                for name, kind in _KINDS.items()
            ]
            return {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": VERSION,
                "resources": resources,
            }
        if not (route := _ROUTE.fullmatch(path)):
            return None
        namespace, resource, name = route.groups()
        items = self._node_samples() if resource == "nodes" else self._pod_samples(namespace)
        if name is None:
            return {"kind": f"{_KINDS[resource]}List", "apiVersion": VERSION, "metadata": {}, "items": items}
        named = (item for item in items if item["metadata"]["name"] == name)
        return next((item | {"kind": _KINDS[resource], "apiVersion": VERSION} for item in named), None)

    def _running(self) -> list[Json]:
        return [pod for pod in self._pods.objects() if pod["status"].get("phase") == "Running"]

    def _pod_samples(self, namespace: str | None) -> list[Json]:
        now = timestamp()
        return [
            _sample(pod, now)
            | {
                "containers": [
                    {"name": pod["spec"]["containers"][0]["name"], "usage": _usage([self._pod_usage(pod)])}
                ]
            }
            for pod in self._running()
            if namespace in (None, pod["metadata"]["namespace"])
        ]

    def _node_samples(self) -> list[Json]:
        now, samples = timestamp(), []
        loads: defaultdict[str, list[Usage]] = defaultdict(list)
        for pod in self._running():
            loads[pod["spec"]["nodeName"]].append(self._pod_usage(pod))
        for node in self._nodes.objects():
            name = node["metadata"]["name"]
            fault = node["metadata"].get("annotations", {}).get(f"{PREFIX}metrics")
            if fault != "frozen" or name not in self._last_node_sample:
                usage = _usage([annotated_usage(node), *loads[name]])
                self._last_node_sample[name] = _sample(node, now) | {"usage": usage}
            if fault != "missing":
                samples.append(self._last_node_sample[name])
        return samples


def _sample(item: Json, now: str) -> Json:
    metadata = {
        key: item["metadata"][key] for key in ("name", "namespace", "labels") if key in item["metadata"]
    }
    return {"metadata": metadata, "timestamp": now, "window": "100ms"}  # simulated usage has no ramp


def _usage(parts: list[Usage]) -> dict[str, str]:
    cores, memory = map(sum, zip(*parts, strict=True))
    return {"cpu": f"{round(cores * 1e9)}n", "memory": f"{round(memory / 1024)}Ki"}


async def serve(metrics: MetricsApi, cert_dir: Path) -> web.ServerRunner:
    async def handle(request: web.BaseRequest) -> web.Response:
        answer = metrics.answer(request.path)
        return web.json_response(answer or _NOT_FOUND, status=200 if answer else 404)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert_dir / "tls.crt", cert_dir / "tls.key")
    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    return runner


def register(api: Api, port: int) -> None:
    service = {"namespace": "kube-system", "name": "metrics-server"}
    external = {"type": "ExternalName", "externalName": "localhost"}
    api.apply({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": external})
    group, version = VERSION.split("/")
    api.apply(
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"{version}.{group}"},
            "spec": {
                "group": group,
                "version": version,
                "service": service | {"port": port},
                "insecureSkipTLSVerify": True,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
            },
        }
    )
    wait_for("the API server to serve metrics.k8s.io", lambda: api.find(f"{ROOT}/nodes"))
