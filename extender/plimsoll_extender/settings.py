"""What the user chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from plimsoll_kube.usage.prometheus import PrometheusAccess
from plimsoll_policy.placement import HOT, Goal, Policy
from plimsoll_policy.rebalancing import Rules


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Path | None = None
    namespace: str | None = None  # of the Lease; without it, this extender never leads
    policy: Policy = "irl"
    goal: Goal = "spread"
    hot: tuple[float, ...] = tuple(HOT.tolist())
    model: Path | None = None
    forecast_model: Path | None = None
    zone_label: str = "topology.kubernetes.io/zone"
    usage_interval_seconds: float = 15.0
    prometheus: PrometheusAccess | None = None
    queries: Mapping[str, str] = field(default_factory=dict)
    shadow: bool = False
    load_filter: bool = False
    rebalancing: Literal["off", "report", "evict"] = "off"
    hot_for_seconds: float = Rules.hot_for_seconds
    routed_namespaces: Mapping[str, Any] | None = None  # the routing webhook's label selector, if it is on
    node_pool: bool = False  # and whether it routes only the pods that suit one
    sizing: bool = False
    sizing_model: Path | None = None
    learn_for_seconds: float = 86400.0
