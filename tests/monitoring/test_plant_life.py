"""What happens to a monitor in a real plant."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import clean, rate, reloaded

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    StreamingPCA,
)

FAULT = 10 * np.eye(10)[4]


@pytest.mark.parametrize("lags", [0, 1])
@pytest.mark.parametrize("half_life", [50, 350])
def test_a_stuck_sensor_is_named_and_its_repair_is_no_fault(lags, half_life):
    X = pd.DataFrame(clean(7500)).add_prefix("tag ")
    quietest = X.std().idxmin()
    X.loc[1000:5999, quietest] = X[quietest].mean()
    monitor = PCAMonitor(MRPCA(3, half_life=half_life), lags=lags).fit(X[:1000])
    with pytest.warns(UserWarning, match=f"stuck.*'{quietest}'") as caught:
        monitor.partial_fit_predict(X[1000:3000])
        monitor = reloaded(monitor)
        monitor.partial_fit_predict(X[3000:6000])
    assert (len(caught), monitor.stuck_) == (1, [quietest])
    assert rate(monitor.partial_fit_predict(X[6000:])) < 0.03


def test_a_set_point_is_not_stuck():
    X = np.column_stack([clean(3000), np.arange(3000) // 100 % 2])
    X[1000:, -1] = 1
    assert rate(PCAMonitor().fit(X[:1000]).partial_fit_predict(X[1000:])) < 0.03


@pytest.mark.parametrize("unit", [1e-6, 1, 1000])
@pytest.mark.parametrize("model", [None, StreamingPCA(), RFPCA2(3)])
@pytest.mark.parametrize("lags", [0, 1])
def test_a_constant_column_that_moves_alarms_in_any_unit(unit, model, lags):
    X = np.column_stack([clean(1000), np.full(1000, 5.0 * unit)])
    monitor = PCAMonitor(model, lags=lags).fit(X[:500])
    assert rate(monitor.partial_fit_predict(X[500:])) < 0.04
    X[:, -1] = 5.1 * unit
    assert rate(monitor.predict(X)[lags:]) == 1


@pytest.mark.parametrize(
    ("make", "n_rows"), [(MRPCA, 600), (MRPCA, 3000), (RFPCA2, 3000)]
)
@pytest.mark.slow
def test_the_limit_of_a_drifting_history_is_that_of_a_stream(make, n_rows):
    X = clean(n_rows) + np.linspace(0, 30, n_rows)[:, None] * np.sin(np.arange(10) ** 2)
    monitor = PCAMonitor(make(3, half_life=200), scale=make is MRPCA)
    for chunk in np.split(X, n_rows // 20):
        monitor.partial_fit(chunk)
    # A robust stream leaves the rows that it refuses out of its limit.
    streamed = monitor.q_limit_
    assert monitor.fit(X).q_limit_ < (1.5 if make is MRPCA else 2.5) * streamed


def assert_refused(monitor, cause, *args, **kwargs):
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match=cause):
        monitor.accept_new_normal(*args, **kwargs)
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize("params", [{}, {"lags": 1, "smoothing": 0.2}])
def test_only_an_alarm_that_is_on_becomes_the_new_normal(params):
    X = clean(2500)
    monitor = PCAMonitor(MRPCA(3, half_life=350), **params).fit(X[:600])
    monitor.predict(X[600:900] + FAULT)
    assert_refused(monitor, "holds the last 0 rows.*predict are not kept", 200)
    monitor.partial_fit_predict(X[600:900])
    assert_refused(monitor, "the old normal.*X=rows", 200)
    monitor.partial_fit_predict(X[900:1200] + FAULT, learn=False)
    accepted = reloaded(monitor).accept_new_normal()
    monitor.partial_fit_predict(X[1200:1210])
    assert_refused(monitor, "has ended")
    assert_refused(monitor, "has ended", 200)
    assert_refused(monitor, "at least", X=X[:5])
    assert_refused(monitor, "not both", 200, X=X)
    assert_refused(monitor, "4 features", X=X[:, :4])
    for one in (accepted, monitor.accept_new_normal(X=X[900:1200] + FAULT)):
        assert one.episode_ is None
        assert rate(one.partial_fit_predict(X[1210:] + FAULT)) < 0.04


def test_a_short_history_warns():
    with pytest.warns(UserWarning, match="9 rows is too short"):
        monitor = PCAMonitor().fit(clean(9))
    assert monitor.partial_fit(clean(20)).predict(clean(1) + 100 * FAULT) == -1


@pytest.mark.parametrize("empty", [np.empty((0, 10)), [], pd.DataFrame()])
def test_an_empty_poll(empty):
    monitor = PCAMonitor(lags=1).fit(clean(100))
    before = pickle.dumps(monitor)
    labels, statistics = monitor.partial_fit_predict(empty, return_statistics=True)
    assert {values.shape for values in (labels, *statistics.values())} == {(0,)}
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize("seed", range(4))
def test_a_kernel_sees_a_row_far_beyond_all_others(seed):
    X = np.exp(np.random.default_rng(seed).normal(size=(300, 6)))
    assert PCAMonitor(RKFPCA2()).fit(X).predict(np.full((1, 6), 1e6)) == -1


def test_a_kernel_passes_its_own_rows(random):
    X = random.normal(size=(60, 20))
    assert rate(PCAMonitor(RKFPCA2(4)).fit(X).predict(X)) < 0.04


@pytest.mark.filterwarnings("ignore:The screen kept")
@pytest.mark.filterwarnings("ignore:The fit left out 0.1%")
def test_heavy_tails_alarm_no_more_around_a_robust_model():
    rates = []
    for seed in range(8):
        X = clean(4000, seed)
        X = (X - X.mean(axis=0)) * np.exp(
            np.random.default_rng(seed).normal(0, 0.35, (4000, 1))
        )
        monitors = (
            PCAMonitor(make(3)).fit(X[:1000]) for make in (RFPCA2, StreamingPCA)
        )
        rates.append([rate(monitor.predict(X[1000:])) for monitor in monitors])
    robust, plain = np.mean(rates, axis=0)
    assert robust < min(plain + 0.005, 0.028)


def test_a_cellwise_model_learns_from_a_history_of_spikes(random):
    X = clean(3000)
    history = X[:1000] + 50 * (random.random((1000, 10)) < 0.1)
    monitor = PCAMonitor(RobustCellwisePCA(3)).fit(history)
    assert rate(monitor.predict(X[1000:])) < 0.03
    assert rate(monitor.predict(X[1000:] + FAULT)) > 0.95
    assert monitor.episodes(X[:50] + FAULT)[0].blame[0] == 4


@pytest.mark.parametrize("lags", [0, 1])
@pytest.mark.parametrize("n_rows", [3000, 60_000])
@pytest.mark.slow
def test_a_dask_history_is_read_a_few_times(lags, n_rows):
    da, X, reads = pytest.importorskip("dask.array"), clean(n_rows), []

    def read(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, chunks=(n_rows // 4, -1)).map_blocks(read, meta=X[:0])
    monitor = PCAMonitor(RFPCA2(3), lags=lags).fit(lazy)
    assert sum(reads) <= 10 * n_rows
    expected = PCAMonitor(RFPCA2(3), lags=lags).fit(X).statistics(X)
    assert_allclose(monitor.statistics(lazy), expected, rtol=1e-6)


def test_a_limit_can_be_set_by_hand():
    monitor = PCAMonitor().fit(clean(300))
    monitor.q_limit_ = 1e-9
    assert rate(reloaded(monitor).predict(clean(50))) == 1


@pytest.mark.parametrize("lags", [0, 1])
def test_empty_rows_and_a_column_that_the_history_lacks(lags):
    X = clean(2000)
    history = np.vstack([X[:900] * np.nan, X[:600]])
    history[:, 3] = np.nan
    monitor = PCAMonitor(lags=lags, missing="impute")
    reloaded(monitor).partial_fit_predict(history)
    with pytest.warns(UserWarning, match="no value in 'x3'"):
        monitor.fit(history)
    assert rate(monitor.partial_fit_predict(X[600:])) < 0.03
    assert rate(monitor.predict(X + FAULT)) > 0.95
