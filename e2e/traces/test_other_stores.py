"""The same cluster in stores that label, scrape and keep its series in other ways."""

import asyncio
import math

import aiohttp
import numpy as np
import pytest
from aiohttp import web

from e2e.prometheus import running_prometheus
from e2e.traces.history import GIB, START, node, pod, quota, series, usage
from plimsoll_kube.usage.prometheus import PrometheusAccess, connect_prometheus
from plimsoll_kube.usage.prometheus_source import PrometheusUsage
from plimsoll_traces import TraceError
from plimsoll_traces.recording import running
from tests.kube.fake_api import serving
from tests.traces.samples import content

MINUTES = 40
END = START + 60 * MINUTES
WEB = "shop/web-5d9f8c7b6d-x2x4z"
CADVISOR = "container_"


def cluster():
    yield from node("a", "north")
    yield from node("b", "south")
    yield from pod(WEB, "ReplicaSet/web-5d9f8c7b6d", "a", restart_policy={"type": "Always"})
    for container, cores in {"app": 0.5, "proxy": 0.25, "": 0.75}.items():
        for name, labels, points in usage(WEB, cores, container=container, cgroup=f"/pod/{container}"):
            scale = 2 if not container and "memory" in name else 1
            yield name, labels | {"image": container}, [(at, value * scale) for at, value in points]
    yield from pod("data/sum", "Job/sum", "b")
    yield from usage("data/sum", 2, last=20, cgroup="/pod/sum")
    done = {"namespace": "data", "pod": "sum", "uid": "sum", "phase": "Succeeded"}
    yield series("kube_pod_status_phase", done, lambda minute: int(minute > 20))
    yield from pod("data/pending", "Job/pending", "")
    yield from quota("shop", "compute", hard=10, used=1)


def exported(prefix, *keys):
    """Without honor_labels: the target's labels win, and two replicas differ in nothing else."""

    def change(name, labels):
        if not name.startswith(prefix):
            return [labels]
        moved = {f"exported_{key}" if key in keys else key: value for key, value in labels.items()}
        return [moved | dict.fromkeys(keys, replica) for replica in ("exporter-1", "exporter-2")]

    return change


def renamed(prefix, **names):
    def change(name, labels):
        new = {names.get(key, key) if name.startswith(prefix) else key: v for key, v in labels.items()}
        return [{key: value for key, value in new.items() if key}]

    return change


def without(*metrics):
    return lambda name, labels: [] if name.startswith(metrics) else [labels]


def only_created_by(name, labels):
    owner = {WEB.partition("/")[2]: ("ReplicaSet", "web-5d9f8c7b6d"), "sum": ("Job", "sum")}
    if name == "kube_pod_info" and (found := owner.get(labels["pod"])):
        labels = labels | {"created_by_kind": found[0], "created_by_name": found[1]}
    return without("kube_pod_owner")(name, labels)


def no_container_label(keep):
    def change(name, labels):
        kept = not name.startswith(CADVISOR) or labels["pod"] == "sum" or keep(labels["container"])
        return renamed(CADVISOR, container="")(name, labels) * kept

    return change


SAME = {
    "plain": without(),
    "exported state": exported("kube_", "namespace", "pod", "container", "node"),
    "exported cadvisor": exported(CADVISOR, "namespace", "pod", "container"),
    "exported namespaces": exported("", "namespace"),
    "old cadvisor": renamed(CADVISOR, pod="pod_name", container="container_name"),
    "no container label": no_container_label(lambda container: True),
    "only pods' cgroups": no_container_label(lambda container: not container),
    "only containers' cgroups": no_container_label(bool),
    "uids on some metrics": renamed(("kube_pod_container", "kube_pod_status", "kube_pod_owner"), uid=""),
    "no owners": only_created_by,
}
REFUSED = {
    "no cadvisor": (without(CADVISOR), "the selector matches kube_pod_info but no container_cpu"),
    "no pod label": (renamed(CADVISOR, pod=""), "has no label that names a pod"),
    "other names": (renamed(CADVISOR, namespace=""), r"such as \?/.* none match: set honor_labels"),
    "two clusters": (lambda _, labels: [labels | {"k8s_cluster": c} for c in "xy"], 'k8s_cluster="x"'),
}
OTHERS = {
    "no phases": without("kube_pod_status_phase"),
    "no requests": without("kube_pod_container_resource"),
}


def richer():
    """Overhead, pod-level resources, autoscalers, a tool's labels, and quotas with scopes."""
    yield from cluster()
    web = {"namespace": "shop", "pod": WEB.partition("/")[2], "uid": WEB.partition("/")[2]}
    yield series("kube_pod_overhead_cpu_cores", web, 0.25)
    yield series("kube_pod_annotations", web | {"annotation_karpenter_sh_do_not_disrupt": "true"}, 1)
    hpa = {"namespace": "shop", "horizontalpodautoscaler": "front"}
    target = {"scaletargetref_kind": "Deployment", "scaletargetref_name": "web"}
    yield series("kube_horizontalpodautoscaler_info", hpa | target, 1)
    yield series("kube_horizontalpodautoscaler_spec_min_replicas", hpa, 2)
    yield series("kube_horizontalpodautoscaler_spec_max_replicas", hpa, 9)
    for resource, kind, goal in (("cpu", "utilization", 70), ("memory", "average", GIB)):
        labels = hpa | {"metric_name": resource, "metric_target_type": kind}
        yield series("kube_horizontalpodautoscaler_spec_target_metric", labels, goal)
    marks = {"labels": {"label_dag_id": "etl", "label_task_id": "load"}, "restart_policy": {"type": "Never"}}
    yield from pod("data/etl-1", "Pod/none", "b", requests={"cpu": 0}, **marks)
    yield from usage("data/etl-1", 1)
    yield series("kube_pod_resource_request", {"namespace": "data", "pod": "etl-1", "resource": "cpu"}, 3)
    yield from pod("shop/db-0", "StatefulSet/db", "a")
    yield from usage("shop/db-0", 0, counter=lambda minute: 0)
    vpa = {"namespace": "shop", "target_kind": "StatefulSet", "target_name": "db", "update_mode": "Auto"}
    yield series("kube_customresource_verticalpodautoscaler_spec_updatepolicy_updatemode", vpa, 1)
    yield series("kube_node_labels", {"node": "b", "label_karpenter_sh_nodepool": "general"}, 1)
    yield from quota("data", "terminating", hard=5, used=1)
    yield from quota("data", "not-terminating", hard=5, used=2)


def stores():
    changes = SAME | OTHERS | {name: change for name, (change, _) in REFUSED.items()}
    every = [(store, change, cluster()) for store, change in changes.items()]
    for store, change, found in [*every, ("richer", without(), richer()), ("seldom", without(), cluster())]:
        for name, labels, points in found:
            seldom = store == "seldom" and name.startswith(CADVISOR)
            kept = [(at - 30 * seldom, value) for at, value in points[:: 5 if seldom else 1] if at <= END]
            for changed in change(name, labels):
                yield name, {key: value for key, value in changed.items() if value} | {"store": store}, kept


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), stores()) as url:
        yield url


def record(url, folder, store):
    plan = running.Plan(
        folder=folder,
        duration=1800,
        prometheus=PrometheusAccess(url=url),
        selector=f'store="{store}"',
        end=END,
    )
    return running.record(plan)


@pytest.fixture(scope="module")
def plain(url, tmp_path_factory):
    found = record(url, tmp_path_factory.mktemp("plain"), "plain")
    pods, usage = found.placement.pods, found.placement.usage
    assert list(zip(pods.kind, pods.workload, pods.ended, strict=True)) == [
        ("Job", "sum", 600),
        ("Deployment", "web", 1800),
    ]
    assert usage.at(1)[1].tolist() == [[2, GIB], [0.75, 2 * GIB]]
    assert (found.placement.autoscaler, found.quota.tenants) == ("none", ("shop",))
    return found


@pytest.mark.parametrize("store", SAME)
def test_another_layout_gives_the_same_trace(url, tmp_path, plain, store):
    found = record(url, tmp_path, store)
    assert content(found.placement) == content(plain.placement)
    assert content(found.quota) == content(plain.quota)


@pytest.mark.parametrize("store", REFUSED)
def test_a_store_that_cannot_serve_is_refused_at_once_with_the_cause(url, tmp_path, store):
    with pytest.raises(TraceError, match=REFUSED[store][1]):
        record(url, tmp_path, store)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("store", "note"),
    [
        ("no phases", "Doubtful: Prometheus has no kube_pod_status_phase"),
        ("no requests", "Doubtful: Prometheus has no kube_pod_container_resource_requests"),
        ("no requests", "If they have pod-level resources"),
        ("seldom", "CPU is a mean over 15 minutes"),
    ],
)
def test_what_a_store_lacks_is_noted(url, tmp_path, plain, store, note):
    assert note in " ".join(record(url, tmp_path, store).placement.provenance.notes)
    assert note not in " ".join(plain.placement.provenance.notes)


def test_a_recording_knows_what_may_be_sized_and_moved(url, tmp_path):
    found = record(url, tmp_path, "richer")
    trace, pods = found.placement, found.placement.pods
    assert pods.hpa_replicas[pods.hpa_target.any(axis=1)].tolist()[0] == [2, 9]
    columns = (pods.request[:, 0], pods.hpa_target.tolist(), pods.unsizable, trace.movable)
    assert dict(zip(pods.workload, zip(*columns, strict=True), strict=True)) == {
        "web": (1.25, [0.7, 0], "", False),
        "etl/load": (3, [0, 0], "sized by pod-level resources", False),
        "db": (1, [0, 0], "sized by a VPA", True),
        "sum": (1, [0, 0], "", False),
    }
    assert trace.autoscaler == "karpenter"
    assert found.quota.tenants == ("shop",)
    assert "splits over quotas with scopes: 1." in " ".join(trace.provenance.notes)


def relay(url, store, spoil=lambda query: False):
    """Shows one store, as a tenant of Mimir sees it. A spoiled answer has a warning and no series."""

    async def handle(request):
        form = dict(await request.post())
        form["query"] = form["query"].replace("_total{", f'_total{{store="{store}",')
        form["query"] = form["query"].replace("_set_bytes{", f'_set_bytes{{store="{store}",')
        if spoil(form["query"]):
            return web.json_response({"data": {"result": []}, "warnings": ["a store is away"]})
        async with aiohttp.ClientSession() as session, session.post(url + request.path, data=form) as reply:
            return web.Response(body=await reply.read(), status=reply.status)

    return serving(handle)


@pytest.mark.parametrize("store", [store for store in SAME if "uids" not in store and "state" not in store])
async def test_live_usage_allows_for_the_same_layouts(url, store):
    async with relay(url, store) as address, connect_prometheus(PrometheusAccess(url=address)) as prometheus:
        source = PrometheusUsage(prometheus, {}, clock=lambda: END)
        found = [(s.key, round(s.cpu, 3), s.memory) async for batch in source.pods() for s in batch]
    assert found == [(WEB, 0.75, 2 * GIB)]


@pytest.mark.parametrize("failures", [1, math.inf])
async def test_a_partial_answer_is_asked_for_again_or_noted(url, tmp_path, plain, monkeypatch, failures):
    monkeypatch.setattr(running, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(running.signal, "getsignal", lambda _: None)  # it runs on a thread here
    asked = []

    def spoil(query):
        return "kube_resourcequota" in query and (asked.append(query) or len(asked) <= failures)

    async with relay(url, "plain", spoil) as address:
        found = await asyncio.to_thread(record, address, tmp_path, "plain")
    noted = "Doubtful: Prometheus answered only in part" in " ".join(found.placement.provenance.notes)
    assert (noted, found.quota is None) == (failures > 1,) * 2
    assert np.array_equal(found.placement.usage.demand, plain.placement.usage.demand)


async def test_a_partial_first_check_refuses_nothing(url, tmp_path, plain, monkeypatch):
    monkeypatch.setattr(running.signal, "getsignal", lambda _: None)
    async with relay(
        url, "plain", lambda query: query.startswith("count(last_over_time(container_")
    ) as address:
        found = await asyncio.to_thread(record, address, tmp_path, "plain")
    assert content(found.placement) == content(plain.placement)
