"""`plimsoll extender`, and the options that `plimsoll explain` shares with it."""

import json
import logging
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from plimsoll_cli import prometheus as access
from plimsoll_cli.errors import fail, reported

ZONE_LABEL = "topology.kubernetes.io/zone"
HOT_CPU, HOT_MEMORY = 0.85, 0.9
Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, the pod's service account, or ~/.kube/config.")
]
PolicyName = Annotated[Literal["irl", "lpv"], typer.Option(help="The learned policy, or its fallback alone.")]
GoalName = Annotated[
    Literal["spread", "pack"], typer.Option(help="Even out load, or fill nodes for an autoscaler.")
]
HotCpu = Annotated[float, typer.Option(help="A node is hot above this share of its CPU.")]
HotMemory = Annotated[float, typer.Option(help="A node is hot above this share of its memory.")]
ModelPath = Annotated[Path | None, typer.Option(help="A placement model, in place of the shipped one.")]
ZoneLabel = Annotated[str, typer.Option(help="The node label that names a node's zone.")]
PrometheusUrl = Annotated[str | None, typer.Option(help="Read usage from here, not from metrics.k8s.io.")]
Queries = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=PROMQL", help="Sets a query by its name, such as pod-cpu or sli."),
]
LearnFor = Annotated[str, typer.Option(help="No workload is sized on less history than this.")]


def learning_seconds(learn_for: str) -> float:
    from plimsoll_kube.objects.durations import duration_seconds

    try:
        seconds = duration_seconds(learn_for)
    except ValueError as error:
        fail(f"--learn-for: {error}")
    if seconds <= 0:
        fail("--learn-for must be more than 0")
    return seconds


def hot_line(cpu: float, memory: float) -> tuple[float, float]:
    if not (0.1 <= cpu <= 1 and 0.1 <= memory <= 1):
        fail("--hot-cpu and --hot-memory take a share from 0.1 to 1, such as 0.85")
    return cpu, memory


def _namespace_selector(text: str | None) -> dict[str, Any] | None:
    from plimsoll_kube.objects.constraints import selects

    try:
        selector: dict[str, Any] | None = None if text is None else json.loads(text)
        selects(selector or {}, {})
    except (ValueError, AttributeError, KeyError, TypeError):
        fail(f"--routed-namespaces takes a label selector as JSON, and got {text!r}")
    return selector


def extender(
    kubeconfig: Kubeconfig = None,
    namespace: Annotated[
        str | None, typer.Option(help="Where the Lease is kept. Without it, the extender only ranks nodes.")
    ] = None,
    host: Annotated[str, typer.Option(help="Where to listen for kube-scheduler.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="For /prioritize and /filter.")] = 8888,
    metrics_host: Annotated[str | None, typer.Option(help="By default the same as --host.")] = None,
    metrics_port: Annotated[
        int, typer.Option(min=0, max=65535, help="For /healthz, /readyz and /metrics.")
    ] = 9090,
    policy: PolicyName = "irl",
    goal: GoalName = "spread",
    hot_cpu: HotCpu = HOT_CPU,
    hot_memory: HotMemory = HOT_MEMORY,
    model: ModelPath = None,
    zone_label: ZoneLabel = ZONE_LABEL,
    shadow: Annotated[bool, typer.Option("--shadow", help="Score and count, but steer nothing.")] = False,
    load_filter: Annotated[
        bool, typer.Option("--load-filter", help="Let /filter rule out nodes that would be hot.")
    ] = False,
    rebalancing: Annotated[
        Literal["off", "report", "evict"], typer.Option(help="What to do about a node that stays hot.")
    ] = "off",
    hot_for: Annotated[str, typer.Option(help="How long it must have been hot.")] = "3m",
    routed_namespaces: Annotated[
        str | None, typer.Option(metavar="JSON", help="The routing webhook's namespace selector.")
    ] = None,
    node_pool: Annotated[bool, typer.Option("--node-pool", help="Routing keeps to a node pool.")] = False,
    sizing: Annotated[bool, typer.Option("--sizing", help="The operator applies the advice.")] = False,
    learn_for: LearnFor = "24h",
    sizing_model: Annotated[Path | None, typer.Option(help="In place of the shipped sizing model.")] = None,
    forecast_model: Annotated[Path | None, typer.Option(help="In place of the shipped forecast.")] = None,
    usage_interval: Annotated[
        float, typer.Option(min=0.1, max=3600, help="Seconds between readings of usage.")
    ] = 15,
    prometheus_url: PrometheusUrl = None,
    prometheus_token_file: access.TokenFile = None,
    prometheus_ca_file: access.CaFile = None,
    prometheus_basic_auth_file: access.BasicAuthFile = None,
    prometheus_header: access.Headers = None,
    prometheus_header_file: access.HeaderFiles = None,
    prometheus_query: Queries = None,
) -> None:
    """Rank nodes for kube-scheduler by their real load. A changed --model is loaded without a restart."""
    # The matrices are tiny, so more threads would only spin against the scheduler.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from plimsoll_extender.service import run
    from plimsoll_extender.settings import Settings
    from plimsoll_kube.api.errors import KubeError
    from plimsoll_kube.objects.durations import duration_seconds
    from plimsoll_policy.models.files import ModelError

    if rebalancing != "off" and not namespace:
        fail("--rebalancing needs --namespace, for the Lease")
    if rebalancing == "evict" and shadow:
        fail("--rebalancing=evict cannot go with --shadow, which steers no replacement")
    with reported(ValueError):
        hot_for_seconds = duration_seconds(hot_for)
    queries = access.named_queries(prometheus_url, prometheus_query)
    prometheus = access.access_to(
        prometheus_url,
        token_file=prometheus_token_file,
        ca_file=prometheus_ca_file,
        basic_auth_file=prometheus_basic_auth_file,
        headers=prometheus_header,
        header_files=prometheus_header_file,
    )
    settings = Settings(
        kubeconfig=kubeconfig,
        namespace=namespace,
        policy=policy,
        goal=goal,
        hot=hot_line(hot_cpu, hot_memory),
        model=model,
        forecast_model=forecast_model,
        zone_label=zone_label,
        usage_interval_seconds=usage_interval,
        prometheus=prometheus,
        queries=queries,
        shadow=shadow,
        load_filter=load_filter,
        rebalancing=rebalancing,
        hot_for_seconds=hot_for_seconds,
        routed_namespaces=_namespace_selector(routed_namespaces),
        node_pool=node_pool,
        sizing=sizing,
        sizing_model=sizing_model,
        learn_for_seconds=learning_seconds(learn_for),
    )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with reported(KubeError, ModelError):
        run(settings, address=(host, port), metrics_address=(metrics_host or host, metrics_port))
