import pytest

from plimsoll_operator.quota.api.keys import CPU, MEMORY
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Selector

GPU = "requests.nvidia.com/gpu"


def pool(**spec):
    return QuotaPool({"metadata": {"name": "general"}, "spec": {"namespaceSelector": {}, **spec}})


@pytest.mark.parametrize(
    ("factor", "bounds"),
    [
        ({}, [(1, 3), (1, 3), (1, 1)]),
        ({"min": 4}, [(4, 4), (4, 4), (1, 1)]),
        ({"max": 0.8}, [(0.8, 0.8), (0.8, 0.8), (1, 1)]),
        ({"max": 2, "resources": {"memory": {"max": 1.2}, GPU: {"max": 2}}}, [(1, 2), (1, 1.2), (1, 2)]),
    ],
)
def test_bounds_that_are_left_out_have_defaults_and_gpus_stay_at_one(factor, bounds):
    assert [pool(relaxFactor=factor).factor_bounds(key) for key in (CPU, MEMORY, GPU)] == bounds


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"perNamespace": {"min": {"cpu": 9}, "max": {CPU: 2}}}, "perNamespace.min is above"),
        ({"maxGranted": {"nvidia.com/gpu": 1}}, "In maxGranted, nvidia.com/gpu would do nothing"),
        ({"relaxFactor": {"resources": {"gpu": {}}}}, "In relaxFactor.resources"),
        ({"nodeSelector": {"matchlabels": {"a": "b"}}}, "In nodeSelector, matchlabels is neither"),
        ({"overrides": [{"namespace": "a", "hard": {}, "until": "soon"}]}, "until is not a time"),
    ],
)
def test_a_mistake_in_a_pool_names_its_field(spec, words):
    (problem,) = pool(**spec).problems

    assert words in problem


def test_a_duration_may_have_several_parts():
    assert pool(reclaim={"enabled": True, "idleFor": "1d1.5h30s"}).idle_seconds == 86400 + 5400 + 30


@pytest.mark.parametrize(
    ("operator", "matches"),
    [
        ("In", [True, False, False]),
        ("NotIn", [False, True, True]),
        ("Exists", [True, True, False]),
        ("DoesNotExist", [False, False, True]),
    ],
)
def test_selectors_match_as_in_kubernetes(operator, matches):
    selector = Selector({"matchExpressions": [{"key": "tier", "operator": operator, "values": ["gold"]}]})

    assert [selector.matches(labels) for labels in ({"tier": "gold"}, {"tier": "tin"}, {})] == matches
