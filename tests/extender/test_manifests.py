import io
import json

import pytest
import yaml

from plimsoll_cli.explain.subjects import MAX_MANIFEST_BYTES, ExplainError, manifest_pod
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


def read(text, name=None, namespace=None):
    data = text.encode() if isinstance(text, str) else text
    return pod_record(manifest_pod(io.BytesIO(data), name=name, namespace=namespace))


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


@pytest.mark.parametrize(
    ("text", "message"),
    [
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
