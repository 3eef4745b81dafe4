import math

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_kube.sizing.policies import MAX_POLICIES, Policies
from plimsoll_kube.sizing.terms import read_policy
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.workload import ContainerTerms, Terms

EVERY_FIELD = """
selector: {matchLabels: {app: web}}
containers:
  - {name: app, resources: [cpu], min: {cpu: 1100m}, max: {memory: 4Gi}}
headroom: 0.2
include: [Guaranteed, MemoryAtLimit, DaemonSet, CustomOwner]
asWritten:
  - {from: "2027-11-26T00:00:00Z", until: "2027-11-30T01:00:00+01:00"}
"""


def body(spec, name="terms", namespace="shop"):
    spec = yaml.safe_load(spec) if isinstance(spec, str) else spec
    return {"metadata": {"namespace": namespace, "name": name, "generation": 3}, "spec": spec}


def holding(*bodies, **options):
    policies = Policies(None, **options)
    for each in bodies:
        policies.changed("{namespace}/{name}".format(**each["metadata"]), each)
    return policies


def test_every_field_is_read():
    assert read_policy(body(EVERY_FIELD)).terms == Terms(
        name="terms",
        containers={"app": ContainerTerms(resources={"cpu"}, least=Size(1.1), most=Size(0, 4 * 2**30))},
        headroom=0.2,
        include={"Guaranteed", "MemoryAtLimit", "DaemonSet", "CustomOwner"},
        as_written=((1827187200, 1827187200 + 4 * 86400),),
    )


def test_every_field_is_optional():
    assert read_policy(body(None)).terms == Terms(name="terms")
    terms = read_policy(body("{containers: [{}], asWritten: [{}]}")).terms
    assert (terms.containers, terms.as_written) == ({"*": ContainerTerms()}, ((-math.inf, math.inf),))


def test_a_named_container_keeps_what_the_entry_for_all_says():
    spec = """containers:
      - {name: "*", resources: [cpu], min: {cpu: 0.1, memory: 1Gi}}
      - {name: app, min: {cpu: 2}}
      - {name: proxy, resources: []}"""
    containers = read_policy(body(spec)).terms.containers
    assert containers["app"] == ContainerTerms(resources={"cpu"}, least=Size(2, 2**30))
    assert containers["proxy"].resources == set()


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ("containers: [{min: {cpu: 2}, max: {cpu: 1}}]", "min.cpu is above max.cpu"),
        ("containers: [{max: {cpu: 1}}, {name: app, min: {cpu: 2}}]", "'app', min.cpu is above max.cpu"),
        ("containers: [{min: {memory: 4GB}}]", "containers[0].min.memory: '4GB' is not a quantity"),
        ("containers: [{max: {memory: 512m}}]", "write it like 512Mi"),
        ("containers: [{max: {memory: 512}}]", "write it like 512Mi"),
        ("containers: [{min: {cpu: 1100}}]", "write it like 500m"),
        ("containers: [{min: {cpu: 40P}}]", "out of range"),
        ("containers: [{min: {cpu: -1}}]", "out of range"),
        ("containers: [{max: {cpu: 0}}]", "leave it out"),
        ("containers: [{min: {CPU: 1}}]", "only cpu and memory, and has 'CPU'"),
        ("containers: [{name: app}, {name: app}]", "second entry for 'app'"),
        ("containers: [{name: App}]", "in lower case"),
        ("containers: [{name: 'web-*'}]", "one container's name"),
        ("headroom: 20", "0.2 adds 20%"),
        ("headroom: -0.5", "from 0 to 4"),
        (
            "asWritten: [{from: '2027-11-30T00:00:00Z', until: '2027-11-26T00:00:00Z'}]",
            "ends before it begins",
        ),
        ("asWritten: [{from: '2027-11-30T00:00:00'}]", "with a zone"),
        ("include: [Everything]", "cannot be read"),
    ],
)
def test_a_bad_policy_says_what_is_wrong_and_sets_no_term(spec, problem):
    terms = read_policy(body(spec)).terms
    assert problem in terms.problem and terms == Terms(name="terms", problem=terms.problem)


def test_a_policy_applies_to_the_pods_that_it_selects_in_its_own_namespace():
    others = body("selector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}", "others")
    policies = holding(body(EVERY_FIELD, "web"), body({}, "all"), others, body({}, "far", "elsewhere"))
    assert [each.name for each in policies.terms("shop", {"app": "web"})] == ["all", "web"]
    assert [each.name for each in policies.terms("shop", None)] == ["all", "others"]
    policies.gone("shop/all")
    assert [each.name for each in policies.terms("shop", {"app": "web"})] == ["web"]


def test_a_bad_selector_keeps_its_whole_namespace_as_written():
    policies = holding(body("selector: {matchExpressions: [{key: app, operator: In}]}"))
    assert "must have values" in policies.terms("shop", {"any": "pod"})[0].problem


def test_too_many_policies_affect_only_their_own_namespace():
    policies = holding(body({}, namespace="bank"), *(body({}, f"p{n}") for n in range(MAX_POLICIES + 1)))
    assert [bool(each.problem) for space in ("shop", "bank") for each in policies.terms(space, {})] == [
        True,
        False,
    ]


def test_a_status_is_written_once_and_wakes_nobody():
    woken, written = [], body(EVERY_FIELD)
    policies = holding(written, on_change=woken.append)
    (policy,) = policies
    seen = {"workloads": ["Deployment/web"], "containers": ["server"]}
    status = policies.new_status(policy, **seen, time="first")
    assert (status["matched"], status["conditions"][0]["status"]) == (1, "True")
    assert status["problems"] == ["none of the pods that it selects has a container named 'app'"]
    policies.changed("shop/terms", written | {"status": status})
    assert policies.new_status(policy, **seen, time="later") is None and woken == ["shop"]


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=6) | st.just("1Gi"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cpu", "memory"]), inner),
    max_leaves=4,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(least=ANYTHING, most=ANYTHING, headroom=ANYTHING, begin=ANYTHING)
def test_whatever_is_written_gives_sound_terms_or_a_problem(least, most, headroom, begin):
    parts = {
        "containers": [{"min": least, "max": most}],
        "headroom": headroom,
        "asWritten": [{"from": begin}],
    }
    for field, value in parts.items():
        terms = read_policy(body({field: value})).terms
        assert 0 <= terms.headroom <= 4
        for each in terms.containers.values():
            assert all(0 <= low <= (high or 2**46) for low, high in zip(each.least, each.most, strict=True))
