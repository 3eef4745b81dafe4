"""Runs stretches of a trace on the real kube-scheduler, and compares with what the simulator predicts.

python benchmarks/live_replay.py TRACE [--stretches 3] [--hours 40]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from plimsoll_sandbox.demo.replay import TICK_S, USAGE_INTERVAL_S, Replay
from plimsoll_sandbox.demo.stretch import Stretch, cut
from plimsoll_sandbox.sandbox import Sandbox
from plimsoll_simulation.placement import replay, scheduler
from plimsoll_traces import FOREVER, Nodes, PlacementTrace, Pods, Usage, read_placement
from plimsoll_traces.base import texts

ORDERS = 12  # the live order of a tick's pods is a race, so the prediction is a range over orders


def pod_lives(stretch: Stretch) -> list[tuple[int, int, int]]:
    """Each pod's first tick, the tick after its last, and its Deployment."""
    lives = []
    for column in range(stretch.replicas.shape[1]):
        running: list[int] = []
        for tick in range(stretch.ticks + 1):
            count = stretch.replicas[tick, column] if tick < stretch.ticks else 0
            rolled = (
                count and running and stretch.revision[tick, column] != stretch.revision[tick - 1, column]
            )
            kept = 0 if rolled else count
            lives += [(first, tick, column) for first in running[kept:]]
            running = running[:kept]
            running += [tick] * (count - len(running))
    return lives


def as_trace(stretch: Stretch, rng: np.random.Generator) -> PlacementTrace:
    """The stretch on the live replay's own clock."""
    lives = np.array(pod_lives(stretch))
    first, last, column = lives[np.lexsort((rng.random(len(lives)), lives[:, 0]))].T
    count, nodes = len(first), len(stretch.capacity)
    pod = np.repeat(np.arange(count), last - first)
    tick = np.concatenate([np.arange(*life) for life in zip(first, last, strict=True)])
    cpu, memory = stretch.usage[tick, column[pod]].T
    return PlacementTrace(
        nodes=Nodes(
            name=texts([f"node-{row}" for row in range(nodes)]),
            zone=stretch.zones,
            capacity=stretch.capacity,
            slots=np.full(nodes, 110),
            created=np.zeros(nodes, np.int64),
            ended=np.full(nodes, FOREVER),
        ),
        pods=Pods(
            name=texts([f"pod-{row}" for row in range(count)]),
            namespace=texts(["demo"] * count),
            kind=texts(["Deployment"] * count),
            workload=texts([f"app-{number}" for number in column]),
            created=first * TICK_S,
            ended=last * TICK_S,
            request=stretch.request[first, column],
            limit=np.zeros((count, 2)),
            priority=np.zeros(count, np.int64),
            max_wait=np.full(count, np.inf),
            node=np.full(count, -1),
            allowed=np.zeros(count, np.int64),
        ),
        usage=Usage.from_rows(pod=pod, step=tick, cpu=cpu, memory=memory, steps=stretch.ticks),
        allowed_nodes=np.ones((1, nodes), bool),
        step=TICK_S,
    )


def predicted(stretch: Stretch, policy: str) -> list[float]:
    traces = (as_trace(stretch, np.random.default_rng(seed)) for seed in range(ORDERS))
    return [
        replay(trace, scheduler(policy), seed=seed, warm_up=stretch.warm_up * TICK_S).measures["hot_pods"]
        for seed, trace in enumerate(traces)
    ]


def live(stretch: Stretch) -> tuple[float, float]:
    player = Replay(stretch)
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox(Path(folder), pod_usage=player.pod_usage) as sandbox,
    ):
        sandbox.start_scheduler()
        sandbox.start_extender(f"--usage-interval={USAGE_INTERVAL_S}")
        observed = player.run(sandbox)
    return observed["stock"].hot_pods, observed["plimsoll"].hot_pods


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--stretches", type=int, default=3)
    parser.add_argument("--hours", type=int, default=40)
    args = parser.parse_args()
    trace, rows = read_placement(args.trace), []
    print(
        "| Stretch | Stock, predicted | Stock, live | Plimsoll, predicted | Plimsoll, live |",
        "|---" * 5 + "|",
        sep="\n",
    )
    for seed in range(1, args.stretches + 1):
        print(f"Replaying stretch {seed} of {args.stretches} ...", file=sys.stderr)
        stretch = cut(trace, ticks=args.hours, seed=seed)
        sides = list(
            zip((predicted(stretch, name) for name in ("default", "irl")), live(stretch), strict=True)
        )
        cells = [
            f"{np.mean(runs):.1f} ({min(runs):.1f} to {max(runs):.1f}) | {seen:.1f}" for runs, seen in sides
        ]
        print(f"| {seed} | {' | '.join(cells)} |", flush=True)
        rows.append([value for runs, seen in sides for value in (np.mean(runs), seen)])
    print(f"| Mean | {' | '.join(f'{mean:.1f}' for mean in np.mean(rows, axis=0))} |")


if __name__ == "__main__":
    main()
