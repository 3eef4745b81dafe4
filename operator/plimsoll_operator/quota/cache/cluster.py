"""All that the deciders know of the cluster."""

import time
from collections.abc import Callable

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.core import Node, Pod
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace, Quota, Request
from plimsoll_operator.quota.cache.membership import Machine, Membership
from plimsoll_operator.quota.cache.pods import PodBook
from plimsoll_operator.quota.cache.refusals import Refusals
from plimsoll_operator.quota.cache.store import Store


class ClusterCache:
    """`wake` is told which namespace changed (None for any), and whether somebody is waiting on it."""

    def __init__(self, wake: Callable[[str | None, bool], None] = lambda *_: None) -> None:
        self.pools = Store(names.POOLS, QuotaPool, self._pool_changed)
        self.requests = Store(names.REQUESTS, Request, self._request_changed)
        self.quotas = Store(names.QUOTAS, Quota, self._quota_changed)
        self.namespaces = Store(names.NAMESPACES, Namespace, self._namespace_changed)
        self.pods = PodBook()
        self.refusals = Refusals()
        self.peaks: dict[str, Amounts] = {}  # each namespace's highest use since its last round
        self._machines: dict[str, Machine] = {}
        self._membership: Membership | None = None
        self._wake = wake

    @property
    def membership(self) -> Membership:
        if self._membership is None:
            self._membership = Membership(self.pools, self.namespaces, self._machines)
            self.pods.set_nodes((machine.allocatable for machine in self._machines.values()), time.time())
        return self._membership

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
            self._wake(key.partition("/")[0], False)

    def event_changed(self, key: str, event: Json) -> None:
        if self.refusals.changed(key, event):
            self._wake(key.partition("/")[0], True)

    def _rearrange(self) -> None:
        self._membership = None
        self._wake(None, True)

    def _pool_changed(self, old: QuotaPool | None, new: QuotaPool | None) -> None:
        if not old or not new or (old.uid, old.generation) != (new.uid, new.generation):
            self._rearrange()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if not old or not new or (old.labels, old.ending) != (new.labels, new.ending):
            self._rearrange()

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        if old and new and not old.answered:
            new.seen_at = old.seen_at
        if changed := new or old:
            self._wake(changed.namespace, not new or not new.answered)

    def _quota_changed(self, old: Quota | None, new: Quota | None) -> None:
        if new:
            self.refusals.mark_served(new.namespace, new)
        if old and new and old.used and old.used != new.used:
            self.pods.stir(new.namespace)
        if new and new.managed:
            peaks = self.peaks.setdefault(new.namespace, {})
            peaks |= {key: max(used, peaks.get(key, used)) for key, used in new.used.items()}
        elif old:
            self.peaks.pop(old.namespace, None)
        alike = old and new and (old.hard, old.enforced, old.manual) == (new.hard, new.enforced, new.manual)
        if changed := new or old:
            self._wake(changed.namespace, not alike)
