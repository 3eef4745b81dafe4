from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from plimsoll_policy.sizing import Container, Size, resize_due, size_pod

MIB, GIB, HOUR = 2**20, 2**30, 3600
NODE = Size(16, 64 * GIB)


def sized(container, advised, **options):
    return size_pod([container], {"app": advised}, **{"largest_node": NODE, **options})["app"]


def due(current, wanted, after, **fields):
    container = Container("app", **{"written": Size(4, 8 * GIB), **fields}, current=current)
    return resize_due([container], {"app": wanted}, seconds_since_sized=after, learn_for=2 * HOUR)


def test_padded_requests_fall_and_short_ones_rise():
    assert sized(Container("app", Size(2, 100 * MIB)), Size(0.3, GIB)) == (0.3, GIB)


def test_stale_advice_raises_but_lowers_nothing():
    assert sized(Container("app", Size(2, 100 * MIB)), Size(0.3, GIB), may_lower=False) == (2, GIB)


def test_a_pod_raised_to_all_its_limits_stays_burstable():
    assert sized(Container("app", Size(0.5, GIB), Size(1, GIB)), Size(3, 3 * GIB)) == (0.999, GIB)


def test_a_pod_without_requests_is_sized_only_before_it_runs():
    assert sized(Container("app", Size()), Size(1, GIB)) == (1, GIB)
    assert sized(Container("app", Size(), current=Size()), Size(1, GIB)) == (0, 0)


def test_no_pod_is_raised_past_half_of_the_largest_node():
    assert sized(Container("app", Size(1, 40 * GIB)), Size(30, 90 * GIB)) == (8, 40 * GIB)


def test_nothing_is_raised_while_no_node_is_known():
    assert sized(Container("app", Size(1, GIB)), Size(2, GIB / 2), largest_node=Size()) == (1, GIB / 2)


def test_a_resource_that_an_hpa_took_over_goes_back_at_once():
    pinned = frozenset({"cpu"})
    container = Container("app", Size(1, GIB), current=Size(0.9, GIB / 2), pinned=pinned)
    assert sized(container, Size(0.9, GIB / 2)) == (1, GIB / 2)
    assert due(container.current, Size(1, GIB / 2), 0, pinned=pinned)


def test_a_fall_waits_an_hour_a_rise_ten_minutes_and_memory_not_at_all():
    now = Size(1, GIB)
    assert [due(now, Size(0.4, GIB), after) for after in (HOUR - 1, HOUR)] == [False, True]
    assert [due(now, Size(2, GIB), after) for after in (599, 600)] == [False, True]
    assert due(now, Size(1, 1.25 * GIB), 0)
    assert not due(now, Size(0.95, 1.02 * GIB), 100 * HOUR)


def test_a_small_padded_pod_is_worth_its_first_resize():
    written = Size(0.05, 64 * MIB)
    assert due(written, Size(0.02, 64 * MIB), HOUR, written=written)


cores = st.sampled_from([0, 0.005, 0.1, 0.5, 1, 3, 12])
memory = st.sampled_from([0, 16 * MIB, 200 * MIB, GIB, 40 * GIB])
sizes = st.builds(Size, cores, memory)


@st.composite
def pods(draw):
    containers, advice = [], {}
    for name in "abc"[: draw(st.integers(1, 3))]:
        written = draw(sizes)
        limit = Size(*(each and draw(st.sampled_from([0, each, 2 * each])) for each in written))
        least = Size(*(draw(st.sampled_from([0, each / 2, each])) for each in written))
        pinned = draw(st.frozensets(st.sampled_from(["cpu", "memory"])))
        containers.append(Container(name, written, limit, pinned=pinned, least=least))
        if draw(st.booleans()) or name == "a":
            advice[name] = draw(sizes)
    return containers, advice


def qos(containers, requests):
    if all(all(each.limit) and requests[each.name] == each.limit for each in containers):
        return "Guaranteed"
    return "Burstable" if any(map(any, requests.values())) else "BestEffort"


@given(pods(), st.booleans())
def test_any_advice_keeps_limits_bounds_pins_and_the_qos_class(pod, running):
    containers, advice = pod
    written = {each.name: each.written for each in containers}
    if running:
        containers = [replace(each, current=each.written) for each in containers]
    result = size_pod(containers, advice, largest_node=NODE)
    if qos(containers, written) == "Guaranteed":
        assert result == written
    if running or qos(containers, written) != "BestEffort":
        assert qos(containers, result) == qos(containers, written)
    for index, resource in enumerate(Size._fields):
        for each in containers:
            request = result[each.name][index]
            assert each.least[index] <= request <= (each.limit[index] or request)
            assert resource not in each.pinned or request == each.written[index]
        asked = sum(size[index] for size in written.values())
        assert sum(size[index] for size in result.values()) <= max(asked, NODE[index] / 2) + 1e-6


@given(pods())
def test_a_pod_sized_at_admission_needs_no_resize(pod):
    containers, advice = pod
    admitted = size_pod(containers, advice, largest_node=NODE)
    running = [replace(each, current=admitted[each.name]) for each in containers]
    wanted = size_pod(running, advice, largest_node=NODE)
    assert not resize_due(running, wanted, seconds_since_sized=1e9, learn_for=0)
