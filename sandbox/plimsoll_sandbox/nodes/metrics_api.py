"""Serves `metrics.k8s.io` for the simulated nodes, through the API server's aggregation layer."""

import re
import ssl
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.nodes.kubelets import Kubelets
from plimsoll_sandbox.nodes.script import Usage, container_usage, setting, usage_outside_pods
from plimsoll_sandbox.nodes.statuses import timestamp
from plimsoll_sandbox.processes import wait_for

VERSION = "metrics.k8s.io/v1beta1"
ROOT = f"/apis/{VERSION}"
_KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
_NOT_FOUND = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}
_REQUIREMENT = re.compile(r"(!?)([\w./-]+)(?:(==|!=|=| in | notin )(\([^)]*\)|[^,]*))?")
_ROUTE = re.compile(rf"{ROOT}(?:/namespaces/([^/]+))?/(nodes|pods)(?:/([^/]+))?")

PodUsage = Callable[[Json], Usage | None]  # overrides a pod's script, unless it returns None


class MetricsApi:
    def __init__(self, kubelets: Kubelets, pod_usage: PodUsage | None) -> None:
        self._kubelets, self._pod_usage = kubelets, pod_usage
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

    def _running(self) -> list[tuple[Json, dict[str, Usage]]]:
        """Each running pod, with the usage of its containers."""
        running = [r for r in self._kubelets.residents.values() if r.pod["status"].get("phase") == "Running"]
        replicas = Counter(_owner(resident.pod) for resident in running)

        def usage(pod: Json, written: dict[str, Json]) -> dict[str, Usage]:
            if self._pod_usage and (whole := self._pod_usage(pod)):
                return {pod["spec"]["containers"][0]["name"]: whole}
            return container_usage(pod, written, replicas[_owner(pod)])

        return [(resident.pod, usage(resident.pod, resident.written)) for resident in running]

    def _pod_samples(self, namespace: str | None) -> list[Json]:
        now = timestamp()
        return [
            _sample(pod, now)
            | {"containers": [{"name": name, "usage": _usage([used])} for name, used in containers.items()]}
            for pod, containers in self._running()
            if namespace in (None, pod["metadata"]["namespace"])
        ]

    def _node_samples(self) -> list[Json]:
        now, samples = timestamp(), []
        loads: defaultdict[str, list[Usage]] = defaultdict(list)
        for pod, containers in self._running():
            loads[pod["spec"]["nodeName"]] += containers.values()
        for node in self._kubelets.nodes.objects():
            name = node["metadata"]["name"]
            fault = setting(node, "metrics")
            if fault != "frozen" or name not in self._last_node_sample:
                usage = _usage([usage_outside_pods(node), *loads[name]])
                self._last_node_sample[name] = _sample(node, now) | {"usage": usage}
            if fault != "missing":
                samples.append(self._last_node_sample[name])
        return samples


def _owner(pod: Json) -> str:
    return str(pod["metadata"].get("ownerReferences", [pod["metadata"]])[0]["uid"])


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
