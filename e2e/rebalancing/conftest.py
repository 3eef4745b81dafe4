import itertools
import json

import pytest

from e2e.placement.conftest import with_patience
from e2e.placement.helpers import PREFIX, Case, loads
from plimsoll_kube.objects.moving import LABEL
from plimsoll_sandbox import manifests
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.processes import free_port, wait_for
from plimsoll_sandbox.sandbox import Sandbox

_numbers = itertools.count()


class HotCase(Case):
    """Three nodes. The first two have one replica each of every workload that `spread` makes."""

    def spread(self, name, **template):
        def cordon(value):
            self.api.patch(f"/api/v1/nodes/{self.nodes[2]}", {"spec": {"unschedulable": value}})

        cordon(True)
        placed = self.deploy(name, 2, cpu="500m", uses="1500m", **template)
        cordon(False)
        assert set(placed) == set(self.nodes[:2])

    def heat(self, cores):
        """Sets what the first node uses outside its pods."""
        annotations = {f"{manifests.PREFIX}cpu": str(cores)}
        self.api.patch(f"/api/v1/nodes/{self.nodes[0]}", {"metadata": {"annotations": annotations}})

    def load(self):
        return loads(self.extender, self.nodes[:1], "measured")[self.nodes[0]]

    def placed(self):
        return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in self.api.items(self.pods)}

    def events(self, reason, about):
        found = self.api.items("/api/v1/events", fieldSelector=f"reason={reason},involvedObject.name={about}")
        return [event for event in found if event["metadata"]["namespace"] in ("default", self.namespace)]

    def told(self, words):
        """Waits for an Event on the first node that has these words."""

        def said():
            messages = (event["message"] for event in self.events("NodeHot", self.nodes[0]))
            return next((message for message in messages if words in message), None)

        return wait_for(f"an Event with {words!r}", said, timeout_s=90)

    def journal(self):
        stored = self.api.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/plimsoll-moves").get("data", {})
        moves = json.loads(stored.get("journal.json", "{}")).get("moves", [])
        return [move for move in moves if move["source"] in self.nodes]


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory, kubernetes_version):
    values = {"rebalancing": {"mode": "evict", "hotFor": "2s"}}
    with Sandbox(tmp_path_factory.mktemp("sandbox"), version=kubernetes_version, values=values) as sandbox:
        yield sandbox


@pytest.fixture(scope="package")
def extenders(sandbox):
    """The leader, and the one that kube-scheduler calls, which is not the same."""
    leader = sandbox.start_extender("--usage-interval=0.3", name="leader", port=free_port(), wait=False)
    sandbox.start_scheduler(config=with_patience(sandbox.scheduler_config()))
    leader.process.wait_until(lambda: leader.metric(f"{PREFIX}leader"))
    return leader, sandbox.start_extender("--usage-interval=0.3")


@pytest.fixture(scope="package")
def new_case(sandbox, extenders):
    def make(labelled=True):
        name = f"case-{next(_numbers)}"
        sandbox.api.create_namespace(name, {LABEL: "enabled"} if labelled else {})
        case = HotCase(sandbox.api, extenders[1], name)
        case.add_nodes(0, 0, 3)
        return case

    return make
