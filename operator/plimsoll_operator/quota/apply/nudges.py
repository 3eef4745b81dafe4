"""Wakes a workload whose quota now has room. Left alone, its controller may wait 1,000 s to try again."""

import logging
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.records import Request
from plimsoll_operator.quota.api.refusals import WORKLOAD_GROUPS, lacking
from plimsoll_operator.quota.pacing import for_each
from plimsoll_operator.quota.plan.tenants import Tenant

logger = logging.getLogger(__name__)

_MOST_IN_A_ROUND = 20
_UNTAKEN_SECONDS = 20.0


class _Lifted(NamedTuple):
    namespace: str
    kind: str
    name: str
    revision: str  # of its quotas: a workload is nudged once for each


class Nudger:
    def __init__(self, client: Client, *, enabled: bool) -> None:
        self._client = client
        self._enabled = enabled
        self._lifted_at: dict[_Lifted, float] = {}

    async def nudge(self, tenants: Iterable[Tenant], now: float) -> list[tuple[Request, str, str]]:
        """Returns the refusals whose room was not taken up, as when the workload is gone."""
        lifted = {one: request for tenant in tenants for one, request in _lifted(tenant)}
        self._lifted_at = {one: at for one, at in self._lifted_at.items() if one in lifted}
        new = [one for one in lifted if one not in self._lifted_at][:_MOST_IN_A_ROUND]
        self._lifted_at |= dict.fromkeys(new, now)
        await for_each((one for one in new if self._enabled and one.kind in WORKLOAD_GROUPS), self._nudge)
        return [
            (lifted[one], one.kind, one.name)
            for one, at in self._lifted_at.items()
            if now - at > _UNTAKEN_SECONDS and (self._enabled or one.kind not in WORKLOAD_GROUPS)
        ]

    async def _nudge(self, lifted: _Lifted) -> None:
        namespace, kind, name, _ = lifted
        path = (
            f"/apis/{WORKLOAD_GROUPS[kind]}/v1/namespaces/{namespace}/{kind.lower()}s/{quote(name, safe='')}"
        )
        try:
            await self._client.patch(
                path, {"metadata": {"annotations": {names.NUDGED: secrets.token_hex(6)}}}
            )
        except NotFoundError:
            return
        except KubeError as error:
            logger.warning("Cannot nudge %s %s/%s: %s", kind, namespace, name, error)


def _lifted(tenant: Tenant) -> Iterator[tuple[_Lifted, Request]]:
    """The refusals that its quotas, as they are enforced now, have room for."""
    for request in tenant.facts.requests.values() if tenant.facts.refusals else ():
        quotas = [quota for quota in tenant.facts.quotas.values() if not quota.scoped]
        revision = "".join(quota.annotations.get(names.REVISION, "") for quota in quotas)
        for refusal in request.refusals:
            if not any(lacking(refusal.requested, used=quota.used, hard=quota.enforced) for quota in quotas):
                yield _Lifted(tenant.name, refusal.kind, refusal.name, revision), request
