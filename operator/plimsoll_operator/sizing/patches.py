"""Writes sizes into a pod's JSON."""

from collections.abc import Iterator

from plimsoll_kube.api.client import Json
from plimsoll_kube.sizing.pods import RESOURCES, quantities, size_of
from plimsoll_policy.sizing.shapes import Sizes


def resources_for(spec: Json, sizes: Sizes) -> Iterator[tuple[str, int, Json]]:
    """The list, the index and the new `resources` of each container whose requests are not yet these."""
    for field in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(field) or ()):
            resources = container.get("resources") or {}
            requests = dict(resources.get("requests") or {})
            held, size = size_of(requests), sizes.get(container["name"])
            if size is None or size == held:
                continue
            for name, new, old in zip(RESOURCES, size, held, strict=True):
                if new != old and new:
                    requests[name] = quantities(size)[name]
                elif new != old:
                    del requests[name]
            yield field, index, resources | {"requests": requests}


def requests_patch(spec: Json, sizes: Sizes) -> list[Json]:
    return [
        {"op": "add", "path": f"/spec/{field}/{index}/resources", "value": resources}
        for field, index, resources in resources_for(spec, sizes)
    ]


def with_requests(spec: Json, sizes: Sizes) -> Json:
    changed = dict(spec)
    for field, index, resources in resources_for(spec, sizes):
        changed[field] = list(changed[field])
        changed[field][index] = changed[field][index] | {"resources": resources}
    return changed
