"""The manual's way to attach the extender to a self-managed default scheduler."""

import re
import shlex
import subprocess
import sys

import yaml

from e2e.clusters.cluster import REPOSITORY
from e2e.install.helpers import bound, pod
from plimsoll_sandbox import manifests
from plimsoll_sandbox.chart import named, render
from plimsoll_sandbox.control_plane import ControlPlane
from plimsoll_sandbox.nodes import simulated_nodes
from plimsoll_sandbox.processes import free_port
from plimsoll_sandbox.sandbox import Service

MANUAL = (REPOSITORY / "docs/operate/install.md").read_text()


def documented(key):
    blocks = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))
    return next(block for block in blocks if key in block)


def test_the_manuals_configuration_is_the_charts():
    ours = documented("extenders")
    charts = yaml.safe_load(
        named(render("1.34.3", {}), "ConfigMap", "plimsoll-scheduler")["data"]["config.yaml"]
    )
    assert ours["extenders"] == charts["extenders"]
    assert ours["profiles"] == [charts["profiles"][0] | {"schedulerName": "default-scheduler"}]


def test_the_default_scheduler_then_avoids_a_busy_node(tmp_path, kubernetes_version):
    with ControlPlane(tmp_path, version=kubernetes_version) as plane, simulated_nodes(plane):
        busy = manifests.node("busy", cpu="64")  # by requests alone it is the better one
        busy["metadata"]["annotations"] = {f"{manifests.PREFIX}cpu": "62"}
        for node in (busy, manifests.node("idle")):
            plane.api.create(node)
        for command in re.findall(r"^kubectl (create clusterrole.*)", MANUAL, re.MULTILINE):
            subprocess.run(
                [plane.program("kubectl"), f"--kubeconfig={plane.kubeconfig}", *shlex.split(command)],
                check=True,
            )

        port, metrics_port = free_port(), free_port()
        local = [
            f"--port={port}",
            f"--metrics-port={metrics_port}",
            f"--kubeconfig={plane.kubeconfig_for_user('system:kube-scheduler')}",
        ]
        process = plane.processes.start(
            "extender", [sys.executable, "-m", "plimsoll_cli", *documented("args")["args"], *local]
        )
        config = documented("extenders")
        config["extenders"][0] |= {"urlPrefix": f"http://127.0.0.1:{port}", "httpTimeout": "30s"}
        plane.start_scheduler(config=config)
        Service(process, port, metrics_port).wait_until_ready()

        placed = bound(plane.api, plane.api.create(pod("default", resources={"requests": {"cpu": "2"}})))
        assert placed["spec"]["nodeName"] == "idle"
