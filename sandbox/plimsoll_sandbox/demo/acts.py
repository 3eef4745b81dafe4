"""Runs the demo in a sandbox of its own."""

import tempfile
from pathlib import Path

from rich.console import Console

from plimsoll_sandbox.demo.placement import show_placement
from plimsoll_sandbox.demo.quota import show_quota
from plimsoll_sandbox.demo.replay import USAGE_INTERVAL_S, Replay
from plimsoll_sandbox.demo.sizing import SETTINGS, Shop, show_sizing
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
    shop, replay = Shop(seed), Replay(stretch)
    with tempfile.TemporaryDirectory(prefix="plimsoll-demo-") as folder:
        console.print("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler ...")
        with Sandbox(
            Path(folder),
            settings=SETTINGS,
            pod_usage=lambda pod: shop.pod_usage(pod) or replay.pod_usage(pod),
        ) as sandbox:
            sampling = f"--usage-interval={USAGE_INTERVAL_S}"
            extender, _ = sandbox.start_plimsoll(sampling)
            console.print(
                f"Kubernetes {sandbox.api.get('/version')['gitVersion']} and Plimsoll are up on loopback. "
                "The nodes and their usage are simulated.\n"
            )
            show_sizing(console, sandbox, shop)
            extender.process.stop(grace_s=10)
            extender = sandbox.start_extender(sampling, "--goal=spread")
            show_placement(console, sandbox, extender, stretch, replay, source)
            show_quota(console, sandbox.api)
