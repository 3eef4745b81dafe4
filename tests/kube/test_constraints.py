import msgspec
import pytest

from plimsoll_kube.objects.constraints import ConstrainedSpec, selects, why_barred
from plimsoll_kube.objects.core import as_node

TAINTED = {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}


def requiring(*terms):
    selector = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}}


def need(operator, *values, key="size"):
    return {"key": key, "operator": operator, "values": values}


@pytest.mark.parametrize(
    ("pod", "node", "why"),
    [
        ({}, {"unschedulable": True}, "cordoned"),
        ({}, TAINTED, "tainted"),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, TAINTED, "tainted"),
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]}, TAINTED, "tainted"),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, TAINTED, None),
        ({"tolerations": [{"operator": "Exists"}]}, TAINTED | {"unschedulable": True}, None),
        ({"nodeSelector": {"size": "9"}}, {}, "node selector"),
        (requiring([need("In", "8"), need("Gt", "7"), need("NotIn", "x", key="absent")]), {}, None),
        (requiring([need("Exists"), need("Lt", "8")]), {}, "node affinity"),
        (requiring([need("DoesNotExist")], [need("Exists")]), {}, None),
        (requiring([]), {}, "node affinity"),
    ],
)
def test_a_node_is_barred_as_the_scheduler_would_bar_it(pod, node, why):
    found = as_node({"metadata": {"labels": {"size": "8"}}, "spec": node})
    assert why_barred(msgspec.convert(pod, ConstrainedSpec), found) == why


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ({}, True),
        ({"matchLabels": {"size": "8"}, "matchExpressions": [need("DoesNotExist", key="absent")]}, True),
        ({"matchLabels": {"size": "9"}}, False),
        ({"matchExpressions": [need("In", "8"), need("NotIn", "8")]}, False),
    ],
)
def test_a_label_selector_needs_all_its_parts(selector, selected):
    assert selects(selector, {"size": "8"}) == selected
