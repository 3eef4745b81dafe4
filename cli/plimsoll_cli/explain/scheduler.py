"""Who placed a pod, and why that was not by Plimsoll's ranking."""

from collections.abc import Mapping

import msgspec

from plimsoll_cli.explain.subjects import Subject
from plimsoll_extender.explaining.explanation import Explanation
from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.constraints import Term, why_unfit
from plimsoll_kube.objects.core import Node, Pod
from plimsoll_kube.objects.reading import read_pod
from plimsoll_kube.objects.requests import pod_limits, pod_requests

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def devices(pod: Pod) -> list[str]:
    """The extended resources that it asks for, such as GPUs."""
    return sorted(
        name for name, amount in (pod_limits(pod) | pod_requests(pod)).items() if "/" in name and amount
    )


def who_and_why(
    subject: Subject, explanation: Explanation, nodes: Mapping[str, Node]
) -> tuple[str | None, str | None]:
    """Who placed it, or will; and the reason, unless Plimsoll's first choice won."""
    pod, body = subject
    scheduler = pod.spec.scheduler_name or "default-scheduler"
    if _named_its_node(subject):
        return "no scheduler", "it was created with its node already set"
    if scheduler == "plimsoll" or explanation.when_scheduled:
        return scheduler, _why_elsewhere(body["spec"], explanation, nodes)
    if scheduler != "default-scheduler":
        return scheduler, "it names that scheduler"
    if read_pod(pod).controller.kind == "DaemonSet":
        return scheduler, "Plimsoll leaves the pods of DaemonSets to it"
    if wanted := devices(pod) or (body["spec"].get("resourceClaims") and ["a device"]):
        return (
            scheduler,
            f"it asks for {', '.join(wanted)}, and Plimsoll leaves pods with devices to that scheduler",
        )
    if (pod.metadata.labels or {}).get("plimsoll.dev/placement") == "disabled":
        return scheduler, "it has the label plimsoll.dev/placement=disabled"
    if not pod.metadata.uid:
        return None, None  # the webhook has not seen it yet
    return scheduler, (
        "it was not sent to Plimsoll: when it was created, its namespace was not routed,"
        " it did not suit Plimsoll's node pool, or Plimsoll was not running"
    )


def _named_its_node(subject: Subject) -> bool:
    """A scheduler's binding leaves no mark in managedFields, but the pod's creator does."""
    pod, body = subject
    entries = body["metadata"].get("managedFields") or ()
    written = any("f:nodeName" in (entry.get("fieldsV1") or {}).get("f:spec", {}) for entry in entries)
    return bool(pod.spec.node_name) and (written or not pod.metadata.uid)


def _why_elsewhere(spec: Json, explanation: Explanation, nodes: Mapping[str, Node]) -> str | None:
    scored, bound = explanation.when_scheduled, explanation.bound_to
    first = scored.first_choice if scored else next((node.name for node in explanation.nodes), None)
    if not bound or first in (None, bound) or not {first, bound} <= nodes.keys():
        return None
    affinity, causes = spec.get("affinity") or {}, []
    liked = (affinity.get("nodeAffinity") or {}).get(_PREFERRED) or []
    if _liking(liked, nodes[bound]) > _liking(liked, nodes[first]):
        causes.append("preferred node affinity")
    for key, words in ("podAffinity", "pod affinity"), ("podAntiAffinity", "pod anti-affinity"):
        rules = affinity.get(key) or {}
        causes += [
            f"{how} {words}"
            for how, field in (("required", _REQUIRED), ("preferred", _PREFERRED))
            if rules.get(field)
        ]
    if spec.get("topologySpreadConstraints"):
        causes.append("topology spread constraints")
    if causes:
        return f"Plimsoll ranks {first} first, but the pod's {' and '.join(causes)} outranked that"
    if scored:
        return f"Plimsoll ranked {first} first, but another pod's affinity outranked that"
    return f"{first} ranks first now, but loads may have changed since: --extender shows the choice made then"


def _liking(preferences: list[Json], node: Node) -> int:
    bare = Node(metadata=node.metadata)
    terms = ((each["weight"], msgspec.convert(each["preference"], Term)) for each in preferences)
    return sum(weight for weight, term in terms if not why_unfit(bare, {}, [term], ()))
