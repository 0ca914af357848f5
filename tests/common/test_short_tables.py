"""Tables with fewer rows than columns, whose work and memory follow the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from support import (
    EXACT,
    assert_same_up_to_sign,
    each,
    feed,
    low_rank,
    output,
    peak_bytes,
    reloaded,
)

from sklearn_rpca import MRPCA, RFPCA2, PCAMonitor, SIMCAClassifier, StreamingPCA
from sklearn_rpca.inspection import select_n_components
from sklearn_rpca.pipeline import Screened


@each(EXACT)
@pytest.mark.parametrize("count", [3, 0.5])
@pytest.mark.parametrize("chunk", [1, 7, 150])
def test_a_stream_equals_pca_before_and_after_its_rows_outnumber_its_columns(
    make, count, chunk, random
):
    X = low_rank(330, 260, random) + 5
    model = make(count)
    for start, stop in (0, 20), (20, 100), (100, 330):
        model = reloaded(feed(model, X[start:stop], chunk))
        peer = PCA(count, svd_solver="full").fit(X[:stop])
        assert_allclose(model.explained_variance_, peer.explained_variance_, 1e-4)
        assert_allclose(model.noise_variance_, peer.noise_variance_, 1e-4)
        assert_same_up_to_sign(model.transform(X), peer.transform(X), 1e-2)


@pytest.mark.parametrize(
    "params", [{"half_life": 20}, {"center": False}, {"standardize": True}], ids=str
)
def test_options_give_what_the_singular_values_give(params, random):
    X = low_rank(40, 300, random) + 1
    weights = random.integers(0, 4, 40)
    ours = feed(StreamingPCA(3, **params), X, 9, weights)
    theirs = StreamingPCA(3, solver="svd", **params).fit(X, sample_weight=weights)
    assert_same_up_to_sign(ours.transform(X), theirs.transform(X))


@pytest.mark.parametrize("count", [2, 0.6])
def test_each_row_is_scored_under_the_rows_before_it(count, random):
    X = low_rank(30, 300, random)
    scores = MRPCA(count).partial_fit_transform(X)
    expected = PCA(2, svd_solver="full").fit(X[:-1]).transform(X[-1:])
    assert_allclose(np.abs(scores[-1:, :2]), np.abs(expected), rtol=1e-3)


@pytest.mark.parametrize(
    "model", [StreamingPCA(3), MRPCA(3), PCAMonitor(), SIMCAClassifier()], ids=repr
)
@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_no_matrix_of_columns_by_columns_is_made(model, random):
    X = random.normal(size=(48, 2000))
    y = np.arange(48) % 3
    assert peak_bytes(lambda: output(model.fit(X, y), X[:1])) < 8 * 2000**2 / 2
    assert len(pickle.dumps(model)) < 6 * X.nbytes


@each(EXACT)
def test_a_saved_model_holds_no_centred_row(make, random):
    X = random.normal(size=(20, 300))
    saved = pickle.dumps(make(3).fit(X))
    factor = make(3).fit(X).__getstate__()["_state"]["moments"]["scatter"]["factor"]
    assert X[0].tobytes() not in saved
    assert np.abs(np.corrcoef(factor, X - X.mean(axis=0))[:-20, -20:]).max() < 0.9


def test_a_vast_sparse_table_is_refused_with_advice_that_works(random):
    X = sparse.eye(3000, 20_000, format="csr")
    y = random.normal(size=3000)
    with pytest.raises(ValueError, match="TruncatedSVD"):
        Screened(Ridge()).fit(X, y)
    X = sparse.hstack([X, low_rank(3000, 30, random)], format="csr")
    screen = make_pipeline(TruncatedSVD(20, random_state=0), RFPCA2(0.8))
    assert Screened(Ridge(), screen=screen).fit(X, y).trusted_.mean() > 0.95


@pytest.mark.parametrize("rank", [0, 3])
def test_parallel_analysis_of_a_large_table(rank, random):
    X = random.normal(size=(900, 500))
    X += 0.15 * random.normal(size=(900, rank)) @ random.normal(size=(rank, 500))
    assert select_n_components(StreamingPCA(), X).counts["parallel"] == rank
