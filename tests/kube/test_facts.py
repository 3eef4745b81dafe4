"""A Kubernetes pod and its surroundings, as the sizing engine is told of them."""

import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_kube.objects.core import as_node, as_pod
from plimsoll_kube.sizing.facts import facts_of, shape_of, why_unsizable
from plimsoll_kube.sizing.owners import Owner
from plimsoll_kube.sizing.pauses import PauseObject
from plimsoll_kube.sizing.pods import INFEASIBLE, LABEL, MAX_REQUEST, WRITTEN, SizablePod
from plimsoll_kube.sizing.profiles import Profile, needs_text
from plimsoll_kube.sizing.ranges import LimitRange
from plimsoll_kube.sizing.workloads import Surroundings
from plimsoll_policy.sizing import Need, Needs, Reason, Size, Suffering, admit, plan

GIB, NOW = 2.0**30, 1.8e9
SMALL = Need(cpu=0.25, memory=GIB / 4, peak_cpu=0.25)
NEEDS = Needs(state="ready", observed_seconds=1e7, containers={"app": SMALL, "proxy": SMALL})
WROTE_TWO = {WRITTEN: '{"app": {"cpu": "2", "memory": "1Gi"}}'}


def container(name="app", cpu="2", memory="1Gi", **resources):
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}, **resources}}


def body(*containers, owner="apps/v1/StatefulSet", status=None, spec=None, **metadata):
    version, _, kind = owner.rpartition("/")
    owners = [{"apiVersion": version, "kind": kind, "name": "web", "controller": True}]
    return {
        "metadata": {"namespace": "team", "name": "web-0", "ownerReferences": owners, **metadata},
        "spec": {"containers": list(containers) or [container()], "nodeName": "n0", **(spec or {})},
        "status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z", **(status or {})},
    }


def pod(*containers, **parts):
    return msgspec.convert(body(*containers, **parts), SizablePod)


@pytest.fixture
def around():
    around = Surroundings(None, own_namespace="plimsoll-system")
    around.labelled.add("team")
    around.pauses.watch.synced.set()
    around.nodes.changed("n0", node("16", "64Gi"))
    return around


def node(cpu, memory, labels=None, **spec):
    allocatable = {"cpu": cpu, "memory": memory}
    return as_node({"metadata": {"labels": labels}, "spec": spec, "status": {"allocatable": allocatable}})


def planned(around, pod):
    return plan(*around.situation([facts_of(pod)], NOW, needs=NEEDS), NOW).pods[0]


def admitted(around, pod):
    workload, (new,), constraints = around.situation([around.admitting(pod, "team")], NOW, needs=NEEDS)
    return admit(workload, new, [], constraints, NOW)


def limit_range(around, name="limits", **rule):
    found = msgspec.convert({"spec": {"limits": [{"type": "Container", **rule}]}}, LimitRange)
    around.ranges.changed(f"team/{name}", found)


def test_an_ordinary_pod_is_lowered(around):
    assert planned(around, pod()).sizes == admitted(around, pod()).sizes == {"app": (0.25, GIB / 4)}


def test_a_limit_of_zero_gets_no_request_above_it(around):
    sizes = admitted(around, pod(container(cpu="0", limits={"cpu": 0}))).sizes
    assert sizes == {"app": (0, GIB / 4)}


@pytest.mark.parametrize("place", ["labels", "annotations"])
@pytest.mark.parametrize("value", ["disabled", "false", "False", "off", "no", "0", "Disabled ", "never", ""])
def test_every_spelling_opts_out_on_the_pod_or_its_owner(around, place, value):
    assert planned(around, pod(**{place: {LABEL: value}})).obstacles == (Reason.DISABLED,)
    owner = msgspec.convert({"metadata": {place: {LABEL: value}}}, Owner)
    around.opted_out["StatefulSet"].changed("team/web", owner)
    assert planned(around, pod()).obstacles == (Reason.DISABLED,)
    assert not planned(around, pod(owner="apps/v1/ReplicaSet")).obstacles
    around.opted_out["StatefulSet"].changed("team/web", Owner())
    assert not planned(around, pod(**{place: {LABEL: "enabled"}})).obstacles


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"owner": "ray.io/v1/RayCluster"}, Reason.CUSTOM_OWNER),
        ({"owner": "apps.kruise.io/v1beta1/StatefulSet"}, Reason.CUSTOM_OWNER),
        ({"owner": "argoproj.io/v1alpha1/Workflow"}, None),
        ({"labels": {"kueue.x-k8s.io/managed": "true"}}, Reason.KUEUE),
        ({"labels": {"kueue.x-k8s.io/queue-name": "batch"}}, Reason.KUEUE),
        ({"labels": {"kueue.x-k8s.io/queue-name": "batch"}, "owner": "batch/v1/Job"}, None),
        ({"owner": "v1/Node"}, Reason.STATIC_POD),
        ({"owner": "apps/v1/DaemonSet"}, Reason.DAEMON_SET),
        ({"annotations": {"vpaUpdates": "x"}}, Reason.VPA),
        ({"spec": {"resources": {"requests": {"cpu": "2"}}}}, Reason.POD_LEVEL_RESOURCES),
    ],
)
def test_who_gets_advice_alone(around, parts, reason):
    new = admitted(around, pod(**parts))
    assert (new.obstacles, new.sizes["app"].cpu) == (((reason,), 2) if reason else ((), 0.25))


def test_a_pod_that_a_limit_range_will_make_guaranteed_is_left_alone(around):
    injected = pod(container(limits={"cpu": "2", "memory": "1Gi"}), {"name": "proxy"})
    assert admitted(around, injected).sizes["app"].cpu == 0.25
    both = {"cpu": "100m", "memory": "64Mi"}
    limit_range(around, default=both, defaultRequest=both)
    new = admitted(around, injected)
    assert (new.obstacles, new.sizes) == ((Reason.GUARANTEED,), new.pod.shape.current)


def test_the_tightest_of_several_limit_ranges_holds_until_it_is_deleted(around):
    limit_range(around, "a", min={"cpu": "400m"}, max={"memory": "8Gi"})
    limit_range(around, "b", min={"cpu": "500m"})
    assert planned(around, pod()).sizes["app"].cpu == 0.5
    around.ranges.gone("team/b")
    assert planned(around, pod()).sizes["app"].cpu == 0.4


def test_init_containers_sidecars_and_overhead_count_as_kubernetes_counts_them():
    inits = [container("proxy", "1") | {"restartPolicy": "Always"}, container("setup", "5")]
    shape = facts_of(pod(spec={"initContainers": inits, "overhead": {"cpu": "250m"}})).pod.shape
    assert shape.effective(shape.current) == (6.25, 2 * GIB)


def resizing(reason, *, cpu="2", memory="1Gi", message="", answered=1, **annotations):
    """A lowered pod, whose spec asks for more than its kubelet has given."""
    pending = {"type": "PodResizePending", "status": "True", "reason": reason, "message": message}
    status = {
        "conditions": [pending | {"observedGeneration": answered}],
        "containerStatuses": [{"name": "app", "allocatedResources": {"cpu": "500m", "memory": "512Mi"}}],
    }
    marks = WROTE_TWO | annotations
    return facts_of(pod(container(cpu=cpu, memory=memory), status=status, annotations=marks, generation=2))


@pytest.mark.parametrize(
    ("change", "infeasible"),
    [
        ({}, {"memory"}),
        ({"memory": "512Mi"}, {"cpu"}),
        ({"message": "Node didn't have enough capacity: cpu, requested: 2000, capacity: 1000"}, {"cpu"}),
        ({"memory": "512Mi", INFEASIBLE: "memory,junk"}, {"cpu", "memory"}),
    ],
)
def test_an_infeasible_resize_is_not_counted_as_done(change, infeasible):
    facts = resizing("Infeasible", answered=2, **change)
    assert facts.pod.shape.current == {"app": (0.5, GIB / 2)} and facts.asked["app"].cpu == 2
    assert facts.pod.infeasible == infeasible


def test_a_deferred_resize_is_still_owed_and_an_answer_to_an_older_spec_is_ignored():
    deferred, outdated = resizing("Deferred", answered=2), resizing("Infeasible", answered=1)
    assert (deferred.pod.shape.current["app"].cpu, deferred.pod.infeasible) == (0.5, set())
    assert (outdated.pod.shape.current["app"].cpu, outdated.pod.infeasible, outdated.asked) == (
        2,
        set(),
        None,
    )


@pytest.mark.parametrize(
    "spec", [{"os": {"name": "windows"}}, {"nodeSelector": {"kubernetes.io/os": "windows"}}, {}]
)
def test_a_windows_pod_is_not_resized(around, spec):
    if not spec:
        around.nodes.changed("n0", node("16", "64Gi", {"kubernetes.io/os": "windows"}))
    found = planned(around, pod(spec=spec))
    assert found.in_place == found.pod.shape.current and Reason.NEW_PODS_ONLY in found.obstacles


def test_a_daemon_is_known_by_its_node_before_it_is_bound():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n7"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    spec = {"nodeName": "", "affinity": {"nodeAffinity": required}}
    found = facts_of(pod(owner="apps/v1/DaemonSet", spec=spec)).pod
    assert (found.phase, found.node, found.replica) == ("pending", "n7", "n7")


@given(st.sampled_from(["40P", "9e18", "1e400", "-1", "lots", "2"]), st.text(max_size=40) | st.none())
def test_no_request_or_forged_annotation_reads_as_absurd(value, junk):
    forged = {WRITTEN: junk or f'{{"app": {{"cpu": "{value}", "memory": "{value}"}}}}'}
    shape = facts_of(pod(container(cpu=value, memory=value), annotations=forged)).pod.shape
    for size in (shape.written["app"], shape.current["app"]):
        assert all(0 <= each <= most for each, most in zip(size, MAX_REQUEST, strict=True))


def test_the_largest_node_is_one_that_the_pod_may_use(around):
    around.nodes.changed("gpu", node("96", "1Ti", taints=[{"key": "gpu", "effect": "NoSchedule"}]))

    def largest(**spec):
        return around.situation([facts_of(pod(spec=spec))], NOW, needs=None).constraints.largest_node.cpu

    assert (largest(), largest(tolerations=[{"operator": "Exists"}])) == (16, 96)
    around.nodes.gone("n0")
    assert largest() == 0


def test_the_end_of_a_pause_is_remembered(around):
    def constraints(now):
        return around.situation([facts_of(pod())], now, needs=None).constraints

    stored = {"metadata": {"namespace": "team"}, "data": {"restore": "true", "until": "2027-01-15T08:01:00Z"}}
    around.pauses._put("team/plimsoll-pause", msgspec.convert(stored, PauseObject))
    assert (constraints(NOW).pause, constraints(NOW).resumed_at) == ("restore", -math.inf)
    assert [(c.pause, c.resumed_at) for c in map(constraints, (NOW + 90, NOW + 99))] == [(None, NOW + 90)] * 2


FULL = {"resources": {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "1000m"}}}


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"containers": [FULL]}, "Guaranteed"),
        ({"containers": [{}], **FULL}, "PodLevelResources"),
        ({"containers": [FULL], "initContainers": [{}]}, ""),
        ({"containers": [{"resources": FULL["resources"] | {"requests": {"cpu": "0.5"}}}]}, ""),
        ({}, ""),
    ],
)
def test_a_recording_judges_a_pod_as_kubernetes_does(spec, reason):
    assert why_unsizable(as_pod({"spec": spec})) == reason


amounts, names = st.floats(0, 1e15), st.text(max_size=8)
needs = st.builds(
    Need,
    **dict.fromkeys(("cpu", "memory", "peak_cpu", "total_cpu"), amounts),
    used=st.builds(Size, amounts, amounts),
)
by_container = st.dictionaries(names, needs, max_size=3)


@given(
    st.builds(
        Needs,
        observed_seconds=amounts,
        containers=by_container,
        replicas=st.dictionaries(names, by_container, max_size=2),
        suffering=st.tuples(st.builds(Suffering, until=amounts)),
    )
)
def test_needs_come_out_of_a_profile_as_they_went_in(needs):
    status = {"state": "Ready", "pods": 1, "needs": needs_text(needs, raised_at=7.0)}
    published = msgspec.convert({"metadata": {}, "spec": {}, "status": status}, Profile).published()
    assert (published.needs, published.raised_at) == (needs, 7.0)


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 9}', '{"version": 1, "needs": {"state": "new"}}'])
def test_needs_that_cannot_be_read_are_none(text):
    status = {"state": "Ready", "pods": 1, "needs": text}
    assert msgspec.convert({"metadata": {}, "spec": {}, "status": status}, Profile).published().needs is None


def test_pods_that_differ_in_any_part_of_their_shape_do_not_share_one():
    field = {"resourceFieldRef": {"containerName": "app", "resource": "requests.cpu"}}
    bodies = [
        body(container()),
        body(container(cpu="1")),
        body(container(cpu="1"), annotations=WROTE_TWO),
        body(container(), spec={"overhead": {"cpu": "1"}}),
        body(container(), spec={"initContainers": [container("setup")]}),
        body(container(), spec={"volumes": [{"downwardAPI": {"items": [field]}}]}),
    ]
    pods = [msgspec.convert(each, SizablePod) for each in bodies * 2]
    shapes = [facts_of(pod).pod.shape for pod in pods]
    assert shapes == list(map(shape_of, pods)) and len(set(shapes)) == len(bodies)
