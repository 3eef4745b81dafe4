from plimsoll_policy.load import idle
from plimsoll_policy.load.idle import IdleWorkloads


def test_a_namespace_that_floods_loses_only_its_own():
    kept = IdleWorkloads()
    kept.add("shop/CronJob/report")
    forgotten = [kept.add(f"noisy/Named/{number}") for number in range(25_000)]
    assert forgotten == [None] * 2_000 + [f"noisy/Named/{number}" for number in range(23_000)]


def test_when_all_together_are_too_many_the_fullest_namespace_gives_way(monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 3)
    kept = IdleWorkloads()
    assert [kept.add(key) for key in ("a/1", "b/1", "b/2", "b/1", "c/1")] == [None] * 4 + ["b/2"]
    kept.discard("a/1")
    assert kept.add("d/1") is None
