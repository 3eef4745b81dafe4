"""Usage from a real Prometheus."""

import asyncio
import math
import ssl
import time

import aiohttp
import numpy as np
import pytest
from aiohttp import web

from e2e.placement.helpers import loads, post
from e2e.prometheus import running_prometheus
from plimsoll_kube.usage.history import Part
from plimsoll_kube.usage.lineage import Lineage
from plimsoll_kube.usage.prometheus import PrometheusAccess, PrometheusError, connect_prometheus
from plimsoll_kube.usage.prometheus_source import PrometheusUsage
from plimsoll_sandbox import manifests
from plimsoll_sandbox.processes import free_port, wait_for
from tests.kube.fake_api import serving

GIB = 2**30
NODES = {"prom-labelled": 6, "prom-instance": 2, "prom-exporter": 4, "prom-vmss00000a": 1}  # cores in use


def series(now):
    def using(labels, cores, since=-600, until=1800):  # on into the future, for as long as the tests run
        times = [now + at for at in range(since, until, 60)]
        yield "container_cpu_usage_seconds_total", labels, [(at, cores * (at - times[0])) for at in times]
        yield "container_memory_working_set_bytes", labels, [(at, GIB) for at in times]

    def steady(name, labels, value):
        return name, labels, [(now + at, value) for at in range(-600, 1800, 60)]

    yield from using({"id": "/", "node": "prom-labelled", "instance": "10.0.0.1:10250"}, 6)
    yield from using({"id": "/", "instance": "prom-instance"}, 2)
    exporter = {"instance": "10.0.0.3:9100"}
    for mode in ("user", "idle"):
        yield (
            "node_cpu_seconds_total",
            exporter | {"mode": mode},
            [(now + at, 4 * (at + 600)) for at in range(-600, 1800, 60)],
        )
    yield steady("node_uname_info", exporter | {"nodename": "prom-exporter"}, 1)
    yield steady("node_memory_MemTotal_bytes", exporter, 32 * GIB)
    yield steady("node_memory_MemAvailable_bytes", exporter, 31 * GIB)
    for job in "ab":  # scraped twice, and under its host's name
        twice = {"instance": "10.0.0.4:9100", "job": job}
        for core in "01":
            busy = [(now + at, 0.5 * (at + 600)) for at in range(-600, 1800, 60)]
            yield "node_cpu_seconds_total", twice | {"mode": "user", "cpu": core}, busy
        yield steady("node_uname_info", twice | {"nodename": "Prom-VMSS00000A.internal"}, 1)
        yield steady("node_memory_MemTotal_bytes", twice, 32 * GIB)
        yield steady("node_memory_MemAvailable_bytes", twice, 31 * GIB)
    yield steady("latency_over_objective", {"node": "prom-instance"}, 3)

    web_pod = {"namespace": "shop", "pod": "web-5d9f8c7b6d-x2x4z"}
    for container, job in (("app", "a"), ("app", "b"), ("proxy", "a"), ("", "a"), ("POD", "a")):
        yield from using(web_pod | {"container": container, "job": job}, 0.25)
    for pod in ("backup-29871360-b2c4d", "db-0"):  # both ended an hour ago
        yield from using(
            {"namespace": "shop", "pod": pod, "container": "app"}, 3, since=-3 * 3600, until=-3600
        )
    past = {"since": -3 * 3600, "until": -3600}
    for pod, cores in {"etl-a1b2c3d4": 2, "etl-12": 4}.items():  # the second looks like a StatefulSet's
        key = {"namespace": "shop", "pod": pod}
        yield from using(key | {"container": "app"}, cores, **past)
        marks = {"label_dag_id": "etl", "label_task_id": "load"}
        yield "kube_pod_labels", key | marks, [(now + at, 1) for at in range(*past.values(), 60)]
    for slot in (0, 1):  # unknown to kube-state-metrics
        name = f"runner-abc-project-42-concurrent-{slot}-shpvdimu"
        yield from using({"namespace": "shop", "pod": name, "container": "build"}, 3, **past)


@pytest.fixture(scope="module")
def access(sandbox, tmp_path_factory):
    certificates = sandbox.plane.cert_dir
    with running_prometheus(
        tmp_path_factory.mktemp("prometheus"), series(time.time()), cert_dir=certificates
    ) as url:
        yield PrometheusAccess(url=url, ca_file=certificates / "tls.crt")


async def read(access, what, **queries):
    async with connect_prometheus(access) as prometheus:
        batches = getattr(PrometheusUsage(prometheus, queries), what)(*[NODES] * (what == "nodes"))
        return {
            sample.key: (round(sample.cpu, 3), sample.memory) async for batch in batches for sample in batch
        }


async def test_nodes_are_found_under_each_common_labelling(access):
    assert await read(access, "nodes") == {name: (cores, GIB) for name, cores in NODES.items()}


async def test_a_pod_s_containers_count_once_each(access):
    assert await read(access, "pods") == {"shop/web-5d9f8c7b6d-x2x4z": (0.5, 2 * GIB)}


async def test_the_history_knows_runs_by_the_same_table_as_live_pods(access):
    everything = Part(namespaces=frozenset(), inverted=True, pods=0, seconds=6 * 3600)
    async with connect_prometheus(access) as prometheus:
        reader = PrometheusUsage(prometheus, {}).history_reader(rests=False)
        found = reader.read(everything, Lineage(), wanted=bool, now=time.time() + 1200)
        cores = {
            workload: round(sum(float(np.nanmedian(past.cpu)) for past in containers.values()), 1)
            async for workload, containers in found
        }
    assert cores == {
        "shop/AirflowTask/etl/load": 3,
        "shop/GitLabJob/42": 3,
        "shop/CronJob/backup": 3,
        "shop/StatefulSet/db": 3,
        "shop/Deployment/web": 0.5,
    }


@pytest.mark.parametrize("junk", ["-3", "NaN", "Inf"])
async def test_a_container_s_value_that_is_no_amount_leaves_its_pod_unmeasured(access, junk):
    memory = 'max by (namespace, pod, container) (container_memory_working_set_bytes{container="%s"})'
    query = f"{memory % 'app'} or {memory % 'proxy'} * 0 + {junk}"
    ((_, held),) = (await read(access, "pods", **{"pod-memory": query})).values()
    assert math.isnan(held)


async def test_a_query_can_be_replaced(access):
    found = await read(access, "nodes", **{"node-cpu": "latency_over_objective"})
    assert found["prom-instance"] == (3, GIB)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("sum(", "400: .*parse error"),
        ("vector(1)", "without the label 'node'"),
        ("1", "did not answer with series"),
    ],
)
async def test_a_bad_query_is_reported_with_its_cause(access, query, message):
    with pytest.raises(PrometheusError, match=message):
        await read(access, "nodes", **{"node-cpu": query})


async def test_a_certificate_that_the_ca_did_not_sign_is_refused(access):
    with pytest.raises(PrometheusError, match="certificate verify failed"):
        await read(PrometheusAccess(url=access.url), "nodes")


async def test_the_bearer_token_is_sent_and_may_rotate(access, tmp_path):
    tls = await asyncio.to_thread(ssl.create_default_context, cafile=access.ca_file)

    async def gate(request):
        """Prometheus leaves tokens to a proxy in front of it."""
        if request.headers.get("Authorization") != "Bearer new":
            return web.Response(status=401, text="Unauthorized")
        async with aiohttp.ClientSession() as session:
            reply = await session.post(access.url + request.path, data=await request.post(), ssl=tls)
            return web.Response(body=await reply.read())

    token = tmp_path / "token"
    token.write_text("old\n")
    async with (
        serving(gate) as url,
        connect_prometheus(PrometheusAccess(url=url, token_file=token)) as prometheus,
    ):
        usage = PrometheusUsage(prometheus, {"sli": "latency_over_objective"})
        with pytest.raises(PrometheusError, match="401: Unauthorized"):
            await usage.slis()
        token.write_text("new\r\n")
        assert await usage.slis() == {"prom-instance": 3}


def test_the_extender_ranks_by_prometheus_heeds_an_sli_and_starts_with_warm_profiles(sandbox, access):
    for name in NODES:
        sandbox.api.create(manifests.node(name))
    flags = [f"--prometheus-url={access.url}", f"--prometheus-ca-file={access.ca_file}"]
    flags.append("--prometheus-query=sli=latency_over_objective")
    extender = sandbox.start_extender(*flags, name="on-prometheus", port=free_port())

    def profile(kind, name):
        metadata = {
            "namespace": "shop",
            "ownerReferences": [{"kind": kind, "name": name, "controller": True}],
        }
        found = post(extender, "/explain", {"Pod": {"metadata": metadata}, "NodeNames": []})["profile"]
        return found["observed_seconds"] > 6000 and found

    try:
        wait_for("samples", lambda: len(loads(extender, NODES, "measured")) == len(NODES))
        assert loads(extender, NODES, "measured") == pytest.approx(
            {n: cores / 8 for n, cores in NODES.items()}
        )
        scores = post(extender, "/prioritize", {"Pod": {}, "NodeNames": list(NODES)})
        assert [s["Host"] for s in scores[:2]] == [
            "prom-vmss00000a",
            "prom-exporter",
        ]  # the next breaks its SLO
        for owner in (("Job", "backup-29880000"), ("StatefulSet", "db")):
            warm = wait_for("a profile", lambda owner=owner: profile(*owner))
            assert warm["expected"]["cpu"] == pytest.approx(3, rel=0.1)
    finally:
        extender.process.stop()
