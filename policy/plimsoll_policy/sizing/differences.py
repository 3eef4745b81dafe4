"""Finds the replicas that differ from their workload, and what each of them needs."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.records import CPU, GIB, Floats, Indices
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.capping import rounded_up
from plimsoll_policy.sizing.containers import ADVISED, BRIEF, REMEMBER, Containers
from plimsoll_policy.sizing.needs import Need
from plimsoll_policy.sizing.recommend import (
    CPU_GRAIN,
    MEMORY_GRAIN,
    OVER_PRESENT,
    PEAK_STEP,
    in_steps,
    memory_for,
)
from plimsoll_policy.sizing.replicas import Replicas

NAMED = ("stateful", "daemon")  # the kinds of workload whose replicas outlive their pods
DIFFERS = 1.25  # a replica this far from the others, either way, is sized by itself
_NEARLY_ALL = 0.95
_CPU, _MEMORY, _BUSIEST = map(ADVISED.index, ("cpu", "memory", "busiest_cpu"))


def review(
    table: Containers,
    replicas: Replicas,
    rows: Indices,
    advised: Floats,
    *,
    named: NDArray[np.bool_],
    ledger: Ledger,
    learn_for: float,
    surge: float,
    now: float,
    interval: float,
) -> NDArray[np.bool_]:
    """Fills in `busiest_cpu`, and returns for each container whether a replica's own needs changed."""
    listed = [replicas.of(row) for row in rows.tolist()]
    own = np.fromiter((row for each in listed for row in each.values()), np.intp)
    at = np.repeat(np.arange(len(rows)), [len(each) for each in listed])  # each replica's place in `rows`
    container, named, observed = rows[at], named[at], replicas.observed[own]
    gone = table.sampled_at[container] - replicas.sampled_at[own] > np.where(
        named, REMEMBER, ledger.max_sample_age
    )

    # 1. CPU. A replica that outlives its pod is compared over a day, and any other over two hours.
    horizon = learn_for * np.where(named, 1, 1 / 12)
    heard = (replicas.sampled_at[own] > table.reviewed_at[container]) & (observed > 0)
    # A sample stands for the whole `interval` since the last, however many reviews came between them.
    elapsed = np.minimum(np.maximum(now - table.reviewed_at[container], interval), observed)
    gain = heard * np.minimum(elapsed / np.clip(observed, 1e-3, horizon), 1)
    both = np.column_stack((replicas.recent[own, 0], table.recent[container, 0]))
    replicas.compared[own] += gain[:, None] * (both - replicas.compared[own])
    factor = _factors(replicas, own, advised[at, _CPU], known=observed >= horizon, named=named, surge=surge)
    factor = np.where(heard, factor, replicas.factor[own]) * ~gone
    busiest = np.zeros(len(rows))
    np.maximum.at(busiest, at, factor * (factor > DIFFERS))
    advised[:, _BUSIEST] = (busiest * advised[:, _CPU]).round(3)

    # 2. Memory. To get less than the others, a replica must have lived through their peaks.
    apart = named & (
        observed >= np.clip(_NEARLY_ALL * table.observed[container], min(learn_for, REMEMBER), REMEMBER)
    )
    memory = _memory(replicas, own, advised[at, _MEMORY], apart, ledger.hot) * ~gone[:, None]
    # A brief peak is the workload's own once half of its replicas have had one.
    spiked = np.bincount(at, memory[:, 1] > 0, len(rows))
    for index in np.flatnonzero(2 * spiked >= np.maximum(np.bincount(at, ~gone, len(rows)), 1)).tolist():
        today = np.sort(replicas.peaks[own[(at == index) & ~gone], BRIEF, 0])
        table.peaks[rows[index], BRIEF, 0] = max(table.peaks[rows[index], BRIEF, 0], today[len(today) // 2])

    # 3. Keep what changed, and forget the replicas that are gone.
    moves = (factor != replicas.factor[own]) | (memory != replicas.memory[own]).any(1)
    replicas.factor[own], replicas.memory[own] = factor, memory
    for index in np.unique(at[gone]).tolist():
        for name, ended in zip(listed[index], gone[at == index].tolist(), strict=True):
            if ended:
                replicas.drop(int(rows[index]), name)
    return np.bincount(at, moves, len(rows)) > 0


def own_needs(
    replicas: Replicas, rows: dict[str, int], shared: dict[str, Need], *, named: bool
) -> dict[str, dict[str, Need]]:
    """By replica and container, the busiest first."""
    found: dict[str, dict[str, Need]] = {}
    for container, row in rows.items():
        need = shared[container]
        for name, own in replicas.of(row).items():
            factor, (lasting, brief) = replicas.factor.item(own), replicas.memory[own].tolist()
            if factor or lasting or brief:
                more_at_peak = max(factor - 1, 0) * (need.peak_cpu if named else need.cpu)
                found.setdefault(name, {})[container] = replace(
                    need,
                    cpu=rounded_up(round(need.cpu * (factor or 1), 4), CPU),
                    peak_cpu=rounded_up(round(need.peak_cpu + more_at_peak, 4), CPU),
                    memory=lasting * GIB or need.memory,
                    brief_memory=max(brief * GIB, 0 if lasting else need.brief_memory),
                )
    extra = {
        name: sum(need.cpu - shared[each].cpu for each, need in own.items()) for name, own in found.items()
    }
    return {name: found[name] for name in sorted(found, key=lambda name: -extra[name])}


def _factors(
    replicas: Replicas,
    rows: Indices,
    advised: Floats,
    *,
    known: NDArray[np.bool_],
    named: NDArray[np.bool_],
    surge: float,
) -> Floats:
    """Each replica's CPU over its workload's `advised`, or 0 if alike. Only a `known` one may get less."""
    held, advised = replicas.factor[rows], np.maximum(advised, CPU_GRAIN)
    held = np.where(held > 0, held, 1)
    present, sustained = replicas.recent[rows].T / advised
    own, others = replicas.compared[rows].T
    # A ratio takes a whole day to tell. One that was seen on a quiet night must not multiply the morning.
    usual = np.where(
        known & named, own / np.maximum(others, 1e-6), 1 + OVER_PRESENT * (own - others) / advised
    )
    wanted = np.maximum(usual, OVER_PRESENT * np.maximum(present, sustained))
    wanted = np.maximum(wanted, np.where(known, 0.01, 1))
    short = (sustained > held) | (present > surge * held)
    moves = short | (usual > DIFFERS * held) | (DIFFERS * wanted < held)
    alike = ~short & (wanted <= OVER_PRESENT) & (DIFFERS * wanted >= 1)
    moves |= alike & (held > 1) & (sustained <= 1)
    factor = np.where(moves, np.where(alike, 1, np.ceil(wanted * 100) / 100), held)
    return np.where(factor == 1, 0, factor).astype(np.float32)


def _memory(
    replicas: Replicas, rows: Indices, advised: Floats, apart: NDArray[np.bool_], hot: Floats
) -> Floats:
    """Each replica's lasting and brief memory, or 0 where its workload's `advised` will do: (rows, 2).

    Only one that is learned `apart` may get less. Any may get more for a brief peak of its own.
    """
    lasting, brief = peaks.highest(replicas.peaks[rows]).T
    lasting = memory_for(lasting, lasting, hot)
    lasting *= apart & (lasting * PEAK_STEP**2 < advised)
    brief = in_steps(brief, MEMORY_GRAIN)
    return np.column_stack((lasting, brief * (brief > np.where(lasting > 0, lasting, advised)))).astype(
        np.float32
    )
