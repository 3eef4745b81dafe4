"""What `plimsoll explain` is asked about: a name on the command line, and the pod in a manifest."""

from typing import Any, BinaryIO, NamedTuple

import msgspec
import yaml

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.constraints import ConstrainedPod
from plimsoll_kube.objects.core import Metadata, Owner
from plimsoll_kube.objects.quantities import parse_quantity

MAX_MANIFEST_BYTES = 4 * 2**20


class _Kind(NamedTuple):
    api: str
    short: str  # as kubectl takes it


KINDS = {
    "Pod": _Kind("/api/v1", "po"),
    "Deployment": _Kind("/apis/apps/v1", "deploy"),
    "StatefulSet": _Kind("/apis/apps/v1", "sts"),
    "DaemonSet": _Kind("/apis/apps/v1", "ds"),
    "ReplicaSet": _Kind("/apis/apps/v1", "rs"),
    "Job": _Kind("/apis/batch/v1", "job"),
    "CronJob": _Kind("/apis/batch/v1", "cj"),
    "Rollout": _Kind("/apis/argoproj.io/v1alpha1", "ro"),
}
_SPELLINGS = {word: kind for kind in KINDS for word in (kind.lower(), f"{kind.lower()}s", KINDS[kind].short)}


class ExplainError(ValueError):
    """The message says what to mend."""


class Subject(NamedTuple):
    pod: ConstrainedPod
    body: Json  # the same, with every field


class Name(NamedTuple):
    namespace: str | None = None
    kind: str | None = None
    name: str | None = None
    or_namespace: str | None = None  # in `jobs/x`, the first word may be a kind or a namespace


def parse_name(text: str, namespace: str | None) -> Name:
    """Takes [NAMESPACE/][KIND/]NAME, with a kind as kubectl spells it."""
    *before, name = text.split("/")
    kinds = [_SPELLINGS.get(word.lower().partition(".")[0]) for word in before]
    match kinds:
        case []:
            return Name(namespace, None, name or None)
        case [None]:
            return Name(before[0] or namespace, None, name)
        case [kind]:
            return Name(namespace, kind, name, or_namespace=before[0] if before[0].isalpha() else None)
        case [_, str(kind)]:
            return Name(before[0], kind, name)
        case [str(kind), None]:
            return Name(before[1], kind, name)
    raise ExplainError(f"{text!r} is not [NAMESPACE/][KIND/]NAME, with a kind among {', '.join(KINDS)}")


def workload_ref(item: Json) -> tuple[str, str] | None:
    """The kind and name of the workload from which an Argo Rollout takes its template."""
    reference = item["kind"] == "Rollout" and item["spec"].get("workloadRef")
    if reference and reference["kind"] not in ("Deployment", "ReplicaSet"):
        raise ExplainError(
            f"the Rollout takes its pods from a {reference['kind']}, which cannot be read here"
        )
    return (reference["kind"], reference["name"]) if reference else None


def manifest_subject(file: BinaryIO, named: Name) -> Subject:
    """The pod that the manifest's workload would create. `named` chooses among several workloads."""
    source = getattr(file, "name", "the manifest")
    data = file.read(MAX_MANIFEST_BYTES + 1)
    if len(data) > MAX_MANIFEST_BYTES:
        raise ExplainError(f"{source} is over the limit of {MAX_MANIFEST_BYTES // 2**20} MiB")
    try:
        workloads = _workloads(_objects(data))
        found = _chosen(workloads, named)
        if not found and named.or_namespace:
            named = Name(named.or_namespace, None, named.name)
            found = _chosen(workloads, named)
        if len(found) == 1:
            return template_subject(found[0], named.namespace)
        names = ", ".join(f"{item['kind']} {item['metadata'].get('name')}" for item in found[:10])
    except ExplainError:
        raise
    except yaml.YAMLError as error:
        raise ExplainError(f"{source} is not YAML or JSON: {' '.join(str(error).split())}") from error
    except (ValueError, RecursionError) as error:
        raise ExplainError(f"{source} is not a valid manifest: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise ExplainError(f"{source} is not a valid manifest: it lacks metadata or a pod's spec") from error
    if found:
        raise ExplainError(f"{source} has several workloads ({names}): name one, as KIND/NAME")
    kinds = named.kind or " or ".join(", ".join(KINDS).rsplit(", ", 1))
    raise ExplainError(f"{source} has no {kinds}" + (f" named {named.name}" if named.name else ""))


def _workloads(items: list[Json]) -> list[tuple[Json, set[tuple[str, str]]]]:
    """Each with the kinds and names that mean it. A Rollout and the workload that it refers to are one."""
    names = [(item["kind"], item["metadata"].get("name")) for item in items]
    references = [workload_ref(item) for item in items]
    for item, reference in zip(items, references, strict=True):
        if reference in names:
            item["spec"]["template"] = items[names.index(reference)]["spec"]["template"]
    return [
        (item, {name, reference or name})
        for item, name, reference in zip(items, names, references, strict=True)
        if name not in references
    ]


def _chosen(workloads: list[tuple[Json, set[tuple[str, str]]]], named: Name) -> list[Json]:
    found = [
        item
        for item, names in workloads
        if any(named.kind in (None, kind) and named.name in (None, name) for kind, name in names)
    ]
    in_namespace = [item for item in found if item["metadata"].get("namespace") == named.namespace]
    return (named.namespace and named.name and in_namespace) or found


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
    return [item for item in items if item.get("kind") in KINDS]


def template_subject(item: Json, namespace: str | None) -> Subject:
    kind, template = item["kind"], item
    if (reference := workload_ref(item)) and not item["spec"].get("template"):
        raise ExplainError(
            f"the Rollout takes its pods from the {' '.join(reference)}: add that to the manifest"
        )
    if kind == "CronJob":
        template = template["spec"]["jobTemplate"]
    if kind != "Pod":
        template = template["spec"]["template"]
    body = _without_nulls(template)
    pod = msgspec.convert(body, ConstrainedPod)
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
    return Subject(pod, body)


def _without_nulls(template: Json) -> Json:
    """To Kubernetes, a field left empty in YAML is a field left out."""
    return {
        part: {key: value for key, value in (template.get(part) or {}).items() if value is not None}
        for part in ("metadata", "spec")
    }
