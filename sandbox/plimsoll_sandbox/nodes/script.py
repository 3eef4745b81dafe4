"""Reads the annotations that script a simulated pod or node. docs/try/sandbox.md lists them."""

import json
import math
from collections.abc import Mapping

from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.pods import WRITTEN
from plimsoll_sandbox.api import Json
from plimsoll_sandbox.manifests import PREFIX

Usage = tuple[float, float]  # cores, bytes


def setting(item: Json, key: str) -> str | None:
    value: str | None = item["metadata"].get("annotations", {}).get(PREFIX + key)
    return value


def number(item: Json, key: str) -> float | None:
    try:
        value = float(setting(item, key) or "")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def lasting_containers(pod: Json) -> list[Json]:
    """The containers, then the sidecars."""
    sidecars = [c for c in pod["spec"].get("initContainers", []) if c.get("restartPolicy") == "Always"]
    return [*pod["spec"]["containers"], *sidecars]


def requests_of(container: Json) -> Json:
    return dict(container.get("resources", {}).get("requests", {}))


def written_requests(pod: Json) -> dict[str, Json]:
    """By container: the requests from before any sizing."""
    present = {container["name"]: requests_of(container) for container in lasting_containers(pod)}
    try:
        kept = json.loads(pod["metadata"]["annotations"][WRITTEN])
        return {name: dict(kept.get(name, requests)) for name, requests in present.items()}
    except (KeyError, ValueError, TypeError, AttributeError):
        return present


def is_ready(pod: Json) -> bool:
    return any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", []))


def script_of(item: Json) -> dict[str, str]:
    annotations = item["metadata"].get("annotations", {})
    return {key.removeprefix(PREFIX): text for key, text in annotations.items() if key.startswith(PREFIX)}


def layered(*scripts: Mapping[str, str]) -> dict[str, str]:
    """The later ones win."""
    merged: dict[str, str] = {}
    for script in scripts:
        if "cpu" in script:
            merged.pop("shared-cpu", None)
        merged |= script
    return merged


def container_usage(
    pod: Json, written: dict[str, Json], script: Mapping[str, str], *, share: float
) -> dict[str, Usage]:
    """A figure for the whole pod goes to its first container. Without one, each uses what was written.

    `share` is the pod's part of a load that the replicas divide.
    """
    whole = {resource: script.get(resource) for resource in ("cpu", "memory")}
    if shared := script.get("shared-cpu"):
        whole["cpu"] = str(amount(shared) * share)
    if (starting := script.get("starting-cpu")) and not is_ready(pod):
        whole["cpu"] = starting

    def used(name: str, resource: str) -> float:
        if own := script.get(f"{resource}.{name}"):
            return amount(own)
        if total := whole[resource]:
            return amount(total) if name == pod["spec"]["containers"][0]["name"] else 0.0
        return amount(written[name].get(resource, "0"))

    return {name: (used(name, "cpu"), used(name, "memory")) for name in written}


def usage_outside_pods(node: Json) -> Usage:
    return amount(setting(node, "cpu") or "0"), amount(setting(node, "memory") or "0")
