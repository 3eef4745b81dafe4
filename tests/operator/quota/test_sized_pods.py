"""Eight pods wrote 2 cores each, and sizing has lowered them to 0.55."""

import json

import pytest

from plimsoll_kube.sizing.pods import WRITTEN
from plimsoll_operator.quota.api.keys import CPU
from tests.operator.quota.cluster import Cluster

RECLAIM = {"reclaim": {"enabled": True, "idleFor": "1h"}}
HOURS = 4 * 3600


def sized(cluster, *, wrote="2", count=8, **options):
    annotations = {WRITTEN: json.dumps({"app": {"cpu": wrote}})} if wrote else {}
    return [cluster.pod("a", "550m", annotations=annotations, **options) for _ in range(count)]


def granted(cores, *, ask=16, **spec):
    cluster = Cluster(20, perNamespace={"min": {CPU: 1}}, **spec)
    cluster.quota("a", {CPU: str(cores)})
    cluster.ask("a", {CPU: ask})
    return cluster


def borrowed(**spec):
    """The team's pods ran before its first request, which the pool covers mostly with a loan."""
    cluster = Cluster(20, **spec)
    cluster.quota("b", {CPU: "60"})
    pods = [cluster.pod("a", "2") for _ in range(8)]
    cluster.ask("a", {CPU: 16})
    cluster.settle()
    assert cluster.limit("a") == 16 and cluster.answer("a").lent[CPU] > 10
    for pod in pods:
        cluster.cache.pods.gone(pod)
    return cluster


@pytest.mark.parametrize(
    "start",
    [
        lambda: granted(16, **RECLAIM),
        borrowed,
        lambda: borrowed(lending={"enabled": False}),
        lambda: borrowed(relaxFactor={"max": 1}),
    ],
    ids=["reclaim", "a loan", "lending is off", "a loan that is recalled"],
)
@pytest.mark.parametrize("wrote", ["2", None])
def test_quota_follows_pods_down_unless_sizing_lowered_them(start, wrote):
    cluster = start()
    sized(cluster, wrote=wrote)
    cluster.wait(HOURS)

    assert cluster.limit("a") == 16 if wrote else cluster.limit("a") < 7


def test_quota_follows_a_lower_ask_and_pods_that_end():
    cluster = borrowed()
    pods = sized(cluster)
    cluster.ask("a", {CPU: 12})
    cluster.wait(HOURS)
    assert cluster.limit("a") == 12

    for pod in pods[3:]:
        cluster.cache.pods.gone(pod)
    cluster.wait(HOURS)
    assert 6 <= cluster.limit("a") < 7


def test_a_loan_whose_request_was_deleted_stays_too():
    cluster = borrowed()
    sized(cluster)
    cluster.cache.requests.remove("compute", "a", uid="")
    cluster.wait(HOURS)

    assert cluster.limit("a") == 16


def test_a_forged_annotation_earns_no_quota():
    limits = []
    for wrote in (None, "300"):
        cluster = granted(5, ask=100)
        sized(cluster, wrote=wrote, count=1)
        cluster.wait(HOURS)
        limits.append(cluster.limit("a"))

    assert limits[0] == limits[1] < 100


@pytest.mark.parametrize(
    "forged",
    [{"wrote": "401"}, {"wrote": "40P"}, {"wrote": "-1"}, {"wrote": "lots"}, {"node": "no-such-node"}],
)
def test_requests_that_could_not_run_keep_no_quota(forged):
    cluster = granted(16, **RECLAIM)
    sized(cluster, **forged)
    cluster.wait(HOURS)

    assert cluster.limit("a") < 7
