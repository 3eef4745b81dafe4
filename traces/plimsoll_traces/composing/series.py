"""Measured series: the shape of a workload's usage, or of a tenant's demand, over time."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from plimsoll_traces.base import DAY, Floats, Ints, Provenance, TraceError
from plimsoll_traces.tables.columns import Number, Seconds, Text
from plimsoll_traces.tables.table import read_table

Split = Literal["all", "train", "held-out"]
_HELD_OUT_EVERY = 4

# A source named usage-NAME or demand-NAME is credited without being told.
_PUBLIC_CREDITS = {
    "google": "Google ClusterData 2011 (CC BY 4.0), by way of "
    "HiPro-IT/CPU-and-Memory-resource-usage-from-Google-Cluster-Data",
    "bitbrains": "Bitbrains IT Services, in the Grid Workloads Archive as GWA-T-12 "
    "(Shen, van Beek and Iosup, CCGrid 2015)",
    "traffic": "alibaba/ServeGen (arXiv 2505.09999) and gocrane/crane, both Apache-2.0",
    "helios": "SenseTime and NTU S-Lab (SC 2021; CC BY 4.0), in S-Lab-System-Group/HeliosArtifact",
    "cerit": "CERIT-SC and MetaCentrum workload logs, by way of aleasimulator/alea",
    "snowflake": "Snowflake-Labs/shavedice-dataset (Stokely et al., ICPE 2025; CC BY 4.0)",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    source: str  # the file's name, or "generated"
    values: dict[str, Floats]  # by workload, [samples, 2]; or by tenant, [samples, 1]
    interval: int  # seconds between samples
    credit: tuple[str, ...] = ()

    def part(self, split: Split) -> "Series":
        """A quarter is held out. The choice goes by name alone, so no seed leaks one into training."""
        if split == "all":
            return self
        ranked = sorted(self.values, key=lambda name: hashlib.sha256(name.encode()).digest())
        held_out = set(ranked[::_HELD_OUT_EVERY])
        kept = {name: v for name, v in self.values.items() if (name in held_out) == (split == "held-out")}
        if not kept:
            raise TraceError(f"{self.source} has too few series to split")
        return replace(self, values=kept)

    def sample(self, name: str, times: Ints) -> Floats:
        """The series at these times. Past its end, its whole days repeat."""
        values, per_day = self.values[name], max(DAY // self.interval, 1)
        position = times / self.interval
        if position[-1] >= len(values):
            position %= len(values) // per_day * per_day or len(values)
        return np.column_stack([np.interp(position, np.arange(len(values)), column) for column in values.T])

    def provenance(self, kind: str, settings: dict[str, Any]) -> Provenance:
        recipe = {"command": f"plimsoll trace compose {kind}", "source": self.source, **settings}
        shapes = "generated too" if self.source == "generated" else f"measured ({self.source})"
        modelled = "Asks and capacity" if kind == "quota" else "Pods, requests and nodes"
        note = (
            f"This trace was composed, not recorded. {modelled} are modelled; shapes over time are {shapes}."
        )
        return Provenance(credit=self.credit, recipe=recipe, notes=(note,))


def read_usage_series(path: Path, credit: str | None = None) -> Series:
    """Reads the columns workload, time, cpu and memory."""
    table = read_table(path, {"workload": Text(), "time": Seconds(), "cpu": Number(), "memory": Number()})
    names, workload = table.distinct("workload")
    times, usage = table.numbers("time"), np.column_stack([table.numbers("cpu"), table.numbers("memory")])
    groups = np.split(np.lexsort((times, workload)), np.bincount(workload).cumsum()[:-1])
    samples = {name: (times[rows], usage[rows]) for name, rows in zip(names, groups, strict=True)}
    return _measured(path, samples, credit)


def read_demand_series(path: Path, credit: str | None = None) -> Series:
    """Reads the column time, and one for each tenant."""
    table = read_table(path, {"time": Seconds()}, others=Number())
    times = table.numbers("time")
    order, tenants = times.argsort(), [name for name in table.columns if name != "time"]
    return _measured(path, {n: (times[order], table.numbers(n)[order, None]) for n in tenants}, credit)


def _measured(path: Path, samples: dict[str, tuple[Floats, Floats]], credit: str | None) -> Series:
    """Puts each series on an even grid, so that a gap does not shift what follows it."""
    gaps = np.concatenate([[], *(np.diff(times) for times, _ in samples.values())])
    if not gaps.any():
        raise TraceError(f"{path} has no series with more than one time")
    interval, values = int(np.quantile(gaps[gaps > 0], 0.5, method="lower")), {}
    if gaps.sum() / interval > 10 * len(gaps):
        raise TraceError(f"{path} is mostly gaps: its series should have a row every {interval} s")
    for name, (times, measured) in sorted(samples.items()):
        grid = np.arange(times[0], times[-1] + 1, interval)
        values[name] = np.column_stack([np.interp(grid, times, column) for column in measured.T])
    credit = credit or _PUBLIC_CREDITS.get(path.name.partition(".")[0].partition("-")[2])
    return Series(source=path.name, values=values, interval=interval, credit=(credit,) if credit else ())
