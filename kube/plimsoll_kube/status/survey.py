"""Reads what `plimsoll status` shows, as far as the caller's rights allow."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from plimsoll_kube.api.client import Client, Json, decode
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.objects.core import UNFINISHED_PODS, Metadata
from plimsoll_kube.sizing.pauses import Pause, find_pause, list_pauses, strongest
from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_kube.sizing.profiles import PROFILES, Profile
from plimsoll_kube.sizing.restores import below_written, is_ours, unsized_workloads, waiting_in, why_waiting
from plimsoll_kube.status.installation import installed_settings, plimsoll_namespace

JOBS = ("placement", "sizing", "rebalancing")  # each has a label that a namespace opts in with
_PLIMSOLL = "/apis/plimsoll.dev/v1alpha1"
_GRACE_SECONDS = 15  # for a change of leader, and for clocks that differ
_UNPLACED_SECONDS = 60
_HOT_SECONDS = 600
# By Lease: the setting that it depends on, and what its lapse means.
_LEASES = {
    "plimsoll-scheduler": ("placement", "The scheduler is down, so new pods go to the default scheduler."),
    "plimsoll-extender": ("placement", "The extender is down, so nothing is learned or moved."),
    "plimsoll-sizing": ("sizing", "The operator is not sizing, so no lowered pod can get its room back."),
    "plimsoll-usage": ("sizing", "No usage comes from metrics-server or Prometheus, so nothing is lowered."),
    "plimsoll-operator": ("quota", "The operator is not answering quota requests."),
}


class Problem(msgspec.Struct):
    what: str
    advice: str
    names: list[str] = []


class PauseSummary(msgspec.Struct):
    namespace: str | None  # None for the whole cluster
    by: str
    reason: str
    since: datetime
    until: datetime | None
    restore: bool
    text: str
    resume: str


class Status(msgspec.Struct, rename="camel"):
    namespace: str | None
    installed_in: str = ""
    settings: dict[str, str] = {}
    pauses: list[PauseSummary] = []
    labelled: dict[str, int] = {}  # namespaces, by job
    placed_pods: int = 0
    lowered_pods: int = 0
    lowered_cores: float = 0.0
    lowered_bytes: float = 0.0
    workloads: dict[str, int] = {}  # by state
    quota_requests: dict[str, int] = {}  # by phase
    problems: list[Problem] = []
    unseen: list[str] = []  # what the caller may not read


class _Summary(msgspec.Struct):
    phase: str = ""


class _Object(msgspec.Struct):
    metadata: Metadata
    status: _Summary = msgspec.field(default_factory=_Summary)

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"


async def survey(client: Client, namespace: str | None) -> Status:
    """Only the pods must be readable. Whatever else is forbidden is named in `unseen`."""
    status, now = Status(namespace, await plimsoll_namespace(client, required=False)), time.time()
    pauses: list[Pause] = []

    @contextlib.contextmanager
    def if_allowed(what: str) -> Iterator[None]:
        try:
            yield
        except ForbiddenError:
            status.unseen.append(what)

    with if_allowed("the pauses"):
        pauses = [pause for pause in await _pauses(client, status) if pause.holds_at(now)]
    status.pauses = [
        _summary(pause) for pause in sorted(pauses, key=lambda p: (not p.whole_cluster, p.since))
    ]
    if status.installed_in:
        with if_allowed("Plimsoll's settings and services"):
            await _read_services(client, status, now)
    else:
        status.unseen += ["Plimsoll's settings and services", "a pause of the whole cluster"]
    with if_allowed("the namespaces' labels"):
        await _read_labels(client, status)
    profiles: list[Profile] = []
    with if_allowed("the workloads' profiles"):
        profiles = await client.list_as(in_namespace(PROFILES, namespace), Profile)
    await _read_pods(client, status, pauses, profiles, now)
    _note_profiles(status, profiles)
    with if_allowed("the quota requests"):
        await _read_quota_requests(client, status)
    if namespace is None:
        with if_allowed("the Events of nodes"):
            await _read_hot_nodes(client, status, now)
    return status


async def _pauses(client: Client, status: Status) -> list[Pause]:
    own = status.installed_in
    if status.namespace is None:
        return await list_pauses(client, own_namespace=own)
    found = [await find_pause(client, name, own_namespace=own) for name in {own, status.namespace} if name]
    return [pause for pause in found if pause]


def _summary(pause: Pause) -> PauseSummary:
    return PauseSummary(
        namespace=None if pause.whole_cluster else pause.namespace,
        by=pause.by,
        reason=pause.reason,
        since=datetime.fromtimestamp(pause.since, UTC),
        until=datetime.fromtimestamp(pause.until, UTC) if math.isfinite(pause.until) else None,
        restore=pause.restore,
        text=pause.describe(),
        resume=pause.resume_command,
    )


async def _read_services(client: Client, status: Status, now: float) -> None:
    own = status.installed_in
    status.settings = await installed_settings(client, own)
    lapses = []
    for name, (setting, meaning) in _LEASES.items():
        if status.settings.get(setting) != "on":
            continue
        spec: Json = {}
        with contextlib.suppress(NotFoundError):
            spec = (await client.get(f"/apis/coordination.k8s.io/v1/namespaces/{own}/leases/{name}"))["spec"]
        if now > _seconds(spec.get("renewTime")) + spec.get("leaseDurationSeconds", 0) + _GRACE_SECONDS:
            lapses.append(meaning)
    if lapses:
        status.problems.append(Problem(" ".join(lapses), f"Start with `kubectl -n {own} get pods`."))


async def _read_labels(client: Client, status: Status) -> None:
    if status.namespace:
        namespaces = [msgspec.convert(await client.get(f"/api/v1/namespaces/{status.namespace}"), _Object)]
    else:
        namespaces = await client.list_as("/api/v1/namespaces", _Object)
    labels = [each.metadata.labels or {} for each in namespaces]
    status.labelled = {
        job: sum(each.get(f"plimsoll.dev/{job}") == "enabled" for each in labels) for job in JOBS
    }


async def _read_pods(
    client: Client, status: Status, pauses: list[Pause], profiles: list[Profile], now: float
) -> None:
    waiting: dict[str, list[str]] = {}  # by what they wait for
    reasons = {key: each.message for key, each in waiting_in(profiles).items()}
    unplaced, unsized = [], unsized_workloads(profiles)
    async for batch in client.batches(
        in_namespace("/api/v1/pods", status.namespace), {"fieldSelector": UNFINISHED_PODS}
    ):
        for pod in (decode(item, SizablePod) for item in batch.items):
            key = f"{pod.metadata.namespace}/{pod.metadata.name}"
            routed = pod.spec.scheduler_name == "plimsoll"
            status.placed_pods += routed and bool(pod.spec.node_name)
            cores, memory = below_written(pod) if is_ours(pod, unsized) else (0.0, 0.0)
            status.lowered_pods += bool(cores or memory)
            status.lowered_cores += cores
            status.lowered_bytes += memory
            pause = strongest(
                (p for p in pauses if p.whole_cluster or p.namespace == pod.metadata.namespace), now
            )
            restoring = bool(pause and pause.restore)
            if not pod.spec.node_name:
                if (routed or pod.written or restoring) and now - pod.created_at > _UNPLACED_SECONDS:
                    unplaced.append(key)
            elif key in reasons:
                waiting.setdefault(reasons[key], []).append(key)
            elif ((cores or memory) and restoring) or (pod.written and pod.condition("PodResizePending")):
                waiting.setdefault(why_waiting(pod), []).append(key)
    for why, names in waiting.items():
        advice = "If that lasts, add a node or allow an eviction, or delete the pod."
        status.problems.append(Problem(f"Pods wait for their room. {why}", advice, names))
    if unplaced:
        advice = "`kubectl describe pod` says why. Check that the autoscaler can add a node."
        status.problems.append(Problem("Pods have waited over a minute for a node.", advice, unplaced))


def _note_profiles(status: Status, profiles: list[Profile]) -> None:
    status.workloads = dict(Counter(profile.status.state for profile in profiles))
    if stale := [profile.workload_key for profile in profiles if profile.status.state == "Stale"]:
        what = "The usage of some workloads is stale, so they are not lowered."
        status.problems.append(Problem(what, "Check that `kubectl top pods` shows them.", stale))
    if not (status.installed_in or status.pauses) and any("Paused" in p.status.reasons for p in profiles):
        advice = "The platform team can see who paused it and why, and can end it."
        status.problems.append(Problem("The whole cluster is paused, according to the profiles.", advice))


async def _read_quota_requests(client: Client, status: Status) -> None:
    requests = await client.list_as(in_namespace(f"{_PLIMSOLL}/quotarequests", status.namespace), _Object)
    status.quota_requests = dict(Counter(request.status.phase or "Unanswered" for request in requests))
    if waiting := [request.key for request in requests if request.status.phase in ("", "Waiting")]:
        advice = "`plimsoll quota status -n NAMESPACE` says why."
        status.problems.append(Problem("Quota requests have been granted nothing yet.", advice, waiting))


async def _read_hot_nodes(client: Client, status: Status, now: float) -> None:
    events = await client.list("/api/v1/events", {"fieldSelector": "reason=NodeHot"})
    recent = (
        e for e in events if now - _seconds(e.get("lastTimestamp") or e.get("eventTime")) < _HOT_SECONDS
    )
    if nodes := sorted({event["involvedObject"]["name"] for event in recent}):
        advice = "`kubectl get events -A --field-selector reason=NodeHot` says what was done."
        status.problems.append(Problem("Nodes were hot in the last ten minutes.", advice, nodes))


def _seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0
