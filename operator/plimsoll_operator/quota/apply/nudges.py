"""Wakes a workload whose quota now has room. Left alone, its controller may wait 1,000 s to try again."""

import logging
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.records import Request
from plimsoll_operator.quota.api.refusals import WORKLOAD_GROUPS, lacking
from plimsoll_operator.quota.pacing import for_each
from plimsoll_operator.quota.plan.tenants import Tenant

logger = logging.getLogger(__name__)

_MOST_IN_A_ROUND = 20
_UNTAKEN_SECONDS = 20.0
_FOLLOW_UP_SECONDS = (2.0, 8.0, 30.0)  # before each follow-up


class _Workload(NamedTuple):
    namespace: str
    kind: str
    name: str


class _Lifted(NamedTuple):
    workload: _Workload
    revision: str  # of its quotas: a workload is nudged once for each


class _FollowUp(NamedTuple):
    made: int
    since: float


class Nudger:
    def __init__(self, client: Client, *, enabled: bool) -> None:
        self._client = client
        self._enabled = enabled
        self._lifted_at: dict[_Lifted, float] = {}
        self._follow_ups: dict[_Workload, _FollowUp] = {}

    async def nudge(self, tenants: Iterable[Tenant], now: float) -> list[tuple[Request, str, str]]:
        """Returns the refusals whose room was not taken up, as when the workload is gone."""
        refused = [tenant for tenant in tenants if tenant.facts.refusals]
        lifted = {one: request for tenant in refused for one, request in _lifted(tenant)}
        self._lifted_at = {one: at for one, at in self._lifted_at.items() if one in lifted}
        new = [one for one in lifted if one not in self._lifted_at][:_MOST_IN_A_ROUND]
        self._lifted_at |= dict.fromkeys(new, now)
        if self._enabled:
            await for_each((one.workload for one in new if one.workload.kind in WORKLOAD_GROUPS), self._nudge)
            await self._follow_up(refused, now)
        return [
            (lifted[one], one.workload.kind, one.workload.name)
            for one, at in self._lifted_at.items()
            if now - at > _UNTAKEN_SECONDS and (self._enabled or one.workload.kind not in WORKLOAD_GROUPS)
        ]

    async def _follow_up(self, refused: list[Tenant], now: float) -> None:
        """Nudges workloads whose refusal has just ended, until they have their pods or are refused again.

        The webhook ends a refusal when it expects a pod to be admitted. On a busy cluster it can be wrong,
        or miss the next refusal, and the workload would then wait with nobody knowing.
        """
        standing = {
            _Workload(tenant.name, refusal.kind, refusal.name)
            for tenant in refused
            for refusal in tenant.facts.refusals
            if refusal.kind in WORKLOAD_GROUPS
        }
        self._follow_ups |= dict.fromkeys(standing, _FollowUp(made=0, since=now))
        due = [
            one for one, last in self._follow_ups.items() if now - last.since >= _FOLLOW_UP_SECONDS[last.made]
        ]
        for workload in due[:_MOST_IN_A_ROUND]:
            self._follow_ups[workload] = _FollowUp(self._follow_ups[workload].made + 1, now)
        await for_each(due[:_MOST_IN_A_ROUND], self._nudge)
        self._follow_ups = {
            one: last for one, last in self._follow_ups.items() if last.made < len(_FOLLOW_UP_SECONDS)
        }

    async def _nudge(self, workload: _Workload) -> None:
        namespace, kind, name = workload
        path = (
            f"/apis/{WORKLOAD_GROUPS[kind]}/v1/namespaces/{namespace}/{kind.lower()}s/{quote(name, safe='')}"
        )
        try:
            body = await self._client.patch(
                path, {"metadata": {"annotations": {names.NUDGED: secrets.token_hex(6)}}}
            )
            if _has_its_replicas(body):
                self._follow_ups.pop(workload, None)
        except NotFoundError:
            self._follow_ups.pop(workload, None)
        except KubeError as error:
            logger.warning("Cannot nudge %s %s/%s: %s", kind, namespace, name, error)


def _has_its_replicas(body: Json) -> bool:
    """Never for a Job or a DaemonSet, which name no number of replicas."""
    wanted = body["spec"].get("replicas")
    return wanted is not None and body.get("status", {}).get("replicas", 0) >= wanted


def _lifted(tenant: Tenant) -> Iterator[tuple[_Lifted, Request]]:
    """The refusals that its quotas, as they are enforced now, have room for."""
    quotas = [quota for quota in tenant.facts.quotas.values() if not quota.scoped]
    revision = "".join(quota.annotations.get(names.REVISION, "") for quota in quotas)
    for request in tenant.facts.requests.values():
        for refusal in request.refusals:
            if not any(lacking(refusal.requested, used=quota.used, hard=quota.enforced) for quota in quotas):
                yield _Lifted(_Workload(tenant.name, refusal.kind, refusal.name), revision), request
