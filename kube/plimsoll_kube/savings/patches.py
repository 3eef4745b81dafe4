"""Turns sizes and edits into patches. Whatever might be wrong or refused is left out, with a note."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from plimsoll_kube.objects.core import Container, Pod
from plimsoll_kube.savings.edits import Edit, edits_of, scaler_kind
from plimsoll_kube.savings.manifests import KINDS, Manifests, Template
from plimsoll_kube.savings.prefixes import Affixes, affixes_of
from plimsoll_kube.sizing.pods import pair, quantities
from plimsoll_policy.savings.account import summed
from plimsoll_policy.savings.outlook import Outlook
from plimsoll_policy.savings.summary import Entry
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNSET, Size
from plimsoll_policy.sizing.workload import Range

# While one of these holds, what has been learned is in doubt, or a sized pod is known not to work.
_DOUBTS = (Reason.REFUSED, Reason.REPLACED, Reason.LEARNING, Reason.STALE, Reason.CHANGED, Reason.SUFFERED)
_Changes = dict[str, dict[str, Size]]  # by container, then `requests` or `limits`; 0 stays as it is


class Patch(NamedTuple):
    namespace: str
    kind: str
    names: tuple[str, ...]  # in the cluster, and perhaps in a manifest before a namePrefix or nameSuffix
    body: Any  # a list for a JSON patch, or else a strategic merge patch


@dataclass(slots=True)
class Patches:
    patches: list[Patch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, outlook: Outlook, text: str) -> None:
        self.notes.append(f"{outlook.key}: {text}")


def patches_of(entries: Sequence[Entry], manifests: Manifests) -> Patches:
    """Give it every entry that shares a controller with another."""
    found = Patches()
    if manifests.refusal:
        found.notes.append(f"No patch is known to be safe, because {manifests.refusal}")
        return found
    sharing = Counter((each.outlook.namespace, each.outlook.controller) for each in entries)
    affixes: dict[tuple[str, str], dict[str, Affixes]] = {}
    for entry in sorted(entries, key=lambda each: each.outlook.key):
        outlook, (kind, name) = entry.outlook, entry.outlook.controller
        if sharing[outlook.namespace, outlook.controller] > 1:
            found.note(outlook, "left out, because its manifest also makes the pods of another workload.")
            continue
        if (place := (outlook.namespace, kind)) not in affixes:
            affixes[place] = affixes_of(manifests.templates.get(place, {}))
        edits, around = edits_of(entry, manifests), affixes[place].get(name, Affixes())
        if body := _template_patch(outlook, edits, manifests, found):
            found.patches.append(Patch(outlook.namespace, kind, around.names(name), body))
        found.patches += _scaler_patch(outlook, [each for each in edits if each.scaler], around, found)
    return found


def _scaler_patch(outlook: Outlook, edits: list[Edit], around: Affixes, found: Patches) -> Iterator[Patch]:
    for each in edits:
        if not each.operations:
            found.note(outlook, f"no patch for this edit. {each.text}")
    operations = [operation for each in edits for operation in each.operations]
    if operations and (scaler := edits[0].scaler):
        yield Patch(outlook.namespace, scaler_kind(scaler), around.names(scaler.metadata.name), operations)


def _template_patch(outlook: Outlook, edits: list[Edit], manifests: Manifests, found: Patches) -> Any:
    changes: _Changes = {name: {"requests": size} for name, size in new_requests(outlook, found).items()}
    if changes and any(each.kind == "MinReplicas" for each in edits):
        found.note(outlook, "its requests are left out, because each pod will use more once there are fewer.")
        changes = {}
    for edit in edits:
        for side, size in edit.resources.items():
            own = changes.setdefault(edit.container, {})
            own[side] = _over(own.get(side, UNSET), size)
    if not changes:
        return None
    template = manifests.template(outlook)
    if not template or template.made_by:
        maker = (
            f"a {template.made_by} makes it" if template else f"its {outlook.controller[0]} cannot be patched"
        )
        found.note(outlook, f"left out, because {maker}.")
        return None
    containers = _containers(template)
    for name in [name for name in changes if name not in containers]:
        del changes[name]  # a patch that named it would add it, without an image
        found.note(outlook, f"container {name} is left out, because it is injected and in no template.")
    if fault := _why_unsafe(outlook, containers, changes, manifests):
        found.note(outlook, f"left out, because {fault}.")
        return None
    return _merge_patch(outlook, template.pod, changes) if changes else None


def new_requests(outlook: Outlook, found: Patches) -> dict[str, Size]:
    """By container, the requests that differ from the written ones at every hour. 0 stays as it is."""
    if doubt := next((reason for reason in outlook.reasons if reason in _DOUBTS), None):
        found.note(outlook, f"its requests are left out. {doubt.message}")
        return {}
    if any(each.weekly is None and each.planned != each.written for each in outlook.containers):
        found.note(outlook, "its requests are left out until every hour of a week has been seen.")
        return {}
    changed = {
        each.name: Size(*(new * (new != old) for new, old in zip(each.weekly, each.written, strict=True)))
        for each in outlook.containers
        if each.weekly
    }
    return {name: size for name, size in changed.items() if any(size)}


def _containers(template: Template) -> dict[str, Container]:
    spec = template.pod.spec
    return {each.name: each for each in (*(spec.containers or ()), *(spec.init_containers or ()))}


def _why_unsafe(
    outlook: Outlook, containers: dict[str, Container], changes: _Changes, manifests: Manifests
) -> str:
    """The plan kept each size within bounds, but not the edits, nor the sums without an injected sidecar."""
    allowed = manifests.ranges.allowed(outlook.namespace)
    before = {each.name: (each.written, each.limit) for each in outlook.containers}
    after = dict(before)
    for name, change in changes.items():
        request, limit = (
            Size(*pair(side)) for side in allowed.defaults.applied_to(containers[name].resources)
        )
        if before.get(name, (request, limit)) != (request, limit):
            return f"the template of container {name} differs from the pods that were measured"
        after[name] = _over(request, change.get("requests", UNSET)), _over(limit, change.get("limits", UNSET))
        if not _within(allowed.container, *after[name]):
            return f"a LimitRange would refuse container {name}"
    requests, limits = zip(*(after[name] for name in before), strict=True)
    return (
        "" if _within(allowed.pod, summed(requests), summed(limits)) else "a LimitRange would refuse its pods"
    )


def _within(bounds: Range, request: Size, limit: Size) -> bool:
    return all(
        least - 1e-9 <= asked
        and max(asked, cap) <= (most or math.inf)
        and (not ratio or cap <= ratio * asked)
        for asked, cap, least, most, ratio in zip(
            request, limit, bounds.least, bounds.most, bounds.limit_ratio, strict=True
        )
    )


def _over(old: Size, new: Size) -> Size:
    return Size(new.cpu or old.cpu, new.memory or old.memory)


def _merge_patch(outlook: Outlook, pod: Pod, changes: _Changes) -> dict[str, Any]:
    kind, name = outlook.controller
    body: dict[str, Any] = {}
    # All are named, since kustomize puts those of a patch first, and their order matters.
    for group, containers in (
        ("initContainers", pod.spec.init_containers),
        ("containers", pod.spec.containers),
    ):
        if any(each.name in changes for each in containers or ()):
            body[group] = [_container_patch(each.name, changes) for each in containers or ()]
    for step in reversed(KINDS[kind].pod_spec.split("/")):
        body = {step: body}
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": name}, **body}


def _container_patch(name: str, changes: _Changes) -> dict[str, Any]:
    if name not in changes:
        return {"name": name}
    return {"name": name, "resources": {side: quantities(size) for side, size in changes[name].items()}}
