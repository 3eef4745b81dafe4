"""The refusal webhook's reckoning, and what becomes of a refusal."""

import json

import pytest
from fastapi import Request

from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.apply.nudges import Nudger
from plimsoll_operator.quota.webhooks.refusals import RefusalWebhook
from tests.operator.quota.cluster import GATED, NOW, Cluster, pod_body


class Recorder:
    """Stands in for the notes, and for the API server."""

    def __init__(self):
        self.refusals, self.patched = [], []
        self.workload = {"spec": {"replicas": 2}, "status": {"replicas": 1}}

    def refused(self, _, refusal):
        self.refusals.append((refusal.name, refusal.requested))

    def forget(self, *_):
        pass

    async def patch(self, path, _):
        self.patched.append(path)
        return self.workload


@pytest.fixture
def cluster():
    """A team that holds 4 cores, uses 1, and asks for 20."""
    cluster = Cluster(100)
    cluster.quota("a", {CPU: "4"}, used={CPU: "1"}, metadata={"labels": {names.MANAGED: "true"}, "uid": "q"})
    cluster.put(cluster.cache.requests, "a", "compute", spec={"hard": {CPU: 20}}, status={"pool": "general"})
    return cluster


async def review(cluster, *bodies, **request):
    """Returns the refusals that were noted, and the last response."""
    notes = Recorder()
    (route,) = RefusalWebhook(cluster.cache, notes).router.routes
    for body in bodies:
        sent = json.dumps({"request": {"uid": "1", "namespace": "a", "object": body, **request}}).encode()

        async def receive(sent=sent):
            return {"type": "http.request", "body": sent}

        response = json.loads((await route.endpoint(Request({"type": "http"}, receive))).body)["response"]
        assert response["allowed"]
    return notes.refusals, response


async def test_pods_that_were_just_let_in_count_before_the_cache_shows_them(cluster, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW)

    refusals, _ = await review(cluster, *(pod_body("1", name=name) for name in "wxyz"))

    assert refusals == [("z", {CPU: 1})]


async def test_a_resize_needs_only_its_growth(cluster):
    for cpu, refused in (("4", []), ("6", [("p", {CPU: 5})])):
        assert (await review(cluster, pod_body(cpu, name="p"), oldObject=pod_body("1", name="p")))[
            0
        ] == refused


@pytest.mark.parametrize(
    ("scopes", "lent"),
    [
        ({}, False),
        ({"scopes": ["NotTerminating"]}, False),
        ({"scopes": ["Terminating"]}, True),
        (
            {
                "scopeSelector": {
                    "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["x"]}]
                }
            },
            True,
        ),
        (
            {
                "scopeSelector": {
                    "matchExpressions": [{"scopeName": "PriorityClass", "operator": "NotIn", "values": ["x"]}]
                }
            },
            False,
        ),
    ],
)
async def test_nothing_is_lent_for_a_pod_that_another_quota_refuses_anyway(cluster, scopes, lent):
    cluster.quota("a", {CPU: "2"}, "other", **scopes)

    assert bool((await review(cluster, pod_body("5", name="p")))[0]) == lent


@pytest.mark.parametrize(
    ("spec", "words"),
    [({}, "try again in a few seconds"), ({"perNamespace": {"max": {CPU: 5}}}, "has no more")],
)
async def test_a_retry_is_advised_only_where_a_loan_can_come(cluster, spec, words):
    cluster.change(**spec)

    assert words in (await review(cluster, pod_body("5", name="p")))[1]["warnings"][0]


async def test_a_workload_is_nudged_once_and_forgotten_if_it_does_not_take_its_room(cluster):
    client = Recorder()
    nudger = Nudger(client, enabled=True)
    cluster.refuse("a", {CPU: 3}, {CPU: 30})
    tenants = [cluster.plan().outcomes["a"].tenant]

    untaken = [[name for _, _, name in await nudger.nudge(tenants, NOW + seconds)] for seconds in (0, 5, 30)]

    assert (client.patched, untaken) == (
        ["/apis/apps/v1/namespaces/a/replicasets/web-0"],
        [[], [], ["web-0"]],
    )


@pytest.mark.parametrize(("replicas", "nudged_at"), [(2, [5]), (1, [5, 15, 45])])
async def test_after_its_refusal_ends_a_workload_is_nudged_until_it_has_its_pods(
    cluster, replicas, nudged_at
):
    client, times = Recorder(), []
    client.workload["status"]["replicas"] = replicas
    nudger = Nudger(client, enabled=True)
    cluster.refuse("a", {CPU: 30})
    for seconds in range(0, 300, 5):
        await nudger.nudge([cluster.plan().outcomes["a"].tenant], NOW + seconds)
        times += [seconds] * (len(client.patched) - len(times))
        cluster.refuse("a")

    assert times == nudged_at


@pytest.mark.parametrize(("why_pending", "warned"), [(None, False), (GATED, True)])
async def test_the_creator_hears_that_pods_on_no_node_stand_in_the_way(cluster, why_pending, warned):
    cluster.pod("a", "1", why_pending)

    _, response = await review(cluster, pod_body("4", name="p"))

    assert ("on no node" in response["warnings"][0]) == warned


@pytest.mark.parametrize("lends", [True, False])
async def test_a_full_pool_advises_a_retry_only_if_it_lends(cluster, lends):
    cluster.change(lending={"enabled": lends})
    cluster.cache.requests.get("compute", "a").status["conditions"] = [
        {"type": "Granted", "reason": "PoolFull"}
    ]

    _, response = await review(cluster, pod_body("5", name="p"))

    assert ("try again" in response["warnings"][0]) == lends
