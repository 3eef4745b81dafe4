from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.sizing.margins import load_margins
from plimsoll_policy.sizing.recommend import steady_cores
from tests.policy.sizing.rig import MARGINS


def advice(*, held, soon, later, used, day_peak, margins=MARGINS):
    """For one container whose forecast has no spread."""
    held, used, day_peak = np.array([[held], [used], [day_peak]], float)
    coming = np.array([[[soon, 0, 0], [later, 0, 0]]], float)
    return steady_cores(
        held,
        coming,
        present=used,
        least=used,
        day_peak=day_peak,
        pod_peak=day_peak,
        margins=margins,
        hot=0.85,
    ).item()


@pytest.mark.parametrize(("cores", "is_cut"), [(4, True), (0.25, False)])
def test_the_same_lull_is_worth_a_cut_only_in_a_large_pod(cores, is_cut):
    lull = cores / 2
    assert (advice(held=cores, soon=lull, later=lull, used=lull, day_peak=cores) < cores) == is_cut


def test_a_small_pod_is_cut_once_a_whole_day_has_been_quiet():
    assert advice(held=0.25, soon=0.125, later=0.125, used=0.125, day_peak=0.125) == 0.15


@pytest.mark.parametrize(("cores", "covered"), [(0.25, 1), (4, 0.25)])
def test_new_advice_covers_more_of_a_later_rise_in_a_small_pod(cores, covered):
    margins = replace(MARGINS, later=0.5)
    found = advice(held=0, soon=0, later=cores, used=0, day_peak=cores, margins=margins)
    assert found == pytest.approx(covered * cores, abs=0.005)


@pytest.mark.parametrize("shipped", [False, True])
def test_advice_is_never_under_sustained_use(shipped):
    rng, margins = np.random.default_rng(0), load_margins() if shipped else MARGINS
    for held, soon, later, used, day_peak in rng.lognormal(-1, 2, (300, 5)):
        assert (
            advice(held=held, soon=soon, later=later, used=used, day_peak=day_peak, margins=margins) >= used
        )
