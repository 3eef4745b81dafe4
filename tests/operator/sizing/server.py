"""Just enough of an API server, a kubelet, a scheduler and a controller for faults that real ones hide."""

import copy
import itertools
from datetime import UTC, datetime

from plimsoll_kube.api.errors import ApiError, ConflictError, ForbiddenError, NotFoundError
from plimsoll_kube.objects.core import as_pod
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_kube.sizing.pods import pair

OWN = "plimsoll-system"
_numbers = itertools.count(1)


class Crash(BaseException):
    """The operator's process ends."""


def patched(body, patch):
    body = copy.deepcopy(body)
    for step in patch:
        *parents, last = step["path"].split("/")[1:]
        place = body
        for part in parents:
            place = place[int(part) if isinstance(place, list) else part]
        if step["op"] == "test":
            assert place[last] == step["value"]
        place[last] = step["value"]
    return body


def merged(body, change):
    if not isinstance(change, dict):
        return change
    both = {**(body or {}), **{key: merged((body or {}).get(key), new) for key, new in change.items()}}
    return {key: value for key, value in both.items() if value is not None}


def held(body):
    return pair(pod_requests(as_pod(body)))


def key_of(body):
    return f"{body['metadata']['namespace']}/{body['metadata']['name']}"


class Server:
    """A subclass has `now`, `admitted(body, **request)`, `pod_changed`, `pod_gone` and `profile_changed`."""

    def __init__(self):
        # By namespace/name, but for the nodes.
        self.pods, self.profiles, self.owners, self.nodes = {}, {}, {}, {}
        self.resized, self.evicted, self.events = [], [], []
        self.resize_refusal = self.eviction_refusal = self.placeholder_refusal = None  # errors
        self.rule = lambda body: None  # why a new pod is refused
        self.kubelet = lambda body: None  # the reason and message for holding a resize up
        self.fault = lambda: None  # called before and after each write
        self.makes_replacements = True

    def store(self, body):
        metadata = body["metadata"]
        metadata["resourceVersion"] = str(next(_numbers))
        metadata.setdefault("creationTimestamp", self.timestamp())
        self.pods[key_of(body)] = body
        self.pod_changed(copy.deepcopy(body))
        return copy.deepcopy(body)

    def remove(self, key):
        if self.pods.pop(key, None):
            self.pod_gone(key)

    def timestamp(self):
        return datetime.fromtimestamp(self.now, UTC).isoformat()

    def start(self, body, node, ready="True"):
        body["spec"]["nodeName"] = node
        body["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
        return self.store(_allocated(body))

    def room(self, node, *, but=None):
        others = [
            held(body)
            for key, body in self.pods.items()
            if body["spec"].get("nodeName") == node and key != but
        ]
        return [size - sum(each[index] for each in others) for index, size in enumerate(self.nodes[node])]

    def settle(self):
        """The kubelets answer resizes, and pending pods are placed: placeholders last, or preempted."""
        for body in list(self.pods.values()):
            if body["spec"].get("nodeName") and _allocated(body) != body:
                self._answer_resize(copy.deepcopy(body))
        pending = [body for body in self.pods.values() if not body["spec"].get("nodeName")]
        for body in sorted(pending, key=lambda body: body["metadata"]["namespace"] == OWN):
            node = self._node_for(body)
            for key in [key for key in self.pods if key.startswith(OWN) and not key_of(body).startswith(OWN)]:
                if not node and self.pods[key]["spec"].get("nodeName"):
                    self.remove(key)
                    node = self._node_for(body)
            if node:
                self.start(body, node)
            elif "status" not in body:
                unplaced = {"type": "PodScheduled", "status": "False", "lastTransitionTime": self.timestamp()}
                self.store(body | {"status": {"phase": "Pending", "conditions": [unplaced]}})

    def _node_for(self, body):
        return next((node for node in self.nodes if _fits(held(body), self.room(node))), None)

    def _answer_resize(self, body):
        fits = _fits(held(body), self.room(body["spec"]["nodeName"], but=key_of(body)))
        answer = self.kubelet(body) or (None if fits else ("Deferred", "no room"))
        body["status"]["conditions"][1:] = []
        if answer:
            condition = {
                "type": "PodResizePending",
                "status": "True",
                "reason": answer[0],
                "message": answer[1],
            }
            body["status"]["conditions"].append(condition)
        if not answer or body != self.pods[key_of(body)]:
            self.store(body if answer else _allocated(body))

    # What the operator calls.

    async def get(self, path):
        if "priorityclasses" in path:
            return {"metadata": {"uid": "class"}}
        if path.endswith("resourcequotas"):
            return {"items": []}
        return copy.deepcopy(self._find(self.pods if "/pods/" in path else self.owners, path))

    async def list(self, path, params):
        return []

    async def create(self, path, body, params=None):
        return self._write(lambda: self._create(path, copy.deepcopy(body), dry_run=bool(params)))

    async def patch(self, path, change, kind="merge"):
        return self._write(lambda: self._patch(path, change))

    async def delete(self, path, options):
        return self._write(lambda: self.remove(key_of(self._find(self.pods, path))))

    def _write(self, act):
        self.fault()
        reply = act()
        self.fault()
        return reply

    def _find(self, kept, path):
        namespace, _, name, *_ = path.partition("/namespaces/")[2].split("/")
        if f"{namespace}/{name}" not in kept:
            raise NotFoundError(404, "NotFound", path)
        return kept[f"{namespace}/{name}"]

    def _create(self, path, body, *, dry_run):
        namespace = path.split("/")[4]
        if path.endswith("/events"):
            return self.events.append(body)
        if path.endswith("/eviction"):
            return self._evict(self._find(self.pods, path), body, dry_run=dry_run)
        number = next(_numbers)
        body["metadata"] = {"name": f"made-{number}", "namespace": namespace, "uid": f"made-{number}"} | body[
            "metadata"
        ]
        if namespace == OWN and self.placeholder_refusal:
            raise self.placeholder_refusal
        if namespace != OWN:
            body = self.admitted(body, dryRun=dry_run)
            if refusal := self.rule(body):
                raise ForbiddenError(
                    403, "Forbidden", f'pods "{body["metadata"]["name"]}" is forbidden: {refusal}'
                )
        return body if dry_run else self.store(body)

    def _evict(self, pod, eviction, *, dry_run):
        if eviction["deleteOptions"]["preconditions"]["uid"] != pod["metadata"]["uid"]:
            raise ConflictError(409, "Conflict", "another pod has that name")
        if self.eviction_refusal:
            raise self.eviction_refusal
        if not dry_run:
            self.evicted.append(pod["metadata"]["uid"])
            self.remove(key_of(pod))
            if self.makes_replacements:
                self.remake(pod)

    def remake(self, pod):
        namespace, owners = pod["metadata"]["namespace"], pod["metadata"]["ownerReferences"]
        template = copy.deepcopy(self.owners[f"{namespace}/{owners[0]['name']}"]["spec"]["template"])
        template["metadata"]["ownerReferences"] = owners
        return self._create(f"/api/v1/namespaces/{namespace}/pods", template, dry_run=False)

    def _patch(self, path, change):
        if "/workloadprofiles/" in path:
            body = merged(self._find(self.profiles, path), change)
            self.profiles[key_of(body)] = body
            return self.profile_changed(body)
        if "/pods/" not in path:
            return self._find(self.owners, path)["metadata"].update(change["metadata"])
        body = self._find(self.pods, path)
        if not path.endswith("/resize"):
            if change["metadata"]["resourceVersion"] != body["metadata"]["resourceVersion"]:
                raise ConflictError(409, "Conflict", "it has changed")
            return self.store(merged(body, change))
        self.resized.append(body["metadata"]["name"])
        if self.resize_refusal:
            raise self.resize_refusal
        body = patched(body, change)
        if "status" in body:
            body["status"]["conditions"][1:] = []
        return self.store(body)


BUDGET_SPENT = ApiError(
    429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget."
)


def _fits(size, room):
    return all(need <= free + 1e-9 for need, free in zip(size, room, strict=True))


def _allocated(body):
    statuses = [
        {"name": each["name"], "resources": copy.deepcopy(each["resources"])}
        for each in body["spec"]["containers"]
    ]
    return body | {"status": body["status"] | {"containerStatuses": statuses}}
