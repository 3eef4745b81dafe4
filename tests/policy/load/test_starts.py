"""Start-up load, from the ledger's side and from the placer's."""

import numpy as np
import pytest

from plimsoll_policy.load import Pod
from plimsoll_policy.load.nodes import STARTING
from plimsoll_policy.placement import Placer
from tests.policy.placement.rig import FROZEN_MODEL, GIB, expected_cores, ledger_of, pod, run, sample_nodes


def replica(service, revision, number=0, limit=3.0):
    name = f"s{service}"
    return pod(f"{name}-{revision}-{number}", name, cpu=0.5, revision=f"{name}-{revision}", cpu_limit=limit)


def start(ledger, starter, node="n0", *, at, cores=3.0, ready_after=60, probe=True):
    """Runs a pod through its start, with a sample every 15 seconds."""
    ledger.pod_bound(starter, node, at)
    ledger.pod_started(starter.uid, at, ready=not probe)
    for age in range(15, ready_after + 61, 15):
        if age > ready_after:
            ledger.pod_ready(starter.uid, at + ready_after)
        used = cores if age <= ready_after else 0.2
        ledger.pods_sampled([starter.uid], [[used, GIB]], at + age, 15, at + age)


def expected_start(ledger, arrival):
    newcomer = ledger.pods.newcomers.expect(arrival, 5000)
    return newcomer.startup, newcomer.startup_seen


@pytest.mark.parametrize("policy", ["irl", "lpv"])
@pytest.mark.parametrize("goal", ["spread", "pack"])
@pytest.mark.parametrize("history", ["none", "steady use", "a start"])
@pytest.mark.parametrize("limit", [3.0, 0.0], ids=["limit", "no limit"])
def test_services_that_roll_out_together_heat_no_node_while_they_start(policy, goal, history, limit):
    ledger, loads = ledger_of(8), np.array([2.0, 2, 6, 6, 6, 6, 6, 6])
    names, old = list(ledger.nodes.row), [replica(s, "old", n, limit) for s in range(12) for n in range(2)]
    for index, running in enumerate(old):
        if history == "a start":
            start(ledger, running, names[index % 8], at=0)
        else:
            run(ledger, running, names[index % 8])
    if history != "none":
        ledger.pods_sampled([running.uid for running in old], [[0.2, GIB]] * 24, 1000, 15, 1000)
    sample_nodes(ledger, loads, 1000)

    placer = Placer(ledger, FROZEN_MODEL, policy, goal)
    for service in range(12):
        starter = replica(service, "new", limit=limit)
        node = placer.rank(starter, names, 1000).best
        ledger.pod_bound(starter, names[node], 1000)
        ledger.pod_started(starter.uid, 1000, ready=False)
        loads[node] += 3
    assert loads.max() <= 0.85 * 16


def test_start_up_load_is_learned_and_kept_out_of_the_usual_load():
    ledger = ledger_of(1)
    start(ledger, replica(0, "a"), at=0, cores=2.2)
    assert expected_start(ledger, replica(0, "b")) == (pytest.approx(2.0, abs=1e-3), True)
    assert expected_cores(ledger)[0] == pytest.approx(0.2)
    assert ledger.pods.profiles.peak[0, 0] == pytest.approx(0.2)


def test_it_is_learned_from_a_pod_without_a_readiness_probe():
    ledger = ledger_of(1)
    start(ledger, replica(0, "a"), at=0, cores=2.2, ready_after=30, probe=False)
    assert ledger.pods.profiles.startup[0] == pytest.approx(2.0)


def test_it_rises_at_once_and_falls_slowly():
    ledger, learned = ledger_of(1), []
    for number, cores in enumerate([1.2, 2.2, 0.2]):
        start(ledger, replica(0, "a", number), at=500 * number, cores=cores)
        learned.append(ledger.pods.profiles.startup[0])
    assert learned == pytest.approx([1, 2, 1.4])


def test_a_pod_that_was_found_running_teaches_nothing_about_starting():
    ledger = ledger_of(1)
    run(ledger, replica(0, "a"), "n0")
    ledger.pods_sampled(["s0-a-0"], [[0.2, GIB]], 4000, 15, 4000)
    assert expected_start(ledger, replica(0, "b")) == (pytest.approx(2.8, abs=0.01), False)


def test_a_job_has_no_start_up_load_and_its_first_samples_count():
    ledger, job = ledger_of(1), pod("job", finite=True)
    assert expected_start(ledger, job)[0] == 0
    ledger.pod_bound(job, "n0", 0)
    ledger.pod_started("job", 0, ready=False)
    ledger.pods_sampled(["job"], [[3, GIB]], 15, 15, 15)
    assert expected_cores(ledger)[0] == pytest.approx(3)


def test_a_start_that_the_samples_show_is_not_counted_twice():
    ledger = ledger_of(1)
    ledger.pod_bound(replica(0, "a"), "n0", 0)
    ledger.pod_started("s0-a-0", 0, ready=False)
    ledger.pods_sampled(["s0-a-0"], [[2, GIB]], 15, 15, 15)
    sample_nodes(ledger, [2], 15)
    assert expected_cores(ledger)[0] + ledger.nodes.table[0, STARTING] == pytest.approx(3)
    ledger.pods_sampled(["s0-a-0"], [[2, GIB]], 30, 15, 30)
    assert expected_cores(ledger)[0] + ledger.nodes.table[0, STARTING] == pytest.approx(3)


@pytest.mark.parametrize(
    "end",
    [
        lambda ledger: ledger.pod_ready("s0-a-0", 20),
        lambda ledger: ledger.pod_gone("s0-a-0", 20),
        lambda ledger: ledger.expire(601),
    ],
    ids=["ready", "gone", "never ready"],
)
def test_a_node_stops_carrying_start_up_load(end):
    ledger = ledger_of(1)
    ledger.pod_bound(replica(0, "a"), "n0", 0)
    ledger.expire(10)
    assert ledger.nodes.table[0, STARTING] == pytest.approx(2.5)
    end(ledger)
    assert ledger.nodes.table[0, STARTING] == 0


def test_a_resize_does_not_start_a_ready_pod_again():
    ledger = ledger_of(1)
    run(ledger, Pod(uid="a", workload="a", cpu_request=1), "n0")
    ledger.pod_bound(Pod(uid="a", workload="a", cpu_request=0.5), "n0", 5)
    assert ledger.nodes.table[0, STARTING] == 0
