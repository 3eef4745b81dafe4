"""Makes the quota trace of a recording. A tenant is a namespace with a ResourceQuota."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from plimsoll_traces import Provenance, QuotaTrace
from plimsoll_traces.base import Flags, Floats
from plimsoll_traces.recording.rules import label_key
from plimsoll_traces.recording.stretches import Stretch
from plimsoll_traces.recording.survey import Survey, held

_Key = tuple[str, str]  # a tenant and a resource
_Series = dict[_Key, Floats]  # [steps, (asked, used)]
_UNCOUNTED = 0.1  # of a team's requests; less may be down to the timing of scrapes
_NO_QUOTA = "No namespace has a ResourceQuota on CPU or memory, so there is no quota trace."
_ONLY_SCOPED = (
    "A quota with a scope counts only some of a team's pods, and Plimsoll does not manage it. "
    "No other quota was recorded, so there is no quota trace."
)
_NOTE = (
    "A team's demand is the quota that it used. What it would have run with more quota cannot be recorded, "
    "so demand is understated for a team that was at its limit."
)


def quota_trace(found: Survey, stretches: Iterable[Stretch]) -> QuotaTrace | str:
    """Or, in a sentence or two, why there is none."""
    series, notes = _whole_quotas(found, stretches)
    observed = np.zeros(len(found.steps), bool)
    for pairs in series.values():
        observed |= ~np.isnan(pairs[:, 0])
    if observed.sum() < 2:
        return " ".join([*notes, _ONLY_SCOPED]) if notes else _NO_QUOTA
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
        provenance=Provenance(notes=(_NOTE, *notes)),
    )


def _whole_quotas(found: Survey, stretches: Iterable[Stretch]) -> tuple[_Series, list[str]]:
    """Without those that have a scope. Prometheus does not say which do, but they leave pods uncounted."""
    series, names = _widest_quotas(found, stretches)
    requested = {key: np.zeros(len(found.steps)) for key in series}
    for pod in found.pods:
        for resource, amount in pod.requests.items():
            if (key := (pod.namespace, resource)) in requested:
                requested[key][pod.first : pod.last + 1] += amount
    narrow = [
        key
        for key, wanted in requested.items()
        if np.nansum((wanted - series[key][:, 1]).clip(min=0)) > _UNCOUNTED * wanted.sum()
    ]
    split = {key for key in narrow if len(names[key]) > 1}
    counts = {
        "Left out ResourceQuotas that have a scope": len(found.scoped_quotas),
        "Left out resources that a team splits over quotas with scopes": len(split),
        "Quotas that count less than their team requests, and may have a scope": len(narrow) - len(split),
    }
    notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
    return {key: pairs for key, pairs in series.items() if key not in split}, notes


def _widest_quotas(found: Survey, stretches: Iterable[Stretch]) -> tuple[_Series, dict[_Key, set[str]]]:
    """Each tenant's quota of each resource, and the names of all that it has.

    Of several quotas, the one that counts the most use has no scope. Among equals, the smallest binds.
    """
    series: _Series = {}
    names: defaultdict[_Key, set[str]] = defaultdict(set)
    for stretch in stretches:
        steps = np.arange(stretch.first, stretch.stop) - found.steps.start
        for identity, quota in stretch.quotas.items():
            if (name := identity.removesuffix(f"/{quota.resource}")) in found.scoped_quotas:
                continue
            pairs = np.column_stack([quota.asked, quota.used]).clip(min=0)
            known = (steps >= 0) & (steps < len(found.steps)) & ~np.isnan(pairs).any(axis=1)
            if not known.any():
                continue
            if (key := (quota.namespace, quota.resource)) not in series:
                series[key] = np.full((len(found.steps), 2), np.nan)
            names[key].add(name)
            (asked, used), (old_asked, old_used) = pairs[known].T, series[key][steps[known]].T
            wider = np.isnan(old_used) | (used > old_used) | ((used == old_used) & (asked < old_asked))
            series[key][steps[known][wider]] = pairs[known][wider]
    return series, names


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
