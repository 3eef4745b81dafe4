import msgspec
import pytest

from plimsoll_kube.objects.core import as_pod
from plimsoll_kube.objects.reading import read_pod
from plimsoll_kube.objects.scaling import Hpa, Vpa


def read(name, owner=None, labels=None, annotations=None, **spec):
    kind, _, owner_name = (owner or "").partition("/")
    owners = [{"kind": kind, "name": owner_name, "controller": True}] if owner else []
    metadata = {"name": name, "ownerReferences": owners, "labels": labels, "annotations": annotations}
    return read_pod(as_pod({"metadata": metadata, "spec": spec}))


AIRFLOW = {"dag_id": "etl", "task_id": "load"}
RUNNERS = {"actions.github.com/scale-set-name": "linux"}
SLOT = "runner-3lj4ihzt1-project-42-concurrent-{}-shpvdimu"
BUILD = {"job.runner.gitlab.com/name": "build"}
RUNS = {
    "AirflowTask etl/load": [("etl-load-a1b2c3d4", None, AIRFLOW), ("etl-load-9z8y7x6w", None, AIRFLOW)],
    "AirflowPod etl/load": [("load-a1", None, AIRFLOW | {"kubernetes_pod_operator": "True"})],
    "ActionsRunner linux": [
        ("r1", "EphemeralRunner/r1", RUNNERS),
        ("linux-k8x2p-runner-7zq4m", "EphemeralRunner/linux-k8x2p-runner-7zq4m"),
    ],
    "GitLabJob 42": [(SLOT.format(0),), (SLOT.format(7),)],
    "GitLabJob 42/build": [
        (SLOT.format(1), None, None, BUILD),
        ("any", None, {"project.runner.gitlab.com/id": "42"}, BUILD),
    ],
    "JenkinsAgent shop_main": [("a", None, {"jenkins/label": f"shop_main_{n}-2qpz0"}) for n in (9, 10)],
    "TektonTask test/go": [("a", "TaskRun/a", {"tekton.dev/pipelineTask": "test", "tekton.dev/task": "go"})],
    "SparkApp pi/executor": [("a", "Pod/pi-driver", {"spark-app-name": "pi", "spark-role": "executor"})],
    "DagsterJob etl/load": [("a", "Job/dagster-step-1", {"dagster/job": "etl", "dagster/op": "load"})],
    "ScaledJob mail": [("a", "Job/mail-x7k2p", {"scaledjob.keda.sh/name": "mail"})],
    "Job migrate": [("a", "Job/migrate-x7k2p"), ("b", "Job/migrate")],
    "Workflow etl/load-data": [
        ("etl-x7k2p-load-data-1234567", "Workflow/etl-x7k2p"),
        ("etl-1772323200-load-data-99", "Workflow/etl-1772323200"),
    ],
    "KnativeService api": [
        ("a", f"ReplicaSet/api-0000{n}", {"serving.knative.dev/service": "api"}) for n in (1, 2)
    ],
    "Named mine": [("a", owner, AIRFLOW | {"plimsoll.dev/workload": "mine"}) for owner in (None, "Job/b")],
    "StatefulSet web": [("web-0", "StatefulSet/web", AIRFLOW | {"plimsoll.dev/workload": ""})],
    "AutoscalingListener linux": [("a", "AutoscalingListener/linux", RUNNERS)],
    "DaemonSet logs": [("a", "DaemonSet/logs", {"plimsoll.dev/workload": "mine"})],
}


@pytest.mark.parametrize("workload", RUNS)
def test_every_run_of_a_task_is_one_workload(workload):
    assert {" ".join(read(*pod).workload[:2]) for pod in RUNS[workload]} == {workload}


def test_a_name_changes_neither_how_a_pod_runs_nor_whose_replica_it_is():
    named = {"plimsoll.dev/workload": "shop"}
    blue, green, job, bare = (read("a", o, named) for o in ("StatefulSet/b", "StatefulSet/g", "Job/j", None))
    assert [pod.runs_as for pod in (blue, job, bare)] == ["replica", "job", "single"]
    assert blue.workload.revision != green.workload.revision
    assert blue.controller[:2] == ("StatefulSet", "b")


def test_only_an_hpa_s_goals_that_follow_requests_are_listed():
    metrics = [
        {"resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "1"}}},
        {"containerResource": {"name": "memory", "container": "app", "target": {"averageUtilization": 60}}},
        {"external": {}},
    ]
    assert msgspec.convert({"spec": {"metrics": metrics}}, Hpa).utilization_targets == [
        ("app", "memory", 0.6, 0)
    ]
    assert Hpa().utilization_targets == [("", "cpu", 0.8, 0)]


def test_a_vpa_acts_unless_it_is_off():
    assert Vpa().acts
    assert not msgspec.convert({"spec": {"updatePolicy": {"updateMode": "Off"}}}, Vpa).acts
