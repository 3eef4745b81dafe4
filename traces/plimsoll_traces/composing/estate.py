"""Builds two weeks of a company's cluster, with the things that make sizing hard.

Services follow office hours and weekends, some under an HPA. StatefulSets have replicas that differ. Memory
has nightly and weekly peaks, some releases need more than the last, and one surge comes with no warning.
Each team wrote its requests before those releases and that surge. Time 0 is the start of a Monday.
"""

from collections import Counter
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from plimsoll_traces.base import DAY, GIB, MAX_ROWS, MIB, Floats, Ints, TraceError, texts
from plimsoll_traces.composing.generating import generate_usage, wander
from plimsoll_traces.composing.recipes import check_ranges, count_steps, round_up
from plimsoll_traces.composing.series import Series, Split
from plimsoll_traces.placement import FOREVER, Nodes, PlacementTrace, Pods, Usage

_HOUR, _WEEK = 3600, 7 * DAY
_NODE_CORES = 16.0
_LARGEST_POD = np.array([6.0, 24 * GIB])
_REQUEST_UNITS = [0.05, 64 * MIB]
_TEAMS, _TYPICAL_REPLICAS = 8, 5
_SURGE_SECONDS, _SURGING_SHARE = 3 * _HOUR, 1 / 3
_SCALE_IN_SECONDS = 300  # an HPA's default stabilisation window


@dataclass(frozen=True, kw_only=True)
class EstateRecipe:
    seed: int = 1
    services: int = 60
    cronjobs: int = 10
    days: float = 14
    step: int = 300  # seconds
    request: float = 3  # the median CPU request over mean use, where the usual peak needs no more
    memory_request: float = 1.4  # the same for memory
    hpa: float = 0.35  # this and the next three are shares of the services
    office: float = 0.3  # nearly idle outside office hours
    stateful: float = 0.15
    guaranteed: float = 0.1
    surge: float = 2.5  # the multiple of its load that a third of the services get for three hours
    node_gib: float = 32  # near the ratio of the requests, so that both CPU and memory can run out
    split: Split = "all"
    burstiness: float = 0.3  # of generated series

    def __post_init__(self) -> None:
        check_ranges(self, seed=(0, 2**63), services=(1, 20_000), cronjobs=(0, 5000))
        check_ranges(self, days=(0, 366), node_gib=(32, 1024))
        check_ranges(self, step=(1, 3600), request=(0.05, 20), memory_request=(0.05, 20), surge=(1, 10))
        check_ranges(self, hpa=(0, 1), office=(0, 1), stateful=(0, 1), guaranteed=(0, 1), burstiness=(0, 1))
        if (rows := self.services * _TYPICAL_REPLICAS * self.steps) > MAX_ROWS:
            raise TraceError(f"that makes about {rows:,.0f} rows of usage, over the limit of {MAX_ROWS:,}")

    @property
    def steps(self) -> int:
        return count_steps(self.days, self.step)

    @property
    def times(self) -> Floats:
        return np.arange(0, self.steps * self.step, self.step, dtype=np.float64)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Workload:
    name: str
    kind: str
    request: Floats
    limit: Floats
    hpa_target: float = 0
    hpa_replicas: tuple[int, int] = (0, 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Pod:
    workload: _Workload
    name: str
    revision: str
    first_step: int
    demand: Floats  # [steps of its life, 2]


def compose_estate(recipe: EstateRecipe, series: Series | None = None) -> PlacementTrace:
    rng = np.random.default_rng(recipe.seed)
    series = series or generate_usage(rng, days=recipe.days, burstiness=recipe.burstiness)
    series, surge = series.part(recipe.split), _surge(rng, recipe)
    pods: list[_Pod] = []
    for number in range(recipe.services):
        pods += _service(rng, recipe, series, surge, number)
    for number in range(recipe.cronjobs):
        pods += _cronjob(rng, recipe, f"cron{number}")
    pods.sort(key=lambda pod: pod.first_step)
    table, usage = _tables(recipe, pods)
    nodes = _nodes(table, usage, np.array([_NODE_CORES, recipe.node_gib * GIB]))
    return PlacementTrace(
        nodes=nodes,
        pods=table,
        usage=usage,
        allowed_nodes=np.ones((1, len(nodes)), bool),
        step=recipe.step,
        autoscaler="karpenter",
        provenance=series.provenance("estate", asdict(recipe)),
    )


def _surge(rng: np.random.Generator, recipe: EstateRecipe) -> Floats:
    """A factor for each step. It comes by day in the second half, when a sizer has had time to cut."""
    start = int(recipe.days * rng.uniform(0.55, 0.95)) * DAY + rng.uniform(9, 16) * _HOUR
    return np.where((recipe.times >= start) & (recipe.times < start + _SURGE_SECONDS), recipe.surge, 1.0)


def _service(
    rng: np.random.Generator, recipe: EstateRecipe, series: Series, surge: Floats, number: int
) -> list[_Pod]:
    # 1. What a typical replica usually needs, and what its team wrote for that.
    draw = rng.random()
    scaled, stateful = draw < recipe.hpa, draw >= max(recipe.hpa, 1 - recipe.stateful)
    usual, replicas = _usual_demand(rng, recipe, series), int(min(rng.geometric(0.3) + stateful, 12))
    skew = rng.lognormal(0, [0.6, 0.25] if stateful else [0.05, 0.03], (replicas, 2))
    skew /= skew.max(axis=0)
    request, limit = _written(rng, recipe, usual)

    # 2. What the team did not foresee.
    releases = _releases(rng, recipe)
    demand = usual * _growth(rng, releases)
    if rng.random() < _SURGING_SHARE:
        demand[:, 0] *= surge

    # 3. The replicas that carry it.
    counts, target, bounds = np.full(recipe.steps, replicas), 0.0, (0, 0)
    if scaled:
        target, fewest = float(rng.choice([0.5, 0.6, 0.7, 0.8])), max(replicas, 2)
        # Some leave their minimum each day, and some never do.
        busy_replicas = fewest * min(rng.lognormal(0, 0.7), 3)
        total = demand[:, 0] * busy_replicas * target * request[0] / np.quantile(usual[:, 0], 0.95)
        bounds = fewest, int(max(3 * fewest, 3 * busy_replicas))
        counts = _scaled_counts(total / (target * request[0]), bounds, recipe.step)
        demand[:, 0], skew = total / counts, np.ones((bounds[1], 2))
    workload = _Workload(
        name=f"{'db' if stateful else 'app'}{number}",
        kind="StatefulSet" if stateful else "Deployment",
        request=request,
        limit=limit,
        hpa_target=target,
        hpa_replicas=bounds,
    )
    return _replicas(rng, workload, demand, counts=counts, skew=skew, releases=releases)


def _usual_demand(rng: np.random.Generator, recipe: EstateRecipe, series: Series) -> Floats:
    """[steps, 2], of the busiest replica."""
    times, name = recipe.times, list(series.values)[rng.integers(len(series.values))]
    shape = series.sample(name, times.astype(np.int64))
    mean = shape.mean(axis=0)
    cpu, memory = np.divide(shape, mean, out=np.ones_like(shape), where=mean > 0).T
    hour, weekday = times % DAY / _HOUR, times % _WEEK < 5 * DAY
    if rng.random() < recipe.office:
        opens, closes, ramp_hours = rng.uniform(6, 9), rng.uniform(17, 20), rng.uniform(0.25, 1.5)
        at_work = (np.minimum(hour - opens, closes - hour) / ramp_hours).clip(0, 1) * weekday
        cpu = cpu * (0.1 + 0.9 * at_work)
    else:
        cpu = cpu * np.where(weekday, 1, min(rng.uniform(0.5, 1.5), 1))
    memory = memory.clip(0.7, 1.3) * np.exp(0.03 * wander(rng, times, memory=DAY / 2))
    period = rng.choice([DAY, _WEEK, np.inf], p=[0.15, 0.1, 0.75])
    if np.isfinite(period):  # a backup, a compaction or a report
        start = rng.integers(period // DAY) * DAY + rng.uniform(0, 4) * _HOUR
        memory = memory * np.where((times - start) % period < _HOUR, rng.uniform(1.5, 3.5), 1)
    cores = min(0.4 * rng.lognormal(0, 0.8), 2)
    gib = min(2.5 * cores * rng.lognormal(0, 0.6), 5)
    demand = np.column_stack((cores * (0.05 + 0.95 * cpu.clip(max=6)), GIB * gib * memory))
    return np.asarray(np.minimum(demand, _LARGEST_POD * [0.7, 0.6]))


def _written(rng: np.random.Generator, recipe: EstateRecipe, usual: Floats) -> tuple[Floats, Floats]:
    """A padded guess at the mean, raised if the usual peak needs more. Limits leave room for releases."""
    guess = usual.mean(axis=0) * [recipe.request, recipe.memory_request] * rng.lognormal(0, [0.45, 0.25])
    peak = np.array([np.quantile(usual[:, 0], 0.98), usual[:, 1].max()])
    wanted = np.minimum(np.maximum(guess, peak * rng.uniform(0.9, 1.2, 2)), _LARGEST_POD)
    request = round_up(wanted, _REQUEST_UNITS).round(3)
    memory_limit = round_up(np.maximum(request, 1.6 * peak), _REQUEST_UNITS)[1]
    if rng.random() < recipe.guaranteed:
        return np.array([request[0], memory_limit]), np.array([request[0], memory_limit])
    if rng.random() < 0.1:  # as for a JVM
        return np.array([request[0], memory_limit]), np.array([0, memory_limit])
    limit = np.array([np.ceil(3 * request[0]), memory_limit + _REQUEST_UNITS[1]])
    return request, limit * (rng.random(2) < [0.3, 0.7])


def _releases(rng: np.random.Generator, recipe: EstateRecipe) -> Ints:
    """The first step of each release, which is in working hours, and then the end of the trace."""
    days = np.arange(int(recipe.days))
    days = days[(days % 7 < 5) & (rng.random(len(days)) < rng.uniform(0.1, 0.6))]
    starts = (days * DAY + rng.uniform(9, 17, len(days)) * _HOUR) // recipe.step
    return np.unique(np.concatenate(([0], starts, [recipe.steps])).astype(np.int64))


def _growth(rng: np.random.Generator, releases: Ints) -> Floats:
    """[steps, 2]: one release in eight needs more than the one before."""
    count = len(releases) - 1
    heavier = (rng.random(count) < 1 / 8) & (np.arange(count) > 0)
    factors = np.where(heavier[:, None], rng.uniform([1.2, 1.1], [1.7, 1.35], (count, 2)), 1)
    return np.asarray(np.minimum(factors.cumprod(axis=0), [2, 1.5]).repeat(np.diff(releases), axis=0))


def _scaled_counts(needed: Floats, bounds: tuple[int, int], step: int) -> Ints:
    """The replicas of an HPA that sees each step's demand once it is over, with requests as written."""
    held = 1 + _SCALE_IN_SECONDS // step
    earlier = sliding_window_view(np.pad(needed, (held, 0), mode="edge")[:-1], held)
    return np.asarray(np.ceil(earlier.max(axis=1)).clip(*bounds), np.int64)


def _replicas(
    rng: np.random.Generator,
    workload: _Workload,
    demand: Floats,
    *,
    counts: Ints,
    skew: Floats,
    releases: Ints,
) -> list[_Pod]:
    """Replica `index` runs while there are more than `index`, and each release replaces it."""
    # Under an HPA, demand past the limit is kept, since more replicas could serve it.
    ceiling = np.where(workload.limit > 0, workload.limit, 2 * _LARGEST_POD)
    ceiling[0] = np.inf if workload.hpa_target else ceiling[0]
    pods: list[_Pod] = []
    for revision, (start, stop) in enumerate(pairwise(releases.tolist())):
        for index in range(counts[start:stop].max()):
            edges = start + np.flatnonzero(np.diff(counts[start:stop] > index, prepend=False, append=False))
            for first, last in edges.reshape(-1, 2).tolist():
                own = demand[first:last] * skew[index]
                own[:, 0] *= rng.lognormal(0, 0.05, last - first)
                name = f"{workload.name}-{index if workload.kind == 'StatefulSet' else f'p{len(pods)}'}"
                own = np.minimum(own, ceiling)
                pods.append(
                    _Pod(workload=workload, name=name, revision=f"r{revision}", first_step=first, demand=own)
                )
    return pods


def _cronjob(rng: np.random.Generator, recipe: EstateRecipe, name: str) -> list[_Pod]:
    period = rng.choice([_HOUR, 6 * _HOUR, DAY])
    seconds, width = min(900 * rng.lognormal(0, 0.7), period / 2), min(rng.geometric(0.5), 6)
    size = np.minimum(np.array([0.7, 1.5 * GIB]) * rng.lognormal(0, 0.6, 2), _LARGEST_POD / 3)
    request = round_up(size * rng.uniform(1.1, 2.2, 2), _REQUEST_UNITS).round(3)
    workload, pods = _Workload(name=name, kind="CronJob", request=request, limit=np.zeros(2)), []
    for run, start in enumerate(np.arange(rng.uniform(0, period), recipe.steps * recipe.step, period)):
        first = int(start // recipe.step)
        steps = min(int(np.ceil(seconds * rng.lognormal(0, 0.2) / recipe.step)), recipe.steps - first)
        for index in range(width):
            demand = size * rng.lognormal(0, [0.15, 0.04], (steps, 2))
            pod = f"{name}-{run}-p{index}"
            pods.append(
                _Pod(workload=workload, name=pod, revision=f"r{run}", first_step=first, demand=demand)
            )
    return pods


def _tables(recipe: EstateRecipe, pods: list[_Pod]) -> tuple[Pods, Usage]:
    workloads, seen, names = [pod.workload for pod in pods], Counter[str](), []
    for pod in pods:  # a StatefulSet's names return
        seen[pod.name] += 1
        names.append(pod.name if seen[pod.name] == 1 else f"{pod.name}~{seen[pod.name]}")
    team = {workload: f"team-{number % _TEAMS}" for number, workload in enumerate(dict.fromkeys(workloads))}
    first, lives = np.array([(pod.first_step, len(pod.demand)) for pod in pods]).T
    table = Pods(
        name=texts(names),
        namespace=texts([team[workload] for workload in workloads]),
        kind=texts([workload.kind for workload in workloads]),
        workload=texts([workload.name for workload in workloads]),
        created=first * recipe.step,
        ended=(first + lives) * recipe.step,
        request=np.array([workload.request for workload in workloads]),
        limit=np.array([workload.limit for workload in workloads]),
        priority=np.zeros(len(pods), np.int64),
        max_wait=np.full(len(pods), np.inf),
        node=np.full(len(pods), -1),
        allowed=np.zeros(len(pods), np.int64),
        replica_group=texts([pod.revision for pod in pods]),
        hpa_target=np.array([(workload.hpa_target, 0.0) for workload in workloads]),
        hpa_replicas=np.array([workload.hpa_replicas for workload in workloads]),
    )
    cpu, memory = np.concatenate([pod.demand for pod in pods]).T
    row = np.arange(len(pods)).repeat(lives)
    step = np.arange(len(row)) + (first - (lives.cumsum() - lives))[row]
    return table, Usage.from_rows(
        pod=row, step=step, cpu=cpu.round(3), memory=(memory / MIB).round() * MIB, steps=recipe.steps
    )


def _nodes(pods: Pods, usage: Usage, size: Floats) -> Nodes:
    """Enough for the written requests at their peak, for a replay that has no autoscaler."""
    steps = usage.row_steps()
    peak = np.array([np.bincount(steps, column).max() for column in pods.request[usage.pod].T])
    count = int(np.ceil(1.15 * (peak / size).max())) + 1
    return Nodes(
        name=texts([f"node-{number}" for number in range(count)]),
        zone=texts([f"zone-{'abc'[number % 3]}" for number in range(count)]),
        capacity=np.tile(size, (count, 1)),
        slots=np.full(count, 110),
        created=np.zeros(count, np.int64),
        ended=np.full(count, FOREVER),
    )
