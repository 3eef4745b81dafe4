from datetime import UTC, datetime

from plimsoll_operator.liveness import Liveness

START = 1_800_000_000


def seen(liveness, *, renewed, at, holder="a"):
    renewal = datetime.fromtimestamp(START + renewed, UTC).isoformat()
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewal}
    liveness.observe({"spec": spec}, now=at, wall_time=START + at)
    return liveness


def test_a_scheduler_that_was_never_seen_is_not_alive():
    assert not Liveness().alive(0)


def test_a_lease_left_behind_does_not_count():
    assert not seen(Liveness(), renewed=-60, at=0).alive(0)


def test_a_killed_leader_is_dead_after_its_lease_however_often_that_is_read():
    liveness = Liveness()
    for second in range(15):
        assert seen(liveness, renewed=0, at=second).alive(second)
    assert not seen(liveness, renewed=0, at=15).alive(15)


def test_a_slow_clock_does_no_harm_once_a_renewal_is_seen():
    liveness = seen(Liveness(), renewed=-3600, at=0)
    assert seen(liveness, renewed=-3598, at=2).alive(16)


def test_a_fast_clock_does_not_keep_a_dead_scheduler_alive():
    assert not seen(Liveness(), renewed=3600, at=0).alive(15)


def test_a_released_lease_leaves_time_for_the_standby_and_no_more():
    liveness = seen(seen(Liveness(), renewed=0, at=0), renewed=1, at=1, holder="")
    assert liveness.alive(6)
    assert not liveness.alive(8)
    assert seen(liveness, renewed=9, at=9, holder="b").alive(9)
