"""A generated API server for extender_scale.py: nodes, pods and their metrics, at their real size.

Arguments: PORT NODES. POST /relist ends the pod watch with a 410, after which every pod has changed.
POST /churn?pods=N sends the whole lives of N more pods down the watch.
"""

import asyncio
import json
import random
import sys
from datetime import UTC, datetime

from aiohttp import web

PODS_PER_NODE = 30
REPLICAS = 10
JOB_PODS_ALIVE = 1000
EARLIER = "2025-01-01T00:00:00Z"


def _template(item: dict) -> str:
    return json.dumps(item, separators=(",", ":"))


def _container(name: str, variables: int) -> dict:
    return {
        "name": name,
        "image": f"registry.example/team/{name}@sha256:{'ab' * 32}",
        "env": [{"name": f"SETTING_NUMBER_{n}", "value": f"a-plain-value-{n}"} for n in range(variables)],
        "resources": {"requests": {"cpu": "%(cpu)sm", "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
        "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8080}, "periodSeconds": 10},
    }


def _pod(kind: str, variables: int) -> str:
    containers = [_container("app", variables), _container("proxy", variables // 3)]
    fields = {
        f'k:{{"name":"SETTING_NUMBER_{n}"}}': {".": {}, "f:name": {}, "f:value": {}}
        for n in range(2 * variables)
    }
    state = {"running": {"startedAt": EARLIER}}
    conditions = ("PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready")
    metadata = {
        "name": "%(owner)s-%(number)s",
        "namespace": "%(namespace)s",
        "uid": "00000000-0000-4000-8000-%(number)012d",
        "resourceVersion": "%(version)s",
        "creationTimestamp": EARLIER,
        "labels": {"app": "%(owner)s", "team": "%(namespace)s", "pod-template-hash": "5d9f8c7b6d"},
        "ownerReferences": [{"kind": kind, "name": "%(owner)s", "controller": True}],
        "managedFields": [{"manager": "kube-controller-manager", "fieldsV1": fields}],
    }
    status = {
        "phase": "Running",
        "conditions": [{"type": c, "status": "True", "lastTransitionTime": EARLIER} for c in conditions],
        "containerStatuses": [
            {"name": c["name"], "imageID": c["image"], "state": state, "resources": c["resources"]}
            for c in containers
        ],
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{k}", "operator": "Exists"} for k in ("not-ready", "unreachable")
    ]
    spec = {"nodeName": "%(node)s", "containers": containers, "tolerations": tolerations}
    return _template({"metadata": metadata, "spec": spec, "status": status})


SERVICE_POD, JOB_POD = _pod("ReplicaSet", 30), _pod("Job", 0)
PENDING_POD = _template(json.loads(SERVICE_POD) | {"status": {"phase": "Pending"}})
NODE = _template(
    {
        "metadata": {
            "name": "%s",
            "resourceVersion": "1",
            "labels": {"topology.kubernetes.io/zone": "zone-%d"},
        },
        "status": {
            "allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110"},
            "images": [{"names": [f"registry.example/image-{n}@sha256:{'ab' * 32}"] * 2} for n in range(50)],
        },
    }
)
_TAKEN = {"timestamp": "%(now)s", "window": "15s"}
_USAGE = {"usage": {"cpu": "%(used)dn", "memory": "%(memory)dKi"}}
NODE_METRICS = _template({"metadata": {"name": "%(node)s"}, **_TAKEN, **_USAGE})
POD_METRICS = _template(
    {
        "metadata": {
            key: json.loads(SERVICE_POD)["metadata"][key] for key in ("name", "namespace", "labels")
        },
        **_TAKEN,
        "containers": [{"name": "app", **_USAGE}, {"name": "proxy", **_USAGE}],
    }
)


def node_name(number: int) -> str:
    return f"ip-10-0-{number // 250}-{number % 250}.eu-west-1.compute.internal"


def pod_facts(number: int, nodes: int, version: int = 1) -> dict:
    workload = number // REPLICAS
    return {
        "number": number,
        "owner": f"service-number-{workload}-5d9f8c7b6d",
        "namespace": f"team-{workload // 30}",
        "node": node_name(number * 7919 % nodes),
        "cpu": 50 + workload % 40 * 10,
        "version": version * 10**8 + number,
    }


class Feed:
    def __init__(self, nodes: int) -> None:
        self.nodes, self.pods = nodes, nodes * PODS_PER_NODE
        self.version = 1
        self.jobs_begun = 10**7
        self.events: asyncio.Queue[str] = asyncio.Queue(maxsize=4)
        self.busy = {"listing": 0, "sampling": 0, "lists": 0, "samples": 0}

    async def list_or_watch(self, request: web.Request) -> web.StreamResponse:
        of_pods = request.match_info["resource"] == "pods"
        if "watch" in request.query:
            return await self._watch(request, self.events if of_pods else asyncio.Queue())
        start, total = int(request.query.get("continue", 0)), self.pods if of_pods else self.nodes
        page = range(start, min(start + int(request.query["limit"]), total))
        if of_pods:
            items = [SERVICE_POD % pod_facts(n, self.nodes, self.version) for n in page]
            self.busy["listing"] = page.stop < total
            self.busy["lists"] += page.stop == total
        else:
            items = [NODE % (node_name(n), n % 3) for n in page]
        metadata = {"resourceVersion": "1", "continue": str(page.stop) if page.stop < total else ""}
        return web.Response(text=f'{{"metadata":{json.dumps(metadata)},"items":[{",".join(items)}]}}')

    async def _watch(self, request: web.Request, events: asyncio.Queue) -> web.StreamResponse:
        response, loop = web.StreamResponse(), asyncio.get_running_loop()
        await response.prepare(request)
        end = loop.time() + int(request.query["timeoutSeconds"])
        while loop.time() < end:
            if events.empty():
                await asyncio.sleep(0.05)
            else:
                await response.write(events.get_nowait().encode())
                await asyncio.sleep(0)
        return response

    async def metrics(self, request: web.Request) -> web.StreamResponse:
        """One unpaged list, as metrics-server gives."""
        of_pods, now = request.match_info["resource"] == "pods", datetime.now(UTC).isoformat()
        total = self.pods if of_pods else self.nodes

        def item(number: int) -> str:
            if not of_pods:
                used = {"used": random.uniform(8e9, 24e9), "memory": 4e7}
                return NODE_METRICS % {"node": node_name(number), "now": now, **used}
            facts = pod_facts(number, self.nodes)
            return POD_METRICS % (
                facts | {"now": now, "used": facts["cpu"] * random.uniform(5e5, 15e5), "memory": 4e5}
            )

        response = web.StreamResponse()
        await response.prepare(request)
        self.busy["sampling"] += of_pods
        for start in range(0, total, 500):
            items = ",".join(map(item, range(start, min(start + 500, total))))
            await response.write((("," if start else '{"metadata":{},"items":[') + items).encode())
            await asyncio.sleep(0)
        await response.write(b"]}")
        self.busy["sampling"] -= of_pods
        self.busy["samples"] += of_pods
        return response

    async def relist(self, _: web.Request) -> web.Response:
        self.version += 1
        await self.events.put('{"type":"ERROR","object":{"code":410,"message":"too old"}}\n')
        return web.Response()

    async def churn(self, request: web.Request) -> web.Response:
        """Each pod is a Job of its own, which is the worst case for the table of profiles."""
        for _ in range(int(request.query["pods"]) // JOB_PODS_ALIVE):
            numbers = range(self.jobs_begun, self.jobs_begun + JOB_PODS_ALIVE)
            self.jobs_begun = numbers.stop
            pods = [JOB_POD % (pod_facts(n, self.nodes) | {"owner": f"job-{n}"}) for n in numbers]
            for kind in ("ADDED", "DELETED"):
                await self.events.put("".join(f'{{"type":"{kind}","object":{pod}}}\n' for pod in pods))
        return web.Response()

    async def state(self, _: web.Request) -> web.Response:
        return web.json_response(self.busy)


if __name__ == "__main__":
    feed, app = Feed(int(sys.argv[2])), web.Application()
    app.router.add_get("/api/v1/{resource}", feed.list_or_watch)
    app.router.add_get("/apis/metrics.k8s.io/v1beta1/{resource}", feed.metrics)
    app.add_routes(
        [web.post("/relist", feed.relist), web.post("/churn", feed.churn), web.get("/state", feed.state)]
    )
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
