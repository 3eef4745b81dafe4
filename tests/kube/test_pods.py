from datetime import UTC, datetime

import pytest

from plimsoll_kube.objects.core import as_pod
from plimsoll_kube.objects.requests import pod_ceiling, pod_requests
from plimsoll_kube.objects.workloads import workload_of


def container(cpu, **more):
    return {"name": "app", "resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"initContainers": [sidecar(1), container(4)]}, 5),
        ({"initContainers": [container(4), sidecar(1)]}, 4),
        ({"initContainers": [container(1), sidecar(1)]}, 3),
        ({"resources": {"requests": {"cpu": 6}}, "overhead": {"cpu": "250m"}}, 6.25),
    ],
    ids=[
        "a sidecar runs beside later init containers",
        "but not earlier",
        "and beside the rest",
        "pod level",
    ],
)
def test_a_pod_requests_the_most_that_it_holds_at_once(spec, cores):
    assert pod_requests(as_pod({"spec": {"containers": [container(2)], **spec}})) == {"cpu": cores}


@pytest.mark.parametrize(
    ("kind", "name", "labels", "workload"),
    [
        ("ReplicaSet", "web-5d9f", {"pod-template-hash": "5d9f"}, ("Deployment", "web", "5d9f")),
        ("ReplicaSet", "web-5d9f", {"rollouts-pod-template-hash": "5d9f"}, ("Rollout", "web", "5d9f")),
        ("ReplicaSet", "web-5d9f", {}, ("ReplicaSet", "web-5d9f", "")),
        ("Job", "backup-29871360", {}, ("CronJob", "backup", "backup-29871360")),
        ("Job", "migrate-2", {}, ("Job", "migrate-2", "")),
        ("StatefulSet", "db", {"controller-revision-hash": "db-1"}, ("StatefulSet", "db", "")),
        ("Node", "node-1", {}, ("Node", "alone", "")),
    ],
)
def test_a_workload_keeps_its_name_across_rollouts_and_runs(kind, name, labels, workload):
    owners = [{"kind": "ConfigMap", "name": "other"}, {"kind": kind, "name": name, "controller": True}]
    pod = as_pod({"metadata": {"name": "alone", "labels": labels, "ownerReferences": owners}})
    assert workload_of(pod.metadata) == workload


def test_a_pod_runs_from_when_its_last_main_container_started():
    starts = [{"state": {"running": {"startedAt": f"2026-01-01T00:0{minute}:00Z"}}} for minute in (2, 3)]
    status = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z", "containerStatuses": starts}
    assert as_pod({"status": status}).running_since == datetime(2026, 1, 1, 0, 3, tzinfo=UTC).timestamp()
    assert as_pod({"status": status | {"phase": "Pending"}}).running_since is None


LIMITED = {"resources": {"limits": {"cpu": 2}}}


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"initContainers": [sidecar(1) | LIMITED]}, 4),
        ({"initContainers": [sidecar(1)]}, 0),
        ({"initContainers": [container(1)]}, 2),
        ({"initContainers": [sidecar(1)], "resources": {"limits": {"cpu": 5}}}, 5),
    ],
)
def test_one_lasting_container_without_a_limit_leaves_the_pod_unbounded(spec, cores):
    assert pod_ceiling(as_pod({"spec": {"containers": [LIMITED], **spec}}), "cpu") == cores


@pytest.mark.parametrize(
    ("wanted", "allocated", "in_force", "reason", "cores"),
    [
        (1, 1, 1, "", 1),
        (1, None, 1, "Infeasible", 1),
        (1, 3, 1, "", 3),
        (1, 1, 2, "", 2),
        (4, 1, 1, "Deferred", 4),
        (4, 1, 1, "Infeasible", 1),
    ],
)
def test_during_a_resize_a_pod_holds_the_largest_amount(wanted, allocated, in_force, reason, cores):
    status = {
        "containerStatuses": [container(in_force, allocatedResources=allocated and {"cpu": allocated})],
        "conditions": [{"type": "Ready"}, {"type": "PodResizePending", "reason": reason}],
    }
    pod = as_pod({"spec": {"containers": [container(wanted)]}, "status": status})
    assert pod_requests(pod) == {"cpu": cores}
