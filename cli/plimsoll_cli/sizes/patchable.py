"""The part of the advice that a manifest can take without its pods being refused."""

import itertools
import math
from collections.abc import Iterator, Sequence

import msgspec

from plimsoll_cli.sizes.formats import TEMPLATES
from plimsoll_cli.sizes.rows import Row
from plimsoll_kube.api.client import Client, Json
from plimsoll_operator.sizing.bounds import Bounds, LimitRange
from plimsoll_policy.sizing import Size


async def patchable(client: Client, rows: Sequence[Row], namespace: str | None) -> list[Row]:
    """A webhook's sidecar is in no template, and a patch that named it would add it without an image."""
    scope, bounds = f"/namespaces/{namespace}" if namespace else "", Bounds()
    for body in await client.list(f"/api/v1{scope}/limitranges"):
        key = f"{body['metadata']['namespace']}/{body['metadata']['name']}"
        bounds.ranges.changed(key, msgspec.convert(body, LimitRange))
    names: dict[tuple[str, tuple[str, str]], set[str]] = {}
    for kind in TEMPLATES.keys() & {row.controller[0] for row in rows}:
        api_version, path = TEMPLATES[kind]
        for body in await client.list(f"/apis/{api_version}{scope}/{kind.lower()}s"):
            owner = body["metadata"]["namespace"], (kind, body["metadata"]["name"])
            names[owner] = _containers(body, path)
    found: list[Row] = []
    for _, group in itertools.groupby(rows, lambda row: row[:3]):
        pod = list(group)
        found += _within(bounds, pod, names.get((pod[0].namespace, pod[0].controller), set()))
    return found


def _containers(body: Json, path: str) -> set[str]:
    for field in path.split("/"):
        body = body[field]
    return {each["name"] for field in ("containers", "initContainers") for each in body.get(field) or ()}


def _within(bounds: Bounds, pod: Sequence[Row], in_template: set[str]) -> Iterator[Row]:
    """A container goes as far as LimitRanges let it. A sum that they would refuse stays as written."""
    namespace, sizes = pod[0].namespace, []
    for row in pod:
        least, most = bounds.allowed(namespace, "Container", row.limit)
        sizes.append(
            [
                min(max(new, low), high or math.inf) if new != old and row.container in in_template else old
                for new, old, low, high in zip(row.sized, row.written, least, most, strict=True)
            ]
        )
    limit = Size(*map(sum, zip(*(row.limit for row in pod), strict=True)))
    for index, (low, high) in enumerate(zip(*bounds.allowed(namespace, "Pod", limit), strict=True)):
        if not low <= sum(size[index] for size in sizes) <= (high or math.inf):
            for size, row in zip(sizes, pod, strict=True):
                size[index] = row.written[index]
    return (row._replace(sized=Size(*size)) for row, size in zip(pod, sizes, strict=True))
