"""Limits that one stretch or one tag of a history cannot destroy in silence."""

import threading
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import clean, filtered, rate, reloaded

from sklearn_rpca import MRPCA, RFPCA2, PCAMonitor, StreamingPCA

SETTINGS = [{}, {"lags": 1}, {"lags": 1, "smoothing": 0.2}, {"estimator": MRPCA(3)}]
FAULT = 5 * np.eye(10)[4]


def slow(n_rows, seed=0):
    return filtered(clean(n_rows + 200, seed), 0.9)[200:]


@pytest.mark.parametrize("params", SETTINGS)
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("used", [(820, 855), (772, 802), (985, 1020), (5, 20)])
def test_a_rare_tag_costs_no_detection(params, noise, used, random):
    X, tag = slow(3000), noise * random.normal(size=(3000, 1))
    tag[slice(*used)] += 1
    faulty = X[2000:] + 2 * FAULT * (-1) ** np.arange(1000)[:, None]
    plain = PCAMonitor(**params).fit(X[:2000])
    tagged = reloaded(PCAMonitor(**params).fit(np.hstack([X, tag])[:2000]))
    expected = rate(plain.predict(faulty))
    assert expected > 0.8
    assert rate(tagged.predict(np.hstack([faulty, tag[2000:]]))) > expected - 0.05
    # It is a column like any other: a hundredth is no fault, and a large move is one.
    for shift, alarms in [(0, False), (0.01, False), (10, True)]:
        labels = tagged.predict(np.hstack([X, tag + shift])[2000:])
        assert rate(labels) > 0.99 if alarms else rate(labels) < 0.05


def test_a_sparse_count_is_watched_within_its_range(random):
    X = slow(6000)
    counts = random.lognormal(size=6000) * (random.random(6000) < 0.1)
    counts[5000:] = counts[:4000].max() / 2
    X = np.column_stack([X, counts])
    monitor = PCAMonitor(lags=1, smoothing=0.2).fit(X[:4000])
    assert rate(monitor.predict(X[4000:5000])) < 0.03
    assert rate(monitor.predict(X[5000:])) > 0.95


def test_the_floor_withstands_a_relation_that_slips_now_and_then(random):
    X = slow(4000)
    twin = X[:, 0] + 1e-5 * random.normal(size=4000)
    twin[300:360] += 0.02 * X[:, 0].std() * random.normal(size=60)
    X = np.column_stack([X, twin])
    monitor = PCAMonitor(lags=1, smoothing=0.2).fit(X[:2000])
    assert rate(monitor.predict(X[2000:])) < 0.02
    fault = np.append(FAULT, 0) * (-1) ** np.arange(2000)[:, None]
    assert rate(monitor.predict(X[2000:] + fault)) > 0.95


@pytest.mark.parametrize("params", [{}, {"lags": 1}, {"estimator": StreamingPCA()}])
def test_the_floor_hides_no_fault_in_precise_sensors(params, random):
    X = slow(3000)[:, :1] + 1e-4 * random.normal(size=(3000, 5))
    monitor = PCAMonitor(**params).fit(X[:2000])
    assert rate(monitor.predict(X[2000:])) < 0.04
    assert rate(monitor.predict(X[2000:] + 2e-3 * np.eye(5)[2])) > 0.99


@pytest.mark.parametrize("lags", [0, 1])
def test_a_block_that_lifts_a_limit_is_named(lags, random):
    hours = pd.date_range("2026-03-01", periods=2000, freq="h")
    frame = pd.DataFrame(clean(2000), hours).add_prefix("tag ")
    # One such stretch is left out of the fit. Four are an operating mode, and stay.
    for start in range(800, 1000, 60):
        frame.iloc[start : start + 6, 6] += 30
    with pytest.warns(UserWarning, match="Rows 2026-04-03.* to 2026-04-11.*'tag 6'"):
        monitor = PCAMonitor(StreamingPCA(3), lags=lags).fit(frame)
    blocks = reloaded(monitor).calibration_
    assert (blocks[0].start, blocks[-1].end) == (hours[lags], hours[-1])
    assert all(one.end < other.start for one, other in pairwise(blocks))
    worst = max(blocks, key=lambda block: block.q_limit)
    assert worst.start < hours[860] < worst.end
    assert worst.blame[0] == "tag 6"


def test_the_blocks_of_an_ordinary_history_agree():
    monitor = PCAMonitor(StreamingPCA(3)).fit(clean(5000))
    limits = [[block.t2_limit, block.q_limit] for block in monitor.calibration_]
    assert_allclose(np.divide(limits, [monitor.t2_limit_, monitor.q_limit_]), 1, 0.3)
    assert [block.start for block in monitor.calibration_] == [*range(0, 5000, 500)]


def test_a_robust_model_says_what_it_left_out():
    X = clean(1000)
    X[400:600] += 4 * FAULT
    with pytest.warns(UserWarning, match="left out 2.% of the history.*will alarm"):
        PCAMonitor(RFPCA2(3)).fit(X)


@pytest.mark.parametrize("flaw", ["freeze", "gaps"])
def test_a_stuck_sensor_is_found_after_a_flawed_history(flaw, random):
    X = clean(5500)
    column = X.std(axis=0).argmin()
    X[1000:4000, column] = X[:, column].mean()
    if flaw == "freeze":
        X[300:360, column] = X[300, column]
    else:
        X[random.random(5500) < 0.2, column] = np.nan
    monitor = PCAMonitor(MRPCA(3, half_life=100), missing="impute").fit(X[:1000])
    monitor.partial_fit_predict(X[1000:1040])
    assert monitor.stuck_ == [column]
    with pytest.warns(UserWarning, match="stuck") as caught:
        monitor.partial_fit_predict(X[1040:4000])
    assert len(caught) == 1
    assert rate(monitor.partial_fit_predict(X[4000:])) < 0.03


@pytest.mark.parametrize("lags", [0, 1])
def test_a_sensor_that_starts_late_is_watched(lags):
    X = clean(1600)
    X[:600, 3], X[1500:, 3] = np.nan, X[1500:, 3] + 1000
    labels = PCAMonitor(lags=lags, missing="impute").partial_fit_predict(X)
    assert rate(labels[600:1500]) < 0.03
    assert rate(labels[1500:]) == 1


def test_threads_leave_the_warning_filters_alone():
    before, seen = list(warnings.filters), []

    def job():
        for _ in range(5):
            PCAMonitor().fit(clean(300))
            seen.append(list(warnings.filters))

    threads = [threading.Thread(target=job) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [before] * 15
