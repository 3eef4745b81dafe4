"""Replays several policies at once, in forked processes that share the trace's memory."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor, wait
from functools import partial
from typing import Any

from plimsoll_policy.placement import Model
from plimsoll_simulation.placement.autoscaling.pool import pool_for
from plimsoll_simulation.placement.autoscaling.rules import Autoscaler
from plimsoll_simulation.placement.hpas import scaled_workloads
from plimsoll_simulation.placement.policies import replay_policy
from plimsoll_simulation.placement.simulator import Result
from plimsoll_traces import PlacementTrace

Advance = Callable[[], None]

_MOST_PROCESSES = 4  # each holds a ledger and a result of its own
_job: Callable[[int], Any]  # set in each worker


def replay_policies(
    trace: PlacementTrace,
    names: Sequence[str],
    *,
    model: Model | None = None,
    autoscaler: Autoscaler | None = None,
    seed: int = 0,
    warm_up: int | None = None,
    progress: Callable[[str, int], object] = lambda name, steps: None,
) -> dict[str, Result]:
    """As `replay_policy`. Put the slowest first. `progress` hears each name, and the steps it has done."""
    pooled = scaled.trace if (scaled := scaled_workloads(trace)) else trace
    pooled = pool_for(pooled).trace if autoscaler else pooled
    _ = pooled.revision_id, pooled.replicated  # worked out once, and not in each process

    def job(name: str, advance: Advance) -> dict[str, Any]:
        result = replay_policy(
            trace, name, model=model, autoscaler=autoscaler, seed=seed, warm_up=warm_up, progress=advance
        )
        return {field: value for field, value in vars(result).items() if field != "trace"}

    done = side_by_side({name: partial(job, name) for name in names}, progress)
    return {name: Result(trace=trace if name == "recorded" else pooled, **done[name]) for name in names}


def side_by_side(
    jobs: Mapping[str, Callable[[Advance], Any]], progress: Callable[[str, int], object]
) -> dict[str, Any]:
    """Starts the jobs in order. Each must call its argument after every step, and return what pickles."""
    names, context = list(jobs), multiprocessing.get_context("fork")
    steps, cancelled = context.RawArray("q", len(names)), context.Event()

    def job(index: int) -> Any:
        def advance() -> None:
            steps[index] += 1
            if cancelled.is_set():
                raise CancelledError

        return jobs[names[index]](advance)

    processes = min(len(names) or 1, os.cpu_count() or 1, _MOST_PROCESSES)
    with ProcessPoolExecutor(processes, context, _become_worker, (job,)) as executor:
        try:
            unfinished = set(futures := [executor.submit(_work, index) for index in range(len(names))])
            while unfinished:
                finished, unfinished = wait(unfinished, timeout=0.2)
                for future in finished:
                    future.result()  # a failure ends the others at once
                for name, done in zip(names, steps, strict=True):
                    progress(name, done)
        finally:
            cancelled.set()
    return {name: future.result() for name, future in zip(names, futures, strict=True)}


def _become_worker(job: Callable[[int], Any]) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent cancels
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(index: int) -> Any:
    return _job(index)
