"""Namespaces, ResourceQuotas and QuotaRequests, parsed once when they change."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.constraints import selects
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.refusals import Refusal

_SELECTOR_FIELDS = ("matchLabels", "matchExpressions")
_KEEPERS = {  # by how the name of the quota, or of one of its labels or annotations, begins
    "gke-resource-quotas": "GKE",
    "kubernetes.azure.com/managedby": "AKS",
    "addonmanager.kubernetes.io/mode": "the add-on manager",
    "capsule.clastix.io/": "Capsule",
    "hnc.x-k8s.io/": "the Hierarchical Namespace Controller",
    "hrq.hnc.x-k8s.io": "the Hierarchical Namespace Controller",
    "resourcequota.management.cattle.io/": "Rancher",
}
_ON_EVERY_NODE = ("kubernetes.io/os", "kubernetes.io/arch")


class Record:
    kind = ""

    def __init__(self, body: Json) -> None:
        metadata = body["metadata"]
        self.name: str = metadata["name"]
        self.namespace: str = metadata.get("namespace", "")
        self.uid: str = metadata.get("uid", "")
        self.version = int(metadata.get("resourceVersion") or 0)
        self.generation: int = metadata.get("generation", 0)
        self.created: str = metadata.get("creationTimestamp") or ""
        self.labels: dict[str, str] = metadata.get("labels") or {}
        self.ending = "deletionTimestamp" in metadata

    def with_status(self, status: Json) -> Json:
        """A body that replaces the status, unless the object has changed since it was read."""
        metadata = {"name": self.name, "resourceVersion": str(self.version)}
        return {"apiVersion": names.API_VERSION, "kind": self.kind, "metadata": metadata, "status": status}

    def reference(self) -> Json:
        return {"apiVersion": names.API_VERSION, "kind": self.kind, "name": self.name, "uid": self.uid}


class Namespace(Record):
    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.marked = self.labels.get(names.POOLED) == "true"
        # Our own label must not keep a namespace in a pool.
        self.labels = {key: value for key, value in self.labels.items() if key != names.POOLED}


class NodePool(Record):
    """Karpenter's."""

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        limits = (body.get("spec") or {}).get("limits") or {}
        amounts = keys.amounts_of({f"requests.{name}": limit for name, limit in limits.items()})
        self.limits = {key: limit for key, limit in amounts.items() if keys.is_on_nodes(key)}


class Quota(Record):
    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.spec: Json = body.get("spec") or {}
        self.annotations: dict[str, str] = body["metadata"].get("annotations") or {}
        self.written: dict[str, str] = self.spec.get("hard") or {}  # as it is spelled
        self.hard = keys.amounts_of(self.written)
        status = body.get("status") or {}
        self.enforced = keys.amounts_of(status.get("hard"))
        self.used = keys.amounts_of(status.get("used"))
        self.admitted: Amounts = {}  # the part of `used` that it let in: the rest was there before it
        self.follow(None)
        self.scopes: list[Json] = [
            *({"scopeName": name, "operator": "Exists"} for name in self.spec.get("scopes") or ()),
            *(self.spec.get("scopeSelector", {}).get("matchExpressions") or ()),
        ]
        self.scoped = bool(self.scopes)
        self.managed = self.labels.get(names.MANAGED) == "true"
        self.manual = self.annotations.get(names.MANUAL) == "true"
        self.granted = _noted(self.annotations.get(names.GRANTED))
        self.lent = {  # a value that somebody else has set is firm
            key: loan
            for key, loan in _noted(self.annotations.get(names.LENT)).items()
            if self.hard.get(key) == self.granted.get(key, -1) and 0 < loan <= self.hard[key]
        }
        self.keeper = None if self.managed else _keeper(body["metadata"])
        self.before_override = _noted(self.annotations.get(names.BEFORE_OVERRIDE))
        self.other_writers = {
            keys.canonical(field.removeprefix("f:")): entry.get("manager", "")
            for entry in body["metadata"].get("managedFields") or ()
            if entry.get("manager") != names.MANAGER
            for field in entry.get("fieldsV1", {}).get("f:spec", {}).get("f:hard", {})
        }

    def follow(self, earlier: "Quota | None") -> None:
        """What a quota has let in stays let in when it is lowered."""
        limits = (
            keys.largest([self.enforced, earlier.enforced, earlier.admitted]) if earlier else self.enforced
        )
        self.admitted = {key: min(used, limits.get(key, keys.ZERO)) for key, used in self.used.items()}


def _keeper(metadata: Json) -> str | None:
    """The controller whose own quota this is, which would be locked out if Plimsoll took it over."""
    if owners := metadata.get("ownerReferences"):
        return f"{owners[0]['kind']} {owners[0]['name']}"
    signs = [metadata["name"], *(metadata.get("labels") or ()), *(metadata.get("annotations") or ())]
    return next((keeper for mark, keeper in _KEEPERS.items() if any(s.startswith(mark) for s in signs)), None)


def _noted(annotation: str | None) -> Amounts:
    try:
        noted = json.loads(annotation or "{}")
    except (ValueError, RecursionError):
        return {}
    return keys.amounts_of(noted) if isinstance(noted, dict) else {}


class Request(Record):
    kind = "QuotaRequest"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        spec = body.get("spec") or {}
        self.seen_at = time.monotonic()
        self.written: Json = spec.get("hard") or {}
        self.hard, self.problem = keys.checked_ask(self.written)
        self.spelling = {keys.canonical(spelling): spelling for spelling in self.written}
        self.quota_name: str = spec.get("quotaName") or self.name
        self.status: Json = body.get("status") or {}
        self.requested_by = _who_asked(body["metadata"])
        applied = self.status.get("applied", {})
        self.holds_quota = applied.get("quotaName") == self.quota_name
        self.applied: dict[str, str] = applied.get("hard", {}) if self.holds_quota else {}
        self.refusals = tuple(map(Refusal.from_json, self.status.get("refusals", ())))
        self.answered = self.status.get("observedGeneration") == self.generation


def _who_asked(metadata: Json) -> str:
    annotations = metadata.get("annotations") or {}
    signed = annotations.get(names.REQUESTED_GENERATION) == str(metadata.get("generation"))
    if signed and names.REQUESTED_BY in annotations:
        return str(annotations[names.REQUESTED_BY])[:256]
    writers = [
        entry for entry in metadata.get("managedFields") or () if "f:spec" in entry.get("fieldsV1", {})
    ]
    latest: Json = max(reversed(writers), key=lambda entry: entry.get("time", ""), default={})
    return f"unknown (through {latest['manager']})" if latest.get("manager") else "unknown"


def condition(status: Json, kind: str) -> Json:
    return next((found for found in status.get("conditions", ()) if found["type"] == kind), {})


@dataclass(frozen=True)
class Selector:
    spec: Json

    def problems(self, field: str) -> list[str]:
        return [
            f"In {field}, {key} is neither matchLabels, matchExpressions nor a label. Quote a label's value."
            for key, value in self.spec.items()
            if key not in _SELECTOR_FIELDS and not isinstance(value, str)
        ]

    @property
    def singles_out(self) -> bool:
        """Whether it asks for a label of its own, and does not merely take every node, or all but some."""
        wanted = [key for key in self.spec if key not in _SELECTOR_FIELDS] + [
            *self.spec.get("matchLabels", ())
        ]
        needs = self.spec.get("matchExpressions", ())
        wanted += [need["key"] for need in needs if need["operator"] in ("In", "Exists")]
        return any(key not in _ON_EVERY_NODE for key in wanted)

    def matches(self, labels: Mapping[str, str]) -> bool:
        plain = {key: value for key, value in self.spec.items() if key not in _SELECTOR_FIELDS}  # as in a pod
        return plain.items() <= labels.items() and selects(self.spec, labels)
