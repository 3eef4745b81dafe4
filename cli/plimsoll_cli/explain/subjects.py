"""Finds the pod that `plimsoll explain` is asked about: a live one, or the one in a manifest."""

import re
from typing import Any, BinaryIO

import msgspec
import yaml

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.objects.constraints import ConstrainedPod
from plimsoll_kube.objects.core import Metadata, Owner
from plimsoll_kube.objects.quantities import parse_quantity

MAX_MANIFEST_BYTES = 4 * 2**20
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_KINDS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Rollout")


class ExplainError(ValueError):
    """The message says what to mend."""


async def live_pod(client: Client, namespace: str, name: str) -> ConstrainedPod:
    for part in (namespace, name):
        if not _NAME.fullmatch(part):
            raise ExplainError(f"{part!r} is not a Kubernetes name: give a pod's name, or a manifest with -f")
    return msgspec.convert(await client.get(f"/api/v1/namespaces/{namespace}/pods/{name}"), ConstrainedPod)


def manifest_pod(file: BinaryIO, *, name: str | None, namespace: str | None) -> ConstrainedPod:
    """The pod that the manifest's workload would create. `name` chooses among several workloads."""
    source = getattr(file, "name", "the manifest")
    data = file.read(MAX_MANIFEST_BYTES + 1)
    if len(data) > MAX_MANIFEST_BYTES:
        raise ExplainError(f"{source} is over the limit of {MAX_MANIFEST_BYTES // 2**20} MiB")
    try:
        found = [item for item in _objects(data) if name in (None, item["metadata"].get("name"))]
        if len(found) == 1:
            return _pod_of(found[0], namespace)
        names = ", ".join(f"{item['kind']} {item['metadata'].get('name')}" for item in found[:10])
    except yaml.YAMLError as error:
        raise ExplainError(f"{source} is not YAML or JSON: {' '.join(str(error).split())}") from error
    except (ValueError, RecursionError) as error:
        raise ExplainError(f"{source} is not a valid manifest: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise ExplainError(f"{source} is not a valid manifest: it lacks metadata or a pod's spec") from error
    if found:
        raise ExplainError(f"{source} has several workloads ({names}): add the name of one")
    raise ExplainError(
        f"{source} has no {', '.join(_KINDS[:-1])} or Rollout" + (f" named {name}" if name else "")
    )


def _objects(data: bytes) -> list[Json]:
    documents: list[Any]
    try:
        documents = [
            msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
        ]  # JSON may be indented with tabs
    except ValueError:
        documents = list(yaml.load_all(data, yaml.SafeLoader))
    mappings = [document for document in documents if isinstance(document, dict)]
    items = [item for document in mappings for item in document.get("items") or [document]]
    return [item for item in items if item.get("kind") in _KINDS]


def _pod_of(item: Json, namespace: str | None) -> ConstrainedPod:
    kind, template = item["kind"], item
    if kind == "CronJob":
        template = template["spec"]["jobTemplate"]
    if kind != "Pod":
        template = template["spec"]["template"]
    pod = msgspec.convert(_without_nulls(template), ConstrainedPod)
    if not pod.spec.containers:
        raise KeyError("containers")
    named = msgspec.convert(_without_nulls(item)["metadata"], Metadata)
    pod.metadata.namespace = namespace or named.namespace or "default"
    if kind != "Pod":
        pod.metadata.owner_references = [Owner(kind, named.name or named.generate_name, controller=True)]
    for part in (*pod.spec.containers, *(pod.spec.init_containers or ())):
        if resources := part.resources:
            # As the API server does, where only a limit is given.
            resources.requests = (resources.limits or {}) | (resources.requests or {})
            resources.requests = {
                key: f"{parse_quantity(text):f}" for key, text in resources.requests.items()
            }
    return pod


def _without_nulls(template: Json) -> Json:
    """To Kubernetes, a field left empty in YAML is a field left out."""
    return {
        part: {key: value for key, value in (template.get(part) or {}).items() if value is not None}
        for part in ("metadata", "spec")
    }
