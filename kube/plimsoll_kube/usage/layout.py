"""How a store labels the series of cAdvisor and kube-state-metrics, and queries that allow for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from plimsoll_kube.usage.prometheus import Prometheus

CPU, MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
_OWN = "container_label_io_kubernetes"  # of a cAdvisor outside the kubelet
# Without honor_labels, a scrape target's own label takes the name, and the series' gets a prefix.
_ALIASES = {
    "namespace": ("exported_namespace", f"{_OWN}_pod_namespace"),
    "pod": ("exported_pod", "pod_name", f"{_OWN}_pod_name"),
    "container": ("exported_container", "container_name", f"{_OWN}_container_name"),
    "node": ("exported_node",),
    "uid": ("exported_uid",),
}


@dataclass(frozen=True)
class Layout:
    present: frozenset[str] = frozenset({"container"})  # labels that some series has

    def label(self, name: str) -> str:
        """The label that really holds this."""
        return next((alias for alias in _ALIASES.get(name, ()) if alias in self.present), name)

    def max_by(self, labels: Sequence[str], query: str) -> str:
        """Folds copies from two replicas or scrape jobs into one series, with the usual names of labels."""
        renamed = {name: alias for name in labels if (alias := self.label(name)) != name}
        if renamed:
            # Series may differ only in a label that is about to be overwritten, so a copy keeps them apart.
            query = f"max by ({', '.join([*labels, *renamed.values()])}) ({query})"
            sources = ", ".join(f'"{name}"' for name in renamed)
            query = f'label_join({query}, "scraped_as", ",", {sources})'
        for name, alias in renamed.items():
            query = f'label_replace({query}, "{name}", "$1", "{alias}", "(.+)")'
        return f"max by ({', '.join(labels)}) ({query})"

    def usage(self, metric: str, *, rate_seconds: int = 0, selector: str = "") -> str:
        """Each container's use. A pod whose containers are not told apart has one series, with none."""
        pod, container = self.label("pod"), self.label("container")

        def read(matchers: str) -> str:
            series = series_of(metric, f'{pod}!=""', matchers, selector)
            return f"rate({series}[{rate_seconds}s])" if rate_seconds else series

        if container not in self.present:
            # The pod's own cgroup holds the most. Where it is dropped, those of the containers add up to it.
            each = self.max_by(("namespace", "pod", "id", "name"), read('image!=""'))
            total = f'label_replace(sum by (namespace, pod) ({each}), "part", "sum", "", "")'
            return f"max by (namespace, pod) ({total} or {self.max_by(('namespace', 'pod'), read(''))})"
        containers = read(f'{container}!="", {container}!="POD"')
        if rate_seconds:  # a restart starts a new series
            containers = f"sum without (id, name, image, cpu) ({containers})"
        whole = self.max_by(("namespace", "pod"), read(f'{container}="", image=""'))  # as under gVisor
        return f"{self.max_by(('namespace', 'pod', 'container'), containers)} or on (namespace, pod) {whole}"


def series_of(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(filter(None, matchers))}}}"


async def read_layout(
    prometheus: Prometheus, metrics: Sequence[str], *, at: float, seconds: float, selector: str = ""
) -> Layout:
    """From the series of these metrics, which one job scrapes, in the `seconds` up to `at`."""
    probes = [
        f'label_replace(count(last_over_time({series}[{seconds:.0f}s])), "found", "{label}", "", "")'
        for label in ("container", *(alias for aliases in _ALIASES.values() for alias in aliases))
        for metric in metrics
        if (series := series_of(metric, f'{label}!=""', selector))
    ]
    batches = prometheus.query(" or ".join(probes), at=at)
    return Layout(frozenset({series.labels.get("found", "") async for batch in batches for series in batch}))
