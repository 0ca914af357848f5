"""Screened, CellRepairer, OutlierDetector and StreamingColumnTransformer."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, OutlierMixin, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDRegressor
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor, LocalOutlierFactor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks
from support import clean, feed, rate, reloaded

from sklearn_rpca import MRPCA, RFPCA2, OutlierDetector, StreamingPCA
from sklearn_rpca.exceptions import DataWarning
from sklearn_rpca.pipeline import (
    Screened,
    StreamingColumnTransformer,
    StreamingPipeline,
)

SLOPES = np.arange(10.0)


def dirty(n_rows, share=0.1, seed=0):
    """Return rows, a target that the good ones predict exactly, and the bad ones."""
    random = np.random.default_rng(seed)
    X, bad = clean(n_rows, seed), random.random(n_rows) < share
    y = X @ SLOPES
    return X + 30 * bad[:, None] * random.normal(size=X.shape), y, bad


@pytest.mark.parametrize(
    "screen",
    [
        None,
        IsolationForest(contamination=0.15, random_state=0),
        LocalOutlierFactor(contamination=0.15),
        make_pipeline(StandardScaler(), RFPCA2(3)),
    ],
    ids=repr,
)
def test_it_is_its_estimator_on_the_trusted_rows(screen):
    X, y, bad = dirty(600)
    model = reloaded(Screened(LinearRegression(), screen=screen).fit(X, y))
    assert is_regressor(model) and not is_classifier(model)
    assert not model.trusted_[bad].any()
    assert model.trusted_[~bad].mean() > 0.9
    assert_allclose(model.predict(X), X @ SLOPES)
    assert not hasattr(model, "transform") and not hasattr(model, "partial_fit")


@pytest.mark.parametrize("n_small", [3, 12, 60])
@pytest.mark.parametrize("chunk", [None, 100])
def test_a_small_class_is_not_taken_for_outliers(n_small, chunk, random):
    X, _, bad = dirty(800, 0.05)
    y = np.where(random.permutation(800) < n_small, "rare", "usual")
    X[y == "rare"] += 25
    model, trusted = Screened(GaussianNB()), []
    for span in np.split(np.arange(800), 800 // (chunk or 800)):
        model.partial_fit(X[span], y[span], ["rare", "usual"]) if chunk else model.fit(
            X, y
        )
        trusted.extend(model.trusted_)
    assert np.array(trusted)[(y == "rare") & ~bad].mean() > 0.8
    assert not np.array(trusted)[(y == "usual") & bad].any()


class Refusing(OutlierMixin, BaseEstimator):
    def __init__(self, share=1.0):
        self.share = share

    def fit(self, X, y=None):
        return self

    def predict(self, X):
        return np.where(np.arange(len(X)) < self.share * len(X), -1, 1)


def test_refusing_all_is_an_error_and_many_a_warning():
    X, y, _ = dirty(100, 0)
    with pytest.warns(DataWarning, match="refused 30% of the rows"):
        model = Screened(LinearRegression(), screen=Refusing(0.3)).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="refused every row"):
        model.set_params(screen__share=1).fit(X, -y)
    assert_array_equal(model.predict(X), before)
    with pytest.raises(TypeError, match="must be a robust estimator"):
        Screened(LinearRegression(), screen=StreamingPCA()).fit(X, y)


def test_weights_reach_both_parts_with_and_without_routing(random):
    X, y, _ = dirty(300)
    y, weights = y + random.normal(size=300), random.integers(0, 3, 300)
    expected = Screened(LinearRegression()).fit(X.repeat(weights, 0), y.repeat(weights))
    pipe = make_pipeline(StandardScaler(), LinearRegression())
    assert_allclose(Screened(pipe).fit(X, y, weights).predict(X), expected.predict(X))
    with config_context(enable_metadata_routing=True):
        for step in pipe:
            step.set_fit_request(sample_weight=True)
        found = cross_validate(
            Screened(pipe),
            X,
            y,
            params={"sample_weight": weights},
            scoring=lambda *_: 0,
            cv=[(np.arange(300), [0])],
            return_estimator=True,
        )
    assert_allclose(found["estimator"][0].predict(X), expected.predict(X))
    with pytest.raises(TypeError, match=r"KNeighborsRegressor.*sample_weight"):
        Screened(KNeighborsRegressor()).fit(X, y, weights)


def test_a_search_and_a_table_with_text():
    X, y, _ = dirty(400)
    frame = pd.DataFrame(X).add_prefix("x").assign(site=["a", "b"] * 200)
    numbers = list(frame)[:10]
    model = Screened(
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["site"]), (PCA(), numbers)),
            LogisticRegression(),
        ),
        screen=make_pipeline(
            make_column_transformer(("passthrough", numbers)), RFPCA2(3)
        ),
    )
    grid = {"estimator__columntransformer__pca__n_components": [1, 6]}
    assert (
        GridSearchCV(model, grid, cv=2).fit(frame, y > np.median(y)).best_score_ > 0.85
    )
    search = GridSearchCV(
        Screened(LinearRegression()), {"screen__n_components": [2, 3]}
    )
    assert search.fit(X, y).best_estimator_.screen_.n_components_ in (2, 3)


def test_a_screened_transformer_keeps_every_row_and_its_labels():
    frame = pd.DataFrame(dirty(300)[0], np.arange(300) * 2).add_prefix("x")
    pipe = make_pipeline(Screened(PCA(2))).set_output(transform="pandas")
    scores = pipe.fit_transform(frame)
    assert scores.index.equals(frame.index)
    expected = PCA(2).fit(frame[pipe[0].trusted_]).transform(frame)
    assert_allclose(scores[["pca0", "pca1"]], expected)


def test_a_screened_stream_stays_bounded_and_survives_a_failure():
    X, y, _ = dirty(24_000)
    steps = [("scale", StandardScaler()), ("fit", SGDRegressor(random_state=0))]
    model, sizes = Screened(StreamingPipeline(steps)), []
    for span in np.split(np.arange(24_000), 24):
        sizes.append(len(pickle.dumps(model.partial_fit(X[span], y[span]))))
    assert sizes[-1] < 1.1 * sizes[8]
    assert model.score(clean(500), clean(500) @ SLOPES) > 0.98
    assert not model.partial_fit(X[:1] + 500, y[:1]).trusted_.any()
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:100], y[:100] * np.nan)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("model", [None, RFPCA2(0.9)])
@pytest.mark.parametrize("chunk", [None, 500])
def test_auto_flags_the_bad_rows(model, chunk):
    X, _, bad = dirty(4000, 0.05)
    detector = OutlierDetector(model)
    detector = feed(detector, X, chunk) if chunk else detector.fit(X)
    labels = reloaded(detector).predict(X)
    assert rate(labels[bad]) > 0.95 and rate(labels[~bad]) < 0.03
    if model is not None:
        refused = np.mean(detector.estimator_.membership(X) < 0.1)
        assert_allclose(rate(labels), refused, atol=0.012 if chunk else 1e-3)


def test_a_given_contamination_and_a_model_that_refuses_nothing():
    X = dirty(1000)[0]
    detector = OutlierDetector(StreamingPCA(3), contamination=0.2)
    assert (
        rate(detector.fit_predict(X))
        == rate(feed(clone(detector), X, 70).predict(X))
        == 0.2
    )
    # New rows get twice their likelihood under probabilistic PCA, less a constant.
    history, new = np.split(clean(2000), [1500])
    scores = detector.fit(history).score_samples(new)
    expected = 2 * PCA(3).fit(history).score_samples(new)
    assert_allclose(scores - scores.mean(), expected - expected.mean(), atol=0.3)
    with pytest.raises(ValueError, match="refuses no rows"):
        OutlierDetector(StreamingPCA(3)).fit(X)


def test_a_chunk_larger_than_the_sample_does_not_count_its_weights_twice():
    X = clean(20_000)
    X[::10] *= 3
    weights = np.where(np.arange(20_000) % 10, 1.0, 3.0)
    detector = OutlierDetector(StreamingPCA(3), contamination=0.2)
    detector.partial_fit(X, sample_weight=weights)
    flagged = np.average(detector.predict(X) < 0, weights=weights)
    assert_allclose(flagged, 0.2, atol=0.03)


def mixed(n_rows):
    return (
        pd.DataFrame(clean(n_rows))
        .add_prefix("x")
        .assign(site=np.resize(["a", "b", "c"], n_rows))
    )


@pytest.mark.parametrize("routing", [False, True])
def test_streamed_columns_equal_fitted_ones(routing, random):
    frame, weights = mixed(300), random.integers(1, 3, 300)
    parts = [
        ("pca", StreamingPCA(2), ["x0", "x1", "x2"]),
        ("site", OneHotEncoder(categories=[[*"abc"]]), ["site"]),
        ("none", MRPCA(), []),
    ]
    expected = ColumnTransformer(parts, remainder=StandardScaler()).fit(
        frame.loc[frame.index.repeat(weights)]
    )
    model = StreamingColumnTransformer(parts, remainder=StandardScaler())
    with config_context(enable_metadata_routing=routing):
        for part in [parts[0][1], parts[2][1], model.remainder] * routing:
            part.set_partial_fit_request(sample_weight=True)
        for span in np.split(np.arange(300), [1, 100]):
            model = reloaded(
                model.partial_fit(frame.iloc[span], sample_weight=weights[span])
            )
    assert_allclose(model.transform(frame), expected.transform(frame), atol=1e-9)
    assert_array_equal(model.get_feature_names_out(), expected.get_feature_names_out())
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(frame.assign(x9=np.inf))
    assert_allclose(model.transform(frame), expected.transform(frame), atol=1e-9)


def test_a_part_that_cannot_learn_is_named():
    with pytest.warns(UserWarning, match="'site' has no partial_fit"):
        StreamingColumnTransformer([("site", OneHotEncoder(), ["site"])]).partial_fit(
            mixed(9)
        )


@pytest.mark.parametrize(
    "holder",
    [
        make_pipeline(MRPCA(2)),
        make_union(MRPCA(2)),
        make_column_transformer((make_pipeline(MRPCA(2)), [0, 1, 2])),
    ],
    ids=repr,
)
def test_a_fitted_step_that_stops_its_learners_is_named(holder, X):
    with pytest.warns(UserWarning, match="StreamingColumnTransformer.*FrozenEstimator"):
        StreamingPipeline([("held", holder.fit(X)), ("pca", MRPCA())]).partial_fit(X)
    StreamingPipeline(
        [("held", FrozenEstimator(holder)), ("pca", MRPCA())]
    ).partial_fit(X)


def test_the_columns_pass_the_checks_that_scikit_learns_pass():
    def failed(cls):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = estimator_checks.check_estimator(
                cls([("scale", StandardScaler(), [0, 1])]), on_fail=None
            )
        return {one["check_name"] for one in results if one["status"] == "failed"}

    assert failed(StreamingColumnTransformer) <= failed(ColumnTransformer)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("n_flagged", [4, 18, 30])
def test_rows_beyond_a_kernels_reach_are_ranked_by_distance(dtype, n_flagged):
    X = StandardScaler().fit_transform(clean(200))
    X[:20] += np.arange(40, 20, -1)[:, None] * np.repeat([1, -1], 10)[:, None]
    labels = OutlierDetector(contamination=n_flagged / 200).fit_predict(X.astype(dtype))
    assert (labels == -1).sum() == n_flagged
    assert (labels[: min(n_flagged, 10)] == -1).all()


@pytest.mark.parametrize("share", [0.02, 0.08])
@pytest.mark.parametrize("streams", [False, True])
def test_the_default_screen_keeps_a_rare_category(share, streams):
    X, y, bad = dirty(1000, 0.05)
    rare = np.random.default_rng(1).random(1000) < share
    X = np.column_stack([X, rare])
    y = y + 50 * rare
    if streams:
        model = Screened(SGDRegressor(eta0=1e-5))
        model.partial_fit(X[:500], y[:500]).partial_fit(X[500:], y[500:])
        rare, bad = rare[500:], bad[500:]
    else:
        model = Screened(LinearRegression()).fit(X, y)
        assert model.estimator_.coef_[-1] == pytest.approx(50)
    assert model.trusted_[rare & ~bad].mean() > 0.8
    assert not model.trusted_[bad].any()


def test_rows_without_weight_do_not_count_as_refused():
    X, y, bad = dirty(400, 0.4)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = Screened(LinearRegression()).fit(X, y, sample_weight=1.0 * ~bad)
    assert_allclose(model.estimator_.coef_, SLOPES, atol=1e-6)


def test_a_column_transformer_passes_on_the_columns_of_an_arrow_table():
    table = pytest.importorskip("pyarrow").table({"a": [1.0, 3.0], "b": [2.0, 7.0]})
    parts = [("scale", StandardScaler(), ["a"])]
    model = StreamingColumnTransformer(parts, remainder="passthrough")
    assert_allclose(model.partial_fit(table).transform(table), [[-1, 2], [1, 7]])
