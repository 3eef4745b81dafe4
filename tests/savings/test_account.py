import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_kube.savings.accounts import outlook_of
from plimsoll_kube.sizing.profiles import Profile
from plimsoll_policy.savings.account import summed
from plimsoll_policy.savings.causes import step_for
from plimsoll_policy.savings.prices import GIB, Prices, parse_price
from plimsoll_policy.savings.summary import by_cause, by_namespace, entry_of
from plimsoll_policy.sizing import Reason, Size
from tests.savings.samples import NEEDED, container, entry

ALL_OF_IT = Size(7, 3 * GIB)  # four pods, from 2 cores and 1Gi to 250m and 256Mi


def test_a_saving_is_ready_before_the_label_and_saved_after_the_resize():
    before, after = entry(reasons=["NotLabelled"]).account, entry(container(current=NEEDED)).account
    assert (before.saved, before.ready, before.held) == (Size(), ALL_OF_IT, {})
    assert (after.saved, after.ready, after.requested) == (ALL_OF_IT, Size(), Size(1, GIB))


@pytest.mark.parametrize("reason", ["Learning", "Paused", "Refused", "AsWritten"])
def test_what_waits_for_more_than_a_label_is_held_back(reason):
    account = entry(reasons=["NotLabelled", reason]).account
    assert (account.ready, account.held) == (Size(), {reason: ALL_OF_IT})


def test_each_resource_is_held_back_by_its_own_cause():
    account = entry(container(kept={"cpu": "HPA", "memory": "MemoryAtLimit"})).account
    assert account.held == {"HPA": Size(7, 0), "MemoryAtLimit": Size(0, 3 * GIB)}


@pytest.mark.parametrize("kept", [None, {"cpu": "InitContainer"}, {"cpu": "LimitRange"}])
def test_room_that_an_init_container_holds_is_not_a_saving(kept):
    init = {"name": "migrate", "written": {"cpu": "2"}}
    account = entry(container(kept=kept), initContainers=[init]).account
    assert (account.ready.cpu, account.held) == (0, {"InitContainer": Size(7, 0)})


def test_a_limit_range_holds_only_what_lies_under_its_minimum():
    floored = container(planned=NEEDED | {"cpu": "1"}, reasons={"cpu": "LimitRange"})
    account = entry(floored).account
    assert (account.ready.cpu, account.held) == (4, {"LimitRange": Size(3, 0)})


def test_a_request_that_is_too_small_holds_nothing_back():
    short = container(
        written={"cpu": "100m", "memory": "64Mi"}, kept={"cpu": "Guaranteed", "memory": "Guaranteed"}
    )
    assert entry(short).account.held == {}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(250, 4000), st.sampled_from([None, "HPA", "Policy"])), min_size=1, max_size=3
    ),
    st.integers(1, 6000),
    st.sampled_from([[], ["NotLabelled"], ["Paused"]]),
)
def test_the_parts_add_up_to_what_was_written(containers, init, reasons):
    parts = [
        container(f"c{at}", written=NEEDED | {"cpu": f"{cpu}m"}, kept=cause and {"cpu": cause})
        for at, (cpu, cause) in enumerate(containers)
    ]
    account = entry(
        *parts, reasons=reasons, initContainers=[{"name": "i", "written": {"cpu": f"{init}m"}}]
    ).account
    needed = 4 * 0.25 * len(parts)
    assert summed([account.saved, account.waste]).cpu + needed == pytest.approx(account.written.cpu)


def test_the_largest_namespace_and_cause_come_first():
    entries = [
        entry(namespace="small", pods=1, reasons=["NotLabelled"]),
        entry(container(kept={"cpu": "HPA"}), namespace="large", pods=10),
    ]
    assert list(by_namespace(entries)) == ["large", "small"]
    assert [(each.reason, each.ready, each.size.cpu) for each in by_cause(entries)] == [
        ("HPA", False, 17.5),
        ("NotLabelled", True, 1.75),
        (None, True, 0),
    ]
    assert by_cause(entries, Prices(gib=1))[0].reason is None


def test_every_obstacle_has_a_step():
    assert [reason for reason in Reason if reason.is_obstacle and not step_for(reason)] == []


def test_a_profile_of_the_last_release_claims_no_saving():
    stored = json.loads((Path(__file__).parents[1] / "extender/profile-v1alpha1.json").read_text())
    account = entry_of(outlook_of(msgspec.convert(stored, Profile))).account
    assert account.written.cpu > 0 and account.saved == account.ready == Size()


@pytest.mark.parametrize("text", ["0.035", ".035", " 0.035 ", "$0.035", "0,035", "0,035\xa0€", "3.5e-2"])
def test_a_price_is_read_as_it_is_typed(text):
    assert Prices(core=parse_price(text)).monthly(Size(2)) == pytest.approx(51.1)


@pytest.mark.parametrize(
    "text", ["", "-1", "nan", "inf", "1,234", "1,234.5", "1_0", "25/month", "1e10", "9" * 99]
)
def test_what_might_be_another_price_is_refused(text):
    with pytest.raises(ValueError, match="not a price for an hour"):
        parse_price(text)
