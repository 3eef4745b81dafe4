"""Helm 4 upgrades the chart on a real API server, with AKS's admissions enforcer played by the test."""

import subprocess

import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_sandbox.binaries import program
from plimsoll_sandbox.chart import chart_folder
from plimsoll_sandbox.control_plane import ControlPlane

ROUTING = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/plimsoll-routing"
OPT_OUT = "admissions.enforcer/disabled"


def enforce(api):
    found = api.get(ROUTING)
    if found["metadata"].get("annotations", {}).get(OPT_OUT) != "true":
        for webhook in found["webhooks"]:
            needs = webhook["namespaceSelector"]["matchExpressions"]
            needs.append({"key": "control-plane", "operator": "NotIn", "values": ["true"]})
        api.patch(ROUTING, {"webhooks": found["webhooks"]}, fieldManager="admissionsenforcer")


def test_an_upgrade_passes_though_aks_edited_an_earlier_release(tmp_path, kubernetes_version):
    if not subprocess.check_output([program("helm"), "version", "--short"], text=True).startswith("v4"):
        pytest.skip("only Helm 4 applies on the server")
    with ControlPlane(tmp_path / "plane", version=kubernetes_version) as plane:
        config = f"--kubeconfig={plane.kubeconfig}"

        def upgrade():
            command = [program("helm"), "upgrade", "--install", "plimsoll", chart_folder(), config]
            flags = [
                "--no-hooks",
                "--set=image.repository=unused",
                "-n",
                "plimsoll-system",
                "--create-namespace",
            ]
            done = subprocess.run([*command, *flags], capture_output=True, text=True)
            return done.stderr if done.returncode else ""

        assert upgrade() == ""
        enforce(plane.api)
        assert upgrade() == ""

        plane.api.patch(ROUTING, {"metadata": {"annotations": {OPT_OUT: None}}})  # as 0.1.0 installed it
        enforce(plane.api)
        assert 'conflict with "admissionsenforcer"' in upgrade()
        hook = CliRunner().invoke(app, ["hook", "crds", str(chart_folder() / "crds"), config])
        assert "AKS no longer edits" in hook.stdout
        enforce(plane.api)
        assert upgrade() == ""
