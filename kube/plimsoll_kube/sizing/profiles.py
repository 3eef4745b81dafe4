"""The WorkloadProfile resource. Its fields are described in the chart's CRD."""

import hashlib
import re
from datetime import datetime
from typing import Literal

import msgspec

from plimsoll_kube.objects.core import Metadata
from plimsoll_kube.sizing.pods import size_of
from plimsoll_policy.sizing.needs import Need, Needs
from plimsoll_policy.sizing.reasons import Reason

API_VERSION = "plimsoll.dev/v1alpha1"
PROFILES = f"/apis/{API_VERSION}/workloadprofiles"
USAGE_LEASE = "plimsoll-usage"  # renewed for as long as the extender gets fresh usage of pods

NEEDS_VERSION = 1
RESTORING = "Restoring"  # the reason while pods wait for their written requests
# The CRD refuses more than these.
MAX_WAITING_LISTED, MAX_CHANGES, MAX_MESSAGE_LENGTH = 20, 10, 2000

Amounts = dict[str, str]  # cpu and memory, as in a manifest
State = Literal["Learning", "Ready", "Stale", "Changed"]

_PLAIN_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_NAME = 253


class _Part(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Reference(_Part):
    kind: str = ""
    name: str = ""


class ProfileSpec(_Part):
    workload: Reference = msgspec.field(default_factory=Reference)
    controller: Reference = msgspec.field(default_factory=Reference)


class ContainerProfile(_Part):
    name: str
    sidecar: bool = False
    pods: int = 0  # that have it
    written: Amounts = {}  # in the newest of them
    limit: Amounts = {}
    current: Amounts = {}  # the mean over them
    used: Amounts = {}
    advised: Amounts = {}  # what it needs, before any bound
    planned: Amounts = {}  # the mean of what they would hold, were it not for passing reasons
    reasons: dict[str, str] = {}  # by resource, what set `planned`
    weekly: Amounts = {}  # a request that is right at every hour of the week, for every replica
    kept: list[str] = []
    kills: int = 0
    throttled: float = 0.0


class InitProfile(_Part):
    name: str
    written: Amounts = {}


class Totals(_Part):
    """Summed over the pods, each as its node counts it: with its init containers and overhead."""

    written: Amounts = {}
    current: Amounts = {}
    planned: Amounts = {}


class WeekSummary(_Part):
    hours: int = 0  # in which it was seen
    peak: Amounts = {}  # of the use of all replicas together
    most_replicas: int = 0


class WaitingPod(_Part, kw_only=True):
    pod: str
    reason: str  # a Wait
    message: str = ""
    since: datetime
    current: Amounts = {}
    wanted: Amounts = {}


class AsWritten(_Part, kw_only=True):
    reason: Literal["Refused", "Replaced"]
    message: str = ""
    since: datetime
    until: datetime


class Change(_Part, kw_only=True):
    time: datetime
    container: str
    old: Amounts = msgspec.field(name="from", default_factory=dict)
    new: Amounts = msgspec.field(name="to", default_factory=dict)
    reason: str = ""  # a Reason
    message: str = ""


class SizingStatus(_Part):
    """The operator's part of a profile. The extender never writes it."""

    sized: bool = False
    pinned: str = ""  # why its pods could not be replaced, where they do not show that themselves
    as_written: AsWritten | None = None
    waiting_pods: int = 0
    waiting: list[WaitingPod] = []  # those that have waited longest
    changes: list[Change] = []  # oldest first

    def setback(self, now: float) -> Reason | None:
        held = self.as_written
        return Reason(held.reason) if held and now < held.until.timestamp() else None


class ProfileStatus(_Part, kw_only=True):
    state: State
    reason: str = ""  # RESTORING, or else the first of `reasons`
    reasons: list[str] = []  # the longest lasting first
    message: str = ""
    pods: int
    zones: int = 0
    labelled: bool = False
    observed_seconds: int = 0
    updated_at: datetime | None = None
    containers: list[ContainerProfile] = []
    init_containers: list[InitProfile] = []
    overhead: Amounts = {}
    totals: Totals = msgspec.field(default_factory=Totals)
    week: WeekSummary = msgspec.field(default_factory=WeekSummary)
    needs: str = ""
    sizing: SizingStatus = msgspec.field(default_factory=SizingStatus)


class Published(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """What `status.needs` holds, as JSON."""

    version: int
    needs: Needs | None = None
    raised_at: float = 0.0  # when its team last wrote a larger request


class Profile(_Part):
    """Without `status.learned`, which is most of its size."""

    metadata: Metadata
    spec: ProfileSpec
    status: ProfileStatus

    @property
    def workload_key(self) -> str:
        return f"{self.metadata.namespace}/{self.spec.workload.kind}/{self.spec.workload.name}"

    @property
    def is_copy(self) -> bool:
        """Whether somebody has stored it under another name than its workload's."""
        return self.metadata.name != profile_name(self.spec.workload.kind, self.spec.workload.name)

    def published(self) -> Published:
        """Needs that cannot be read are none."""
        if not self.status.needs:
            return Published(version=NEEDS_VERSION, needs=_needs_from_advice(self.status))
        try:
            found = _decode_published(self.status.needs)
        except ValueError:
            return Published(version=NEEDS_VERSION)
        return found if found.version == NEEDS_VERSION else Published(version=NEEDS_VERSION)


_decode_published = msgspec.json.Decoder(Published).decode


def needs_text(needs: Needs | None, *, raised_at: float = 0.0) -> str:
    published = Published(version=NEEDS_VERSION, needs=needs, raised_at=raised_at)
    return msgspec.json.encode(published, enc_hook=lambda number: number.item()).decode()


def _needs_from_advice(status: ProfileStatus) -> Needs | None:
    """Version 0.1 stored advice alone. It counts as stale, so pods keep their sizes until it is renewed."""
    containers = {}
    for each in status.containers:
        if each.advised:
            cpu, memory = size_of(each.advised)
            containers[each.name] = Need(cpu=cpu, memory=memory, peak_cpu=cpu, used=size_of(each.used))
    if not containers:
        return None
    state: Literal["learning", "stale"] = "learning" if status.state == "Learning" else "stale"
    return Needs(state=state, observed_seconds=status.observed_seconds, containers=containers)


def profile_path(workload_key: str) -> str:
    namespace, kind, name = workload_key.split("/", 2)
    return f"{profiles_in(namespace)}/{profile_name(kind, name)}"


def profile_name(kind: str, name: str) -> str:
    """Such as `deployment-web`. What an object's name cannot hold is replaced by a hash."""
    plain = f"{kind.lower()}-{name}"
    if len(plain) <= _MAX_NAME and _PLAIN_NAME.fullmatch(plain):
        return plain
    digest = hashlib.sha256(f"{kind}/{name}".encode()).hexdigest()[:10]
    return f"{re.sub('[^a-z0-9]+', '-', plain.lower())[:200].strip('-')}-{digest}".lstrip("-")


def profiles_in(namespace: str) -> str:
    return f"/apis/{API_VERSION}/namespaces/{namespace}/workloadprofiles"
