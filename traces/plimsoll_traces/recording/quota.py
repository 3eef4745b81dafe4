"""Makes the quota trace of a recording. A tenant is a namespace with a ResourceQuota."""

from collections.abc import Iterable

import numpy as np

from plimsoll_traces import Provenance, QuotaTrace
from plimsoll_traces.base import Flags, Floats
from plimsoll_traces.recording.rules import label_key
from plimsoll_traces.recording.stretches import Stretch
from plimsoll_traces.recording.survey import Survey, held

_NOTE = (
    "A team's demand is the quota that it used. What it would have run with more quota cannot be recorded, "
    "so demand is understated for a team that was at its limit."
)


def quota_trace(found: Survey, stretches: Iterable[Stretch]) -> QuotaTrace | None:
    """None if no namespace has a quota."""
    series = _widest_quotas(found, stretches)
    observed = np.zeros(len(found.steps), bool)
    for pairs in series.values():
        observed |= ~np.isnan(pairs[:, 0])
    if observed.sum() < 2:
        return None
    tenants, resources = (tuple(sorted(set(names))) for names in zip(*series, strict=True))
    table = np.full((len(found.steps), len(tenants), len(resources), 2), np.nan)
    for (tenant, resource), pairs in series.items():
        table[:, tenants.index(tenant), resources.index(resource)] = pairs
    table = held(table, observed)
    bounded = ~np.isnan(table[..., 0])
    return QuotaTrace(
        times=np.arange(len(found.steps)) * found.step_seconds,
        tenants=tenants,
        resources=resources,
        asked=np.nan_to_num(table[..., 0]),
        demand=np.nan_to_num(table[..., 1]),
        capacity=_capacity(found, tenants, resources, bounded),
        present=np.asarray(bounded.any(axis=2)),
        origin=found.steps.start * found.step_seconds,
        provenance=Provenance(notes=(_NOTE,)),
    )


def _widest_quotas(found: Survey, stretches: Iterable[Stretch]) -> dict[tuple[str, str], Floats]:
    """[steps, (asked, used)] by tenant and resource.

    Of several quotas, the one that counts the most use has no scope. Among equals, the smallest binds.
    """
    series: dict[tuple[str, str], Floats] = {}
    for stretch in stretches:
        steps = np.arange(stretch.first, stretch.stop) - found.steps.start
        for quota in stretch.quotas.values():
            pairs = np.column_stack([quota.asked, quota.used]).clip(min=0)
            known = (steps >= 0) & (steps < len(found.steps)) & ~np.isnan(pairs).any(axis=1)
            if not known.any():
                continue
            if (key := (quota.namespace, quota.resource)) not in series:
                series[key] = np.full((len(found.steps), 2), np.nan)
            (asked, used), (old_asked, old_used) = pairs[known].T, series[key][steps[known]].T
            wider = np.isnan(old_used) | (used > old_used) | ((used == old_used) & (asked < old_asked))
            series[key][steps[known][wider]] = pairs[known][wider]
    return series


def _capacity(found: Survey, tenants: tuple[str, ...], resources: tuple[str, ...], bounded: Flags) -> Floats:
    """What the nodes offer, less the requests that no quota counts."""
    columns = {label_key(name): column for column, name in enumerate(resources)}
    rows = {name: row for row, name in enumerate(tenants)}
    capacity = np.zeros((len(found.steps), len(resources)))
    for node in found.nodes:
        for name, amount in node.seen.allocatable.items():
            if (column := columns.get(label_key(name))) is not None:
                capacity[node.first : node.stop, column] += amount
    for pod in found.pods:
        life = slice(pod.first, pod.last + 1)
        for name, amount in pod.requests.items():
            if (column := columns.get(label_key(name))) is not None:
                outside = ~bounded[life, rows[pod.namespace], column] if pod.namespace in rows else True
                capacity[life, column] -= amount * outside
    return capacity.round(3).clip(min=0)
