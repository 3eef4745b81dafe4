import msgspec
import pytest

from plimsoll_extender.feed.nominations import Nomination, nominated
from plimsoll_kube.objects.core import as_node
from tests.extender.rig import Rig, node, pod

PLAN = "Pod should schedule on: nodeclaim/default-x7k2p, node/n2"


@pytest.mark.parametrize(
    ("namespace", "message", "first"),
    [
        ("team", PLAN, "n2"),
        ("team", "Pod should schedule on: node/n2", "n2"),
        ("team", "Pod should schedule on: nodeclaim/default-x7k2p", "n1"),
        ("team", "Pod should schedule on: node/gone", "n1"),
        ("another-team", PLAN, "n1"),
    ],
)
def test_a_replacement_follows_a_nomination_from_its_own_namespace(namespace, message, first):
    rig, old = Rig(3, goal="pack"), pod(deployment="web")
    rig.bind(old, "n0", running_since=rig.now - 60)
    rig.bind(pod("6"), "n1", running_since=rig.now - 60)
    rig.sample({"n0": 0.05, "n1": 0.2, "n2": 0})
    taints = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
    rig.cluster.node_changed("n0", as_node(node("n0", taints=taints)))
    event = {"metadata": {"namespace": namespace}, "involvedObject": old["metadata"], "message": message}
    nominated(rig.cluster, msgspec.convert(event, Nomination))
    assert rig.ranked(pod(deployment="web"), ["n1", "n2"])[0] == first
