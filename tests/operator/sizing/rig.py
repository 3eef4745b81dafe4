"""The sizing job on a clock that the test turns. Its watches are replaced by direct calls."""

import copy
import itertools
from datetime import UTC, datetime

import msgspec
from prometheus_client import CollectorRegistry

from plimsoll_kube.objects.core import as_node, as_pod
from plimsoll_kube.objects.scaling import Hpa
from plimsoll_kube.sizing.pods import SizablePod, pair
from plimsoll_kube.sizing.profiles import Profile, needs_text
from plimsoll_kube.sizing.ranges import LimitRange
from plimsoll_operator.sizing.job import Sizing
from plimsoll_operator.sizing.quotas import Quota
from plimsoll_policy.sizing.needs import Need, Needs, Suffering
from tests.operator.sizing.server import OWN, Server, key_of, merged, patched

PADDED, ADVISED = {"cpu": "2", "memory": "1Gi"}, {"cpu": "250m", "memory": "256Mi"}
LEARN_FOR = 7200.0
_numbers = itertools.count(1)


def container(name="app", requests=PADDED, limits=None, **fields):
    return {"name": name, "resources": {"requests": dict(requests), "limits": limits or {}}, **fields}


def pod(*containers, owner="web", kind="ReplicaSet", namespace="team", **spec):
    number = next(_numbers)
    metadata = {"namespace": namespace, "name": f"{owner}-{number}", "uid": f"uid-{number}"}
    metadata["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": True}
    ]
    return {"metadata": metadata, "spec": {"containers": list(containers) or [container()], **spec}}


def requests_of(body):
    return [pair(each["resources"].get("requests")) for each in body["spec"]["containers"]]


class Rig(Server):
    """Hand it nodes, pods and profiles (`add_node`, `store` or `run`, `publish` or `advise`), then `wait`."""

    def __init__(self, *, cores=10_000, learn_for=LEARN_FOR):
        super().__init__()
        self.now, self.usage_is_fresh, self.learn_for = 1.8e9, True, learn_for
        self.labelled, self._node_bodies = {"team"}, {}
        self.restart()
        if cores:
            self.add_node("n", cores)

    def restart(self):
        """A new process, which knows only what the cluster holds."""
        self.registry = CollectorRegistry()
        self.job = job = Sizing(
            self,
            namespace=OWN,
            learn_for_seconds=self.learn_for,
            placeholder_image="pause",
            lease_seconds=10,
            registry=self.registry,
            clock=lambda: self.now,
        )
        job.leads = lambda: True
        self.cache = cache = job.cache
        cache.problem, cache.usage.alive, cache.in_place = lambda: None, lambda _: self.usage_is_fresh, True
        cache.around.pauses.watch.synced.set()
        cache.around.labelled = self.labelled
        for name, body in self._node_bodies.items():
            cache.around.nodes.changed(name, as_node(body))
        for body in self.profiles.values():
            self.profile_changed(body)
        for body in self.pods.values():
            self.pod_changed(body)

    def pod_changed(self, body):
        self.cache.pods.changed(key_of(body), msgspec.convert(body, SizablePod))
        if body["metadata"]["namespace"] == OWN:
            self.job.placeholders.changed(key_of(body), as_pod(body))

    def pod_gone(self, key):
        self.cache.pods.gone(key)
        self.job.placeholders.gone(key)

    def profile_changed(self, body):
        self.cache.profile_changed(key_of(body), msgspec.convert(body, Profile))

    def add_node(self, name, cores, memory="100Ti"):
        self._node_bodies[name] = {"status": {"allocatable": {"cpu": str(cores), "memory": memory}}}
        self.nodes[name] = pair(self._node_bodies[name]["status"]["allocatable"])
        self.cache.around.nodes.changed(name, as_node(self._node_bodies[name]))

    def remove_node(self, name):
        del self._node_bodies[name], self.nodes[name]
        self.cache.around.nodes.gone(name)

    def publish(self, profile):
        """As the extender does, which leaves the operator's part alone."""
        self.profiles[key_of(profile)] = merged(self.profiles.get(key_of(profile)), profile)
        self.profile_changed(self.profiles[key_of(profile)])

    def advise(
        self,
        owner="web",
        state="ready",
        *,
        namespace="team",
        kind="ReplicaSet",
        starving=False,
        peak_cpu=0,
        **advised,
    ):
        sizes = {name: pair(size) for name, size in (advised or {"app": ADVISED}).items()}
        needs = Needs(
            state=state,
            observed_seconds=8 * 86400.0,
            containers={
                name: Need(cpu=cpu, memory=memory, peak_cpu=peak_cpu or cpu, total_cpu=cpu)
                for name, (cpu, memory) in sizes.items()
            },
            suffering=(Suffering(resource="cpu", cause="saturation", until=self.now + 9000),) * starving,
        )
        self.publish(
            {
                "metadata": {"namespace": namespace, "name": f"{kind.lower()}-{owner}"},
                "spec": {"workload": {"kind": kind, "name": owner}},
                "status": {"state": "Ready", "pods": 1, "needs": needs_text(needs)},
            }
        )

    def told(self, owner="web", namespace="team"):
        """The operator's part of the profile."""
        return self.profiles[f"{namespace}/replicaset-{owner}"]["status"].get("sizing", {})

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"plimsoll_sizing_{name}", labels)

    def unlabel(self, namespace="team"):
        self.labelled.remove(namespace)
        self.cache.changed_namespaces.add(namespace)

    def scale(self, kind="ReplicaSet", name="web"):
        """An HPA that is above its minimum."""
        spec = {"scaleTargetRef": {"kind": kind, "name": name}, "minReplicas": 1, "maxReplicas": 9}
        body = {"metadata": {"namespace": "team"}, "spec": spec, "status": {"desiredReplicas": 2}}
        self.cache.around.scalers.hpas.changed("team/h", msgspec.convert(body, Hpa))

    def limit(self, *rules):
        self.cache.around.ranges.changed("team/r", msgspec.convert({"spec": {"limits": rules}}, LimitRange))

    def quota(self, *, hard, used):
        status = {"hard": {"requests.cpu": hard}, "used": {} if used is None else {"requests.cpu": used}}
        self.cache.quota_changed("team/q", msgspec.convert({"status": status}, Quota))

    def admitted(self, body, **request):
        namespace = body["metadata"]["namespace"]
        request = {"uid": f"review-{next(_numbers)}", "namespace": namespace, "object": body} | request
        return patched(body, self.job.size_new_pod(request))

    def run(self, body, *, node="n", ready="True", age=3600):
        """Returns its namespace/name."""
        body = copy.deepcopy(body)
        body["metadata"]["creationTimestamp"] = datetime.fromtimestamp(self.now - age, UTC).isoformat()
        return key_of(self.start(body, node, ready) if node else self.store(body))

    def deploy(self, replicas, *containers, owner="web", namespace="team", node="n"):
        """A controller with running pods, which have been through the webhook."""
        bodies = [pod(*containers, owner=owner, namespace=namespace) for _ in range(replicas)]
        template = {"metadata": {}, "spec": copy.deepcopy(bodies[0]["spec"])}
        controller = {"metadata": {"uid": owner}, "spec": {"replicas": replicas, "template": template}}
        self.owners[f"{namespace}/{owner}"] = controller
        return [self.run(self.admitted(body), node=node) for body in bodies]

    def pods_of(self, owner="web"):
        return [
            body
            for body in self.pods.values()
            if [each["name"] for each in body["metadata"]["ownerReferences"]] == [owner]
        ]

    def cores_of(self, owner="web"):
        return sorted(requests_of(body)[0][0] for body in self.pods_of(owner))

    def placeholders(self):
        return [body for key, body in self.pods.items() if key.startswith(OWN)]

    async def wait(self, seconds, *, every=1):
        for _ in range(0, seconds, every):
            self.now += every
            await self.job.run_round()
            self.settle()
