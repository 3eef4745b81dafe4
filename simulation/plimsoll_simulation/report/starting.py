"""The Helm values and labels to begin with."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import yaml

from plimsoll_simulation.report.placement import PlacementFindings
from plimsoll_simulation.report.quota import QuotaFindings
from plimsoll_simulation.report.workloads import worth

_NAMESPACE = re.compile(r"(?!kube-|plimsoll-system$)[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_LABELS = {"irl": "placement", "sizing": "sizing", "moves": "rebalancing"}
_ANY_NAMESPACE, _POOL = "YOUR-NAMESPACE", "general"


@dataclass(frozen=True, kw_only=True)
class Start:
    values: str  # YAML
    labelling: str  # commands
    pool: str  # YAML, or "" if a pool would not help
    watch_only: bool


def start(placement: PlacementFindings | None, quota: QuotaFindings | None) -> Start | None:
    """None if a trace is faulty, or there is nothing to try."""
    if any(findings.summary.faults for findings in (placement, quota) if findings):
        return None
    values: dict[str, Any] = {"placement": {"enabled": False}, "quota": {"enabled": False}}
    commands, pool = [], ""
    helps = bool(placement and (placement.cost.helps or placement.heat.helps))
    if placement:
        parts = placement.replays.chosen.split("+") if helps else ["irl"]
        values["placement"] = {"goal": "pack" if "pack" in parts else "spread", "shadow": not helps}
        values["sizing"] = {"enabled": "sizing" in parts}
        values["rebalancing"] = {"mode": "evict" if "moves" in parts else "report"}
        labels = [f"plimsoll.dev/{label}=enabled" for part, label in _LABELS.items() if part in parts]
        commands += [f"kubectl label namespace {_first_namespace(placement)} {label}" for label in labels]
    if quota and quota.verdict.helps:
        values["quota"] = {"enabled": True}
        largest = [team.name for team in next(iter(quota.teams.values()))]
        commands.append(f"kubectl label namespace {_first_usable(largest)} plimsoll.dev/pool={_POOL}")
        pool = _pool(reclaim=quota.chosen.reclaim)
    if not commands:
        return None
    return Start(
        values=yaml.safe_dump(values, sort_keys=False),
        labelling="\n".join(commands),
        pool=pool,
        watch_only=bool(placement) and not helps,
    )


def _first_namespace(placement: PlacementFindings) -> str:
    """The one where sizing saves the most."""
    saved: defaultdict[str, float] = defaultdict(float)
    for row in placement.advice:
        saved[row.namespace] += worth(row.saved)
    return _first_usable(sorted(saved, key=lambda name: -saved[name]))


def _first_usable(names: list[str]) -> str:
    """A name goes into a command only if a namespace could have it."""
    return next(filter(_NAMESPACE.fullmatch, names), _ANY_NAMESPACE)


def _pool(*, reclaim: bool) -> str:
    spec = {"mode": "Recommend", "namespaceSelector": {"matchLabels": {"plimsoll.dev/pool": _POOL}}}
    pool = {
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "QuotaPool",
        "metadata": {"name": _POOL},
        "spec": spec | {"reclaim": {"enabled": reclaim}},
    }
    return yaml.safe_dump(pool, sort_keys=False)
