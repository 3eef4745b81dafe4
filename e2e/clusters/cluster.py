"""What the install tests know of a cluster, whichever kind it is."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from plimsoll_sandbox.api import Api, ApiError
from plimsoll_sandbox.binaries import program
from plimsoll_sandbox.chart import NAMESPACE

IMAGE = {"repository": "localhost/plimsoll", "tag": "e2e"}
IMAGE_NAME = f"{IMAGE['repository']}:{IMAGE['tag']}"
REPOSITORY = Path(__file__).parents[2]
LOGS = REPOSITORY / "build/kind-logs"


class SetupError(Exception):
    """No test can run. The message says why."""


def run(*command, **options):
    """Returns the command's output. If it fails, all that it said is kept in a file."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if done.returncode:
        LOGS.mkdir(parents=True, exist_ok=True)
        line, said = " ".join(map(str, command)), done.stdout + done.stderr
        (LOGS / "failed-command.log").write_text(f"{line}\n{said}")
        ending = "\n".join(said.splitlines()[-15:])
        raise SetupError(f"This command failed, and the logs are in {LOGS}:\n{line}\n{ending}")
    return done.stdout


@dataclass
class Cluster:
    kubeconfig: Path
    nodes: list[str]  # at least two, all of which take pods
    simulated: bool = False  # whether they lack a kubelet

    def __post_init__(self):
        self.api = Api(self.kubeconfig)

    def helm(self, *arguments, values=None, check=True):
        """Runs helm on this cluster alone, whatever the user's environment points at."""
        command = [program("helm"), *arguments, f"--kubeconfig={self.kubeconfig}", f"--namespace={NAMESPACE}"]
        if values is not None:
            command.append("--values=-")
        done = subprocess.run(
            command,
            input=json.dumps({"image": IMAGE} | (values or {})),
            env={name: value for name, value in os.environ.items() if not name.startswith("HELM_KUBE")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0 or not check, f"{done.stdout}\n{self.troubles()}"
        return done

    def troubles(self):
        """The state and the last words of Plimsoll's pods, for a failure's message."""
        pods = f"/api/v1/namespaces/{NAMESPACE}/pods"
        lines = []
        for pod in self.api.items(pods):
            name = pod["metadata"]["name"]
            lines.append(f"--- {name}: {json.dumps(pod['status'])}")
            for container in pod["spec"]["containers"]:
                lines.append(self.log(name, container["name"])[-2000:])
        return "\n".join(lines)

    def log(self, pod, container):
        try:
            return self.api.get(f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}/log", container=container)
        except ApiError as error:
            return f"no log: {error}"
