"""Labels the pooled namespaces, since a webhook or an admission policy cannot read a pool's selector."""

import logging
import time

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.records import Namespace
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.pacing import BATCH, for_each

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 30.0


class Labeller:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._failed_at: dict[str, float] = {}

    async def label(self) -> bool:
        """Returns whether some had to be left for the next round."""
        now, pooled = time.monotonic(), self._cache.membership.pools_of
        self._failed_at = {name: at for name, at in self._failed_at.items() if now - at < _RETRY_SECONDS}
        wrong = [
            namespace
            for namespace in self._cache.namespaces
            if namespace.marked != (namespace.name in pooled)
            and not namespace.ending
            and namespace.name not in self._failed_at
        ]
        await for_each(wrong[:BATCH], self._toggle)
        return len(wrong) > BATCH

    async def _toggle(self, namespace: Namespace) -> None:
        changes = {"metadata": {"labels": {names.POOLED: None if namespace.marked else "true"}}}
        try:
            reply = await self._client.patch(f"{names.NAMESPACES}/{namespace.name}", changes)
        except KubeError as error:
            self._failed_at[namespace.name] = time.monotonic()
            logger.warning(
                "Cannot label namespace %s, whose refused pods go unseen: %s", namespace.name, error
            )
        else:
            self._cache.namespaces.put_reply(reply)
