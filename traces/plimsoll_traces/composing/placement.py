"""Builds a cluster, and fills it with services and recurring jobs until it has the load asked for."""

from dataclasses import asdict, dataclass
from string import ascii_lowercase

import numpy as np

from plimsoll_traces.base import DAY, GIB, MAX_NODES, MAX_ROWS, MIB, Floats, Ints, TraceError, texts
from plimsoll_traces.composing.generating import generate_usage
from plimsoll_traces.composing.recipes import check_ranges, count_steps, round_up
from plimsoll_traces.composing.series import Series, Split
from plimsoll_traces.placement import FOREVER, Nodes, PlacementTrace, Pods, Usage

_NODE_SHAPES = np.array([[16, 64 * GIB], [32, 128 * GIB], [8, 32 * GIB], [16, 48 * GIB]], dtype=float)
_TEAMS = 12
_TYPICAL_POD_CORES = 0.6
_LOAD_TOLERANCE = 0.03


@dataclass(frozen=True, kw_only=True)
class PlacementRecipe:
    seed: int = 1
    nodes: int = 60
    zones: tuple[float, ...] = (1, 1, 1)  # each zone's share of the nodes
    load: float = 0.55  # mean CPU use over capacity
    request: float = 1.0  # the median CPU request over mean use
    memory_request: float = 1.15  # the median memory request over mean use
    gib_per_core: float = 2.6  # the median memory use over CPU use
    guaranteed: float = 0  # the share of workloads whose requests equal their limits
    wander: float = 0  # the spread of each replica's CPU around its workload's
    hpa: float = 0  # the share of services that an HPA scales on CPU utilisation
    daemonsets: int = 0
    days: float = 5
    step: int = 300  # seconds
    job_share: float = 0.2  # of the CPU used
    priorities: bool = False  # three classes of workload
    max_wait: float | None = None  # seconds that a job's pod waits for a node
    split: Split = "all"
    burstiness: float = 0.4  # of generated series

    def __post_init__(self) -> None:
        check_ranges(self, seed=(0, 2**63), nodes=(1, MAX_NODES), load=(0.01, 2), request=(0.05, 20))
        check_ranges(self, days=(0, 366), step=(1, 3600), max_wait=(0, 366 * DAY))
        check_ranges(self, job_share=(0, 1), burstiness=(0, 1), guaranteed=(0, 1), hpa=(0, 1))
        check_ranges(
            self, memory_request=(0.05, 20), gib_per_core=(0.1, 64), wander=(0, 1), daemonsets=(0, 20)
        )
        if not 1 <= len(self.zones) <= len(ascii_lowercase) or not all(0 < z < np.inf for z in self.zones):
            raise TraceError("zones must be 1 to 26 positive shares, such as 1,1,1")
        rows = self.load * self.nodes * _NODE_SHAPES[:, 0].mean() / _TYPICAL_POD_CORES * self.steps
        rows += self.daemonsets * self.nodes * self.steps
        if rows > MAX_ROWS:
            raise TraceError(f"that makes about {rows:,.0f} rows of usage, over the limit of {MAX_ROWS:,}")

    @property
    def steps(self) -> int:
        return count_steps(self.days, self.step)


@dataclass(frozen=True, kw_only=True)
class _Workload:
    kind: str
    demand: Floats  # [steps, 2], of a typical pod
    request: Floats
    limit: Floats
    lives: Ints  # [pods, 2]: each pod's first step, and the step after its last
    skew: Floats  # [pods, 2]: each pod's demand over the typical one

    @property
    def core_steps(self) -> float:
        total = np.concatenate([[0], self.demand[:, 0].cumsum()])
        return float(np.diff(total[self.lives])[:, 0] @ self.skew[:, 0])


def compose_placement(recipe: PlacementRecipe, series: Series | None = None) -> PlacementTrace:
    rng = np.random.default_rng(recipe.seed)
    series = (series or generate_usage(rng, days=recipe.days, burstiness=recipe.burstiness)).part(
        recipe.split
    )
    nodes = _nodes(recipe)
    budget = recipe.load * nodes.capacity[:, 0].sum() * recipe.steps
    slack = max(_LOAD_TOLERANCE * budget, _TYPICAL_POD_CORES * recipe.steps)
    workloads: list[_Workload] = []
    spent = 0.0
    for kind, share in (("Deployment", 1 - recipe.job_share), ("Job", 1)):
        while spent < share * budget:
            workload = _workload(rng, recipe, series, kind)
            # One wide job can outweigh a small cluster.
            if spent + workload.core_steps <= share * budget + slack:
                workloads.append(workload)
                spent += workload.core_steps
    workloads += [_daemonset(rng, recipe, series) for _ in range(recipe.daemonsets)]
    pods, usage = _tables(rng, recipe, workloads)
    if recipe.wander:
        _wander(rng, recipe, pods, usage)
    return PlacementTrace(
        nodes=nodes,
        pods=pods,
        usage=usage,
        allowed_nodes=np.ones((1, len(nodes)), bool),
        step=recipe.step,
        provenance=series.provenance("placement", asdict(recipe) | {"zones": list(recipe.zones)}),
    )


def _nodes(recipe: PlacementRecipe) -> Nodes:
    members, zones = np.zeros(len(recipe.zones)), []
    for _ in range(recipe.nodes):
        zone = int(np.argmin((members + 0.5) / recipe.zones))  # the zone furthest below its share
        members[zone] += 1
        zones.append(f"zone-{ascii_lowercase[zone]}")
    return Nodes(
        name=texts([f"node-{number}" for number in range(recipe.nodes)]),
        zone=texts(zones),
        capacity=np.resize(_NODE_SHAPES, (recipe.nodes, 2)),
        slots=np.full(recipe.nodes, 110),
        created=np.zeros(recipe.nodes, np.int64),
        ended=np.full(recipe.nodes, FOREVER),
    )


def _workload(rng: np.random.Generator, recipe: PlacementRecipe, series: Series, kind: str) -> _Workload:
    demand = _demand(rng, recipe, series)
    request, limit = _pod_spec(rng, demand, recipe)
    if kind == "Job":
        spans, width = _job_runs(rng, recipe.days * DAY), min(rng.geometric(1 / 5), 24)
    else:
        spans, width = _revisions(rng, recipe.days * DAY), min(rng.geometric(1 / 4), 16)
    # Rounding the end up makes each revision overlap the next, as in a rollout.
    lives = np.minimum(spans // recipe.step + [0, 1], recipe.steps).astype(np.int64)
    lives = lives[lives[:, 0] < lives[:, 1]].repeat(width, axis=0)
    skew = rng.uniform(0.85, 1.15, lives.shape)
    return _Workload(kind=kind, demand=demand, request=request, limit=limit, lives=lives, skew=skew)


def _daemonset(rng: np.random.Generator, recipe: PlacementRecipe, series: Series) -> _Workload:
    """A small agent on each node, on top of the load that was asked for."""
    demand = _demand(rng, recipe, series)
    demand *= np.array([0.05, 128 * MIB]) / demand.mean(axis=0)
    request, limit = _pod_spec(rng, demand, recipe)
    lives = np.tile([0, recipe.steps], (recipe.nodes, 1))
    skew = rng.uniform(0.85, 1.15, lives.shape)
    return _Workload(kind="DaemonSet", demand=demand, request=request, limit=limit, lives=lives, skew=skew)


def _demand(rng: np.random.Generator, recipe: PlacementRecipe, series: Series) -> Floats:
    """Whole days of one series, so that workloads keep their time of day, scaled to the size of a pod."""
    name = list(series.values)[rng.integers(len(series.values))]
    spare_days = max(int(len(series.values[name]) * series.interval / DAY - recipe.days), 0)
    shape = series.sample(name, DAY * rng.integers(spare_days + 1) + recipe.step * np.arange(recipe.steps))
    if recipe.step < series.interval:
        # What the source averaged away. With a generator of its own, any step gives the same cluster.
        shape[:, 0] *= rng.spawn(1)[0].lognormal(0, 0.1, recipe.steps)
    mean = shape.mean(axis=0)
    shape = np.divide(shape, mean, out=np.ones_like(shape), where=mean > 0)
    cores = min(0.45 * rng.lognormal(0, 0.9), 3)
    size = np.array([cores, GIB * min(recipe.gib_per_core * cores * rng.lognormal(0, 0.6), 10)])
    capped: Floats = size * shape.clip(max=[min(8, 6 / cores), 1.6])
    return capped


def _pod_spec(rng: np.random.Generator, demand: Floats, recipe: PlacementRecipe) -> tuple[Floats, Floats]:
    """Requests are a noisy guess at the mean, and limits sit above the peak. Some owners set neither."""
    guess = demand.mean(axis=0) * [recipe.request, recipe.memory_request] * rng.lognormal(0, [0.7, 0.35])
    request = round_up(guess, [0.05, 64 * MIB]).clip(max=[4, 16 * GIB]).round(3)
    limit = round_up(np.maximum(request, 1.15 * demand.max(axis=0)), [0.5, GIB])
    if recipe.guaranteed and rng.random() < recipe.guaranteed:
        size = np.maximum(request, round_up(demand.max(axis=0) * [1, 1.15], [0.05, GIB]).round(3))
        return size, size
    is_set = rng.random() >= 0.05
    return request * is_set, limit * (rng.random(2) < [0.4, 0.7]) * is_set


def _revisions(rng: np.random.Generator, duration: float) -> Floats:
    """Start and end times. Most services last the whole trace, with about one rollout a day."""
    start, stop = 0.0, duration
    fate = rng.choice(["stays", "arrives", "leaves"], p=[0.6, 0.2, 0.2])
    if fate == "arrives":
        start = duration * rng.uniform(0, 0.9)
    elif fate == "leaves":
        stop = duration * rng.uniform(0.2, 1)
    rollouts = start + (1800 + rng.exponential(DAY, 20 + int(3 * duration / DAY))).cumsum()
    edges = np.concatenate([[start], rollouts[rollouts < stop], [stop]])
    return np.column_stack([edges[:-1], edges[1:]])


def _job_runs(rng: np.random.Generator, duration: float) -> Floats:
    """Start and end times. A job recurs every 1 to 12 hours, and a typical run takes 40 minutes."""
    period, length = rng.uniform(3600, DAY / 2), 2400 * rng.lognormal(0, 0.9)
    starts = np.sort(rng.uniform(0, duration, rng.poisson(duration / period)))
    return np.column_stack([starts, starts + length * rng.lognormal(0, 0.4, len(starts))])


def _tables(
    rng: np.random.Generator, recipe: PlacementRecipe, workloads: list[_Workload]
) -> tuple[Pods, Usage]:
    owner = np.repeat(np.arange(len(workloads)), [len(workload.lives) for workload in workloads])
    lives = np.concatenate([workload.lives for workload in workloads])
    # Within a step, workloads arrive in a random order, and the pods of each arrive together.
    order = np.lexsort((rng.permutation(len(workloads))[owner], lives[:, 0]))
    owner, lives = owner[order], lives[order]
    skew = np.concatenate([workload.skew for workload in workloads])[order]
    kind = texts([workload.kind for workload in workloads])[owner]
    priority = rng.choice([0, 100, 1000], len(workloads), p=[0.5, 0.3, 0.2]) * recipe.priorities
    is_scaled = (rng.random(len(workloads)) < recipe.hpa)[owner] & (kind == "Deployment")
    node = np.full(len(owner), -1)
    node[kind == "DaemonSet"] = np.tile(np.arange(recipe.nodes), recipe.daemonsets)
    pods = Pods(
        name=texts([f"w{workload}-{row}" for row, workload in enumerate(owner)]),
        namespace=texts([f"team-{team}" for team in range(_TEAMS)])[owner % _TEAMS],
        kind=kind,
        workload=texts([f"w{workload}" for workload in range(len(workloads))])[owner],
        created=lives[:, 0] * recipe.step,
        ended=lives[:, 1] * recipe.step,
        request=np.array([workload.request for workload in workloads])[owner],
        limit=np.array([workload.limit for workload in workloads])[owner],
        priority=priority[owner],
        max_wait=np.where(kind == "Job", np.inf if recipe.max_wait is None else recipe.max_wait, np.inf),
        node=node,
        allowed=np.zeros(len(owner), np.int64),
        hpa_target=np.outer(is_scaled, [0.7, 0]),
    )
    return pods, _usage(np.stack([workload.demand for workload in workloads], axis=1), owner, lives, skew)


def _usage(typical: Floats, owner: Ints, lives: Ints, skew: Floats) -> Usage:
    """`typical` is [steps, workloads, 2], and the pods are sorted by their first step."""
    rows, steps = int(np.diff(lives).sum()), len(typical)
    usage = Usage(
        pod=np.empty(rows, np.int32), demand=np.empty((rows, 2)), offsets=np.zeros(steps + 1, np.int64)
    )
    arrivals, alive = np.searchsorted(lives[:, 0], np.arange(steps + 1)), np.empty(0, np.int64)
    for step in range(steps):
        alive = np.concatenate([alive[lives[alive, 1] > step], np.arange(arrivals[step], arrivals[step + 1])])
        usage.offsets[step + 1] = usage.offsets[step] + len(alive)
        pod, demand = usage.at(step)
        exact = typical[step, owner[alive]] * skew[alive]
        pod[:], demand[:, 0], demand[:, 1] = alive, exact[:, 0].round(3), (exact[:, 1] / MIB).round() * MIB
    return usage


def _wander(rng: np.random.Generator, recipe: PlacementRecipe, pods: Pods, usage: Usage) -> None:
    """Multiplies each pod's CPU by a factor of its own, which has a mean of 1 and forgets in an hour."""
    kept, drift = np.exp(-recipe.step / 3600), rng.normal(0, recipe.wander, len(pods))
    ceiling = np.where(pods.limit[:, 0] > 0, pods.limit[:, 0], np.inf)
    for step in range(recipe.steps):
        rows, demand = usage.at(step)
        drift[rows] = kept * drift[rows] + rng.normal(0, recipe.wander * np.sqrt(1 - kept**2), len(rows))
        cores = demand[:, 0] * np.exp(drift[rows] - recipe.wander**2 / 2)
        demand[:, 0] = np.minimum(cores, ceiling[rows]).round(3)
