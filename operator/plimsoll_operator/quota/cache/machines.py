"""What a node can give to a pool."""

from typing import NamedTuple

from plimsoll_kube.objects.constraints import tolerates
from plimsoll_kube.objects.core import Node, Quantities, Taint
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.pools import QuotaPool


class Machine(NamedTuple):
    labels: dict[str, str]
    allocatable: Amounts  # by quota key
    capacity: Amounts  # with what the kubelet and the system reserve
    usable: bool
    taints: list[Taint]  # those that keep pods off

    @classmethod
    def of(cls, node: Node) -> "Machine":
        allocatable = _by_quota_key(node.status.allocatable)
        down = any(c.type == "Ready" and c.status != "True" for c in node.status.conditions or ())
        return cls(
            node.metadata.labels or {},
            allocatable,
            allocatable | _by_quota_key(node.status.capacity),
            not down and not node.spec.unschedulable,
            [taint for taint in node.spec.taints or () if taint.effect != "PreferNoSchedule"],
        )

    def offer(self, pool: QuotaPool) -> tuple[list[str], str | None]:
        """The keys that count for a pool whose selector matches, and why the others do not."""
        if not self.usable:
            return [], "not ready or cordoned"
        barring = [taint for taint in self.taints if not tolerates(pool.tolerations, taint)]
        if not barring or pool.nodes.singles_out:
            return list(self.allocatable), None
        devices = list(filter(keys.is_extended, self.allocatable))
        if others := [taint for taint in barring if not _keeps_for(devices, taint)]:
            return [], f"tainted {others[0].key}"
        return devices, f"tainted {barring[0].key}, but for devices"


def _by_quota_key(resources: Quantities | None) -> Amounts:
    amounts = keys.amounts_of({f"requests.{name}": value for name, value in (resources or {}).items()})
    return {key: value for key, value in amounts.items() if value and keys.is_on_nodes(key)}


def _keeps_for(devices: list[str], taint: Taint) -> bool:
    """Whether it is the usual taint of a node with devices, such as nvidia.com/gpu or sku=gpu."""
    return any(key == f"requests.{taint.key}" or key.rpartition("/")[2] == taint.value for key in devices)
