import pytest

from plimsoll_kube.objects.constraints import Requirement, Term, Toleration
from plimsoll_kube.objects.core import Taint
from plimsoll_traces.recording.rules import Rules, judged_node, label_key

LABELS = {label_key("acme.io/pool"): "batch", "cores": "16"}
OWN = Taint("team", "red", "NoSchedule")


def needs(key, operator, *values):
    return Term(match_expressions=(Requirement(key, operator, values),))


@pytest.mark.parametrize(
    ("rules", "taints", "allowed"),
    [
        pytest.param(Rules(selector=(("acme_io_pool", "batch"),)), (), True, id="a key as Prometheus has it"),
        pytest.param(Rules(selector=(("acme.io/pool", "web"),)), (), False, id="another value"),
        pytest.param(Rules(terms=(needs("disk", "NotIn", "ssd"),)), (), True, id="NotIn without the label"),
        pytest.param(Rules(terms=(needs("cores", "DoesNotExist"),)), (), False, id="DoesNotExist"),
        pytest.param(
            Rules(terms=(needs("cores", "Lt", "8"), needs("cores", "Gt", "8"))), (), True, id="either"
        ),
        pytest.param(Rules(terms=(needs("acme.io/pool", "Gt", "8"),)), (), False, id="Gt of a word"),
        pytest.param(Rules(terms=(Term(),)), (), False, id="an empty term"),
        pytest.param(Rules(), (OWN,), False, id="a taint"),
        pytest.param(Rules(tolerations=(Toleration("team", "Equal", "red"),)), (OWN,), True, id="tolerated"),
        pytest.param(Rules(tolerations=(Toleration("team", "", "blue"),)), (OWN,), False, id="not this one"),
        pytest.param(Rules(), (Taint("team", "", "PreferNoSchedule"),), True, id="a preference"),
        pytest.param(Rules(), (Taint("node.kubernetes.io/not-ready", "", "NoExecute"),), True, id="passing"),
    ],
)
def test_a_node_is_allowed_as_kubernetes_would(rules, taints, allowed):
    assert rules.allow([judged_node("node-1", LABELS, taints)]) == [allowed]
