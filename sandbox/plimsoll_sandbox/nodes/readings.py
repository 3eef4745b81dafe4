"""Reads demand against what was served. Only the sandbox knows the demand: Plimsoll sees the usage alone."""

from dataclasses import dataclass

from plimsoll_kube.objects.quantities import amount
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.nodes.metrics_api import DEMAND, ROOT
from plimsoll_sandbox.nodes.script import setting


@dataclass(frozen=True)
class Served:
    demand: float  # cores, as is `cpu`
    cpu: float
    memory: float  # bytes

    @property
    def unserved(self) -> float:
        return round(max(self.demand - self.cpu, 0), 6)


def served_by_node(api: Api, selector: str = "") -> dict[str, Served]:
    """A node's demand leaves out what its pods' own limits hold back."""
    samples = api.items(f"{ROOT}/nodes", labelSelector=selector)
    return {sample["metadata"]["name"]: _served(sample, [sample]) for sample in samples}


def served_by_pod(api: Api, namespace: str, selector: str = "") -> dict[str, Served]:
    samples = api.items(f"{ROOT}/namespaces/{namespace}/pods", labelSelector=selector)
    return {sample["metadata"]["name"]: _served(sample, sample["containers"]) for sample in samples}


def _served(sample: Json, parts: list[Json]) -> Served:
    if (demand := setting(sample, DEMAND)) is None:
        raise SandboxError("this cluster is not a sandbox, so nothing says what its pods demand")
    cpu, memory = (sum(amount(part["usage"][key]) for part in parts) for key in ("cpu", "memory"))
    return Served(amount(demand), cpu, memory)
