import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_operator.routing.rules import NodePool, Outcome, parse_node_pool, route

TOLERATION = {"key": "pool", "operator": "Exists"}
POOL = NodePool(node_selector={"pool": "plimsoll"}, tolerations=[TOLERATION])


def routed(spec, *, pool=POOL, alive=True):
    spec = {"schedulerName": "default-scheduler", "containers": [{"name": "app"}]} | spec
    outcome, patch = route({"spec": spec}, system=False, pool=pool, scheduler_alive=alive)
    return outcome, spec | {step["path"].removeprefix("/spec/"): step["value"] for step in patch}


def asking(field, resource):
    return {field: [{"name": "app", "resources": {"limits": {resource: "1"}}}]}


def requiring(*terms):
    terms = [
        {"matchExpressions": [{"key": key, "operator": how, "values": [value]}]} for key, how, value in terms
    ]
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        }
    }


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        (asking("containers", "hugepages-2Mi"), Outcome.ROUTED),
        (asking("containers", "ephemeral-storage"), Outcome.ROUTED),
        (asking("containers", "amd.com/gpu"), Outcome.DEVICES),
        (asking("initContainers", "nvidia.com/gpu"), Outcome.DEVICES),
        ({"resourceClaims": [{"name": "gpu"}]}, Outcome.DEVICES),
        ({"nodeSelector": {"kubernetes.io/os": "linux", "pool": "plimsoll"}}, Outcome.ROUTED),
        ({"nodeSelector": {"pool": "other"}}, Outcome.OUTSIDE_POOL),
        ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "x"}}]}, Outcome.OUTSIDE_POOL),
        ({"volumes": [{"name": "data", "emptyDir": {}}]}, Outcome.ROUTED),
        (
            {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}},
            Outcome.OUTSIDE_POOL,
        ),
        ({"nodeSelector": {"disk": "ssd"}}, Outcome.OUTSIDE_POOL),
        (requiring(("topology.kubernetes.io/zone", "In", "a")), Outcome.ROUTED),
        (requiring(("pool", "NotIn", "plimsoll")), Outcome.OUTSIDE_POOL),
        (requiring(("pool", "In", "other"), ("pool", "In", "plimsoll")), Outcome.ROUTED),
    ],
)
def test_what_a_pod_asks_for_decides_whether_it_is_routed(spec, outcome):
    decided, after = routed(spec)
    assert decided is outcome
    assert (after["schedulerName"] == "plimsoll") == (outcome is Outcome.ROUTED)


def test_without_a_pool_a_pod_may_choose_any_nodes():
    outcome, after = routed({"nodeSelector": {"disk": "ssd"}}, pool=NodePool())
    assert (outcome, after["nodeSelector"]) == (Outcome.ROUTED, {"disk": "ssd"})


def test_while_the_scheduler_is_down_a_pod_is_kept_out_of_the_pool_too():
    outcome, after = routed({}, alive=False)
    assert outcome is Outcome.SCHEDULER_DOWN
    assert after == {"schedulerName": "default-scheduler", "containers": [{"name": "app"}]}


@given(
    selector=st.dictionaries(
        st.sampled_from(["pool", "kubernetes.io/os", "disk"]), st.sampled_from(["plimsoll", "x"])
    ),
    tolerations=st.lists(st.sampled_from([TOLERATION, {"key": "spot"}]), max_size=2),
    scheduler=st.sampled_from(["default-scheduler", "plimsoll", "other"]),
)
def test_routing_keeps_a_pods_own_wishes_and_twice_is_the_same_as_once(selector, tolerations, scheduler):
    _, once = routed({"nodeSelector": selector, "tolerations": tolerations, "schedulerName": scheduler})
    assert selector.items() <= once["nodeSelector"].items()
    assert once["tolerations"][: len(tolerations)] == tolerations
    assert routed(once)[1] == once


@pytest.mark.parametrize("text", ["", "yes", '{"nodeSelecter": {}}', '{"nodeSelector": {"a": 1}}'])
def test_a_bad_pool_is_refused_with_the_flags_name(text):
    with pytest.raises(ValueError, match="--routing"):
        parse_node_pool(text)


@pytest.mark.parametrize(
    "group", [{"schedulingGroup": {"podGroupName": "a"}}, {"workloadRef": {"name": "a"}}]
)
@pytest.mark.parametrize("named", ["default-scheduler", "plimsoll"])
def test_the_pods_of_a_pod_group_keep_one_scheduler_whatever_happens_between_them(group, named):
    spec = group | {"schedulerName": named}
    members = [routed(spec), routed(spec, alive=False), routed(spec | asking("containers", "amd.com/gpu"))]
    assert {member["schedulerName"] for _, member in members} == {named}
