"""All that the deciders know of the cluster, kept current by kopf's handlers and by watches."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import UNFINISHED_PODS, Node, Pod
from plimsoll_operator.handlers import RENEW_SECONDS, STALE_SECONDS, Handlers
from plimsoll_operator.quota import names
from plimsoll_operator.quota.blockages import Blockages
from plimsoll_operator.quota.keys import Amounts
from plimsoll_operator.quota.layout import Layout, Machine
from plimsoll_operator.quota.pods import PodBook
from plimsoll_operator.quota.pools import Pool
from plimsoll_operator.quota.records import Namespace, Quota, Request
from plimsoll_operator.quota.store import Store

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 30.0


class State:
    """`wake` is told which namespace changed (None for any), and whether somebody is waiting on it."""

    def __init__(self, wake: Callable[[str | None, bool], None] = lambda *_: None) -> None:
        self.pools = Store(names.POOLS, Pool, self._pool_changed)
        self.requests = Store(names.REQUESTS, Request, self._request_changed)
        self.quotas = Store(names.QUOTAS, Quota, self._quota_changed)
        self.namespaces = Store(names.NAMESPACES, Namespace, self._namespace_changed)
        self.pods = PodBook()
        self.blockages = Blockages()
        self.peaks: dict[str, Amounts] = {}  # each namespace's highest use since its last round
        self._machines: dict[str, Machine] = {}
        self._layout: Layout | None = None
        self._wake = wake

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            self._layout = Layout(self.pools, self.namespaces, self._machines)
            self.pods.set_nodes((machine.allocatable for machine in self._machines.values()), time.time())
        return self._layout

    def known_pool_of(self, namespace: str) -> str | None:
        """None too while the layout is out of date, when every decider has been woken anyway."""
        pools = self._layout.pools_of.get(namespace) if self._layout else None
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
        if self.blockages.changed(key, event):
            self._wake(key.partition("/")[0], True)

    def _rearrange(self) -> None:
        self._layout = None
        self._wake(None, True)

    def _pool_changed(self, old: Pool | None, new: Pool | None) -> None:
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
            self.blockages.mark_served(new.namespace, new)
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


class Follower:
    """Feeds a State."""

    def __init__(self, client: Client, kubeconfig: Path | None, state: State) -> None:
        self._client = client
        self._state = state
        self._handlers = Handlers(kubeconfig, self._deliver)
        self._relisted = asyncio.Event()
        self._refresh_problem: str | None = "QuotaPools and QuotaRequests have not been listed yet"
        self._watches = [
            self._watch("/api/v1/nodes", Node, state.node_changed, state.node_gone),
            self._watch("/api/v1/pods", Pod, state.pod_changed, state.pods.gone, UNFINISHED_PODS),
            self._watch(
                "/api/v1/events", Json, state.event_changed, state.blockages.gone, "reason=FailedCreate"
            ),
            self._watch_into(names.NAMESPACES, state.namespaces),
            self._watch_into(names.QUOTAS, state.quotas),
        ]

    def _watch(
        self,
        path: str,
        shape: type[Any],
        changed: Callable[[str, Any], object],
        gone: Callable[[str], object],
        fields: str = "",
    ) -> Watch[Any]:
        params = {"fieldSelector": fields} if fields else {}
        return Watch(
            self._client, path, shape, changed=changed, gone=gone, params=params, renew_seconds=RENEW_SECONDS
        )

    def _watch_into(self, path: str, store: Store[Any]) -> Watch[Any]:
        return self._watch(
            path, Json, lambda _, body: store.put(body), lambda key: store.remove(*reversed(key.split("/")))
        )

    def problem(self) -> str | None:
        """Why the state cannot be trusted, if it cannot."""
        for watch in self._watches:
            if not watch.synced.is_set() or time.monotonic() - watch.heard_at > STALE_SECONDS:
                return f"the watch on {watch.path} is not current"
        if self._refresh_problem or self._handlers.watching:
            return self._refresh_problem
        return "the watches on QuotaPools and QuotaRequests are not current"

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())
            await self._refresh_until_it_works()  # kopf looks for the CRDs only as it starts
            tasks.create_task(self._handlers.run())
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._relisted.wait(), _REFRESH_SECONDS)
                await asyncio.sleep(1)
                self._relisted.clear()
                await self._refresh_until_it_works()

    async def _refresh_until_it_works(self) -> None:
        """kopf does not report what was deleted while its watch was cut. A list does."""
        while True:
            try:
                for store in (self._state.pools, self._state.requests, self._state.quotas):
                    await store.refresh(self._client)
            except KubeError as error:
                cause = "the CRDs are not installed" if isinstance(error, NotFoundError) else error
                problem = f"cannot list QuotaPools and QuotaRequests: {cause}"
                if problem != self._refresh_problem:
                    logger.warning("%s", problem)
                self._refresh_problem = problem
                await asyncio.sleep(1)
            else:
                self._refresh_problem = None
                return

    def _deliver(self, plural: str, kind: str | None, body: Json) -> None:
        store = self._state.pools if plural == "quotapools" else self._state.requests
        metadata = body["metadata"]
        if kind == "DELETED":
            store.remove(metadata["name"], metadata.get("namespace", ""), uid=metadata["uid"])
        else:
            store.put(body)
        if kind is None:
            self._relisted.set()
