"""A workload's requests as they are, as they will be and as they could be. The plan has decided them all."""

from dataclasses import dataclass

from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNSET, InitContainer, Size


@dataclass(frozen=True, slots=True, kw_only=True)
class ContainerOutlook:
    """Of one container in the mean pod."""

    name: str  # "" for a whole pod, as in a trace
    pods: float  # that have it
    written: Size
    current: Size
    planned: Size  # once no passing reason is in the way
    needed: Size = UNSET  # were nothing at all in the way
    weekly: Size | None = None  # what a manifest could say, at every hour of the week and for every replica
    used: Size = UNSET  # mean CPU and peak memory
    limit: Size = UNSET
    reasons: tuple[Reason | None, Reason | None] = (None, None)  # that set each planned request
    sidecar: bool = False
    kills: int = 0
    throttled: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlook:
    namespace: str
    kind: str
    name: str
    controller: tuple[str, str]  # the kind and name that its manifest has
    pods: float
    containers: tuple[ContainerOutlook, ...]
    init_containers: tuple[InitContainer, ...] = ()
    # Effective requests, summed over its pods.
    written: Size
    current: Size
    planned: Size
    reasons: tuple[Reason, ...] = ()  # its obstacles, the longest lasting first
    delay: Reason | None = None  # what keeps its pods from the planned size for now, other than a label
    waiting_pods: int = 0  # that should have more than they hold
    waiting_for: str = ""  # a sentence
    week_peak: Size | None = None  # the use of all replicas together, once a week has been seen
    zones: int = 0  # that its pods are in, if known

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"
