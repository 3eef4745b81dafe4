"""extender_feed.py, with what sizing reads and writes too. Every workload has a profile from the start.

Arguments: PORT NODES. GET /state counts the writes of profiles.
"""

import asyncio
import json
import sys
import time

import extender_feed
import msgspec
import numpy as np
from aiohttp import web
from extender_feed import SERVICE_POD, Feed, pod_facts

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.profiles.planner import Planner
from plimsoll_extender.profiles.storage import manifest
from plimsoll_extender.settings import Settings
from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_kube.usage.metrics_api import Sample

extender_feed.REPLICAS = REPLICAS = 7.5  # 150,000 pods in 20,000 workloads


def profile_template(nodes: int) -> str:
    """The first workload's profile with eight days of history, as the extender writes it."""
    now, settings = time.time() - 600, Settings(namespace="plimsoll-system", sizing=True)
    cluster = Cluster(settings, Metrics(), clock=lambda: now)
    body = SERVICE_POD % (pod_facts(0, nodes) | {"cpu": 500})
    cluster.pod_changed("first", msgspec.json.decode(body, type=SizablePod))
    workloads, ((key, workload),) = cluster.workloads, cluster.workloads.known.items()
    times = np.arange(now - 8 * 86400, now, 300)
    cores = 0.1 + 0.05 * np.sin(times / 86400 * 2 * np.pi)
    for name in ("app", "proxy"):
        workloads.advisor.recall(key, name, times, cores, np.full(len(times), 2e8), REPLICAS)
    for _ in range(10):
        now += 60
        cluster.pods_sampled([Sample("first", now, 15, 0.2, 4e8, (("app", 0.1, 2e8), ("proxy", 0.1, 2e8)))])
    workloads.advisor.review(now)
    status, _ = Planner(None, cluster, settings).status(workload, now)
    body = manifest(workloads, workload, status, now)
    body["metadata"]["resourceVersion"] = "1"
    return json.dumps(body).replace("number-0.0", "number-%(workload)s").replace("team-0.0", "%(namespace)s")


class SizingFeed(Feed):
    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        self.busy["writes"] = 0
        self.workloads, self.profile = round(self.pods / REPLICAS), profile_template(nodes)
        self.leases: dict[str, dict] = {}

    async def collection(self, request: web.Request) -> web.StreamResponse:
        resource = request.match_info["resource"]
        if resource in ("pods", "nodes") and request.query.get("fieldSelector") != "status.phase=Failed":
            return await self.list_or_watch(request)
        if "watch" in request.query:
            return await self._watch(request, asyncio.Queue())
        start, total, item = int(request.query.get("continue", 0)), 0, ""
        if resource == "workloadprofiles":
            total, item = self.workloads, self.profile
        elif resource == "namespaces":
            total, item = (
                self.workloads // 30 + 1,
                '{"metadata":{"name":"team-%(workload)s","resourceVersion":"1"}}',
            )
        page = range(start, min(start + 500, total))
        items = ",".join(item % {"workload": float(n), "namespace": f"team-{n // 30}.0"} for n in page)
        metadata = {"resourceVersion": "1", "continue": str(page.stop) if page.stop < total else ""}
        return web.Response(text=f'{{"metadata":{json.dumps(metadata)},"items":[{items}]}}')

    async def read_profile(self, request: web.Request) -> web.Response:
        names = request.match_info
        facts = {"workload": names["name"].rpartition("-")[2], "namespace": names["namespace"]}
        return web.Response(text=self.profile % facts)

    async def write_profile(self, _: web.Request) -> web.Response:
        self.busy["writes"] += 1
        return web.json_response({})

    async def lease(self, request: web.Request) -> web.Response:
        body = json.loads(await request.read() or "null")
        name = request.match_info["name"].lstrip("/") or body["metadata"]["name"]
        if body:
            self.leases[name] = body
        return web.json_response(self.leases.get(name, {}), status=200 if name in self.leases else 404)

    async def server_version(self, _: web.Request) -> web.Response:
        return web.json_response({"gitVersion": "v1.34.0"})

    async def patch_pod(self, _: web.Request) -> web.Response:
        return web.json_response({"code": 409}, status=409)  # so that the operator never runs out of work


if __name__ == "__main__":
    feed, app = SizingFeed(int(sys.argv[2])), web.Application()
    app.add_routes(
        [
            web.get("/state", feed.state),
            web.get("/version", feed.server_version),
            web.get("/apis/metrics.k8s.io/v1beta1/{resource}", feed.metrics),
            web.get("/api/v1/{resource}", feed.collection),
            web.get("/apis/{group}/{version}/{resource}", feed.collection),
            web.get(
                "/apis/plimsoll.dev/v1alpha1/namespaces/{namespace}/workloadprofiles/{name}",
                feed.read_profile,
            ),
            web.patch("/apis/plimsoll.dev/{rest:.*}", feed.write_profile),
            web.patch("/api/v1/namespaces/{rest:.*}", feed.patch_pod),
            web.route("*", "/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases{name:.*}", feed.lease),
        ]
    )
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
