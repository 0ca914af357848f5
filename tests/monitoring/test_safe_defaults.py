"""Slow faults, a dirty history and the blame, under the monitor's defaults."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from support import filtered, low_rank, messages, rate, reloaded, with_gaps

from sklearn_rpca import MRPCA, RFPCA2, PCAMonitor, RollingPCA, StreamingPCA
from sklearn_rpca.exceptions import DataWarning
from sklearn_rpca.plot import ContributionDisplay, ControlChartDisplay, ScoreDisplay


def left_out(monitor):
    return [run for block in monitor.calibration_ for run in block.left_out]


@pytest.mark.parametrize("params", [{}, {"smoothing": 0.2}, {"estimator": PCA(3)}])
def test_a_slow_ramp_is_not_learnt(params, random):
    X = low_rank(6000, 10, random)
    X[1000:, 4] += np.linspace(0, 10, 5000) * X[:, 4].std()
    monitor = PCAMonitor(**params).fit(X[:1000])
    assert rate(monitor.partial_fit_predict(X[1000:])[-1000:]) > 0.99


@pytest.mark.parametrize(
    ("start", "learns"),
    [
        (lambda X: PCAMonitor().fit(X), False),
        (lambda X: PCAMonitor().fit(X).partial_fit(X), False),
        (lambda X: PCAMonitor().fit(X).accept_new_normal(X=X), False),
        (lambda X: PCAMonitor(MRPCA(2, half_life=500)).fit(X), True),
        (lambda X: PCAMonitor(RollingPCA(StreamingPCA(2))).fit(X), True),
        (lambda X: PCAMonitor().partial_fit(X), True),
        (lambda X: PCAMonitor().partial_fit(X).accept_new_normal(X=X), True),
    ],
)
def test_who_learns_by_default(start, learns, X):
    for learn, expected in (None, learns), (True, True), (False, False):
        monitor = reloaded(start(X))
        before = monitor.estimator_.n_samples_seen_
        monitor.partial_fit_predict(X, learn=learn)
        assert (monitor.estimator_.n_samples_seen_ > before) == expected


def test_lags_keep_a_wells_slow_fault(data_folder):
    well = np.load(data_folder / "machines" / "oil_well_5_11.npz")
    monitor = PCAMonitor(lags=1, smoothing=0.2).fit(well["history"])
    assert rate(monitor.partial_fit_predict(well["test"])[well["labels"] == 1]) > 0.8


@pytest.mark.parametrize(
    "params",
    [{}, {"lags": 1}, {"inputs": [0]}, {"missing": "impute"}, {"estimator": PCA(3)}],
)
def test_far_stretches_are_left_out_and_named(params, random):
    X = low_rank(3000, 8, random)
    history, new = X[:2000].copy(), X[2000:]
    for column, start in enumerate([300, 900, 1500], 2):
        history[start : start + 20, column] += 40
    if "missing" in params:
        history[:, 5:] = with_gaps(history[:, 5:])
    minutes = pd.date_range("2026-03-01", periods=2000, freq="min")
    with pytest.warns(
        DataWarning, match="left out 3.*6. in all.*2026-03-01 05:00:00 to"
    ):
        monitor = PCAMonitor(**params).fit(pd.DataFrame(history, minutes))
    assert [first for first, _ in left_out(reloaded(monitor))] == [
        *minutes[[300, 900, 1500]]
    ]
    assert rate(monitor.predict(pd.DataFrame(new))) < 0.03
    assert rate(monitor.predict(pd.DataFrame(new + 4 * np.eye(8)[3]))) > 0.9


def test_a_long_lazy_history_loses_the_stretch_that_its_excerpt_lacks(random):
    array = pytest.importorskip("dask.array")
    X = low_rank(90_000, 8, random)
    X[7000:7900, 3] += 100
    with pytest.warns(DataWarning, match="7000 to 7899"):
        monitor = PCAMonitor().fit(array.from_array(X, (10_000, -1)))
    assert_allclose(monitor.scale_, X[10_000:].std(axis=0), rtol=0.01)


@pytest.mark.parametrize("starts", [range(100, 2000, 400), range(500, 800, 25)])
def test_a_mode_that_recurs_or_lasts_is_kept(starts, random):
    X = low_rank(2000, 8, random)
    mode = np.add.outer(starts, np.arange(25)).ravel()
    X[mode, 2] += 40
    monitor = PCAMonitor()
    assert "left out" not in messages(lambda: monitor.fit(X))
    assert rate(monitor.predict(X[mode])) < 0.5


@pytest.mark.parametrize("shape", [(130, 400), (300, 40), (5000, 3)])
def test_a_clean_history_loses_nothing(shape, random):
    assert not left_out(PCAMonitor().fit(low_rank(*shape, random)))


@pytest.mark.parametrize("size", [4, 6, 20, 50])
@pytest.mark.parametrize("n_factors", [1, 2])
def test_one_faulty_sensor_is_blamed_with_its_offset(size, n_factors, random):
    units = random.uniform(0.1, 10, size)
    X = random.normal(size=(1010, n_factors)) @ random.normal(size=(n_factors, size))
    X = (X + 0.5 * random.normal(size=X.shape)) * units
    monitor = PCAMonitor().fit(X[:1000])
    for column, sign in zip(range(size), [1, -1] * size):
        faulty = X[1000:] + sign * 30 * units * np.eye(size)[column]
        (episode,) = monitor.episodes(faulty)
        assert episode.blame[0] == column
        others = np.arange(size) != column
        plain = LinearRegression().fit(X[:1000, others], X[:1000, column])
        offsets = faulty[:, column] - plain.predict(faulty[:, others])
        assert_allclose(episode.offsets[column], offsets.mean(), rtol=0.1)
        assert list(episode.offsets) == episode.blame
        assert monitor._blame(faulty).argmax() == column


@pytest.mark.parametrize("chunk", [7, 3000])
def test_a_failure_within_a_long_episode_is_named(chunk, random):
    X = low_rank(4000, 8, random)
    X[1000:, 1] += 3
    X[3000:3010, 6] -= 12
    monitor = PCAMonitor().fit(X[:1000])
    for start in range(1000, 4000, chunk):
        monitor.partial_fit_predict(X[start : start + chunk])
    assert monitor.episode_.start < 100
    assert monitor.episode_.blame[0] == 6
    assert_allclose(monitor.episode_.offsets[6], -12, rtol=0.25)
    chart = ContributionDisplay.from_estimator(monitor, X[1000:])
    assert chart.ax_.get_yticklabels()[-1].get_text() == "x6"


@pytest.mark.parametrize("scattered", [False, True])
def test_a_robust_monitor_sets_its_limits_without_a_group_past_its_cap(
    scattered, random
):
    X = low_rank(600, 8, random)
    clean = PCAMonitor(RFPCA2()).fit(X).t2_limit_
    X[random.permutation(600)[:156] if scattered else slice(200, 356)] += 30
    monitor = PCAMonitor(RFPCA2())
    assert "26%" in (text := messages(lambda: monitor.fit(X))) or "left out" in text
    assert monitor.t2_limit_ < 1.5 * clean


@pytest.mark.parametrize("shift", [8, 30])
def test_a_robust_monitor_warns_of_a_minority_on_which_it_alarms(shift, random):
    X = low_rank(1000, 8, random)
    X[::17, 2] += shift
    monitor = PCAMonitor(RFPCA2(3))
    assert "will alarm on rows like those" in messages(lambda: monitor.fit(X))
    assert rate(monitor.predict(X[::17])) > 0.9


def test_a_control_chart_follows_the_dates_and_breaks_at_a_hole(X):
    hours = pd.date_range("2026-03-01", periods=396, freq="h").delete(range(250, 346))
    frame = pd.DataFrame(X + 30 * (np.arange(300) // 10 == 21)[:, None], hours)
    monitor = PCAMonitor().fit(frame[:200])
    _, statistics = monitor.partial_fit_predict(frame[200:], return_statistics=True)
    assert_array_equal(statistics.t2.index, hours[200:])
    chart = ControlChartDisplay(**statistics, episodes=monitor.episodes_).plot()
    times, values = chart.ax_[0].lines[0].get_data()
    assert pd.Timestamp(times[0]) == hours[200]
    assert [*np.flatnonzero(np.isnan(values))] == [50]


def test_a_score_plot_names_dated_rows_briefly_and_beside_the_points(X):
    frame = pd.DataFrame(X, pd.date_range("2026-03-01", periods=300, tz="UTC"))
    chart = ScoreDisplay.from_estimator(StreamingPCA(2).fit(frame), frame)
    chart.figure_.canvas.draw()
    points = chart.ax_.transData.transform(chart.scores)
    assert {len(label.get_text()) for label in chart.ax_.texts} == {10}
    for label in chart.ax_.texts:
        assert not label.get_window_extent().count_contains(points)


@pytest.mark.parametrize("shape", [(40, 8), (110, 8), (60, 30), (200, 300)])
@pytest.mark.parametrize("offset", [40, 9999])
def test_a_fault_is_left_out_of_a_short_or_wide_history(shape, offset, random):
    history, new = np.split(low_rank(shape[0] + 100, shape[1], random), [shape[0]])
    history[20:22, 2] += offset
    new[:, 2] += 12
    with pytest.warns(DataWarning, match="20 to 21"):
        monitor = PCAMonitor().fit(history)
    assert rate(monitor.predict(new)) > 0.95


def test_one_columns_long_tail_hides_no_fault_in_another(random):
    X = np.column_stack([random.normal(size=(4000, 4)), random.lognormal(0, 1.5, 4000)])
    X[1000:1020, 0] += 10
    with pytest.warns(DataWarning, match="The fit left out"):
        assert (1000, 1019) in left_out(PCAMonitor().fit(X))


@pytest.mark.filterwarnings("ignore:A history of")
@pytest.mark.parametrize("n_rows", [2, 6, 9])
def test_a_history_too_short_for_limits_is_learnt_on(n_rows, random):
    X = low_rank(2000, 8, random)
    monitor = PCAMonitor().fit(X[:n_rows])
    monitor.partial_fit_predict(X[200:])
    assert rate(monitor.predict(X[10:200])) < 0.05
    assert rate(monitor.predict(X[10:200] + 100 * np.eye(8)[2])) == 1


@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_monitor_that_starts_itself_on_slow_signals_is_not_shut_out(seed):
    X = filtered(low_rank(3000, 6, np.random.default_rng(seed)), 0.97)
    assert rate(PCAMonitor().partial_fit_predict(X)[1000:]) < 0.2
