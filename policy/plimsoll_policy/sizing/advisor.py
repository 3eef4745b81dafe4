"""Learns what each container uses, and says what it needs. It is told the time, and does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.records import (
    GIB,
    MAX_POD_LOAD,
    MEMORY,
    PAIR,
    RESOURCES,
    UNITS,
    Floats,
    Indices,
)
from plimsoll_policy.load.slices import Slices, at_once
from plimsoll_policy.sizing import differences, peaks, recommend, stored, suffering
from plimsoll_policy.sizing.capping import rounded_up
from plimsoll_policy.sizing.containers import (
    ADVISED,
    KILLED,
    LASTING,
    MAX_CONTAINERS,
    REMEMBER,
    Containers,
)
from plimsoll_policy.sizing.margins import Margins, load_margins
from plimsoll_policy.sizing.needs import MAX_REPLICAS_LISTED, Cause, Need, Needs, State, Suffering, highest_of
from plimsoll_policy.sizing.replicas import Replicas
from plimsoll_policy.sizing.shapes import MIB, Size
from plimsoll_policy.sizing.spans import Spans, week_for
from plimsoll_policy.sizing.week import Week, weeks_of
from plimsoll_policy.sizing.workload import LEARN_FOR, Kind

KILL_RAISE, LEAST_KILL_RAISE = 1.25, 100 * MIB
_RUNS_TO_LEARN = 2  # of a job, which may never run for a whole day in all
_LEAST_USE = 0.001  # cores: an idle container shows as this, because 0 means that it was not measured
_IN_BYTES = np.array([GIB if "memory" in name else 1.0 for name in ADVISED])


@dataclass(slots=True)
class _Known:
    kind: Kind = "service"
    state: State | None = None  # until its first review
    past_first_week: bool = False
    changed_at: float = 0.0
    suffering: tuple[Suffering, ...] = field(default=())
    has_news: bool = False


class Advisor:
    def __init__(
        self,
        ledger: Ledger,
        *,
        learn_for: float = LEARN_FOR,
        margins: Margins | None = None,
        forecast: Forecast | None = None,
    ) -> None:
        self.forecast = forecast or ledger.forecast
        self.ledger, self.learn_for, self.margins = ledger, learn_for, margins or load_margins()
        self._spans = Spans.within(learn_for)
        self._containers, self._replicas = Containers(), Replicas()
        self._known: dict[str, _Known] = {}
        self._interval = 15.0  # between two samples, as last seen
        self._latest = 0.0  # the time of the last sample of any container

    def track(self, workload: str, kind: Kind) -> None:
        """A workload that was never tracked counts as a service."""
        self._known.setdefault(workload, _Known()).kind = kind

    def containers_sampled(
        self,
        workloads: Sequence[str],
        replicas: Sequence[str],
        containers: Sequence[str],
        usage: ArrayLike,
        now: float,
        *,
        requests: ArrayLike = 0.0,
        written: ArrayLike = 0.0,
        node_load: ArrayLike = 0.0,
    ) -> None:
        """One sample for each container of some pods. Each array is (samples, 2), in cores and bytes.

        CPU is NaN while a pod is not Ready. `node_load` is the use of each one's node, over allocatable.
        """
        if now < self._latest - self.ledger.max_sample_age:
            self._clock_stepped_back(now)
        used = np.asarray(usage, float).reshape(-1, PAIR)
        used = np.where((used >= 0) & (used < MAX_POD_LOAD * UNITS), used, np.nan)
        rows = np.fromiter(map(self._claim, workloads, containers), np.intp, len(used))
        own = np.fromiter(map(self._replicas.claim, rows.tolist(), replicas), np.intp, len(used))
        _, keep = np.unique(own, return_index=True)
        keep = keep[
            (rows[keep] >= 0) & (used[keep, MEMORY] >= 0) & (self._replicas.sampled_at[own[keep]] < now)
        ]
        if not len(keep):
            return
        rows, own, table = rows[keep], own[keep], self._containers
        seconds = self._seconds(own, now)
        due = (table.pending_span[rows] >= self._spans.lasting) & (table.sampled_at[rows] < now)
        table.settle(np.unique(rows[due]), spans=self._spans)
        cores, memory = (used[keep] / UNITS).T
        lasting = self._replicas.take(own, cores, memory, seconds, now, spans=self._spans)
        table.take(rows, cores, lasting, seconds, now, longest_gap=self.ledger.max_sample_age)
        self._latest = now

        held, wrote, load = (
            np.broadcast_to(np.asarray(each, float), used.shape)[keep]
            for each in (requests, written, node_load)
        )
        short = suffering.squeezed(used[keep], held, wrote, load, self.ledger.hot)
        for sample, resource in np.argwhere(
            self._replicas.squeeze(own, short, seconds) >= self._spans.lasting
        ).tolist():
            self.suffered(workloads[keep[sample]], RESOURCES[resource], "saturation", now)

    def ran_out_of_memory(self, workload: str, container: str, *, held: float, now: float) -> None:
        """An OOM kill or a memory eviction, when it requested or used `held` bytes."""
        table, row = self._containers, self._claim(workload, container)
        if row < 0:
            return
        held = max(min(held, MAX_POD_LOAD * GIB), GIB * float(peaks.highest(table.peaks[row, LASTING])))
        wanted = max(held * KILL_RAISE, held + LEAST_KILL_RAISE) / GIB
        table.peaks[row, KILLED, 0] = max(table.peaks[row, KILLED, 0], wanted)
        table.kills[row] = 1 + table.kills[row] * (now - table.killed_at[row] < REMEMBER)
        table.killed_at[row] = now
        self.suffered(workload, "memory", "kill", now)

    def suffered(self, workload: str, resource: str, cause: Cause, now: float) -> None:
        """A pod whose request for the resource was lowered is in trouble."""
        if known := self._known.get(workload):
            holds = {each.resource: each for each in known.suffering}
            holds[resource] = suffering.renewed(
                holds.get(resource), resource, cause, float(now), self.learn_for
            )
            known.has_news |= tuple(holds.values()) != known.suffering
            known.suffering = tuple(holds.values())

    def throttled(self, workload: str, container: str, share: float) -> None:
        if (row := self._containers.of.get(workload, {}).get(container)) is not None and 0 <= share <= 1:
            self._containers.throttled[row] = round(share, 2)

    def recall(
        self,
        workload: str,
        container: str,
        times: ArrayLike,
        cpu: ArrayLike,
        memory: ArrayLike,
        replicas: ArrayLike,
    ) -> None:
        """A container's past, oldest first: a mean replica's cores, the most bytes, and the replicas."""
        series = (np.asarray(each, float) for each in (times, cpu, memory, replicas))
        if (row := self._claim(workload, container)) >= 0:
            stored.recall(self._containers, row, *series)

    def review(self, now: float, workloads: Sequence[str] | None = None) -> list[str]:
        """Renews the needs, and returns the workloads whose needs changed."""
        return at_once(self.review_in_slices(now, self.workloads() if workloads is None else workloads))

    def review_in_slices(self, now: float, workloads: Sequence[str]) -> Slices[list[str]]:
        table, rows = self._containers, self._rows_of(workloads)
        were_replicated = rows[table.replicated[rows]]
        table.settle(rows, spans=self._spans)
        yield from self._renew_forecasts(rows, now)
        yield
        return self._review(float(now), workloads, were_replicated)

    def _review(self, now: float, workloads: Sequence[str], were_replicated: Indices) -> list[str]:
        table = self._containers
        if not (names := [name for name in workloads if table.of.get(name)]):
            return []
        known, counts = [self._known[name] for name in names], [len(table.of[name]) for name in names]
        rows = self._rows_of(names)
        at_once(self._renew_forecasts(rows, now))  # of those that were restored between two slices
        owner, starts = np.repeat(np.arange(len(names)), counts), np.cumsum([0, *counts[:-1]])
        kinds = np.array([each.kind for each in known])[owner]

        # 1. Whether each workload is known well enough, and still heard from.
        profiles = self.ledger.pods.profiles
        profile = profiles.find(names)
        latest = np.maximum.reduceat(table.sampled_at[rows], starts)
        # A workload without pods has no usage to miss: a job's next run is sized by its last.
        table.idle_at[rows[profiles.pods[profile][owner] == 0]] = now
        stale = (
            now - np.maximum(latest, np.minimum(table.idle_at[rows[starts]], self._latest))
            > self.ledger.max_sample_age
        )
        observed = self._observed(rows, kinds == "job")
        longest = np.maximum.reduceat(observed, starts)

        # 2. What each container needs, and each replica that differs.
        before, learned = table.advised[rows], observed >= self.learn_for
        recent = table.recent[rows, 0] + 1e-6
        startup = profiles.startup[profile][owner] * recent / np.add.reduceat(recent, starts)[owner]
        advised = recommend.advise(table, rows, startup, self.margins, self.ledger.hot, now)
        advised = np.where(stale[owner, None], np.maximum(advised, before), advised)
        named = np.isin(kinds, differences.NAMED)
        moved = differences.review(
            table,
            self._replicas,
            rows,
            advised,
            named=named,
            ledger=self.ledger,
            learn_for=self.learn_for,
            surge=self.margins.surge,
            now=now,
            interval=self._interval,
        )
        moved |= (
            (advised != before).any(1)
            | (table.replicated[rows] != np.isin(rows, were_replicated))
            | (table.learned[rows] != learned)
        )
        table.advised[rows], table.learned[rows], table.reviewed_at[rows] = advised, learned, now

        # 3. Which of that is news.
        changed = []
        for name, each, resized, seconds, silent in zip(
            names,
            known,
            np.logical_or.reduceat(moved, starts).tolist(),
            longest.tolist(),
            stale.tolist(),
            strict=True,
        ):
            state: State = "learning" if seconds < self.learn_for else "stale" if silent else "ready"
            past_first_week = seconds >= week_for(self.learn_for)
            if resized or each.has_news or (state, past_first_week) != (each.state, each.past_first_week):
                each.state, each.past_first_week, each.has_news = state, past_first_week, False
                each.changed_at = now if resized else each.changed_at
                changed.append(name)
        left = (table.sampled_at[rows] > 0) & (table.sampled_at[rows] < latest[owner] - REMEMBER)
        containers = ((name, container) for name in names for container in table.of[name])
        for name, container in list(compress(containers, left.tolist())):
            self._drop(name, container)
        return changed

    def needs(self, workload: str) -> Needs | None:
        """None until the workload has been sampled and reviewed."""
        table, known = self._containers, self._known.get(workload)
        if known is None or known.state is None or not (rows := table.of.get(workload)):
            return None
        indices = np.array(list(rows.values()))
        means, _ = table.cpu.hours(indices, float(table.sampled_at[indices].max()), 24)
        seen = (means >= 0).sum(1)
        cores = np.where(seen, np.maximum(np.nansum(means, 1) / np.maximum(seen, 1), _LEAST_USE), 0)
        memory = peaks.highest(table.peaks[indices, LASTING]) * GIB
        shared = {
            name: Need(
                **dict(zip(ADVISED, (table.advised[row] * _IN_BYTES).tolist(), strict=True)),
                learned=bool(table.learned[row]),
                used=Size(round(cores.item(at), 3), rounded_up(memory.item(at), MEMORY)),
                kills=int(table.kills[row]) if self._latest - table.killed_at[row] < REMEMBER else 0,
                throttled=table.throttled.item(row),
            )
            for at, (name, row) in enumerate(rows.items())
        }
        own = differences.own_needs(self._replicas, rows, shared, named=known.kind in differences.NAMED)
        for name in list(own)[MAX_REPLICAS_LISTED:]:  # the shared need must do for those that are not listed
            for container, need in own.pop(name).items():
                shared[container] = highest_of([shared[container], need])
        return Needs(
            state=known.state,
            observed_seconds=float(self._observed(indices, known.kind == "job").max()),
            containers=shared,
            replicas=own,
            suffering=known.suffering,
            replicated=bool(table.replicated[indices].any()),
            changed_at=known.changed_at,
        )

    def week(self, workload: str, now: float, *, coming_day: bool = True) -> dict[str, Week]:
        """By container. The coming day takes most of the time."""
        weeks = weeks_of(
            self._containers, self._rows_of([workload]), self.forecast if coming_day else None, now
        )
        return dict(zip(self._containers.of.get(workload, ()), weeks, strict=True))

    def workloads(self) -> list[str]:
        return list(self._containers.of)

    def forget(self, workload: str) -> None:
        for container in list(self._containers.of.get(workload, ())):
            self._drop(workload, container)
        self._containers.of.pop(workload, None)
        self._known.pop(workload, None)

    def export(self, workload: str) -> dict[str, Any]:
        known, rows = self._known.get(workload, _Known()), self._containers.of.get(workload, {})
        return stored.export(
            self._containers,
            self._replicas,
            rows,
            kind=known.kind,
            changed_at=known.changed_at,
            suffering=known.suffering,
        )

    def restore(self, workload: str, exported: dict[str, Any]) -> None:
        """The needs come back as they were, but stale until a review finds fresh samples."""
        try:
            read = stored.parse(exported)
        except ValueError as error:
            raise ValueError(f"the stored sizes of {workload} cannot be read: {error}") from error
        if not read.containers:
            return
        rows = np.array([self._claim(workload, name) for name in read.containers])
        for row, container in zip(rows.tolist(), read.containers.values(), strict=True):
            if row >= 0:
                stored.restore(self._containers, self._replicas, row, container)
        known, rows = self._known[workload], rows[rows >= 0]
        holds = {
            each.resource: each
            for each in sorted((*known.suffering, *read.suffering), key=lambda each: each.until)
        }
        known.kind, known.changed_at, known.suffering = (
            read.kind or known.kind,
            read.changed_at,
            tuple(holds.values()),
        )
        self._containers.learned[rows] = self._observed(rows, known.kind == "job") >= self.learn_for
        known.state = "stale" if self._containers.learned[rows].any() else "learning"

    def _rows_of(self, workloads: Sequence[str]) -> Indices:
        of = self._containers.of
        return np.fromiter((row for name in workloads for row in of.get(name, {}).values()), np.intp)

    def _renew_forecasts(self, rows: Indices, now: float) -> Slices[None]:
        every = self._spans.forecast
        return recommend.renew_forecasts(self._containers, rows, self.forecast, now, every=every)

    def _claim(self, workload: str, container: str) -> int:
        """Its row, or -1 if its workload has too many containers in use. Such a one stays as written."""
        table = self._containers
        rows = table.of.get(workload, {})
        if (row := rows.get(container)) is not None:
            return row
        if len(rows) >= MAX_CONTAINERS:
            oldest = min(rows, key=lambda name: table.sampled_at[rows[name]] or np.inf)
            if not 0 < table.sampled_at[rows[oldest]] < self._latest - self.ledger.max_sample_age:
                return -1
            self._drop(workload, oldest)
        self._known.setdefault(workload, _Known())
        return table.claim(workload, container)

    def _clock_stepped_back(self, now: float) -> None:
        """Otherwise every sample would look old, until the clock had caught up."""
        table = self._containers
        for times in table.sampled_at, table.reviewed_at, table.idle_at, self._replicas.sampled_at:
            times[times > now] = now - self._interval
        self._latest = now

    def _drop(self, workload: str, container: str) -> None:
        self._replicas.drop_all(self._containers.of[workload][container])
        self._containers.drop(workload, container)

    def _seconds(self, own: Indices, now: float) -> Floats:
        """That each sample stands for. A replica's first stands for as long as the others do."""
        before = self._replicas.sampled_at[own]
        unbroken = (before > 0) & (now - before <= self.ledger.max_sample_age)
        if unbroken.any():
            self._interval = float(np.median(now - before[unbroken]))
        return np.where(unbroken, now - before, self._interval)

    def _observed(self, rows: Indices, job: NDArray[np.bool_] | bool) -> Floats:
        table = self._containers
        repeated = job & (table.runs[rows] >= _RUNS_TO_LEARN) & (table.observed[rows] > 0)
        since_first_run = (table.sampled_at[rows] - table.first_at[rows]) * repeated
        observed: Floats = np.maximum(table.observed[rows], since_first_run)
        return observed
