"""`plimsoll demo` and `plimsoll sandbox up`."""

import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from plimsoll_cli.errors import reported
from plimsoll_kube.api.errors import KubeError

app = typer.Typer(no_args_is_help=True, help="Run a real local control plane with simulated nodes.")


@contextmanager
def _until_interrupted(exit_code: int) -> Iterator[None]:
    """Makes every signal to stop unwind the stack, as Ctrl-C does, so that the sandbox is cleared away."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped.", err=True)
        raise typer.Exit(exit_code) from None


def demo(
    trace: Annotated[
        Path | None, typer.Option(help="Replay this placement trace, not generated usage.")
    ] = None,
    hours: Annotated[int, typer.Option(min=4, max=120, help="Hours to replay, at 2 seconds each.")] = 40,
    seed: Annotated[int, typer.Option(min=0, help="Picks the stretch and its workloads.")] = 1,
) -> None:
    """See sizing, placement and quota at work on a real local control plane, in about three minutes."""
    with _until_interrupted(exit_code=130):
        from plimsoll_sandbox.demo.acts import run_demo
        from plimsoll_sandbox.errors import SandboxError
        from plimsoll_traces import TraceError

        with reported(SandboxError, KubeError, TraceError):
            run_demo(trace, hours=hours, seed=seed)


@app.command()
def up(
    folder: Annotated[Path, typer.Option("--dir", help="Where the kubeconfig, the logs and the state go.")],
    nodes: Annotated[int, typer.Option(min=0, max=5000, help="Simulated nodes of 8 cores and 32 GiB.")] = 6,
    kubernetes: Annotated[str | None, typer.Option(help="A minor version, from 1.30 to 1.34.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A chart value, as for Helm. Repeat it for several."),
    ] = None,
    autoscaler: Annotated[
        Literal["none", "karpenter", "cluster-autoscaler"],
        typer.Option(help="Add and remove nodes by that autoscaler's rules, in seconds instead of minutes."),
    ] = "none",
) -> None:
    """Run the demo's cluster, empty, for kubectl. It stays in the foreground until Ctrl-C."""
    with _until_interrupted(exit_code=0):
        from plimsoll_sandbox import manifests
        from plimsoll_sandbox.binaries import DEFAULT_VERSION
        from plimsoll_sandbox.errors import SandboxError
        from plimsoll_sandbox.sandbox import Sandbox

        typer.echo("Starting the sandbox ...", err=True)
        with (
            reported(SandboxError, KubeError),
            Sandbox(folder, version=kubernetes or DEFAULT_VERSION, settings=settings or ()) as sandbox,
        ):
            autoscaling = None if autoscaler == "none" else sandbox.autoscaler(autoscaler)
            if autoscaling:
                autoscaling.add_nodes(nodes)
            else:
                for number in range(nodes):
                    sandbox.api.create(manifests.numbered_node("node", number))
            services = sandbox.start_services("--usage-interval=5")
            if autoscaling:
                autoscaling.start()
            kubeconfig = sandbox.plane.publish_kubeconfig()
            typer.echo(
                f"Kubernetes {sandbox.plane.version} is ready, with {nodes} nodes. In another shell:\n\n"
                f"  export KUBECONFIG={shlex.quote(str(kubeconfig))}\n"
                f"  export PATH={shlex.quote(str(sandbox.plane.program('kubectl').parent))}:$PATH\n"
                "  kubectl top nodes\n"
            )
            if extender := services.get("extender"):
                typer.echo(
                    f"Extender: http://127.0.0.1:{extender.port}, "
                    f"with metrics at http://127.0.0.1:{extender.metrics_port}/metrics"
                )
            if operator := services.get("operator"):
                typer.echo(f"Operator: metrics at http://127.0.0.1:{operator.metrics_port}/metrics")
            typer.echo(f"Logs: {sandbox.plane.logs}\nCtrl-C stops it all.")
            while True:
                sandbox.plane.processes.check()
                time.sleep(1)
