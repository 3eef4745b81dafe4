"""The past use of each workload's average replica, from Prometheus."""

from collections import defaultdict
from collections.abc import AsyncIterator
from statistics import fmean

from plimsoll_kube.objects.core import Metadata
from plimsoll_kube.objects.tools import NAMERS, TOOLS, TOOLS_PODS
from plimsoll_kube.objects.workloads import RANDOM, RUN_KINDS, workload_of
from plimsoll_kube.usage.prometheus import Prometheus
from plimsoll_kube.usage.state import State, exported

HISTORY_SECONDS = 24 * 3600
_SLICE_SECONDS = 3 * 3600  # one query for a whole day could exhaust a large Prometheus
_STEP_SECONDS = 600
# Most pods are averaged by Prometheus, under the names that controllers give. A later match wins.
_POD_NAMES = {
    "StatefulSet": "(.+)-[0-9]{1,4}",
    "Deployment": f"(.+)-{RANDOM}{{6,10}}-{RANDOM}{{5}}",
    "CronJob": f"(.+)-[23][0-9]{{7}}-{RANDOM}{{5}}",
}

History = list[tuple[float, float, float]]  # time, CPU, memory
_Points = dict[float, float]


async def workload_history(
    prometheus: Prometheus, *, cpu_query: str, memory_query: str, now: float
) -> AsyncIterator[tuple[str, History]]:
    """The last day, in slices. Keys are namespace/kind/name."""
    for back in range(HISTORY_SECONDS, 0, -_SLICE_SECONDS):
        state = await State.of(prometheus, at=now - back + _SLICE_SECONDS, seconds=_SLICE_SECONDS)
        marked = {key[:2]: pod for key, pod in (await state.metadata(only=_marked_pods(state))).items()}
        cpu = {workload: points async for workload, points in _past(state, cpu_query, marked)}
        async for workload, memory in _past(state, memory_query, marked):
            cores = cpu.get(workload, {})
            yield workload, [(at, cores[at], used) for at, used in sorted(memory.items()) if at in cores]


def _marked_pods(state: State) -> str:
    """A query for the pods that a tool or a user may have named, and for runs."""
    labels = dict.fromkeys(exported("label", tool.keys[0]) for tool in NAMERS + TOOLS)
    parts = [
        *(state.seen("kube_pod_labels", f'{label}!=""') for label in labels),
        state.seen("kube_pod_owner", f'{state.layout.label("pod")}=~"{TOOLS_PODS}"'),
        state.seen("kube_pod_owner", f'owner_kind=~"{"|".join(RUN_KINDS)}"', 'owner_name!~".+-[0-9]{8}"'),
    ]
    return state.layout.max_by(("namespace", "pod"), " or ".join(parts))


async def _past(
    state: State, query: str, marked: dict[tuple[str, str], Metadata]
) -> AsyncIterator[tuple[str, _Points]]:
    pods = f"sum by (namespace, pod) ({query}\n)"  # it may end in a comment
    # Without kube-state-metrics, a tool's pod is known by its name alone, and keeps a series of its own.
    kinds = {f"{kind}/$1": pattern for kind, pattern in _POD_NAMES.items()}
    usual = f"{pods} unless on (namespace, pod) {_marked_pods(state)}"
    for workload, pattern in (kinds | {"/$1": f"({TOOLS_PODS})"}).items():
        usual = f'label_replace({usual}, "workload", "{workload}", "pod", "{pattern}")'
    runs: defaultdict[str, defaultdict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    queries = [f"avg by (namespace, workload) ({usual})"]
    queries += [f"{pods} and on (namespace, pod) {_marked_pods(state)}"] if marked else []
    start = state.at - _SLICE_SECONDS + _STEP_SECONDS
    for text in queries:
        async for batch in state.prometheus.query_range(
            text, start=start, end=state.at, step_seconds=_STEP_SECONDS
        ):
            for series in batch:
                namespace, workload = series.labels.get("namespace", ""), series.labels.get("workload", "")
                if workload and not workload.startswith("/"):
                    yield f"{namespace}/{workload}", dict(series.points())
                elif name := workload[1:] or series.labels.get("pod"):
                    pod = marked.get((namespace, name), Metadata())
                    pod.name = name
                    run = runs["/".join([namespace, *workload_of(pod)[:2]])]
                    for at, value in series.points():
                        run[at].append(value)
    for workload, values in runs.items():
        yield workload, {at: fmean(found) for at, found in values.items()}
