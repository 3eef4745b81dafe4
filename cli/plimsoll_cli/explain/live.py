"""Finds the pod that a name on the command line means, in the cluster."""

import re

import msgspec

from plimsoll_cli.explain.subjects import KINDS, ExplainError, Name, Subject, template_subject, workload_ref
from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.objects.constraints import ConstrainedPod, selects
from plimsoll_kube.objects.core import UNFINISHED_PODS

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


async def live_subject(client: Client, named: Name, *, usual_namespace: str) -> Subject:
    """For a workload, its waiting pod, or else its newest, or else one made from its template."""
    namespace, name = named.namespace or usual_namespace, named.name or ""
    for part in (namespace, name):
        if not _NAME.fullmatch(part):
            raise ExplainError(
                f"{part!r} is not a Kubernetes name: give NAME, KIND/NAME, or a manifest with -f"
            )
    try:
        found = await _get(client, named.kind or "Pod", namespace, name)
    except (NotFoundError, ForbiddenError) as error:
        other = named.or_namespace or (not (named.namespace or named.kind) and "default")
        if not other:
            raise
        try:
            found = await _get(client, "Pod", other, name)
        except (NotFoundError, ForbiddenError):
            raise error from None
    if found["kind"] == "Pod":
        return _subject(found)
    if reference := workload_ref(found):
        source = await _get(client, reference[0], namespace, reference[1])
        found["spec"] = source["spec"] | found["spec"] | {"template": source["spec"]["template"]}
    pods = await _pods_of(client, namespace, found["spec"].get("selector"))
    if not pods:
        return template_subject(found, namespace)
    return _subject(
        max(pods, key=lambda p: (not p["spec"].get("nodeName"), p["metadata"]["creationTimestamp"]))
    )


async def _get(client: Client, kind: str, namespace: str, name: str) -> Json:
    try:
        return await client.get(f"{KINDS[kind].api}/namespaces/{namespace}/{kind.lower()}s/{name}")
    except NotFoundError as error:
        raise NotFoundError(error.status, error.reason, f"{error} in namespace {namespace}") from error


async def _pods_of(client: Client, namespace: str, selector: Json | None) -> list[Json]:
    if not selector:
        return []
    labels = ",".join(f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items())
    query = {"labelSelector": labels, "fieldSelector": UNFINISHED_PODS}
    pods = await client.list(f"/api/v1/namespaces/{namespace}/pods", query)
    return [
        pod
        for pod in pods
        if selects(selector, pod["metadata"].get("labels") or {})
        and not pod["metadata"].get("deletionTimestamp")
    ]


def _subject(body: Json) -> Subject:
    return Subject(msgspec.convert(body, ConstrainedPod), body)
