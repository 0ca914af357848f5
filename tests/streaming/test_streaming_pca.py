"""StreamingPCA against scikit-learn and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from support import EXACT, assert_same_up_to_sign, each, feed

from sklearn_rpca import StreamingPCA

solvers = pytest.mark.parametrize("solver", ["auto", "eigh", "svd", "power"])
ATTRIBUTES = [
    "components_",
    "mean_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
    "n_components_",
]


def assert_like_pca(model, reference, X):
    for name in ATTRIBUTES:
        assert_allclose(
            getattr(model, name), getattr(reference, name), atol=1e-7, err_msg=name
        )
    scores = reference.transform(X)
    restored = reference.inverse_transform(scores)
    assert_allclose(model.transform(X), scores, atol=1e-6)
    assert_allclose(model.inverse_transform(scores), restored, atol=1e-6)
    errors = ((X - restored) ** 2).sum(axis=1)
    assert_allclose(model.reconstruction_error(X), errors, atol=1e-5)
    if not reference.whiten:
        assert_allclose(model.score_samples(X), reference.score_samples(X), rtol=1e-7)
        assert_allclose(model.score(X), reference.score(X))


@each(EXACT)
@pytest.mark.parametrize("n_components", [2, 0.9, None])
@pytest.mark.parametrize("whiten", [False, True])
def test_fit_equals_pca(make, n_components, whiten, X):
    reference = PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    assert_like_pca(make(n_components, whiten=whiten).fit(X), reference, X)


@solvers
@pytest.mark.parametrize("n_rows", [30, 1797])
def test_every_solver_streams_to_pca(solver, n_rows):
    X = load_digits().data[:n_rows]
    model = feed(StreamingPCA(5, solver=solver, random_state=0), X, 13)
    assert_like_pca(model, PCA(5, svd_solver="full").fit(X), X)


@solvers
def test_standardize_equals_a_scaler_in_front(solver, X):
    X = np.column_stack([X * [1, 10, 100, 1e-3, 5, 1], np.full(len(X), 0.1)])
    scaler = StandardScaler().fit(X)
    scaled = scaler.transform(X)
    model = feed(StreamingPCA(3, solver=solver, standardize=True), X, 40)
    reference = PCA(3).fit(scaled)
    scores = reference.transform(scaled)
    assert_allclose(model.scale_, scaler.scale_)
    assert_allclose(model.transform(X), scores, atol=1e-7)
    restored = scaler.inverse_transform(reference.inverse_transform(scores))
    assert_allclose(model.inverse_transform(scores), restored, atol=1e-6)
    assert_allclose(model.reconstruction_error(X), ((X - restored) ** 2).sum(1))


@each(EXACT)
@pytest.mark.parametrize("chunk", [1, 64])
@pytest.mark.parametrize("center", [True, False])
def test_weights_and_half_life_equal_numpys(make, chunk, center, X, random):
    weights = random.integers(0, 300, len(X)) / 100
    decays = 0.5 ** (np.arange(len(X))[::-1] / 40)
    mean = np.average(X, axis=0, weights=weights * decays) * center
    if center:
        # Weights above 1 are repeats, which NumPy takes whole: hence the hundreds.
        repeats = np.rint(100 * np.maximum(weights, 1))
        trust = decays * np.minimum(weights, 1)
        covariance = np.cov(X.T, ddof=100, fweights=repeats, aweights=trust)
    else:
        covariance = np.average(X[:, None] * X[..., None], 0, weights * decays)
    model = make(half_life=40, center=center).fit(X[:9], sample_weight=weights[:9])
    feed(model, X[9:], chunk, weights[9:])
    assert_allclose(model.mean_, mean)
    assert_allclose(
        model.explained_variance_, np.linalg.eigvalsh(covariance)[::-1], rtol=1e-4
    )


@each(EXACT)
def test_weights_that_sum_to_one(make, X):
    model = make(2).fit(X, sample_weight=np.full(len(X), 1 / len(X)))
    assert_allclose(model.explained_variance_, PCA(2).fit(X).explained_variance_)


def test_svd_does_not_square_the_condition_number(random):
    left = np.linalg.qr(random.normal(size=(200, 4)))[0]
    right = np.linalg.qr(random.normal(size=(4, 4)))[0]
    singular = [1, 1e-3, 1e-7, 1e-10]
    model = feed(StreamingPCA(solver="svd", center=False), left * singular @ right, 7)
    assert_allclose(model.singular_values_, singular, rtol=1e-4)


def test_power_warns_when_eigenvalues_are_too_close():
    X = np.diag(np.linspace(1, 0.999, 60))
    with pytest.warns(ConvergenceWarning, match="solver='eigh'"):
        StreamingPCA(2, solver="power", center=False, random_state=0).fit(X)


def test_a_warm_start_does_not_hide_a_new_direction(random):
    model = StreamingPCA(1, solver="power", center=False, random_state=0)
    model.fit(np.diag([3.0] + [1.0] * 39))
    model.partial_fit(3.2 * np.eye(40)[[7]])
    assert_same_up_to_sign(model.components_.T, np.eye(40)[:, [7]], atol=1e-6)


def test_a_chunk_costs_no_decomposition(X, monkeypatch):
    model = StreamingPCA(2)
    with monkeypatch.context() as patch:
        patch.delattr(np.linalg, "eigh")
        feed(model, X, 50)
    assert_allclose(model.components_, PCA(2).fit(X).components_)
