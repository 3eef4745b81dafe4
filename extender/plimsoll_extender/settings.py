"""What the user chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from plimsoll_kube.usage.prometheus import PrometheusAccess
from plimsoll_policy.placement import Policy


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Path | None = None
    namespace: str | None = None  # of the Lease; without it, this extender never leads
    policy: Policy = "irl"
    model: Path | None = None
    zone_label: str = "topology.kubernetes.io/zone"
    usage_interval_seconds: float = 15.0
    prometheus: PrometheusAccess | None = None
    queries: Mapping[str, str] = field(default_factory=dict)
    shadow: bool = False
    load_filter: bool = False
    sizing: bool = False
    learn_for_seconds: float = 7200.0
