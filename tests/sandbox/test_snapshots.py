import pytest

from plimsoll_kube.objects.moving import LABEL
from plimsoll_sandbox.nodes.snapshots import Tenant
from plimsoll_simulation.placement.autoscaling.rules import AUTOSCALERS

MESHED = {"containers": [{"name": "istio-proxy"}], "volumes": [{"name": "istio-data", "emptyDir": {}}]}
SPARED = {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "istio-data"}
OPTED_OUT = {LABEL: "disabled"}
NO_EVICTION = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}


@pytest.mark.parametrize(
    ("spec", "annotations", "blocked"),
    [
        (MESHED, {}, {"cluster-autoscaler"}),
        (MESHED, SPARED, set()),
        ({"volumes": [{"emptyDir": {"medium": "Memory"}}, {"ephemeral": {}}]}, {}, set()),
        ({}, OPTED_OUT, set()),
        ({"volumes": [{"emptyDir": {}}]}, OPTED_OUT, {"cluster-autoscaler"}),
        ({}, OPTED_OUT | NO_EVICTION, {"karpenter", "cluster-autoscaler"}),
        ({"priority": 2 * 10**9}, NO_EVICTION, {"karpenter", "cluster-autoscaler"}),
    ],
)
def test_a_pod_keeps_its_node_from_the_autoscalers_that_it_would_really_block(spec, annotations, blocked):
    owners = [{"kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}]
    tenant = Tenant({"metadata": {"ownerReferences": owners, "annotations": annotations}, "spec": spec})
    assert {name for name, rules in AUTOSCALERS.items() if tenant.unmovable not in rules.evicts} == blocked
