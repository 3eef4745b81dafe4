import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from plimsoll_kube.sizing.pods import LABEL, WRITTEN, pair
from tests.operator.sizing.rig import ADVISED, PADDED, Rig, container, pod, requests_of

SHORT, LARGE = {"cpu": "100m", "memory": "64Mi"}, {"cpu": "1", "memory": "64Mi"}


@pytest.fixture
def rig():
    rig = Rig()
    rig.advise()
    return rig


def test_a_second_call_changes_nothing_but_a_sidecar_added_between(rig):
    once = rig.admitted(pod())
    assert requests_of(once) == [pair(ADVISED)] and rig.admitted(once) == once
    rig.advise(app=ADVISED, proxy=ADVISED)
    once["spec"]["containers"].append(container("proxy"))
    twice = rig.admitted(once)
    assert requests_of(twice) == [pair(ADVISED)] * 2
    assert twice["metadata"]["annotations"][WRITTEN].count('{"cpu":"2","memory":"1Gi"}') == 2


@pytest.mark.parametrize("state", ["stale", "extender down"])
def test_doubtful_advice_raises_and_never_lowers(rig, state):
    rig.usage_is_fresh = state != "extender down"
    rig.advise(state=state if rig.usage_is_fresh else "ready", app={"cpu": "250m", "memory": "2Gi"})
    assert requests_of(rig.admitted(pod())) == [(2, 2**31)]


def test_nothing_is_sized_while_learning_or_from_a_stale_cache(rig):
    rig.advise("young", state="learning")
    assert requests_of(rig.admitted(pod(owner="young"))) == [pair(PADDED)]
    rig.cache.problem = lambda: "a watch is not current"
    assert requests_of(rig.admitted(pod())) == [pair(PADDED)]


def test_a_sidecar_that_a_limit_range_will_fill_in_counts_as_guaranteed(rig):
    rig.advise(app=ADVISED, proxy=ADVISED)
    rig.limit({"type": "Container", "default": SHORT, "defaultRequest": SHORT})
    body = pod(container(limits=PADDED), {"name": "proxy", "resources": {}})
    assert rig.admitted(body) == body


def test_a_pod_that_a_later_webhook_opts_out_goes_back_to_what_was_written(rig):
    once = rig.admitted(pod(container(requests={"cpu": "2"})))
    assert requests_of(once) == [pair(ADVISED)]
    once["metadata"]["labels"] = {LABEL: "false"}
    twice = rig.admitted(once)
    assert twice["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "2"}
    assert twice["metadata"]["annotations"] == {}


@pytest.mark.parametrize("junk", ["", "{", "[1]", '{"app": 3}'])
def test_a_spoiled_annotation_is_written_again(rig, junk):
    body = pod()
    body["metadata"]["annotations"] = {WRITTEN: junk, "other": "kept"}
    notes = rig.admitted(body)["metadata"]["annotations"]
    assert notes == {WRITTEN: '{"app":{"cpu":"2","memory":"1Gi"}}', "other": "kept"}


@pytest.mark.parametrize("spec", [{"nodeName": "n"}, {"nodeSelector": {"pool": "scaled-to-zero"}}])
def test_a_pod_that_may_find_no_room_is_not_raised(rig, spec):
    rig.advise(app=LARGE)
    assert requests_of(rig.admitted(pod(container(requests=SHORT), **spec))) == [pair(SHORT)]


def test_a_burst_of_raises_leaves_half_of_a_quota_whose_status_lags(rig):
    rig.advise(app=LARGE)
    rig.quota(hard="10", used="0")
    rig.admitted(pod(container(requests=SHORT)), dryRun=True)
    cores = [requests_of(rig.admitted(pod(container(requests=SHORT))))[0][0] for _ in range(8)]
    assert cores == [1] * 5 + [0.1] * 3


def test_the_same_review_twice_gets_the_same_answer_at_the_edge_of_a_quota(rig):
    rig.advise(app=LARGE)
    rig.quota(hard="2", used="0")
    body = pod(container(requests=SHORT))
    first, second = (rig.admitted(body, uid="same") for _ in range(2))
    assert first == second == rig.admitted(first) and requests_of(first)[0][0] == 1


@pytest.mark.parametrize(("used", "saving", "cores"), [(None, False, 0.1), ("3", False, 1), ("3", True, 0.1)])
def test_a_raise_takes_no_quota_that_a_lowered_pod_is_owed(rig, used, saving, cores):
    if saving:
        rig.deploy(2)
    rig.advise("short", app=LARGE)
    rig.quota(hard="10", used=used)
    assert requests_of(rig.admitted(pod(container(requests=SHORT), owner="short")))[0][0] == cores


def is_guaranteed(body):
    resources = [each["resources"] for each in body["spec"]["containers"]]
    return all(pair(each["requests"]) == pair(each["limits"]) for each in resources)


millis = st.integers(1, 4000)


@given(
    st.lists(st.tuples(millis, st.integers(0, 2000), millis), min_size=1, max_size=3),
    st.sampled_from(["Pod", "Container"]),
    st.tuples(*[st.integers(0, 500)] * 3),
)
def test_a_sized_pod_passes_any_limit_range_that_the_written_one_does(parts, kind, slack):
    """Each part is (request, room up to its limit, advice), in millicores."""
    rig, memory = Rig(), {"memory": "64Mi"}
    body = pod(
        *(
            container(str(n), {"cpu": f"{cpu}m"} | memory, {"cpu": f"{cpu + room}m"} | memory)
            for n, (cpu, room, _) in enumerate(parts)
        )
    )
    assume(not is_guaranteed(body))
    rig.advise(**{str(n): {"cpu": f"{p[2]}m"} | memory for n, p in enumerate(parts)})

    def judged(requests):
        pairs = [
            (round(1000 * size[0]), cpu + room) for size, (cpu, room, _) in zip(requests, parts, strict=True)
        ]
        assert all(request <= limit for request, limit in pairs)
        return pairs if kind == "Container" else [tuple(map(sum, zip(*pairs, strict=True)))]

    written = judged(requests_of(body))
    least = max(min(request for request, _ in written) - slack[0], 0)
    most = max(limit for _, limit in written) + slack[1]
    ratio = max(1000 * limit // request for request, limit in written) + 1 + slack[2]
    bounds = {"min": least, "max": most, "maxLimitRequestRatio": ratio}
    rig.limit({"type": kind} | {name: {"cpu": f"{value}m"} for name, value in bounds.items()})

    sized = rig.admitted(body)

    assert not is_guaranteed(sized) and rig.admitted(sized) == sized
    for request, limit in judged(requests_of(sized)):
        assert least <= request <= most and limit / request * 1000 <= ratio


def copied(body, cpu):
    """As when a template is made from the YAML of a sized pod."""
    body["metadata"]["annotations"] = {WRITTEN: f'{{"app": {{"cpu": "{cpu}", "memory": "1Gi"}}}}'}
    return body


def test_a_copied_annotation_takes_no_request_past_its_limit(rig):
    rig.advise(other=ADVISED)
    body = copied(pod(container(requests=SHORT, limits={"cpu": "1"})), "2")
    assert requests_of(rig.admitted(body))[0][0] <= 1


def test_a_copied_annotation_gets_no_guaranteed_pod_sized(rig):
    body = copied(pod(container(limits=PADDED)), "1")
    assert rig.admitted(body) == body


def test_a_pod_that_a_vpa_has_sized_is_left_alone_whatever_that_vpa_targets(rig):
    body = pod()
    body["metadata"]["annotations"] = {"vpaUpdates": "Pod resources updated by web: container 0: cpu request"}
    assert rig.admitted(body) == body


@pytest.mark.parametrize(
    ("kind", "owner", "cores"),
    [
        ("OpenTelemetryCollector", "logs-collector", 2),
        ("Prometheus", "prometheus-logs", 2),
        ("Custom", "logs", 2),
        ("Custom", "blogs", 0.25),
        ("ReplicaSet", "logs-collector", 0.25),
    ],
)
def test_an_hpa_on_a_custom_resource_pins_what_is_named_after_it(rig, kind, owner, cores):
    rig.advise(owner)
    rig.scale(kind, "logs")
    assert requests_of(rig.admitted(pod(owner=owner))) == [(cores, 2**28)]
