"""The CronJob's own arguments, under its own account, with a real Prometheus and a real extender."""

import base64
import time
from functools import partial

import pytest
from typer.testing import CliRunner

from e2e.prometheus import running_prometheus
from e2e.traces import history
from plimsoll_cli.main import app
from plimsoll_cli.train import placement as train_placement
from plimsoll_cli.train import quota as train_quota
from plimsoll_policy.models.files import read_model, shipped_path
from plimsoll_sandbox import chart
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox
from plimsoll_training import comparing

KINDS = ("placement", "quota")
MODELS = f"/api/v1/namespaces/{NAMESPACE}/configmaps/models"


def recent_history():
    """The usual history, with enough jobs to learn from, moved so that it ends now."""
    shift = int(time.time()) - history.START - 60 * history.MINUTES
    found = list(history.cluster())
    for number in range(90):
        name, life = f"data/run-{number}", {"first": number, "last": number + 240}
        found += history.pod(
            name, f"Job/run-{number % 7}", f"general-{1 + number % 2}", requests={"cpu": 0.05}, **life
        )
        found += history.usage(name, number % 7 / 30, **life)
    return [(name, labels, [(at + shift, value) for at, value in points]) for name, labels, points in found]


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, kubernetes_version):
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), recent_history()) as url:
        values = {kind: {"model": {"configMap": "models"}} for kind in KINDS}
        values["retraining"] = {"enabled": True, "duration": "8h", "prometheus": {"url": url}}
        with Sandbox(
            tmp_path_factory.mktemp("sandbox"), version=kubernetes_version, values=values
        ) as sandbox:
            yield sandbox


@pytest.fixture(autouse=True)
def shipped_models_and_brief_training(sandbox, monkeypatch):
    data = {
        f"{kind}.safetensors": base64.b64encode(shipped_path(kind).read_bytes()).decode() for kind in KINDS
    }
    metadata = {"name": "models", "namespace": NAMESPACE}
    sandbox.api.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data})
    monkeypatch.setattr(train_placement, "placement", partial(train_placement.placement, rounds=1, updates=4))
    monkeypatch.setattr(
        train_quota, "quota", partial(train_quota.quota, algorithm="sac", epochs=1, updates=2)
    )


def retrain(sandbox, folder):
    job = chart.named(sandbox.manifests, "CronJob", "plimsoll-retraining")
    sandbox.api.create(job, dryRun="All")
    pod = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    kubeconfig = sandbox.plane.kubeconfig_for_account(NAMESPACE, pod["serviceAccountName"])
    arguments = [*pod["containers"][0]["args"], f"--folder={folder}", f"--kubeconfig={kubeconfig}"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def published(sandbox, kind):
    return base64.b64decode(sandbox.api.get(MODELS)["binaryData"][f"{kind}.safetensors"])


def test_only_the_better_model_is_published_and_the_extender_takes_it_up(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(comparing, "placement_objection", lambda old, new: None)
    monkeypatch.setattr(comparing, "quota_objection", lambda old, new: "served is lower")
    mounted = tmp_path / "mounted.safetensors"
    mounted.write_bytes(published(sandbox, "placement"))
    extender = sandbox.start_extender(f"--model={mounted}")

    result = retrain(sandbox, tmp_path)
    assert result.exit_code == 0, result.output
    assert published(sandbox, "quota") == shipped_path("quota").read_bytes()
    mounted.write_bytes(published(sandbox, "placement"))  # as the kubelet would
    assert "The cluster's own history" in read_model(mounted, "placement").credit
    wait_for("the extender to load it", lambda: "Loaded the model" in extender.process.log.read_text())
    assert extender.metric("plimsoll_placement_model_refused") == 0
    extender.process.stop()

    again = retrain(sandbox, tmp_path)  # a container that starts again has nothing left to do
    assert (again.exit_code, again.output) == (0, "")


def test_a_model_that_someone_replaced_meanwhile_is_left_alone(sandbox, tmp_path, monkeypatch):
    def replace_it(old, new):
        sandbox.api.patch(
            MODELS, {"binaryData": {"placement.safetensors": base64.b64encode(b"theirs").decode()}}
        )

    monkeypatch.setattr(comparing, "placement_objection", replace_it)
    monkeypatch.setattr(comparing, "quota_objection", lambda old, new: None)
    result = retrain(sandbox, tmp_path)
    assert (result.exit_code, published(sandbox, "placement")) == (1, b"theirs")
    assert "changed during training" in result.stderr
    assert published(sandbox, "quota") != shipped_path("quota").read_bytes()
