"""One cluster, in which each story has nodes of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.sizing.helpers import watched
from plimsoll_sandbox.sandbox import Sandbox

VALUES = {
    "sizing": {"enabled": True, "learnFor": "10s"},
    "placement": {"goal": "pack"},
}


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, kubernetes_version):
    if tuple(map(int, kubernetes_version.split(".")[:2])) < (1, 33):
        pytest.skip("Kubernetes resizes pods in place from 1.33")
    folder = tmp_path_factory.mktemp("way-back")
    with Sandbox(folder, version=kubernetes_version, values=VALUES) as sandbox, watched(sandbox) as cluster:
        cluster.services["extender"] = sandbox.start_extender("--usage-interval=2", wait=False)
        cluster.scheduler = sandbox.start_scheduler()
        cluster.services["operator"] = sandbox.start_operator()
        cluster.services["extender"].wait_until_ready()
        sandbox.send_webhooks_to(cluster.services["operator"])
        yield cluster


@pytest.fixture(scope="module")
def told(request, cluster):
    """The module's selected stories, which all begin at once, since each spends its time waiting."""
    selected = [
        item.callspec.params["story"] for item in request.session.items if item.module is request.module
    ]
    with ThreadPoolExecutor(len(selected)) as threads:
        yield {story: threads.submit(story, cluster) for story in selected}
