import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_policy.sizing import (
    ContainerTerms,
    Hpa,
    Reason,
    Size,
    Target,
    Terms,
    Urgency,
    Workload,
    lasting_sizes,
)
from tests.policy.sizing.rig import GIB, KEY, NOW, constraints, container, need, needs, planned, pod

ONE_CORE = Size(1.0, 4 * GIB)
CPU = Target(resource="cpu", utilisation=0.6)


def hpa(*targets, wanted=4):
    return (Hpa(targets=targets or (CPU,), min_replicas=4, max_replicas=20, wanted_replicas=wanted),)


def replicas(count=4, cpu=1.0, **rest):
    return [pod(f"p{n}", container(written=ONE_CORE, current=Size(cpu, GIB)), **rest) for n in range(count)]


@pytest.mark.parametrize(("total", "cpu"), [(0.5, 0.334), (1.2, 0.5), (2.2, 1.0)])
def test_cpu_falls_as_far_as_leaves_the_hpa_at_rest(total, cpu):
    found = planned(replicas(), needs(need(cpu=0.13, total_cpu=total)), hpas=hpa())
    assert (found.pods[0].sizes["app"].cpu, found.reasons) == (cpu, (Reason.HPA,))


@pytest.mark.parametrize(("count", "wanted"), [(5, 5), (4, 6), (5, 0)])
def test_the_cut_is_given_back_when_replicas_leave_the_minimum(count, wanted):
    found = planned(replicas(count, 0.4), needs(need(cpu=0.13, total_cpu=0.5)), hpas=hpa(wanted=wanted)).pods[
        0
    ]
    assert (found.sizes["app"].cpu, found.urgency) == (1.0, Urgency.RESTORE)


def test_memory_that_an_hpa_scales_on_stays_as_written():
    both = hpa(CPU, Target(resource="memory", utilisation=0.8))
    assert planned(replicas(), needs(need(cpu=0.13, total_cpu=1.2)), hpas=both).pods[0].sizes["app"] == Size(
        0.5, 4 * GIB
    )


def test_sidecars_count_unless_the_metric_names_a_container():
    pods = [
        pod(f"p{n}", container(written=ONE_CORE), container("proxy", ONE_CORE, sidecar=True))
        for n in range(4)
    ]
    known = needs(containers={"app": need(cpu=0.13, total_cpu=1.2), "proxy": need(cpu=0.13, total_cpu=1.2)})
    pooled = planned(pods, known, hpas=hpa()).pods[0].sizes
    named = (
        planned(pods, known, hpas=hpa(Target(resource="cpu", utilisation=0.6, container="app"))).pods[0].sizes
    )
    assert (pooled["app"].cpu, pooled["proxy"].cpu) == (0.5, 0.5)
    assert (named["app"].cpu, named["proxy"].cpu) == (0.5, 0.13)


def test_a_manifest_keeps_the_request_that_its_hpa_divides_by():
    workload = Workload(key=KEY, needs=needs(need(cpu=0.13, total_cpu=0.5)), hpas=hpa())
    assert lasting_sizes(workload, replicas()[0].shape, constraints(), NOW).advised["app"].cpu == 1.0


@given(
    cores=st.floats(0.01, 8),
    total=st.floats(0, 30),
    held=st.sampled_from([0.4, 1.0, 3.0]),
    count=st.integers(1, 8),
    ready=st.booleans(),
    state=st.sampled_from(["ready", "stale", "learning"]),
    floor=st.sampled_from([0, 0.7, 5]),
)
def test_the_hpa_never_wants_fewer_replicas_and_a_cut_never_more(
    cores, total, held, count, ready, state, floor
):
    known = needs(need(cpu=cores, total_cpu=total), state=state)
    terms = (Terms(containers={"*": ContainerTerms(least=Size(floor, 0))}),)
    found = planned(replicas(count, held, ready=ready), known, hpas=hpa(wanted=count), terms=terms).pods[0]
    cpu = found.sizes["app"].cpu
    assert cpu <= 1.0
    assert cpu == 1.0 or (count <= 4 and total / (4 * cpu) <= 0.6 + 1e-6)
    assert held <= 1.0 or found.urgency is not None


def test_a_rollout_s_extra_pod_is_no_scale_out():
    assert planned(replicas(5, 0.5), needs(need(cpu=0.13, total_cpu=1.2)), hpas=hpa()).pods[0].urgency is None


@pytest.mark.parametrize(("wanted", "used", "cpu"), [(8, 0.5, 0.72), (20, 0.5, 1.5), (8, 1.0, 1.2)])
def test_a_peak_is_left_to_an_hpa_on_a_value_while_it_can_add_replicas_and_does(wanted, used, cpu):
    by_value = Hpa(targets=(), min_replicas=4, max_replicas=20, wanted_replicas=wanted, cores_a_pod=0.6)
    found = planned(replicas(wanted), needs(need(cpu=1.5, used=Size(used, GIB))), hpas=(by_value,))
    assert found.pods[0].sizes["app"].cpu == cpu
