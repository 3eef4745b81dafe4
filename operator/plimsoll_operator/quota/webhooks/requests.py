"""The webhooks on requests and pools: one records who asked, and one refuses what would be rejected."""

import logging
import time
from collections.abc import Iterator, Mapping
from decimal import Decimal

from fastapi import APIRouter

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError
from plimsoll_operator.admission import endpoint, patching
from plimsoll_operator.quota.api import keys, names, rejections, scopes
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace, Quota, Request
from plimsoll_operator.quota.cache.cluster import ClusterCache

logger = logging.getLogger(__name__)

_MUST_BE_DECLARED = (keys.CPU, keys.MEMORY, "limits.cpu", "limits.memory")


class RequestWebhooks:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self.router = APIRouter()
        self.router.add_api_route("/quota/sign", endpoint(_sign), methods=["POST"])
        self.router.add_api_route("/quota/validate", endpoint(self._validate), methods=["POST"])

    async def _validate(self, review: Json) -> Json:
        body, old = review["object"], review.get("oldObject")
        if old and old.get("spec") == body.get("spec"):
            return {}  # labels and finalizers can always be changed
        if body["kind"] == "QuotaPool":
            return _validate_pool(QuotaPool(body), QuotaPool(old) if old else None)
        request = Request(body)
        if request.problem:
            return _refused(request.problem.message)
        try:
            return await self._validate_in_place(request)
        except KubeError as error:
            logger.warning("Admitted %s/%s unchecked: %s", request.namespace, request.name, error)
            return {
                "warnings": ["Plimsoll could not check this request yet. Its status will give the answer."]
            }

    async def _validate_in_place(self, request: Request) -> Json:
        """Refuses only on fresh reads: a manifest often comes a moment after what it depends on."""
        namespace = request.namespace
        siblings = list(map(Request, await self._client.list(names.requests_in(namespace))))
        owners, quotas = rejections.owners(siblings), self._cache.quotas.within(namespace)
        if rejections.why_rejected(request, owners, quotas):
            quotas = {q.name: q for q in map(Quota, await self._client.list(names.quotas_in(namespace)))}
        problem = rejections.why_rejected(request, owners, quotas)
        # A sync tries all its manifests first, and only then makes the pool or prunes the renamed request.
        if problem and (problem.reason != "DuplicateRequest" or len(siblings) >= 2 * rejections.MAX_QUOTAS):
            return _refused(problem.message)
        pools, pool = await self._pools(namespace)
        if problem or not pool:
            cause = problem or rejections.no_pool(namespace, pools)
            return {
                "warnings": [cause.message, "Until that changes, this request's status will say Rejected."]
            }
        return {"warnings": [*self._cuts(request, pool, quotas), *await self._undeclared(request, quotas)]}

    def _cuts(self, request: Request, pool: QuotaPool, quotas: Mapping[str, Quota]) -> Iterator[str]:
        unscoped = [quota for quota in quotas.values() if not quota.scoped]
        deployed = self._cache.pod_sums(request.namespace, time.time()).deployed
        used = keys.largest([deployed, *(quota.admitted for quota in unscoped)])
        for key, ask in request.hard.items():
            first = all(key not in quota.hard for quota in unscoped)
            most = min(ask, pool.most.get(key, ask)) if first else ask
            if most < used.get(key, 0):
                cause = "You ask for" if most == ask else f"perNamespace.max of pool {pool.name} allows"
                yield (
                    f"{cause} {keys.spoken(key, most)}, and the namespace already uses "
                    f"{keys.readable(key, used[key])}. New pods and replacements will be refused."
                )

    async def _undeclared(self, request: Request, quotas: Mapping[str, Quota]) -> list[str]:
        namespace = request.namespace
        # Those that count an ordinary pod, with scopes or without.
        general = (q for q in quotas.values() if scopes.cover(q.scopes, {}, {keys.CPU: Decimal(1)}))
        limited = {key for quota in general for key in quota.hard}
        new = [key for key in _MUST_BE_DECLARED if key in request.hard and key not in limited]
        ranges = await self._client.list(f"{names.NAMESPACES}/{namespace}/limitranges") if new else []
        return [
            f"{request.spelling[key]} is new here: pods that do not set {key} will be refused. "
            "Set it on every container, or add a LimitRange with a default."
            for key in new
            if not _has_default(key, ranges)
        ]

    async def _pools(self, name: str) -> tuple[list[QuotaPool], QuotaPool | None]:
        """All pools, and the namespace's own."""

        def own(namespace: Namespace | None, pools: list[QuotaPool]) -> QuotaPool | None:
            selecting = (pool for pool in pools if namespace and pool.namespaces.matches(namespace.labels))
            return min(selecting, key=lambda pool: pool.seniority, default=None)

        pools = list(self._cache.pools)
        if pool := own(self._cache.namespaces.get(name), pools):
            return pools, pool
        pools = list(map(QuotaPool, await self._client.list(names.POOLS)))
        return pools, own(Namespace(await self._client.get(f"{names.NAMESPACES}/{name}")), pools)


def _validate_pool(pool: QuotaPool, old: QuotaPool | None) -> Json:
    """A doubt that is already stored only warns, or it would block an override in an incident."""
    problems = pool.problems + [doubt for doubt in pool.doubts if not old or doubt not in old.doubts]
    if problems:
        return _refused(" ".join(problems[:5]))
    return {"warnings": pool.doubts[:5]} if pool.doubts else {}


def _has_default(key: str, ranges: list[Json]) -> bool:
    side, _, resource = key.partition(".")
    field = "defaultRequest" if side == "requests" else "default"  # the API server derives one from the other
    limits = (limit for found in ranges for limit in found["spec"].get("limits") or ())
    return any(limit["type"] == "Container" and resource in limit.get(field, {}) for limit in limits)


def _refused(message: str) -> Json:
    return {"allowed": False, "status": {"code": 400, "message": message}}


async def _sign(review: Json) -> Json:
    """Names whoever changes the spec, with the generation, so that a change made without us is not theirs."""
    body, old = review["object"], review.get("oldObject")
    ours = (names.REQUESTED_BY, names.REQUESTED_GENERATION)
    if old and old.get("spec") == body.get("spec"):
        signature = {
            key: value for key, value in old["metadata"].get("annotations", {}).items() if key in ours
        }
    else:
        generation = old["metadata"]["generation"] + 1 if old else 1
        signature = {
            names.REQUESTED_BY: review["userInfo"]["username"],
            names.REQUESTED_GENERATION: str(generation),
        }
    others = {
        key: value for key, value in (body["metadata"].get("annotations") or {}).items() if key not in ours
    }
    patch = [{"op": "add", "path": "/metadata/annotations", "value": others | signature}]
    return patching(patch)
