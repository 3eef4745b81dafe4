"""`status.learned` of a WorkloadProfile: all that a restarted extender needs to carry on."""

from typing import Any

import msgspec

from plimsoll_kube.sizing.facts import Origin, kind_of
from plimsoll_kube.sizing.profiles import Profile, ProfileStatus
from plimsoll_policy.load import Ledger
from plimsoll_policy.sizing import Advisor, Container, Reason, Shape, Size, Week

VERSION = 2
# The reasons of version 1 that came from the pod itself. The others follow from its shape.
_POD_EXEMPTIONS = (Reason.STATIC_POD, Reason.POD_LEVEL_RESOURCES, Reason.VPA, Reason.DISABLED)


class _Part(msgspec.Struct, rename="camel", kw_only=True):
    pass


class _Versioned(_Part):
    version: int


class _Common(_Versioned, kw_only=True):
    seen_at: float  # when it last had a pod
    newest_at: float  # when its newest pod was created
    raised_at: float
    killed_at: float
    sizes: dict[str, Any]  # the Advisor's export
    forecast: dict[str, Any] | None  # the ledger's


class Learned(_Common, kw_only=True):
    """The last three fields are its newest pod's, for while it has none."""

    origin: Origin
    shape: Shape
    exemption: Reason | None = None


class _FirstContainer(_Part, kw_only=True):
    name: str
    sidecar: bool
    written: Size
    current: Size
    limit: Size
    exposed: frozenset[str] = frozenset()
    restarting: frozenset[str] = frozenset()


class _FirstShape(_Part, kw_only=True):
    controller: tuple[str, str]
    containers: tuple[_FirstContainer, ...]
    exemption: str = ""


class _FirstVersion(_Common, kw_only=True):
    shape: _FirstShape


class StoredStatus(ProfileStatus, kw_only=True):
    learned: str = ""


class StoredProfile(Profile):
    status: StoredStatus

    def learned(self) -> Learned:
        """Raises ValueError if it cannot be read."""
        text = self.status.learned
        version = msgspec.json.decode(text, type=_Versioned).version
        if version == 1:
            return _from_first_version(msgspec.json.decode(text, type=_FirstVersion), self.workload_key)
        if version != VERSION:
            raise ValueError(f"it has version {version}, and this release reads 1 and {VERSION}")
        learned = msgspec.json.decode(text, type=Learned)
        if learned.origin.workload != self.workload_key:
            raise ValueError(f"it is about another workload, {learned.origin.workload}")
        return learned


def week_of(profile: StoredProfile, now: float) -> dict[str, Week]:
    """By container, its last week by the hour and its forecast. Raises ValueError if that cannot be read."""
    advisor = Advisor(Ledger())
    advisor.restore(profile.workload_key, profile.learned().sizes)
    return advisor.week(profile.workload_key, now)


def _from_first_version(read: _FirstVersion, workload: str) -> Learned:
    old = read.shape
    common: dict[str, Any] = {name: getattr(read, name) for name in _Common.__struct_fields__}
    common["version"] = VERSION
    return Learned(
        **common,
        origin=Origin(workload=workload, controller=old.controller, kind=kind_of(old.controller[0])),
        shape=Shape(containers=tuple(Container(**msgspec.structs.asdict(each)) for each in old.containers)),
        exemption=Reason(old.exemption) if old.exemption in _POD_EXEMPTIONS else None,
    )
