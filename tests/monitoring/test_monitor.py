"""PCAMonitor on data that the tests make."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import PCA
from support import LINEAR, each, feed, reloaded, structured

from sklearn_rpca import MRPCA, RKFPCA2, PCAMonitor, StreamingPCA

DEVIATIONS = [6, 4, 3] + [0.7] * 9


def process(n_rows, seed=0):
    return structured(n_rows, seed, DEVIATIONS)


def drifting_monitor(**params):
    return PCAMonitor(MRPCA(3, half_life=200), **params).fit(process(600))


@pytest.mark.parametrize("scale", [True, False])
def test_statistics_follow_the_textbook(scale):
    X, new = process(400), process(50, 1)
    monitor = PCAMonitor(StreamingPCA(3), scale=scale).fit(X)
    spread = X.std(axis=0, ddof=1) if scale else 1
    pca = PCA(3).fit(X / spread)
    scores = pca.transform(new / spread)
    t2, q = monitor.statistics(new)
    assert_allclose(t2, scores**2 @ (1 / pca.explained_variance_))
    assert_allclose(
        q, ((new / spread - pca.inverse_transform(scores)) ** 2).sum(axis=1)
    )
    limit = 3 * (400**2 - 1) / (400 * 397) * stats.f.isf(0.005, 3, 397)
    assert_allclose(monitor.t2_limit_, limit)


def test_any_transformer_detects_a_fault(transformer):
    monitor, new = (
        PCAMonitor(transformer(3), alpha=0.02).fit(process(500)),
        process(2000, 1),
    )
    t2, q = monitor.statistics(new)
    alarms = (t2 > monitor.t2_limit_) | (q > monitor.q_limit_)
    assert_array_equal(monitor.predict(new) == -1, alarms)
    assert 0.005 < alarms.mean() < 0.045
    assert (
        monitor.partial_fit_predict(new[:100] + 20 * np.eye(12)[4]) == -1
    ).mean() > 0.9
    assert (monitor.partial_fit_predict(new[:200]) == -1).mean() < 0.1


@each(LINEAR)
def test_contributions_sum_to_the_statistics(make):
    monitor = PCAMonitor(make(3)).fit(process(400))
    faulty = process(30, 1) + 10 * np.eye(12)[4]
    parts = monitor.contributions(faulty)
    assert_allclose(np.sum(parts, axis=2), monitor.statistics(faulty))
    assert parts[1].mean(axis=0).argmax() == 4


def test_a_kernel_model_refuses_contributions(X):
    with pytest.raises(ValueError, match="no contributions"):
        PCAMonitor(RKFPCA2(2)).fit(X).contributions(X)


@pytest.mark.parametrize("half_life", [15, 50, 350, None])
@pytest.mark.parametrize("alpha", [0.01, 0.05])
@pytest.mark.parametrize("n_components", [3, 12])
@pytest.mark.slow
def test_false_alarms_on_a_stationary_stream(half_life, alpha, n_components):
    monitor = PCAMonitor(MRPCA(n_components, half_life=half_life), alpha=alpha)
    labels = monitor.fit(process(500)).partial_fit_predict(process(12_000, 1))
    assert alpha / 3 < (labels == -1).mean() < 1.5 * alpha


@pytest.mark.parametrize("method", ["partial_fit", "partial_fit_predict"])
def test_a_start_from_one_row(method):
    monitor = PCAMonitor(MRPCA(3), alpha=0.02)
    for row in process(700)[:, None]:
        getattr(monitor, method)(row)
    assert 0.007 < (monitor.predict(process(10_000, 1)) == -1).mean() < 0.035


@pytest.mark.parametrize("delay", [0, 20])
def test_chunking_and_saving_do_not_change_the_verdicts(delay):
    X = process(300, 1)
    labels, whole = drifting_monitor(delay=delay).partial_fit_predict(
        X, return_statistics=True
    )
    monitor, rows = drifting_monitor(delay=delay), []
    for row in X[:, None]:
        expected = [
            *np.ravel(monitor.statistics(row)),
            monitor.t2_limit_,
            monitor.q_limit_,
        ]
        rows.append([*expected, *monitor.partial_fit_predict(row)])
        monitor = reloaded(monitor)
    assert_allclose(np.transpose(rows), [*whole.values(), labels])


def test_a_lasting_fault_is_not_learnt():
    monitor = drifting_monitor()
    labels = monitor.partial_fit_predict(process(3000, 1) + 10 * np.eye(12)[4])
    assert (labels[-500:] == -1).mean() > 0.95
    assert monitor.estimator_.n_samples_seen_ < 620


def test_rows_wait_before_they_are_learnt():
    monitor = drifting_monitor()
    monitor.partial_fit_predict(process(20, 1))
    assert monitor.estimator_.n_samples_seen_ == 600
    monitor.partial_fit_predict(process(20, 2))
    assert 615 < monitor.estimator_.n_samples_seen_ <= 620


def test_drift_of_mean_and_scale_is_followed():
    progress = np.linspace(0, 1, 10_000)[:, None]
    X = (
        process(10_000, 1) * (1 + 2 * progress * np.eye(12)[0])
        + 8 * progress * np.eye(12)[4]
    )
    monitor = drifting_monitor()
    assert (monitor.predict(X[-1000:]) == -1).mean() > 0.9
    size = len(pickle.dumps(monitor))
    assert (monitor.partial_fit_predict(X) == -1).mean() < 0.03
    assert_allclose(monitor.scale_, X[-600:].std(axis=0), rtol=0.1)
    assert len(pickle.dumps(monitor)) < 1.1 * size


def test_accepting_a_new_normal():
    monitor, moved = drifting_monitor(), process(1500, 1) + 10 * np.eye(12)[4]
    monitor.partial_fit_predict(process(100, 2))
    with pytest.raises(ValueError, match="Let the alarm run on"):
        monitor.accept_new_normal()
    assert (monitor.partial_fit_predict(moved[:300]) == -1).all()
    assert (
        monitor.accept_new_normal().partial_fit_predict(moved[300:]) == -1
    ).mean() < 0.03
    assert (monitor.predict(process(100, 2)) == -1).all()


def test_partial_fit_gives_the_batch_statistics():
    X = process(2000)
    streamed = feed(PCAMonitor(StreamingPCA(3)), X, 130)
    batch = PCAMonitor(StreamingPCA(3)).fit(X)
    assert_allclose(streamed.statistics(X), batch.statistics(X))
    assert_allclose(streamed.q_limit_, batch.q_limit_, rtol=0.1)


def test_a_constant_sensor_that_moves_alarms():
    X = np.column_stack([process(700), np.full(700, 0.1)])
    monitor = PCAMonitor(MRPCA(3, half_life=50)).fit(X[:500])
    assert (monitor.partial_fit_predict(X[500:]) == -1).mean() < 0.05
    assert (monitor.predict(X + 3 * np.eye(13)[-1]) == -1).all()
