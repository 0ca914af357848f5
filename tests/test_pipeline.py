import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from support import reloaded

from sklearn_rpca import RFPCA2, StreamingPCA
from sklearn_rpca.pipeline import (
    Screened,
    StreamingColumnTransformer,
    StreamingPipeline,
)


def three_steps(middle=None):
    return StreamingPipeline(
        [
            ("scale", StandardScaler()),
            ("pca", middle or StreamingPCA(2)),
            ("sgd", SGDClassifier(random_state=0)),
        ]
    )


def test_digits_are_learnt_in_chunks():
    X, y = load_digits(return_X_y=True)
    pipe = three_steps(StreamingPCA(30))
    for chunk in np.split(np.arange(1500), 15) * 3:
        pipe.partial_fit(X[chunk], y[chunk], classes=np.arange(10))
    assert pipe.score(X[1500:], y[1500:]) > 0.75


@pytest.mark.parametrize("routing", [False, True])
def test_arguments_reach_every_step(transformer, routing, X, random):
    y, weights = X[:, 0] > 3, random.integers(0, 4, len(X))
    pipe = three_steps(transformer(2))
    sgd = clone(pipe[-1])
    with config_context(enable_metadata_routing=routing):
        if routing:
            for _, step in pipe.steps:
                step.set_partial_fit_request(sample_weight=True)
            pipe["sgd"].set_partial_fit_request(classes=True)
        for part in np.split(np.arange(300), 3):
            extra = {"classes": [False, True], "sample_weight": weights[part]}
            pipe.partial_fit(X[part], y[part], **extra)
            sgd.partial_fit(pipe[:-1].transform(X[part]), y[part], **extra)
    assert_array_equal(pipe["sgd"].coef_, sgd.coef_)
    rows = StandardScaler().fit(X, sample_weight=weights).transform(X)
    expected = transformer(2).fit(rows, sample_weight=weights)
    assert_allclose(pipe["pca"].explained_variance_, expected.explained_variance_, 1e-6)


def test_addressed_arguments_nesting_and_fixed_steps(X, random):
    weights, fixed = random.random(len(X)), PCA(4).fit(Normalizer().transform(X))
    inner = StreamingPipeline([("pca", StreamingPCA(2))])
    pipe = StreamingPipeline(
        [
            ("unit", Normalizer()),
            ("skip", "passthrough"),
            ("fixed", fixed),
            ("inner", inner),
        ]
    )
    pipe.partial_fit(X, sample_weight=1, inner__pca__sample_weight=weights)
    rows = fixed.transform(Normalizer().transform(X))
    expected = StreamingPCA(2).fit_transform(rows, sample_weight=weights)
    assert_allclose(pipe.transform(X), expected)


def test_a_failure_in_the_last_step_undoes_the_others(X):
    pipe = three_steps().partial_fit(X, X[:, 0] > 3, classes=[False, True])
    before = pickle.loads(pickle.dumps(pipe))
    with pytest.raises(ValueError, match="classes"):
        pipe.partial_fit(2 * X, X[:, 0] > 3, classes=[1, 2, 3])
    assert_array_equal(pipe.decision_function(X), before.decision_function(X))
    assert pipe["scale"].n_samples_seen_ == pipe["pca"].n_samples_seen_ == len(X)


def test_clear_refusals(X):
    with pytest.raises(TypeError, match=r"'pca' \(PCA\) has no partial_fit"):
        three_steps(PCA(2)).partial_fit(X)
    with pytest.raises(TypeError, match="takes the argument 'clases'"):
        three_steps().partial_fit(X, X[:, 0] > 3, clases=[0, 1])


def test_a_frozen_step_is_left_as_it_is(X):
    frozen = FrozenEstimator(StreamingPCA(3).fit(X))
    pipe = StreamingPipeline([("frozen", frozen), ("pca", StreamingPCA(2))])
    pipe.partial_fit(X + 5, sample_weight=2)
    assert frozen.n_samples_seen_ == len(X)
    assert_allclose(pipe["pca"].mean_, frozen.transform(X + 5).mean(axis=0))


def columns_then_sgd():
    columns = StreamingColumnTransformer(
        [("pca", StreamingPCA(2), [0, 1, 2])], remainder=StandardScaler()
    )
    return StreamingPipeline([("columns", columns), ("sgd", SGDClassifier())])


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_failed_first_chunk_leaves_nothing_in_a_column_transformer(X):
    pipe, y = columns_then_sgd(), X[:, 0] > 3
    with pytest.raises(ValueError, match="classes must be passed"):
        pipe.partial_fit(X + 100, y)
    assert not hasattr(pipe["columns"], "transformers_")
    pipe.partial_fit(X, y, classes=[False, True])
    assert_allclose(pipe["columns"].named_transformers_["pca"].mean_, X[:, :3].mean(0))


def test_weights_reach_a_column_transformer_under_a_screen(X, random):
    weights, y = random.integers(1, 9, len(X)), X[:, 0] > 3
    model = Screened(columns_then_sgd()).partial_fit(X, y, [False, True], weights)
    pca = model.estimator_["columns"].named_transformers_["pca"]
    assert_allclose(pca.mean_, np.average(X[:, :3], 0, weights * model.trusted_))


def test_a_part_follows_set_params_in_mid_stream_or_raises(X):
    columns = columns_then_sgd()["columns"].partial_fit(X)
    columns.set_params(pca__half_life=0.01).partial_fit(X)
    assert_allclose(columns.named_transformers_["pca"].mean_, X[-1, :3])
    for change in {"pca__n_components": 1}, {"pca": RFPCA2(2)}, {"pca": "drop"}:
        with pytest.raises(ValueError, match="in mid-stream"):
            reloaded(columns).set_params(**change).partial_fit(X)


def test_lists_of_numbers_and_text_are_read_as_by_a_column_transformer():
    rows = [[1.5, 2.0, "a"], [2.5, 1.0, "b"], [0.5, 4.0, "a"]]
    parts = [("text", OneHotEncoder(categories=[["a", "b"]]), [2])]
    ours = StreamingColumnTransformer(parts, remainder="passthrough").partial_fit(rows)
    theirs = ColumnTransformer(parts, remainder="passthrough").fit(rows)
    assert ours.transform(rows).tolist() == theirs.transform(rows).tolist()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_scaler_does_not_learn_the_saved_index_of_an_arrow_table(method, random):
    frame = pd.DataFrame(random.normal(size=(50, 3)), random.permutation(50), [*"abc"])
    table = pytest.importorskip("pyarrow").Table.from_pandas(frame)
    pipe = StreamingPipeline([("scale", StandardScaler()), ("pca", StreamingPCA(2))])
    assert list(getattr(pipe, method)(table).feature_names_in_) == [*"abc"]
    assert_allclose(pipe.transform(table), pipe.transform(frame))
    assert not hasattr(pipe, "predict")
