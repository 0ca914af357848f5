"""Lags, smoothing, live streams and episodes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import EmpiricalCovariance
from sklearn.linear_model import LinearRegression
from support import clean, filtered, rate, reloaded, sweep, with_gaps

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    StreamingPCA,
)

DYNAMIC = [{}, {"lags": 1}, {"smoothing": 0.2}, {"lags": 2, "smoothing": 0.2}]
MODELS = [None, MRPCA(3, half_life=400), RFPCA2(3), RobustCellwisePCA(3)]


def updated_row_by_row(size=8.0, memory=0.5, seed=0):
    """A history, and a run in which sensor 4 is off in rows 300 to 499."""
    X = filtered(clean(1800, seed), memory)
    X[1300:1500, 4] += size
    return X[:1000], X[1000:]


def test_t2_is_the_mahalanobis_distance_of_a_lagged_regression():
    history, new = updated_row_by_row()
    monitor = PCAMonitor(StreamingPCA(), lags=1).fit(history)
    lagged = LinearRegression().fit(history[:-1], history[1:])
    noise = EmpiricalCovariance().fit(history[1:] - lagged.predict(history[:-1]))
    # scikit-learn divides by n, and the monitor by n - 1.
    expected = noise.mahalanobis(new[1:] - lagged.predict(new[:-1])) * 998 / 999
    assert_allclose(monitor.statistics(new)[0], [np.nan, *expected], rtol=1e-3)
    assert (monitor.predict(new + 100)[:2] == [1, -1]).all()

    monitor.set_params(smoothing=0.2).fit(history)
    averages = monitor.statistics(new)[0][1:]
    capped = np.minimum(expected, 5 * monitor.t2_limit_)
    assert_allclose(averages[1:], 0.8 * averages[:-1] + 0.2 * capped[1:], rtol=1e-3)


@pytest.mark.parametrize("params", DYNAMIC)
@pytest.mark.parametrize("model", [None, StreamingPCA(10)])
def test_false_alarms_on_slow_signals(params, model):
    rates = []
    for seed in range(12):
        X = filtered(clean(3800, seed), 0.95)[200:]
        rates.append(rate(PCAMonitor(model, **params).fit(X[:600]).predict(X[600:])))
    assert np.mean(rates) < (0.02 if "lags" in params else 0.025)


@sweep("params", DYNAMIC)
@pytest.mark.parametrize("model", [*MODELS, RKFPCA2(3)])
def test_a_live_stream_keeps_its_rate(params, model):
    X = filtered(clean(4000), 0.8)
    monitor = PCAMonitor(model, **params).fit(X[:800])
    assert rate(monitor.partial_fit_predict(X[800:3900])) < 0.03
    assert rate(monitor.partial_fit_predict(X[3900:] + 40 * np.eye(10)[4])) > 0.75


@pytest.mark.parametrize("params", DYNAMIC)
@pytest.mark.parametrize("model", MODELS)
def test_a_step_is_one_episode(params, model):
    history, new = updated_row_by_row()
    monitor = PCAMonitor(model, **params, alpha=0.002).fit(history)
    (episode,) = [
        one for one in monitor.episodes(new) if one.end >= 300 and one.start < 500
    ]
    assert (episode.start, episode.blame[0], episode.is_open) == (300, 4, False)
    assert 499 <= episode.end < 520
    highest = -monitor.score_samples(new)[300 : episode.end + 1].min()
    assert episode.peak >= highest if "smoothing" in params else episode.peak == highest
    assert sorted(episode.blame) == list(range(10))
    parts = monitor.contributions(new)
    assert_allclose(np.sum(parts, axis=2), monitor.statistics(new), atol=1e-9)


@pytest.mark.parametrize("params", DYNAMIC)
@pytest.mark.parametrize("learn", [True, False])
def test_chunks_and_restarts_change_nothing(params, learn):
    history, new = updated_row_by_row()
    new = np.where(np.arange(10) == 4, new[:450], with_gaps(new[:450], "outages"))
    whole = PCAMonitor(MRPCA(3, half_life=400), **params, missing="impute").fit(history)
    single, options = reloaded(whole), {"return_statistics": True, "learn": learn}
    expected, rows = whole.partial_fit_predict(new, **options)[1], []
    for position, row in enumerate(new[:, None]):
        rows.append(np.ravel([*single.partial_fit_predict(row, **options)[1].values()]))
        single = reloaded(single) if position % 70 == 0 else single
    assert_allclose(np.transpose(rows), [*expected.values()])
    assert single.episode_ == {
        **whole.episode_,
        "peak": pytest.approx(whole.episode_.peak),
    }


def plain_episodes(alarms, on_delay, off_delay):
    found, streak, quiet, is_open = [], 0, 0, False
    for position, alarm in enumerate(alarms):
        streak, quiet = (streak + 1, 0) if alarm else (0, quiet + 1)
        if not is_open and streak >= on_delay:
            found.append([position - streak + 1, position])
        is_open = (is_open or streak >= on_delay) and quiet < off_delay
        if is_open and alarm:
            found[-1][1] = position
    return found, is_open


@pytest.mark.parametrize("seed", range(20))
def test_episodes_follow_the_two_delays(seed):
    random = np.random.default_rng(seed)
    on_delay, off_delay = random.integers(1, 5, 2)
    alarms, X = random.random(120) < 0.5, clean(300)
    monitor = PCAMonitor(on_delay=on_delay, off_delay=off_delay).fit(X)
    new = X.mean(axis=0) + 50 * alarms[:, None] * np.eye(10)[2]
    expected, is_open = plain_episodes(alarms, on_delay, off_delay)
    episodes = monitor.episodes(new)
    assert [[one.start, one.end] for one in episodes] == expected
    assert episodes[-1].is_open == is_open
    new += 1e-3 * random.normal(size=new.shape)
    for stop in range(3, 121, 3):
        monitor.partial_fit_predict(new[stop - 3 : stop], learn=False)
        (expected, is_open), live = (
            plain_episodes(alarms[:stop], on_delay, off_delay),
            monitor.episode_,
        )
        assert (live and [live.start, live.end]) == (expected[-1] if is_open else None)


def test_a_frame_gives_labels():
    index = pd.date_range("2026-03-01", periods=800, freq="min", tz="Asia/Seoul")
    history, new = (
        pd.DataFrame(part).add_prefix("tag ") for part in updated_row_by_row()
    )
    new.index = index
    monitor = PCAMonitor(lags=1, alpha=0.002).fit(history)
    (episode,) = monitor.episodes(new[:400])
    assert (episode.start, episode.end, episode.blame[0]) == (
        index[300],
        index[399],
        "tag 4",
    )
    assert monitor.contributions(new)[0].columns.equals(new.columns)
    for start in range(0, 400, 7):
        monitor.partial_fit_predict(new[start : start + 7], learn=False)
    assert reloaded(monitor).episode_.start == index[300]


def test_without_learning_the_model_stands_still():
    history, new = updated_row_by_row()
    monitor = PCAMonitor(MRPCA(3, half_life=100), lags=1).fit(history)
    expected, before = monitor.statistics(new), pickle.dumps(monitor.estimator_)
    _, live = monitor.partial_fit_predict(
        new[:290], learn=False, return_statistics=True
    )
    assert_allclose(live.q[1:], expected[1][1:290])
    assert_array_equal(monitor.statistics(new), expected)
    assert pickle.dumps(monitor.estimator_) == before
    monitor.partial_fit_predict(new[:30])
    assert monitor.estimator_.n_samples_seen_ <= 999 + 10


def test_a_start_from_one_row():
    X, monitor = filtered(clean(3000), 0.8), PCAMonitor(lags=2, smoothing=0.5)
    first = monitor.partial_fit_predict(X[:1], return_statistics=True)
    assert (first[0], np.isnan(first[1].t2)) == (1, True)
    for row in X[1:700, None]:
        monitor.partial_fit_predict(row)
    assert rate(monitor.predict(X[700:])) < 0.03
    assert rate(monitor.predict(X[700:] + 30 * np.eye(10)[4])) > 0.95


@sweep("params", DYNAMIC)
@pytest.mark.parametrize("model", MODELS)
@sweep("kind", ["outages", "random"])
def test_gaps_in_the_history_and_in_live_rows(params, model, kind):
    X = filtered(clean(4000), 0.8)
    history, live = with_gaps(X[:1500], kind), with_gaps(X[1500:], kind, seed=1)
    monitor = PCAMonitor(model, **params, missing="impute").fit(history)
    assert rate(monitor.predict(X[1500:])) < 0.035
    assert rate(monitor.partial_fit_predict(live)) < 0.02
    faulty = live + 60 * np.eye(10)[4]
    faulty[:, 4], faulty[:, 7] = X[1500:, 4] + 60, np.nan
    assert rate(monitor.predict(faulty)) > 0.95
    assert not np.nansum(np.array(monitor.contributions(faulty))[:, np.isnan(faulty)])
    assert 7 not in monitor.episodes(faulty)[0].blame
    filled, gaps = monitor.impute(live), np.isnan(live)
    assert_array_equal(filled[~gaps], live[~gaps])
    assert np.std((filled - X[1500:])[gaps]) < 0.6 * X.std()


def test_a_robust_model_with_lags_ignores_faults_in_the_history():
    X, fault = filtered(clean(3000), 0.8), 15 * np.eye(10)[4]
    history = X[:1000].copy()
    history[300:400] += fault
    history[700, 2] = 1e6
    with pytest.warns(UserWarning, match="left out 1[01]%"):
        monitor = PCAMonitor(RFPCA2(3), lags=1, smoothing=0.2).fit(history)
    assert rate(monitor.predict(X[1000:])) < 0.03
    assert rate(monitor.predict(X[1000:] + fault)) > 0.95


def test_refusals(X):
    monitor = PCAMonitor(lags=2).fit(X)
    for method in (monitor.predict, monitor.statistics, monitor.episodes):
        with pytest.raises(ValueError, match="learn=False"):
            method(X[:2])
    for model, rows, cause in [
        (PCAMonitor(lags=2), X[:2], "more than 2 rows"),
        (PCAMonitor(lags=400), np.tile(X, (2, 1)), "the most is 2048"),
        (PCAMonitor(RKFPCA2(), missing="impute"), X, "needs complete rows"),
        (PCAMonitor(), with_gaps(X), 'missing="impute"'),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(rows)


@pytest.mark.parametrize("kind", ["outages", "random"])
@pytest.mark.parametrize("offset", [0, 1000])
def test_gaps_in_a_slow_history_do_not_lower_the_smoothed_limits(kind, offset):
    rates = []
    for seed in range(6):
        X = filtered(clean(6000, seed), 0.8) + offset
        monitor = PCAMonitor(smoothing=0.2, missing="impute")
        rates.append(rate(monitor.fit(with_gaps(X[:1500], kind)).predict(X[1500:])))
    assert 0.003 < np.mean(rates) < 0.015
