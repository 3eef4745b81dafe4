"""Learns what each container uses, and says what it needs. It is told the time, and does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.forecast_model import Forecast, load_forecast
from plimsoll_policy.load.history import DAY
from plimsoll_policy.load.records import (
    CPU,
    GIB,
    MAX_POD_LOAD,
    MEMORY,
    PAIR,
    RESOURCES,
    UNITS,
    Floats,
    Indices,
)
from plimsoll_policy.sizing import peaks, recommend, stored, suffering
from plimsoll_policy.sizing.capping import rounded_up
from plimsoll_policy.sizing.containers import ADVISED, BRIEF, KILLED, LASTING, MAX_CONTAINERS, Containers
from plimsoll_policy.sizing.fitting import FIRST_WEEK
from plimsoll_policy.sizing.margins import Margins, load_margins
from plimsoll_policy.sizing.needs import MAX_REPLICAS_LISTED, Cause, Need, Needs, State, Suffering
from plimsoll_policy.sizing.replicas import Replicas
from plimsoll_policy.sizing.shapes import MIB, Size
from plimsoll_policy.sizing.spans import Spans
from plimsoll_policy.sizing.week import Week, week_of
from plimsoll_policy.sizing.workload import LEARN_FOR, Kind

KILL_RAISE, LEAST_KILL_RAISE = 1.25, 100 * MIB
REMEMBER = 8 * DAY  # a kill, a container that has left its workload, and a replica that outlives its pod
_RUNS_TO_LEARN = 2  # of a job, which may never run for a whole day in all
_LEAST_USE = 0.001  # cores: an idle container shows as this, because 0 means that it was not measured
_IN_BYTES = np.array([GIB if "memory" in name else 1.0 for name in ADVISED])
_CPU, _MEMORY, _BUSIEST = map(ADVISED.index, ("cpu", "memory", "busiest_cpu"))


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
        self.forecast = forecast or load_forecast()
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
        used = np.asarray(usage, float).reshape(-1, PAIR)
        used = np.where((used >= 0) & (used < MAX_POD_LOAD * UNITS), used, np.nan)
        rows = np.fromiter(map(self._claim, workloads, containers), np.intp, len(used))
        own = np.fromiter(map(self._replicas.claim, rows.tolist(), replicas), np.intp, len(used))
        _, keep = np.unique(own, return_index=True)
        keep = keep[(used[keep, MEMORY] >= 0) & (self._replicas.sampled_at[own[keep]] < now)]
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

        around = (
            np.broadcast_to(np.asarray(each, float), used.shape)[keep]
            for each in (requests, written, node_load)
        )
        short = suffering.squeezed(used[keep], *around, hot=self.ledger.hot)
        for sample, resource in np.argwhere(
            self._replicas.squeeze(own, short, seconds) >= self._spans.lasting
        ).tolist():
            self.suffered(workloads[keep[sample]], RESOURCES[resource], "saturation", now)

    def ran_out_of_memory(self, workload: str, container: str, *, held: float, now: float) -> None:
        """An OOM kill or a memory eviction, when it requested or used `held` bytes."""
        table, row = self._containers, self._claim(workload, container)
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
            holds[resource] = suffering.renewed(holds.get(resource), resource, cause, now, self.learn_for)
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
        stored.recall(self._containers, self._claim(workload, container), *series)

    def review(self, now: float, workloads: Sequence[str] | None = None) -> list[str]:
        """Renews the needs, and returns the workloads whose needs changed."""
        table = self._containers
        names = [name for name in (table.of if workloads is None else workloads) if table.of.get(name)]
        if not names:
            return []
        known, counts = [self._known[name] for name in names], [len(table.of[name]) for name in names]
        rows = np.fromiter((row for name in names for row in table.of[name].values()), np.intp)
        owner, starts = np.repeat(np.arange(len(names)), counts), np.cumsum([0, *counts[:-1]])
        kinds = np.array([each.kind for each in known])[owner]
        table.settle(rows, spans=self._spans)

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
        recommend.renew_forecasts(table, rows, self.forecast, now, every=self._spans.forecast)
        recent = table.recent[rows, 0] + 1e-6
        startup = profiles.startup[profile][owner] * recent / np.add.reduceat(recent, starts)[owner]
        before, advised = (
            table.advised[rows],
            recommend.advise(table, rows, startup, self.margins, self.ledger.hot, now),
        )
        advised = np.where(stale[owner, None], np.maximum(advised, before), advised)
        moved = self._review_replicas(rows, advised, np.isin(kinds, ("stateful", "daemon")), now)
        moved |= (advised != before).any(1) | (table.learned[rows] != (observed >= self.learn_for))
        table.advised[rows], table.learned[rows], table.reviewed_at[rows] = (
            advised,
            observed >= self.learn_for,
            now,
        )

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
            past_first_week = seconds >= FIRST_WEEK * self.learn_for
            if resized or each.has_news or (state, past_first_week) != (each.state, each.past_first_week):
                each.state, each.past_first_week, each.has_news = state, past_first_week, False
                each.changed_at = now if resized else each.changed_at
                changed.append(name)
        left = (table.sampled_at[rows] > 0) & (table.sampled_at[rows] < latest[owner] - REMEMBER)
        for row, index in zip(rows[left].tolist(), owner[left].tolist(), strict=True):
            self._drop(names[index], table.key[row].rpartition(" ")[2])
        return changed

    def _review_replicas(
        self, rows: Indices, advised: Floats, named: NDArray[np.bool_], now: float
    ) -> NDArray[np.bool_]:
        """Fills in `busiest_cpu`, and returns for each container whether a replica's own needs changed."""
        table, replicas, hot = self._containers, self._replicas, self.ledger.hot
        listed = [replicas.of.get(row, {}) for row in rows.tolist()]
        own = np.fromiter((row for each in listed for row in each.values()), np.intp)
        at = np.repeat(np.arange(len(rows)), [len(each) for each in listed])
        silence = table.sampled_at[rows][at] - replicas.sampled_at[own]
        gone = silence > np.where(named[at], REMEMBER, self.ledger.max_sample_age)

        # A replica that outlives its pod is compared over days, and any other over hours.
        horizon = self.learn_for * np.where(named[at], 1, 1 / 12)
        heard = (replicas.sampled_at[own] > table.reviewed_at[rows][at]) & (replicas.observed[own] > 0)
        elapsed = np.minimum(now - table.reviewed_at[rows][at], replicas.observed[own])
        gain = heard * np.minimum(elapsed / np.clip(replicas.observed[own], 1e-3, horizon), 1)
        both = np.column_stack((replicas.recent[own, 0], table.recent[rows, 0][at]))
        replicas.compared[own] += gain[:, None] * (both - replicas.compared[own])
        known = replicas.observed[own] >= horizon
        factor = recommend.own_factors(replicas, own, advised[at, _CPU], known)
        factor = np.where(heard, factor, replicas.factor[own]) * ~gone
        memory = (
            recommend.own_memory(replicas, own, advised[at, _MEMORY], known & named[at], hot) * ~gone[:, None]
        )
        moves = (factor != replicas.factor[own]) | (memory != replicas.memory[own]).any(1)
        replicas.factor[own], replicas.memory[own] = factor, memory

        busiest = np.zeros(len(rows))
        np.maximum.at(busiest, at, factor * (factor > recommend.DIFFERS))
        advised[:, _BUSIEST] = (busiest * advised[:, _CPU]).round(3)
        # A brief peak is the workload's own once half of its replicas have had one.
        spiked = np.bincount(at, memory[:, 1] > 0, len(rows))
        for index in np.flatnonzero(2 * spiked >= np.maximum(np.bincount(at, ~gone, len(rows)), 1)).tolist():
            today = np.sort(replicas.peaks[own[(at == index) & ~gone], BRIEF, 0])
            table.peaks[rows[index], BRIEF, 0] = max(
                table.peaks[rows[index], BRIEF, 0], today[len(today) // 2]
            )
        for index in np.unique(at[gone]).tolist():
            for name, ended in zip(list(listed[index]), gone[at == index].tolist(), strict=True):
                if ended:
                    replicas.drop(int(rows[index]), name)
        return np.bincount(at, moves, len(rows)) > 0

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
        return Needs(
            state=known.state,
            observed_seconds=float(self._observed(indices, known.kind == "job").max()),
            containers=shared,
            replicas=self._own_needs(rows, shared),
            suffering=known.suffering,
            changed_at=known.changed_at,
        )

    def _own_needs(self, rows: dict[str, int], shared: dict[str, Need]) -> dict[str, dict[str, Need]]:
        replicas, found = self._replicas, dict[str, dict[str, Need]]()
        for container, row in rows.items():
            need = shared[container]
            for name, own in replicas.of.get(row, {}).items():
                factor, lasting, brief = (
                    replicas.factor.item(own),
                    replicas.memory.item(own, 0),
                    replicas.memory.item(own, 1),
                )
                if factor or lasting or brief:
                    found.setdefault(name, {})[container] = replace(
                        need,
                        cpu=rounded_up(round(need.cpu * (factor or 1), 4), CPU),
                        peak_cpu=rounded_up(round(need.peak_cpu * (factor or 1), 4), CPU),
                        memory=lasting * GIB or need.memory,
                        brief_memory=max(brief * GIB, 0 if lasting else need.brief_memory),
                    )
        if len(found) <= MAX_REPLICAS_LISTED:
            return found
        busiest = sorted(
            found, key=lambda name: -sum(need.cpu - shared[each].cpu for each, need in found[name].items())
        )
        return {name: found[name] for name in busiest[:MAX_REPLICAS_LISTED]}

    def week(self, workload: str, now: float) -> dict[str, Week]:
        """By container."""
        return {
            name: week_of(self._containers, row, self.forecast, now)
            for name, row in self._containers.of.get(workload, {}).items()
        }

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
            stored.restore(self._containers, self._replicas, row, container)
        known = self._known[workload]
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

    def _claim(self, workload: str, container: str) -> int:
        table = self._containers
        rows = table.of.get(workload, {})
        if (row := rows.get(container)) is not None:
            return row
        if len(rows) >= MAX_CONTAINERS:
            self._drop(workload, min(rows, key=lambda name: table.sampled_at[rows[name]]))
        self._known.setdefault(workload, _Known())
        return table.claim(workload, container)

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
        return np.maximum(table.observed[rows], (table.sampled_at[rows] - table.first_at[rows]) * repeated)
