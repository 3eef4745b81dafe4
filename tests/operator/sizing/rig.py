"""The sizing job without its I/O, on a clock that the test turns."""

import copy
import itertools
from datetime import UTC, datetime

import msgspec
from prometheus_client import Counter

from plimsoll_kube.api.errors import ForbiddenError
from plimsoll_kube.objects.core import as_node
from plimsoll_kube.objects.scaling import Hpa
from plimsoll_kube.sizing.pods import SizablePod, pair
from plimsoll_kube.sizing.profiles import Profile
from plimsoll_operator.sizing.bounds import LimitRange, Quota
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.resizer import Resizer
from plimsoll_operator.sizing.webhook import admit

PADDED, ADVISED = {"cpu": "2", "memory": "1Gi"}, {"cpu": "250m", "memory": "256Mi"}
_numbers = itertools.count(1)


def container(name="app", requests=PADDED, limits=None, **fields):
    return {"name": name, "resources": {"requests": dict(requests), "limits": limits or {}}, **fields}


def pod(*containers, owner="web", kind="StatefulSet", **spec):
    number = next(_numbers)
    metadata = {"namespace": "team", "name": f"{owner}-{number}", "uid": f"uid-{number}"}
    metadata["ownerReferences"] = [{"kind": kind, "name": owner, "controller": True}]
    return {"metadata": metadata, "spec": {"containers": list(containers) or [container()], **spec}}


def requests_of(body):
    return [pair(each["resources"].get("requests")) for each in body["spec"]["containers"]]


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


class Rig:
    def __init__(self, *, cores=10_000):
        self.now, self.usage_is_fresh, self.refusing = 1.8e9, True, False
        self.pods, self.resized = {}, []
        self.cache = SizingCache(None, own_namespace="plimsoll-system")
        self.cache.problem = lambda: None
        self.cache.usage.alive = lambda _: self.usage_is_fresh
        self.cache.around.labelled.add("team")
        self.cache.node_changed("n", as_node({"status": {"allocatable": {"cpu": cores, "memory": "100Ti"}}}))
        self.restart()

    def restart(self):
        resizes = Counter("resizes", "", ["result"], registry=None)
        self.resizer = Resizer(
            self, self.cache, resizes, learn_for_seconds=7200, may_act=lambda: True, clock=lambda: self.now
        )

    def advise(self, owner="web", state="Ready", written=PADDED, **advised):
        containers = [
            {"name": name, "written": written, "advised": size}
            for name, size in (advised or {"app": ADVISED}).items()
        ]
        body = {"metadata": {}, "spec": {}, "status": {"state": state, "pods": 1, "containers": containers}}
        self.cache.profile_changed(f"team/statefulset-{owner}", msgspec.convert(body, Profile))

    def scale(self, kind="StatefulSet", name="web"):
        body = {"metadata": {"namespace": "team"}, "spec": {"scaleTargetRef": {"kind": kind, "name": name}}}
        self.cache.around.hpas.changed("team/h", msgspec.convert(body, Hpa))

    def limit(self, *rules):
        self.cache.bounds.ranges.changed("team/r", msgspec.convert({"spec": {"limits": rules}}, LimitRange))

    def quota(self, *, hard, used):
        status = {"hard": {"requests.cpu": hard}, "used": {} if used is None else {"requests.cpu": used}}
        self.cache.bounds.quotas.changed("team/q", msgspec.convert({"status": status}, Quota))

    def admitted(self, body, **request):
        request = {"uid": f"review-{next(_numbers)}", "namespace": "team", "object": body} | request
        return patched(body, admit(self.cache, request)[1])

    def run(self, body, *, node="n", ready="True"):
        body = copy.deepcopy(body)
        body["metadata"]["creationTimestamp"] = datetime.fromtimestamp(self.now, UTC).isoformat()
        body["spec"]["nodeName"] = node
        body["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
        return self._store(body)["metadata"]["name"]

    async def wait(self, seconds, *, every=1):
        for _ in range(0, seconds, every):
            self.now += every
            await self.resizer.tick()

    async def patch(self, path, change, kind="merge"):
        body = self.pods[path.split("/")[6]]
        if kind == "merge":
            notes = body["metadata"].get("annotations", {}) | change["metadata"]["annotations"]
            return self._store(
                body | {"metadata": body["metadata"] | {"annotations": {k: v for k, v in notes.items() if v}}}
            )
        self.resized.append(body["metadata"]["name"])
        if self.refusing:
            raise ForbiddenError(403, "Forbidden", "a policy says no")
        return self._store(patched(body, change))

    def _store(self, body):
        body["metadata"]["resourceVersion"] = str(next(_numbers))
        self.pods[body["metadata"]["name"]] = body
        self.cache.pod_changed(f"team/{body['metadata']['name']}", msgspec.convert(body, SizablePod))
        return body
