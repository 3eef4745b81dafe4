"""What the Advisor has learned of a workload, as it is stored, and as it is recalled from a past series."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from plimsoll_policy.load import history
from plimsoll_policy.load.history import DAY
from plimsoll_policy.load.records import GIB, MAX_POD_LOAD, Floats
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.containers import ADVISED, LASTING, MAX_CONTAINERS, Containers
from plimsoll_policy.sizing.needs import MAX_REPLICAS_LISTED, Cause, Suffering
from plimsoll_policy.sizing.replicas import Replicas
from plimsoll_policy.sizing.workload import Kind

VERSION = 2
_HISTORIES = ("cpu", "total_cpu", "memory")
_NUMBERS = (
    "observed",
    "first_at",
    "runs",
    "sampled_at",
    "kills",
    "killed_at",
    "inherited_cpu",
    "inherited_until",
)

_Number = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
_Two = tuple[_Number, _Number]
_Days = Annotated[
    list[Annotated[float, msgspec.Meta(ge=0, le=2 * MAX_POD_LOAD)]], msgspec.Meta(max_length=peaks.DAYS)
]


class _Part(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    pass


class _Replica(_Part, kw_only=True):
    sampled_at: _Number
    observed: _Number
    recent: _Two
    compared: _Two
    factor: _Number
    memory: _Two
    peaks: tuple[_Days, _Days]


class _Container(_Part, kw_only=True):
    observed: _Number
    sampled_at: _Number
    first_at: _Number = 0.0
    runs: _Number = 0.0
    kills: _Number = 0.0
    killed_at: _Number = 0.0
    inherited_cpu: _Number = 0.0
    inherited_until: _Number = 0.0
    replicated: bool = True
    recent: _Two
    peaks: tuple[_Days, _Days, _Days]
    advised: Annotated[list[_Number], msgspec.Meta(min_length=len(ADVISED), max_length=len(ADVISED))]
    histories: dict[Literal["cpu", "total_cpu", "memory"], dict[str, Any]] = {}
    replicas: Annotated[dict[str, _Replica], msgspec.Meta(max_length=MAX_REPLICAS_LISTED)] = {}


class _Hold(_Part, kw_only=True):
    resource: Literal["cpu", "memory"]
    cause: Cause
    until: _Number
    seconds: _Number


class Stored(_Part, kw_only=True):
    version: int
    kind: Kind | None = None
    changed_at: _Number
    containers: Annotated[dict[str, _Container], msgspec.Meta(max_length=MAX_CONTAINERS)]
    holds: list[_Hold] = []

    @property
    def suffering(self) -> list[Suffering]:
        return [Suffering(**msgspec.structs.asdict(each)) for each in self.holds]


class _FirstContainer(msgspec.Struct):
    observed: _Number
    sampled_at: _Number
    cpu: _Number
    peak: _Number
    killed: _Number
    advised: _Two


class _FirstVersion(_Part):
    changed_at: _Number
    containers: Annotated[dict[str, _FirstContainer], msgspec.Meta(max_length=MAX_CONTAINERS)]


def export(
    table: Containers,
    replicas: Replicas,
    rows: dict[str, int],
    *,
    kind: Kind,
    changed_at: float,
    suffering: tuple[Suffering, ...],
) -> dict[str, Any]:
    containers = {}
    for name, row in rows.items():
        exported = {each: getattr(table, each).export(row) for each in _HISTORIES}
        # Any other replica is soon learned again.
        own = list((replicas.of(row) if kind == "stateful" else replicas.differing(row)).items())
        own.sort(key=lambda item: -replicas.factor[item[1]])
        containers[name] = _Container(
            **{each: round(getattr(table, each).item(row), 3) for each in _NUMBERS},
            recent=_listed(table.recent[row]),
            peaks=_days(table.peaks[row]),
            advised=table.advised[row].tolist(),
            replicated=bool(table.replicated[row]),
            histories={each: series for each, series in exported.items() if series},  # type: ignore[misc]
            replicas={replica: _replica(replicas, at) for replica, at in own[:MAX_REPLICAS_LISTED]},
        )
    holds = [msgspec.convert(each, _Hold, from_attributes=True) for each in suffering]
    found: dict[str, Any] = msgspec.to_builtins(
        Stored(version=VERSION, kind=kind, changed_at=changed_at, containers=containers, holds=holds)
    )
    return found


def _replica(replicas: Replicas, row: int) -> _Replica:
    return _Replica(
        sampled_at=round(replicas.sampled_at.item(row), 3),
        observed=round(replicas.observed.item(row)),
        recent=_listed(replicas.recent[row]),
        compared=_listed(replicas.compared[row]),
        factor=round(replicas.factor.item(row), 2),
        memory=tuple(replicas.memory[row].tolist()),
        peaks=_days(replicas.peaks[row]),
    )


def _listed(values: Floats) -> Any:
    return values.astype(float).round(5).tolist()


def _days(kinds: Floats) -> Any:
    """Without the zeros that each ends with."""
    listed = _listed(kinds)
    for days in listed:
        while days and not days[-1]:
            days.pop()
    return listed


def parse(exported: dict[str, Any]) -> Stored:
    """Raises ValueError if it is malformed."""
    version = exported.get("version") if isinstance(exported, dict) else None
    if version == 1:
        return _from_first_version(msgspec.convert(exported, _FirstVersion))
    if version != VERSION:
        raise ValueError(f"it has version {version}, and this release reads 1 and {VERSION}")
    read = msgspec.convert(exported, Stored)
    for container in read.containers.values():
        for series in container.histories.values():
            history.parsed(series)
    return read


def _from_first_version(read: _FirstVersion) -> Stored:
    """It has no history by the hour, so its advice stays a floor until a whole day has been seen."""
    containers = {
        name: _Container(
            observed=each.observed,
            sampled_at=each.sampled_at,
            inherited_cpu=each.advised[0],
            inherited_until=each.sampled_at + DAY,
            recent=(each.cpu, 0.0),
            peaks=([min(each.peak / GIB, MAX_POD_LOAD)], [], [min(each.killed / GIB, MAX_POD_LOAD)]),
            advised=[
                {"cpu": each.advised[0], "memory": each.advised[1] / GIB}.get(column, 0.0)
                for column in ADVISED
            ],
        )
        for name, each in read.containers.items()
    }
    return Stored(version=VERSION, changed_at=read.changed_at, containers=containers)


def restore(table: Containers, replicas: Replicas, row: int, stored: _Container) -> None:
    """Samples may have come first, and what they showed stands."""
    fresher = table.sampled_at[row] > stored.sampled_at
    for name in _NUMBERS:
        column, value = getattr(table, name), getattr(stored, name)
        column[row] = value or column[row] if name == "first_at" else max(column[row], value)
    if not fresher:
        table.recent[row], table.sustained[row] = stored.recent, stored.recent[0]
    table.advised[row], table.foreseen_at[row] = stored.advised, 0
    table.reviewed_at[row] = max(table.reviewed_at[row], stored.sampled_at)
    table.replicated[row] = stored.replicated
    _merge_peaks(table.peaks[row], stored.peaks)
    for name, series in stored.histories.items():
        getattr(table, name).restore(row, series)
    for name, each in stored.replicas.items():
        at = replicas.claim(row, name)
        replicas.sampled_at[at] = max(replicas.sampled_at[at], each.sampled_at)
        if not replicas.observed[at]:
            replicas.recent[at] = each.recent
        replicas.observed[at] = max(replicas.observed[at], each.observed)
        replicas.compared[at], replicas.factor[at], replicas.memory[at] = (
            each.compared,
            each.factor,
            each.memory,
        )
        _merge_peaks(replicas.peaks[at], each.peaks)


def _merge_peaks(kinds: Floats, stored: tuple[list[float], ...]) -> None:
    for days, values in zip(kinds, stored, strict=True):
        days[: len(values)] = np.maximum(days[: len(values)], np.minimum(values, np.finfo(days.dtype).max))


def recall(
    table: Containers, row: int, times: Floats, cores: Floats, memory: Floats, replicas: Floats
) -> None:
    if len(times) < 2:
        return
    seconds = float(np.median(np.diff(times)))
    cores, gib = (
        np.where((each >= 0) & (each < MAX_POD_LOAD), each, np.nan) for each in (cores, memory / GIB)
    )
    for series, values in (table.cpu, cores), (table.total_cpu, cores * replicas), (table.memory, gib):
        series.merge(row, values, seconds, times)
    if len(served := times[cores >= 0]):
        table.observed[row] = max(table.observed[row], seconds * len(served))
        table.runs[row] = max(table.runs[row], 1 + (np.diff(served) > 2 * seconds).sum())
        table.first_at[row] = min(table.first_at[row] or served[0], served[0])
        table.inherited_until[row] *= seconds * len(served) < DAY
    if len(served) and served[-1] > table.sampled_at[row]:
        last = np.flatnonzero(cores >= 0)[-1]
        table.recent[row], table.sustained[row] = (
            (cores[last], np.nan_to_num(cores * replicas)[last]),
            cores[last],
        )
    table.sampled_at[row], table.foreseen_at[row] = max(table.sampled_at[row], times[-1]), 0
    days, day = np.unique(times[gib >= 0] // DAY, return_inverse=True)
    ages = np.searchsorted(days, table.sampled_at[row] // DAY) - day
    kept = ages < peaks.DAYS
    np.maximum.at(table.peaks[row, LASTING], ages[kept], gib[gib >= 0][kept].astype(np.float32))
