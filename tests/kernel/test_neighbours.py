"""The screen by neighbours, the score by neighbourhoods, and gamma="scale"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import LocalOutlierFactor
from support import equidistant_clusters, feed, score_angle

from sklearn_rpca import RKFPCA2

SEEDS = pytest.mark.parametrize("seed", range(3))


def with_noise(X, random):
    return np.vstack(
        [X, random.uniform(X.min(0), X.max(0), (len(X) // 10, X.shape[1]))]
    )


def with_clumps(random, n_rows=600):
    X = make_blobs(n_rows, 4, centers=3, random_state=0)[0]
    clumps = [random.normal(place, 0.02, (n_rows // 20, 4)) for place in (40, -40)]
    return np.vstack([X, *clumps, random.uniform(100, 900, (n_rows // 50, 4))])


def test_planted_lone_rows_are_refused_whatever_gamma():
    # A spiral covers a sphere evenly, so none of its own rows is remote.
    heights, angles = np.linspace(-1, 1, 400), np.arange(400) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    sphere = np.c_[radii * np.cos(angles), radii * np.sin(angles), heights]
    X = np.vstack([sphere, [0, 0, 0], 1.5 * np.eye(3), -4 * np.eye(3), [30, 30, 30]])
    lone = np.arange(len(X)) >= len(sphere)
    for gamma in (1e-3, 1, 1e3):
        assert_array_equal(RKFPCA2(3, gamma=gamma).fit(X).memberships_ == 0, lone)


@SEEDS
def test_lone_rows_of_a_long_tail_are_those_of_the_local_outlier_factor(seed):
    X = np.random.default_rng(seed).standard_t(3, size=(400, 3))
    factors = -LocalOutlierFactor(20).fit(X).negative_outlier_factor_
    lone, *others = (
        RKFPCA2(3, gamma=gamma).fit(X).memberships_ == 0 for gamma in (1e-3, 1, 1e3)
    )
    assert lone.sum() > 5
    assert lone[factors > 2.5].all()
    assert not lone[factors < 1.5].any()
    assert_array_equal(others, [lone, lone])


def test_loose_and_small_clusters_are_kept():
    sizes, deviations, angles = [200, 100, 50, 30, 20], [1, 0.5, 1, 2, 0.7], []
    for seed in range(8):
        X = make_blobs(sizes, 5, cluster_std=deviations, random_state=seed)[0]
        plain = KernelPCA(6, kernel="rbf", gamma=0.03)
        truth, dirty = (
            plain.fit_transform(X),
            with_noise(X, np.random.default_rng(seed)),
        )
        angles.append(
            [
                score_angle(m.fit(dirty).transform(X), truth)
                for m in (RKFPCA2(6, gamma=0.03), plain)
            ]
        )
    for summary in (np.mean, np.max):
        ours, theirs = summary(angles, axis=0)
        assert ours < theirs


@SEEDS
def test_rings_lose_no_more_variance_than_under_kernel_pca(seed):
    X = make_circles(400, factor=0.4, noise=0.05, random_state=seed)[0]
    dirty = with_noise(X, np.random.default_rng(seed))
    plain = KernelPCA(8, kernel="rbf", gamma=8)
    best = plain.fit_transform(X).var(axis=0).sum()
    ours, theirs = (
        1 - m.fit(dirty).transform(X).var(axis=0).sum() / best
        for m in (RKFPCA2(8, gamma=8), plain)
    )
    assert ours < theirs + 0.001


@pytest.mark.parametrize(("n_rows", "width"), [(600, 4), (300, 2), (1000, 10)])
def test_about_two_cutoffs_of_new_rows_are_not_regular(n_rows, width):
    shares = []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(n_rows + 3000, width))
        shares.append(
            np.mean(RKFPCA2().fit(X[:n_rows]).diagnostics(X[n_rows:]).kind != "regular")
        )
    assert 0.035 < np.mean(shares) < 0.065


@pytest.mark.parametrize(
    "way", ["exact", "landmarks", "stream", "linear", "precomputed", "weights"]
)
def test_each_clump_is_a_group(way, random):
    n_rows = 6000 if way in ("landmarks", "stream") else 600
    X = with_clumps(random, n_rows)
    kinds = np.repeat([0, 1, 2, 3], [n_rows, n_rows // 20, n_rows // 20, n_rows // 50])
    model = RKFPCA2(3, kernel=way if way in ("linear", "precomputed") else "rbf")
    X = rbf_kernel(X, gamma=1e-4) if way == "precomputed" else X
    if way == "stream":
        feed(model, random.permutation(X), 500)
    else:
        model.fit(
            X, sample_weight=random.integers(1, 3, len(X)) if way == "weights" else None
        )
    found = model.diagnostics(X)
    assert np.mean(found.reason[kinds == 0] != "") < 0.03
    assert set(found.reason[kinds == 3]) == {"distance"}
    assert {(*set(found.group[kinds == kind]),) for kind in (1, 2)} == {(0,), (1,)}


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_the_score_of_five_planted_neighbourhoods(count, random):
    # Each cluster is a nearest fifth, and four equal components tell them apart.
    X, new = (equidistant_clusters(5, size, random) for size in (60, 8))
    model = RKFPCA2(count, gamma=1, screen=False, error_scale=1e30).fit(X)
    assert_allclose(model.score(new) ** 2, count / 4, rtol=1e-4)
    if count == 4:
        assert_allclose([model.score(new[:1]), model.score(new[:2])], 1, rtol=1e-4)


def test_gamma_scale_withstands_outliers(random):
    X = random.normal(size=(900, 3)) * [1, 2, 3]
    X[:20] *= 1000
    assert_allclose(RKFPCA2(gamma="scale").fit(X).gamma_, 1 / 28, rtol=0.1)
    model = RKFPCA2(gamma="scale", kernel_width=[1, 2, 3])
    assert_allclose(feed(model, X, 100).gamma_, 1 / 6, rtol=0.1)
