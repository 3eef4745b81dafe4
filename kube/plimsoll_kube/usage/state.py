"""Reads what kube-state-metrics saw in a span of time."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass

from plimsoll_kube.objects import moving, tools
from plimsoll_kube.objects.core import Metadata, Owner
from plimsoll_kube.objects.workloads import RANDOM, TEMPLATE_HASHES
from plimsoll_kube.sizing.pods import LABEL as SIZING_LABEL
from plimsoll_kube.usage.layout import Layout, read_layout, series_of
from plimsoll_kube.usage.prometheus import Prometheus

Labels = dict[str, str]
PodKey = tuple[str, str, str]

POD = ("namespace", "pod", "uid")
_CONTROLLER, _OWNER = 'owner_is_controller="true"', ("owner_kind", "owner_name")
_KEYS = sorted({*tools.KEYS, *moving.MARKS, moving.LABEL, SIZING_LABEL, "vpaUpdates"})


def exported(prefix: str, key: str) -> str:
    """The name under which kube-state-metrics exports a label or an annotation."""
    return f"{prefix}_" + re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", re.sub(r"\W", "_", key)).lower()


def pod_key(labels: Labels) -> PodKey:
    return labels.get("namespace", ""), labels.get("pod", ""), labels.get("uid", "")


@dataclass(frozen=True, kw_only=True)
class State:
    prometheus: Prometheus
    layout: Layout
    at: float
    seconds: float
    selector: str

    @classmethod
    async def of(cls, prometheus: Prometheus, *, at: float, seconds: float, selector: str = "") -> "State":
        metrics = ("kube_pod_info", "kube_pod_container_resource_requests", "kube_node_status_allocatable")
        layout = await read_layout(prometheus, metrics, at=at, seconds=seconds, selector=selector)
        return cls(prometheus=prometheus, layout=layout, at=at, seconds=seconds, selector=selector)

    def seen(self, metric: str, *matchers: str) -> str:
        return f"last_over_time({series_of(metric, *matchers, self.selector)}[{self.seconds:.0f}s])"

    async def values(self, query: str) -> AsyncIterator[tuple[Labels, float]]:
        async for batch in self.prometheus.query(query, at=self.at):
            for series in batch:
                for _, value in series.points():
                    yield series.labels, value

    def latest(self, metric: str, *by: str, matcher: str = "") -> AsyncIterator[tuple[Labels, float]]:
        """The last value of each series."""
        return self.values(self.layout.max_by(by, self.seen(metric, matcher)))

    async def whole(self, metric: str, *keys: str) -> AsyncIterator[Labels]:
        """All the labels of each series, with `keys` under their usual names."""
        async for labels, _ in self.values(self.seen(metric)):
            yield labels | {key: labels[real] for key in keys if (real := self.layout.label(key)) in labels}

    async def metadata(self) -> defaultdict[PodKey, Metadata]:
        """Owners, and the labels and annotations that Plimsoll reads."""

        def pods(metric: str, *by: str, matcher: str = "") -> AsyncIterator[tuple[Labels, float]]:
            return self.latest(metric, *POD, *by, matcher=matcher)

        found: defaultdict[PodKey, Metadata] = defaultdict(Metadata)
        for prefix in ("label", "annotation"):
            names = {exported(prefix, key): key for key in _KEYS}
            async for labels, _ in pods(f"kube_pod_{prefix}s", *names):
                if marks := {key: labels[name] for name, key in names.items() if name in labels}:
                    metadata = found[pod_key(labels)]
                    setattr(metadata, f"{prefix}s", (getattr(metadata, f"{prefix}s") or {}) | marks)
        owners = {
            pod_key(labels): Owner(labels.get("owner_kind", "Pod"), labels.get("owner_name", "unknown"), True)
            async for labels, _ in pods("kube_pod_owner", *_OWNER, matcher=_CONTROLLER)
        }
        if not owners:  # some stores keep only kube_pod_info
            creator = ("created_by_kind", "created_by_name")
            async for labels, _ in pods("kube_pod_info", *creator, matcher='created_by_kind!~"|<none>"'):
                owners[pod_key(labels)] = Owner(labels[creator[0]], labels.get(creator[1], "unknown"), True)
        replica_sets = self.latest("kube_replicaset_owner", "namespace", "replicaset", "owner_kind")
        parents = {
            (labels.get("namespace"), labels.get("replicaset")): labels.get("owner_kind", "")
            async for labels, _ in replica_sets
        }
        for key, owner in owners.items():
            found[key].owner_references = [owner]
            if owner.kind == "ReplicaSet":
                hashes = _hash_labels(owner.name, parents.get((key[0], owner.name)))
                found[key].labels = (found[key].labels or {}) | hashes
        return found


def _hash_labels(replica_set: str, parent: str | None) -> Labels:
    """A template's hash is seldom exported, but the owner of a ReplicaSet tells which label held it."""
    suffix = replica_set.rpartition("-")[2]
    if parent is None and re.fullmatch(f"{RANDOM}{{6,10}}", suffix):
        parent = "Deployment"
    return {label: suffix for label, kind in TEMPLATE_HASHES.items() if kind == parent}
