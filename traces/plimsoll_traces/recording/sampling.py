"""Samples a live cluster through its API server and metrics.k8s.io."""

from contextlib import suppress

from plimsoll_kube.api.client import Client, Shape, decode
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.objects.core import UNFINISHED_PODS, Node
from plimsoll_kube.objects.moving import MovablePod
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.objects.scaling import HPAS, VPAS, Hpa, Vpa
from plimsoll_kube.usage.metrics_api import MetricsApi
from plimsoll_traces.recording.autoscaling import autoscaler_signs
from plimsoll_traces.recording.rules import Rules, label_key
from plimsoll_traces.recording.stretches import SeenNode, Stretch, pod_identity, seen_pod

_AUTOSCALER_STATUS = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"


def _rules(pod: MovablePod) -> Rules:
    spec = pod.spec
    return Rules(
        selector=tuple(sorted((spec.node_selector or {}).items())),
        terms=spec.required_terms,
        tolerations=tuple(spec.tolerations or ()),
        has_volume=any(volume.persistent_volume_claim for volume in spec.volumes or ()),
    )


async def sample_objects(client: Client, stretch: Stretch, step: int) -> None:
    """Adds the nodes, and the pods on them. If either list fails, it adds nothing."""
    nodes = await client.list_as("/api/v1/nodes", Node)
    pods = {}
    async for batch in client.batches("/api/v1/pods", {"fieldSelector": UNFINISHED_PODS}):
        for pod in (decode(item, MovablePod) for item in batch.items):
            if pod.spec.node_name:
                earlier = stretch.pods.get(pod_identity(pod))
                first = earlier.first if earlier else step
                pods[pod_identity(pod)] = seen_pod(pod, _rules(pod), first=first, last=step)
    stretch.pods |= pods
    for node in nodes:
        known = stretch.nodes.get(node.metadata.name)
        stretch.nodes[node.metadata.name] = SeenNode(
            allocatable=node.allocatable,
            labels={label_key(key): value for key, value in (node.metadata.labels or {}).items()},
            taints=tuple(node.spec.taints or ()),
            steps=[*(known.steps if known else ()), step],
        )
    stretch.autoscalers = autoscaler_signs(stretch)  # a taint may be gone by the next sample


async def sample_autoscalers(client: Client, stretch: Stretch, step: int) -> None:
    async def listed(path: str, shape: type[Shape]) -> list[Shape]:
        try:
            return await client.list_as(path, shape)
        except ForbiddenError:
            stretch.notes.add(f"The recorder may not list {path.rpartition('/')[2]}, so it knows of none.")
        except NotFoundError:
            pass
        return []

    def scaled(scaler: Hpa | Vpa) -> str:
        return f"{scaler.metadata.namespace}/{scaler.target.kind}/{scaler.target.name}"

    for hpa in await listed(HPAS, Hpa):
        stretch.hpas[scaled(hpa)] = {goal.resource: goal.share for goal in hpa.utilization_targets}
        stretch.hpa_replicas[scaled(hpa)] = hpa.min_replicas, max(hpa.min_replicas, hpa.max_replicas)
    stretch.vpas |= {scaled(vpa) for vpa in await listed(VPAS, Vpa) if vpa.acts}
    with suppress(ForbiddenError, NotFoundError):
        await client.get(_AUTOSCALER_STATUS)
        stretch.autoscalers.add("cluster-autoscaler")


async def sample_usage(client: Client, stretch: Stretch, step: int) -> None:
    async for batch in MetricsApi(client).pods():
        for sample in batch:
            for series, value in ((stretch.cpu, sample.cpu), (stretch.memory, sample.memory)):
                if sample.key not in series:
                    series[sample.key] = stretch.samples()
                series[sample.key][step - stretch.first] = value


async def sample_quotas(client: Client, stretch: Stretch, step: int) -> None:
    """A team's ask is its QuotaRequest if it has one, and else its ResourceQuota."""
    asks = await _asks(client)
    for quota in await client.list("/api/v1/resourcequotas"):
        namespace, name = quota["metadata"]["namespace"], quota["metadata"]["name"]
        status = quota.get("status", {})
        if (spec := quota.get("spec", {})).get("scopes") or spec.get("scopeSelector"):
            stretch.scoped_quotas.add(f"{namespace}/{name}")
        for key, hard in status.get("hard", {}).items():
            if seen := stretch.quota(namespace, name, key):
                seen.asked[step - stretch.first] = asks.get((namespace, name, seen.resource), amount(hard))
                seen.used[step - stretch.first] = amount(status.get("used", {}).get(key, 0))


async def _asks(client: Client) -> dict[tuple[str, str, str], float]:
    try:
        requests = await client.list("/apis/plimsoll.dev/v1alpha1/quotarequests")
    except (NotFoundError, ForbiddenError):  # Plimsoll is not installed, or not ours to read
        return {}
    asks = {}
    for request in requests:
        metadata, spec = request["metadata"], request["spec"]
        for key, asked in spec["hard"].items():
            quota_name = spec.get("quotaName") or metadata["name"]
            asks[metadata["namespace"], quota_name, key.removeprefix("requests.")] = amount(asked)
    return asks
