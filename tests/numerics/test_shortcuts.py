"""The quick routes give the answers, and the errors, of the general one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from support import (
    EXACT,
    assert_same_up_to_sign,
    each,
    feed,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    StreamingPCA,
)
from sklearn_rpca._numerics.rows import LocalRows
from sklearn_rpca._numerics.shortcuts import single_scatter
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

OPTIONS = [{}, {"center": False}, {"standardize": True}, {"half_life": 300}]


def sparse_table(n_rows, n_columns):
    """With a constant column, and one whose mean dwarfs its deviation."""
    random = np.random.default_rng(0)
    X = (random.random((n_rows, n_columns)) < 0.01) * random.random(n_columns) ** 9 * 50
    X[:, 0], X[:, 1] = 0.1, 1e9 + 10 * random.normal(size=n_rows)
    return X


@pytest.mark.parametrize("params", OPTIONS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_sparse_products_equal_dense_blocks(params, method, random):
    X, weights = sparse_table(1500, 300), random.integers(0, 3, 1500)
    X[:, 1] *= 1e-8 if params.get("center") is False else 1
    dense, model = (
        getattr(StreamingPCA(4, **params), method)(table, sample_weight=weights)
        for table in (X, sparse.csr_array(X))
    )
    assert_allclose(model.explained_variance_, dense.explained_variance_, rtol=1e-7)
    assert_allclose(model.scale_, dense.scale_, rtol=1e-7)
    assert_allclose(model.transform(sparse.csc_array(X)), dense.transform(X), atol=1e-5)


@pytest.mark.parametrize("shape", [(300, 2500), (2600, 2100)])
@pytest.mark.parametrize("standardize", [False, True])
def test_wide_sparse_tables_get_batch_pcas_answer(shape, standardize):
    X = sparse_table(*shape)
    model = StreamingPCA(4, standardize=standardize).fit(sparse.csr_array(X))
    batch = PCA(4, svd_solver="arpack").fit((X - X[0]) / model.scale_)
    assert_allclose(model.explained_variance_, batch.explained_variance_, rtol=1e-7)
    assert_allclose(
        model.explained_variance_ratio_, batch.explained_variance_ratio_, rtol=1e-7
    )
    assert subspace_angle(model.components_, batch.components_) < 0.01
    assert not model.is_exact_
    later = model.partial_fit(X[:9]).explained_variance_
    assert_allclose(later, batch.explained_variance_, rtol=0.2)


@pytest.mark.parametrize("size", [300, 2500])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_bad_stored_value_is_located(size, value):
    X = sparse_table(200, size)
    model, X[150, 7] = StreamingPCA(2).fit(X), value
    for method in (model.fit, model.partial_fit, model.transform):
        with pytest.raises(ValueError, match="row 150, column 7"):
            method(sparse.csr_array(X))


def test_repeated_entries_are_summed():
    entries = [1.0, 2.0, 5.0], [3, 3, 4], [0, 2] + [3] * 99
    X = sparse.csr_array(entries, shape=(100, 50))
    expected = PCA(2, svd_solver="full").fit(X.toarray()).explained_variance_ratio_
    assert_allclose(StreamingPCA(2).fit(X).explained_variance_ratio_, expected)


@each(EXACT)
@pytest.mark.parametrize("offset", [0, 3, 1e9])
@pytest.mark.parametrize("jump", [0, 1e7])
def test_large_chunks_lose_no_digits(make, offset, jump, random):
    X = random.normal(size=(6000, 20)) * np.arange(20) + offset
    X[3000:, 5] += jump
    model, expected = feed(make(), X, 1000), np.cov((X - X[0]).T)
    assert_allclose(model.mean_, X.mean(axis=0), rtol=1e-13, atol=1e-12)
    matrix = model._state.moments.scatter.whole() / 5999
    units = np.sqrt(np.outer(*[expected.diagonal()] * 2))
    assert (np.abs(matrix - expected) <= (1e-7 if offset > 3 else 1e-12) * units).all()


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e141])
def test_a_bad_value_in_a_large_chunk_is_located(value, random):
    X = random.normal(size=(1000, 20))
    model, X[700, 3] = StreamingPCA(2).fit(X), value
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="row 700, column 3"):
        model.partial_fit(X)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("params", [{}, {"whiten": True}, {"standardize": True}])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_single_precision_scores(params, offset, random):
    X = (random.normal(size=(1000, 30)) * np.arange(30) + offset).astype(np.float32)
    model = StreamingPCA(3, **params).fit(X)
    scores, expected = model.transform(X), model.transform(X.astype(float))
    assert scores.dtype == np.float32
    assert_allclose(scores, expected, atol=1e-5 * expected.std())
    X[900, 0] = np.inf
    with pytest.raises(ValueError, match="infinity at row 900, column 0"):
        model.transform(X)


@pytest.mark.parametrize("decay", [0, 0.5])
def test_reads_from_the_last_axes_equal_a_full_decomposition(decay, random):
    X = random.normal(size=(1200, 600)) / np.arange(1, 601) ** decay
    # A direction that the earlier axes know nothing of takes the lead.
    X[:, -1] = 9 * random.normal(size=1200) * (np.arange(1200) >= 900)
    model = StreamingPCA(5)
    for chunk in np.split(X, 4):
        scores = model.partial_fit(chunk).transform(X)
    assert_same_up_to_sign(scores, StreamingPCA(5).fit_transform(X), atol=1e-6)


def test_an_iterated_robust_fit_is_the_pca_of_its_weights():
    X, _, bad = make_contaminated(1200, 600, 4, random_state=0)
    model = RFPCA2(4, tol=1e-6).fit(X)
    expected = StreamingPCA(4).fit(X, sample_weight=model.memberships_)
    assert_allclose(model.components_, expected.components_, atol=1e-5)
    assert ((model.memberships_ < 0.1) == bad).mean() > 0.99
    assert subspace_angle(model.partial_fit(X).components_, expected.components_) < 1


def test_single_rows_take_the_same_steps_by_either_route(X):
    direct, general = MRPCA(2).fit(X), MRPCA(2).fit(X)
    for row in X[:50, None]:
        assert_allclose(direct.transform(row), general.transform(row.tolist()))
        direct.partial_fit(row), general.partial_fit(row.tolist())
    assert_array_equal(direct.components_, general.components_)
    assert direct.n_samples_seen_ == 350
    with pytest.raises(ValueError, match="mid-stream"):
        direct.set_params(center=False).partial_fit(row)


def embeddings(random, deviations, offset=0.0):
    rotation = np.linalg.qr(random.normal(size=(96, 96)))[0]
    rows = random.normal(size=(3000, 96)) * deviations @ rotation
    return (rows + offset).astype(np.float32)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("offset", [0, 0.1, 1e3])
@pytest.mark.parametrize("chunk", [700, 3000])
def test_single_precision_products_keep_six_digits(standardize, offset, chunk, random):
    X = embeddings(random, np.arange(1, 97) ** -0.5, offset)
    X[:, 5] = 0.3
    assert single_scatter(LocalRows(X), 8, standardize) is not None
    model = feed(StreamingPCA(8, standardize=standardize), X, chunk)
    exact = StreamingPCA(8, standardize=standardize).fit(X.astype(float))
    assert_allclose(model.explained_variance_, exact.explained_variance_, rtol=1e-6)
    assert_allclose(model.noise_variance_, exact.noise_variance_, rtol=1e-5)
    assert_allclose(model.mean_, exact.mean_, atol=1e-6)
    assert subspace_angle(model.components_, exact.components_) < 1e-3


@pytest.mark.parametrize("unit", [1e-25, 1, 1e22])
def test_variances_that_span_nine_orders_take_double_precision(unit, random):
    spread = np.maximum(np.geomspace(1, 1e-54, 96), 1e-6) if unit == 1 else unit
    X = embeddings(random, spread)
    model, exact = (StreamingPCA(9).fit(rows) for rows in (X, X.astype(float)))
    assert_array_equal(model.explained_variance_, exact.explained_variance_)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_among_embeddings_is_located(value, random):
    X = embeddings(random, 1.0)
    X[2900, 40] = value
    with pytest.raises(ValueError, match="row 2900, column 40"):
        StreamingPCA(8).fit(X)


@pytest.mark.parametrize("size", [1, 3, 10, 15, 16, 17])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_narrow_chunks_lose_no_digits(size, offset, random):
    X = random.normal(size=(2005, size)) + offset
    X[1000:, 0] += 1e6
    model, expected = feed(StreamingPCA(), X, 401), np.atleast_2d(np.cov((X - X[0]).T))
    units = np.sqrt(np.outer(*[expected.diagonal()] * 2))
    matrix = model._state.moments.scatter.whole() / 2004
    assert (np.abs(matrix - expected) <= (1e-7 if offset else 1e-12) * units).all()
    X[7, 0] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7"):
        model.partial_fit(X[:400])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_rows", [2400, 12_000])
def test_tied_variances_of_a_wide_sparse_table(seed, n_rows):
    random = np.random.default_rng(seed)
    levels = np.r_[
        np.repeat(np.arange(8), n_rows // 30), np.repeat([8, 9], n_rows // 40)
    ]
    levels = np.append(levels, random.integers(10, 3000, n_rows - len(levels)))
    X = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), levels)), (n_rows, 3000))
    counts = np.bincount(levels)[:10]
    # Seven contrasts among the tied levels have the variance of one of them.
    found = StreamingPCA(8).fit(X).explained_variance_
    assert_allclose(found[:7], counts[0] / (n_rows - 1), rtol=1e-9)
    assert counts[8] < found[7] * (n_rows - 1) < counts[0]


@pytest.mark.parametrize(
    ("n_rows", "rank", "count"),
    [(256, 2, 1), (256, 2, 3), (90, 3, 2), (600, 5, 4), (300, 1, 1)],
)
def test_a_wide_sparse_table_of_low_rank(n_rows, rank, count):
    places = np.arange(n_rows)
    values = 1.0 + (rank == 1) * (places % 2)
    X = sparse.csr_array((values, (places, places % rank)), (n_rows, 5000))
    expected = np.linalg.eigvalsh(np.cov(X[:, :6].toarray().T))[::-1][:count]
    assert_allclose(
        StreamingPCA(count).fit(X).explained_variance_, expected, atol=1e-12
    )
