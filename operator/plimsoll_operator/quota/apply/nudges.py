"""Wakes a workload whose grant has come. Left alone, its controller may wait up to 1,000 s to try again."""

import logging
from collections.abc import Iterable
from urllib.parse import quote

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.cache.cluster import ClusterCache

logger = logging.getLogger(__name__)

_GROUPS = {"ReplicaSet": "apps", "StatefulSet": "apps", "DaemonSet": "apps", "Job": "batch"}
_MOST_IN_A_ROUND = 20


class Nudger:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._nudged: set[tuple[str, str, str, str]] = set()  # once for each revision of the quota

    async def nudge(self, namespaces: Iterable[str], now: float) -> None:
        due = set()
        for namespace in namespaces:
            quotas = self._cache.quotas.within(namespace)
            for refusal in self._cache.refusals.within(namespace, quotas, now):
                quota = quotas[refusal.quota_name]
                if quota.managed and refusal.kind in _GROUPS and refusal.is_lifted(quota):
                    due.add(
                        (namespace, refusal.kind, refusal.name, quota.annotations.get(names.REVISION, ""))
                    )
        self._nudged &= due
        for workload in sorted(due - self._nudged)[:_MOST_IN_A_ROUND]:
            self._nudged.add(workload)
            namespace, kind, name, revision = workload
            path = f"/apis/{_GROUPS[kind]}/v1/namespaces/{namespace}/{kind.lower()}s/{quote(name, safe='')}"
            try:
                await self._client.patch(path, {"metadata": {"annotations": {names.NUDGED: revision}}})
            except NotFoundError:
                continue
            except KubeError as error:
                logger.warning("Cannot nudge %s %s/%s: %s", kind, namespace, name, error)
