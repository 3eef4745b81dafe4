import math
from datetime import UTC, datetime

from plimsoll_kube.api.client import connect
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
