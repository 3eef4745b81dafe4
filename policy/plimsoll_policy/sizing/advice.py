"""Turns the ledger's forecast and each container's memory peak into requests that hold still."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.profiles import DAY, HOUR
from plimsoll_policy.load.records import CPU, MEMORY, PAIR, Floats, Indices
from plimsoll_policy.sizing.containers import Containers
from plimsoll_policy.sizing.fitting import MIB, SMALLEST, Size
from plimsoll_policy.sizing.margins import Margins, coming_cores, far_apart, load_margins

FORMAT_VERSION = 1
State = Literal["learning", "stale", "ready"]

MEMORY_HEADROOM = 1.02  # so that a slow climb is not a change with every sample
YOUTH_MARGIN, YOUTH = 0.2, 3 * HOUR  # more memory until the daily peak has had a chance to show
KILL_RAISE, LEAST_KILL_RAISE = 1.25, 100 * MIB
STARTING_SHARE = 0.25  # of the replicas start at once in a default rollout
FORGET_AFTER = 3 * DAY  # a container that its workload's pods no longer have
_LEAST_USE = 0.001  # cores: an idle container shows as this, because 0 means that it was not measured
_GRAIN = np.array([0.005, MIB])


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    state: State  # only "ready" advice may lower a request, and "learning" advice is only for show
    observed_seconds: float
    sizes: dict[str, Size]  # by container
    used: dict[str, Size]  # mean CPU and peak memory
    changed_at: float


class Advisor:
    def __init__(
        self, ledger: Ledger, *, learn_for: float = 2 * HOUR, margins: Margins | None = None
    ) -> None:
        self.ledger, self.learn_for, self.margins = ledger, learn_for, margins or load_margins()
        self._containers = Containers(longest_gap=ledger.max_sample_age)
        self._reviewed: dict[str, tuple[State, float]] = {}  # and when its sizes last changed

    def containers_sampled(
        self, workloads: Sequence[str], containers: Sequence[str], usage: ArrayLike, now: float
    ) -> None:
        """`usage` has cores and bytes for each container of each pod, and NaN where they are missing."""
        self._containers.observe(workloads, containers, np.asarray(usage, float).reshape(-1, PAIR), now)

    def ran_out_of_memory(self, workload: str, container: str, *, held: float, now: float) -> None:
        """An OOM kill or a memory eviction, when it requested or used `held` bytes."""
        table = self._containers
        row = table.claim(workload, container)
        held = max(held, table.peak[row])
        table.killed[row] = max(table.killed[row], held * KILL_RAISE, held + LEAST_KILL_RAISE)

    def review(self, now: float, workloads: Sequence[str] | None = None) -> list[str]:
        """Renews the advice, and returns the workloads whose sizes or state changed."""
        table = self._containers
        names = [name for name in (table.of if workloads is None else workloads) if table.of.get(name)]
        if not names:
            return []
        counts = [len(table.of[name]) for name in names]
        rows = np.fromiter((row for name in names for row in table.of[name].values()), np.intp)
        owner, starts = np.repeat(np.arange(len(names)), counts), np.cumsum([0, *counts[:-1]])
        profiles = self.ledger.pods.profiles
        profile = profiles.find(names)

        latest = np.maximum.reduceat(table.sampled_at[rows], starts)
        # A workload without pods has no usage to miss: a job's next run is sized by its last.
        table.idle_at[rows[profiles.pods[profile][owner] == 0]] = now
        heard = np.maximum(latest, np.minimum(table.idle_at[rows[starts]], table.latest))
        stale = now - heard > self.ledger.max_sample_age
        stale |= profiles.observed[profile] == 0
        learned = np.maximum.reduceat(table.observed[rows], starts) >= self.learn_for

        present = table.sampled_at[rows] >= latest[owner] - HOUR  # the others left with a rollout
        weight = (table.cpu[rows] + 1e-6) * present
        part = weight / np.add.reduceat(weight, starts)[owner]
        mean, spread = (each[owner] * part for each in coming_cores(profiles, profile, now))
        steady = self.margins.cores(mean, spread, self.ledger.hot[CPU])
        starting = mean + STARTING_SHARE * profiles.startup[profile][owner] * part
        wanted = np.column_stack((np.maximum(steady, starting), self._bytes(rows)))
        wanted = np.maximum(np.ceil(wanted / _GRAIN - 1e-6) * _GRAIN, SMALLEST).round(3)

        advised = table.advised[rows]
        moves = far_apart(advised, wanted)
        moves[:, CPU] = self.margins.outdated(advised[:, CPU], wanted[:, CPU], spread)
        moves[:, MEMORY] |= np.maximum(table.peak[rows], table.killed[rows]) > advised[:, MEMORY]
        moves &= (wanted > advised) | (present & ~stale[owner])[:, None]
        moves[:, CPU] &= ~stale[owner] | (advised[:, CPU] == 0)
        table.advised[rows] = np.where(moves, wanted, advised)

        changed = []
        moved = np.logical_or.reduceat(moves.any(1), starts)
        for name, resized, known, silent in zip(
            names, moved.tolist(), learned.tolist(), stale.tolist(), strict=True
        ):
            state: State = "learning" if not known else "stale" if silent else "ready"
            before, changed_at = self._reviewed.get(name, (None, now))
            if resized or state != before:
                self._reviewed[name] = state, now if resized else changed_at
                changed.append(name)
        left = (table.sampled_at[rows] > 0) & (table.sampled_at[rows] < latest[owner] - FORGET_AFTER)
        for row, index in zip(rows[left].tolist(), owner[left].tolist(), strict=True):
            table.drop(names[index], table.key[row].rpartition(" ")[2])
        return changed

    def _bytes(self, rows: Indices) -> Floats:
        table = self._containers
        margin = MEMORY_HEADROOM + YOUTH_MARGIN * np.exp(-table.observed[rows] / YOUTH)
        return np.maximum(table.peak[rows] * margin, table.killed[rows])

    def advice(self, workload: str) -> Advice | None:
        """None until the workload has been sampled and reviewed."""
        table = self._containers
        if workload not in self._reviewed:
            return None
        (state, changed_at), rows = self._reviewed[workload], table.of[workload]
        observed = max(table.observed[row] for row in rows.values())
        # A container that a rollout has just added must be learned first, like any other.
        enough = self.learn_for if state != "learning" else 0
        return Advice(
            state=state,
            observed_seconds=float(observed),
            sizes={
                name: Size(*table.advised[row].tolist())
                for name, row in rows.items()
                if table.observed[row] >= enough and table.advised[row].all()
            },
            used={name: self._used(row) for name, row in rows.items()},
            changed_at=changed_at,
        )

    def _used(self, row: int) -> Size:
        table = self._containers
        cores = max(table.cpu.item(row), _LEAST_USE) if table.sampled_at[row] else 0.0
        return Size(cores, table.peak.item(row))

    def workloads(self) -> list[str]:
        return list(self._containers.of)

    def forget(self, workload: str) -> None:
        self._containers.forget(workload)
        self._reviewed.pop(workload, None)

    def export(self, workload: str) -> dict[str, Any]:
        _, changed_at = self._reviewed.get(workload, (None, 0.0))
        return {
            "version": FORMAT_VERSION,
            "changedAt": changed_at,
            "containers": self._containers.export(workload),
        }

    def restore(self, workload: str, stored: dict[str, Any]) -> None:
        """The advice comes back as it was, but stale until a review finds fresh samples."""
        try:
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(
                    f"it has version {stored['version']}, and this release reads {FORMAT_VERSION}"
                )
            changed_at = float(stored["changedAt"])
            self._containers.restore(workload, stored["containers"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the stored sizes of {workload} cannot be read: {error}") from error
        if rows := self._containers.of.get(workload):
            learned = self._containers.observed[list(rows.values())].max() >= self.learn_for
            self._reviewed[workload] = "stale" if learned else "learning", changed_at
