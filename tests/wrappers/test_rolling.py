"""PCA of a moving window."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    EXACT,
    assert_same_up_to_sign,
    each,
    feed,
    low_rank,
    peak_bytes,
    reloaded,
    structured,
    with_gaps,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RobustCellwisePCA,
    RollingPCA,
    StreamingPCA,
)


@each(EXACT)
@pytest.mark.parametrize("chunk", [1, 7, 100, 333])
@pytest.mark.parametrize("window", [5, 100])
def test_it_is_pca_of_the_last_rows_also_after_a_spike(make, chunk, window):
    X, model = structured(700), RollingPCA(make(3), window=window)
    X[400 - window - 1, 2] = 1e12
    for start, stop in [(0, 3), (3, 399), (399, 400), (400, 700)]:
        feed(model, X[start:stop], chunk)
        if stop >= 400:
            expected = PCA(3).fit(X[stop - window : stop])
            assert_allclose(
                model.explained_variance_, expected.explained_variance_, 1e-9
            )
            assert_same_up_to_sign(model.transform(X[:9]), expected.transform(X[:9]))


@pytest.mark.parametrize(
    "inner",
    [
        StreamingPCA(3),
        StreamingPCA(standardize=True, whiten=True),
        MRPCA(2, center=False, whiten=True),
        StreamingPCA(2, missing="impute"),
        StreamingPCA(2, solver="svd"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_row_is_scored_under_the_window_before_it(inner, weighted, random):
    X, weights = (
        structured(260),
        random.choice([0, 0.5, 1, 3], 260) if weighted else np.ones(260),
    )
    X[100, 1], weights[:10] = np.nan if inner.missing == "impute" else 1e12, 1
    fused, updated_row_by_row, expected = (
        *(RollingPCA(inner, window=40) for _ in range(2)),
        [],
    )
    parts = [
        fused.partial_fit_transform(X[part], sample_weight=weights[part])
        for part in np.split(np.arange(260), [1, 70, 71])
    ]
    updated_row_by_row.partial_fit(X[:1])
    for row, weight in zip(X[1:, None], weights[1:]):
        expected.append(updated_row_by_row.transform(row)[0])
        updated_row_by_row.partial_fit(row, sample_weight=[weight])
    scores = np.vstack(parts)
    assert not scores[0].any()
    assert_allclose(scores[1:100], expected[:99], atol=1e-7)
    # While the spike is in the window, the weak axes are rounding error.
    assert_same_up_to_sign(scores[141:], np.array(expected[140:]), 1e-7)


def test_the_signs_follow_an_axis_that_turns_full_circle(random):
    turn = np.linspace(0, 2 * np.pi, 3000)
    ways = np.column_stack([np.cos(turn), np.sin(turn)])
    X = 5 * random.normal(size=(3000, 1)) * ways + 0.2 * random.normal(size=(3000, 2))
    along = (X * ways).sum(axis=1)
    model = RollingPCA(StreamingPCA(1), window=60, signs="continuous")
    scores = model.partial_fit_transform(X)[:, 0]
    assert abs(np.corrcoef(scores[60:], along[60:])[0, 1]) > 0.97


@pytest.mark.filterwarnings("ignore:The screen kept")
@each([RFPCA2, RKFPCA2, RobustCellwisePCA])
def test_around_a_robust_model_it_is_that_models_fit(make, X):
    model, before = RollingPCA(make(2), window=120), None
    for stop in range(150, 301, 30):
        scores = model.partial_fit(
            X[stop - 150 * (before is None) - 30 * (before is not None) : stop]
        ).transform(X)
        assert_same_up_to_sign(scores, make(2).fit(X[stop - 120 : stop]).transform(X))
        assert before is None or scores[:, 0] @ before[:, 0] > 0
        before = scores
    assert_allclose(model.membership(X), make(2).fit(X[-120:]).membership(X))
    assert_allclose(
        model.inverse_transform(scores),
        model.estimator_.inverse_transform(model.estimator_.transform(X)),
    )


def test_the_state_is_bounded_and_can_be_saved():
    X, model, sizes = (
        with_gaps(structured(5000)),
        RollingPCA(MRPCA(2, missing="impute")),
        [],
    )
    for part in np.split(X, [500]):
        model = reloaded(model.partial_fit(part))
        model.transform(X)
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.05 * sizes[0]
    assert_allclose(model.impute(X), MRPCA(2, missing="impute").fit(X[-250:]).impute(X))


def test_frames_pipelines_and_searches(X):
    frame = pd.DataFrame(X, np.arange(300) + 50, [*"abcdef"])
    model = RollingPCA(StreamingPCA(0.9)).set_output(transform="pandas")
    scores = model.partial_fit_transform(frame)
    assert scores.index.equals(frame.index)
    assert list(scores) == list(model.get_feature_names_out())
    assert list(model.inverse_transform(model.transform(frame))) == [*"abcdef"]
    pipe = make_pipeline(StandardScaler(with_std=False), RollingPCA(StreamingPCA()))
    grid = {"rollingpca__estimator__n_components": [1, 3]}
    assert GridSearchCV(pipe, grid).fit(frame).best_estimator_[-1].n_components_ == 3


def test_refusals_leave_the_model_as_it_was(X):
    with pytest.raises(ValueError, match="may not have a half_life"):
        RollingPCA(MRPCA(half_life=50)).fit(X)
    model = RollingPCA(StreamingPCA(2)).fit(X)
    expected = model.transform(X)
    for method in (model.partial_fit, model.partial_fit_transform):
        with pytest.raises(ValueError, match="NaN at row 299"):
            method(np.vstack([X[:-1], X[-1] * np.nan]))
    with pytest.raises(ValueError, match="changed from 2 to 3"):
        model.set_params(estimator__n_components=3).partial_fit(X)
    assert_allclose(model.transform(X), expected)


def test_scikit_learns_pca_can_roll(X):
    theirs, ours = (
        RollingPCA(make(2), window=60).fit(X[:100]) for make in (PCA, StreamingPCA)
    )
    assert_allclose(
        theirs.partial_fit_transform(X[100:]),
        ours.partial_fit_transform(X[100:]),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "inner",
    [
        StreamingPCA(2),
        StreamingPCA(2, standardize=True, whiten=True),
        StreamingPCA(2, solver="svd"),
        PCA(2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("signs", ["continuous", "anchored"])
def test_a_backtest_is_a_loop_of_fits(inner, signs, X):
    model = RollingPCA(inner, window=80, signs=signs, min_periods=30)
    parts = [model.backtest(part) for part in np.split(X, [20, 150])]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    assert all(np.isnan(values[:30]).all() for values in found.values())
    for row in range(30, 300, 7):
        one = clone(inner).fit(X[max(row - 80, 0) : row])
        flips = np.sign((one.components_ * found["components"][row]).sum(axis=1))
        scores = one.transform(X[[row]])
        assert_allclose(
            found["components"][row], flips[:, None] * one.components_, atol=1e-8
        )
        assert_allclose(found["scores"][[row]], flips * scores, atol=1e-8)
        assert_allclose(
            found["errors"][row], ((one.inverse_transform(scores) - X[row]) ** 2).sum()
        )
        assert_allclose(
            found["explained_variance_ratio"][row], one.explained_variance_ratio_
        )


@pytest.mark.parametrize("chunk", [7, 100, 1200])
def test_anchored_signs_come_back_after_a_turn(chunk, random):
    turn = np.interp(np.arange(1200), [300, 900], [0, np.pi])[:, None]
    X = random.normal(size=(1200, 1)) * np.hstack([np.cos(turn), np.sin(turn)])
    X += 0.05 * random.normal(size=X.shape)
    for signs, last in [("continuous", -1), ("anchored", 1)]:
        model = RollingPCA(StreamingPCA(1), window=100, signs=signs).fit(X[:50])
        for start in range(50, 1200, chunk):
            model = reloaded(model)
            found = model.backtest(X[start : start + chunk]).components
        assert_allclose(
            [found[-1, 0], model.components_[0]], [[last, 0]] * 2, atol=0.05
        )


@pytest.mark.parametrize("count", [None, 2, 0.8])
def test_scores_take_little_more_memory_than_their_result(count):
    X = structured(3000 if count == 0.8 else 30_000)
    model = RollingPCA(StreamingPCA(count), window=2500)
    assert peak_bytes(lambda: model.partial_fit_transform(X)) < 4 * X.nbytes + 2e6


def test_a_few_gaps_are_filled_once_for_many_windows(random):
    X = structured(3000)
    X[random.random(X.shape) < 0.002] = np.nan
    inner = StreamingPCA(2, missing="impute")
    scores = RollingPCA(inner, window=1000).partial_fit_transform(X)
    for row in [*np.flatnonzero(np.isnan(X).any(axis=1))[-5:], 1500, 2999]:
        expected = clone(inner).fit(X[row - 1000 : row]).transform(X[[row]])
        assert_allclose(np.abs(scores[[row]]), np.abs(expected), atol=0.15)


def test_mle_after_empty_first_rows(X):
    X[:3] = np.nan
    scores = RollingPCA(
        StreamingPCA("mle", missing="impute"), window=50
    ).partial_fit_transform(X[:80])
    assert np.isfinite(scores).all() and scores[-1].any()


@pytest.mark.parametrize("size", [1, 3, 7, 19, 25])
def test_the_signs_after_a_warm_up_do_not_depend_on_the_chunks(size):
    X = np.random.default_rng(0).permutation(load_wine().data)[:90]
    model = RollingPCA(StreamingPCA(3, standardize=True), window=60, min_periods=20)
    expected = clone(model).backtest(X).scores
    chunks = np.split(X, range(size, len(X), size))
    scores = np.concatenate([model.partial_fit_transform(chunk) for chunk in chunks])
    assert_allclose(scores, expected, atol=1e-7)


def test_a_market_factor_keeps_its_sign_by_default(random):
    # For a while a sector outweighs the market, and the two change places.
    angles = np.pi * np.clip((np.arange(3000) - 800) / 1200, 0, 1)[:, None]
    market, sector = np.ones(6), np.repeat([1.0, -1.0], 3)
    leading = np.cos(angles) * market + np.sin(angles) * sector
    X = leading * random.normal(size=(3000, 1)) + 0.3 * random.normal(size=(3000, 6))
    components = RollingPCA(StreamingPCA(1)).backtest(X).components
    assert (components[np.r_[250:800, 2300:3000], 0] > 0).all()


@pytest.mark.parametrize("standardize", [False, True])
def test_repeated_rows_give_one_backtest_in_any_chunks(standardize, random):
    X = np.repeat(random.normal(size=(6, 4)), 40, axis=0)
    model = RollingPCA(StreamingPCA(2, whiten=True, standardize=standardize), window=30)
    whole = clone(model).backtest(X).scores
    parts = [model.backtest(X[start : start + 7]).scores for start in range(0, 240, 7)]
    assert_allclose(np.abs(np.vstack(parts)), np.abs(whole), atol=1e-6)


def test_a_backtest_with_a_share_needs_memory_like_its_result(random):
    X = low_rank(300, 150, random)
    model = RollingPCA(StreamingPCA(0.5), window=40)
    assert peak_bytes(lambda: model.backtest(X)) < 300 * 150**2 * 8 / 10


def test_a_backtest_around_pca_needs_no_min_periods(X):
    ours = RollingPCA(StreamingPCA(2), window=30).backtest(X[:60])
    theirs = RollingPCA(PCA(2), window=30).backtest(X[:60])
    assert_allclose(theirs.errors[3:], ours.errors[3:], atol=1e-9)


@pytest.mark.parametrize("share", [0.005, 0.015, 0.1])
def test_a_backtest_with_gaps_stays_near_a_refit_of_each_window(share, random):
    X = low_rank(500, 8, random)
    X[random.random(X.shape) < share] = np.nan
    inner = StreamingPCA(3, missing="impute")
    shares = RollingPCA(inner, window=200).backtest(X).explained_variance_ratio
    for row in 260, 330, 499:
        refit = clone(inner).fit(X[row - 200 : row])
        assert_allclose(shares[row], refit.explained_variance_ratio_, atol=1e-3)


def test_a_backtest_through_an_outage_is_that_of_refits(random):
    X = low_rank(200, 6, random) + 100
    X[60:140, 2] = np.nan
    X[170] = np.nan
    inner = StreamingPCA(3, missing="impute")
    found = RollingPCA(inner, window=40).fit(X[:55]).backtest(X[55:])
    for row in range(90, 102):
        refit = clone(inner).fit(X[row - 40 : row]).transform(X[[row]])
        assert_allclose(np.abs(found.scores[[row - 55]]), np.abs(refit), atol=1e-6)
    assert found.errors[140 - 55] < 5
    assert np.isnan(found.errors[170 - 55])
