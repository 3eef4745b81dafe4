"""What a team can do and see with the rights of its own namespace."""

import json
import subprocess

import pytest

from e2e.quota.helpers import eventually, kubectl
from e2e.sizes.conftest import SCALED_OBJECT_CRD, plimsoll, scaled_object
from plimsoll_kube.sizing.terms import read_policy
from plimsoll_policy.sizing import Size
from plimsoll_sandbox import manifests

POLICY = """
apiVersion: plimsoll.dev/v1alpha1
kind: SizingPolicy
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  containers:
    - {resources: [cpu], min: {cpu: 1.1}, max: {memory: 4Gi}}
  headroom: 0.2
  include: [Guaranteed, MemoryAtLimit, DaemonSet, CustomOwner]
  asWritten:
    - {from: 2027-11-26T00:00:00Z, until: "2027-11-30T01:00:00+01:00"}
"""


def test_an_editor_writes_a_policy_but_not_its_status_and_a_viewer_only_reads(sandbox, member):
    def run(namespace, kubeconfig, *arguments, stdin=None):
        return kubectl(sandbox.plane, "-n", namespace, *arguments, kubeconfig=kubeconfig, stdin=stdin)

    editor, viewer = member("edits", "edit"), member("views")
    run("edits", editor, "apply", "-f", "-", stdin=POLICY)
    terms = read_policy(json.loads(run("edits", editor, "get", "sizingpolicy", "web", "-o", "json"))).terms
    assert (terms.problem, terms.containers["*"].least) == ("", Size(1.1))
    assert terms.as_written == ((1827187200, 1827187200 + 4 * 86400),)
    run("views", viewer, "get", "sizingpolicies")
    status = (
        "patch",
        "sizingpolicy",
        "web",
        "--subresource=status",
        "--type=merge",
        '-p={"status":{"matched":9}}',
    )
    for attempt in (("edits", editor, *status), ("views", viewer, "apply", "-f", "-")):
        with pytest.raises(subprocess.CalledProcessError) as refusal:
            run(*attempt, stdin=POLICY)
        assert "Forbidden" in refusal.value.stderr


def test_a_viewer_sees_the_money_the_edits_and_the_reasons_before_the_label_is_set(sandbox, member):
    api, viewer = sandbox.api, member("shop")
    api.create(manifests.node("large", cpu="64", memory="256Gi"))
    extender = sandbox.start_extender("--usage-interval=0.5")
    requests, uses = {"cpu": "2", "memory": "1Gi"}, {"cpu": "200m", "memory": "200Mi"}
    init = {"name": "migrate", "image": "simulated", "resources": {"requests": requests}}
    for name, spec in {"web": {}, "scaled": {}, "keda": {}, "init": {"initContainers": [init]}}.items():
        template = manifests.pod_template(requests=requests, simulate=uses, **spec)
        api.create(manifests.deployment("shop", name, 2, template))
    api.create(manifests.hpa("shop", "scaled", least=2, most=2, percent=10))
    api.apply(SCALED_OBJECT_CRD)  # after Plimsoll, which must notice
    paused = scaled_object(
        "keda", {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "10"}}, least=2
    )
    paused["metadata"] |= {"namespace": "shop", "annotations": {"autoscaling.keda.sh/paused": "true"}}
    api.create(paused)

    def account():
        printed = plimsoll(viewer, "sizes", "-n", "shop", "--by=workload", "--core-price=0.1", "-o", "json")
        found = json.loads(printed.stdout)
        return found | {each["workload"]: each for each in found["workloads"]}

    def learned(found):
        reasons = {each["workload"]: each["why_not_sized"] for each in found["workloads"]}
        lasting = {"web": "SizingOff", "scaled": "HPA", "keda": "HPA", "init": "InitContainer"}
        if reasons != lasting:
            return False
        held = [found[name] for name in ("scaled", "keda", "init")]
        nothing_ready = all(each["ready_cores"] == 0 and each["held_back_cores"] > 3 for each in held)
        return nothing_ready and found["web"]["ready_cores"] > 3 and len(found["edits"]) == 2

    found = eventually(account, learned)
    assert found["web"]["ready_monthly"] == pytest.approx(73 * found["web"]["ready_cores"], abs=0.1)
    assert {each["edit"] for each in found["edits"]} == {"AverageValue", "InitContainer"}
    assert found["nodes"] is None

    explained = plimsoll(viewer, "explain", "-n", "shop", "deploy/scaled")
    assert explained.exit_code == 0 and len(explained.stdout.splitlines()) == 3, explained.output
    assert "HPA" in explained.stdout and "not ranked" in explained.stderr
    extender.process.stop()
