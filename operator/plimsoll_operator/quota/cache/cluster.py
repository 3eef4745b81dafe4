"""All that the deciders know of the cluster."""

from collections.abc import Callable

from plimsoll_kube.objects.core import Node, Pod
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace, NodePool, Quota, Request
from plimsoll_operator.quota.cache.machines import Machine
from plimsoll_operator.quota.cache.membership import Membership
from plimsoll_operator.quota.cache.pods import PodBook, PodSums
from plimsoll_operator.quota.cache.store import Store


class ClusterCache:
    """`wake` is told which namespace changed (None for any), and whether somebody is waiting on it."""

    def __init__(self, wake: Callable[[str | None, bool], None] = lambda *_: None) -> None:
        self.pools = Store(names.POOLS, QuotaPool, self._pool_changed)
        self.requests = Store(names.REQUESTS, Request, self._request_changed)
        self.quotas = Store(names.QUOTAS, Quota, self._quota_changed)
        self.namespaces = Store(names.NAMESPACES, Namespace, self._namespace_changed)
        self.node_pools = Store(names.NODE_POOLS, NodePool, self._node_pool_changed)
        self.pods = PodBook()
        self.peaks: dict[str, Amounts] = {}  # each namespace's highest use since its last round
        self._machines: dict[str, Machine] = {}
        self._membership: Membership | None = None
        self._rearranged = False
        self._wake = wake

    @property
    def membership(self) -> Membership:
        if self._membership is None:
            self._membership = Membership(self.pools, self.namespaces, self._machines, self.node_pools)
            self._tell_pods_of_nodes()
        return self._membership

    def pod_sums(self, namespace: str, now: float) -> PodSums:
        """For the webhooks, which a standby serves too, though it never works out the membership."""
        self._tell_pods_of_nodes()
        return self.pods.sums(namespace, now)

    def _tell_pods_of_nodes(self) -> None:
        if self._rearranged:
            self.pods.set_nodes({name: machine.allocatable for name, machine in self._machines.items()})
            self._rearranged = False

    def known_pool_of(self, namespace: str) -> str | None:
        """None too while the membership is out of date, when every decider has been woken anyway."""
        pools = self._membership.pools_of.get(namespace) if self._membership else None
        return pools[0] if pools else None

    def node_changed(self, name: str, node: Node) -> None:
        if self._machines.get(name) != (machine := Machine.of(node)):
            self._machines[name] = machine
            self._rearrange()

    def node_gone(self, name: str) -> None:
        self._machines.pop(name, None)
        self._rearrange()

    def pod_changed(self, key: str, pod: Pod) -> None:
        if self.pods.changed(key, pod):
            namespace = key.partition("/")[0]
            self._wake(
                namespace, any(request.refusals for request in self.requests.within(namespace).values())
            )

    def _rearrange(self) -> None:
        self._membership, self._rearranged = None, True
        self._wake(None, True)

    def _pool_changed(self, old: QuotaPool | None, new: QuotaPool | None) -> None:
        if not old or not new or (old.uid, old.generation) != (new.uid, new.generation):
            self._rearrange()

    def _node_pool_changed(self, old: NodePool | None, new: NodePool | None) -> None:
        if not old or not new or old.limits != new.limits:
            self._rearrange()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if not old or not new or (old.labels, old.ending) != (new.labels, new.ending):
            self._rearrange()

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        if old and new and not old.answered:
            new.seen_at = old.seen_at
        if changed := new or old:
            refused = bool(old and new and old.refusals != new.refusals)
            self._wake(changed.namespace, not new or not new.answered or refused)

    def _quota_changed(self, old: Quota | None, new: Quota | None) -> None:
        if old and new and old.uid == new.uid:
            new.follow(old)
        if new and new.managed:
            self.peaks[new.namespace] = keys.largest([self.peaks.get(new.namespace, {}), new.admitted])
        elif old:
            self.peaks.pop(old.namespace, None)
        alike = old and new and (old.hard, old.enforced, old.manual) == (new.hard, new.enforced, new.manual)
        if changed := new or old:
            self._wake(changed.namespace, not alike)
