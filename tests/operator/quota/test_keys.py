from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_operator.quota.api import keys

VALID = [
    *("cpu", "requests.cpu", "limits.cpu", "memory", "limits.memory", "ephemeral-storage"),
    *("limits.ephemeral-storage", "hugepages-2Mi", "requests.hugepages-1Gi", "requests.storage"),
    *("requests.nvidia.com/gpu", "pods", "count/pods", "services.loadbalancers", "count/secrets"),
    *("count/jobs.batch", "count/widgets.example.com", "gpu.example.com.deviceclass.resource.k8s.io/devices"),
    "fast.storageclass.storage.k8s.io/requests.storage",
    "fast.storageclass.storage.k8s.io/persistentvolumeclaims",
]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2),
)


@pytest.mark.parametrize("key", VALID)
def test_a_key_that_kubernetes_counts_is_accepted(key):
    assert keys.checked({key: "2"}) == ({keys.canonical(key): 2}, None)


@pytest.mark.parametrize(
    ("hard", "words"),
    [
        ({"storage": "1Gi"}, "Use requests.storage"),
        ({"limits.storage": "1Gi"}, "Use requests.storage"),
        ({"limits.hugepages-2Mi": "2Mi"}, "Use requests.hugepages-2Mi"),
        ({"count/deployments": 1}, "Use count/deployments.apps"),
        ({"count/Jobs.batch": 1}, "in lower case"),
        ({"requests.gpu": 1}, "counts nothing under that key"),
        ({"CPU": 1}, "counts nothing under that key"),
        ({"a b": 1}, "not a valid quota key"),
        ({"x" * 10**6: 1}, "not a valid quota key"),
        ({"pods": 1.5}, "such as 2"),
        ({"memory": "512m"}, "Write 512Mi"),
        ({"cpu": True}, "must be a quantity"),
        ({"cpu": {"max": 1}}, "must be a quantity"),
        ({"cpu": "1e30"}, "too large"),
        ({"secrets": 1, "count/secrets": 2}, "two spellings"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_named_with_its_cure(hard, words):
    amounts, problem = keys.checked(hard)

    assert amounts == {} and words in problem.message and len(problem.message) < 500


def test_two_spellings_that_agree_are_one_key():
    assert keys.checked({"cpu": "1000m", "requests.cpu": 1}) == ({"requests.cpu": 1}, None)


def test_of_two_spellings_in_a_quota_the_tighter_binds():
    assert keys.amounts_of({"cpu": "5", "requests.cpu": "2"}) == {"requests.cpu": 2}


@given(st.dictionaries(st.sampled_from(VALID) | st.text(), ANYTHING, max_size=4))
def test_any_input_gives_amounts_or_a_problem(hard):
    amounts, problem = keys.checked(hard)

    assert bool(problem) != (len(amounts) == len(set(map(keys.canonical, hard))))
    assert all(value >= 0 for value in amounts.values())


@given(st.sampled_from(VALID), st.integers(0, 2**62), st.sampled_from([1, 1000]))
def test_an_amount_comes_back_from_its_text_unchanged(key, number, divisor):
    amounts = {keys.canonical(key): Decimal(number) / divisor}

    assert keys.amounts_of(keys.texts(amounts)) == amounts


def test_a_summary_leads_with_cpu_and_memory_and_stays_short():
    hard = {"pods": 100, "services": 1, "requests.nvidia.com/gpu": 2, "memory": "1536Mi", "cpu": "2500m"}

    assert keys.summary(keys.amounts_of(hard)) == "cpu=2.5,memory=1.5Gi,nvidia.com/gpu=2,+2"
