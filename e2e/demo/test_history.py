"""A newcomer's first quarter of an hour, in order, on one `sandbox up --history`."""

import json
import subprocess
import time

import msgspec
import numpy as np
import pytest

from e2e.demo.test_commands import PLIMSOLL, started
from plimsoll_kube.sizing.learned import StoredProfile, week_of
from plimsoll_kube.sizing.pauses import pause_path
from plimsoll_kube.sizing.profiles import profile_path
from plimsoll_sandbox.api import Api
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, kubernetes_version):
    if kubernetes_version < "1.33":
        pytest.skip("in-place resizes came with Kubernetes 1.33")
    folder = tmp_path_factory.mktemp("history")
    # With room to spare, most restores are made in place. e2e/sizing waits for nodes.
    roomy = (
        "--nodes=20",
        "--autoscaler=none",
        "--set=placement.goal=spread",
        f"--kubernetes={kubernetes_version}",
    )
    with started("sandbox", "up", "--dir", folder, "--history", *roomy) as up:
        wait_for(
            "the sandbox", lambda: (folder / "kubeconfig").exists() or up.poll() is not None, timeout_s=600
        )
        assert up.poll() is None, up.stderr.read()
        yield folder


@pytest.fixture(scope="module")
def api(folder):
    return Api(folder / "kubeconfig")


def plimsoll(*arguments, exit_code=0):
    result = subprocess.run([*PLIMSOLL, *arguments], capture_output=True, text=True)
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result.stdout + result.stderr


def status(folder):
    return json.loads(plimsoll("status", "--json", f"--kubeconfig={folder}/kubeconfig"))


def cart_requests(api):
    pods = api.items("/api/v1/namespaces/shop/pods", labelSelector="app=cart")
    return {pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] for pod in pods}


def test_it_starts_with_a_week_of_use_past_changes_lowered_pods_and_a_loan(folder, api):
    profile = msgspec.convert(api.get(profile_path("finance/Deployment/ledger")), StoredProfile)
    cores = week_of(profile, time.time())["app"].cpu
    assert np.isfinite(cores).sum() >= 167
    assert np.nanmax(cores) > 5 * np.nanmin(cores)
    assert profile.status.sizing.changes
    assert status(folder)["loweredPods"] >= 20
    request = "/apis/plimsoll.dev/v1alpha1/namespaces/research/quotarequests/compute"
    wait_for("the loan to show", lambda: api.get(request)["status"].get("lent"))


def test_a_floor_raises_the_pods(api):
    spec = {
        "selector": {"matchLabels": {"app": "cart"}},
        "containers": [{"name": "app", "min": {"cpu": "800m"}}],
    }
    metadata = {"namespace": "shop", "name": "cart"}
    assert "800m" not in cart_requests(api)
    api.create(
        {"apiVersion": "plimsoll.dev/v1alpha1", "kind": "SizingPolicy", "metadata": metadata, "spec": spec}
    )
    wait_for("the floor", lambda: cart_requests(api) == {"800m"}, timeout_s=240, every_s=1)


def test_a_team_is_restored_while_the_others_stay_lowered(folder, api):
    kubeconfig = f"--kubeconfig={folder}/kubeconfig"
    said = plimsoll("pause", "-n", "shop", "--restore", "--reason=a drill", kubeconfig)
    assert "Every pod has its written requests." in said
    assert cart_requests(api) == {"1"}
    assert status(folder)["loweredPods"] > 0
    plimsoll("resume", "-n", "shop", kubeconfig)


def test_a_bad_value_changes_nothing_and_switching_sizing_off_restores_first(folder, api):
    upgrade = ("sandbox", "upgrade", "--dir", folder)
    assert "does not render" in plimsoll(*upgrade, "--set=placement.goal=tight", exit_code=1)
    assert "Pods still lowered" in plimsoll(*upgrade, "--set=sizing.enabled=false")
    wait_for("the hook's pause to go", lambda: not api.find(pause_path(NAMESPACE)))
    after = status(folder)
    assert (after["settings"]["sizing"], after["settings"]["goal"], after["loweredPods"]) == (
        "off",
        "spread",
        0,
    )
