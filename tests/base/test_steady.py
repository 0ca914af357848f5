"""A learner behind a streamed PCA gets steady features, and there is one truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import reloaded, structured

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)
from sklearn_rpca.pipeline import (
    Screened,
    StreamingColumnTransformer,
    StreamingPipeline,
)

STEPS = [
    MRPCA(6),
    StreamingPCA(6, whiten=True, half_life=500),
    StreamingPCA(0.999),
    RFPCA2(6),
    RobustCellwisePCA(6),
    RKFPCA2(12, gamma=0.02),
    RotatedPCA(StreamingPCA(6)),
    RollingPCA(StreamingPCA(6), window=300),
    Screened(StreamingPCA(6)),
    StreamingColumnTransformer([("pca", MRPCA(4), [0, 1, 2, 3])], remainder=MRPCA(2)),
]
every_step = pytest.mark.parametrize("step", STEPS, ids=lambda step: repr(step)[:30])


def pipeline(*steps):
    return StreamingPipeline(
        [(f"step{at}", clone(one)) for at, one in enumerate(steps)]
    )


def trained(*front, n_rows=1200, look=None):
    """Train on columns of equal variance, whose axes turn with every chunk."""
    X = np.random.default_rng(0).normal(size=(n_rows, 6))
    y = X.sum(axis=1) > 0
    sgd = SGDClassifier("log_loss", learning_rate="constant", eta0=0.1, random_state=0)
    pipe = pipeline(*front, sgd)
    for rows in np.array_split(np.arange(n_rows), n_rows // 100):
        pipe.partial_fit(X[rows], y[rows], classes=[False, True])
        pipe = look(pipe) if look else pipe
    return pipe, X, y


@pytest.mark.parametrize("make", [MRPCA, RFPCA2])
def test_a_linear_target_is_fitted_throughout(make, random):
    X = random.normal(size=(6000, 10))
    pipe, scores = pipeline(make(10), SGDRegressor(random_state=0)), []
    for chunk in np.split(X, 60):
        pipe.partial_fit(chunk, chunk.sum(axis=1))
        scores.append(pipe.score(X[:300], X[:300].sum(axis=1)))
    assert min(scores[15:]) > 0.995


@every_step
def test_every_way_to_predict_agrees(step):
    pipe, X, y = trained(StandardScaler(), step)
    expected = pipe.decision_function(X)
    assert pipe.score(X, y) > 0.95
    assert_array_equal(pipe[-1].decision_function(pipe[:-1].transform(X)), expected)
    assert_array_equal(Pipeline(pipe.steps).decision_function(X), expected)
    exported = pipe.to_sklearn()
    assert type(exported) is Pipeline
    assert_allclose(exported.decision_function(X), expected, atol=1e-9)
    is_ours = isinstance(step, RKFPCA2 | RobustCellwisePCA)
    assert (b"sklearn_rpca" in pickle.dumps(exported)) == is_ours
    pipe.set_params(step2=FrozenEstimator(pipe[-1]))
    assert_array_equal(pipe.decision_function(X), expected)
    assert pipe.partial_fit(X[::-1]).score(X, y) > 0.93
    assert_allclose(exported.decision_function(X), expected, atol=1e-9)


@every_step
def test_looking_and_saving_change_nothing(step):
    def look(pipe):
        hasattr(pipe[1], "components_")
        return reloaded(pipe)

    plain, X, _ = trained(StandardScaler(), step, n_rows=700)
    watched, _, _ = trained(StandardScaler(), step, n_rows=700, look=look)
    assert_allclose(watched.decision_function(X), plain.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("behind", [[], [StandardScaler()]])
def test_the_features_keep_the_distances_of_the_batch_pipeline(behind):
    X = structured(600)
    pipe = pipeline(StandardScaler(), MRPCA(3), *behind, SGDRegressor())
    for chunk in np.split(X[np.argsort(X[:, 0])], 30):
        pipe.partial_fit(chunk, chunk[:, 0])
    batch = make_pipeline(StandardScaler(), PCA(3, whiten=bool(behind))).fit(X)
    features = pipe[:2].transform(X)
    assert_allclose(pdist(features), pdist(batch.transform(X)), atol=1e-8)
    assert_allclose(pipe[1].explained_variance_, batch[1].explained_variance_)
    restored = batch.inverse_transform(batch.transform(X))
    assert_allclose(pipe[:2].inverse_transform(features), restored)


def test_classes_that_come_one_after_another_keep_their_places(random):
    y = np.repeat(np.arange(3), 400)
    X = random.normal(size=(1200, 5)) + 5 * np.eye(5)[y]
    pipe = pipeline(MRPCA(3), GaussianNB())
    for rows in np.split(np.arange(1200), 12):
        pipe.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert pipe.score(X, y) > 0.97


@pytest.mark.parametrize("make", [MRPCA, RFPCA2])
def test_small_chunks_of_a_sorted_table_leave_the_features_near_zero(make, random):
    X = random.normal(size=(1000, 3)) + np.linspace(0, 30, 1000)[:, None] * [1, 1, 0]
    pipe = pipeline(StandardScaler(), make(2), GaussianNB())
    for chunk in np.split(X, 200):
        pipe.partial_fit(chunk, chunk[:, 2] > 0, classes=[False, True])
    features = pipe[:-1].transform(X)
    # A steady trend puts each chunk √3 deviations ahead, and the shift at twice that.
    assert abs(features.mean(axis=0)).max() < 3.5 * features.std(axis=0).max()


def test_a_row_that_moves_a_scale_far_gets_features_in_the_new_units(random):
    X = random.normal(size=(401, 1)) + random.normal(size=(401, 4))
    X[400, 0] = 1e4
    pipe = pipeline(StandardScaler(), MRPCA(4), GaussianNB())
    for chunk in X[:400], X[400:]:
        pipe.partial_fit(chunk, np.zeros(len(chunk)), classes=[0])
    expected = pdist(StandardScaler().fit_transform(X))
    assert_allclose(pdist(pipe[:-1].transform(X)), expected)


def test_a_share_may_grow_from_a_first_chunk_of_one_row(X):
    pipe, y = pipeline(StreamingPCA(0.99), SGDRegressor(random_state=0)), X[:, 1] - 3
    for rows in [[0], *np.split(np.tile(np.arange(300), 5), 15)]:
        pipe.partial_fit(X[rows], y[rows])
    assert pipe.score(X, y) > 0.95
    assert pipe[0].n_components_ == PCA(0.99).fit(X).n_components_


@pytest.mark.parametrize("behind", [[], [StandardScaler()]])
def test_a_stream_goes_on_from_a_fit_and_a_fit_starts_afresh(behind):
    pipe, X, y = trained(MRPCA(6), *behind)
    pipe.fit(X[:600], y[:600])
    assert_array_equal(pipe[0].transform(X), MRPCA(6).fit(X[:600]).transform(X))
    pipe.steps[-1] = "last", FrozenEstimator(pipe[-1])
    assert pipe.partial_fit(X[600:]).score(X, y) > 0.93


def test_an_export_keeps_the_names_that_the_learner_knows(X):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    pipe = pipeline(StandardScaler(), MRPCA(2), SGDRegressor())
    pipe.set_output(transform="pandas").partial_fit(frame, X[:, 0])
    assert_allclose(pipe.to_sklearn().predict(frame), pipe.predict(frame))


def test_the_state_does_not_grow():
    sizes = []
    trained(
        StandardScaler(),
        MRPCA(3),
        n_rows=3000,
        look=lambda pipe: sizes.append(len(pickle.dumps(pipe))) or pipe,
    )
    assert sizes[-1] <= sizes[3] + 20
