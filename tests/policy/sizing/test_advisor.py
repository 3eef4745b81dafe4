import itertools
import json
from math import nan

import numpy as np
import pytest

from plimsoll_policy.sizing import Size, replicas
from plimsoll_policy.sizing.margins import load_margins
from tests.policy.sizing.rig import DAY, GIB, HOUR, KEY, MONDAY, Learner, container, lowered, office, pod

FLAT = {"a": (0.2, 1.0), "b": (0.2, 1.0)}


def flat(step=900.0, days=9, **rest):
    return Learner(step, **rest).recall(days, lambda time: 0.2).run(2 * step, FLAT)


def test_nothing_is_lowered_before_a_whole_day():
    learner = Learner().run(DAY - HOUR, FLAT)
    assert learner.sizes(pod("a"), pod("b"))[0] == Size(2, 4 * GIB)
    assert 0.2 < learner.run(HOUR + 900, FLAT).sizes(pod("a"), pod("b"))[0].cpu < 0.3


def test_time_not_ready_teaches_no_cpu():
    learner = Learner().recall(2, lambda time: 2.0).run(HOUR, {"a": (2.0, 1.0)})
    before = learner.needs
    after = learner.run(6 * HOUR, {"a": (nan, 1.0)}).needs
    assert after.containers["app"].cpu >= 2
    assert after.observed_seconds == before.observed_seconds


def test_a_container_follows_its_own_use():
    learner = Learner().run(DAY + HOUR, {"a": (1.0, 1.0)})
    learner.run(2 * HOUR, {("b", "app"): (1.0, 1.0), ("b", "proxy"): (2.0, 1.0)})
    assert 1 < learner.needs.containers["app"].cpu < 1.4
    assert not learner.needs.containers["proxy"].learned


def test_a_head_and_its_workers_each_get_what_they_use():
    usage = {("h", "head"): (3.0, 1.0)} | {(f"w{n}", "worker"): (3.0, 1.0) for n in range(4)}
    found = Learner(learn_for=HOUR).run(2 * HOUR, usage).needs.containers
    assert 3 < found["head"].cpu == found["worker"].cpu < 4.5


def test_replicas_that_differ_are_sized_one_by_one():
    usage = {"a": (1.8, 1.0), "b": (0.05, 1.0), "c": (0.05, 1.0), "d": (0.05, 1.0)}
    learner = Learner().run(DAY + HOUR, usage)
    busy, *idle, new = learner.sizes(*map(pod, "abcd"), pod("", phase="new"))
    assert 1.8 < busy.cpu < 2.5
    assert all(0.05 < each.cpu < 0.1 for each in idle)
    assert new.cpu > 1.8  # it may be the busy one's replacement


def test_a_stateful_replica_keeps_its_own_sizes_across_pods():
    usage = {"db-0": (1.0, 3.0), "db-1": (0.2, 1.0)}
    learner = Learner(kind="stateful").run(DAY + HOUR, usage).run(HOUR / 2, {"db-0": (1.0, 3.0)})
    small, _ = learner.sizes(
        pod("db-1", container(written=Size(2, GIB)), phase="new"), pod("db-0"), kind="stateful"
    )
    assert small.cpu < 0.5
    assert GIB < small.memory < 1.2 * GIB


@pytest.mark.parametrize("step", [15, 300])
def test_a_spike_in_one_replica_raises_no_other(step):
    calm = {f"p{n}": (0.2, 1.0) for n in range(12)}
    learner = (
        Learner(step)
        .recall(9, lambda time: 0.2)
        .run(8 * step, calm)
        .run(step, calm | {"p0": (0.2, 10.0)})
        .run(8 * step, calm)
    )
    pods = [pod(name, container(written=Size(1, 16 * GIB), current=Size(0.3, 1.2 * GIB))) for name in calm]
    assert max(each.memory for each in learner.sizes(*pods)[1:]) < 1.2 * GIB


def test_a_brief_peak_of_every_replica_is_kept_within_what_was_written():
    learner = flat(15).run(120, FLAT).run(15, {"a": (0.2, 9.0), "b": (0.2, 9.0)}).run(600, {"c": (0.2, 1.0)})
    assert learner.sizes(pod("", phase="new"))[0].memory == 4 * GIB


@pytest.mark.parametrize("period", [DAY, 7 * DAY])
def test_a_recurring_memory_peak_is_covered_when_it_comes(period):
    learner = Learner().recall(
        14 - 1 / 24, lambda time: 0.2, lambda time: 7.5 if time % period < HOUR else 2.0
    )
    learner.run(900, {"a": (0.2, 2.0)})
    assert learner.sizes(pod("a", container(written=Size(1, 8 * GIB))))[0].memory > 7.5 * GIB


def test_a_peak_counts_for_eight_days_and_then_fades_in_steps():
    learner = Learner(6 * HOUR).run(DAY, {"a": (0.2, 7.5)})
    by_day = [learner.run(DAY, {"a": (0.2, 2.0)}).needs.containers["app"].memory / GIB for _ in range(14)]
    assert min(by_day[:8]) > 7.5
    assert min(np.divide(by_day[1:], by_day[:-1])) > 0.6
    assert by_day[-1] < 2.4


def test_flat_use_fills_a_node_only_to_under_the_hot_line():
    assert 0.7 < 0.2 / flat().needs.containers["app"].cpu <= 0.85
    assert 0.85 < GIB / flat().needs.containers["app"].memory <= 0.9


def test_a_pod_that_is_killed_before_it_is_ever_ready_is_raised_within_its_limit():
    learner = Learner()
    learner.advisor.ran_out_of_memory(KEY, "app", held=GIB, now=MONDAY)
    assert learner.advisor.review(MONDAY) == [KEY]
    small = pod(
        "a", container(written=Size(1, GIB / 8), limit=Size(0, 0.1875 * GIB)), ready=False, sized_at=MONDAY
    )
    assert learner.sizes(small)[0] == Size(1, 0.1875 * GIB)


def test_cpu_rises_before_a_monday_morning_and_falls_at_night():
    learner = Learner().recall(13.8, office)
    by_hour = [
        learner.run(HOUR, lambda time: {"a": (office(time), 1.0)}).needs.containers["app"].cpu
        for _ in range(26)
    ]
    assert min(by_hour[12:22]) > 2  # from ten minutes before the morning, until the evening
    assert by_hour[-1] < 0.5


@pytest.mark.parametrize("cores", [0.45, 0.7, 1.0, 1.4, 2.1, 6.0])
def test_a_step_in_use_is_believed_within_minutes(cores):
    stepped = flat(15).run(360, {"a": (cores, 1.0), "b": (cores, 1.0)})
    assert 0.95 * cores < stepped.needs.containers["app"].cpu < 1.7 * cores


def test_samples_every_15_and_every_300_seconds_decide_alike():
    noisy = 1 + 0.2 * np.random.default_rng(0).normal(size=(12, 20))
    found = []
    for step, series in (15, noisy.ravel()), (300, noisy.mean(1)):
        learner, samples = Learner(step).recall(3, lambda time: 1.0), iter(series)
        found.append(learner.run(HOUR, lambda time, samples=samples: {"a": (next(samples), 1.0)}).needs)
    assert found[0].containers["app"].cpu == pytest.approx(found[1].containers["app"].cpu, rel=0.1)
    assert found[0].observed_seconds == pytest.approx(found[1].observed_seconds, abs=300)


@pytest.mark.parametrize(
    ("used", "load", "suffers"), [(0.3, 1.0, True), (0.3, 0.8, False), (0.1, 1.0, False)]
)
def test_a_lowered_pod_at_its_request_on_a_saturated_node_gets_back_what_was_written(used, load, suffers):
    around = {"requests": (0.3, GIB), "written": (2, 4 * GIB), "node_load": (load, 0.5)}
    learner = flat(15).run(75, {"a": (used, 1.0), "b": (used, 1.0)}, **around)
    assert (learner.sizes(lowered("a"), lowered("b"))[0].cpu == 2) == suffers


def test_a_workload_that_suffers_again_is_held_for_longer():
    learner, holds = flat(), []
    for _ in range(3):
        learner.advisor.suffered(KEY, "cpu", "pressure", learner.now)
        assert learner.advisor.review(learner.now) == [KEY]
        holds.append(learner.needs.suffering[0].until - learner.now)
        learner.now += holds[-1] + 60
    assert holds == [3 * HOUR, 6 * HOUR, 12 * HOUR]


def test_a_job_is_learned_from_two_runs_a_day_apart():
    learner = Learner(300, kind="job").run(900, {"run-1": (1.0, 1.0)})
    learner.now += DAY
    assert learner.needs.state == "learning"
    assert learner.run(900, {"run-2": (1.0, 1.0)}).needs.state == "ready"


def test_what_was_learned_survives_a_restart():
    learner = Learner(kind="stateful").run(DAY + HOUR, {"db-0": (1.0, 3.0), "db-1": (0.2, 1.0)})
    learner.advisor.ran_out_of_memory(KEY, "app", held=4 * GIB, now=learner.now)
    learner.advisor.review(learner.now)
    again = Learner().advisor
    again.restore(KEY, json.loads(json.dumps(learner.advisor.export(KEY))))
    before, after = learner.needs, again.needs(KEY)
    assert (after.containers, after.replicas, after.suffering) == (
        before.containers,
        before.replicas,
        before.suffering,
    )
    assert after.state == "stale"
    np.testing.assert_array_equal(
        *(each.week(KEY, learner.now)["app"].cpu for each in (again, learner.advisor))
    )


@pytest.mark.parametrize("after", range(1, 5))
def test_a_workload_may_be_replaced_between_two_slices_of_its_review(after):
    learner = flat()
    busy = Learner().recall(9, lambda time: 1.5).run(1800, {"a": (1.5, 1.0), "b": (1.5, 1.0)})
    advisor, now = learner.advisor, learner.now + 1800
    slices = advisor.review_in_slices(now, [KEY])
    list(itertools.islice(slices, after))
    advisor.forget(KEY)
    advisor.restore(KEY, busy.advisor.export(KEY))
    list(slices)
    busy.advisor.review(now)
    assert learner.needs.containers == busy.needs.containers


def test_past_the_limit_a_new_replica_replaces_the_longest_unseen(monkeypatch):
    monkeypatch.setattr(replicas, "MAX_REPLICAS", 3)
    table = replicas.Replicas()
    rows = {name: table.claim(0, name) for name in "dbf"}
    table.sampled_at[list(rows.values())] = 10, 30, 20
    newer = {name: table.claim(0, name) for name in "ea"}
    assert table.of(0) == {"b": rows["b"], **newer}
    assert len(set(table.of(0).values())) == 3


def test_advice_from_the_first_format_is_a_floor_until_a_day_has_been_seen():
    stored = {
        "observed": 9 * DAY,
        "sampled_at": MONDAY,
        "cpu": 1.0,
        "peak": 2 * GIB,
        "killed": 0,
        "advised": [1.5, 2.1 * GIB],
    }
    learner = Learner()
    learner.advisor.restore(KEY, {"version": 1, "changedAt": 1.0, "containers": {"app": stored}})
    night = learner.run(6 * HOUR, FLAT).needs
    assert (night.state, night.containers["app"].cpu) == ("ready", 1.5)
    assert night.containers["app"].total_cpu == 0  # so nothing is cut under an HPA
    later = learner.run(DAY, FLAT).needs.containers["app"]
    assert later.cpu < 0.4
    assert later.memory > 2 * GIB


@pytest.mark.parametrize(
    "spoiled", [{}, {"version": 3}, {"version": 1}, {"version": 2, "changedAt": 0, "containers": {"app": {}}}]
)
def test_what_cannot_be_read_is_refused_and_changes_nothing(spoiled):
    advisor = Learner().advisor
    with pytest.raises(ValueError, match="cannot be read"):
        advisor.restore(KEY, spoiled)
    assert advisor.workloads() == []


def test_a_difference_seen_at_night_neither_multiplies_nor_cancels_the_morning():
    learner = Learner().recall(8 + 4 / 24, office, replicas=4)
    learner.run(3.5 * HOUR, {"a": (0.6, 1.0), "b": (0.1, 1.0), "c": (0.1, 1.0), "d": (0.1, 1.0)})
    assert all(1.9 < each.cpu < 3.6 for each in learner.sizes(*map(pod, "abcd"), pod("", phase="new")))


def test_a_restart_at_night_does_not_make_equal_replicas_differ():
    def usage(time):
        return {name: (office(time), 1.0) for name in ("db-0", "db-1")}

    before, after = Learner(kind="stateful").run(DAY + 3 * HOUR, usage), Learner(kind="stateful")
    after.advisor.restore(KEY, before.advisor.export(KEY))
    after.now = before.now
    assert after.run(2 * HOUR, usage).needs.replicas == {}


def test_a_stateful_replica_keeps_a_weekly_peak_that_it_did_not_see_itself():
    learner = Learner(HOUR, kind="stateful").recall(
        8, lambda time: 0.2, lambda time: 7.5 if 5 * DAY < time < 5.1 * DAY else 2.0
    )
    learner.run(DAY + 2 * HOUR, {"db-0": (0.2, 2.0), "db-1": (0.2, 2.0)})
    assert (
        learner.sizes(pod("db-0", container(written=Size(1, 8 * GIB))), kind="stateful")[0].memory > 7.5 * GIB
    )


def test_a_rollout_s_extra_pod_gives_a_lone_replica_no_way_back():
    learner = Learner().recall(7.9, office, replicas=1).run(900, {"a": (0.1, 1.0)})
    assert learner.sizes(pod("a"), pod("", phase="new"))[1].cpu == 2


def test_use_is_still_heard_after_the_clock_steps_back():
    learner = flat(15)
    learner.now -= HOUR
    assert learner.run(300, {"a": (2.0, 1.0), "b": (2.0, 1.0)}).needs.containers["app"].cpu > 1.5


def test_containers_past_the_limit_are_left_out_and_disturb_no_other():
    usage = {("a", f"c{n}"): (0.1 if n else 3.0, 1.0) for n in range(40)}
    found = Learner(learn_for=HOUR).run(2 * HOUR, usage).needs.containers
    assert len(found) == 32
    assert [name for name, need in found.items() if need.cpu > 1] == ["c0"]


def test_a_short_restart_does_not_make_two_replicas_look_like_one():
    before, after = Learner(15, learn_for=20).run(45, FLAT), Learner(15, learn_for=20)
    after.advisor.restore(KEY, before.advisor.export(KEY))
    after.now = before.now + 150
    assert after.run(15, FLAT).needs.replicated


def test_the_shipped_margins_rise_before_a_morning_and_follow_a_step():
    learner = Learner(300).recall(8.25, office)  # until six on a Tuesday
    learner.advisor.margins = load_margins()

    def cores_after(seconds, used):
        return learner.run(seconds, {"a": (used, 1.0), "b": (used, 1.0)}).needs.containers["app"].cpu

    assert cores_after(1.5 * HOUR, 0.1) > 0.85 * 2
    assert cores_after(HOUR, 2.0) > 2
    assert cores_after(300, 5.0) > 5
