"""Sizes a new pod. It never refuses one."""

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_kube.sizing.pods import (
    RESOURCES,
    WRITTEN,
    SizablePod,
    pair,
    quantities,
    shape_of,
    written_annotation,
)
from plimsoll_operator.sizing.cache import SizingCache, node_rules, profile_key
from plimsoll_operator.sizing.targets import Target

OUTCOMES = ("sized", "unchanged", "exempt", "no_advice", "not_ready")
_MAX_ANNOTATION_BYTES = 240 * 2**10  # Kubernetes allows 256 KiB, and ours must fit too


def admit(cache: SizingCache, request: Json) -> tuple[str, list[Json]]:
    """The outcome and a JSON patch. A pod that has been through here comes out as it is."""
    body, namespace = request["object"], request["namespace"]
    pod = msgspec.convert(body, SizablePod)
    shape, annotations = shape_of(pod), (body.get("metadata") or {}).get("annotations") or {}
    if cache.problem():
        return "not_ready", []
    if (
        shape.exemption
        or namespace in cache.around.system_namespaces
        or cache.around.under_vpa(namespace, shape)
        or len(msgspec.json.encode(annotations)) > _MAX_ANNOTATION_BYTES
    ):
        return "exempt", []
    target = Target(cache, namespace, shape, exists=False)
    advised = target.advise(profile_key(namespace, pod), node_rules(pod))
    _keep_admissible(cache, request, pod, target)
    if not (changes := target.changes):
        return "unchanged" if advised else "no_advice", []
    annotations = annotations | {WRITTEN: written_annotation(shape)}
    patch: list[Json] = [{"op": "add", "path": "/metadata/annotations", "value": annotations}]
    for field in ("containers", "initContainers"):
        for number, container in enumerate(body["spec"].get(field) or ()):
            if change := changes.get(container["name"]):
                resources = container.get("resources") or {}
                resources = resources | {"requests": (resources.get("requests") or {}) | quantities(change)}
                patch.append({"op": "add", "path": f"/spec/{field}/{number}/resources", "value": resources})
    return "sized", patch


def _keep_admissible(cache: SizingCache, request: Json, pod: SizablePod, target: Target) -> None:
    """Drops each raise that a quota or a kubelet might refuse."""
    namespace, held = request["namespace"], pair(pod_requests(pod))
    # With its first request, a pod comes under other quotas, which may ask for limits too.
    changes_scope = not any(held) and bool(cache.bounds.quotas.within(namespace))
    for index in range(len(RESOURCES)):
        more, saved = held[index] + target.rise(index), cache.saved_in(namespace, index)
        if target.rise(index) > 0 and (
            pod.spec.node_name  # no scheduler will look for room
            or changes_scope
            or not cache.bounds.may_add(namespace, request["uid"], index, more=more, saved=saved)
        ):
            target.limit_rise(index, 0.0)
    if not request.get("dryRun") and not pod.written:
        cache.bounds.charge(namespace, request["uid"], (held[0] + target.rise(0), held[1] + target.rise(1)))
