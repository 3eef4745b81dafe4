"""Pods, requests and readings for the install tests, the same on every kind of cluster."""

import base64
import itertools
import math
import threading
import time
from contextlib import contextmanager

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from e2e.clusters.cluster import IMAGE_NAME
from e2e.prometheus import running_prometheus
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.processes import wait_for

OWN_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
ROUTED = {"plimsoll.dev/placement": "enabled"}
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
CERTIFICATE = f"/api/v1/namespaces/{NAMESPACE}/secrets/plimsoll-webhook"
POOL_SELECTOR = {"pool": "plimsoll"}
POOL_TOLERATION = {"key": "pool", "operator": "Equal", "value": "plimsoll", "effect": "NoSchedule"}
_NUMBERS = itertools.count()


def encoded(data):
    return base64.b64encode(data).decode()


def template(*, labels=None, resources=None, command=("sleep", "3600"), **spec):
    container = {
        "name": "app",
        "image": IMAGE_NAME,  # the one image that every kind of cluster has
        "command": list(command),
        "resources": resources or {"requests": {"cpu": "1m"}},
    }
    return {
        "metadata": {"labels": labels or {}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec},
    }


def pod(namespace, **options):
    made = template(**options)
    made["metadata"] |= {"namespace": namespace, "name": f"pod-{next(_NUMBERS)}"}
    return {"apiVersion": "v1", "kind": "Pod", **made}


def workload(kind, namespace, name, *, spec=None, **options):
    labels = {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": template(labels=labels, **options),
            **(spec or {}),
        },
    }


def admitted(api, manifest):
    """The pod's spec after admission. The pod is not stored."""
    return api.create(manifest, dryRun="All")["spec"]


def wait_for_routing(api, namespace, scheduler):
    """Several answers in a row, so that each of the operator's replicas is likely to have given one."""

    def settled():
        return all(admitted(api, pod(namespace))["schedulerName"] == scheduler for _ in range(8))

    wait_for(f"new pods to go to {scheduler}", settled, every_s=0.25)


def wait_for_pod(api, manifest, what, check):
    path = api.path_of(manifest)
    return wait_for(f"{path} to {what}", lambda: check(found := api.get(path)) and found)


def bound(api, manifest):
    return wait_for_pod(api, manifest, "bind", lambda found: found["spec"].get("nodeName"))


def running(api, manifest):
    return wait_for_pod(api, manifest, "run", lambda found: found["status"]["phase"] == "Running")


def own_pods(api, component):
    found = api.items(OWN_PODS, labelSelector=f"app.kubernetes.io/component={component}")
    return [item for item in found if not item["metadata"].get("deletionTimestamp")]


def _samples(api, path):
    families = text_string_to_metric_families(api.get(f"{path}/proxy/metrics"))
    return [sample for family in families for sample in family.samples]


def metric(api, service, name):
    """As one replica has it, reached through its Service."""
    samples = _samples(api, f"/api/v1/namespaces/{NAMESPACE}/services/{service}:metrics")
    return sum([sample.value for sample in samples if sample.name == name] or [math.nan])


def operator_metric(api, name):
    return metric(api, "plimsoll-operator", name)


def all_samples(api):
    """Those of every replica of both services, each with its pod's name."""
    names = [item["metadata"]["name"] for item in own_pods(api, "scheduler") + own_pods(api, "operator")]
    return [(name, sample) for name in names for sample in _samples(api, f"{OWN_PODS}/{name}:9090")]


@contextmanager
def scraped_prometheus(api, folder):
    """Yields a function that queries a real Prometheus, which holds the services' present metrics."""
    now = time.time()
    series = [
        (sample.name, sample.labels | {"instance": name}, [(now - 60, sample.value), (now, sample.value)])
        for name, sample in all_samples(api)
    ]
    with running_prometheus(folder, series) as url:

        def query(text):
            reply = urllib3.request(
                "GET", f"{url}/api/v1/query", fields={"query": text, "time": now + 1}
            ).json()
            assert reply["status"] == "success", reply
            return reply["data"]["result"]

        yield query


def scale_scheduler(api, replicas):
    path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/plimsoll-scheduler"
    api.patch(f"{path}/scale", {"spec": {"replicas": replicas}})
    wait_for(f"{replicas} schedulers", lambda: api.get(path)["status"].get("readyReplicas", 0) == replicas)


def ask(api, namespace, cores, *, granted=None):
    """Returns the namespace's quota, once it enforces the grant, which by default is the whole ask."""
    metadata = {"namespace": namespace, "name": "compute"}
    spec = {"hard": {"requests.cpu": cores}}
    api.apply(
        {"apiVersion": "plimsoll.dev/v1alpha1", "kind": "QuotaRequest", "metadata": metadata, "spec": spec}
    )

    def enforced():
        quota = api.find(f"/api/v1/namespaces/{namespace}/resourcequotas/compute") or {}
        return quota.get("status", {}).get("hard") == {"requests.cpu": granted or cores} and quota

    return wait_for(f"a grant of {granted or cores} cores", enforced)


@contextmanager
def steady_arrivals(api, namespace):
    """Creates one pod after another, each when the last is bound. Yields the list of those bound."""
    placed, failures, stopping = [], [], threading.Event()

    def arrive():
        try:
            while not stopping.wait(1):
                manifest = api.create(pod(namespace))
                placed.append(bound(api, manifest))
                api.delete(api.path_of(manifest))
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=arrive, daemon=True)
    thread.start()
    try:
        yield placed
    finally:
        stopping.set()
        thread.join()
    assert not failures
