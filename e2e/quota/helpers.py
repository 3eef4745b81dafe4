"""Pools and teams on a real control plane."""

import itertools
import subprocess
import time
from decimal import Decimal

from plimsoll_kube.objects.quantities import parse_quantity
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import ApiError
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import wait_for

API = "plimsoll.dev/v1alpha1"
CPU, MEMORY, GPU = "requests.cpu", "requests.memory", "requests.nvidia.com/gpu"
FIXED = {"relaxFactor": {"min": 1, "max": 1}}
MAX_MIN = {"policy": "MaxMin"}  # grants whatever there is room for, used or not
_numbers = itertools.count()


def condition(body, kind):
    return next((c for c in body.get("status", {}).get("conditions", ()) if c["type"] == kind), {})


def cores(hard):
    return parse_quantity(hard[CPU]) if CPU in hard else Decimal(0)


def eventually(read, check):
    """The first value of `read` that passes. On a timeout, the failure shows the last."""
    seen = []

    def passes():
        seen[:] = [read()]
        return seen[0] is not None and check(seen[0])

    try:
        wait_for("a condition", passes, timeout_s=60)
    except SandboxError as error:
        raise AssertionError(f"it never came to pass; last seen: {_brief(seen[0])}") from error
    return seen[0]


def _brief(value):
    return value.get("status", value) if isinstance(value, dict) else value


def refusal(call):
    """The message with which the API server refuses the call, or None."""
    try:
        call()
    except ApiError as error:
        return str(error)
    return None


def kubectl(plane, *arguments, kubeconfig=None, stdin=None):
    command = [plane.program("kubectl"), f"--kubeconfig={kubeconfig or plane.kubeconfig}"]
    command += [f"--cache-dir={plane.state / 'kubectl'}", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


class Pool:
    """It selects only its own namespaces and nodes, so that tests can share a cluster."""

    def __init__(self, api, cpu=None, **spec):
        self.api, self.name = api, f"pool-{next(_numbers):03}"
        self.path = f"/apis/{API}/quotapools/{self.name}"
        self.labels = {self.name: "member"}
        selectors = {field: {"matchLabels": self.labels} for field in ("namespaceSelector", "nodeSelector")}
        capacity = {"capacity": {CPU: cpu, MEMORY: "1Ti"}} if cpu else {}
        metadata = {"name": self.name}
        api.create(
            {
                "apiVersion": API,
                "kind": "QuotaPool",
                "metadata": metadata,
                "spec": selectors | capacity | spec,
            }
        )

    def team(self):
        return Team(self.api, self.labels)

    def add_node(self, **options):
        """Tainted, so that it runs no other test's pods."""
        node = manifests.node(f"node-{next(_numbers):03}", **{"labels": self.labels} | options)
        self.api.create(node | {"spec": {"taints": [{"key": "set-aside", "effect": "NoSchedule"}]}})
        return node["metadata"]["name"]

    def change(self, **spec):
        self.api.patch(self.path, {"spec": spec})

    def until(self, check=lambda status: True):
        def current(body):
            status = body.get("status", {})
            return status.get("observedGeneration") == body["metadata"]["generation"] and check(status)

        return eventually(lambda: self.api.find(self.path), current)["status"]

    def until_condition(self, kind, status="True"):
        found = self.until(lambda found: condition({"status": found}, kind).get("status") == status)
        return condition({"status": found}, kind)

    def after_a_round(self, operator):
        """Returns when the operator has decided on all that happened before the call."""
        since = time.time()
        self.api.patch(self.path, {"spec": {"reclaim": {"idleFor": f"{1000 + next(_numbers)}h"}}})
        status = self.until()
        eventually(lambda: last_round(operator, self), lambda at: at > since)
        return status


def last_round(operator, pool):
    return operator.metric("plimsoll_quota_last_round_timestamp_seconds", pool=pool.name)


class Team:
    def __init__(self, api, labels=None):
        self.api, self.name = api, f"team-{next(_numbers):03}"
        self.path = f"/api/v1/namespaces/{self.name}"
        self.requests = f"/apis/{API}/namespaces/{self.name}/quotarequests"
        self.quota_path = f"{self.path}/resourcequotas/compute"
        api.create_namespace(self.name, labels)

    def manifest(self, hard, name="compute", **spec):
        metadata = {"name": name, "namespace": self.name}
        return {
            "apiVersion": API,
            "kind": "QuotaRequest",
            "metadata": metadata,
            "spec": {"hard": hard, **spec},
        }

    def file(self, hard, name="compute", **spec):
        return self.api.apply(self.manifest(hard, name, **spec))

    def ask(self, hard, name="compute", **spec):
        """Files or changes the request, and returns its status once that is answered."""
        self.file(hard, name, **spec)
        return self.until(name=name)

    def until(self, check=lambda status: True, name="compute"):
        def answered(body):
            status = body.get("status", {})
            current = status.get("observedGeneration") == body["metadata"]["generation"]
            return current and condition(body, "Enforced")["reason"] != "Pending" and check(status)

        return eventually(lambda: self.api.find(f"{self.requests}/{name}"), answered)["status"]

    def until_granted(self, cpu):
        return self.until(lambda status: cores(status.get("granted", {})) == Decimal(cpu))

    def until_enforced_says(self, reason):
        status = self.until(lambda status: condition({"status": status}, "Enforced")["reason"] == reason)
        return condition({"status": status}, "Enforced")

    def until_watched(self):
        """Returns when the refusal webhook covers the namespace."""
        eventually(
            lambda: self.api.get(self.path)["metadata"]["labels"],
            lambda found: "plimsoll.dev/pooled" in found,
        )

    def hard(self, name="compute"):
        quota = self.api.find(f"{self.path}/resourcequotas/{name}")
        return quota and quota["spec"].get("hard", {})

    def give_quota(self, hard, name="compute", **spec):
        metadata = {"name": name, "namespace": self.name}
        self.api.create(
            {
                "apiVersion": "v1",
                "kind": "ResourceQuota",
                "metadata": metadata,
                "spec": {"hard": hard, **spec},
            }
        )
        eventually(lambda: self.api.get(f"{self.path}/resourcequotas/{name}")["status"], bool)

    def run_pod(self, cpu, memory="0", *, name=None, **spec):
        template = manifests.pod_template(requests={"cpu": cpu, "memory": memory}, **spec)
        name = name or f"pod-{next(_numbers)}"
        self.api.create(manifests.pod(self.name, name, template))
        return f"{self.path}/pods/{name}"

    def deploy(self, replicas, cpu, **spec):
        template = manifests.pod_template(requests={"cpu": cpu})
        self.api.apply(manifests.deployment(self.name, "web", replicas, template, **spec))
        return f"/apis/apps/v1/namespaces/{self.name}/deployments/web"

    def until_running(self, count):
        pods = f"{self.path}/pods"
        return eventually(
            lambda: self.api.items(pods, fieldSelector="status.phase=Running"), lambda p: len(p) == count
        )

    def until_event(self, reason):
        events = f"{self.path}/events"
        return eventually(lambda: self.api.items(events, fieldSelector=f"reason={reason}"), bool)
