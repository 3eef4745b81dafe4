import copy
import json

from e2e.quota.helpers import eventually
from plimsoll_kube.sizing.pods import LABEL, WRITTEN, pair
from plimsoll_kube.sizing.profiles import profiles_in
from plimsoll_sandbox import manifests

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


class App:
    """A Deployment called web, in a namespace of its own."""

    def __init__(self, api, namespace, pods=None, *, replicas=1, beside=(), labelled=True):
        self.api, self.namespace = api, namespace
        api.create_namespace(namespace, {LABEL: "enabled"} if labelled else {})
        for manifest in beside:
            self.add(manifest)
        self.path = f"/apis/apps/v1/namespaces/{namespace}/deployments/web"
        self.profile_path = f"{profiles_in(namespace)}/deployment-web"
        self.created = api.create(manifests.deployment(namespace, "web", replicas, pods or template()))

    def add(self, manifest):
        return self.api.create(manifest | {"metadata": {"namespace": self.namespace, "name": "web"}})

    def pods(self):
        pods = self.api.items(f"/api/v1/namespaces/{self.namespace}/pods")
        return [pod for pod in pods if pod["status"]["phase"] != "Failed"]

    def until(self, check):
        return eventually(self.pods, lambda pods: pods and all(map(check, pods)))

    def profile(self, check=lambda status: status["state"] == "Ready"):
        return eventually(lambda: self.api.find(self.profile_path), lambda found: check(found["status"]))

    def annotate(self, pod, **simulate):
        notes = {manifests.PREFIX + key.replace("_", "-"): value for key, value in simulate.items()}
        self.api.patch(
            self.api.path_of(pod | {"apiVersion": "v1", "kind": "Pod"}), {"metadata": {"annotations": notes}}
        )

    def new_pod(self):
        """As the API server would admit its next replica."""
        first, pods = (
            eventually(self.pods, bool)[0]["metadata"],
            copy.deepcopy(self.created["spec"]["template"]),
        )
        pod = manifests.pod(self.namespace, "next", pods)
        pod["metadata"] |= {"labels": first["labels"], "ownerReferences": first["ownerReferences"]}
        return self.api.create(pod, dryRun="All")


def limit_range(kind, **bounds):
    return {"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": [{"type": kind, **bounds}]}}


def quota(**hard):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": hard}}


TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
HPA = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "spec": {"scaleTargetRef": TARGET, "minReplicas": 1, "maxReplicas": 1},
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
