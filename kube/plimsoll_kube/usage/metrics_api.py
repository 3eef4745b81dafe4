"""What nodes and pods really use, as metrics.k8s.io reports it."""

import math
from collections.abc import AsyncIterator, Collection
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, Protocol

import msgspec

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.objects.core import Quantities
from plimsoll_kube.objects.durations import duration_seconds
from plimsoll_kube.objects.quantities import Quantity, amount

_API = "/apis/metrics.k8s.io/v1beta1"
_BATCH = 100  # samples that are decoded at a stretch
_PLAIN_LENGTH = 16  # so few digits cannot pass the largest quantity


class Sample(NamedTuple):
    """Use over the `window` seconds up to `time`. What is missing, negative or no number is NaN."""

    key: str  # a node's name, or a pod's namespace/name
    time: float
    window: float
    cpu: float
    memory: float
    containers: tuple[tuple[str, float, float], ...] = ()  # a pod's, if the source tells them apart


class UsageSource(Protocol):
    """Samples come in small batches, between which other tasks run. A failure is a KubeError."""

    def nodes(self, known: Collection[str] = ()) -> AsyncIterator[list[Sample]]:
        """`known` are the cluster's nodes, for a source that spells their names otherwise."""

    def pods(self) -> AsyncIterator[list[Sample]]: ...


class _Name(msgspec.Struct, gc=False):
    name: str
    namespace: str = ""


class _Container(msgspec.Struct, gc=False):
    name: str = ""
    usage: Quantities | None = None


class _Metrics(msgspec.Struct, gc=False):
    metadata: _Name
    timestamp: datetime
    window: str = ""
    usage: Quantities | None = None
    containers: list[_Container] | None = None


_decode = msgspec.json.Decoder(_Metrics).decode
_seconds = lru_cache(maxsize=256)(datetime.timestamp)  # pods that keep the same time share one number


class MetricsApi:
    def __init__(self, client: Client, namespace: str | None = None) -> None:
        """With a `namespace`, only its pods are read."""
        self._client, self._namespace = client, namespace

    def nodes(self, known: Collection[str] = ()) -> AsyncIterator[list[Sample]]:
        return self._samples(f"{_API}/nodes")

    def pods(self) -> AsyncIterator[list[Sample]]:
        return self._samples(in_namespace(f"{_API}/pods", self._namespace))

    async def _samples(self, path: str) -> AsyncIterator[list[Sample]]:
        # No paging: some servers cut the list short at a limit, and offer no next page.
        async for batch in self._client.batches(path, {"limit": "0"}):
            for start in range(0, len(batch.items), _BATCH):
                yield [
                    sample for item in batch.items[start : start + _BATCH] if (sample := read_sample(item))
                ]


def read_sample(item: bytes | msgspec.Raw) -> Sample | None:
    try:
        metrics = _decode(item)
        window = duration_seconds(metrics.window or "0")
    except ValueError:  # without a name or a time, it says nothing
        return None
    cpu = memory = 0.0
    containers = []
    for part in metrics.containers or (_Container(usage=metrics.usage),):
        usage = part.usage or {}
        cores, held = _measured(usage.get("cpu", "")), _measured(usage.get("memory", ""))
        cpu, memory = cpu + cores, memory + held
        if part.name:
            containers.append((part.name, cores, held))
    name, namespace = metrics.metadata.name, metrics.metadata.namespace
    key = f"{namespace}/{name}" if namespace else name
    return Sample(key, _seconds(metrics.timestamp), window, cpu, memory, tuple(containers))


def _measured(quantity: Quantity) -> float:
    """metrics-server's two forms come first. No value repeats, so the cache of `amount` would not help."""
    if isinstance(quantity, str) and len(quantity) <= _PLAIN_LENGTH and quantity.isascii():
        if quantity.endswith("n") and quantity[:-1].isdigit():
            return int(quantity[:-1]) / 1e9
        if quantity.endswith("Ki") and quantity[:-2].isdigit():
            return int(quantity[:-2]) * 1024.0
    return amount(quantity, math.nan)
