"""A team that waits is served before the changes that nobody waits for."""

import pytest
from prometheus_client import CollectorRegistry

from plimsoll_kube.api.errors import KubeError
from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.pacing import BATCH, UNAWAITED_BATCH, unhurried_seconds
from plimsoll_operator.quota.rounds import next_writes
from plimsoll_operator.quota.status.metrics import Metrics
from plimsoll_operator.quota.status.reporter import Reporter
from tests.operator.quota.cluster import Cluster


def answered(cluster, namespace):
    cluster.quota(namespace, {CPU: "1"})
    parts = {"spec": {"hard": {CPU: 2}}, "status": {"observedGeneration": 1}}
    cluster.put(cluster.cache.requests, namespace, "compute", {"generation": 1}, **parts)


@pytest.fixture
def cluster():
    """Room has come free for more teams than a round writes to."""
    cluster = Cluster(10_000)
    for number in range(BATCH + 1):
        answered(cluster, f"team-{number}")
    return cluster


@pytest.mark.parametrize("waiting", ["request", "refusal", "override"])
def test_an_awaited_quota_is_written_first_and_with_few_others(cluster, waiting):
    answered(cluster, "z")
    if waiting == "request":
        cluster.ask("z", {CPU: 4})
    elif waiting == "refusal":
        cluster.refuse("z", {CPU: 2})
        cluster.cache.requests.get("compute", "z").answered = True
    else:
        cluster.change(overrides=[{"namespace": "z", "hard": {CPU: 9}, "until": "2999-01-01T00:00:00Z"}])
    plan = cluster.plan()

    writes = next_writes(plan.writes, plan)

    assert (writes[0].namespace, len(writes)) == ("z", 1 + UNAWAITED_BATCH)


async def test_a_new_request_is_answered_first_and_with_few_others(cluster):
    told = []

    class Client:
        async def replace(self, path, _):
            told.append(path.split("/")[5])
            raise KubeError("only the order matters")

    cluster.ask("z", {CPU: 4})
    reporter = Reporter(Client(), cluster.cache, Metrics(CollectorRegistry()), lambda: True)

    more = await reporter.answer(cluster.plan().answers)

    assert (told[0], len(told), more) == ("z", 1 + UNAWAITED_BATCH, True)


@pytest.mark.parametrize(("planning_seconds", "pause"), [(0.002, 1), (0.03, 3), (0.5, 5)])
def test_a_large_pool_is_planned_less_often_while_nobody_waits(planning_seconds, pause):
    assert unhurried_seconds(planning_seconds) == pytest.approx(pause)
