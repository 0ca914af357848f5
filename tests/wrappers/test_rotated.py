"""The varimax rotation."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine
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
from sklearn_rpca.inspection import loadings_table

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


@pytest.mark.parametrize(
    ("outer", "inner"), [(RotatedPCA, RollingPCA), (RollingPCA, RotatedPCA)]
)
def test_a_wrapper_around_a_default_wrapper_goes_on_after_fit(outer, inner, X):
    default, explicit = (
        outer(inner(model)).fit(X[:100]).partial_fit(X[100:])
        for model in (None, StreamingPCA())
    )
    assert_allclose(default.transform(X), explicit.transform(X))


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


def criterion(loadings):
    squares = loadings**2 / (loadings**2).sum(axis=0)
    return squares.var(axis=1).sum()


def two_factor_tables():
    random = np.random.default_rng(0)
    for noise in (0.1, 0.3, 1):
        yield random.normal(size=(300, 2)).repeat(3, axis=1) + noise * random.normal(
            size=(300, 6)
        )
    for pair in combinations(range(4), 2):
        yield load_iris().data[:, pair]
    for size in range(3, 23):
        yield random.normal(size=(60, size)) @ random.normal(size=(size, size))


def test_two_factors_reach_the_best_of_all_angles():
    for X in two_factor_tables():
        loadings = RotatedPCA(StreamingPCA(2, standardize=True)).fit(X).loadings_
        turned = (loadings[0] + 1j * loadings[1]) * np.exp(
            1j * np.linspace(0, 1.58, 900)[:, None]
        )
        best = max(criterion(np.array([one.real, one.imag])) for one in turned)
        assert criterion(loadings) > best - 1e-12


def test_more_factors_are_never_below_r():
    # R 4.2's varimax(eps = 1e-15) of the standardised wines, with 2 to 9 factors.
    from_r = [
        0.30112984,
        0.343146286,
        0.427718044,
        0.46136444,
        0.439341603,
        0.4764688,
        0.489906636,
        0.489667736,
    ]
    for count, level in enumerate(from_r, 2):
        model = RotatedPCA(StreamingPCA(count, standardize=True)).fit(load_wine().data)
        assert criterion(model.loadings_) > level - 1e-8


def test_promax_agrees_with_r():
    # R 4.2's promax of the normalised varimax above, and its factors' correlations.
    from_r = [
        [-0.8228413594, 0.222541143, -1.542397889, -0.543158166],
        [0.2394344576, -0.224607845, 1.270955100, 0.613678006],
        [0.0800849444, -0.505595618, 0.698402694, 0.196646993],
    ]
    X = load_iris().data
    model = RotatedPCA(StreamingPCA(3), rotation="promax").fit(X)
    pairs = np.abs(model.factor_correlations_[np.triu_indices(3, 1)])
    assert_allclose(pairs, [0.0420017, 0.4792608, 0.2835806], atol=1e-5)
    scores = model.transform(X)
    assert_allclose(np.corrcoef(scores.T), model.factor_correlations_)
    assert_allclose(scores.std(axis=0, ddof=1), 1)
    assert_allclose(model.to_sklearn().transform(X), scores, atol=1e-9)
    assert_allclose(
        model.inverse_transform(scores), scores @ model.loadings_ + X.mean(0)
    )
    assert_allclose(
        model.explained_variance_.sum(), PCA(3).fit(X).explained_variance_.sum()
    )
    assert_same_up_to_sign(model.loadings_.T, np.transpose(from_r), 1e-5)


@pytest.mark.parametrize("rotation", ["varimax", "promax"])
def test_the_loadings_table_is_a_regression_on_the_scores(rotation):
    frame = load_wine(as_frame=True).data
    model = RotatedPCA(StreamingPCA(3, standardize=True), rotation=rotation).fit(frame)
    table, standard = loadings_table(model), (frame - frame.mean()) / frame.std()
    slopes, squares = np.linalg.lstsq(model.transform(frame), standard, rcond=None)[:2]
    assert_allclose(table, np.column_stack([slopes.T, 1 - squares / 177]))
    assert (list(table.index), table.columns[-1]) == (list(frame), "communality")


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_promax_shares_lie_between_0_and_1_in_any_units(load, count):
    model = RotatedPCA(StreamingPCA(count), rotation="promax").fit(load().data)
    shares = model.explained_variance_ratio_
    assert shares.min() >= 0
    assert_allclose(
        shares.sum(), PCA(count).fit(load().data).explained_variance_ratio_.sum()
    )
