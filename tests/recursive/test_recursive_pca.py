"""RPCA and MRPCA against the paper's table and against batch PCA."""

import _thread
import pickle
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.decomposition import PCA
from support import (
    EXACT,
    assert_same_up_to_sign,
    each,
    feed,
    structured,
)

from sklearn_rpca import MRPCA, RPCA, StreamingPCA
from sklearn_rpca._recursive import recursion
from sklearn_rpca.datasets import make_eigenvalue_spread

both = each([RPCA, MRPCA])
PROMISED = {RPCA: 1e-3, MRPCA: 1e-5, StreamingPCA: 1e-9}


def table_2_1(first, rest, modified):
    covariance = first.T @ first / len(first)
    values, vectors = np.linalg.eigh(covariance)
    for k, x in enumerate(rest, len(first) + 1):
        covariance = (k - 1) / k * covariance + np.outer(x, x) / k
        alpha = vectors.T @ x
        d = (k - 1) * values + alpha**2
        perturbation = np.zeros_like(vectors)
        for i, j in np.ndindex(vectors.shape):
            if i != j:
                perturbation[i, j] = alpha[i] * alpha[j] / (d[j] - d[i])
        vectors = vectors @ (np.eye(len(x)) + perturbation)
        vectors /= np.linalg.norm(vectors, axis=0)
        values = np.diag(vectors.T @ covariance @ vectors) if modified else d / k
    return values[::-1], vectors[:, ::-1]


@both
@pytest.mark.parametrize("n_features", [2, 4, 8])
@pytest.mark.parametrize("spread", [1e2, 1e6])
def test_the_printed_recursion(make, n_features, spread):
    X = make_eigenvalue_spread(10_200, n_features, spread=spread, random_state=0)
    values, vectors = table_2_1(X[:10_000], X[10_000:], make is MRPCA)
    model = make(tol=None, center=False).partial_fit(X[:10_000]).partial_fit(X[10_000:])
    # Rounding the covariance moves every eigenvalue by about 1e-16 of the largest.
    assert_allclose(model.explained_variance_, values, rtol=1e-10, atol=1e-15 * spread)
    assert_same_up_to_sign(model.components_.T, vectors, atol=1e-10)
    assert (model.n_perturbation_steps_, model.n_rank_one_steps_) == (200, 0)


@pytest.mark.parametrize("marginals", ["normal", "mixed"])
@pytest.mark.parametrize("spread", [1e2, 1e6])
def test_the_modification_improves_the_eigenvalues(marginals, spread):
    X = make_eigenvalue_spread(
        10_500, 8, spread=spread, marginals=marginals, random_state=1
    )
    exact = np.linalg.eigvalsh(X.T @ X / len(X))[::-1]
    plain, modified = (
        make(tol=None, center=False)
        .fit(X[:10_000])
        .partial_fit(X[10_000:])
        .explained_variance_
        for make in (RPCA, MRPCA)
    )
    assert (np.abs(modified - exact) < np.abs(plain - exact) / 10).all()


@both
def test_the_printed_recursion_warns_once_of_lost_orthogonality(make):
    X = structured(3000, deviations=[9, 7, 5] + [1] * 17)
    with pytest.warns(RuntimeWarning, match="lost orthogonality") as caught:
        feed(make(tol=None), X, 100)
    assert len(caught) == 1


def assert_keeps_promise(model, X):
    exact = PCA(svd_solver="full").fit(X).explained_variance_[:10]
    tolerance = PROMISED[type(model)]
    assert_allclose(model.explained_variance_[:10], exact, tolerance, 1e-13 * exact[0])
    axes = model.components_
    assert_allclose(axes @ axes.T, np.eye(len(axes)), atol=1e-4)


STREAMS = {
    "digits": lambda: load_digits().data,
    "breast cancer": lambda: load_breast_cancer().data,
    "flat": lambda: structured(3000, deviations=[9, 7, 5] + [1] * 17),
    "rank 3": lambda: structured(1500, deviations=[3, 2, 1, 0, 0, 0, 0]),
    "ties and zero rows": lambda: np.tile(
        [*np.eye(5), *-np.eye(5), np.zeros(5)], (90, 1)
    ),
}


@each(EXACT)
@pytest.mark.parametrize("name", STREAMS)
def test_row_by_row_from_empty(make, name):
    X = STREAMS[name]()
    assert_keeps_promise(feed(make(), X, 1), X)


@each(EXACT)
def test_row_by_row_on_tennessee_eastman(make, plant):
    assert_keeps_promise(feed(make(), plant["d00_te"], 1), plant["d00_te"])


@both
def test_a_million_rows(make):
    X = structured(1_000_000, deviations=[5, 4, 3, 1, 1, 1, 1, 0])
    model = make()
    model.partial_fit_transform(X)
    assert_keeps_promise(model, X)
    assert model.drift_ <= 1e-4
    counts = (
        model.n_perturbation_steps_,
        model.n_rank_one_steps_,
        model.n_decompositions_,
    )
    assert min(counts) > 0
    assert sum(counts) == len(X)


@both
@pytest.mark.parametrize(
    "params", [{}, {"whiten": True, "half_life": 30}, {"center": False}]
)
def test_partial_fit_transform_scores_before_it_learns(make, params, X, random):
    weights = random.integers(0, 3, len(X))
    model, expected = make(3, **params).fit(X[:2]), []
    for row, weight in zip(X[:, None], weights):
        expected.append(model.transform(row)[0])
        model.partial_fit(row, sample_weight=[weight])
    fused = make(3, **params).fit(X[:2])
    assert_allclose(fused.partial_fit_transform(X, None, weights), expected, atol=1e-9)
    assert_array_equal(fused.components_, model.components_)


@both
def test_partial_fit_transform_from_empty(make, X):
    model = make(0.9)
    scores = model.partial_fit_transform(X.astype(np.float32))
    assert (scores.shape, scores.dtype) == ((len(X), model.n_components_), np.float32)
    assert_array_equal(scores[0], 0)


def test_a_failed_driver_in_the_loop_is_made_good(X, monkeypatch):
    expected, advance = MRPCA(2).fit(X).partial_fit_transform(X), recursion.advance

    def fail_after_fifty(rows, *rest):
        taken, _, *others = advance(rows[:50], *rest)
        return taken, True, *others

    monkeypatch.setattr(recursion, "advance", fail_after_fifty)
    assert_allclose(MRPCA(2).fit(X).partial_fit_transform(X), expected, atol=1e-3)


@both
def test_too_many_features_are_refused(make):
    with pytest.raises(ValueError, match=r"at most 2048 features.*StreamingPCA"):
        make(2).fit(np.zeros((2, 50_000)))


awkward = st.sampled_from([0, 0, 1, 1, 1 + 1e-15, 1 + 1e-9, 2, 1e-4, 1e-8, 1e-17, 1e3])


@both
@given(
    pairs=st.lists(st.tuples(awkward, awkward), min_size=1, max_size=20),
    exponent=st.integers(-100, 100),
    tol=st.sampled_from([1e-4, 1e-12]),
)
def test_one_step_on_awkward_spectra(make, pairs, exponent, tol):
    roots, row = np.array(pairs, dtype=float).T
    model = make(center=False, tol=tol).fit(np.diag(roots) * 10.0**exponent)
    model.partial_fit(row[None] * 10.0**exponent)
    scatter = np.diag(roots**2) + np.outer(row, row)
    axes, values = model.components_, (model.singular_values_ / 10.0**exponent) ** 2
    assert_allclose(axes @ axes.T, np.eye(len(row)), atol=tol)
    assert_allclose(axes.T * values @ axes, scatter, atol=tol * scatter.max())


def test_ctrl_c_stops_the_row_loop(random, request):
    # A process that a script starts in the background ignores the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    X = random.normal(size=(700, 100))
    model = MRPCA(2).fit(X)
    before, scores = pickle.dumps(model), np.full((100_000, 2), np.nan)
    rows = np.resize(X, (len(scores), 100))
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model._state.updated_row_by_row(rows, None, 1.0, 1e-4, True, scores, False)
    assert np.isnan(scores[-1]).all()
    assert pickle.dumps(model) == before
