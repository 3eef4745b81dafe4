"""Namespaces, ResourceQuotas and QuotaRequests, parsed once when they change."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.constraints import selects
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts

_SELECTOR_FIELDS = ("matchLabels", "matchExpressions")


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text.upper()).timestamp()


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
    pass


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
        self.scoped = bool(
            self.spec.get("scopes") or self.spec.get("scopeSelector", {}).get("matchExpressions")
        )
        self.managed = self.labels.get(names.MANAGED) == "true"
        self.manual = self.annotations.get(names.MANUAL) == "true"
        self.granted = _noted(self.annotations.get(names.GRANTED))
        self.before_override = _noted(self.annotations.get(names.BEFORE_OVERRIDE))
        self.other_writers = {
            keys.canonical(field.removeprefix("f:")): entry.get("manager", "")
            for entry in body["metadata"].get("managedFields") or ()
            if entry.get("manager") != names.MANAGER
            for field in entry.get("fieldsV1", {}).get("f:spec", {}).get("f:hard", {})
        }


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
        self.hard, self.problem = keys.checked(self.written)
        self.spelling = {keys.canonical(spelling): spelling for spelling in self.written}
        self.quota_name: str = spec.get("quotaName") or self.name
        self.status: Json = body.get("status") or {}
        self.requested_by = _who_asked(body["metadata"])
        applied = self.status.get("applied", {})
        self.holds_quota = applied.get("quotaName") == self.quota_name
        self.applied: dict[str, str] = applied.get("hard", {}) if self.holds_quota else {}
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

    def matches(self, labels: Mapping[str, str]) -> bool:
        plain = {key: value for key, value in self.spec.items() if key not in _SELECTOR_FIELDS}  # as in a pod
        return plain.items() <= labels.items() and selects(self.spec, labels)
