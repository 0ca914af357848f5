"""Each wrapper acts as the estimator within it does, or refuses it clearly.

A class joins by being public, and by having a parameter that holds an estimator.
"""

import inspect
import re

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import (
    IsolationForest,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    SGDRegressor,
)
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVR
from support import PUBLIC, each, low_rank, output, reloaded

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    OutlierDetector,
    RobustCellwisePCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.pipeline import CellRepairer, Screened, StreamingPipeline

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
WRAPPERS = [cls for cls in PUBLIC if "estimator" in inspect.signature(cls).parameters]
RANDOM = np.random.default_rng(0)
X = low_rank(300, 6, RANDOM)
LABELS = np.arange(300) % 2
TARGET = X[:, 0] + X[:, 1] ** 2
WEIGHTS = 1.0 + 4 * (X[:, 1] > 0)
DIRTY = X + 500 * (np.arange(300) % 30 == 7)[:, None]
# A model that every wrapper can hold.
MODEL = RobustCellwisePCA(2)
# Each clear refusal names one of these.
CAUSES = "parameter|interface|kernel|FrozenEstimator|sample_weight|contamination"
HELD = {
    "ours": lambda: clone(MODEL),
    "foreign": lambda: PCA(2),
    "pipeline": lambda: make_pipeline(StandardScaler(), PCA(2)),
    "search": lambda: GridSearchCV(StreamingPCA(), {"n_components": [1, 2]}),
    "stack": lambda: StackingRegressor([("ridge", Ridge())]),
    "frozen": lambda: FrozenEstimator(clone(MODEL).fit(X)),
    "frozen foreign": lambda: FrozenEstimator(PCA(2).fit(X)),
    "nested frozen": lambda: RotatedPCA(FrozenEstimator(clone(MODEL).fit(X))),
    "pairwise": lambda: RKFPCA2(2, kernel="precomputed"),
    "foreign pairwise": lambda: KernelPCA(2, kernel="precomputed"),
}


def around(cls, held):
    return cls(held, contamination=0.1) if cls is OutlierDetector else cls(held)


def result(model):
    return (
        model.predict(X)
        if not hasattr(model, "transform") and isinstance(model, Screened)
        else output(model, X)
    )


def fingerprint(held):
    """Return what would show any change in an estimator, or in a frozen one's model."""
    parts = [held, *held.get_params().values()]
    fitted = [part.estimator for part in parts if isinstance(part, FrozenEstimator)]
    return (
        repr(held),
        sorted(vars(held)),
        joblib.hash([one.transform(X) for one in fitted]),
        [sorted(vars(one)) for one in fitted],
    )


@pytest.mark.filterwarnings("ignore:The scoring")
@each(WRAPPERS)
@pytest.mark.parametrize("kind", HELD)
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("weights", [{}, {"sample_weight": WEIGHTS}], ids=len)
def test_what_is_held_serves_or_is_refused_and_never_changes(
    make, kind, routing, weights
):
    held = HELD[kind]()
    before = fingerprint(held)
    model = around(make, held)
    with config_context(enable_metadata_routing=routing):
        try:
            model.fit(X + 1, LABELS, **weights)
        except (TypeError, ValueError) as error:
            refusal = error
        else:
            refusal = None
            assert np.isfinite(result(model)).all()
            if hasattr(model, "partial_fit") and hasattr(held, "partial_fit"):
                model.partial_fit(2 * X, LABELS, **weights)
            assert_allclose(result(reloaded(model)), result(model), atol=1e-8)
    assert fingerprint(held) == before
    if refusal:
        assert re.search(CAUSES, str(refusal))
        assert not model.__sklearn_is_fitted__()
        assert kind != "ours" or weights


@each(WRAPPERS)
def test_weights_count_or_are_refused(make):
    model = around(make, MODEL)
    if "sample_weight" not in inspect.signature(model.fit).parameters:
        with pytest.raises(TypeError, match="sample_weight"):
            model.fit(X, LABELS, sample_weight=WEIGHTS)
        return
    model.fit(X, LABELS, sample_weight=WEIGHTS)
    assert model.estimator_.mean_[1] > X[:, 1].mean() + 0.3 * X[:, 1].std()


@each(WRAPPERS)
def test_an_unknown_argument_is_an_error(make):
    with pytest.raises(TypeError, match="colour"):
        around(make, MODEL).fit(X, LABELS, colour=LABELS)


@each(WRAPPERS)
def test_a_failed_first_call_leaves_nothing(make):
    model = around(make, MODEL)
    with pytest.raises(ValueError, match=r"(?i)inf"):
        model.partial_fit(np.vstack([X[1:], X[:1] * np.inf]), LABELS)
    fresh = around(make, MODEL).partial_fit(X, LABELS)
    assert_array_equal(result(model.partial_fit(X, LABELS)), result(fresh))


@each(WRAPPERS)
def test_a_change_in_mid_stream_is_applied_or_refused(make):
    model = around(make, clone(MODEL)).partial_fit(X, LABELS)
    with pytest.raises(ValueError, match="mid-stream"):
        model.set_params(estimator__n_components=3).partial_fit(X, LABELS)
    model.set_params(estimator__n_components=2, estimator__half_life=500)
    if "window" in model.get_params():
        with pytest.raises(ValueError, match="half_life"):
            model.partial_fit(X, LABELS)
        return
    model.partial_fit(X, LABELS)
    assert getattr(model, "monitors_", [model])[0].estimator_.half_life == 500


@each([RotatedPCA, OutlierDetector, CellRepairer, Screened])
def test_a_frozen_model_is_used_as_it_is(make):
    frame = pd.DataFrame(X, columns=[*"abcdef"])
    fitted = clone(MODEL).fit(frame)
    model = make(FrozenEstimator(fitted)).fit(2 * frame + 1, LABELS)
    assert_array_equal(model.partial_fit(frame - 1).estimator_.mean_, fitted.mean_)
    if make is not Screened:
        with pytest.raises(ValueError, match="frozen model was fitted"):
            model.fit(frame[[*"bacdef"]])


@pytest.mark.parametrize(
    "screen",
    [
        RFPCA2(3),
        make_pipeline(StandardScaler(), RFPCA2(3)),
        IsolationForest(contamination=0.01),
    ],
    ids=["ours", "pipeline", "forest"],
)
def test_a_frozen_screen_is_used_as_it_is(screen):
    shifted = X + 40 * (np.arange(300) < 200)[:, None]
    model = Screened(Ridge(), screen=FrozenEstimator(clone(screen).fit(X)))
    trusted = model.fit(shifted, TARGET).trusted_
    assert not trusted[:200].any() and trusted[200:].mean() > 0.9


def search(**params):
    return GridSearchCV(Ridge(), {"alpha": [1, 10]}, **params)


@pytest.mark.filterwarnings("ignore:The scoring")
@pytest.mark.parametrize(
    "last",
    [
        Ridge(),
        search(),
        VotingRegressor([("a", Ridge())]),
        StackingRegressor([("a", Ridge())]),
    ],
    ids=lambda last: type(last).__name__,
)
@pytest.mark.parametrize("scaled", [False, True])
def test_screened_trains_the_bare_estimator_on_the_trusted_rows(last, scaled):
    bare = make_pipeline(StandardScaler(), clone(last)) if scaled else clone(last)
    model = Screened(bare).fit(DIRTY, TARGET, sample_weight=WEIGHTS)
    kept = model.trusted_
    names = (
        [f"{name}__sample_weight" for name, _ in bare.steps]
        if scaled
        else ["sample_weight"]
    )
    bare.fit(DIRTY[kept], TARGET[kept], **dict.fromkeys(names, WEIGHTS[kept]))
    assert not kept[7::30].any()
    assert_allclose(model.predict(X), bare.predict(X))


def test_a_predictor_never_trains_without_its_weights():
    with pytest.raises(TypeError, match="sample_weight"):
        Screened(make_pipeline(StandardScaler(), KNeighborsRegressor())).fit(
            X, TARGET, WEIGHTS
        )
    pipe = StreamingPipeline(
        [("scale", StandardScaler()), ("simca", SIMCAClassifier())]
    )
    with pytest.raises(TypeError, match="sample_weight"):
        pipe.partial_fit(X, LABELS, sample_weight=WEIGHTS)


class Recorder(Ridge):
    def fit(self, X, y, **params):
        self.params_ = params
        return super().fit(X, y)


@pytest.mark.parametrize("convert", [np.asarray, list, pd.Series, pl.Series])
def test_only_the_arguments_of_rows_are_cut(convert):
    model = Screened(make_pipeline(Recorder()))
    model.fit(
        DIRTY,
        TARGET,
        recorder__groups=convert(np.arange(300)),
        recorder__X_val=X,
        recorder__rounds=3,
    )
    given = model.estimator_[-1].params_
    assert_array_equal(given["groups"], np.flatnonzero(model.trusted_))
    assert given["X_val"] is X and given["rounds"] == 3


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_search_from_an_outer_one(routing):
    groups = np.arange(300) // 20
    with config_context(enable_metadata_routing=routing):
        model = Screened(search(cv=GroupKFold(3)))
        scores = cross_val_score(model, X, X[:, 0], params={"groups": groups})
    assert scores.min() > 0.99


@pytest.mark.parametrize("alias", [None, True, "w"])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_routed_weights_arrive(alias, in_pipeline):
    with config_context(enable_metadata_routing=True):
        inner = Ridge().set_fit_request(sample_weight=alias or in_pipeline or None)
        outer = make_pipeline(Screened(make_pipeline(inner) if in_pipeline else inner))
        outer.fit(X, TARGET, **{"w" if alias == "w" else "sample_weight": WEIGHTS})
    kept = outer[0].trusted_
    expected = Ridge().fit(X[kept], TARGET[kept], WEIGHTS[kept])
    assert_allclose(outer.predict(X), expected.predict(X))


@pytest.mark.parametrize("alias", [None, True, False, "w"])
def test_the_request_of_an_estimator_with_callbacks_holds(alias):
    labels = np.median(TARGET) < TARGET
    with config_context(enable_metadata_routing=True):
        inner = LogisticRegression().set_fit_request(sample_weight=alias)
        scaler = StandardScaler().set_fit_request(sample_weight=alias is False)
        outer = make_pipeline(scaler, Screened(inner))
        outer.fit(X, labels, **{"w" if alias == "w" else "sample_weight": WEIGHTS})
    kept, scaled = outer[1].trusted_, outer[0].transform(X)
    weights = None if alias is False else WEIGHTS[kept]
    expected = LogisticRegression().fit(scaled[kept], labels[kept], weights)
    assert_allclose(outer[1].estimator_.coef_, expected.coef_)


@pytest.mark.parametrize("library", ["default", "pandas", "polars"])
def test_an_encoder_leaks_no_target(library):
    random = np.random.default_rng(1)
    codes = random.integers(0, 150, (600, 2)).astype(float)
    codes[5] = 1e6
    noise = random.normal(size=600)
    model = Screened(TargetEncoder().set_output(transform=library))
    encoded = np.asarray(model.fit_transform(codes, noise))
    assert abs(np.corrcoef(encoded[:, 0], noise)[0, 1]) < 0.15
    assert_allclose(encoded[5], noise[model.trusted_].mean())


def test_fit_transform_keeps_the_order_of_the_rows():
    frame = pd.DataFrame(DIRTY, np.arange(300)[::-1]).add_prefix("x")
    model = Screened(StandardScaler().set_output(transform="pandas"))
    pd.testing.assert_frame_equal(model.fit_transform(frame), model.transform(frame))
    model = Screened(OneHotEncoder(handle_unknown="ignore"))
    encoded = model.fit_transform(DIRTY.round())
    assert (
        sparse.issparse(encoded) and not (encoded != model.transform(DIRTY.round())).nnz
    )


def test_a_precomputed_kernel_is_refused():
    with pytest.raises(ValueError, match="precomputed"):
        Screened(SVR(kernel="precomputed")).fit(X @ X.T, TARGET)


def test_a_stream_follows_its_screen_and_its_learner():
    learner = StreamingPipeline(
        [
            ("pca", MRPCA(2)),
            ("sgd", SGDRegressor(random_state=np.random.RandomState(0))),
        ]
    )
    model = Screened(learner).partial_fit(X, TARGET)
    model.set_params(screen__half_life=900, estimator__sgd__alpha=0.5)
    model.partial_fit(X, TARGET)
    assert (model.screen_.half_life, model.estimator_[-1].alpha) == (900, 0.5)


def test_numeric_labels_in_another_order_are_refused():
    frame = pd.DataFrame(X)
    model = Screened(LinearRegression()).fit(frame, TARGET)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "cv",
    [
        [(np.arange(200), np.arange(200, 300))],
        PredefinedSplit(np.repeat([-1, 0], [200, 100])),
    ],
    ids=["list", "predefined"],
)
def test_fixed_folds_keep_their_rows(cv):
    seen = []
    model = Screened(
        make_pipeline(search(cv=cv, scoring=lambda _, rows, y: seen.append(y) or 0))
    )
    numbers = np.arange(300.0)
    trusted = model.fit(DIRTY, numbers).trusted_
    assert_array_equal(seen[0], numbers[200:][trusted[200:]])


def test_a_cross_decomposition_transforms_its_targets_too():
    model = Screened(PLSRegression(2))
    scores, targets = model.fit_transform(DIRTY, TARGET)
    assert_allclose(
        np.hstack([scores, targets]), np.hstack(model.transform(DIRTY, TARGET))
    )
