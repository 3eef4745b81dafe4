"""What a real API server never sends, or cannot be made to."""

import json

import pytest
from fastapi import Request

from plimsoll_kube.api.errors import UnreachableError
from plimsoll_operator.admission import MAX_REVIEW_BYTES
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.webhooks.requests import RequestWebhooks
from tests.operator.quota.cluster import Cluster


class Unreachable:
    async def list(self, _):
        raise UnreachableError("no answer")


async def post(path, body, webhooks=None):
    async def receive():
        return {"type": "http.request", "body": body}

    webhooks = webhooks or RequestWebhooks(Unreachable(), ClusterCache())
    route = next(route for route in webhooks.router.routes if route.path == path)
    return await route.endpoint(Request({"type": "http"}, receive))


@pytest.mark.parametrize("path", ["/quota/sign", "/quota/validate"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b'{"request": {"uid": "1", "object": 3}}', 400),
        (b"[" * 10**5, 400),
        (b" " * (MAX_REVIEW_BYTES + 1), 413),
    ],
    ids=["empty", "array", "no object", "deep", "large"],
)
async def test_what_is_no_review_is_refused(path, body, status):
    assert (await post(path, body)).status_code == status


async def test_a_request_that_cannot_be_checked_is_admitted_with_a_warning():
    request = {
        "kind": "QuotaRequest",
        "metadata": {"name": "a", "namespace": "a"},
        "spec": {"hard": {"cpu": 1}},
    }

    reply = await post("/quota/validate", json.dumps({"request": {"uid": "1", "object": request}}).encode())

    response = json.loads(reply.body)["response"]
    assert response["allowed"] and "could not check" in response["warnings"][0]


async def validate_pool(spec, old=None):
    def pool(spec):
        return {"kind": "QuotaPool", "metadata": {"name": "p"}, "spec": {"namespaceSelector": {}} | spec}

    review = {"request": {"uid": "1", "object": pool(spec), "oldObject": old and pool(old)}}
    return json.loads((await post("/quota/validate", json.dumps(review).encode())).body)["response"]


@pytest.mark.parametrize(
    "spec",
    [
        {"capacity": {"memory": 64}},
        {"perNamespace": {"max": {"memory": "64"}}},
        {"overrides": [{"namespace": "a", "hard": {"memory": 64}, "until": "2999-01-01T00:00:00Z"}]},
        {"groups": [{"name": "a", "namespaceSelector": {}, "max": {"memory": 64}}]},
    ],
)
async def test_a_pools_memory_without_its_unit_is_refused(spec):
    response = await validate_pool(spec)

    assert not response["allowed"] and "64Gi" in response["status"]["message"]


async def test_a_stored_amount_without_its_unit_blocks_no_other_change():
    stored = {"perNamespace": {"min": {"memory": 64}}}

    response = await validate_pool(stored | {"mode": "Recommend"}, stored)

    assert response["allowed"] and "64Gi" in response["warnings"][0]


async def test_a_replica_that_never_decided_warns_of_a_first_grant_below_use():
    class Empty:
        async def list(self, _):
            return []

    cluster = Cluster(100, perNamespace={"max": {"cpu": 5}})
    cluster.pod("a", "9")
    request = {
        "kind": "QuotaRequest",
        "metadata": {"name": "a", "namespace": "a"},
        "spec": {"hard": {"cpu": 12}},
    }
    review = json.dumps({"request": {"uid": "1", "object": request}}).encode()

    reply = await post("/quota/validate", review, RequestWebhooks(Empty(), cluster.cache))

    assert (
        "allows 5 cpu, and the namespace already uses 9" in json.loads(reply.body)["response"]["warnings"][0]
    )
