"""Adds an override to a namespace's pool, and waits for the API server to enforce it."""

import asyncio
import time
from contextlib import suppress

from plimsoll_cli.quota.asks import AskError, standing_quota, with_increments_added
from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ApiError
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace, Request
from plimsoll_operator.quota.api.times import rfc3339, timestamp
from plimsoll_operator.quota.reports.survey import visible_quotas

_ATTEMPTS = 5
_POLL_SECONDS = 0.2


async def add_override(
    client: Client, namespace: str, hard: dict[str, str], *, seconds: float, reason: str
) -> tuple[str, Json]:
    """Returns the pool's name and the new entry."""
    hard = with_increments_added(hard, await standing_quota(client, namespace), namespace)
    await _check_it_would_act(client, namespace, hard)
    entry = {"namespace": namespace, "hard": hard, "until": rfc3339(time.time() + seconds), "reason": reason}
    labels = Namespace(await client.get(f"{names.NAMESPACES}/{namespace}")).labels
    for _ in range(_ATTEMPTS):
        bodies = {QuotaPool(body): body for body in await client.list(names.POOLS)}
        pool = min(
            (p for p in bodies if p.namespaces.matches(labels)), key=lambda p: p.seniority, default=None
        )
        if not pool:
            raise AskError(f"namespace {namespace} is in no QuotaPool, so Plimsoll does not set its quota")
        if pool.problems or not pool.enforces:
            why = "has an error in its spec" if pool.problems else "is in Recommend mode"
            raise AskError(f"pool {pool.name} {why}, so it changes no quota")
        path, earlier = f"{names.POOLS}/{pool.name}", bodies[pool]["spec"].get("overrides", [])
        patch: list[Json] = [  # not on the resourceVersion, which changes with every round
            {"op": "test", "path": "/metadata/generation", "value": pool.generation},
            {"op": "add", "path": "/spec/overrides", "value": [*_kept(earlier, entry), entry]},
        ]
        try:
            await client.patch(path, patch, kind="json")
        except ApiError:
            if QuotaPool(await client.get(path)).generation == pool.generation:
                raise
        else:
            return pool.name, entry
    raise AskError("the pool keeps changing under us: try again")


async def _check_it_would_act(client: Client, namespace: str, hard: dict[str, str]) -> None:
    quotas = [quota for quota in await visible_quotas(client, namespace) if not quota.scoped]
    requests = list(map(Request, await client.list(names.requests_in(namespace))))
    limited = {key for found in [q.hard for q in quotas] + [r.hard for r in requests] for key in found}
    for key in map(keys.canonical, hard):
        if key not in limited:
            raise AskError(f"no quota in namespace {namespace} limits {key}, so there is nothing to override")
        if manual := [quota.name for quota in quotas if quota.manual and key in quota.hard]:
            raise AskError(f"ResourceQuota {manual[0]} has the annotation {names.MANUAL}: edit it by hand")


def _kept(earlier: list[Json], new: Json) -> list[Json]:
    """Without those that have expired, and without the keys that the new one replaces."""
    replaced, kept = set(map(keys.canonical, new["hard"])), []
    for entry in (entry for entry in earlier if timestamp(entry["until"]) > time.time()):
        own = entry["namespace"] == new["namespace"]
        if hard := {k: v for k, v in entry["hard"].items() if not (own and keys.canonical(k) in replaced)}:
            kept.append(entry | {"hard": hard})
    return kept


async def wait_until_enforced(client: Client, entry: Json, *, seconds: float) -> bool:
    wanted = keys.checked(entry["hard"])[0]
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                quotas = await visible_quotas(client, entry["namespace"])
                if wanted.items() <= keys.tightest(q.enforced for q in quotas if not q.scoped).items():
                    return True
                await asyncio.sleep(_POLL_SECONDS)
    return False
