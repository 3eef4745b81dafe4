"""The WorkloadProfile resource. Its fields are described in the chart's CRD."""

import hashlib
import re
from typing import Literal

import msgspec

from plimsoll_kube.objects.core import Metadata

API_VERSION = "plimsoll.dev/v1alpha1"
PROFILES = f"/apis/{API_VERSION}/workloadprofiles"
USAGE_LEASE = "plimsoll-usage"  # renewed for as long as the extender gets fresh usage of pods

State = Literal["Learning", "Ready", "Stale", "Changed"]
NEVER_SIZED = (
    "DaemonSet",
    "StaticPod",
    "PodLevelResources",
    "Guaranteed",
    "Disabled",
    "VPA",
    "SystemNamespace",
)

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
    written: dict[str, str] = {}
    limit: dict[str, str] = {}
    used: dict[str, str] = {}
    advised: dict[str, str] = {}
    kept: list[str] = []


class ProfileStatus(_Part, kw_only=True):
    state: State
    reason: str = ""
    message: str = ""
    pods: int
    containers: list[ContainerProfile] = []


class Profile(_Part):
    metadata: Metadata
    spec: ProfileSpec
    status: ProfileStatus


def profile_name(kind: str, name: str) -> str:
    """Such as `deployment-web`. What an object's name cannot hold is replaced by a hash."""
    plain = f"{kind.lower()}-{name}"
    if len(plain) <= _MAX_NAME and _PLAIN_NAME.fullmatch(plain):
        return plain
    digest = hashlib.sha256(f"{kind}/{name}".encode()).hexdigest()[:10]
    return f"{re.sub('[^a-z0-9]+', '-', plain.lower())[:200].strip('-')}-{digest}".lstrip("-")


def profiles_in(namespace: str) -> str:
    return f"/apis/{API_VERSION}/namespaces/{namespace}/workloadprofiles"
