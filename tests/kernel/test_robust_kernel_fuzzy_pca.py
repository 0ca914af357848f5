"""RKF-PCA2: exact, on landmarks and on a stream."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import laplacian_kernel, linear_kernel, rbf_kernel
from support import (
    assert_same_up_to_sign,
    expects_refusals,
    feed,
    peak_bytes,
    score_angle,
    structured,
    sweep,
)

from sklearn_rpca import RFPCA2, RKFPCA2
from sklearn_rpca._kernel import neighbours, rkf_pca2
from sklearn_rpca.datasets import make_contaminated, make_three_clusters

UNWEIGHTED = {"screen": False, "error_scale": 1e30}
PAPER = {"gamma": 10, "screen": False, "error_scale": 0.6}


def cauchy_kernel(first, second, reach):
    return 1 / (1 + ((first - second) ** 2).sum() / reach)


@pytest.mark.parametrize("n_rows", [80, 700])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "cosine"])
def test_equals_kernel_pca_when_no_row_is_doubted(kernel, n_rows):
    X, new = structured(n_rows) / 5, structured(20, seed=1) / 5
    params = {"kernel": kernel, "gamma": 0.1, "degree": 2, "coef0": 0.5}
    reference = KernelPCA(4, eigen_solver="dense", **params).fit(X)
    model = RKFPCA2(4, **params, **UNWEIGHTED).fit(X)
    assert_allclose(model.transform(new), reference.transform(new), atol=1e-6)
    assert_allclose(model.eigenvalues_, reference.eigenvalues_)


def test_a_callable_kernel(X):
    params = {"kernel": cauchy_kernel, "kernel_params": {"reach": 50}}
    model = RKFPCA2(3, **params, **UNWEIGHTED).fit(X[:60])
    expected = KernelPCA(3, **params).fit(X[:60]).transform(X[60:90])
    assert_allclose(model.transform(X[60:90]), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "function"), [("rbf", rbf_kernel), ("laplacian", laplacian_kernel)]
)
def test_a_precomputed_kernel_equals_the_named_one(name, function):
    X, new = (make_three_clusters(random_state=seed)[0] for seed in (0, 1))
    named = RKFPCA2(5, kernel=name, gamma=5).fit(X)
    given = RKFPCA2(5, kernel="precomputed").fit(function(X, gamma=5))
    for method in ("transform", "reconstruction_error", "membership"):
        result = getattr(given, method)(function(new, X, gamma=5))
        assert_allclose(result, getattr(named, method)(new), atol=1e-7)


@pytest.mark.parametrize(
    "method", ["partial_fit", "score", "inverse_transform", "reconstruction_error"]
)
def test_what_a_precomputed_kernel_cannot_do(method, X):
    gram = linear_kernel(X)
    model = RKFPCA2(2, kernel="precomputed").fit(gram)
    with pytest.raises(ValueError, match="precomputed"):
        getattr(model, method)(gram)


@pytest.mark.parametrize("n_landmarks", [None, 30])
@pytest.mark.parametrize("power", [1, 2])
def test_a_linear_kernel_gives_the_linear_method(n_landmarks, power):
    X = make_contaminated(300, kind="scatter", distance=3, random_state=0)[0]
    params = {"screen": False, "error_scale": 10, "membership_power": power}
    linear = RFPCA2(3, **params).fit(X)
    model = RKFPCA2(3, kernel="linear", n_landmarks=n_landmarks, **params).fit(X)
    assert_same_up_to_sign(model.transform(X), linear.transform(X), atol=1e-6)
    for name in ("memberships_", "objective_history_", "explained_variance_ratio_"):
        assert_allclose(getattr(model, name), getattr(linear, name), atol=1e-7)


def test_errors_are_distances_in_feature_space(random):
    def lifted(X):
        return (X[:, :, None] * X[:, None]).reshape(len(X), -1)

    X, new = random.normal(size=(2, 100, 3))
    model = RKFPCA2(2, kernel="poly", degree=2, gamma=1, coef0=0, **UNWEIGHTED).fit(X)
    expected = RFPCA2(2, **UNWEIGHTED).fit(lifted(X)).reconstruction_error(lifted(new))
    assert_allclose(model.reconstruction_error(new), expected)


def test_gamma_and_width(X):
    widths = np.arange(1.0, 7)
    model = RKFPCA2().fit(X)
    squares = pdist(X[model.memberships_ > 0]) ** 2
    assert_allclose(model.gamma_, 1 / squares.mean(), rtol=1e-2)
    assert RKFPCA2(gamma="scale").fit(X).gamma_ == model.gamma_
    for params, rows, gamma in [
        ({"kernel_width": 5}, X, 1 / 50),
        ({"kernel_width": 0.5, "gamma": "scale"}, X, 4 * model.gamma_),
        ({"kernel_width": 5, "gamma": 2}, X, 2 / 25),
        ({"kernel_width": widths}, X / widths, 0.5),
    ]:
        expected = RKFPCA2(2, gamma=gamma).fit_transform(rows)
        assert_allclose(RKFPCA2(2, **params).fit_transform(X), expected, atol=1e-7)
    with pytest.raises(ValueError, match="one for each of the 6"):
        RKFPCA2(kernel_width=[1, 2]).fit(X)


@pytest.mark.parametrize("n_landmarks", [None, 40])
@pytest.mark.parametrize("screen", [True, False])
@expects_refusals
def test_the_objective_never_rises(n_landmarks, screen):
    X = make_three_clusters(150, 50, random_state=0)[0]
    model = RKFPCA2(
        gamma=4 / np.median(pdist(X) ** 2),
        n_landmarks=n_landmarks,
        screen=screen,
        fuzziness=0.04 if screen else 0.3,
        tol=1e-5,
    ).fit(X)
    assert model.n_iter_ > 3
    assert (np.diff(model.objective_history_) < 1e-10).all()
    assert_allclose(model.membership(X), model.memberships_, atol=1e-8)


def clean_scores(X):
    return KernelPCA(8, kernel="rbf", gamma=10).fit_transform(X)


@expects_refusals
def test_the_papers_experiment():
    results = []
    for seed in range(20):
        X, noise = make_three_clusters(random_state=seed)
        models = (
            KernelPCA(8, kernel="rbf", gamma=10),
            RKFPCA2(**PAPER),
            RKFPCA2(gamma=10),
        )
        clean = clean_scores(X[~noise])
        angles = [score_angle(m.fit_transform(X)[~noise], clean) for m in models]
        results.append([*angles, models[1].n_iter_])
    plain, paper, default, n_iter = np.mean(results, axis=0)
    assert n_iter < 9
    assert paper <= 0.3 * plain
    assert default <= 0.15 * plain


def test_a_tight_clump_is_rejected(random):
    X = make_three_clusters(n_noise=0, random_state=0)[0]
    model = RKFPCA2(gamma=10).fit(np.vstack([X, random.normal([-1, 1], 0.02, (10, 2))]))
    assert model.memberships_[90:].max() < 0.01
    assert score_angle(model.transform(X), clean_scores(X)) < 10


@pytest.mark.parametrize("gamma", [None, 2, 50])
def test_the_clump_rule_costs_nothing_on_clean_circles(gamma, monkeypatch):
    X = make_circles(400, factor=0.3, noise=0.05, random_state=0)[0]
    memberships = RKFPCA2(4, gamma=gamma).fit(X).memberships_
    monkeypatch.setattr(neighbours, "_TIGHT", 0)
    assert_array_equal(memberships, RKFPCA2(4, gamma=gamma).fit(X).memberships_)


def test_landmarks_approach_the_exact_fit_and_avoid_outliers(random):
    blobs = make_blobs(1500, 4, centers=6, random_state=0)[0]
    X = np.vstack([blobs, random.uniform(100, 1000, (100, 4))])
    exact, model = (RKFPCA2(5, n_landmarks=count).fit(X) for count in (None, 200))
    assert score_angle(model.transform(blobs), exact.transform(blobs)) < 1
    assert model.basis_.shape == (200, 4)
    assert model.basis_.max() < 100
    assert_allclose(
        model.reconstruction_error(X), exact.reconstruction_error(X), atol=0.05
    )


def test_many_rows_get_landmarks_and_little_memory(random):
    X, model = random.normal(size=(20_000, 10)), RKFPCA2(3)
    assert peak_bytes(lambda: model.fit(X)) < 60e6
    assert len(model.basis_) == 512


def test_the_exact_fit_holds_about_one_kernel_matrix(random):
    X = random.normal(size=(2500, 10))
    assert peak_bytes(lambda: RKFPCA2(10).fit(X)) < 1.4 * 8 * 2500**2


def test_an_exact_fit_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"32000\.0 GB.*n_landmarks"):
        RKFPCA2(n_landmarks=None).fit(np.zeros((2_000_000, 1)))


@pytest.mark.parametrize("n_landmarks", [None, 6])
@pytest.mark.parametrize("seed", range(5))
def test_an_indefinite_kernel_is_clipped(n_landmarks, seed):
    X = np.random.default_rng(seed).random((6, 5))
    model = RKFPCA2(6, kernel="sigmoid", gamma=4, coef0=0, n_landmarks=n_landmarks).fit(
        X
    )
    scores = model.transform(X)
    for result in (scores, model.inverse_transform(scores), model.membership(X)):
        assert np.isfinite(result).all()
    assert model.eigenvalues_.min() == 0


def test_a_kernel_that_overflows_is_refused(X):
    model = RKFPCA2(kernel="poly").fit(X)
    for method in (model.fit, model.partial_fit, model.transform):
        with pytest.raises(ValueError, match="overflows"):
            method(1e120 * X)


@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_n_jobs_changes_nothing(n_landmarks):
    X = structured(1500)
    first, second = (
        RKFPCA2(3, n_landmarks=n_landmarks, n_jobs=jobs).fit_transform(X)
        for jobs in (1, 2)
    )
    assert_allclose(first, second, atol=1e-10)


def test_a_linear_kernel_gives_the_rows_back(random):
    X = random.normal(size=(100, 2)) + 10
    model = RKFPCA2(2, kernel="linear").fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


def test_the_preimage_denoises_despite_outliers(random):
    digits = load_digits().data / 16
    clean, noisy = digits[800:900], digits[800:900] + random.normal(0, 0.25, (100, 64))
    errors = []
    for X in (digits[:800], np.vstack([digits[:800], random.uniform(-5, 5, (80, 64))])):
        model = RKFPCA2(30, gamma=0.05).fit(X)
        errors.append(
            ((model.inverse_transform(model.transform(noisy)) - clean) ** 2).mean()
        )
    assert errors[1] < 1.05 * errors[0] < 0.5 * 0.25**2


@pytest.mark.parametrize("n_features", [2, 10])
@pytest.mark.parametrize("by_cluster", [False, True])
def test_a_stream_ends_near_the_exact_fit(n_features, by_cluster):
    shuffle = not by_cluster
    X, _ = make_blobs(2000, n_features, centers=6, shuffle=shuffle, random_state=0)
    model = feed(RKFPCA2(5), X, 7)
    assert score_angle(model.transform(X), RKFPCA2(5).fit_transform(X)) < 5


@pytest.mark.parametrize("n_landmarks", [None, 100])
@pytest.mark.parametrize("size", [1e6, 1e12, 1e100])
def test_how_remote_an_outlier_is_does_not_matter(size, n_landmarks):
    X = structured(500)
    results = []
    for factor in (1e3, size):
        dirty = np.vstack([X, factor * X[:10]])
        model = RKFPCA2(3, gamma=0.03, n_landmarks=n_landmarks).fit(dirty)
        assert model.memberships_[500:].max() < 1e-6
        results.append(model.transform(X))
    assert score_angle(*results) < 0.5


def test_repeated_thinning_does_not_magnify_the_chunking():
    X, _ = make_blobs(4000, 6, centers=6, random_state=0)
    first, second = (feed(RKFPCA2(half_life=800), X, chunk) for chunk in (7, 1000))
    assert_allclose(first.transform(X), second.transform(X), atol=1e-9)
    assert_allclose(first.explained_variance_, second.explained_variance_, rtol=1e-9)


def test_a_stream_keeps_the_components_within_clusters():
    X, _ = make_blobs(2000, 5, centers=6, random_state=0)
    streamed = feed(RKFPCA2(8, gamma=0.01), X, 7).transform(X)
    assert score_angle(streamed, RKFPCA2(8, gamma=0.01).fit_transform(X)) < 2


@pytest.mark.parametrize("half_life", [None, 3, 1000])
def test_thinning_keeps_the_weight_and_withstands_wild_rows(half_life, random):
    X = structured(3000)
    X[::50] *= 10.0 ** random.uniform(1, 100, (60, 1))
    model = feed(RKFPCA2(3, half_life=half_life), X, 100)
    held = model._state.coreset
    decay = 0.5 ** (1 / (half_life or np.inf))
    assert_allclose(held.weights @ held.discounts, (decay ** np.arange(3000)).sum())
    assert 0 < held.weights.min() <= held.weights.sum() < 2 * len(X)
    assert model.membership(X[:2000:50]).max() < 0.01


@pytest.mark.parametrize("n_landmarks", ["auto", 64])
def test_a_late_cluster_is_represented(n_landmarks, random):
    early = make_blobs(6000, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)[0]
    late = random.normal(20, 1, (1500, 2))
    model = RKFPCA2(3, n_landmarks=n_landmarks).fit(early)
    assert model.membership(late).max() < 0.01
    assert np.median(feed(model, late, 100).membership(late)) > 0.5


def test_half_life_forgets_an_old_cluster(random):
    old, new = random.normal(0, 1, (2000, 2)), random.normal(20, 1, (3000, 2))
    model = feed(RKFPCA2(3, half_life=200), np.vstack([old, new]), 100)
    assert model.membership(old).max() < 0.01 < 0.5 < np.median(model.membership(new))


@pytest.mark.parametrize("n_landmarks", [None, 10])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_linear_kernel_at_extreme_scales(n_landmarks, scale, X):
    model = RKFPCA2(2, kernel="linear", n_landmarks=n_landmarks)
    expected = model.fit_transform(X)
    assert_allclose(model.fit_transform(scale * X) / scale, expected, atol=1e-8)


def test_the_preimage_of_a_very_narrow_kernel(X):
    model = RKFPCA2(1, gamma=1e3).fit(X)
    restored = model.inverse_transform(model.transform(X))
    assert ((restored - X) ** 2).mean() < X.var(axis=0).mean() * 1.01


@sweep("by_cluster", [False, True])
def test_a_long_stream_is_thinned_and_ends_near_fit(by_cluster):
    X, _ = make_blobs(40_000, 10, centers=6, shuffle=not by_cluster, random_state=0)
    stream, batch = (RKFPCA2(5, gamma=0.01, n_landmarks=64) for _ in range(2))
    feed(stream, X, 3000), batch.fit(X)
    assert score_angle(stream.transform(X[::20]), batch.transform(X[::20])) < 3
    assert_allclose(stream.eigenvalues_, batch.eigenvalues_, rtol=0.1)
    assert stream._state.coreset.n_thinnings < len(X) / 256 / 3


def test_a_descent_after_a_pilot_ends_where_the_plain_one_does(monkeypatch):
    X, _ = make_blobs(15_000, 6, centers=4, random_state=0)
    piloted = RKFPCA2(4, gamma=0.05, n_landmarks=200).fit(X)
    monkeypatch.setattr(rkf_pca2, "_LONG", np.inf)
    plain = RKFPCA2(4, gamma=0.05, n_landmarks=200).fit(X)
    assert score_angle(piloted.transform(X), plain.transform(X)) < 1
    assert_allclose(piloted.explained_variance_, plain.explained_variance_, 1e-3)
    assert_allclose(piloted.memberships_, plain.memberships_, atol=3e-3)
    assert_allclose(piloted.error_scale_, plain.error_scale_, rtol=1e-3)


def test_repeated_work_is_done_once(X):
    calls = []

    def counted(first, second):
        calls.append(1)
        return cauchy_kernel(first, second, 50)

    model = RKFPCA2(2, kernel=counted).fit(X[:30])
    restored = model.inverse_transform(np.ones((1, 2)))
    calls.clear()
    assert_array_equal(model.inverse_transform(np.ones((1, 2))), restored)
    model.membership(X[:1])
    assert len(calls) == 30 + 1
    assert (
        model.partial_fit(X[30:50]).inverse_transform(np.ones((1, 2))) != restored
    ).any()
