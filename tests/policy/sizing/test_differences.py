import pytest

from tests.policy.sizing.rig import HOUR, KEY, Learner


def test_reviews_between_two_samples_do_not_slow_the_comparison_of_replicas():
    ratios = []
    for between in [], [48, 54]:  # the extender reviews a small cluster every second
        learner = Learner(60, kind="stateful", learn_for=HOUR)
        for minute in range(100):
            learner.run(60, {"db-0": (1.0, 1.0), "db-1": (0.05 if minute < 20 else 1.0, 1.0)})
            for seconds in between:
                learner.advisor.review(learner.now + seconds)
        rows = learner.advisor._replicas.of(learner.advisor._containers.of[KEY]["app"])
        own, others = learner.advisor._replicas.compared[rows["db-1"]]
        ratios.append(own / others)
    assert ratios[1] == pytest.approx(ratios[0], rel=0.02)
