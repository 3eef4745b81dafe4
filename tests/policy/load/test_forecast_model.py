from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.load.forecast_model import AHEAD, LEVELS, load_forecast, save_forecast
from plimsoll_policy.load.history import DAY, HOUR, WINDOW, History
from plimsoll_policy.models.files import ModelError
from tests.policy.placement.rig import FROZEN

ROW, HIGH = np.array([0]), LEVELS.index(0.9)
TIME = WINDOW * np.arange(14 * 288)
NOISE = np.random.default_rng(0).lognormal(0, 0.08, len(TIME))
both = pytest.mark.parametrize("forecast", [FROZEN, load_forecast()], ids=["frozen", "shipped"])


def history_of(series, now):
    history, past = History(reserved=2), now > TIME
    history.merge(0, series[past], WINDOW, TIME[past] + WINDOW)
    return history, ROW, now


def office():
    """Day 0 is a Thursday."""
    day, hour = np.divmod(TIME / HOUR, 24)
    return NOISE * np.where((hour >= 8) & (hour < 18) & ((day + 3) % 7 < 5), 1, 0.1)


def peaks_of(forecast, *arguments):
    return forecast.usual_and_peaks(*arguments)[1]


@both
@pytest.mark.parametrize("day", [1, 4, 11], ids=["first Friday", "first Monday", "second Monday"])
def test_a_morning_is_foreseen_in_the_night(forecast, day):
    peaks = peaks_of(forecast, *history_of(office(), day * DAY + 4 * HOUR))[0, :, HIGH]
    assert peaks[AHEAD <= 3 * HOUR].max() < 0.3
    assert 1 < peaks[AHEAD <= 5 * HOUR].max() < 2


@both
def test_the_second_saturday_is_expected_to_be_quieter_than_a_monday(forecast):
    saturday, monday = (
        forecast.mean_and_variance(*history_of(office(), day * DAY + 4 * HOUR))[0].max() for day in (9, 11)
    )
    assert saturday < monday / 2


@both
@pytest.mark.parametrize("hours_before", [1, 2.5, 4, 6.2, 9, 15, 22])
def test_no_nightly_peak_hides_between_two_horizons(forecast, hours_before):
    series = NOISE * np.where((TIME - 2 * HOUR) % DAY < 1200, 3, 1)
    peaks = peaks_of(forecast, *history_of(series, 6 * DAY + WINDOW * round(24 - 12 * hours_before)))
    assert peaks[0, : np.searchsorted(AHEAD, hours_before * HOUR + 1200) + 1, HIGH].max() > 2.7


@both
def test_a_step_is_believed_within_five_minutes(forecast):
    series = NOISE * np.where(TIME >= 9 * DAY, 3, 1)
    assert forecast.ranges(*history_of(series, 9 * DAY))[0, :, HIGH].max() < 1.4
    assert forecast.ranges(*history_of(series, 9 * DAY + WINDOW))[0, :, HIGH].min() > 2.6


@both
def test_twenty_seconds_give_a_wide_range_around_what_was_seen_and_nothing_gives_nan(forecast):
    history = History(reserved=4)
    history.add(ROW, [2], 20, DAY + 290)
    seen, unseen = peaks_of(forecast, history, np.array([0, 1]), DAY + 305)
    assert seen[0, 0] == pytest.approx(2, rel=0.1)
    assert 3 < seen[-1, -1] < 15
    assert np.isnan(unseen).all()


@both
def test_a_job_is_expected_to_use_what_it_did_while_it_ran(forecast):
    series = np.where(TIME % DAY < 1800, 4 * NOISE, np.nan)
    mean, _ = forecast.mean_and_variance(*history_of(series, 5 * DAY - 600))
    assert mean[0, 1] == pytest.approx(4, rel=0.15)


def test_a_forecast_scales_with_its_series():
    small, large = (peaks_of(FROZEN, *history_of(size * office(), 9.4 * DAY)) for size in (1 / 64, 512))
    np.testing.assert_allclose(large, small * 2**15, rtol=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_any_history_gives_ordered_finite_levels_that_stay_near_it(seed):
    rng = np.random.default_rng(seed)
    series = rng.choice([0, 1e-7, 1, 6e4]) * rng.random(len(TIME)) ** rng.choice([0, 1, 50])
    series[1:][rng.random(len(TIME) - 1) < rng.choice([0, 0.5, 0.999])] = np.nan
    peaks = peaks_of(FROZEN, *history_of(series, (7 * DAY) ** rng.random() + WINDOW))
    assert (np.diff(peaks, prepend=0) >= 0).all()
    assert peaks.max() <= 20 * np.nanmax(series) + 1e-6


def test_a_model_whose_tensors_do_not_fit_is_refused(tmp_path):
    save_forecast(tmp_path / "model", replace(FROZEN, tensors=FROZEN.tensors | {"whole": np.zeros(3)}))
    with pytest.raises(ModelError, match="do not fit together"):
        load_forecast(tmp_path / "model")
