"""Several normals in one monitor, and columns that are given."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import clean, rate, reloaded, sweep, with_gaps

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    StreamingPCA,
)

DYNAMIC = [{}, {"lags": 1, "smoothing": 0.2}]
WAY, FAULT = 12 * np.sin(np.arange(10) ** 2), 12 * np.eye(10)[4]


@pytest.mark.parametrize("params", DYNAMIC)
def test_a_plant_may_return_to_its_history(params):
    X = clean(7000)
    X[1000:6000] += np.linspace(0, 1, 5000)[:, None] * WAY
    rates = []
    for keep in (False, True):
        monitor = PCAMonitor(MRPCA(3, half_life=100), keep_history=keep, **params)
        assert rate(monitor.fit(X[:1000]).partial_fit_predict(X[1000:6000])) < 0.04
        rates.append(rate(reloaded(monitor).partial_fit_predict(X[6000:])))
    assert rates[0] > 0.9
    assert rates[1] < 0.025
    assert monitor.episodes(X[6000:] + FAULT)[0].blame[0] == 4


def test_a_row_meets_the_nearer_of_two_separate_monitors():
    X = clean(3000)
    first, second = (PCAMonitor().fit(rows) for rows in (X[:1000], 2 * X[:1000] + WAY))
    both = reloaded(first).accept_new_normal(X=2 * X[:1000] + WAY, keep=True)
    new = np.vstack([X[1000:], 2 * X[1000:] + WAY, X[:100] + WAY / 2])
    expected = np.maximum(first.score_samples(new), second.score_samples(new))
    assert_allclose(both.score_samples(new), expected)
    assert_allclose(np.sum(both.contributions(new), axis=2), both.statistics(new))
    assert_array_equal(both.partial_fit_predict(new, learn=False), both.predict(new))


@sweep("params", DYNAMIC)
@pytest.mark.parametrize("model", [None, RFPCA2(3), RobustCellwisePCA(3)])
def test_several_modes_with_gaps_and_frames(params, model):
    X = pd.DataFrame(with_gaps(clean(2000))).add_prefix("tag ")
    monitor = PCAMonitor(model, missing="impute", **params).fit(X[:600])
    for mode in (1, 2):
        monitor.accept_new_normal(X=X[:600] + 3 * mode * WAY, keep=True)
    assert monitor.n_references_ == 2
    for mode in (0, 2, 1):
        rows = X[600:1000] + 3 * mode * WAY
        assert rate(monitor.partial_fit_predict(rows)[20:]) < 0.04
        assert_allclose(monitor.impute(rows)[1:].mean(), rows.mean(), atol=0.7)
    faulty = (X[1000:] + 2 * FAULT).dropna(subset="tag 4")
    assert monitor.episodes(faulty)[0].blame[0] == "tag 4"
    assert rate(monitor.predict(X + 1.5 * WAY)) > 0.9


@pytest.mark.parametrize("params", DYNAMIC)
def test_references_do_not_depend_on_chunks_or_restarts(params):
    X = clean(1300)
    X[600:1000] += np.linspace(0, 0.3, 400)[:, None] * WAY
    whole = PCAMonitor(MRPCA(3, half_life=50), keep_history=True, **params).fit(X[:600])
    parts, found = reloaded(whole), []
    for chunk in np.split(X[600:], 100):
        parts = reloaded(parts)
        found.append(parts.partial_fit_predict(chunk, return_statistics=True)[1].q)
    expected = whole.partial_fit_predict(X[600:], return_statistics=True)[1].q
    assert_allclose(np.concatenate(found), expected)


def test_a_new_normal_starts_where_the_references_stopped_accepting():
    X = clean(2000)
    monitor = PCAMonitor().fit(X[:600]).accept_new_normal(X=X[:600] + WAY, keep=True)
    monitor.partial_fit_predict(X[600:900])
    with pytest.raises(ValueError, match="Let the alarm run on"):
        monitor.accept_new_normal()
    monitor.partial_fit_predict(X[900:1100] - WAY)
    monitor.accept_new_normal(keep=True)
    assert_allclose(monitor.center_, X.mean(axis=0) - WAY, atol=0.8)
    assert max(rate(monitor.predict(X + mode * WAY)) for mode in (-1, 0, 1)) < 0.04
    assert monitor.fit(X).n_references_ == 0


def test_the_number_of_references_is_bounded():
    X = clean(60)
    monitor = PCAMonitor().fit(X)
    for _ in range(16):
        monitor.accept_new_normal(X=X, keep=True)
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match="at most 16 references"):
        monitor.accept_new_normal(X=X, keep=True)
    assert pickle.dumps(monitor) == before


def test_a_stream_without_a_fit_keeps_its_first_rows():
    monitor = PCAMonitor(MRPCA(3, half_life=50), keep_history=True)
    monitor.partial_fit_predict(clean(700))
    assert monitor.n_references_ == 1


def driven(load, seed=0, bend=0.0):
    outputs = np.outer(load + bend * load**2, np.linspace(5, 15, 10))
    frame = pd.DataFrame(clean(len(load), seed) + outputs).add_prefix("tag ")
    return frame.assign(load=load)


@pytest.mark.parametrize("params", DYNAMIC)
@pytest.mark.parametrize("model", [None, MRPCA(3, half_life=500), RFPCA2(3)])
def test_an_input_raises_no_alarm_and_takes_no_blame(params, model, random):
    X = driven(np.append(random.normal(size=2000), 6 + random.normal(size=600)))
    monitor = PCAMonitor(model, inputs=["load"], **params).fit(X[:2000])
    assert rate(reloaded(monitor).partial_fit_predict(X[2000:])) < 0.06
    assert rate(PCAMonitor(model, **params).fit(X[:2000]).predict(X[2000:])) > 0.5
    blame = monitor.episodes(X[2000:] + np.append(FAULT, 0))[0].blame
    assert (blame[0], "load" in blame) == ("tag 4", False)
    # The plant that does not follow its input is at fault.
    unanswered = X[2000:].assign(load=0.0)
    assert rate(monitor.predict(unanswered)) > 0.95
    assert all(
        (part["load"][1:] < 1e-9).all() for part in monitor.contributions(unanswered)
    )


def test_inputs_follow_a_plain_regression_with_squares(random):
    X = driven(random.uniform(-1, 1, 1000), bend=1).to_numpy()
    design = np.vander(X[:, -1], 3)
    residuals = X[:, :-1] - design @ np.linalg.lstsq(design, X[:, :-1], rcond=None)[0]
    precision = np.linalg.inv(np.cov(residuals.T))
    expected = (residuals @ precision * residuals).sum(axis=1)
    monitor = PCAMonitor(StreamingPCA(), inputs=[-1]).fit(X)
    assert_allclose(monitor.statistics(X)[0], expected, 1e-3)


@sweep("lags", [0, 1])
def test_inputs_with_gaps_and_from_one_row(lags, random):
    X = driven(random.normal(size=2000)).to_numpy()
    gappy = np.where(random.random(X.shape) < 0.1, np.nan, X)
    monitor = PCAMonitor(inputs=[10], lags=lags, missing="impute")
    assert rate(monitor.partial_fit_predict(gappy)[600:]) < 0.03
    assert rate(monitor.predict(X + np.append(FAULT, 0))) > 0.95
    assert np.nanstd(monitor.fit(gappy).impute(gappy)[:, 10] - X[:, 10]) < 0.1


def test_inputs_around_a_kernel(random):
    X = driven(random.normal(size=900))
    monitor = PCAMonitor(RKFPCA2(3), inputs=[10]).fit(X[:500])
    assert rate(monitor.predict(X[500:])) < 0.05
    assert rate(monitor.predict(X[500:].assign(load=9.0))) > 0.95


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["flow"], "'flow', which is neither"),
        ([6], "holds 6"),
        (range(6), "none is left"),
    ],
)
def test_bad_inputs_are_refused(inputs, cause, X):
    with pytest.raises(ValueError, match=cause):
        PCAMonitor(inputs=list(inputs)).fit(X)
