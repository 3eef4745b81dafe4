"""What the extender keeps of each pod for sizing. Of 150,000 pods, replicas share all that they can."""

import math
from dataclasses import fields, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from plimsoll_kube.sizing.facts import Origin, PodFacts, replica_of
from plimsoll_policy.sizing.shapes import Shape
from plimsoll_policy.sizing.workload import Pod

_COMMON = [each.name for each in fields(Pod) if each.name not in ("name", "replica", "node", "sized_at")]
_common_fields = attrgetter(*_COMMON)


class Member(msgspec.Struct, gc=False, eq=False):
    key: str  # namespace/name
    origin: Origin
    common: Pod  # without the fields that differ between replicas, which follow
    node: str
    created_at: float
    sized_at: float
    ready_at: float = math.inf  # 0 once a whole sample has been taken since
    sampled_at: float = 0.0
    killed_at: float = 0.0
    restarts: int = 0

    @classmethod
    def of(cls, facts: PodFacts, *, key: str, node: str) -> "Member":
        common = _common_pod(*_common_fields(facts.pod))
        times = _shared_time(facts.created_at), _shared_time(facts.pod.sized_at)
        return cls(key, facts.origin, common, node, *times)

    @property
    def shape(self) -> Shape:
        return self.common.shape

    @property
    def replica(self) -> str:
        return replica_of(self.origin, key=self.key, node=self.node)

    @property
    def facts(self) -> PodFacts:
        pod = replace(
            self.common, name=self.key, replica=self.replica, node=self.node, sized_at=self.sized_at
        )
        return PodFacts(pod, self.origin, self.created_at)


@lru_cache(maxsize=32_768)
def _common_pod(*values: Any) -> Pod:
    return Pod(name="", **dict(zip(_COMMON, values, strict=True)))


@lru_cache(maxsize=256)
def _shared_time(time: float) -> float:
    return time
