"""Looks at what Prometheus holds before a long recording, and names what would spoil it."""

from plimsoll_kube.usage.layout import CPU, MEMORY, read_layout, series_of
from plimsoll_kube.usage.state import State
from plimsoll_traces import TraceError

_CLUSTER_LABELS = ("cluster", "cluster_name", "cluster_id", "k8s_cluster", "k8s_cluster_name", "clusterName")
_PODS = "kube_pod_info"


class _AbsentError(TraceError):
    """Something that a recording needs was not found."""


async def check_store(state: State) -> None:
    """`state` covers the end of the history. If it holds no pod, only recording can tell more."""
    try:
        await _check(state)
    except _AbsentError:
        if not state.prometheus.partial_answers:  # or what seems absent may only have been left out
            raise


async def _check(state: State) -> None:
    if not await _any(state, state.seen(_PODS)):
        await _refuse_several_clusters(state, "kube_node_status_allocatable")
        return
    for metric in ("kube_node_status_allocatable", CPU, MEMORY):
        if not await _any(state, state.seen(metric)):
            raise _AbsentError(await _why_absent(state, metric))
        await _refuse_several_clusters(state, metric)
    layout = await read_layout(
        state.prometheus, [MEMORY], at=state.at, seconds=state.seconds, selector=state.selector
    )
    by_pod = ("namespace", "pod")
    measured = layout.max_by(by_pod, state.seen(MEMORY, f'{layout.label("pod")}!=""'))
    known = state.layout.max_by(by_pod, state.seen(_PODS))
    if not await _any(state, measured):
        raise _AbsentError(
            f"{MEMORY} has no label that names a pod: keep namespace and pod when you relabel it"
        )
    if not await _any(state, f"{measured} and {known}"):
        theirs, ours = [await _example(state, query) for query in (measured, known)]
        raise _AbsentError(
            f"cAdvisor's series name pods such as {theirs}, and those of kube-state-metrics such as {ours}, "
            "and none match: set honor_labels for both jobs, and keep their labels namespace and pod"
        )


async def _any(state: State, query: str) -> bool:
    return bool([count async for _, count in state.values(f"count({query})")])


async def _example(state: State, query: str) -> str:
    found = [labels async for labels, _ in state.values(f"topk(1, {query})")]
    return "".join(f"{labels.get('namespace', '?')}/{labels.get('pod', '?')}" for labels in found)


async def _why_absent(state: State, metric: str) -> str:
    if state.selector and await _any(state, f"last_over_time({series_of(metric)}[{state.seconds:.0f}s])"):
        return f"the selector matches {_PODS} but no {metric}: choose labels that both have"
    source = (
        "kube-state-metrics 2 or later" if metric.startswith("kube_") else "the kubelets' /metrics/cadvisor"
    )
    return f"Prometheus has no {metric}: scrape {source}, and keep that metric"


async def _refuse_several_clusters(state: State, metric: str) -> None:
    found = [labels async for labels, _ in state.latest(metric, *_CLUSTER_LABELS)]
    for label in _CLUSTER_LABELS:
        if len(names := sorted({labels[label] for labels in found if label in labels})) > 1:
            example = f"""--selector '{label}="{names[0]}"'"""
            raise TraceError(f"Prometheus has {len(names)} clusters: choose one, as in {example}")
