"""Wakes a workload whose quota now has room. Left alone, its controller may wait 1,000 s to try again."""

import logging
import secrets
from collections.abc import Iterable
from urllib.parse import quote

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.refusals import WORKLOAD_GROUPS, lacking
from plimsoll_operator.quota.pacing import for_each
from plimsoll_operator.quota.plan.tenants import Tenant

logger = logging.getLogger(__name__)

_MOST_IN_A_ROUND = 20


class Nudger:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nudged: set[tuple[str, str, str, str]] = set()  # once for each revision of the quotas

    async def nudge(self, tenants: Iterable[Tenant]) -> None:
        due = set()
        for tenant in (tenant for tenant in tenants if tenant.facts.refusals):
            quotas = [quota for quota in tenant.facts.quotas.values() if not quota.scoped]
            revision = "".join(quota.annotations.get(names.REVISION, "") for quota in quotas if quota.managed)
            for refusal in tenant.facts.refusals:
                lifted = not any(lacking(refusal.requested, used=q.used, hard=q.enforced) for q in quotas)
                if lifted and refusal.kind in WORKLOAD_GROUPS:
                    due.add((tenant.name, refusal.kind, refusal.name, revision))
        self._nudged &= due
        await for_each(sorted(due - self._nudged)[:_MOST_IN_A_ROUND], self._nudge)

    async def _nudge(self, workload: tuple[str, str, str, str]) -> None:
        self._nudged.add(workload)
        namespace, kind, name, _ = workload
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
