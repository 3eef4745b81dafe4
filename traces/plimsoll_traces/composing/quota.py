"""Gives each tenant a demand and a way of asking, and sizes a pool for them."""

from dataclasses import asdict, dataclass

import numpy as np

from plimsoll_traces.base import DAY, GIB, MAX_QUOTA_CELLS, Flags, Floats, Ints, TraceError
from plimsoll_traces.composing.generating import generate_demand, wander
from plimsoll_traces.composing.recipes import check_ranges, count_steps
from plimsoll_traces.composing.series import Series, Split
from plimsoll_traces.quota import QuotaTrace

_GENERATED_TENANTS, _GENERATED_DAYS = 16, 30


@dataclass(frozen=True, kw_only=True)
class _Manner:
    padding: tuple[float, float]  # the ask over the demand that prompted it
    patience: float  # seconds of low demand before it asks for less


_TIGHT = _Manner(padding=(1.1, 1.3), patience=DAY / 4)
_PADDED = _Manner(padding=(1.5, 2), patience=3 * DAY)
_HOARDING = _Manner(padding=(3, 5), patience=np.inf)
_MANNERS = (_TIGHT, _PADDED, _TIGHT, _PADDED, _HOARDING)


@dataclass(frozen=True, kw_only=True)
class QuotaRecipe:
    """What is None comes from the source."""

    seed: int = 1
    capacity: float = 0.9  # over the 95th percentile of total demand
    tenants: int | None = None  # beyond the source's own, series are reused on other days
    days: float | None = None
    step: int | None = None  # seconds
    resources: tuple[str, ...] = ("cpu",)  # also "memory", and extended ones such as "nvidia.com/gpu"
    churn: float = 0  # the share of tenants who arrive late or leave early
    capacity_swing: float = 0  # every few days, capacity moves to within this share of its usual size
    split: Split = "all"
    burstiness: float = 0.5  # of generated series

    def __post_init__(self) -> None:
        check_ranges(self, seed=(0, 2**63), capacity=(0.01, 100), tenants=(1, 10_000), days=(0.05, 366))
        check_ranges(self, step=(1, DAY), churn=(0, 1), capacity_swing=(0, 0.9), burstiness=(0, 1))
        if not self.resources or not all(self.resources):
            raise TraceError("resources must be names, such as cpu,memory")


def compose_quota(recipe: QuotaRecipe, series: Series | None = None) -> QuotaTrace:
    rng = np.random.default_rng(recipe.seed)
    series = series or generate_demand(
        rng,
        days=recipe.days or _GENERATED_DAYS,
        tenants=recipe.tenants or _GENERATED_TENANTS,
        burstiness=recipe.burstiness,
    )
    series = series.part(recipe.split)
    source_days = min(map(len, series.values.values())) * series.interval / DAY
    days, step = recipe.days or source_days, recipe.step or series.interval
    times = step * np.arange(count_steps(days, step))
    resources, count = tuple(sorted(set(recipe.resources))), recipe.tenants or len(series.values)
    if len(times) * count * len(resources) > MAX_QUOTA_CELLS:
        raise TraceError(f"steps × tenants × resources is over the limit of {MAX_QUOTA_CELLS:,}")

    first_day = rng.integers(max(int(source_days - days), 0) + 1)
    cores = _cores(rng, series, count, first_day * DAY + times, int(source_days))
    present = _presence(rng, len(times), count, recipe.churn)
    wanted = np.column_stack(list(cores.values())) * present
    # Whole cores, GiB and devices, as people write them.
    demand = np.ceil(np.stack([wanted * _per_core(rng, name, times, count) for name in resources], axis=2))
    asked = _asks(rng, demand, step) * present[..., None]
    usual = recipe.capacity * np.quantile(demand.sum(axis=1), 0.95, axis=0)
    capacity = np.ceil(_swings(rng, times, recipe.capacity_swing)[:, None] * usual).clip(min=1)
    unit = np.array([GIB if name == "memory" else 1 for name in resources])
    return QuotaTrace(
        times=times,
        tenants=tuple(cores),
        resources=resources,
        asked=asked * unit,
        demand=demand * unit,
        capacity=capacity * unit,
        present=present,
        provenance=series.provenance("quota", asdict(recipe) | {"resources": list(resources)}),
    )


def _cores(rng: np.random.Generator, series: Series, count: int, times: Ints, days: int) -> dict[str, Floats]:
    names, cores = rng.permutation(list(series.values)).tolist(), {}
    for number in range(count):
        reuse, row = divmod(number, len(names))
        if reuse:
            shifted = series.sample(names[row], times + DAY * rng.integers(1, max(days, 2)))
            cores[f"{names[row]}-{reuse + 1}"] = shifted[:, 0] * rng.lognormal(0, 0.4)
        else:
            cores[names[row]] = series.sample(names[row], times)[:, 0]
    return dict(sorted(cores.items()))


def _presence(rng: np.random.Generator, steps: int, tenants: int, churn: float) -> Flags:
    present = np.ones((steps, tenants), bool)
    # One tenant always stays, so that every step has a row.
    for tenant in rng.permutation(tenants)[: min(round(churn * tenants), tenants - 1)]:
        moment = int(steps * rng.uniform(0.15, 0.85))
        present[slice(moment) if rng.random() < 0.5 else slice(moment + 1, None), tenant] = False
    return present


def _per_core(rng: np.random.Generator, resource: str, times: Ints, tenants: int) -> Floats:
    if resource == "cpu":
        return np.ones(tenants)
    if resource == "memory":
        drift = np.column_stack([wander(rng, times.astype(float), memory=2 * DAY) for _ in range(tenants)])
        return 3.5 * rng.lognormal(0, 0.4, tenants) * np.exp(0.08 * drift)
    return rng.uniform(1 / 16, 1 / 4, tenants) * (rng.permutation(tenants) < max(tenants // 3, 1))


def _asks(rng: np.random.Generator, demand: Floats, step: int) -> Floats:
    """An ask jumps when demand passes it, and falls when the recent peak would justify a fifth less."""
    steps, tenants, _ = demand.shape
    manners = [_MANNERS[number % len(_MANNERS)] for number in rng.permutation(tenants)]
    padding = np.array([[rng.uniform(*manner.padding)] for manner in manners])
    justified = np.full_like(demand, np.inf)
    for tenant, manner in enumerate(manners):
        if manner is not _HOARDING:
            peak = _recent_peak(demand[:, tenant], 1 + int(manner.patience / step))
            justified[:, tenant] = padding[tenant] * peak
    asked, ask = np.empty_like(demand), np.zeros_like(demand[0])
    for now in range(steps):
        lowered = np.where(justified[now] < 0.8 * ask, justified[now], ask)
        asked[now] = ask = np.where(demand[now] > ask, padding * demand[now], lowered)
    return np.ceil(asked)


def _recent_peak(values: Floats, window: int) -> Floats:
    peak, covered = values.copy(), 1
    while covered < min(window, len(values)):
        shift = min(covered, window - covered)
        peak[shift:] = np.maximum(peak[shift:], peak[:-shift])
        covered += shift
    return peak


def _swings(rng: np.random.Generator, times: Ints, swing: float) -> Floats:
    changes = np.sort(rng.uniform(0, times[-1], 1 + int(times[-1]) // (4 * DAY)))
    return rng.uniform(1 - swing, 1 + swing, len(changes) + 1)[np.searchsorted(changes, times)]
