import math
from datetime import UTC, datetime

import pytest

from plimsoll_kube.api.client import connect
from plimsoll_kube.usage.hosts import by_node
from plimsoll_kube.usage.metrics_api import MetricsApi, Sample
from tests.kube.fake_api import fake_api

TAKEN = datetime(2026, 1, 1, tzinfo=UTC)


async def samples(folder, resource, *items):
    async with fake_api(folder) as api, connect(api.kubeconfig) as client:
        for item in items:
            api.put(f"/apis/metrics.k8s.io/v1beta1/{resource}", item)
        return [sample async for batch in getattr(MetricsApi(client), resource)() for sample in batch]


async def test_a_pod_s_sample_sums_its_containers_and_is_dated_by_its_timestamp(tmp_path):
    item = {
        "metadata": {"namespace": "team", "name": "web", "creationTimestamp": "2027-01-01T00:00:00Z"},
        "timestamp": TAKEN.isoformat(),
        "window": "1m0.5s",
        "containers": [{"usage": {"cpu": cpu, "memory": "1Ki"}} for cpu in ("250000000n", "250000u", "500m")],
    }
    assert await samples(tmp_path, "pods", item) == [Sample("team/web", TAKEN.timestamp(), 60.5, 1.0, 3072)]


async def test_missing_cpu_is_unknown_and_a_sample_without_a_time_is_left_out(tmp_path):
    partial = {"metadata": {"name": "a"}, "timestamp": TAKEN.isoformat(), "usage": {"memory": "1"}}
    (sample,) = await samples(tmp_path, "nodes", {"metadata": {"name": "b"}, "timestamp": None}, partial)
    assert math.isnan(sample.cpu)
    assert (sample.key, sample.memory) == ("a", 1)


async def test_a_pod_s_sample_tells_its_containers_apart(tmp_path):
    containers = [
        {"name": name, "usage": {"cpu": cpu, "memory": "1Ki"}} for name, cpu in (("a", 1), ("b", 2))
    ]
    item = {"metadata": {"name": "web"}, "timestamp": TAKEN.isoformat(), "containers": containers}
    (sample,) = await samples(tmp_path, "pods", item)
    assert sample.containers == (("a", 1, 1024), ("b", 2, 1024))


@pytest.mark.parametrize("junk", ["NaN", "-3", "-1n", "Infinity", "", -3])
async def test_a_sample_that_is_no_amount_is_missing_and_not_idle(tmp_path, junk):
    containers = [{"name": "a", "usage": {"cpu": cpu, "memory": "1"}} for cpu in (junk, "4")]
    item = {"metadata": {"name": "a"}, "timestamp": TAKEN.isoformat(), "containers": containers}
    (sample,) = await samples(tmp_path, "pods", item)
    assert math.isnan(sample.cpu)
    assert sample.memory == 2


@pytest.mark.parametrize(
    ("host", "node"),
    [
        ("aks-vmss00000A", "aks-vmss00000a"),
        ("AKS-vmss00000A.internal.cloudapp.net", "aks-vmss00000a"),
        ("ip-10-0-1-5", "ip-10-0-1-5.ec2.internal"),
        ("10.0.0.1:9100", "10.0.0.1"),
        ("10.0.0.10", None),
        ("twin", None),
        ("twin.east.", "twin.east"),
        ("ip-10-0-1-5.elsewhere", None),
    ],
)
def test_a_host_is_matched_to_its_node_unless_that_is_a_guess(host, node):
    nodes = {"aks-vmss00000a", "ip-10-0-1-5.ec2.internal", "10.0.0.1", "twin.east", "twin.west"}
    assert by_node({host: 1}, nodes) == {node or host: 1}


def test_a_node_s_own_name_wins_over_a_likeness():
    assert by_node({"A": 1, "a": 2, "a.example": 3}, {"a"}) == {"a": 2}


def test_nodes_that_are_named_by_address_keep_their_own_samples():
    usage = {f"10.0.{number // 100}.{number % 100}": number for number in range(300)}
    assert by_node({f"{node}:9100": used for node, used in usage.items()}, usage) == usage
