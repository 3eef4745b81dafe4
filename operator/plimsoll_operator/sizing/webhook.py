"""Sizes a new pod. It never refuses one."""

from typing import NamedTuple

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_kube.sizing.facts import PodFacts, written_annotation
from plimsoll_kube.sizing.pods import INFEASIBLE, SIZED_AT, WRITTEN, SizablePod
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.patches import requests_patch
from plimsoll_operator.sizing.pods import owner_of
from plimsoll_operator.sizing.refusals import SizedPod
from plimsoll_operator.sizing.trials import AS_IT_IS, TRIAL
from plimsoll_policy.sizing.exemptions import lasting_exemption
from plimsoll_policy.sizing.plan import admit
from plimsoll_policy.sizing.shapes import UNSET, Size

_MAX_ANNOTATION_BYTES = 240 * 2**10  # Kubernetes allows 256 KiB, and ours must fit too


class Answer(NamedTuple):
    outcome: str
    patch: list[Json]
    sized: SizedPod | None = None  # if it leaves here with other requests than were written


def is_trial(request: Json) -> bool:
    metadata = request["object"].get("metadata") or {}
    return bool(request.get("dryRun")) and TRIAL in (metadata.get("annotations") or {})


def answer(cache: SizingCache, request: Json, now: float) -> Answer:
    """A pod that has been through here comes out as it is, unless a later webhook has added to it."""
    body, namespace = request["object"], request["namespace"]
    pod = msgspec.convert(body, SizablePod)
    annotations = pod.metadata.annotations or {}
    if cache.problem():
        return Answer("not_ready", [])
    if is_trial(request):
        if annotations[TRIAL] == AS_IT_IS:
            return Answer("unchanged", [])
        pod.metadata.name = annotations[TRIAL]
    facts = cache.around.admitting(pod, namespace)
    shape = facts.pod.shape
    # A Guaranteed pod with our annotation has it from a copied template, since we make no pod Guaranteed.
    copied = facts.pod.sized and shape.is_guaranteed(shape.current)
    if copied or len(msgspec.json.encode(annotations)) > _MAX_ANNOTATION_BYTES:
        return Answer("exempt", [])

    siblings = [each.facts for each in cache.pods.of(facts.origin.workload)]
    workload, pods, constraints = cache.situation(
        [*siblings, facts], now, quota_room=_quota_room(cache, request, facts)
    )
    sizes = admit(workload, pods[-1], pods[:-1], constraints, now).sizes
    if not request.get("dryRun") and not facts.pod.sized:
        cache.quotas.charge(namespace, request["uid"], shape.effective(sizes))

    sized = None
    if sizes != shape.written:
        sized = SizedPod(
            workload=workload.key, body=body, owner=owner_of(pod), shape=shape, sizes=sizes, at=now
        )
    kept = {key: value for key, value in annotations.items() if key not in (WRITTEN, SIZED_AT, INFEASIBLE)}
    if sized:
        kept[WRITTEN] = written_annotation(shape)
    patch = requests_patch(body["spec"], sizes) if sizes != shape.current else []
    if kept != annotations:
        patch.append({"op": "add", "path": "/metadata/annotations", "value": kept})
    if sized:
        return Answer("unchanged" if sizes == shape.current else "sized", patch, sized)
    if lasting_exemption(workload, pods[-1]):
        return Answer("exempt", patch)
    return Answer(
        "unchanged" if workload.needs and workload.needs.state != "learning" else "no_advice", patch
    )


def _quota_room(cache: SizingCache, request: Json, facts: PodFacts) -> Size:
    """For more than it arrives with, once that has been taken from what is spare."""
    namespace, shape = request["namespace"], facts.pod.shape
    if shape.is_best_effort() and cache.quotas.within(namespace):
        return UNSET  # with its first request, a pod comes under other quotas, which may ask for limits too
    spare = cache.quotas.spare(namespace, owed=cache.pods.owed_in(namespace), identity=request["uid"])
    held = shape.effective(shape.current)
    return Size(max(spare.cpu - held.cpu, 0.0), max(spare.memory - held.memory, 0.0))
