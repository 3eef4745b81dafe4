"""`plimsoll demo` and `plimsoll sandbox`."""

import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from plimsoll_cli.errors import reported
from plimsoll_kube.api.errors import KubeError

if TYPE_CHECKING:
    from plimsoll_sandbox.sandbox import Sandbox

_SAMPLE_OFTEN = "--usage-interval=5"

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
    """See sizing, placement and quota at work on a real local control plane, in about four minutes."""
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
        Literal["none", "karpenter", "cluster-autoscaler"] | None,
        typer.Option(
            help="Add and remove nodes by that autoscaler's rules, in seconds instead of minutes. "
            "By default none, or with --history karpenter."
        ),
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Start with five teams, sizing on, and a made-up week of usage.")
    ] = False,
) -> None:
    """Run a local cluster for kubectl and Plimsoll's commands. It stays in the foreground until Ctrl-C."""
    with _until_interrupted(exit_code=0):
        from plimsoll_sandbox import manifests
        from plimsoll_sandbox.binaries import DEFAULT_VERSION
        from plimsoll_sandbox.errors import SandboxError
        from plimsoll_sandbox.history import objects, stages
        from plimsoll_sandbox.sandbox import Sandbox

        typer.echo("Starting the sandbox ...", err=True)
        settings = [*(stages.SETTINGS if history else ()), *(settings or ())]
        autoscaler = autoscaler or ("karpenter" if history else "none")
        version, pod_usage = kubernetes or DEFAULT_VERSION, objects.present_script if history else None
        with (
            reported(SandboxError, KubeError),
            Sandbox(folder, version=version, settings=settings, pod_usage=pod_usage) as sandbox,
        ):
            autoscaling = None if autoscaler == "none" else sandbox.autoscaler(autoscaler)
            if autoscaling:
                autoscaling.add_nodes(nodes)
            else:
                for number in range(nodes):
                    sandbox.api.create(manifests.numbered_node("node", number))
            if history:
                typer.echo("Living through the last eight days ...", err=True)
                stages.lay_out_past(sandbox)
            sandbox.start_services(_SAMPLE_OFTEN)
            if history:
                typer.echo("Starting the teams' workloads ...", err=True)
                stages.start_present(sandbox)
            if autoscaling:
                autoscaling.start()
            _serve(sandbox, settings, first_command="plimsoll ui" if history else "kubectl top nodes")


def _serve(sandbox: "Sandbox", settings: list[str], *, first_command: str) -> NoReturn:
    from plimsoll_sandbox.upgrades import Release, ReleaseFiles

    plane = sandbox.plane
    files, release = ReleaseFiles(plane.folder), Release(plane.version, settings)
    files.write(files.in_force, release)
    nodes = len(sandbox.api.items("/api/v1/nodes"))
    typer.echo(
        f"Kubernetes {plane.version} is ready, with {nodes} nodes. In another shell:\n\n"
        f"  export KUBECONFIG={shlex.quote(str(plane.publish_kubeconfig()))}\n"
        f"  export PATH={shlex.quote(str(plane.program('kubectl').parent))}:$PATH\n"
        f"  {first_command}\n"
    )
    _print_addresses(sandbox)
    typer.echo(f"Logs: {plane.logs}\nCtrl-C stops it all.")
    while True:
        sandbox.check()
        if (wanted := files.read(files.wanted)) and wanted != release:
            sandbox.upgrade(wanted.settings, _SAMPLE_OFTEN)
            release = wanted
            files.write(files.in_force, release)
            typer.echo("\nThe services have restarted with new values.")
            _print_addresses(sandbox)
        time.sleep(1)


def _print_addresses(sandbox: "Sandbox") -> None:
    if extender := sandbox.services.get("extender"):
        typer.echo(
            f"Extender: http://127.0.0.1:{extender.port}, "
            f"with metrics at http://127.0.0.1:{extender.metrics_port}/metrics"
        )
    if operator := sandbox.services.get("operator"):
        typer.echo(f"Operator: metrics at http://127.0.0.1:{operator.metrics_port}/metrics")


@app.command()
def upgrade(
    folder: Annotated[Path, typer.Option("--dir", help="The folder of a running sandbox.")],
    settings: Annotated[
        list[str],
        typer.Option("--set", metavar="KEY=VALUE", help="A chart value, as for Helm. Repeat it for several."),
    ],
) -> None:
    """Change chart values in a running sandbox and keep the others, as `helm upgrade` would."""
    from plimsoll_sandbox import upgrades
    from plimsoll_sandbox.errors import SandboxError

    with reported(SandboxError, KubeError):
        upgrades.upgrade(folder, settings, say=typer.echo)
    typer.echo("The sandbox runs with the new values.")


@app.command()
def load(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Show this namespace's pods, not the nodes.")
    ] = None,
    kubeconfig: Annotated[Path | None, typer.Option(help="By default, the one that kubectl uses.")] = None,
) -> None:
    """Show the CPU that is demanded beside the CPU that is served. A real cluster hides the first."""
    from plimsoll_sandbox.api import Api
    from plimsoll_sandbox.errors import SandboxError
    from plimsoll_sandbox.nodes.readings import served_by_node, served_by_pod

    with reported(SandboxError, KubeError):
        api = Api(kubeconfig)
        rows = served_by_pod(api, namespace) if namespace else served_by_node(api)
    width = max(map(len, ["NODE", *rows]))
    typer.echo(f"{'POD' if namespace else 'NODE':{width}}  DEMANDED  SERVED  UNSERVED  MEMORY")
    for name, row in sorted(rows.items()):
        cores = f"{row.demand:8.2f}  {row.cpu:6.2f}  {row.unserved:8.2f}"
        typer.echo(f"{name:{width}}  {cores}  {row.memory / 2**30:.1f}Gi")
