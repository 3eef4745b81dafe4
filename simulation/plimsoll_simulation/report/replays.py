"""Runs the placement replays that the page needs, side by side, and keeps only what it shows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.placement import Model
from plimsoll_simulation.placement import Autoscaler, Result, replay_policy
from plimsoll_simulation.placement.side_by_side import Advance, side_by_side
from plimsoll_simulation.report import features, pictures
from plimsoll_simulation.report.features import RECORDED, STOCK
from plimsoll_simulation.report.savings import MOST_REPLAYS, find_saving, has_steady_size, limits
from plimsoll_simulation.report.workloads import Advice
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import DAY, Floats

Progress = Callable[[str, float], object]  # hears a job's name, and the share of it that is done
Advise = Callable[[PlacementTrace, Iterable[int]], Sequence[Advice]]  # learns from these steps

SAMPLE_WARM_UP = DAY // 4
# On a trace with more of either, only the headline's policies are replayed whole.
_WHOLE_TRACE_PODS, _WHOLE_TRACE_SAMPLES = 60_000, 4_000_000
_MOSTLY_KNOWN = 0.98  # of pod-time has a real node
_ADVISING = "sizes"


class Job(NamedTuple):
    run: Callable[[Advance], Any]
    steps: int


def run_jobs(jobs: Mapping[str, Job], progress: Progress, note: str = "") -> dict[str, Any]:
    done = side_by_side(
        {name: job.run for name, job in jobs.items()},
        lambda name, steps: progress(name + note, steps / jobs[name].steps),
    )
    for name in jobs:
        progress(name + note, 1)  # a search may end early
    return done


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    measures: dict[str, float]  # a replay's, and `requested_cores`
    nodes: Floats  # by scored step, as is the next
    requested_cores: Floats
    heat: NDArray[np.float32]
    decided_by: dict[str, int]
    warm_up: int

    @classmethod
    def of(cls, result: Result) -> Self:
        first = pictures.first_scored(result)
        return cls(
            measures=result.measures | {"requested_cores": float(result.requested[first:, 0].mean())},
            nodes=result.up[first:].sum(axis=1, dtype=float),
            requested_cores=result.requested[first:, 0],
            heat=pictures.heat(result),
            decided_by=result.decided_by,
            warm_up=result.warm_up,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Replays:
    trace: PlacementTrace
    autoscaler: Autoscaler | None
    chosen: str  # Plimsoll, with the features that are worth turning on
    whole: dict[str, Outcome]  # `chosen` and the stock scheduler, at least
    sample: dict[str, Outcome]  # of a large trace: every step and peer, on the busiest day
    savings: dict[str, dict[str, float]]  # of a fixed-size cluster: what those two policies can do without
    advice: Sequence[Advice]


def replay_for_page(
    trace: PlacementTrace,
    results: Mapping[str, Result],
    *,
    advise: Advise,
    model: Model | None = None,
    autoscaler: Autoscaler | None = None,
    seed: int = 0,
    progress: Progress = lambda name, share: None,
) -> Replays:
    """Replays what `results` lacks, with the settings that it was made with."""
    large = len(trace.pods) > _WHOLE_TRACE_PODS or len(trace.usage.pod) > _WHOLE_TRACE_SAMPLES
    autoscaled, sampled = bool(autoscaler), large and trace.duration > 2 * DAY
    day, warm_up = (_busiest_day(trace), SAMPLE_WARM_UP) if sampled else (trace, None)
    run = partial(replay_policy, model=model, autoscaler=autoscaler, seed=seed)

    def replaying(part: PlacementTrace, name: str, warm_up: int | None = None) -> Job:
        return Job(lambda tick: Outcome.of(run(part, name, warm_up=warm_up, progress=tick)), part.steps)

    def searching(name: str, bar: Mapping[str, float]) -> Job:
        def search(tick: Advance) -> dict[str, float]:
            def measure(smaller: PlacementTrace) -> dict[str, float]:
                return run(smaller, name, warm_up=warm_up, progress=tick, give_up_above=limits(bar)).measures

            return find_saving(day, measure, bar, sized="sizing" in name)

        return Job(search, MOST_REPLAYS * day.steps)

    # 1. Compare the features. The slowest replays start first.
    whole = {name: Outcome.of(result) for name, result in results.items() if name != RECORDED}
    compared = {} if sampled else whole
    names = [*reversed(features.steps(autoscaled=autoscaled)), features.vpa(autoscaled=autoscaled), STOCK]
    jobs = {name: replaying(day, name, warm_up) for name in names if name not in compared}
    compared |= run_jobs(jobs, progress, ", busiest day" * sampled)
    chosen = features.worth_turning_on({n: compared[n].measures for n in names}, autoscaled=autoscaled)

    # 2. Find what the chosen ones would do.
    recorded = trace.share_of_pod_time(trace.pods.node >= 0) >= _MOSTLY_KNOWN  # or it would lack some heat
    fixed = not autoscaled and has_steady_size(trace)
    searches = {name: f"{name}, on fewer nodes" for name in (chosen, STOCK) if fixed}
    needed = [name for name in (chosen, STOCK, *[RECORDED] * recorded) if name not in whole]
    jobs = {name: replaying(trace, name) for name in needed}
    jobs |= {title: searching(name, compared[STOCK].measures) for name, title in searches.items()}
    jobs[_ADVISING] = Job(lambda tick: advise(trace, _counted(trace.steps, tick)), trace.steps)
    # The slowest start first, so that the processes end together.
    order = chosen, searches.get(chosen), _ADVISING, STOCK, RECORDED, searches.get(STOCK)
    done = run_jobs({title: jobs[title] for title in order if title in jobs}, progress)
    return Replays(
        trace=trace,
        autoscaler=autoscaler,
        chosen=chosen,
        whole=whole | {name: done[name] for name in needed},
        sample=compared if sampled else {},
        savings={name: done[title] for name, title in searches.items()},
        advice=done[_ADVISING],
    )


def _counted(steps: int, advance: Advance) -> Iterator[int]:
    for step in range(steps):
        yield step
        advance()


def _busiest_day(trace: PlacementTrace) -> PlacementTrace:
    """The peak of CPU is in the middle of the part that is scored, where the trace allows."""
    peak = int(np.argmax([trace.usage.at(step)[1][:, 0].sum() for step in range(trace.steps)])) * trace.step
    length = max(DAY, 4 * trace.step)
    start = max(min(peak - (length + SAMPLE_WARM_UP) // 2, trace.duration - length), 0)
    return trace.window(start, start + length)
