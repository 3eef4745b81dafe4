import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_policy.load.forecast import PRESENT, REQUEST, WIDTH
from plimsoll_policy.load.pods import as_carried
from plimsoll_policy.load.rows import Rows, blank
from plimsoll_policy.placement import Node, Placer, counts, node_loads
from tests.policy.placement.rig import FROZEN_MODEL, GIB, expected_cores, ledger_of, pod, run, sample_nodes


@pytest.mark.parametrize("order", list(itertools.permutations(["pod seen", "pod sampled", "node sampled"])))
def test_a_running_pod_counts_once_in_whatever_order_the_news_comes(order):
    ledger = ledger_of(1)
    events = {
        "pod seen": lambda: run(ledger, pod("a", cpu=8), "n0"),
        "pod sampled": lambda: ledger.pods_sampled(["a"], [[2, GIB]], 100, 15, 100),
        "node sampled": lambda: sample_nodes(ledger, [3], 100),
    }
    for event in order:
        events[event]()
    assert expected_cores(ledger) == pytest.approx([3])


def test_a_sample_taken_before_a_pod_ended_does_not_bring_its_load_back():
    ledger = ledger_of(1)
    run(ledger, pod("a"), "n0")
    ledger.pods_sampled(["a"], [[6, GIB]], 85, 15, 85)
    ledger.pod_gone("a", 105)
    ledger.nodes_sampled(["n0"], [[7, 4 * GIB]], 100, 15, 110)
    assert expected_cores(ledger) == pytest.approx([1])


def test_short_pods_that_came_and_went_since_a_sample_take_nothing_from_it():
    ledger = ledger_of(1)
    for number in range(8):
        run(ledger, pod(f"job{number}", cpu=2), "n0", now=101 + number)
        ledger.pod_gone(f"job{number}", 102 + number)
    ledger.nodes_sampled(["n0"], [[14, 4 * GIB]], 100, 15, 110)
    assert expected_cores(ledger) == pytest.approx([14])


def test_a_resize_keeps_what_the_pod_was_measured_to_use():
    ledger = ledger_of(1)
    run(ledger, pod("a", cpu=1), "n0")
    ledger.pods_sampled(["a"], [[7, GIB]], 100, 15, 100)
    sample_nodes(ledger, [8], 100)
    ledger.pod_bound(pod("a", cpu=4), "n0", 105)
    assert (expected_cores(ledger)[0], node_loads(ledger).requested[0, 0]) == pytest.approx((8, 4))


def test_a_cool_sample_of_a_node_removes_most_of_the_doubt_about_its_unmeasured_pods():
    ledger = ledger_of(1)
    for number in range(6):
        run(ledger, pod(f"p{number}", cpu=2), "n0")
    doubt = node_loads(ledger).spread[0, 0]
    sample_nodes(ledger, [1.2], 100)
    assert node_loads(ledger).spread[0, 0] == pytest.approx(doubt / 10, rel=0.01)


def test_a_pod_that_is_seen_before_its_node_counts_when_the_node_appears():
    ledger = ledger_of(0)
    run(ledger, pod("a", cpu=3), "late")
    ledger.node_seen(Node(name="late", zone="", cpu=8, memory=8 * GIB))
    assert expected_cores(ledger) == pytest.approx([3])


def test_a_resized_pod_replaces_its_old_request():
    ledger = ledger_of(1)
    run(ledger, pod("a", cpu=1), "n0")
    ledger.pod_bound(pod("a", cpu=4), "n0", 5)
    assert node_loads(ledger).requested[:, 0] == pytest.approx([4])


def test_a_sample_from_a_clock_that_runs_ahead_does_not_hide_later_ones():
    ledger = ledger_of(1)
    ledger.nodes_sampled(["n0"], [[9, GIB]], 10**6, 15, 100)
    sample_nodes(ledger, [2], 115)
    assert expected_cores(ledger) == pytest.approx([2])


def test_samples_give_the_same_load_in_one_batch_or_in_many():
    whole, pieces = ledger_of(3), ledger_of(3)
    uids, usage = [f"p{n}" for n in range(9)], [[n / 4, GIB] for n in range(9)]
    for ledger, size in (whole, 9), (pieces, 2):
        for number, uid in enumerate(uids):
            run(ledger, pod(uid, "web"), f"n{number % 3}")
        for start in range(0, 9, size):
            ledger.pods_sampled(uids[start : start + size], usage[start : start + size], 60, 15, 60)
    assert expected_cores(whole) == pytest.approx([2.25, 3, 3.75])
    assert expected_cores(pieces) == pytest.approx(expected_cores(whole))


def test_a_table_grows_past_its_reserve_and_hands_out_clean_rows():
    table = Rows(reserved=2)
    table.value = np.zeros(2)
    for number in range(5):
        row = table.add(f"k{number}")
        table.value[row] = number + 1
    table.remove("k1")
    assert table.value[table.find(["k0", "k4"])].tolist() == [1, 5]
    assert table.value[table.add("new")] == 0


NODES, PODS = st.sampled_from(["n0", "n1", "n2"]), st.integers(0, 5)
CORES = st.sampled_from([0, 0.01, 3, 50, -1, np.nan, np.inf, 9e18])
EVENTS = st.tuples(st.integers(0, 8), NODES, PODS, CORES, st.sampled_from([0, 1, 20, 400]))


@settings(max_examples=40)
@given(st.lists(EVENTS, max_size=40))
def test_any_events_leave_scores_finite_and_nothing_behind_once_all_is_gone(events):
    ledger, now = ledger_of(2), 1000.0
    for kind, node, number, cores, wait in events:
        now += wait
        request = cores if 0 <= cores < np.inf else 0
        one = pod(
            f"p{number}", f"w{number % 3}", request, revision="r" * (number % 3 == 1), finite=number % 3 == 2
        )
        call, *arguments = [
            (ledger.node_seen, Node(name=node, zone=str(number % 2), cpu=cores, memory=8 * GIB)),
            (ledger.node_gone, node),
            (ledger.pod_scored, one, node, now),
            (ledger.pod_bound, one, node, now),
            (ledger.pod_started, one.uid, now - 100),
            (ledger.pod_gone, one.uid, now),
            (ledger.pods_sampled, [one.uid] * 2, [[cores, GIB]] * 2, now, 15, now),
            (ledger.nodes_sampled, [node], [[cores, GIB]], now, 15, now),
            (ledger.expire, now),
        ][kind]
        call(*arguments)
        assert np.isfinite(
            Placer(ledger, FROZEN_MODEL).rank(pod("new", "w1"), ["n0", "n1", "n2"], now).scores
        ).all()
    for number in range(6):
        ledger.pod_gone(f"p{number}", now)
    ledger.expire(now + 1000)
    assert expected_cores(ledger) == pytest.approx(0, abs=1e-3)
    assert (counts(ledger)["pods"], counts(ledger)["reservations"], ledger.pods.by_workload) == (0, 0, {})


@pytest.mark.parametrize("work", ["sampling", "expiring"])
@pytest.mark.parametrize("after", range(1, 7))
def test_pods_may_come_and_go_between_two_slices(work, after):
    ledger, uids = ledger_of(2), [f"p{number}" for number in range(300)]
    for uid in uids:
        run(ledger, pod(uid, "old", cpu=0.01), "n0")
    slices = {
        "sampling": ledger.pods_sampled_in_slices(uids, [[0.02, GIB]] * len(uids), 1000, 15, 1000),
        "expiring": ledger.expire_in_slices(1000),
    }[work]
    list(itertools.islice(slices, after))
    for uid in uids:
        ledger.pod_gone(uid, 1000)
    ledger.pod_bound(pod("new", cpu=3), "n1", 1000)  # it takes the row of one that has gone
    list(slices)
    assert expected_cores(ledger) == pytest.approx([0, 3], abs=1e-4)


@given(st.floats(2**-100, 2**100, width=32) | st.just(0.0))
def test_a_footprint_of_any_size_is_carried_closely(value):
    carried = as_carried(np.full(WIDTH, value, np.float32))
    assert carried == pytest.approx(value, rel=0.002, abs=0)
    assert [*carried[PRESENT], *carried[REQUEST]] == [value] * 4


def test_newcomers_prepared_together_are_expected_as_each_is_alone():
    ledger = ledger_of(1)
    run(ledger, pod("web"), "n0")
    run(ledger, pod("sum", finite=True), "n0")
    ledger.pods_sampled(["web", "sum"], [[0.3, GIB], [2, GIB]], 100, 15, 100)
    queue = [pod("web"), pod("web", cpu=8), pod("sum", finite=True), pod("new"), pod("job", finite=True)]
    newcomers = ledger.pods.newcomers

    def expected():
        found = [newcomers.expect(each, 110) for each in queue]
        return [[*each.staying, *each.faded, each.startup] for each in found]

    alone = expected()
    newcomers.forget()
    newcomers.prepare(queue, 110)
    assert expected() == alone


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="it needs huge pages")
def test_a_reserved_column_takes_no_huge_pages():
    column = blank(2**20)
    areas = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text(), re.M | re.S)
    [flags] = (flags for start, end, flags in areas if int(start, 16) <= column.ctypes.data < int(end, 16))
    assert "nh" in flags.split()
