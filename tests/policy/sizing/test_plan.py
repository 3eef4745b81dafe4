from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_policy.sizing import (
    ContainerTerms,
    InitContainer,
    Range,
    Reason,
    Size,
    Suffering,
    Terms,
    Urgency,
    Workload,
    admit,
    lasting_sizes,
)
from tests.policy.sizing.rig import (
    DAY,
    GIB,
    HOUR,
    KEY,
    NOW,
    WRITTEN,
    constraints,
    container,
    first,
    lowered,
    need,
    needs,
    planned,
    pod,
)

ADVISED = Size(0.3, GIB)


def test_a_padded_pod_is_cut_and_a_new_one_gets_the_same():
    running, new = first(pod()), first(pod(phase="new"))
    assert running.sizes == running.in_place == new.sizes == {"app": ADVISED}
    assert running.urgency == Urgency.CUT
    assert running.reasons == {"app": (Reason.FORECAST, Reason.PEAK)}
    assert admit(Workload(key=KEY, needs=needs()), new.pod, [pod()], constraints(), NOW) == new


def test_every_reason_has_a_sentence():
    assert all(reason.message.endswith(".") for reason in Reason)


@pytest.mark.parametrize(
    ("marks", "reason"),
    [
        ({"zero_limit": frozenset({"cpu"}), "written": Size(0, 4 * GIB)}, Reason.LIMIT),
        ({"exposed": frozenset({"cpu"})}, Reason.DOWNWARD_API),
    ],
)
def test_a_request_that_may_not_change_stays(marks, reason):
    found = first(pod("a", container(**marks), phase="new"))
    assert found.sizes["app"] == Size(found.pod.shape.written["app"].cpu, GIB)
    assert found.reasons["app"][0] == reason


def test_memory_at_its_limit_stays_unless_included_and_then_only_in_new_pods():
    jvm, included = container(limit=Size(0, 4 * GIB)), (Terms(include=frozenset({"MemoryAtLimit"})),)
    assert first(pod("a", jvm)).sizes["app"] == Size(0.3, 4 * GIB)
    assert first(pod("a", jvm), terms=included).in_place["app"] == Size(0.3, 4 * GIB)
    assert first(pod("a", jvm, phase="new"), terms=included).sizes["app"] == ADVISED


@pytest.mark.parametrize(
    ("cores", "include", "cpu"), [(1.5, (), 1.5), (1.5, ("Guaranteed",), 0.3), (2, ("Guaranteed",), 2)]
)
def test_guaranteed_pods_are_sized_only_if_included_and_without_whole_cores(cores, include, cpu):
    whole, terms = (
        container(written=Size(cores, 4 * GIB), limit=Size(cores, 4 * GIB)),
        (Terms(include=frozenset(include)),),
    )
    assert first(pod("a", whole, phase="new"), terms=terms).sizes["app"] == Size(cpu, 4 * GIB)
    assert first(pod("a", whole), terms=terms).urgency is None


def test_a_custom_owner_gets_its_pods_back_and_kueue_s_are_never_touched():
    assert first(lowered(), custom_owner=True).urgency == Urgency.RESTORE
    kueue = first(lowered(exemption=Reason.KUEUE))
    assert (kueue.urgency, kueue.replaceable, kueue.obstacles) == (None, False, (Reason.KUEUE,))


@pytest.mark.parametrize(
    ("cause", "reason"),
    [
        ({"limits": constraints(off=Reason.NOT_LABELLED)}, Reason.NOT_LABELLED),
        ({"limits": constraints(pause="restore")}, Reason.PAUSED),
        ({"setback": Reason.REFUSED}, Reason.REFUSED),
        ({"exemption": Reason.DISABLED}, Reason.DISABLED),
        ({"terms": (Terms(problem="min is above max"),)}, Reason.BAD_POLICY),
        ({"terms": (Terms(as_written=((NOW + HOUR / 2, NOW + DAY),)),)}, Reason.AS_WRITTEN),
    ],
)
def test_written_requests_come_back(cause, reason):
    found = first(lowered(), **cause)
    assert (found.sizes["app"], found.urgency, found.replaceable) == (WRITTEN, Urgency.RESTORE, True)
    assert reason in found.obstacles
    assert first(pod(phase="new"), **cause).sizes["app"] == WRITTEN


def test_the_annotations_go_only_once_a_pod_is_restored():
    off = constraints(off=Reason.NOT_LABELLED)
    assert [first(each, limits=off).release for each in (lowered(), pod(sized=True), pod())] == [
        False,
        True,
        False,
    ]


def test_before_the_label_the_plan_says_what_it_would_do_and_the_lasting_reason_first():
    found = planned(
        [pod(name, container(limit=Size(0, 4 * GIB))) for name in "ab"],
        limits=constraints(off=Reason.NOT_LABELLED),
    )
    assert found.reasons == (Reason.MEMORY_AT_LIMIT, Reason.NOT_LABELLED)
    assert found.pods[0].advised["app"] == Size(0.3, 4 * GIB)


@pytest.mark.parametrize(
    "doubt",
    [
        {"limits": constraints(pause="hold")},
        {"limits": constraints(usage_fresh=False)},
        {"known": needs(state="stale")},
        {"raised_at": NOW - HOUR},
    ],
)
def test_in_doubt_nothing_is_cut_and_new_pods_are_as_written(doubt):
    assert first(lowered(cpu=1.0), **doubt).urgency is None
    assert first(pod(phase="new"), **doubt).sizes["app"] == WRITTEN


def test_without_usage_a_pod_is_raised_to_its_week_s_peak():
    assert first(lowered(), needs(need(peak_cpu=1.5), state="stale")).sizes["app"].cpu == 1.5


def test_cuts_after_a_pause_are_spread_over_an_hour():
    limits = constraints(resumed_at=NOW - HOUR / 4)
    due = [first(pod(), limits=limits, key=f"team/w{n}").urgency is not None for n in range(200)]
    assert 25 < sum(due) < 75


def test_a_cut_waits_and_the_plan_says_until_when():
    recent = [lowered(name, cpu=1.0, sized_at=NOW - 1200) for name in "ab"]
    found = planned(recent)
    assert (found.pods[0].urgency, found.review_at) == (None, NOW + 2400)
    assert planned(recent, now=found.review_at).pods[0].urgency == Urgency.CUT
    assert first(pod(ready=False)).urgency is None


def test_a_suffering_workload_has_its_written_request_until_the_hold_ends():
    known = needs(suffering=(Suffering(resource="cpu", cause="saturation", until=NOW + HOUR),))
    found = first(lowered(), known)
    assert (found.sizes["app"], found.urgency) == (Size(2, GIB), Urgency.SUFFERING)
    assert first(pod(phase="new"), known).sizes["app"].cpu == 2
    assert first(lowered(), known, now=NOW + HOUR).urgency is None


def test_a_pod_without_a_way_back_keeps_its_peak():
    known = needs(need(peak_cpu=1.4))
    assert planned([pod()], known).pods[0].sizes["app"].cpu == 1.4
    assert first(pod(pinned=True), known).reasons["app"][0] == Reason.NO_WAY_BACK
    assert first(pod(), known).sizes["app"].cpu == 0.3


def test_memory_above_what_was_written_rises_in_steps():
    known, small = needs(need(memory=12 * GIB)), Size(0.3, GIB)
    assert first(pod("a", container(written=small)), known).sizes["app"].memory == 2 * GIB
    raised = pod("a", container(written=small, current=Size(0.3, 2 * GIB)), sized_at=NOW)
    assert planned([raised], known).pods[0].urgency is None
    assert planned([raised], known, now=NOW + 600).pods[0].sizes["app"].memory == 4 * GIB


def test_half_of_the_spare_memory_stays_in_the_first_week():
    assert first(pod(), needs(days=2)).sizes["app"].memory == 2.5 * GIB


def test_an_infeasible_memory_resize_does_not_lose_the_cpu_raise():
    found = first(lowered(infeasible=frozenset({"memory"})), needs(need(cpu=1.0, memory=2 * GIB)))
    assert found.in_place["app"] == Size(1.0, GIB)
    assert Reason.INFEASIBLE in found.obstacles
    assert first(pod(resizable=False)).urgency is None


def test_no_cut_goes_below_what_an_init_container_or_a_limit_range_holds():
    held = first(pod(init=(InitContainer(name="migrate", request=Size(2, GIB)),)))
    assert (held.sizes["app"], held.obstacles) == (Size(2, GIB), (Reason.INIT_CONTAINER,))
    for bound in ("container_range", "pod_range"):
        floored = first(pod(), limits=constraints(**{bound: Range(least=Size(1.5, 0))}))
        assert (floored.sizes["app"].cpu, floored.obstacles) == (1.5, (Reason.LIMIT_RANGE,))


def test_a_pending_pod_is_sized_and_gives_up_a_raise_that_found_no_node():
    assert first(pod(phase="pending", ready=False)).urgency == Urgency.UNBLOCK
    raised, known = (
        pod("a", container(current=Size(5, GIB)), phase="pending", sized_at=NOW),
        needs(need(cpu=5)),
    )
    assert first(raised, known).urgency is None
    assert first(raised, known, now=NOW + 600).in_place["app"].cpu == 2


def test_the_safest_terms_hold():
    one = Terms(containers={"*": ContainerTerms(resources=frozenset({"cpu"}), least=Size(1.1, 0))})
    other = Terms(containers={"app": ContainerTerms(least=Size(0.5, 0))}, headroom=0.2)
    assert first(pod(), terms=(one, other)).sizes["app"] == Size(1.1, 4 * GIB)
    assert first(pod(), terms=(Terms(headroom=0.2),)).sizes["app"].cpu == 0.36
    assert (
        first(pod(), custom_owner=True, terms=(Terms(include=frozenset({"CustomOwner"})), other)).urgency
        is None
    )


def test_a_policy_takes_no_more_than_its_namespace_could():
    greedy = (Terms(containers={"*": ContainerTerms(least=Size(1000, 0))}),)
    assert first(pod(phase="new"), terms=greedy).sizes["app"].cpu == 8
    assert (
        first(pod(phase="new"), terms=greedy, limits=constraints(quota_room=Size(1, 0))).sizes["app"].cpu == 3
    )
    assert first(pod(), terms=greedy, limits=constraints(off=Reason.NOT_LABELLED)).urgency is None


def test_a_daemon_set_s_pod_follows_its_node_and_can_always_start():
    known = needs(replicas={"busy": {"app": need(cpu=3.0)}})
    daemon = {"kind": "daemon", "terms": (Terms(include=frozenset({"DaemonSet"})),)}
    new = pod("busy", phase="new", node="busy")
    assert first(pod("busy"), known, **daemon).sizes["app"].cpu == 3
    assert first(new, known, **daemon).sizes["app"].cpu == 2
    full = constraints(node_room={"busy": Size(0.5, 8 * GIB)})
    assert first(new, known, limits=full, **daemon).sizes["app"].cpu == 0.5
    ranged = replace(full, container_range=Range(least=Size(0.8, 0)))
    assert first(new, known, limits=ranged, **daemon).sizes["app"].cpu == 0.8


def test_sizes_for_git_do_at_every_hour_and_for_every_replica():
    known = needs(need(peak_cpu=1.0), replicas={"a": {"app": need(cpu=0.5, peak_cpu=1.6)}})
    assert (
        lasting_sizes(Workload(key=KEY, needs=known), lowered().shape, constraints(), NOW).advised["app"].cpu
        == 1.6
    )


sizes = st.builds(Size, st.sampled_from([0, 0.1, 0.5, 1.5, 2]), st.sampled_from([0, GIB, 4 * GIB]))


@given(
    st.lists(st.tuples(sizes, sizes, sizes, sizes), min_size=1, max_size=3),
    st.sampled_from(["new", "running"]),
)
def test_a_plan_keeps_to_limits_and_to_the_pod_s_class_and_then_rests(drawn, phase):
    containers, known = [], {}
    for number, (written, limit, current, wanted) in enumerate(drawn):
        written, current = (
            Size(*(min(a, b or a) for a, b in zip(size, limit, strict=True))) for size in (written, current)
        )
        containers.append(container(f"c{number}", written, current if phase == "running" else None, limit))
        known[f"c{number}"] = need(*wanted)
    one = pod("a", *containers, phase=phase)
    found = first(one, needs(containers=known))
    for each in containers:
        assert all(
            0 <= size <= (limit or size)
            for size, limit in zip(found.in_place[each.name], each.limit, strict=True)
        )
    assert one.shape.is_guaranteed(found.in_place) == one.shape.is_guaranteed(one.shape.current)
    resized = pod("a", *(replace(each, current=found.in_place[each.name]) for each in containers))
    again = first(resized, needs(containers=known))
    assert all(again.in_place[name].cpu == size.cpu for name, size in found.in_place.items())


def test_a_kill_at_a_high_limit_raises_by_one_step():
    spiky = pod("a", container(written=Size(0.3, GIB), limit=Size(0, 10 * GIB)), phase="new")
    assert planned([spiky], needs(need(killed_memory=12 * GIB))).pods[0].sizes["app"].memory == 2 * GIB


def test_a_pause_that_restores_cuts_no_raised_pod():
    assert (
        first(pod("a", container(current=Size(3, 4 * GIB))), limits=constraints(pause="restore")).urgency
        is None
    )


def test_a_raise_does_not_hurry_the_other_resource_s_cut():
    recent = pod("a", container(current=Size(1, GIB)), sized_at=NOW - 1200)
    assert first(recent, needs(need(memory=2 * GIB))).in_place["app"] == Size(1, 2 * GIB)


@pytest.mark.parametrize("pause", [None, "hold", "restore"])
def test_a_raise_is_given_back_when_the_quota_is_needed(pause):
    raised, short = (
        pod("a", container(current=Size(3, 4 * GIB)), sized_at=NOW),
        constraints(quota_room=Size(-1, 0), pause=pause),
    )
    found = first(raised, needs(need(cpu=3)), limits=short)
    assert (found.in_place["app"].cpu, found.urgency) == (2, Urgency.CUT)


def test_where_no_pod_can_be_resized_none_is_admitted_above_what_was_written():
    assert (
        first(pod(phase="new"), needs(need(cpu=3)), limits=constraints(in_place=False)).sizes["app"].cpu == 2
    )


def test_a_manifest_keeps_the_requests_that_a_coming_window_will_restore():
    workload = Workload(key=KEY, needs=needs(), terms=(Terms(as_written=((NOW + 9 * DAY, NOW + 10 * DAY),)),))
    assert lasting_sizes(workload, pod().shape, constraints(), NOW).advised["app"] == WRITTEN
    assert lasting_sizes(workload, pod().shape, constraints(), NOW + 11 * DAY).advised["app"] == ADVISED


def test_a_shorter_time_for_learning_does_not_shorten_the_first_week():
    assert (
        first(pod(), needs(days=2), limits=constraints(learn_for=2 * HOUR)).sizes["app"].memory == 2.5 * GIB
    )
