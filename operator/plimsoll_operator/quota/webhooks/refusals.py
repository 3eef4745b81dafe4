"""Sees which pods and volume claims a quota is about to refuse. It refuses nothing itself.

The API server checks quota after every webhook, and tells only the creator, so this works the verdict out.
"""

import time
from collections import deque
from typing import NamedTuple

from fastapi import APIRouter

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.core import as_pod
from plimsoll_kube.objects.quantities import amount
from plimsoll_operator.admission import endpoint
from plimsoll_operator.quota.api import keys, rejections, scopes
from plimsoll_operator.quota.api.keys import ZERO, Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Quota, Request, condition
from plimsoll_operator.quota.api.refusals import WORKLOAD_GROUPS, Refusal, lacking
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.cache.pods import pod_size
from plimsoll_operator.quota.status.refusals import RefusalNotes

_LAG_SECONDS = 0.5  # by which the cached use of a quota may trail what was just let in


class _Admitted(NamedTuple):
    at: float
    quota: str  # its UID
    used: Amounts  # as it was cached then
    size: Amounts


class RefusalWebhook:
    def __init__(self, cache: ClusterCache, notes: RefusalNotes) -> None:
        self._cache = cache
        self._notes = notes
        self._lately: deque[_Admitted] = deque(maxlen=256)
        self.router = APIRouter()
        self.router.add_route("/quota/refusals", endpoint(self._review), methods=["POST"])

    async def _review(self, review: Json) -> Json:
        namespace, body = review["namespace"], review["object"]
        requests = self._cache.requests.within(namespace)
        if review.get("dryRun") or not requests or not (size := _growth(body, review.get("oldObject"))):
            return {}
        now = time.time()
        quotas = [
            quota
            for quota in self._cache.quotas.within(namespace).values()
            if not quota.scoped or (body["kind"] == "Pod" and scopes.cover(quota.scopes, body["spec"], size))
        ]
        refusing = [q for q in quotas if lacking(size, used=self._used(q, now), hard=q.enforced)]
        kind, name = _workload(body)
        if not refusing:
            self._lately.extend(_Admitted(now, quota.uid, quota.used, size) for quota in quotas)
            for request in requests.values():
                self._notes.forget(request, kind, name)
            return {}
        owners = rejections.owners(requests.values())
        if not all(quota.managed and quota.name in owners for quota in refusing):
            return {}  # no loan would let it in, and the API server names the quota
        request, quota = owners[refusing[0].name], refusing[0]
        counted = {key: value for key, value in size.items() if any(key in q.hard for q in quotas)}
        self._notes.refused(request, Refusal(kind, name, counted, now))
        # Kubernetes' own controllers would only log a warning.
        return {} if kind in WORKLOAD_GROUPS else {"warnings": [self._advice(request, quota, size, now)]}

    def _used(self, quota: Quota, now: float) -> Amounts:
        while self._lately and now - self._lately[0].at > _LAG_SECONDS:
            self._lately.popleft()
        used: Amounts = {}
        for earlier in (one for one in self._lately if one.quota == quota.uid):
            used = keys.total([keys.largest([used, earlier.used]), earlier.size])
        return keys.largest([used, quota.used])

    def _advice(self, request: Request, quota: Quota, size: Amounts, now: float) -> str:
        """From what the leader has published, since this may be a standby."""
        pool = self._cache.pools.get(request.status.get("pool", ""))
        used, look = self._used(quota, now), f"See: kubectl describe quotarequest {request.name}"
        if not pool or not pool.enforces or quota.manual or quota.before_override.keys() & size.keys():
            return f"Only the platform team can raise this quota now. {look}"
        lendable = {key: ask * (1 + pool.above_ask) for key, ask in request.hard.items()}
        if over := lacking(size, used=used, hard=keys.largest([quota.hard, lendable])):
            needed = keys.spoken(over[0], used.get(over[0], ZERO) + size[over[0]])
            return f"This needs more than QuotaRequest {request.name} asks for. Ask for {needed} or more."
        lack = {
            key: used.get(key, ZERO) + size[key] - quota.hard[key]
            for key in lacking(size, used=used, hard=quota.hard)
        }
        final = ("GroupMax",) if pool.lends else ("GroupMax", "PoolFull", "Reserved")
        if (
            _has_no_room(pool, size, lack, quota)
            or condition(request.status, "Granted").get("reason") in final
        ):
            return f"Pool {pool.name} has no more for this namespace now. {look}"
        giving = "lends" if pool.lends else "raises"
        advice = f"Plimsoll {giving} quota for this if the pool has room: try again in a few seconds."
        pods = self._cache.pod_sums(request.namespace, now)
        running = keys.total([pods.deployed, pods.waiting])
        if lack and all(map(keys.is_of_pods, lack)) and not lacking(size, used=running, hard=quota.hard):
            return f"{advice} But pods that are on no node fill your quota, and earn nothing until they run."
        return advice


def _has_no_room(pool: QuotaPool, size: Amounts, lack: Amounts, quota: Quota) -> bool:
    capacity, charge, used = (
        keys.amounts_of(pool.status.get(part)) for part in ("capacity", "granted", "used")
    )
    highest = {key: value * keys.exact(pool.factor_bounds(key)[1]) for key, value in capacity.items()}
    return bool(
        lacking(lack, used=quota.hard, hard=pool.most)
        or lacking(lack, used=charge, hard=keys.tightest([highest, pool.max_granted]))
        or lacking({key: size[key] for key in lack}, used=used, hard=capacity)
    )


def _growth(body: Json, old: Json | None) -> Amounts:
    """What a creation or a resize adds to the namespace's use."""
    size, was = _size(body), _size(old) if old else {}
    return {
        key: keys.exact(value - was.get(key, 0)) for key, value in size.items() if value > was.get(key, 0)
    }


def _size(body: Json) -> dict[str, float]:
    if body["kind"] == "Pod":
        return pod_size(as_pod(body)) | {"count/pods": 1}
    spec = body["spec"]
    storage = amount(spec.get("resources", {}).get("requests", {}).get("storage", 0))
    size = {"requests.storage": storage, "persistentvolumeclaims": 1.0}
    prefix = f"{spec.get('storageClassName')}.storageclass.storage.k8s.io/"
    return size | {prefix + key: value for key, value in size.items() if spec.get("storageClassName")}


def _workload(body: Json) -> tuple[str, str]:
    """What stays the same when its creator tries again."""
    metadata = body["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if body["kind"] == "Pod" and owner.get("controller") and owner["kind"] in WORKLOAD_GROUPS:
            return owner["kind"], owner["name"][:253]
    return body["kind"], metadata.get("generateName") or metadata["name"]
