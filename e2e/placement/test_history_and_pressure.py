"""What a real Prometheus tells the Advisor: two weeks of history, pressure and throttling."""

import asyncio
import json
import time

import numpy as np
import pytest

from e2e.prometheus import running_prometheus
from plimsoll_extender.feed import recall
from plimsoll_extender.feed.recall import Recall
from plimsoll_extender.feed.sampling import Sampler
from plimsoll_kube.sizing.pods import WRITTEN
from plimsoll_kube.usage.prometheus import PrometheusAccess, PrometheusError, connect_prometheus
from plimsoll_kube.usage.prometheus_source import PrometheusUsage
from tests.extender.rig import Rig, pod

GIB, HOUR, DAY = 2**30, 3600, 86400
NOW = time.time() // DAY * DAY - DAY / 2  # noon
CPU, MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
# By workload: a pod that ran until two days ago, the one that has run since, and that one's owner.
WORKLOADS = {
    "shop/Rollout/web": ("web-5d9f8c7b6d-x2x4z", "web-77bcdf5f4c-b2c4d", "ReplicaSet", "web-77bcdf5f4c"),
    "shop/StatefulSet/db": ("db-1", "db-0", "StatefulSet", "db"),
    "logs/DaemonSet/agent": ("agent-x2x4z", "agent-b2c4d", "DaemonSet", "agent"),
    "logs/Cluster/search": ("search-first", "search-second", "Cluster", "search"),  # told by its owner alone
}
# By pod: its waits for CPU and memory, its share of throttled periods, and the share of its limit held.
SIGNS = {
    "starved": (0.5, 0, 0, 0.5),
    "throttled": (0.5, 0, 0.45, 0.5),
    "thrashing": (0, 0.2, 0, 0.5),
    "at-its-limit": (0, 0.2, 0, 0.98),
    "at-a-limit-that-only-state-metrics-has": (0, 0.2, 0, 0.98),
    "busy": (0.1, 0.01, 0, 0.5),
    "not-lowered": (0.5, 0.2, 0, 0.5),
}


def using(labels, times, cores, gib):
    seconds = np.diff(times, prepend=times[0])
    yield CPU, labels, zip(times, np.cumsum(cores * seconds), strict=True)
    yield MEMORY, labels, zip(times, np.broadcast_to(gib * GIB, times.shape), strict=True)


def history():
    old, new = np.arange(NOW - 15 * DAY, NOW - 2 * DAY, 120), np.arange(NOW - 2 * DAY, NOW + 1, 60)
    for workload, (*names, kind, owner) in WORKLOADS.items():
        for name, times in zip(names, (old, new), strict=True):
            key = {"namespace": workload.partition("/")[0], "pod": name}
            afternoon = (times % DAY >= 13 * HOUR) & (times % DAY < 17 * HOUR)
            weekly = (times > NOW - 5 * DAY) & (times < NOW - 5 * DAY + HOUR)
            gib = np.where(times == NOW - DAY, 30, np.where(weekly, 6, 1))  # and a spike of one scrape
            yield from using(key | {"container": "app"}, times, np.where(afternoon, 2, 0.2), gib)
            if kind == "ReplicaSet":
                yield from using(key | {"container": "proxy"}, times, 0.05, 0.1)
            if kind == "Cluster":
                labels = key | {"owner_kind": kind, "owner_name": owner, "owner_is_controller": "true"}
                yield "kube_pod_owner", labels, [(at, 1) for at in times[::30]]
    sick, times = {"namespace": "shop", "pod": "db-2"}, np.arange(NOW - 8 * HOUR, NOW - 2 * HOUR, 60)
    yield from using(sick | {"container": "app"}, times, 0.0, 1)
    yield "kube_pod_status_ready", sick | {"condition": "false"}, [(at, 1) for at in times]
    for night in range(1, 4):
        labels = {"namespace": "idle", "pod": f"backup-2987136{night}-b2c4d", "container": "app"}
        yield from using(labels, NOW - night * DAY + np.arange(120, HOUR + 180, 60), 3, 2)


def signs():
    times = np.arange(NOW - 600, NOW + 1, 60)
    for name, (cpu, memory, throttled, held) in SIGNS.items():
        labels = {"namespace": "team", "pod": name, "container": "app"}
        yield from using(labels, times, 0.1, 0.1)
        rates = {"pressure_cpu_waiting_seconds": cpu, "pressure_memory_waiting_seconds": memory}
        if throttled:
            rates |= {"cpu_cfs_periods": 10, "cpu_cfs_throttled_periods": 10 * throttled}
        for metric, rate in rates.items():
            yield f"container_{metric}_total", labels, zip(times, rate * (times - times[0]), strict=True)
        limit = "container_spec_memory_limit_bytes", labels
        if "state-metrics" in name:
            limit = "kube_pod_container_resource_limits", labels | {"resource": "memory"}
        yield *limit, [(at, GIB) for at in times]
        yield "container_memory_usage_bytes", labels, [(at, held * GIB) for at in times]


@pytest.fixture(scope="module")
def access(tmp_path_factory):
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), [*history(), *signs()]) as url:
        yield PrometheusAccess(url=url)


def fresh_install():
    rig = Rig(1)
    rig.now = NOW
    for workload, (_, name, kind, owner) in WORKLOADS.items():
        body = pod("4", memory="16Gi")
        body["metadata"] |= {
            "namespace": workload.partition("/")[0],
            "name": name,
            "labels": {"rollouts-pod-template-hash": "77bcdf5f4c"},
            "ownerReferences": [{"kind": kind, "name": owner, "controller": True}],
        }
        if kind == "ReplicaSet":
            body["spec"]["containers"].append({"name": "proxy"})
        rig.bind(body, "n0", running_since=NOW - 2 * DAY)
    return rig


class Counting:
    """Passes queries on, notes how far back each goes, and fails those that have some words."""

    def __init__(self, prometheus, refuses=None):
        self.query, self._prometheus, self.refuses, self.starts = prometheus.query, prometheus, refuses, []

    def query_range(self, query, **span):
        if self.refuses and self.refuses in query:
            raise PrometheusError("too many samples")
        self.starts.append((query, span["start"]))
        return self._prometheus.query_range(query, **span)


def recall_for(rig, prometheus, **queries):
    return Recall(rig.cluster, PrometheusUsage(prometheus, queries).history_reader(rests=False))


@pytest.mark.parametrize(
    ("most_workloads", "queries"),
    [(500, {}), (1, {"pod-memory": f"max by (namespace, pod, container) ({MEMORY}) # our own"})],
)
async def test_a_fresh_install_can_advise_every_kind_of_workload(
    access, monkeypatch, most_workloads, queries
):
    monkeypatch.setattr(recall, "MAX_WORKLOADS", most_workloads)
    rig = fresh_install()
    advisor = rig.cluster.workloads.advisor
    async with connect_prometheus(access) as prometheus:
        await recall_for(rig, prometheus, **queries).read()
    advisor.review(NOW)

    for workload in WORKLOADS:
        needs = advisor.needs(workload)
        assert (needs.state, round(needs.observed_seconds / DAY)) == ("ready", 14), workload
        assert 1.5 < needs.containers["app"].cpu < 4  # for the afternoon
        assert 6 * GIB <= needs.containers["app"].memory < 8 * GIB
        assert rig.cluster.ledger.export_profile(workload)
    assert advisor.needs("shop/Rollout/web").containers["proxy"].cpu < 0.2
    assert advisor.week("shop/StatefulSet/db", NOW)["app"].cpu[-8:] == pytest.approx(0.2, abs=0.01)
    assert np.nanmin(advisor.week("idle/CronJob/backup", NOW)["app"].cpu) == pytest.approx(3, abs=0.01)


async def test_a_part_that_fails_holds_up_no_other_and_a_known_week_is_not_read_again(access, monkeypatch):
    monkeypatch.setattr(recall, "MAX_WORKLOADS", 2)
    rig = fresh_install()
    advisor = rig.cluster.workloads.advisor
    async with connect_prometheus(access) as real:
        prometheus = Counting(real, refuses='=~"logs"')
        first = recall_for(rig, prometheus)
        for _ in range(2):
            with pytest.raises(PrometheusError):
                await first.read()
        assert advisor.week("shop/Rollout/web", NOW) and not advisor.week("logs/DaemonSet/agent", NOW)

        prometheus = Counting(real)
        await recall_for(rig, prometheus).read()

    def days(namespace):
        return round((NOW - min(at for query, at in prometheus.starts if f'=~"{namespace}"' in query)) / DAY)

    assert (days("shop"), days("logs")) == (1, 14)


async def test_a_lowered_pod_suffers_from_pressure_that_its_own_limit_does_not_cause(access):
    rig = Rig(1)
    rig.now = NOW
    for name in SIGNS:
        body = pod(deployment=name)
        body["metadata"]["name"] = name
        if name != "not-lowered":
            body["metadata"]["annotations"] = {WRITTEN: json.dumps({"app": {"cpu": "2", "memory": "1Gi"}})}
        rig.bind(body, "n0", running_since=NOW - HOUR)
    advisor = rig.cluster.workloads.advisor

    def found():
        advisor.review(NOW)
        needs = {name: advisor.needs(f"team/Deployment/{name}") for name in SIGNS}
        suffering = {(name, each.resource) for name, own in needs.items() if own for each in own.suffering}
        return suffering, needs["throttled"] and needs["throttled"].containers["app"].throttled

    async with connect_prometheus(access) as prometheus, asyncio.timeout(60):
        source = PrometheusUsage(prometheus, {}, clock=lambda: NOW)
        running = asyncio.create_task(Sampler(rig.cluster, source, rig.metrics).run(0.05))
        while len(found()[0]) < 2 or not found()[1]:
            await asyncio.sleep(0.1)
        running.cancel()

    assert found() == ({("starved", "cpu"), ("thrashing", "memory")}, 0.45)
