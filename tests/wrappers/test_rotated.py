"""The varimax rotation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support import LINEAR, assert_same_up_to_sign, each, reloaded, with_gaps

from sklearn_rpca import (
    RFPCA2,
    RKFPCA2,
    IncrementalPCA,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)

# R's varimax(eps = 1e-15) of three axes of iris times their deviations, by normalize.
FROM_R = {
    True: [
        [0.4622458, -0.0753302, 1.4247912, 0.6816797],
        [-0.6852569, 0.0129115, -0.9100388, -0.2870723],
        [-0.0085370, -0.4262647, 0.5025826, 0.1427245],
    ],
    False: [
        [0.7168624, -0.1919852, 1.7634020, 0.7411935],
        [0.3964458, 0.1456885, 0.0346870, -0.0820657],
        [-0.1107256, -0.3598048, -0.0005018, -0.1066084],
    ],
}


def grouped(n_rows, random, sizes=(3.0, 2.9, 2.8)):
    factors = random.normal(size=(n_rows, 3)) * sizes
    return np.repeat(factors, 4, axis=1) + 0.5 * random.normal(size=(n_rows, 12))


@pytest.mark.parametrize("normalize", [True, False])
def test_it_agrees_with_r(normalize):
    model = RotatedPCA(StreamingPCA(3), normalize=normalize).fit(load_iris().data)
    assert_same_up_to_sign(model.loadings_.T, np.transpose(FROM_R[normalize]), 2e-6)


@each([*LINEAR, RobustCellwisePCA, IncrementalPCA])
@pytest.mark.parametrize("whiten", [False, True])
def test_scores_have_unit_variance_and_restore_the_inner_rows(make, whiten, random):
    X = grouped(1000, random)
    model, inner = RotatedPCA(make(3, whiten=whiten)).fit(X), make(3).fit(X)
    scores, robust = model.transform(X), hasattr(inner, "membership")
    assert_allclose(np.cov(scores.T), np.eye(3), atol=0.06 if robust else 1e-9)
    assert_allclose(
        model.inverse_transform(scores),
        inner.inverse_transform(inner.transform(X)),
        atol=1e-9,
    )
    assert_allclose(
        model.explained_variance_ratio_.sum(), inner.explained_variance_ratio_.sum()
    )
    assert ((np.abs(model.correlation_loadings_) > 0.9).sum(axis=1) == 4).all()


def test_components_are_the_weights_of_the_scores(X):
    model = RotatedPCA(StreamingPCA(3, standardize=True)).fit(X)
    scaled = (X - model.mean_) / model.scale_
    assert_allclose(scaled @ model.components_.T, model.transform(X), atol=1e-10)
    assert_allclose(model.transform(X).T @ scaled / 299, model.loadings_, atol=1e-10)


@pytest.mark.parametrize(
    "inner", [StreamingPCA(3, half_life=100), RollingPCA(StreamingPCA(3), window=200)]
)
def test_a_stream_keeps_order_and_signs_while_variances_cross(inner, random):
    model = RotatedPCA(inner).partial_fit(grouped(1, random))
    model.transform(grouped(1, random))
    first = model.partial_fit(grouped(200, random, (5, 3, 1.5))).correlation_loadings_
    for sizes in np.linspace((5, 3, 1.5), (1.5, 3, 5), 40):
        model = reloaded(model).partial_fit(grouped(50, random, sizes))
        assert_allclose(model.correlation_loadings_, first, atol=0.45)


def test_gaps_weights_frames_and_dask(random):
    X, weights = with_gaps(grouped(400, random)), random.integers(1, 3, 400)
    frame = pd.DataFrame(X, np.arange(400) + 9).add_prefix("item ")
    model = RotatedPCA(StreamingPCA(3, missing="impute")).set_output(transform="pandas")
    expected = model.fit(frame.loc[frame.index.repeat(weights)]).transform(frame)
    scores = model.fit(frame, sample_weight=weights).transform(frame)
    pd.testing.assert_frame_equal(scores, expected, atol=1e-2)
    assert model.impute(frame).columns.equals(frame.columns)
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=(100, -1))
    model = RotatedPCA(StreamingPCA(3, missing="impute")).fit(lazy)
    assert_allclose(model.transform(lazy).compute(), model.transform(X))


def test_a_search_and_refusals():
    X, y = load_iris(return_X_y=True)
    pipe = make_pipeline(RotatedPCA(StreamingPCA()), LogisticRegression())
    search = GridSearchCV(pipe, {"rotatedpca__estimator__n_components": [1, 3]})
    assert search.fit(X, y).best_score_ > 0.9
    with pytest.raises(ValueError, match="kernel model has no loadings"):
        RotatedPCA(RKFPCA2()).fit(X)
    model = RotatedPCA(StreamingPCA(2)).fit(X)
    with pytest.raises(ValueError, match="changed from 2 to 3"):
        model.set_params(estimator__n_components=3).partial_fit(X)
    assert model.estimator_.n_components == 2


def test_scikit_learns_pca_can_be_rotated(X):
    frame = pd.DataFrame(X).add_prefix("x")
    theirs, ours = (RotatedPCA(make(2)).fit(frame) for make in (PCA, StreamingPCA))
    assert_allclose(theirs.transform(frame), ours.transform(frame), atol=1e-9)
    scores = ours.transform(frame)
    assert_allclose(theirs.inverse_transform(scores), ours.inverse_transform(scores))
    assert_allclose(theirs.score_samples(frame), ours.score_samples(frame))
    assert not any(hasattr(theirs, name) for name in ("partial_fit", "diagnostics"))
    with pytest.raises(TypeError, match="PCA takes no sample_weight"):
        theirs.fit(frame, sample_weight=np.arange(300))


@pytest.mark.parametrize("make", [StreamingPCA, RFPCA2, RobustCellwisePCA])
def test_both_wrappers_hand_on_the_same_methods(make, X):
    inner = make(2).fit(X)
    names = "score_samples reconstruction_error impute membership repair cell_residuals"
    for wrapper in (RotatedPCA(make(2)).fit(X), RollingPCA(make(2), window=300).fit(X)):
        for name in names.split():
            assert hasattr(wrapper, name) == hasattr(inner, name)
            if hasattr(inner, name):
                assert_allclose(getattr(wrapper, name)(X), getattr(inner, name)(X))
