"""The quick exact fit against dense solvers, and a stream between its fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel
from support import assert_same_up_to_sign, each, feed, score_angle, structured

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA
from sklearn_rpca._kernel.rkf_pca2 import KernelMethod
from sklearn_rpca._robust.rf_pca2 import RowwiseMethod

TABLES = {
    "plain": (structured(600), 0.01),
    "far from the origin": (structured(600) + 1e7, 0.01),
    "very wide": (structured(600), 1e-7),
    "very narrow": (structured(600), 3.0),
    "tied": (np.tile(np.eye(30), (20, 1)), 0.5),
}


def weighted_kernel_pca(X, gamma, weights, count):
    """Return the leading eigenvalues of the weighted, centred kernel, by LAPACK."""
    shares = weights / weights.sum()
    centring = np.eye(len(X)) - shares
    roots = np.sqrt(weights)[:, None]
    gram = rbf_kernel(X - X.mean(axis=0), gamma=gamma)
    return np.linalg.eigvalsh(roots * (centring @ gram @ centring.T) * roots.T)[::-1][
        :count
    ]


@pytest.mark.parametrize("name", TABLES)
def test_the_default_fit_is_the_kernel_pca_of_its_own_memberships(name):
    X, gamma = TABLES[name]
    model = RKFPCA2(12, gamma=gamma)
    scores = model.fit_transform(X)
    expected = weighted_kernel_pca(X, gamma, model.memberships_, 12)
    assert_allclose(model.eigenvalues_, expected, rtol=1e-3, atol=1e-13)
    assert_allclose(scores, model.transform(X), atol=1e-8)
    assert_allclose(model.memberships_, model.membership(X), atol=1e-8)


@pytest.mark.parametrize("name", TABLES)
def test_without_the_robust_parts_it_has_six_digits_of_kernel_pca(name):
    X, gamma = TABLES[name]
    ours = RKFPCA2(6, gamma=gamma, screen=False, error_scale=1e12).fit(X)
    peer = KernelPCA(6, kernel="rbf", gamma=gamma, eigen_solver="dense")
    scores = peer.fit_transform(X - X.mean(axis=0))
    assert_allclose(ours.eigenvalues_, peer.eigenvalues_, rtol=1e-6)
    if name in ("plain", "far from the origin"):
        assert_same_up_to_sign(ours.transform(X), scores, 1e-6)


@pytest.mark.parametrize(
    "make", [RKFPCA2(8), RKFPCA2(8, gamma=1, screen=False)], ids=repr
)
def test_a_late_class_is_in_the_model_soon(make, random):
    X = np.vstack([random.normal(size=(3100, 4)), random.normal(9, 1, size=(200, 4))])
    model = feed(make, X, 50)
    assert (model.membership(X[3100:]) > 0.1).mean() > 0.8
    if model.screen:
        assert score_angle(model.transform(X)[:, :5], RKFPCA2(5).fit_transform(X)) < 10


@each([RFPCA2, RobustCellwisePCA, RKFPCA2])
def test_the_loop_of_learning_and_reading_makes_few_fits(make, monkeypatch):
    method = KernelMethod if make is RKFPCA2 else RowwiseMethod
    fits, fit = [], method.fit
    monkeypatch.setattr(method, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    model = make(3)
    for chunk in np.split(structured(4000), 40):
        model.partial_fit(chunk).transform(chunk)
    assert len(fits) <= 11


@pytest.mark.parametrize("size", [2, 5])
def test_a_loose_blob_among_tight_ones_is_kept(size):
    kept, deviations = [], [0.5, 0.5, 1.8, 0.5, 0.5]
    for seed in range(20):
        random = np.random.default_rng(seed)
        X, labels = make_blobs(
            [250, 120, 60, 40, 22], size, cluster_std=deviations, random_state=seed
        )
        dirty = np.vstack([X, random.uniform(X.min(0), X.max(0), (len(X) // 10, size))])
        kept.append(
            np.mean(RKFPCA2(4).fit(dirty).memberships_[: len(X)][labels == 2] > 0.1)
        )
    assert min(kept) > 0.7
    assert np.mean(kept) > 0.9


@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_a_sigmoid_kernel_gives_the_variances_of_kernel_pca(n_landmarks, random):
    X = 2 * random.normal(size=(3, 5))[np.arange(600) % 3] + random.normal(
        size=(600, 5)
    )
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = RKFPCA2(2, kernel="sigmoid", n_landmarks=n_landmarks).fit(X)
    peer = KernelPCA(2, kernel="sigmoid", gamma=model.gamma_).fit(X)
    assert_allclose(model.explained_variance_, peer.eigenvalues_ / 599, rtol=0.15)
