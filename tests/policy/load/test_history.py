import json

import numpy as np
import pytest

from plimsoll_policy.load.history import DAY, HOUR, HOURS, WINDOW, WINDOWS, History

START = 20_000 * DAY
ROW = np.array([0])


def fed(values, interval=WINDOW, start=START):
    history = History(reserved=4)
    for step, value in enumerate(values):
        history.add(ROW, [value], interval, start + (step + 1) * interval)
    return history


def contents(history, now):
    return np.hstack((history.windows(ROW, now), *history.hours(ROW, now)))[0]


def test_the_interval_of_samples_does_not_change_the_history():
    fine = np.random.default_rng(0).uniform(0, 4, (40, 20))
    now = START + 40 * WINDOW
    np.testing.assert_allclose(
        contents(fed(fine.ravel(), 15), now), contents(fed(fine.mean(1)), now), rtol=2e-3
    )


def test_it_keeps_eight_days_with_unseen_time_as_nan():
    rng = np.random.default_rng(1)
    values = rng.integers(1, 99, (9 * 24, 12)).astype(float)
    values[rng.random(values.shape) < 0.3] = values[100:130] = np.nan
    values[:100, 0] = values[130:, 0] = 1
    history, now = fed(values.ravel()), START + 9 * DAY
    means, peaks = history.hours(ROW, now)
    kept = np.ma.masked_invalid(values[-HOURS:])
    np.testing.assert_allclose(means[0], kept.mean(1).filled(np.nan), rtol=1e-3)
    np.testing.assert_allclose(peaks[0], kept.max(1).filled(np.nan), rtol=0.01)
    np.testing.assert_array_equal(history.windows(ROW, now)[0], values.ravel()[-WINDOWS:])
    np.testing.assert_array_equal(history.hours(ROW, now + 5 * HOUR)[1][0], [*peaks[0, 5:], *[np.nan] * 5])
    assert np.isnan(contents(history, now + 9 * DAY)).all()


@pytest.mark.parametrize(
    ("usual", "peak", "error"), [(3, 3, 0), (3, 3.25, 0.003), (1, 9, 0.01), (0, 7, 0.01), (0, 0, 0)]
)
def test_a_peak_is_kept_closely_however_far_it_is_from_the_mean(usual, peak, error):
    history = fed([usual] * 11 + [peak])
    assert history.hours(ROW, START + HOUR, 1)[1].item() == pytest.approx(peak, rel=error)


def test_a_past_peak_outlives_a_mean_that_missed_it():
    history = fed([0], start=START + 11 * WINDOW)
    history.restore(0, fed([6] * 11).export(0))
    assert history.hours(ROW, START + HOUR, 1)[1].item() == pytest.approx(6, rel=0.01)


def test_replicas_share_a_window_and_a_sample_is_cut_at_its_end():
    history = History(reserved=2)
    history.add(np.array([7, 7, 3]), [1, 3, -1], 60, START + 30)
    history.add(np.array([7]), [8], 30, START)
    read = history.windows(np.array([7, 3, -1, 10**6]), START + 30, 2)
    assert read[0].tolist() == [4, 2]
    assert np.isnan(read[1:]).all()


def test_a_cleared_row_starts_afresh():
    history = fed([5] * 30)
    history.clear(0)
    assert history.export(0) is None
    history.add(ROW, [1], 20, START + 30 * WINDOW)
    assert np.nanmax(contents(history, START + 30 * WINDOW)) == 1


def test_a_merged_series_reads_as_if_it_had_been_live():
    values = np.random.default_rng(2).integers(0, 50, 400).astype(float)
    merged = fed(values[-3:], start=START + 397 * WINDOW)
    merged.merge(0, values[:-2], WINDOW, START + WINDOW * np.arange(1, 399))
    now = START + 401 * WINDOW
    merged.add(ROW, [7], WINDOW, now)
    np.testing.assert_allclose(contents(merged, now), contents(fed([*values, 7]), now), rtol=1e-3)


def test_an_export_restores_whole():
    history, restored = fed(np.arange(100.0)), History(reserved=4)
    restored.restore(0, json.loads(json.dumps(history.export(0))))
    now = START + 102 * WINDOW
    np.testing.assert_array_equal(contents(restored, now), contents(history, now))


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 2},
        {"until": "x"},
        {"until": START + DAY},
        {"means": "AA=="},
        {"peaks": "ALw="},
        {"windows": 3},
    ],
)
def test_a_damaged_export_is_refused_and_changes_nothing(damage):
    history = History(reserved=4)
    with pytest.raises(ValueError, match="history"):
        history.restore(0, fed([1, 2]).export(0) | damage, now=START + HOUR)
    assert history.export(0) is None
