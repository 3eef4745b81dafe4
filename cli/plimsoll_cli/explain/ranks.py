"""Gets an explanation from a running extender, or works one out from the cluster as it is now."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import aiohttp
import msgspec

from plimsoll_cli.explain.live import live_subject
from plimsoll_cli.explain.scheduler import devices, who_and_why
from plimsoll_cli.explain.size import why_this_size
from plimsoll_cli.explain.subjects import ExplainError, Name, Subject
from plimsoll_extender.explaining.explanation import Explanation, explain
from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.sampling import Sampler, usage_source
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.scoring import Scorer
from plimsoll_extender.serving.protocol import Arguments
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client, connect
from plimsoll_kube.api.credentials import own_namespace
from plimsoll_kube.api.errors import ForbiddenError, KubeError
from plimsoll_kube.objects.constraints import ConstrainedPod, why_barred
from plimsoll_kube.objects.core import Node
from plimsoll_kube.status.installation import installed_settings, plimsoll_namespace
from plimsoll_policy.placement import Goal, load_model

Progress = Callable[[str], object]


class Answer(NamedTuple):
    size: list[str]  # sentences
    ranks: Explanation | ForbiddenError  # a team may read its own profile, and yet not the nodes


async def ask(
    subject: Subject | Name,
    settings: Settings,
    *,
    goal: Goal | None,
    extender_url: str | None,
    progress: Progress,
) -> Answer:
    async with connect(settings.kubeconfig) as client:
        if isinstance(subject, Name):
            subject = await live_subject(client, subject, usual_namespace=own_namespace(settings.kubeconfig))
        size = await why_this_size(client, subject)
        settings = replace(settings, goal=goal or await _installed_goal(client))
        try:
            return Answer(size, await _ranks(client, subject, settings, extender_url, progress))
        except ForbiddenError as error:
            if not size:
                raise
            return Answer(size, error)


async def _installed_goal(client: Client) -> Goal:
    """`spread` where Plimsoll is not installed yet, or the caller may not see how."""
    try:
        installed = await installed_settings(client, await plimsoll_namespace(client, required=True))
    except KubeError:
        return "spread"
    return "pack" if installed.get("goal") == "pack" else "spread"


async def _ranks(
    client: Client, subject: Subject, settings: Settings, extender_url: str | None, progress: Progress
) -> Explanation:
    pod = subject.pod
    progress("Listing nodes")
    nodes = await client.list_as("/api/v1/nodes", Node)
    barred = {node.metadata.name: why for node in nodes if (why := _why_out(pod, node))}
    names = [node.metadata.name for node in nodes if node.metadata.name not in barred]
    if extender_url:
        explanation = await _from_extender(extender_url, pod, names)
    else:
        explanation = await _from_cluster(client, settings, pod, names, progress)
    explanation.ruled_out |= barred
    explanation.pod = pod.metadata.name if pod.metadata.uid else None
    by_name = {node.metadata.name: node for node in nodes}
    explanation.placed_by, explanation.why = who_and_why(subject, explanation, by_name)
    return explanation


def _why_out(pod: ConstrainedPod, node: Node) -> str | None:
    lacking = (f"no {name}" for name in devices(pod) if not node.allocatable.get(name))
    return why_barred(pod.spec, node) or next(lacking, None)


async def _from_cluster(
    client: Client, settings: Settings, pod: ConstrainedPod, names: list[str], progress: Progress
) -> Explanation:
    metrics = Metrics()
    cluster = Cluster(settings, metrics)
    scorer = Scorer(cluster, await asyncio.to_thread(load_model, settings.model), settings, metrics)
    async with usage_source(client, settings) as source:
        progress("Listing pods")
        for watch in cluster.watches(client):
            await watch.relist()
        progress("Reading usage")
        sampler = Sampler(cluster, source, metrics)
        await sampler.recall_last_day()
        await sampler.read_once()
    cluster.ledger.expire(cluster.clock())
    return explain(scorer, pod, names)


async def _from_extender(url: str, pod: ConstrainedPod, names: list[str]) -> Explanation:
    body = msgspec.json.encode(Arguments(pod=pod, node_names=names))
    try:
        async with aiohttp.request(
            "POST", f"{url.rstrip('/')}/explain", data=body, timeout=aiohttp.ClientTimeout(total=30)
        ) as response:
            if response.status == 503:
                raise ExplainError(f"the extender at {url} is still listing the cluster: try again shortly")
            response.raise_for_status()
            return msgspec.json.decode(await response.read(), type=Explanation)
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        raise ExplainError(
            f"no explanation from {url}, which must lead to the extender's --port: {error}"
        ) from error
