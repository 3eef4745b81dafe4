from itertools import pairwise

from plimsoll_operator.quota.apply.brakes import Brakes
from plimsoll_operator.quota.plan.drafts import Write


def write(cpu="5"):
    return Write(
        namespace="a",
        name="compute",
        replaces=None,
        hard={"cpu": cpu},
        notes={},
        generation=1,
        restores=False,
    )


def test_a_write_that_keeps_being_undone_is_spaced_out_up_to_ten_minutes():
    brakes, landings = Brakes(), []
    for now in range(3000):
        if not brakes.contest(write(), now):
            brakes.landed(write(), now)
            landings.append(now)

    gaps = [later - earlier for earlier, later in pairwise(landings)]
    assert gaps == [1, 1, 5, 10, 20, 40, 80, 160, 320, 600, 600, 600]


def test_a_different_write_is_never_held_back():
    brakes = Brakes()
    for now in range(5):
        brakes.landed(write(), now)

    assert (brakes.contest(write(), 5).reason, brakes.contest(write("6"), 5)) == ("OtherWriter", None)


def test_a_second_failure_pauses_the_quota_until_the_wait_is_over_or_a_write_lands():
    brakes = Brakes()
    brakes.failed(write(), OSError("denied"), 0)
    assert not brakes.paused(0)

    brakes.failed(write(), OSError("denied"), 1)

    assert "denied" in brakes.paused(2)["a"]["compute"].message
    assert not brakes.paused(6)
    brakes.landed(write(), 2)
    assert not brakes.paused(2)
