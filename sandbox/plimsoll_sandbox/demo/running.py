"""Runs the demo in a sandbox of its own."""

import tempfile
from pathlib import Path

from rich.console import Console

from plimsoll_sandbox.demo.placement import show_placement
from plimsoll_sandbox.demo.quota import show_quota
from plimsoll_sandbox.demo.replaying import USAGE_INTERVAL_S, Replay
from plimsoll_sandbox.demo.stretch import cut
from plimsoll_sandbox.sandbox import Sandbox
from plimsoll_traces import read_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement


def run_demo(trace_folder: Path | None, *, hours: int, seed: int) -> None:
    console = Console(highlight=False, markup=False)
    if trace_folder is None:
        trace = compose_placement(PlacementRecipe(seed=seed, load=0.62, request=0.9))
    else:
        trace = read_placement(trace_folder)
    source = f"from {trace_folder}" if trace_folder else "generated"
    stretch = cut(trace, ticks=hours, seed=seed)
    replay = Replay(stretch)
    with tempfile.TemporaryDirectory(prefix="plimsoll-demo-") as folder:
        console.print("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler ...")
        with Sandbox(Path(folder), pod_usage=replay.pod_usage) as sandbox:
            extender, _ = sandbox.start_plimsoll(f"--usage-interval={USAGE_INTERVAL_S}")
            console.print(
                f"Kubernetes {sandbox.api.get('/version')['gitVersion']} and Plimsoll are up on loopback. "
                f"The nodes are simulated, and their usage is {source}.\n"
            )
            show_placement(console, sandbox, extender, stretch, replay)
            show_quota(console, sandbox.api)
