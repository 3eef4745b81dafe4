"""Measures, in CPU time, how long each of the extender's tasks holds its event loop at a stretch.

python benchmarks/extender_slices.py --nodes 5000

A call from kube-scheduler waits for the stretch that is under way. Unlike its latency, which
extender_scale.py measures, CPU time means much the same on a busy machine.
"""

import argparse
import asyncio
import gc
import inspect
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import closing
from pathlib import Path

import numpy as np
import uvloop
from extender_scale import call, start_feed

from plimsoll_extender import service
from plimsoll_extender.settings import Settings
from plimsoll_sandbox.processes import Processes, free_port

IDLE_MS = 0.05  # a shorter stretch only passes a turn on
stretches: defaultdict[str, list[float]] = defaultdict(list)  # in ms, by task


class Timed(Coroutine):
    def __init__(self, task: Coroutine) -> None:
        self._task = task
        self._name = "other"
        if inspect.iscoroutine(task):
            self._name = task.cr_frame.f_locals.get("what", task.__qualname__)

    def send(self, value):
        began = time.thread_time()
        try:
            return self._task.send(value)
        finally:
            if (took := 1e3 * (time.thread_time() - began)) > IDLE_MS:
                stretches[self._name].append(took)

    def throw(self, *error):
        return self._task.throw(*error)

    def __await__(self):
        return self._task.__await__()


def time_collections() -> None:
    began = 0.0

    def note(phase: str, info: dict) -> None:
        nonlocal began
        if phase == "stop":
            stretches[f"(collections of generation {info['generation']})"].append(
                1e3 * (time.thread_time() - began)
            )
        began = time.thread_time()

    gc.callbacks.append(note)


async def measure(kubeconfig: Path, feed: int, rounds: int) -> None:
    async def state(key: str) -> int:
        return json.loads(await asyncio.to_thread(call, feed, "GET", "/state"))[key]

    async def until_sampled(count: int) -> None:
        while await state("samples") < count:
            await asyncio.sleep(1)

    asyncio.get_running_loop().set_task_factory(
        lambda loop, task, **more: asyncio.Task(Timed(task), loop=loop, **more)
    )
    addresses = [("127.0.0.1", free_port()) for _ in range(2)]
    settings = Settings(kubeconfig=kubeconfig, namespace="plimsoll-system", sizing=True, rebalancing="report")
    serving = asyncio.create_task(service._serve(settings, *addresses))
    while not await state("writes"):  # the stored profiles come first
        await asyncio.sleep(1)
    await until_sampled(1)  # the first round also makes every row
    await asyncio.sleep(3)
    stretches.clear()
    time_collections()
    await until_sampled(await state("samples") + rounds)
    print(f"{'ms of CPU':<44}{'count':>8}{'total':>8}{'median':>8}{'p99':>8}{'longest':>8}")
    for name, each in sorted(stretches.items(), key=lambda item: -sum(item[1]))[:12]:
        figures = "".join(f"{figure:8.2f}" for figure in np.percentile(each, [50, 99, 100]))
        print(f"{name[:43]:<44}{len(each):8}{sum(each):8.0f}{figures}", flush=True)
    gc.unfreeze()
    began = time.thread_time()
    gc.collect()
    print(f"The hourly collection of all garbage takes {1e3 * (time.thread_time() - began):.0f} ms.")
    asyncio.get_running_loop().set_task_factory(None)
    serving.cancel()
    await asyncio.wait([serving])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=2, help="of reading every pod's usage")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Processes(Path(folder))) as processes:
        feed = start_feed(processes, Path(folder), options.nodes, "sizing_feed.py")
        uvloop.run(measure(Path(folder) / "kubeconfig", feed, options.rounds))


if __name__ == "__main__":
    main()
