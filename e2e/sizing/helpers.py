import copy
import json
import threading
from collections import defaultdict
from contextlib import contextmanager

from plimsoll_kube.sizing.pods import LABEL, WRITTEN, pair
from plimsoll_kube.sizing.profiles import profiles_in
from plimsoll_sandbox import manifests
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.mirror import Mirror
from plimsoll_sandbox.nodes.script import is_ready
from plimsoll_sandbox.processes import wait_for

PADDED = {"cpu": "2", "memory": "1Gi"}
SHORT = {"cpu": "100m", "memory": "64Mi"}
AS_WRITTEN = pair(PADDED)


def template(requests=PADDED, *, limits=None, labels=None, uses=None, spec=None, **container):
    simulate = {"cpu": "200m", "memory": "200Mi"} | (uses or {})
    made = manifests.pod_template(
        requests=requests, limits=limits, labels=labels, simulate=simulate, **(spec or {})
    )
    made["spec"]["containers"][0] |= container
    return made


def requests_of(pod, container=0):
    return pair(pod["spec"]["containers"][container]["resources"].get("requests"))


def written_of(pod):
    return json.loads(pod["metadata"].get("annotations", {}).get(WRITTEN, "null"))


def holds_its_requests(pod):
    """Whether it is Ready, and its kubelet has made any resize."""
    if not is_ready(pod):
        return False
    in_force = pod["status"]["containerStatuses"][0].get("resources")
    return in_force is None or pair(in_force.get("requests")) == requests_of(pod)


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def eventually(read, check=bool, *, show=lambda seen: seen):
    """The first value of `read` that passes. On a timeout, the failure shows the last."""
    seen = [None]

    def passes():
        seen[0] = read()
        return seen[0] is not None and check(seen[0])

    try:
        wait_for("a condition", passes, timeout_s=600, every_s=0.25)
    except SandboxError:
        raise AssertionError(f"it never came to pass; last seen: {show(seen[0])}") from None
    return seen[0]


class Cluster:
    """A sandbox with one watch on its pods and profiles, which all its tests read."""

    def __init__(self, sandbox, stopping):
        self.sandbox, self.api = sandbox, sandbox.api
        self.services = {}
        self.listeners = defaultdict(list)  # by namespace: called with each pod that changes
        self.evicted = defaultdict(set)  # by namespace: UIDs
        self._pods = defaultdict(dict)
        self.all_pods = Mirror(self.api, "/api/v1/pods", stopping, self._changed, self._gone)
        self.profiles = Mirror(self.api, "/apis/plimsoll.dev/v1alpha1/workloadprofiles", stopping)

    def pods(self, namespace):
        return [
            pod
            for pod in list(self._pods[namespace].values())
            if pod["status"]["phase"] != "Failed" and "deletionTimestamp" not in pod["metadata"]
        ]

    def _changed(self, pod):
        namespace, uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
        self._pods[namespace][uid] = pod
        if any(each.get("reason") == "EvictionByEvictionAPI" for each in pod["status"].get("conditions", ())):
            self.evicted[namespace].add(uid)
        for listener in self.listeners[namespace]:
            listener(pod)

    def _gone(self, pod):
        self._pods[pod["metadata"]["namespace"]].pop(pod["metadata"]["uid"], None)


@contextmanager
def watched(sandbox):
    stopping = threading.Event()
    cluster = Cluster(sandbox, stopping)
    try:
        yield cluster
    finally:
        stopping.set()
    for name in ("extender", "operator"):
        assert "Traceback" not in (sandbox.plane.logs / f"{name}.log").read_text()


class App:
    """A Deployment called web, in a namespace of its own."""

    def __init__(self, cluster, namespace, pods=None, *, replicas=1, beside=(), labelled=True, labels=None):
        self.cluster, self.api, self.namespace, self.replicas = cluster, cluster.api, namespace, replicas
        self.api.create_namespace(namespace, ({LABEL: "enabled"} if labelled else {}) | (labels or {}))
        for manifest in beside:
            self.add(manifest)
        self.path = f"/apis/apps/v1/namespaces/{namespace}/deployments/web"
        self.profile_path = f"{profiles_in(namespace)}/deployment-web"
        self.created = self.api.create(manifests.deployment(namespace, "web", replicas, pods or template()))

    def add(self, manifest):
        return self.api.create(manifest | {"metadata": {"namespace": self.namespace, "name": "web"}})

    def pods(self):
        return self.cluster.pods(self.namespace)

    @property
    def evicted(self):
        return set(self.cluster.evicted[self.namespace])

    def until(self, check):
        """Waits for all of its replicas to pass."""

        def show(pods):
            status = (self._profile() or {}).get("status", {})
            held = [(requests_of(pod), pod["spec"].get("nodeName"), is_ready(pod)) for pod in pods]
            return self.namespace, held, status.get("message"), status.get("sizing")

        return eventually(
            self.pods, lambda pods: len(pods) == self.replicas and all(map(check, pods)), show=show
        )

    def until_cores(self, check):
        return self.until(lambda pod: holds_its_requests(pod) and check(requests_of(pod)[0]))

    def profile(self, check=lambda status: status["state"] == "Ready"):
        def show(found):
            return found and {key: value for key, value in found["status"].items() if key != "learned"}

        return eventually(self._profile, lambda found: check(found["status"]), show=show)

    def waits_for(self, reason):
        def waiting(status):
            return [each for each in status.get("sizing", {}).get("waiting", ()) if each["reason"] == reason]

        return waiting(self.profile(waiting)["status"])[0]

    def events(self, reason):
        return self.api.items(f"/api/v1/namespaces/{self.namespace}/events", fieldSelector=f"reason={reason}")

    def scale(self, replicas):
        self.replicas = replicas
        self.api.patch(self.path, {"spec": {"replicas": replicas}})

    def use(self, **script):
        self.api.patch(
            self.path, manifests.script({key.replace("_", "-"): value for key, value in script.items()})
        )

    def unlabel(self):
        self.api.patch(f"/api/v1/namespaces/{self.namespace}", {"metadata": {"labels": {LABEL: None}}})

    def opt_out(self):
        self.api.patch(self.path, {"metadata": {"labels": {LABEL: "disabled"}}})

    def roll_out(self):
        self.api.patch(self.path, {"spec": {"template": {"metadata": {"annotations": {"release": "next"}}}}})

    def path_of(self, pod):
        return f"/api/v1/namespaces/{self.namespace}/pods/{pod['metadata']['name']}"

    def annotate(self, pod, **script):
        self.api.patch(
            self.path_of(pod), manifests.script({k.replace("_", "-"): v for k, v in script.items()})
        )

    def new_pod(self):
        """As the API server would admit its next replica."""
        first = eventually(self.pods)[0]["metadata"]
        pod = manifests.pod(self.namespace, "next", copy.deepcopy(self.created["spec"]["template"]))
        pod["metadata"] |= {"labels": first["labels"], "ownerReferences": first["ownerReferences"]}
        return self.api.create(pod, dryRun="All")

    def _profile(self):
        return self.cluster.profiles.get(f"{self.namespace}/deployment-web")


def on(name, key="kubernetes.io/hostname"):
    """The part of a pod's spec that keeps it to some nodes."""
    return {"nodeSelector": {key: name}, "tolerations": [{"key": "apart", "operator": "Exists"}]}


def policy(**spec):
    return {"apiVersion": "plimsoll.dev/v1alpha1", "kind": "SizingPolicy", "spec": spec}


def budget(most_away):
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": most_away}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}


def limit_range(kind, **bounds):
    return {"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": [{"type": kind, **bounds}]}}


def quota(**hard):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": hard}}


TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
_CLOSE_TO_SCALING = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 10}},
}
HPA = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "spec": {"scaleTargetRef": TARGET, "minReplicas": 1, "maxReplicas": 1, "metrics": [_CLOSE_TO_SCALING]},
}
VPA = {"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "spec": {"targetRef": TARGET}}
VPA_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "verticalpodautoscalers.autoscaling.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
    },
    "spec": {
        "group": "autoscaling.k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}
