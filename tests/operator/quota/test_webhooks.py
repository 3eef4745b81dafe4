"""What a real API server never sends, or cannot be made to."""

import json

import pytest
from fastapi import Request

from plimsoll_kube.api.errors import UnreachableError
from plimsoll_operator.admission import MAX_REVIEW_BYTES
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.webhooks.requests import RequestWebhooks


class Unreachable:
    async def list(self, _):
        raise UnreachableError("no answer")


async def post(path, body):
    async def receive():
        return {"type": "http.request", "body": body}

    route = next(
        route for route in RequestWebhooks(Unreachable(), ClusterCache()).router.routes if route.path == path
    )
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
