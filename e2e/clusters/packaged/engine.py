"""A Docker engine of our own, which this process and its children then use. Only inside `isolation`."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from e2e.clusters.cluster import LOGS, run
from e2e.clusters.packaged.downloads import FOLDER, WHEELS, digest, root
from e2e.clusters.packaged.isolation import in_cgroups
from plimsoll_sandbox.processes import Processes

CGROUP = f"plimsoll-e2e-{digest(FOLDER)}"
_WHEELS_PORT = 8000
WHEELS_URL = f"http://127.0.0.1:{_WHEELS_PORT}"


@contextmanager
def running_engine():
    data = FOLDER / "docker"
    with tempfile.TemporaryDirectory() as folder, closing(Processes(LOGS)) as processes:
        _point_clients_at(Path(folder))
        wheels = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", f"--directory={WHEELS}"]
        processes.start("wheels", [*wheels, str(_WHEELS_PORT)])
        script = Path(__file__).with_name("engine.sh")
        engine = processes.start("dockerd", in_cgroups(CGROUP, "bash", script, root("engine"), data, folder))
        engine.wait_until(lambda: subprocess.run(["docker", "info"], capture_output=True).returncode == 0)
        if left_by_a_killed_run := run("docker", "ps", "--all", "--quiet").split():
            run("docker", "rm", "--force", "--volumes", *left_by_a_killed_run)
        yield
        run("docker", "image", "prune", "--force")
        run("docker", "builder", "prune", "--force", "--keep-storage=3GB")
        engine.stop(grace_s=30)


def _point_clients_at(folder):
    """With the engine's own client, and none of the user's contexts, credentials or proxies."""
    (folder / "docker").symlink_to(root("engine") / "usr/bin/docker")
    plugins = root("engine") / "usr/libexec/docker/cli-plugins"
    (folder / "config.json").write_text(json.dumps({"cliPluginsExtraDirs": [str(plugins)]}))
    for name in list(os.environ):
        if name.startswith(("DOCKER_", "BUILDX_", "KIND_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["DOCKER_HOST"] = f"unix://{folder}/docker.sock"
    os.environ["DOCKER_CONFIG"] = str(folder)
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
