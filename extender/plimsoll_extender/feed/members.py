"""What the extender keeps of each pod for sizing. Of 150,000 pods, replicas share all that they can."""

import math
from dataclasses import replace
from functools import lru_cache

import msgspec

from plimsoll_kube.sizing.facts import Origin, PodFacts
from plimsoll_policy.sizing.shapes import Shape
from plimsoll_policy.sizing.workload import Pod


class Member(msgspec.Struct, gc=False):
    uid: str
    origin: Origin
    common: Pod  # without the fields that differ between replicas, which follow
    node: str
    created_at: float
    sized_at: float
    ready_at: float = math.inf
    sampled_at: float = 0.0
    killed_at: float = 0.0
    restarts: int = 0

    @classmethod
    def of(cls, facts: PodFacts, *, uid: str, node: str) -> "Member":
        common = _shared(replace(facts.pod, name="", replica="", node="", sized_at=0.0))
        return cls(uid, facts.origin, common, node, facts.created_at, facts.pod.sized_at)

    @property
    def shape(self) -> Shape:
        return self.common.shape

    def replica(self, key: str) -> str:
        return self.node if self.origin.kind == "daemon" else key.partition("/")[2]

    def facts(self, key: str) -> PodFacts:
        pod = replace(
            self.common, name=key, replica=self.replica(key), node=self.node, sized_at=self.sized_at
        )
        return PodFacts(pod, self.origin, self.created_at)


@lru_cache(maxsize=32_768)
def _shared(pod: Pod) -> Pod:
    return pod
