"""The default monitor's formulas, and that learning normal rows keeps them right."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.decomposition import IncrementalPCA as TheirIncrementalPCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from support import clean, feed, filtered, rate, reloaded, with_gaps

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)
from sklearn_rpca.exceptions import DataWarning
from sklearn_rpca.plot import (
    ContributionDisplay,
    ControlChartDisplay,
    LoadingDisplay,
    ScoreDisplay,
)

FAULT = np.eye(10)[4]


def test_the_default_is_scikit_learns_pca_of_ridge_residuals():
    X = filtered(clean(1500), 0.95)
    past = StandardScaler().fit(X[:999]).transform(X[:-1])
    present = X[1:] / X[1:1000].std(axis=0, ddof=1)
    ridge = Ridge(0.03 * 999).fit(past[:999], present[:999])
    residuals = present - ridge.predict(past)
    pca = PCA(min(PCA(0.99).fit(residuals[:999]).n_components_, 9))
    scores = pca.fit(residuals[:999]).transform(residuals[999:])
    t2 = scores**2 @ (1 / np.maximum(pca.explained_variance_, 0.03))
    q = ((residuals[999:] - pca.inverse_transform(scores)) ** 2).sum(axis=1)
    found = PCAMonitor(lags=1).fit(X[:1000]).statistics(X[999:])
    assert_allclose(np.array(found)[:, 1:], [t2, q], rtol=0.01, atol=1e-5)


@pytest.mark.parametrize(
    "params", [{}, {"lags": 1}, {"lags": 2, "inputs": [1]}, {"inputs": [0]}]
)
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("model", [StreamingPCA(4), MRPCA(4, half_life=700)], ids=repr)
def test_learning_more_rows_gives_the_fit_of_all(params, gaps, model, random):
    X = filtered(clean(2400), 0.7)
    X[:, 0] = np.linspace(0, 1, 2400) + 0.003 * random.normal(size=2400)
    rows = np.where(gaps & (random.random(X.shape) < 0.05), np.nan, X)[:2200]
    monitor = PCAMonitor(model, missing="impute", **params)
    expected = monitor.fit(rows).statistics(X[2200:])
    found = feed(monitor.fit(rows[:1500]), rows[1500:], 70).statistics(X[2200:])
    errors = (
        np.abs(np.subtract(found, expected)) / np.nanmean(expected, axis=1)[:, None]
    )
    assert (np.nanmean(errors, axis=1) < (0.08 if gaps else 1e-6)).all()


@pytest.mark.parametrize("model", [None, RFPCA2(3)])
@pytest.mark.parametrize(
    ("n_rows", "noise"), [(3000, 0.003), (1500, 0.01), (2200, 0.0003)]
)
def test_a_ramp_alarms_no_more_when_it_is_learnt(model, n_rows, noise, random):
    X = random.normal(size=(n_rows * 6 // 5, 4))
    X[:, 0] = np.linspace(0, 1, len(X)) + noise * X[:, 0]
    monitor = PCAMonitor(model, lags=1, smoothing=0.2).fit(X[:n_rows])
    static = rate(monitor.predict(X[n_rows:]))
    assert rate(monitor.partial_fit_predict(X[n_rows:])) < static + 0.02


@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_a_real_pump_alarms_no_more_when_it_is_learnt(data_folder):
    X = np.load(data_folder / "skab_normal.npz")["X"]
    monitor = PCAMonitor(lags=1, smoothing=0.2).fit(X[:2000])
    static = rate(monitor.predict(X[2000:]))
    assert rate(monitor.partial_fit_predict(X[2000:], learn=True)) < min(
        static + 0.01, 0.03
    )


@pytest.mark.parametrize("n_rows", [60, 150, 400, 3000])
def test_normal_rows_alarm_at_about_alpha(n_rows):
    runs = [clean(n_rows + 2000, seed) for seed in range(25)]
    rates = [
        rate(PCAMonitor(alpha=0.02).fit(X[:n_rows]).predict(X[n_rows:])) for X in runs
    ]
    assert 0.008 < np.mean(rates) < 0.035


@pytest.mark.parametrize("start", [600, 900])
def test_a_late_sensor_is_watched_beside_the_history(start):
    X = clean(2000)
    X[:start, 3], X[1900:, 3] = np.nan, X[1900:, 3] + 1000
    labels = PCAMonitor(keep_history=True, missing="impute").partial_fit_predict(X)
    assert rate(labels[start:1900]) < 0.03
    assert rate(labels[1900:]) == 1


@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
@pytest.mark.parametrize(
    "X", [np.eye(4)[np.arange(200) % 4], np.eye(30), np.ones((80, 3))]
)
def test_a_kernel_of_degenerate_rows_sees_a_far_one(X):
    monitor = PCAMonitor(RKFPCA2(2)).fit(X)
    assert rate(monitor.predict(X[:5] + 50)) == 1
    assert rate(monitor.predict(X)) < 0.05


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:The fit left out 1.8%")
def test_a_short_history_of_batches_in_any_order(seed, data_folder):
    batches = pd.read_csv(data_folder / "nylon_means.csv").filter(
        regex="(?i)^(?!batch)"
    )
    history = (
        batches.drop([52, 53]).sample(frac=1, random_state=seed)
        if seed
        else batches.drop([52, 53])
    )
    monitor = PCAMonitor(StreamingPCA(), alpha=0.02).fit(history)
    assert rate(monitor.predict(batches.iloc[52:54])) == 1


@pytest.mark.parametrize("size", [4, 6, 12])
def test_the_column_that_is_off_leads_the_contributions_to_t2(size, random):
    X = random.normal(size=(600, 1)) + np.linspace(0.3, 1, size) * random.normal(
        size=(600, size)
    )
    monitor = PCAMonitor(StreamingPCA(1)).fit(X[:500])
    parts, _ = monitor.contributions(X[500:] + 25 * np.eye(size)[-1])
    assert np.mean(parts.argmax(axis=1) == size - 1) > 0.9


def test_peaks_are_not_capped_and_closed_episodes_are_kept():
    X = clean(1600)
    X[1100:1150] += 4 * FAULT
    X[1300:1350] += 60 * FAULT
    monitor = PCAMonitor(smoothing=0.2, alpha=0.001).fit(X[:1000])
    limits = np.array([[monitor.t2_limit_], [monitor.q_limit_]])
    ratios = (PCAMonitor().fit(X[:1000]).statistics(X[1000:]) / limits).max(axis=0)
    small, large = monitor.episodes(X[1000:])
    assert_allclose([small.peak, large.peak], [ratios[:200].max(), ratios.max()])
    monitor.partial_fit_predict(X[1000:], learn=False)
    assert (monitor.episode_, reloaded(monitor).episodes_) == (None, [small, large])


def test_only_the_latest_episodes_are_kept():
    monitor = PCAMonitor(on_delay=2, off_delay=1, alpha=1e-4).fit(clean(500))
    monitor.partial_fit_predict(
        clean(1202) + 60 * FAULT * (np.arange(1202) % 8 > 4)[:, None]
    )
    assert [one.start for one in monitor.episodes_] == [*range(405, 1200, 8)]


@pytest.mark.parametrize(("n_rows", "memory"), [(40, 0.95), (100, 0.98), (300, 0.995)])
def test_a_new_normal_from_too_few_slow_rows_warns(n_rows, memory, random):
    X = filtered(random.normal(size=(3000, 8)), memory)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        monitor = PCAMonitor().fit(X)
    with pytest.warns(DataWarning, match=f"{n_rows} rows are too few"):
        monitor.accept_new_normal(X=X[-n_rows:] + 100)


@pytest.mark.parametrize(("n_rows", "share"), [(1000, 0.08), (400, 0.11), (3000, 0.07)])
def test_a_robust_monitor_warns_of_a_small_minority(n_rows, share):
    X = clean(n_rows)
    X[: int(share * n_rows)] += 30 * FAULT
    with pytest.warns(DataWarning, match="left out"):
        PCAMonitor(RFPCA2(3)).fit(X)


def test_a_sensor_that_is_read_seldom():
    X = filtered(clean(900), 0.8)
    history = np.where(
        (np.arange(450) % 12 > 0)[:, None] & (FAULT > 0), np.nan, X[:450]
    )
    monitor = PCAMonitor(lags=1, missing="impute").fit(history)
    assert rate(monitor.predict(X[450:] * np.where(FAULT, np.nan, 1))) < 0.04


@pytest.mark.parametrize(
    "model",
    [
        RollingPCA(StreamingPCA(3)),
        RollingPCA(),
        RotatedPCA(RFPCA2(3)),
        TheirIncrementalPCA(3),
        PCA(3),
    ],
    ids=repr,
)
@pytest.mark.parametrize("lags", [0, 1])
def test_any_estimator_with_the_methods_can_be_the_model(model, lags):
    X = clean(2000)
    monitor = reloaded(PCAMonitor(model, lags=lags).fit(X[:1000]))
    learn = hasattr(model, "partial_fit")
    assert rate(monitor.partial_fit_predict(X[1000:], learn=learn)) < 0.035
    assert monitor.episodes(X[:50] + 20 * FAULT)[0].blame[0] == 4
    if not learn:
        with pytest.raises(ValueError, match="must have partial_fit"):
            monitor.partial_fit_predict(X, learn=True)


def test_a_rolling_model_forgets_by_its_window():
    X = clean(6000) + np.linspace(0, 6, 6000)[:, None] * FAULT
    monitor = PCAMonitor(RollingPCA(StreamingPCA(3), window=300)).fit(X[:1000])
    assert rate(monitor.predict(X[5000:])) > 0.9
    assert rate(monitor.partial_fit_predict(X[1000:])) < 0.04


@pytest.mark.parametrize("model", [None, StreamingPCA()])
def test_the_charts_of_a_monitor(model):
    frame = pd.DataFrame(with_gaps(filtered(clean(900), 0.8), "outages")).add_prefix(
        "tag "
    )
    monitor = PCAMonitor(model, lags=1, missing="impute").fit(frame[:800])
    faulty = frame[800:] * np.r_[np.ones(9), 6]
    shown = ContributionDisplay.from_estimator(monitor, faulty)
    assert np.nanmax(shown.contributions) > 1
    assert (
        ContributionDisplay.from_estimator(monitor, faulty, statistic="q").statistic
        == "q"
    )
    below = ControlChartDisplay.from_estimator(monitor, faulty).ax_[1]
    assert bool(below.lines) == (model is None)
    assert LoadingDisplay.from_estimator(monitor).names == list(frame)
    scores = ScoreDisplay.from_estimator(monitor, frame[:800], biplot=True).scores
    assert_allclose(
        np.nanvar(scores, axis=0), monitor.estimator_.explained_variance_[:2], rtol=0.3
    )
