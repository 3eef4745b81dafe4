import io
import json

import pytest
import yaml

from plimsoll_cli.explain.subjects import MAX_MANIFEST_BYTES, ExplainError, Name, manifest_subject, parse_name
from plimsoll_extender.feed.cluster import pod_record

WEB = """\
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  template:
    metadata:
      creationTimestamp: null
    spec:
      nodeName:
      containers:
        - name: app
          resources:
            requests: {cpu: 0.5}
            limits: {cpu: 2, memory: 1Gi}
"""
BACKUP = """\
kind: CronJob
metadata: {name: backup}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app}]}}}}}
"""
ROLLOUT = """\
kind: Rollout
metadata: {name: web, namespace: shop}
spec: {workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
"""


def read(text, name=None, namespace=None):
    data = text.encode() if isinstance(text, str) else text
    return pod_record(manifest_subject(io.BytesIO(data), parse_name(name or "", namespace)).pod)


@pytest.mark.parametrize(
    "text",
    [
        WEB,
        "\ufeff" + WEB.replace("\n", "\r\n"),
        WEB.encode("utf-16"),
        f"---\n# empty\n---\nkind: Service\n---\n{WEB}",
        json.dumps({"kind": "List", "items": [yaml.safe_load(WEB)]}, indent="\t"),
    ],
    ids=["plain", "from Windows", "UTF-16", "several documents", "a list in JSON"],
)
def test_a_workload_s_pod_takes_a_missing_request_from_its_limit(text):
    record = read(text)
    assert (record.workload, record.cpu_request, record.memory_request) == ("shop/Deployment/web", 0.5, 2**30)


def test_a_name_chooses_among_several_workloads():
    with pytest.raises(ExplainError, match="Deployment web, CronJob backup"):
        read(f"{WEB}---\n{BACKUP}")
    record = read(f"{WEB}---\n{BACKUP}", name="backup", namespace="ops")
    assert (record.workload, record.finite) == ("ops/CronJob/backup", True)


@pytest.mark.parametrize("name", [None, "web", "rollout/web", "deploy/web", "shop/web", "shop/ro/web"])
@pytest.mark.parametrize("text", [f"{WEB}---\n{ROLLOUT}", f"{ROLLOUT}---\n{WEB}"], ids=["after", "before"])
def test_a_rollout_and_the_deployment_that_it_refers_to_are_one_workload(text, name):
    record = read(text, name)
    assert (record.workload, record.cpu_request) == ("shop/Rollout/web", 0.5)


def test_namesakes_are_told_apart_by_kind_or_namespace():
    text = "---\n".join([WEB, WEB.replace("shop", "jobs"), BACKUP.replace("backup", "web")])
    assert read(text, "cj/web").workload == "default/CronJob/web"
    assert read(text, "shop/web").workload == "shop/Deployment/web"
    assert read(text, "jobs/web").workload == "jobs/Deployment/web"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("web-1", Name("given", None, "web-1")),
        ("shop/web-1", Name("shop", None, "web-1")),
        ("pod/shop/web-1", Name("shop", "Pod", "web-1")),
        ("deployment.apps/web", Name("given", "Deployment", "web")),
        ("shop/StatefulSets/db", Name("shop", "StatefulSet", "db")),
        ("jobs/x", Name("given", "Job", "x", or_namespace="jobs")),
    ],
)
def test_a_name_is_read_as_kubectl_would(text, named):
    assert parse_name(text, "given") == named


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROLLOUT, "from the Deployment web: add that"),
        ("", "has no Pod"),
        ("a: [", "not YAML"),
        ("kind: Pod\nmetadata: {name: a}", "lacks"),
        ("kind: Pod\nmetadata: {date: 2026-13-45}", "not a valid manifest"),
        (WEB.replace("1Gi", "1GB"), "'1GB' is not a quantity"),
        (WEB.replace("name: app", "name: [app]"), r"containers\[0\].name"),
        ("#" * (MAX_MANIFEST_BYTES + 1), "over the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_manifest_is_refused_with_the_cause(text, message):
    with pytest.raises(ExplainError, match=message):
        read(text)
