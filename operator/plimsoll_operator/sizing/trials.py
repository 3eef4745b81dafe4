"""Asks the API server, by dry runs, what it would do with a pod. Nothing is stored."""

import re
from typing import NamedTuple

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ApiError, KubeError
from plimsoll_kube.sizing.facts import written_annotation
from plimsoll_kube.sizing.pods import WRITTEN
from plimsoll_operator.sizing.patches import with_requests
from plimsoll_policy.sizing.shapes import Shape, Sizes

# On a trial's pod: the name of the replica that the webhook should take it for, or AS_IT_IS.
TRIAL, AS_IT_IS = "plimsoll.dev/trial", "-"
_NAME = "plimsoll-trial"  # always the same, so that two refusals can be compared
_PREAMBLE = re.compile(r'.*?"[^"]*" is (?:forbidden|invalid): ', re.DOTALL)
# An API server that has just started denies every right until it has read the roles.
_NO_RIGHT = re.compile(r'is forbidden: User "[^"]*" cannot \w+ resource')


class Verdict(NamedTuple):
    pod: Json | None  # as it would be stored
    refusal: str = ""


def is_about_quota(refusal: str) -> bool:
    return "exceeded quota" in refusal or "status unknown for quota" in refusal


def is_verdict(error: KubeError) -> bool:
    """Whether it says something about the object that was sent, rather than about the API server."""
    answered = isinstance(error, ApiError) and error.status not in (401, 429, 502, 503, 504)
    return answered and not _NO_RIGHT.search(str(error))


def gist(refusal: str) -> str:
    """Without the pod's name, or a quota's figures of the moment."""
    return "quota" if is_about_quota(refusal) else _PREAMBLE.sub("", refusal, count=1)


async def try_sizes(client: Client, namespace: str, body: Json, shape: Shape, sizes: Sizes) -> Verdict:
    """A pod like this one, with exactly these requests."""
    annotations = dict(body["metadata"].get("annotations") or {}) | {TRIAL: AS_IT_IS}
    annotations.pop(WRITTEN, None)
    if sizes != shape.written:
        annotations[WRITTEN] = written_annotation(shape)
    spec = {
        key: value for key, value in body["spec"].items() if key not in ("nodeName", "ephemeralContainers")
    }
    return await _try(client, namespace, body["metadata"], annotations, with_requests(spec, sizes))


async def why_sizes_are_refused(
    client: Client, namespace: str, body: Json, shape: Shape, sizes: Sizes
) -> str:
    """Empty if such a pod is admitted, or is refused just the same as written."""
    if not (await try_sizes(client, namespace, body, shape, sizes)).refusal:
        return ""
    # In this order, a fault that is mended between the two is not put down to the sizes.
    written = await try_sizes(client, namespace, body, shape, shape.written)
    refusal = (await try_sizes(client, namespace, body, shape, sizes)).refusal
    return refusal if is_due_to_sizes(refusal, written, shape, sizes) else ""


def is_due_to_sizes(refusal: str, written: Verdict, shape: Shape, sizes: Sizes) -> bool:
    if is_about_quota(refusal):
        pairs = zip(shape.effective(sizes), shape.effective(shape.written), strict=True)
        return not written.refusal and any(sized > as_written for sized, as_written in pairs)
    return bool(refusal) and not (written.refusal and gist(written.refusal) == gist(refusal))


async def try_replacement(client: Client, body: Json, template: Json, *, stateful: bool) -> Verdict:
    """The pod that its controller would make from the template, through every webhook, ours too."""
    metadata, spec = body["metadata"], template["spec"]
    # A StatefulSet adds a volume for each of its claims.
    volumes = spec.get("volumes") or []
    claims = [
        each
        for each in body["spec"].get("volumes") or ()
        if "persistentVolumeClaim" in each and all(each["name"] != other["name"] for other in volumes)
    ]
    annotations = (template["metadata"].get("annotations") or {}) | {
        TRIAL: metadata["name"] if stateful else ""
    }
    return await _try(
        client, metadata["namespace"], metadata, annotations, spec | {"volumes": volumes + claims}
    )


async def _try(client: Client, namespace: str, like: Json, annotations: Json, spec: Json) -> Verdict:
    metadata = {
        "name": _NAME,
        "generateName": like.get("generateName", ""),
        "labels": like.get("labels") or {},
        "annotations": annotations,
        # To block an owner's deletion takes a right over that owner, on some clusters.
        "ownerReferences": [
            each | {"blockOwnerDeletion": False} for each in like.get("ownerReferences") or ()
        ],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    try:
        return Verdict(await client.create(f"/api/v1/namespaces/{namespace}/pods", pod, {"dryRun": "All"}))
    except ApiError as error:
        if not is_verdict(error):
            raise
        return Verdict(None, str(error))
