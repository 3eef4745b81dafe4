"""Replaces every name in a recording with a number. No key is kept."""

from collections.abc import Iterable
from dataclasses import replace

from plimsoll_traces import PlacementTrace, QuotaTrace
from plimsoll_traces.base import Texts, texts
from plimsoll_traces.placement import STANDARD_KINDS


def anonymized(
    placement: PlacementTrace, quota: QuotaTrace | None
) -> tuple[PlacementTrace, QuotaTrace | None]:
    """Names keep their order, so that a replay gives the same figures."""
    nodes, pods = placement.nodes, placement.pods
    teams = _aliases("team", [*pods.namespace, *(quota.tenants if quota else ())])
    placement = replace(
        placement,
        nodes=replace(nodes, name=_renamed("node", nodes.name), zone=_renamed("zone", nodes.zone)),
        pods=replace(
            pods,
            name=_renamed("pod", pods.name),
            namespace=texts([teams[name] for name in pods.namespace]),
            kind=texts([kind if kind in STANDARD_KINDS else "Custom" for kind in pods.kind]),
            workload=_renamed("workload", pods.workload),
            replica_group=_renamed("revision", pods.replica_group),
        ),
    )
    return placement, quota and replace(quota, tenants=tuple(teams[name] for name in quota.tenants))


def _aliases(prefix: str, names: Iterable[str]) -> dict[str, str]:
    ordered = sorted(set(names))
    return {name: f"{prefix}-{number:0{len(str(len(ordered)))}}" for number, name in enumerate(ordered, 1)}


def _renamed(prefix: str, names: Texts) -> Texts:
    aliases = _aliases(prefix, names)
    return texts([name and aliases[name] for name in names])
