"""Varied pools to train and check on: kinds of demand, with any number of teams."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import DAY, Floats
from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_traces.composing.generating import generate_demand, wander
from plimsoll_traces.composing.series import Series

Demand = Callable[[np.random.Generator, Floats, int], Floats]  # at these times, for this many teams: [T, N]


@dataclass(frozen=True, kw_only=True, eq=False)
class VariedPool:
    kind: str
    trace: QuotaTrace  # of one resource
    adopted: Floats  # [N]: the quota that each team has at the start


def draw_pool(
    rng: np.random.Generator, kind: str, demand: Demand, *, teams: int, step: int, steps: int
) -> VariedPool:
    """Some pools have teams who come and go, and some start from adopted quotas that fill them."""
    wanted = demand(rng, step * np.arange(steps, dtype=float), teams)
    values = {f"team-{team:04}": wanted[:, team, None] for team in range(wanted.shape[1])}
    recipe = QuotaRecipe(
        seed=int(rng.integers(2**32)),
        capacity=rng.triangular(0.7, 0.9, 1.1),
        churn=0.3 * (rng.random() < 0.2),
    )
    trace = compose_quota(recipe, Series(source=kind, values=values, interval=step))
    asked = trace.asked[0, :, 0]
    adopted = asked * min(trace.capacity[0, 0] / max(asked.sum(), 1), 1) * (rng.random() < 0.15)
    return VariedPool(kind=kind, trace=trace, adopted=adopted)


def varied_pools(
    rng: np.random.Generator, kinds: Mapping[str, Demand], *, steps: int, most_teams: int = 2000
) -> Iterator[VariedPool]:
    """The kinds take turns. Most pools have a few dozen teams, and the 200th of every 1,000 has the most."""
    for number, kind in enumerate(itertools.cycle(kinds)):
        teams = 2000 if number % 1000 == 199 else int(np.clip(rng.lognormal(np.log(18), 0.9), 2, 250))
        step = int(rng.choice([900, 1800, 3600], p=[0.4, 0.3, 0.3]))
        yield draw_pool(rng, kind, kinds[kind], teams=min(teams, most_teams), step=step, steps=steps)


def measured(series: Series) -> Demand:
    """Teams are drawn from the series. Those that must repeat also drift, so that no peak is final."""

    def demand(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
        days = min(map(len, series.values.values())) * series.interval // DAY
        start = DAY * rng.integers(max(days, 1))  # so that a pool's age does not foretell the series
        names, columns = rng.permutation(list(series.values)).tolist(), []
        for team in range(teams):
            reuse, row = divmod(team, len(names))
            shift = DAY * rng.integers(1, max(days, 2)) if reuse else 0
            values = series.sample(names[row], (start + shift + times).astype(int))
            scale = 1 if is_demand(series) else _sizes(rng, 1) / max(values[:, 0].mean(), 1e-9)
            columns.append(values[:, 0] * scale)
        drift = rng.uniform(0.05, 0.3) if times[-1] > days * DAY else 0
        return np.column_stack(columns) * np.exp(drift * _walks(rng, times, teams, days=20))

    return demand


def is_demand(series: Series) -> bool:
    """If not, it is workloads' usage, with a column for memory too, and only its shape means anything."""
    return bool(next(iter(series.values.values())).shape[1] == 1)


def whole(series: Series) -> Demand:
    """The teams of the series, each once, whatever number is asked for."""
    demand = measured(series)
    return lambda rng, times, _: demand(rng, times, len(series.values))


def _sizes(rng: np.random.Generator, teams: int) -> Floats:
    return rng.lognormal(np.log(50), rng.uniform(0.5, 1.4), teams)


def _walks(rng: np.random.Generator, times: Floats, teams: int, *, days: float) -> Floats:
    """Random walks that spread by 1 in this many days."""
    return rng.normal(0, np.sqrt(times[1] / DAY / days), (len(times), teams)).cumsum(0)


def _resized(rng: np.random.Generator, times: Floats, teams: int, *, upward: float) -> Floats:
    """Services that keep one size for days. This share of their resizes are upward."""
    shape, every = (len(times), teams), DAY * rng.uniform(1.5, 15) * rng.lognormal(0, 0.6, teams)
    jumps = rng.exponential(rng.uniform(0.05, 0.25), shape) * np.where(rng.random(shape) < upward, 1, -1)
    level = (jumps * (rng.random(shape) < times[1] / every)).cumsum(0)
    return np.asarray(_sizes(rng, teams) * np.exp(level * 0.75 / max(np.abs(level[-1]).mean(), 0.75)))


def _steady(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    return _resized(rng, times, teams, upward=rng.uniform(0.35, 0.6))


def _growing(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    return _resized(rng, times, teams, upward=rng.uniform(0.6, 0.95))


def _autoscaled(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    """Services that also follow the day a little, each in its own way, and jitter."""
    phase, swing = rng.normal(0, rng.uniform(0.05, 0.4), teams), rng.uniform(0, 0.25) * rng.random(teams)
    daily: Floats = 1 + swing * np.cos(2 * np.pi * (times[:, None] / DAY + phase))
    jitter: Floats = np.exp(rng.uniform(0, 0.06) * rng.standard_normal((len(times), teams)))
    return _resized(rng, times, teams, upward=rng.uniform(0.45, 0.8)) * daily * jitter


def _correlated(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    """Teams who rise and fall together, with the day, the week and the business."""
    daily = rng.uniform(0.03, 0.4) * np.cos(2 * np.pi * times / DAY)
    weekend = rng.uniform(0, 0.4) * ((times // DAY + rng.integers(7)) % 7 >= 5)
    business = rng.uniform(0.02, 0.1) * wander(rng, times, memory=rng.uniform(2, 15) * DAY)
    shared = daily - weekend + business + rng.uniform(-0.15, 0.4) * times / times[-1]
    own = np.column_stack([wander(rng, times, memory=rng.uniform(0.1, 2) * DAY) for _ in range(teams)])
    own = rng.uniform(0.02, 0.25) * own + rng.uniform(0, 0.3) * _walks(rng, times, teams, days=30)
    return np.asarray(_sizes(rng, teams) * np.exp(shared[:, None] * rng.uniform(0.3, 1.5, teams) + own))


def _bursty(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    """Batch teams, beside up to as many services."""
    series = generate_demand(rng, days=times[-1] / DAY + 1, tenants=teams, burstiness=rng.uniform(0.5, 1))
    return np.column_stack([series.sample(name, times.astype(int)) for name in series.values])


def _migrating(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    """Each team moves in over some days, and a quarter move out instead."""
    middle, days = rng.uniform(-0.5, 1, teams) * times[-1], rng.uniform(0.5, 5, teams)
    direction = np.where(rng.random(teams) < 0.75, 1, -1)
    moved: Floats = (1 + np.tanh(direction * (times[:, None] - middle) / days / DAY)) / 2
    return _autoscaled(rng, times, teams) * (0.1 + 0.9 * moved)


def _deadlines(rng: np.random.Generator, times: Floats, teams: int) -> Floats:
    """Half of the teams run batches ever harder until a shared deadline, and then stop."""
    period = rng.uniform(7, 30) * DAY
    rush = ((times + rng.uniform(0, period)) % period / period) ** 6
    return _bursty(rng, times, teams) * (1 + rng.uniform(0.5, 2) * rush[:, None] * (rng.random(teams) < 0.5))


TRAINED_KINDS: dict[str, Demand] = {
    "steady": _steady,
    "growing": _growing,
    "autoscaled": _autoscaled,
    "correlated": _correlated,
    "bursty": _bursty,
}
HELD_OUT_KINDS: dict[str, Demand] = {"migrating": _migrating, "deadlines": _deadlines}  # never trained on
