"""WorkloadProfiles as the extender writes them, and a stand-in for the lists of an API server."""

import msgspec

from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.savings.accounts import outlook_of
from plimsoll_kube.sizing.pods import pair, quantities
from plimsoll_kube.sizing.profiles import Profile, profile_name
from plimsoll_policy.savings.summary import entry_of

WRITTEN, NEEDED = {"cpu": "2", "memory": "1Gi"}, {"cpu": "250m", "memory": "256Mi"}


def container(name="app", *, kept=None, **fields):
    """`kept` gives, by resource, the reason why it stays as written."""
    written, kept = fields.get("written", WRITTEN), kept or {}
    planned = NEEDED | {resource: written[resource] for resource in kept}
    return {
        "name": name,
        "written": written,
        "current": written,
        "used": {"cpu": "200m", "memory": "200Mi"},
        "advised": NEEDED,
        "planned": planned,
        "weekly": planned,
        "reasons": {"cpu": "Forecast", "memory": "Peak"} | kept,
    } | fields


def profile(*containers, name="web", namespace="shop", kind="Deployment", pods=4, **status):
    containers = containers or [container()]
    inits = [pair(each["written"]) for each in status.get("initContainers", ())]

    def total(field):
        sums = map(sum, zip(*(pair(each[field]) for each in containers), strict=True))
        return quantities([pods * max(column) for column in zip(sums, *inits, strict=True)])

    return {
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "WorkloadProfile",
        "metadata": {"namespace": namespace, "name": profile_name(kind, name)},
        "spec": {"workload": {"kind": kind, "name": name}, "controller": {"kind": kind, "name": name}},
        "status": {
            "state": "Ready",
            "updatedAt": "2027-01-01T00:00:00Z",
            "pods": pods,
            "zones": 2,
            "containers": list(containers),
            "totals": {field: total(field) for field in ("written", "current", "planned")},
            "week": {"hours": 168, "peak": {"cpu": "1", "memory": "1Gi"}},
        }
        | status,
    }


def entry(*containers, **fields):
    return entry_of(outlook_of(msgspec.convert(profile(*containers, **fields), Profile)))


def deployment(name="web", *, namespace="shop", labels=None, resources=None, **spec):
    labels = labels or {"app": name}
    containers = [{"name": "app", "image": "simulated", "resources": resources or {"requests": WRITTEN}}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers} | spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }


def beside(kind, spec, **metadata):
    return {"kind": kind, "metadata": {"namespace": "shop", "name": "web"} | metadata, "spec": spec}


class Lists:
    def __init__(self, *objects):
        self._objects = objects

    async def list_as(self, path, shape):
        if path.endswith("verticalpodautoscalers"):
            raise NotFoundError(404, "NotFound", "not installed")
        listed = [each for each in self._objects if path.endswith(f"/{each['kind'].lower()}s")]
        return [msgspec.convert(each, shape) for each in listed]
