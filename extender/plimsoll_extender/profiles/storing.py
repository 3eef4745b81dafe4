"""A WorkloadProfile as it is stored, with all that a restarted extender needs to carry on."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from plimsoll_extender.feed.workloads import Workload, Workloads
from plimsoll_extender.profiles.describing import summary
from plimsoll_kube.api.client import Json
from plimsoll_kube.sizing.pods import Shape
from plimsoll_kube.sizing.profiles import API_VERSION, Profile, ProfileStatus, profile_name

FORMAT_VERSION = 1


class _Learned(msgspec.Struct, rename="camel", kw_only=True):
    version: int
    shape: Shape
    seen_at: float
    newest_at: float
    raised_at: float
    killed_at: float
    sizes: dict[str, Any]
    forecast: dict[str, Any] | None


class StoredStatus(ProfileStatus, kw_only=True):
    updated_at: datetime
    learned: str = ""


class StoredProfile(Profile):
    status: StoredStatus

    @property
    def workload_key(self) -> str:
        return f"{self.metadata.namespace}/{self.spec.workload.kind}/{self.spec.workload.name}"


def manifest(workloads: Workloads, workload: Workload, status: ProfileStatus, now: float) -> Json:
    namespace, kind, name = workload.key.split("/", 2)
    advice = workloads.advisor.advice(workload.key)
    learned = _Learned(
        version=FORMAT_VERSION,
        shape=workload.shape,
        seen_at=now if workload.pods else workload.seen_at,
        newest_at=workload.newest_at,
        raised_at=workload.raised_at,
        killed_at=workload.killed_at,
        sizes=workloads.advisor.export(workload.key),
        forecast=workloads.advisor.ledger.export_profile(workload.key),
    )
    return {
        "apiVersion": API_VERSION,
        "kind": "WorkloadProfile",
        "metadata": {"namespace": namespace, "name": profile_name(kind, name)},
        "spec": {
            "workload": {"kind": kind, "name": name},
            "controller": dict(zip(("kind", "name"), workload.shape.controller, strict=True)),
        },
        "status": msgspec.to_builtins(status)
        | {
            "summary": summary(status),
            "observedSeconds": round(advice.observed_seconds) if advice else 0,
            "updatedAt": datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds"),
            "learned": msgspec.json.encode(learned).decode(),
        },
    }


def restore(workloads: Workloads, profile: StoredProfile) -> None:
    """Raises ValueError if what it has learned cannot be read."""
    key, learned = profile.workload_key, msgspec.json.decode(profile.status.learned, type=_Learned)
    if learned.version != FORMAT_VERSION:
        raise ValueError(f"it has version {learned.version}, and this release reads {FORMAT_VERSION}")
    if learned.forecast:
        workloads.advisor.ledger.restore_profile(key, learned.forecast)
    workloads.advisor.restore(key, learned.sizes)
    workload = workloads.known.get(key) or workloads.add(key, learned.shape, seen_at=learned.seen_at)
    if learned.newest_at > workload.newest_at:
        workload.shape, workload.newest_at, workload.newest_uid = learned.shape, learned.newest_at, ""
    workload.raised_at = max(workload.raised_at, learned.raised_at)
    workload.killed_at = max(workload.killed_at, learned.killed_at)
