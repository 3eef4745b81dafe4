"""The load ledger: each node's expected load, kept up to date by events.

A node's load is the sum of its pods' footprints, plus whatever its own sample shows beyond the pods that
were running when it was taken. So a pod counts from the moment it is scored until the moment it ends, once.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plimsoll_policy.load import exporting
from plimsoll_policy.load.drains import Drains
from plimsoll_policy.load.forecast import FOOTPRINT, PRESENT, REQUEST
from plimsoll_policy.load.forecast_model import Forecast, load_forecast
from plimsoll_policy.load.history import HOUR
from plimsoll_policy.load.node_samples import Departure, departed_load, shown_load
from plimsoll_policy.load.nodes import (
    BACKGROUND_DOUBT,
    CAPACITY,
    LEAVING,
    PER_SLOT,
    SLI_EXCESS,
    STARTING,
    Nodes,
    Summary,
)
from plimsoll_policy.load.pods import Pods, declared_by
from plimsoll_policy.load.records import CPU, GIB, HOT, MAX_POD_LOAD, PAIR, UNITS, Floats, Indices, Node, Pod
from plimsoll_policy.load.rows import grouped
from plimsoll_policy.load.slices import Slices, at_once
from plimsoll_policy.load.starts import LONGEST_START

_MOST_RENEWED, _RENEWED_A_SLICE = 2000, 250  # pods without samples, in one call of `expire`
_MOST_LAPSED, _LAPSED_A_SLICE = 500, 50  # and reservations
MAX_DEPARTURES = 4096
MAX_NODE_LOAD = 1.5  # times allocatable: a sample covers the whole machine, but is not believed past this


class Ledger:
    """Not thread-safe. Events may repeat, and may name nodes and pods that it has not been told of."""

    def __init__(
        self,
        *,
        max_sample_age: float = 180.0,
        reservation_seconds: float = 30.0,
        hot: ArrayLike = HOT,
        forecast: Forecast | None = None,
    ) -> None:
        """`hot` is the share of a node's CPU, and of its memory, above which it is hot."""
        self.hot: Floats = np.array(hot, float)
        if self.hot.shape != (PAIR,) or not ((self.hot > 0) & (self.hot <= 1)).all():
            raise ValueError(f"the hot line needs shares of CPU and memory above 0 and at most 1: {self.hot}")
        self.hot_column = self.hot.astype(np.float32)[:, None]  # to compare with features
        self.max_sample_age, self.reservation_seconds = max_sample_age, reservation_seconds
        self.forecast = forecast or load_forecast()
        self.nodes, self.pods = Nodes(), Pods(self.forecast)
        self.drains = Drains(self.nodes, self.pods)
        self.bad_samples = 0  # so far: incomplete, negative or implausibly large
        self.reserved: OrderedDict[str, float] = OrderedDict()  # uid -> when it lapses
        self._departures: deque[Departure] = deque(maxlen=MAX_DEPARTURES)
        self._arrived_cores, self._arrived_at = 0.0, -math.inf
        self._summary: Summary | None = None
        self._moves = 0

    def node_seen(self, node: Node) -> None:
        if not (1e-3 <= node.cpu < 1e12 and 1e3 <= node.memory < 1e21):
            self.node_gone(node.name)  # it has not reported its size yet
            return
        nodes = self.nodes
        row = nodes.claim(node.name)
        zone, capacity = nodes.zones.setdefault(node.zone, len(nodes.zones)), [node.cpu, node.memory / GIB]
        if not nodes.known[row] or nodes.zone[row] != zone or nodes.table[row, CAPACITY].tolist() != capacity:
            nodes.known[row], nodes.zone[row], nodes.known_row[node.name] = True, zone, row
            nodes.set_size(row, capacity)
            self.drains.node_came()
            self._summary = None
        nodes.table[row, PER_SLOT] = 1 / node.slots if node.slots >= 1 else 0
        if nodes.table[row, LEAVING] != node.leaving:
            nodes.table[row, LEAVING], self._summary = node.leaving, None
            (self.drains.began if node.leaving else self.drains.called_off)(node.name)

    def node_gone(self, name: str) -> None:
        if (row := self.nodes.row.get(name)) is not None:
            self.nodes.known[row], self._summary = False, None
            self.nodes.known_row.pop(name, None)
            self.drains.node_gone(name)
            self._forget_samples(np.array([row]))
            self.nodes.release_if_unused(name)

    def pod_scored(self, pod: Pod, node: str, now: float) -> None:
        """Reserves room on the likely winner, until the binding is seen or the reservation lapses."""
        if pod.uid in self.pods.row and pod.uid not in self.reserved:
            return
        self._remove(pod.uid)
        self._add(pod, node, now)
        self.reserved[pod.uid] = now + self.reservation_seconds

    def pod_bound(self, pod: Pod, node: str, now: float) -> str | None:
        """Also takes a resized pod. Returns the node that was reserved for it, if any."""
        pods, row = self.pods, self.pods.row.get(pod.uid, -1)
        was_on = self.nodes.key[pods.node.item(row)] if row >= 0 else None
        reserved = was_on if self.reserved.pop(pod.uid, None) is not None else None
        if reserved or was_on is None:
            self.drains.replaced(pod, node)
        times = math.inf, math.inf
        if was_on == node:
            if pods.declared[row] == declared_by(pod):
                return reserved
            if pods.declared[row][:2] == (pod.workload, pod.revision) and pods.observed[row]:
                # What it really uses is known, and a resize does not change that.
                self.nodes.table[self.nodes.row[node], REQUEST] += pods.resize(pod)
                return reserved
            times = pods.started_at[row], pods.ready_at[row]
        self._remove(pod.uid)
        row = self._add(pod, node, now)
        self.pods.started_at[row] = times[0]
        if times[1] < math.inf:
            self.pod_ready(pod.uid, times[1])
        return reserved

    def pod_started(self, uid: str, time: float, *, ready: bool = True) -> None:
        """`time` is when its main containers began to run. Until then, its samples are ignored.

        Unless it is `ready` at once, it carries start-up load until `pod_ready`.
        """
        if ready:
            self.pod_ready(uid, time)
        row = self.pods.row.get(uid)
        if row is None or self.pods.started_at[row] < math.inf:
            return
        self.pods.started_at[row] = time
        if self._sample_shows(row):  # we heard of it late
            self.nodes.shift_background(self.pods.node[[row]], -self.pods.present[[row]])
        if time >= self._arrived_at - HOUR:  # pods that are found already running are not arrivals
            latest = max(time, self._arrived_at)
            self._arrived_cores *= math.exp((self._arrived_at - latest) / HOUR)
            cores = float(self.pods.present[row, CPU])
            self._arrived_cores += cores * math.exp((time - latest) / HOUR)
            self._arrived_at = latest

    def pod_ready(self, uid: str, time: float) -> None:
        """Only the first time counts."""
        row = self.pods.row.get(uid)
        if row is not None and self.pods.ready_at[row] == math.inf:
            self.pods.ready_at[row] = time
            if startup := self.pods.startup.item(row):
                self.nodes.table[self.pods.node.item(row), STARTING] -= startup
                self.pods.startup[row] = 0

    def pod_gone(self, uid: str, now: float) -> None:
        """It finished or was deleted."""
        pods = self.pods
        row = pods.row.get(uid)
        if row is None:
            return
        self.drains.pod_gone(uid, now)
        if (started_at := float(pods.started_at[row])) < math.inf:
            if pods.observed[row]:  # a guess could wipe out load that is still there
                load = pods.present[row].tolist()
                self._departures.append((now, int(pods.node[row]), started_at, *load))
            if pods.finite[row]:
                pods.profiles.record_life(pods.profile[row], now - started_at)
        self._remove(uid)

    def pods_sampled(
        self, uids: Sequence[str], usage: ArrayLike, time: ArrayLike, window: ArrayLike, now: float
    ) -> None:
        """`usage` is (pods, 2): cores and bytes over the `window` seconds up to `time`, NaN if missing.

        `time` and `window` are one number, or one for each pod.
        """
        at_once(self.pods_sampled_in_slices(uids, usage, time, window, now))

    def pods_sampled_in_slices(
        self, uids: Sequence[str], usage: ArrayLike, time: ArrayLike, window: ArrayLike, now: float
    ) -> Slices[None]:
        """The slices grow with the samples, so a server should pass a few hundred at most."""
        pods = self.pods
        if len(rows := self.learn_from_pods(uids, usage, time, window, now)):
            yield from pods.renew_forecasts(now)
            yield
            self._renew(rows[pods.live[rows] & (pods.observed[rows] > 0)], now, measured=True)

    def learn_from_pods(
        self, uids: Sequence[str], usage: ArrayLike, time: ArrayLike, window: ArrayLike, now: float
    ) -> Indices:
        """The half of `pods_sampled` that profiles need: no node's load is renewed. Returns the rows used."""
        pods = self.pods
        rows, used, end, length = self._screen(pods.find(uids), usage, time, window, now)
        new = (end > pods.sampled_at[rows]) & (pods.started_at[rows] <= end - length)
        if not new.all():
            rows, used, end, length = rows[new], used[new], end[new], length[new]
        if not pods.settled[rows].all():
            counted = np.maximum(pods.start_peak[rows], pods.present[rows, CPU])
            unready = pods.watch_starts(rows, used[:, CPU], end, length)
            # The node's own sample shows this much of their start-up load from now on.
            self._lower_startup(rows[unready], (used[:, CPU] - counted)[unready])
            pods.sampled_at[rows[unready]] = end[unready]
            rows, used, end, length = rows[~unready], used[~unready], end[~unready], length[~unready]
        if len(rows):
            pods.observe(rows, used, end, length)
        return rows

    def nodes_sampled(
        self, names: Sequence[str], usage: ArrayLike, time: ArrayLike, window: ArrayLike, now: float
    ) -> None:
        """As `pods_sampled`, and in either order with it."""
        self.learn_from_nodes(names, usage, time, window, now)
        self._summary = None

    def learn_from_nodes(
        self, names: Sequence[str], usage: ArrayLike, time: ArrayLike, window: ArrayLike, now: float
    ) -> None:
        """`nodes_sampled` for a server, which passes a few nodes at a time and then calls `renew_summary`."""
        nodes = self.nodes
        rows, used, end, length = self._screen(nodes.find_known(names), usage, time, window, now)
        new = end > nodes.sampled_at[rows]
        rows, used, end, length = rows[new], used[new], end[new], length[new]
        ceiling = MAX_NODE_LOAD * nodes.table[rows, CAPACITY]
        self.bad_samples += int((used > ceiling).any(1).sum())
        nodes.measured[rows], nodes.sampled_at[rows], nodes.window_start[rows] = True, end, end - length
        nodes.sample[rows] = used

        explained, guessed = shown_load(nodes, self.pods, rows)
        departed = departed_load(nodes, self._departures, rows)
        nodes.remaining[rows] = np.maximum(np.minimum(used, ceiling) - departed, 0)
        background = nodes.remaining[rows] - explained
        nodes.shift_background(rows, background - nodes.background[rows])
        # Pods without samples of their own cannot be far off if the whole node uses little.
        ratio = np.minimum(nodes.remaining[rows] / np.maximum(explained, 1e-9), 1)
        nodes.settle_doubt(rows, BACKGROUND_DOUBT * np.maximum(background, 0) ** 2 - guessed * (1 - ratio**2))

    def workload_recalled(self, workload: str, usage: ArrayLike, time: ArrayLike) -> None:
        """Warms a profile from the history of an average replica: `usage` is (samples, 2), oldest first."""
        used = np.asarray(usage, float).reshape(-1, PAIR) / UNITS
        sound = ((used >= 0) & (used < MAX_POD_LOAD)).all(1)
        times, first = np.unique(np.asarray(time, float)[sound], return_index=True)
        if len(times) > 1:
            self.pods.recall(workload, used[sound][first], times)

    def export_profile(self, workload: str) -> dict[str, Any] | None:
        """Under 3 kB of JSON, or None if nothing is known of the workload."""
        return exporting.export(self.pods.profiles, workload)

    def restore_profile(self, workload: str, exported: Mapping[str, Any]) -> None:
        """Does nothing if the ledger has observed the workload for longer. ValueError if it is malformed."""
        exporting.restore(self.pods.profiles, workload, exported)
        self.pods.newcomers.forget()

    def slis_sampled(self, names: Sequence[str], ratios: ArrayLike, now: float) -> None:
        """For each node, the worst of its optional SLIs over that SLI's objective: above 1 is a violation."""
        rows, worst = self.nodes.find_known(names), np.asarray(ratios, float)
        usable = (rows >= 0) & ~np.isnan(worst)
        self.nodes.table[rows[usable], SLI_EXCESS] = np.clip(worst[usable] - 1, 0, 1)
        self.nodes.sli_at[rows[usable]], self._summary = now, None

    def expire(self, now: float) -> None:
        """Drops lapsed reservations and stale samples, and renews forecasts. Call it about once a second."""
        at_once(self.expire_in_slices(now))

    def expire_in_slices(self, now: float) -> Slices[None]:
        nodes, pods, oldest = self.nodes, self.pods, now - self.max_sample_age
        for count in range(1, _MOST_LAPSED + 1):
            uid = next(iter(self.reserved), None)
            if uid is None or self.reserved[uid] > now:
                break
            self._remove(uid)
            if count % _LAPSED_A_SLICE == 0:
                yield
        stale = np.flatnonzero(nodes.measured[: nodes.end] & (nodes.sampled_at[: nodes.end] < oldest))
        if len(stale):
            self._forget_samples(stale)
        nodes.table[np.flatnonzero(nodes.sli_at[: nodes.end] < oldest), SLI_EXCESS] = 0
        self.drains.expire(now)
        yield from pods.renew_forecasts(now)
        yield
        silent = np.flatnonzero(pods.live[: pods.end] & (pods.estimated_at[: pods.end] < oldest))
        for start in range(0, min(len(silent), _MOST_RENEWED), _RENEWED_A_SLICE):
            rows = silent[start : start + _RENEWED_A_SLICE]
            self._renew(rows[pods.live[rows] & (pods.estimated_at[rows] < oldest)], now, measured=False)
            yield
        starting = np.flatnonzero(pods.live[: pods.end] & (pods.startup[: pods.end] > 0))
        started_at = pods.started_at[starting]
        since = np.where(started_at < math.inf, started_at, pods.placed_at[starting])
        self._lower_startup(starting[since < now - LONGEST_START], np.inf)
        while self._departures and self._departures[0][0] < oldest:
            self._departures.popleft()
        yield
        self.renew_summary(now)

    def renew_summary(self, now: float) -> None:
        """So that the next decision need not."""
        self._summary = None
        self.summary(now)

    def summary(self, now: float) -> Summary:
        # It reads every node, so a larger cluster, which one pod changes less, renews it less often.
        if self._summary is None or self._moves > 32 + self.nodes.end // 8:
            arriving = self._arrived_cores * math.exp(min(self._arrived_at - now, 0) / HOUR)
            self._summary, self._moves = self.nodes.summarise(arriving), 0
        return self._summary

    def withdraw(self, uid: str) -> None:
        """Drops the pod's reservation, if it has one."""
        if uid in self.reserved:
            self._remove(uid)

    def unload(self, row: int) -> None:
        """Takes a pod's load off its node."""
        node = int(self.pods.node[row])
        if self._sample_shows(row):
            self.nodes.discount(node, self.pods.present[row])
        self.nodes.table[node, FOOTPRINT] -= self.pods.footprints(row)
        if startup := self.pods.startup.item(row):
            self.nodes.table[node, STARTING] -= startup

    def _add(self, pod: Pod, name: str, now: float) -> int:
        node = self.nodes.claim(name)
        row = self.pods.place(pod, node, now)
        self.nodes.table[node, FOOTPRINT] += self.pods.footprints(row)
        self.nodes.table[node, STARTING] += self.pods.startup.item(row)
        self._moves += 1
        return row

    def _remove(self, uid: str) -> None:
        row = self.pods.row.get(uid)
        if row is None:
            return
        self.unload(row)
        self.reserved.pop(uid, None)
        self.pods.take_away(uid)
        self.nodes.release_if_unused(self.nodes.key[self.pods.node[row]])
        self._moves += 1

    def _lower_startup(self, rows: Indices, cores: Floats | float) -> None:
        before = self.pods.startup[rows].astype(float)
        self.pods.startup[rows] -= np.clip(cores, 0, before)
        np.add.at(self.nodes.table[:, STARTING], self.pods.node[rows], self.pods.startup[rows] - before)

    def _sample_shows(self, rows: int | Indices) -> NDArray[np.bool_]:
        """Whether each pod ran throughout its node's latest sample."""
        host = self.pods.node[rows]
        running = self.pods.started_at[rows] <= self.nodes.window_start[host]
        shown: NDArray[np.bool_] = running & self.nodes.measured[host]
        return shown

    def _renew(self, rows: Indices, now: float, *, measured: bool) -> None:
        if not len(rows):
            return
        # In order of node from the start, because the changes are too large to copy into order afterwards.
        order, touched, starts = grouped(self.pods.node[rows])
        nodes, rows = self.nodes, rows[order]
        change = self.pods.estimate(rows, now, measured=measured)
        nodes.table[touched, FOOTPRINT] += np.add.reduceat(change, starts)
        # Learning more about a pod that the node's sample covers does not change the node's present load.
        shown = change[:, PRESENT] * self._sample_shows(rows)[:, None]
        nodes.shift_background(touched, -np.add.reduceat(shown, starts))

    def _forget_samples(self, rows: Indices) -> None:
        self.nodes.shift_background(rows, -self.nodes.background[rows])
        self.nodes.settle_doubt(rows, np.zeros((len(rows), PAIR)))
        self.nodes.measured[rows] = False

    def _screen(
        self, rows: Indices, usage: ArrayLike, time: ArrayLike, window: ArrayLike, now: float
    ) -> tuple[Indices, Floats, Floats, Floats]:
        """Keeps one sound, fresh sample for each known row."""
        used = np.asarray(usage, float).reshape(len(rows), PAIR) / UNITS
        end, length = (np.full(len(rows), seconds, float) for seconds in (time, window))
        sound = ((used >= 0) & (used < MAX_POD_LOAD)).all(1) & np.isfinite(end + length) & (length >= 0)
        self.bad_samples += int((~sound).sum())
        keep = np.flatnonzero(sound & (rows >= 0) & (end >= now - self.max_sample_age))
        keep = keep[np.unique(rows[keep], return_index=True)[1]]
        # A clock that runs ahead must not make a sample look fresh for ever, or hide the later ones.
        return rows[keep], used.take(keep, 0), np.minimum(end[keep], now), length[keep]
