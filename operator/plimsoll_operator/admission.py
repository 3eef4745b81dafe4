"""The AdmissionReview protocol, which every webhook speaks."""

from base64 import b64encode
from collections.abc import Awaitable, Callable

import msgspec
from fastapi import Request, Response

from plimsoll_kube.api.client import Json

MAX_REVIEW_BYTES = 8 * 2**20  # the API server takes objects of up to 3 MiB, and an update carries two


def patching(patch: list[Json]) -> Json:
    """The fields of a response that apply a JSON patch."""
    return (
        {"patchType": "JSONPatch", "patch": b64encode(msgspec.json.encode(patch)).decode()} if patch else {}
    )


def endpoint(answer: Callable[[Json], Awaitable[Json]]) -> Callable[[Request], Awaitable[Response]]:
    """`answer` takes the review's request, and gives the fields of its response. The default is to allow."""

    async def serve(call: Request) -> Response:
        body = bytearray()
        async for chunk in call.stream():
            body += chunk
            if len(body) > MAX_REVIEW_BYTES:
                return Response(f"an AdmissionReview may have up to {MAX_REVIEW_BYTES} bytes\n", 413)
        try:
            request = msgspec.json.decode(body)["request"]
            response = {"uid": request["uid"], "allowed": True} | await answer(request)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            return Response(f"this is not an AdmissionReview for this webhook: {error!r}\n", 400)
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return Response(msgspec.json.encode(review), media_type="application/json")

    return serve
