"""What can be checked of `make e2e-kind` on a machine without a container engine."""

import os
import subprocess
import sys

import pytest
import yaml

from e2e.clusters import cluster, kind
from e2e.clusters.cluster import REPOSITORY, SetupError
from plimsoll_sandbox.binaries import conda_programs

WORKFLOW = REPOSITORY / ".github/workflows/kind.yaml"


@pytest.fixture
def fake_docker(tmp_path, monkeypatch):
    """Puts a `docker` first on PATH that records its calls, and then runs the given shell text."""

    def install(script):
        (tmp_path / "docker").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n{script}\n')
        (tmp_path / "docker").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("KIND_EXPERIMENTAL_PROVIDER", "docker")
    return install


@pytest.mark.parametrize(
    ("options", "installed", "sentence"),
    [
        (["--cluster=kind"], False, "No Docker engine answers"),
        (["--cluster=kind"], True, "No Docker engine answers"),
        (["--cluster=kind", "--kubernetes=1.30"], True, "kind has node images for Kubernetes 1.31"),
        (["--cluster=node"], True, "needs the engine that `make e2e-node` starts"),
    ],
)
def test_where_it_cannot_run_it_says_so_in_one_line(tmp_path, fake_docker, options, installed, sentence):
    if installed:
        fake_docker("echo Cannot connect to the Docker daemon >&2; exit 1")
    command = [sys.executable, "-m", "pytest", "e2e/install/test_release.py", *options]
    done = subprocess.run(
        command, cwd=REPOSITORY, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    (line,) = (done.stdout + done.stderr).strip().splitlines()
    assert sentence in line
    assert done.returncode


def test_a_failed_setup_keeps_its_logs_and_leaves_the_users_kubeconfig(tmp_path, monkeypatch, fake_docker):
    for module in (cluster, kind):
        monkeypatch.setattr(module, "LOGS", tmp_path / "logs")
    monkeypatch.setenv("KUBECONFIG", str(users := tmp_path / "users-kubeconfig"))
    users.write_text(text := "contexts: [{name: theirs}]\ncurrent-context: theirs\n")
    fake_docker(f"""
        case $1 in
            info) echo {{}} ;;
            network) touch {tmp_path}/tried; echo "no room for a network" >&2; exit 1 ;;
            ps) [ ! -e {tmp_path}/tried ] || echo half-made-node ;;
            inspect) echo worker ;;
        esac
    """)

    with (
        pytest.raises(SetupError, match="the logs are in"),
        kind.kind_cluster(tmp_path, "1.34", packaged=False),
    ):
        pass

    # kind looks for the node image only after it has accepted the flags and the configuration.
    assert f"inspect --type=image {kind.OFFICIAL_NODE_IMAGES['1.34']}" in (tmp_path / "calls").read_text()
    assert "no room for a network" in (tmp_path / "logs/failed-command.log").read_text()
    assert list(tmp_path.glob("logs/plimsoll-*/half-made-node/serial.log"))
    assert users.read_text() == text


def test_the_workflow_runs_the_oldest_and_the_newest_node_image():
    versions = yaml.safe_load(WORKFLOW.read_text())["jobs"]["install"]["strategy"]["matrix"]["kubernetes"]
    assert versions == [min(kind.OFFICIAL_NODE_IMAGES), max(kind.OFFICIAL_NODE_IMAGES)]


def test_the_workflow_passes_actionlint():
    actionlint = conda_programs("actionlint", "actionlint 1.7.*") / "actionlint"
    done = subprocess.run([actionlint, WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
