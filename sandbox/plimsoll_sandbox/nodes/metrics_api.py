"""Serves `metrics.k8s.io` for the simulated nodes, through the API server's aggregation layer."""

import re
import ssl
from pathlib import Path

from aiohttp import web

from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.manifests import PREFIX
from plimsoll_sandbox.nodes.loads import Loads
from plimsoll_sandbox.nodes.script import setting
from plimsoll_sandbox.nodes.statuses import timestamp
from plimsoll_sandbox.processes import wait_for

VERSION = "metrics.k8s.io/v1beta1"
ROOT = f"/apis/{VERSION}"
DEMAND = "demanded-cpu"  # an annotation on each sample
_KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
_NOT_FOUND = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}
_REQUIREMENT = re.compile(r"(!?)([\w./-]+)(?:(==|!=|=| in | notin )(\([^)]*\)|[^,]*))?")
_ROUTE = re.compile(rf"{ROOT}(?:/namespaces/([^/]+))?/(nodes|pods)(?:/([^/]+))?")


class MetricsApi:
    def __init__(self, loads: Loads) -> None:
        self._loads = loads
        self._last_node_sample: dict[str, Json] = {}

    def answer(self, path: str, selector: str = "") -> Json | None:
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
            items = [item for item in items if _selected(item["metadata"].get("labels", {}), selector)]
            return {"kind": f"{_KINDS[resource]}List", "apiVersion": VERSION, "metadata": {}, "items": items}
        named = (item for item in items if item["metadata"]["name"] == name)
        return next((item | {"kind": _KINDS[resource], "apiVersion": VERSION} for item in named), None)

    def _pod_samples(self, namespace: str | None) -> list[Json]:
        now = timestamp()
        return [
            _sample(resident.pod, now, sum(container.cpu_demand for container in load.values()))
            | {"containers": [{"name": name, "usage": _usage(c.cpu, c.memory)} for name, c in load.items()]}
            for node in self._loads.now()
            for resident, load in node.pods
            if namespace in (None, resident.pod["metadata"]["namespace"])
        ]

    def _node_samples(self) -> list[Json]:
        now, samples = timestamp(), []
        for load in self._loads.now():
            name, fault = load.node["metadata"]["name"], setting(load.node, "metrics")
            if fault != "frozen" or name not in self._last_node_sample:
                usage = _usage(load.cpu, load.memory)
                self._last_node_sample[name] = _sample(load.node, now, load.cpu_demand) | {"usage": usage}
            if fault != "missing":
                samples.append(self._last_node_sample[name])
        return samples


def _selected(labels: dict[str, str], selector: str) -> bool:
    """By a label selector, in the form that kubectl and the HPA controller send."""
    for absent, key, operator, values in _REQUIREMENT.findall(selector):
        if operator:
            met = (labels.get(key) in values.strip("()").split(",")) == (
                operator.strip() in ("=", "==", "in")
            )
        else:
            met = (key in labels) != bool(absent)
        if not met:
            return False
    return True


def _sample(item: Json, now: str, cpu_demand: float) -> Json:
    metadata = {
        key: item["metadata"][key] for key in ("name", "namespace", "labels") if key in item["metadata"]
    }
    metadata["annotations"] = {PREFIX + DEMAND: f"{round(cpu_demand * 1e9)}n"}
    return {"metadata": metadata, "timestamp": now, "window": "100ms"}  # simulated usage has no ramp


def _usage(cores: float, memory: float) -> dict[str, str]:
    return {"cpu": f"{round(cores * 1e9)}n", "memory": f"{round(memory / 1024)}Ki"}


async def serve(metrics: MetricsApi, cert_dir: Path) -> web.ServerRunner:
    async def handle(request: web.BaseRequest) -> web.Response:
        answer = metrics.answer(request.path, request.query.get("labelSelector", ""))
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
