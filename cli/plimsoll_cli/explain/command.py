"""`plimsoll explain`."""

import logging
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from plimsoll_cli import extender as shared
from plimsoll_cli import prometheus as access
from plimsoll_cli.errors import fail, reported

if TYPE_CHECKING:
    from plimsoll_extender.explaining.explanation import Explanation, Pair

_GUARD_REASONS = {
    "slo": "the actor's choice was expected to break an SLO",
    "out_of_range": "this is outside what the actor was trained on",
    "non_finite": "the actor's scores were not finite",
    "error": "the actor failed",
}


def explain(
    pod: Annotated[
        str | None, typer.Argument(help="A pod, or a workload such as deploy/web. With -f, one of several.")
    ] = None,
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Option("--file", "-f", help="The manifest of a pod or a workload, or - for standard input."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="By default the manifest's, or kubectl's.")
    ] = None,
    extender: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Ask this running extender, with all that it has learned."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many nodes the table shows.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print every node, as JSON.")] = False,
    kubeconfig: shared.Kubeconfig = None,
    policy: shared.PolicyName = "irl",
    goal: Annotated[
        Literal["spread", "pack"] | None,
        typer.Option(help="By default, the goal that the cluster's Plimsoll has."),
    ] = None,
    hot_cpu: shared.HotCpu = shared.HOT_CPU,
    hot_memory: shared.HotMemory = shared.HOT_MEMORY,
    model: shared.ModelPath = None,
    zone_label: shared.ZoneLabel = shared.ZONE_LABEL,
    prometheus_url: shared.PrometheusUrl = None,
    prometheus_token_file: access.TokenFile = None,
    prometheus_ca_file: access.CaFile = None,
    prometheus_basic_auth_file: access.BasicAuthFile = None,
    prometheus_header: access.Headers = None,
    prometheus_header_file: access.HeaderFiles = None,
    prometheus_query: shared.Queries = None,
) -> None:
    """Say why a pod or a manifest has its size, and how Plimsoll ranks the nodes for it. Changes nothing."""
    import asyncio

    import msgspec
    from rich.console import Console

    from plimsoll_cli.explain.ranks import ask
    from plimsoll_cli.explain.subjects import ExplainError, manifest_subject, parse_name
    from plimsoll_extender.settings import Settings
    from plimsoll_kube.api.errors import KubeError
    from plimsoll_policy.models.files import ModelError

    if not (pod or file):
        fail("name a pod, or give a manifest with -f")
    queries = access.named_queries(prometheus_url, prometheus_query)
    prometheus = access.access_to(
        prometheus_url,
        token_file=prometheus_token_file,
        ca_file=prometheus_ca_file,
        basic_auth_file=prometheus_basic_auth_file,
        headers=prometheus_header,
        header_files=prometheus_header_file,
    )
    hot = shared.hot_line(hot_cpu, hot_memory)
    usual = "irl", "spread", (shared.HOT_CPU, shared.HOT_MEMORY), shared.ZONE_LABEL
    if extender and (model or prometheus or (policy, goal or "spread", hot, zone_label) != usual):
        fail("a running extender answers with its own policy, goal, model and usage: leave those options out")
    settings = Settings(
        kubeconfig=kubeconfig,
        policy=policy,
        hot=hot,
        model=model,
        zone_label=zone_label,
        prometheus=prometheus,
        queries=queries,
    )
    logging.basicConfig(format="warning: %(message)s")
    with reported(ExplainError, KubeError, ModelError):
        named = parse_name(pod or "", namespace)
        subject = manifest_subject(file, named) if file else named
        with Console(stderr=True).status("Connecting") as status:
            size, ranks = asyncio.run(
                ask(subject, settings, goal=goal, extender_url=extender, progress=status.update)
            )
    explanation = None if isinstance(ranks, KubeError) else ranks
    if not explanation:
        typer.echo(f"warning: the nodes are not ranked: {ranks}", err=True)
    if as_json:
        fields = msgspec.to_builtins(explanation) if explanation else {}
        typer.echo(msgspec.json.format(msgspec.json.encode(fields | {"size": size})))
        return
    for label, sentence in zip(("Size", "", ""), size, strict=False):
        typer.echo(f"{label:<11}{''.join(filter(str.isprintable, sentence))}")
    if explanation:
        _show(explanation, top)


def _show(explanation: "Explanation", top: int) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for label, text in _facts(explanation):
        console.print(f"{label:<11}{''.join(filter(str.isprintable, text))}")
    if explanation.nodes:
        caption = "Loads are CPU / memory, in percent of allocatable."
        table = Table(
            "Rank", "Node", "Pods", "Requested", "Measured", "Expected", "With pod", box=None, pad_edge=False
        )
        table.columns[1].overflow = "fold"
        for rank, node in enumerate(explanation.nodes, 1):
            if rank <= top or node.name == explanation.bound_to:
                loads = node.requested, node.measured, node.expected, node.expected_with_pod
                table.add_row(str(rank), node.name, str(node.pods), *map(_percent, loads))
        console.print("", table, caption, sep="\n")


def _facts(explanation: "Explanation") -> list[tuple[str, str]]:
    profile = explanation.profile
    seconds = profile.observed_seconds
    span = f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{max(seconds, 1):.0f} s"
    basis = f"from {span} of its workload's usage" if seconds else "from requests: its workload is unmeasured"
    decided = explanation.policy or "nobody: no node can take the pod"
    if explanation.guard:
        decided += f", because {_GUARD_REASONS.get(explanation.guard, explanation.guard)}"
    facts = [
        *([("Pod", explanation.pod)] if explanation.pod else []),
        ("Workload", profile.workload),
        ("Requests", _amounts(profile.requested)),
        ("Profile", f"{_amounts(profile.expected)}, give or take {_amounts(profile.spread)}, {basis}"),
        ("Goal", explanation.goal),
        ("Ranked by" if explanation.why else "Decided by", decided),
    ]
    if explanation.bound_to:
        facts.append(("Bound to", explanation.bound_to))
    if explanation.placed_by:
        facts.append(("Placed by" if explanation.bound_to else "Goes to", explanation.placed_by))
    if explanation.why:
        facts.append(("Why", explanation.why))
    if scored := explanation.when_scheduled:
        facts.append(("Back then", f"{scored.policy} chose {scored.first_choice}"))
    if reasons := Counter(explanation.ruled_out.values()):
        facts.append(("Ruled out", ", ".join(f"{count} ({why})" for why, count in reasons.most_common())))
    return facts


def _amounts(pair: "Pair") -> str:
    return f"{pair.cpu:.2f} cores and {pair.memory / 2**20:,.0f} MiB"


def _percent(pair: "Pair | None") -> str:
    return f"{100 * pair.cpu:3.0f} / {100 * pair.memory:3.0f}" if pair else "no sample"
