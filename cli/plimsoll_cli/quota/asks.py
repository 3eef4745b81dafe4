"""Files or changes a QuotaRequest, and waits for its answer."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ConflictError, NotFoundError
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.records import Request, condition
from plimsoll_operator.quota.reports.survey import visible_quotas

MAX_KEYS = 64
_ATTEMPTS = 5
_POLL_SECONDS = 0.2


class AskError(ValueError):
    """The ask cannot be filed. The message says why."""


def parse_asks(arguments: Sequence[str]) -> dict[str, str]:
    """From `cpu=4 memory=16Gi`, or `cpu=4,memory=16Gi` as `kubectl create quota` takes it."""
    hard: dict[str, str] = {}
    for pair in (pair for argument in arguments for pair in argument.split(",") if pair.strip()):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise AskError(f"{pair[:80]!r} is not KEY=QUANTITY, such as requests.cpu=4")
        if hard.setdefault(key, value) != value:
            raise AskError(f"{key} is given twice, as {hard[key]} and as {value}")
    if not 0 < len(hard) <= MAX_KEYS:
        raise AskError(f"a request has from 1 to {MAX_KEYS} keys")
    if problem := keys.checked_ask(hard)[1]:
        raise AskError(problem.message)
    return hard


def with_increments_added(hard: dict[str, str], base: Amounts, namespace: str) -> dict[str, str]:
    """`+4` is a valid quantity, and would be taken for 4."""
    whole = dict(hard)
    for spelling in (spelling for spelling, quantity in hard.items() if quantity.startswith("+")):
        key = keys.canonical(spelling)
        if key not in base:
            raise AskError(
                f"there is no {key} to add to in namespace {namespace}: give the whole amount, without the +"
            )
        whole[spelling] = keys.text(key, base[key] + keys.amounts_of({key: hard[spelling]})[key])
    return whole


async def file_request(
    client: Client, namespace: str, hard: dict[str, str], *, name: str | None, quota_name: str | None
) -> Json:
    """Sets these keys and keeps the others. `+4` adds to the ask, or to the quota if there is none."""
    for _ in range(_ATTEMPTS):
        requests = {
            body["metadata"]["name"]: body for body in await client.list(names.requests_in(namespace))
        }
        chosen = name or _only(requests, quota_name)
        body = requests.get(chosen)
        base = await standing_quota(client, namespace) | (Request(body).hard if body else {})
        with suppress(ConflictError):
            return await _write(
                client, namespace, chosen, body, with_increments_added(hard, base, namespace), quota_name
            )
    raise AskError("the request keeps changing under us: try again")


async def standing_quota(client: Client, namespace: str) -> Amounts:
    return keys.tightest(quota.hard for quota in await visible_quotas(client, namespace) if not quota.scoped)


def _only(requests: dict[str, Json], quota_name: str | None) -> str:
    """Without a name, a command means the namespace's one request."""
    found = [name for name, body in requests.items() if quota_name in (None, Request(body).quota_name)]
    if len(found) > 1:
        raise AskError(f"the namespace has several requests: choose one of {', '.join(found)} with --name")
    return found[0] if found else quota_name or "compute"


async def _write(
    client: Client, namespace: str, name: str, body: Json | None, hard: dict[str, str], quota_name: str | None
) -> Json:
    target = {"quotaName": quota_name} if quota_name else {}
    if body is None:
        kind = {"apiVersion": names.API_VERSION, "kind": "QuotaRequest"}
        body = kind | {"metadata": {"name": name}, "spec": {"hard": hard, **target}}
        return await client.create(names.requests_in(namespace), body)
    replaced = set(map(keys.canonical, hard))
    kept = {key: value for key, value in body["spec"]["hard"].items() if keys.canonical(key) not in replaced}
    body["spec"] |= {"hard": kept | hard, **target}
    return await client.replace(f"{names.requests_in(namespace)}/{name}", body)


async def wait_for_answer(client: Client, body: Json, *, seconds: float) -> Json:
    """The request once it is answered and enforced, or as it stands when the time is up."""
    path = f"{names.requests_in(body['metadata']['namespace'])}/{body['metadata']['name']}"
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not (request := Request(body)).answered or (
                condition(request.status, "Enforced").get("reason") == "Pending"
            ):
                await asyncio.sleep(_POLL_SECONDS)
                try:
                    body = await client.get(path)
                except NotFoundError as error:
                    raise AskError("the request was deleted before it was answered") from error
    return body
