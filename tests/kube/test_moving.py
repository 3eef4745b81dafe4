import msgspec
import pytest

from plimsoll_kube.objects.moving import LABEL, MovablePod, why_unmovable

MARKED = "marked not to be evicted"
LOCAL = "using local storage"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
ISTIO = [{"name": name, "emptyDir": {}} for name in ("workload-socket", "workload-certs", "istio-data")]
LINKERD = [
    {"name": "linkerd-proxy-init-xtables-lock", "emptyDir": {}},
    {"name": "linkerd-identity-end-entity", "emptyDir": {"medium": "Memory"}},
]
DATA = [{"name": "data", "emptyDir": {}}, {"name": "logs", "hostPath": {"path": "/var/log"}}]


def reason(owner="ReplicaSet", spec=None, **metadata):
    owners = [{"kind": owner, "name": "web", "controller": True}] if owner else []
    body = {"metadata": {"ownerReferences": owners, **metadata}, "spec": spec or {}}
    return why_unmovable(msgspec.convert(body, MovablePod))


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ({}, None),
        ({"owner": "StatefulSet", "spec": {"priority": 10**9, "volumes": [{"configMap": {}}]}}, None),
        ({"owner": None}, "a bare pod"),
        ({"owner": "Node"}, "a static pod"),
        ({"owner": "DaemonSet"}, "a DaemonSet's"),
        ({"owner": "Job"}, "a job"),
        ({"owner": "Workflow", "spec": {"restartPolicy": "Never"}}, "a job"),
        ({"spec": {"priority": 2 * 10**9}}, "system-critical"),
        ({"spec": {"volumes": [{"emptyDir": {}}]}}, "using local storage"),
        ({"spec": {"volumes": [{"hostPath": {"path": "/"}}]}}, "using local storage"),
        ({"spec": {"volumes": [{"ephemeral": {"volumeClaimTemplate": {}}}]}}, "using local storage"),
        ({"spec": {"volumes": [{"emptyDir": {"medium": "Memory"}}]}}, None),
        ({"spec": {"volumes": ISTIO, "containers": [{"name": "istio-proxy"}]}}, None),
        ({"spec": {"volumes": LINKERD, "initContainers": [{"name": "linkerd-proxy"}]}}, None),
        ({"spec": {"volumes": ISTIO, "containers": [{"name": "app"}]}}, LOCAL),
        ({"spec": {"volumes": ISTIO + DATA[:1], "containers": [{"name": "istio-proxy"}]}}, LOCAL),
        ({"spec": {"volumes": DATA}, "annotations": {SAFE: "true"}}, None),
        ({"spec": {"volumes": DATA}, "annotations": {f"{SAFE}-local-volumes": "data, logs"}}, None),
        ({"spec": {"volumes": DATA}, "annotations": {f"{SAFE}-local-volumes": "logs"}}, LOCAL),
        ({"annotations": {SAFE: "true", "karpenter.sh/do-not-disrupt": "true"}}, MARKED),
        ({"labels": {LABEL: "disabled"}}, "opted out"),
        ({"annotations": {LABEL: "disabled"}}, "opted out"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, MARKED),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "30m"}}, MARKED),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "false"}}, None),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "False"}}, MARKED),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, None),
        ({"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}, MARKED),
    ],
)
def test_only_a_replaceable_pod_that_nobody_has_pinned_may_move(pod, expected):
    assert reason(**pod) == expected
