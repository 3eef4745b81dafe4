"""Writes a workload into a WorkloadProfile of bounded size, and carries on from one."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from plimsoll_extender.feed.members import Member
from plimsoll_extender.feed.workloads import Workload, Workloads
from plimsoll_extender.profiles.status import columns, week_summary
from plimsoll_kube.api.client import Json
from plimsoll_kube.sizing.learned import VERSION, Learned, StoredProfile
from plimsoll_kube.sizing.profiles import API_VERSION, ProfileStatus, needs_text, profile_name
from plimsoll_policy.load.slices import Slices, at_once
from plimsoll_policy.sizing import Needs, Pod

MAX_NEEDS_BYTES, MAX_LEARNED_BYTES = 128 * 2**10, 256 * 2**10


def manifest(workloads: Workloads, workload: Workload, status: ProfileStatus, now: float) -> Json:
    """It has nothing under `status.sizing`, so that applying it leaves the operator's part alone."""
    return at_once(manifest_in_slices(workloads, workload, status, now))


def manifest_in_slices(
    workloads: Workloads, workload: Workload, status: ProfileStatus, now: float
) -> Slices[Json]:
    namespace, kind, name = workload.key.split("/", 2)
    status = msgspec.structs.replace(
        status,
        updated_at=datetime.fromtimestamp(int(now), UTC),
        week=week_summary(list(workloads.advisor.week(workload.key, now, coming_day=False).values())),
        needs=_needs(workloads.advisor.needs(workload.key), raised_at=workload.raised_at),
    )
    yield
    fields = msgspec.to_builtins(status) | {
        "observedSeconds": status.observed_seconds,
        "summary": columns(status),
        "learned": _learned(workloads, workload, now),
    }
    fields.pop("sizing", None)
    return {
        "apiVersion": API_VERSION,
        "kind": "WorkloadProfile",
        "metadata": {"namespace": namespace, "name": profile_name(kind, name)},
        "spec": {
            "workload": {"kind": kind, "name": name},
            "controller": dict(zip(("kind", "name"), workload.newest.origin.controller, strict=True)),
        },
        "status": fields,
    }


def restore(workloads: Workloads, profile: StoredProfile) -> None:
    """Raises ValueError if what it has learned cannot be read."""
    key, learned = workloads.shared(profile.workload_key), profile.learned()
    if learned.forecast:
        workloads.advisor.ledger.restore_profile(key, learned.forecast)
    workloads.advisor.restore(key, learned.sizes)
    if (workload := workloads.known.get(key)) is None:
        pod = Pod(name="", shape=learned.shape, exemption=learned.exemption)
        newest = Member("", learned.origin, pod, "", learned.newest_at, learned.newest_at)
        workload = workloads.add(newest, seen_at=learned.seen_at)
    else:
        workloads.compare_with_stored(workload, learned.shape, created_at=learned.newest_at)
    workload.raised_at = max(workload.raised_at, learned.raised_at)
    workload.killed_at = max(workload.killed_at, learned.killed_at)


def _needs(needs: Needs | None, *, raised_at: float) -> str:
    text = needs_text(needs, raised_at=raised_at)
    if needs is None or len(text) <= MAX_NEEDS_BYTES:
        return text
    # Too many replicas differ to be listed, so each gets what the busiest needs.
    highest = {}
    for name, shared in needs.containers.items():
        every = [shared, *(own[name] for own in needs.replicas.values() if name in own)]
        fields = ("cpu", "peak_cpu", "memory", "brief_memory")
        highest[name] = replace(
            shared, **{field: max(getattr(need, field) for need in every) for field in fields}
        )
    return needs_text(replace(needs, containers=highest, replicas={}), raised_at=raised_at)


def _learned(workloads: Workloads, workload: Workload, now: float) -> str:
    newest = workload.newest
    learned = Learned(
        version=VERSION,
        seen_at=now if workload.members else workload.seen_at,
        newest_at=newest.created_at,
        raised_at=workload.raised_at,
        killed_at=workload.killed_at,
        sizes=workloads.advisor.export(workload.key),
        forecast=workloads.advisor.ledger.export_profile(workload.key),
        origin=newest.origin,
        shape=newest.shape,
        exemption=newest.common.exemption,
    )
    if len(text := msgspec.json.encode(learned)) <= MAX_LEARNED_BYTES:
        return text.decode()
    # What goes is soon learned again from the pods. The histories stay.
    for container in learned.sizes["containers"].values():
        container.pop("replicas", None)
    learned.origin = replace(newest.origin, labels=(), rules=((), (), ()))
    return text.decode() if len(text := msgspec.json.encode(learned)) <= MAX_LEARNED_BYTES else ""
