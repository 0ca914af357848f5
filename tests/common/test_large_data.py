"""Wide, sparse, memory-mapped and merged data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from support import (
    assert_same_up_to_sign,
    each,
    every_estimator,
    feed,
    monitor,
    output,
    peak_bytes,
    structured,
)

from sklearn_rpca import MRPCA, RFPCA2, RKFPCA2, RPCA, StreamingPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle


@pytest.mark.parametrize("solver", ["auto", "svd", "power"])
@pytest.mark.parametrize("standardize", [False, True])
def test_wide_data_is_truncated_but_keeps_its_total(solver, standardize):
    X = make_contaminated(300, 3000, 4, contamination=0, random_state=0)[0]
    scaled = X / X.std(axis=0) if standardize else X
    model, batch = (
        StreamingPCA(4, solver=solver, standardize=standardize),
        PCA(4, svd_solver="full"),
    )
    assert peak_bytes(lambda: feed(model, X, 50).components_) < 8 * 3000**2 / 5
    assert not model.is_exact_
    assert subspace_angle(model.components_, batch.fit(scaled).components_) < 8
    total = model.explained_variance_ / model.explained_variance_ratio_
    assert_allclose(total, scaled.var(axis=0, ddof=1).sum())


def test_wide_data_stays_exact_where_it_can(random):
    X = random.normal(size=(60, 5000))
    model = feed(StreamingPCA(), X, 7)
    assert model.is_exact_
    assert_allclose(model.explained_variance_, PCA(59).fit(X).explained_variance_)
    assert feed(StreamingPCA(2), X[:, :3] @ X[:3], 7).is_exact_


def test_max_rank_on_narrow_data(X):
    assert not StreamingPCA(2, max_rank=3).fit(X).is_exact_
    assert StreamingPCA(2, max_rank=6).fit(X).is_exact_
    with pytest.raises(ValueError, match="max_rank=1 must be at least"):
        StreamingPCA(2, max_rank=1).fit(X)


@pytest.mark.parametrize("n_rows", [150, 1300])
@pytest.mark.slow
def test_robust_fit_of_wide_data(n_rows):
    X, axes, bad = make_contaminated(n_rows, 7000, 3, distance=30, random_state=0)
    model = RFPCA2(3)
    assert peak_bytes(lambda: model.fit(X)) < 8 * 7000**2 * 0.8
    assert ((model.memberships_ < 0.1) == bad).mean() > 0.98
    clean = PCA(3, random_state=0).fit(X[~bad]).components_
    limit = 1.05 * subspace_angle(clean, axes) + 0.5
    assert subspace_angle(model.components_, axes) < limit
    assert subspace_angle(model.partial_fit(X[:250]).components_, axes) < 1.1 * limit


@every_estimator
@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_sparse_equals_dense(make, container, X):
    X[np.abs(X) < 2] = 0
    table = container(X)
    for method in ("fit", "partial_fit"):
        dense, model = getattr(make(2), method)(X), getattr(make(2), method)(table)
        assert_allclose(output(model, X), output(dense, X), atol=1e-9)
        assert_allclose(output(dense, table), output(dense, X), atol=1e-9)


def landmarks(n_components):
    return RKFPCA2(n_components, n_landmarks=16)


large = each([StreamingPCA, RPCA, MRPCA, RFPCA2, landmarks, monitor])


@large
@pytest.mark.filterwarnings("ignore:The screen kept")
@pytest.mark.slow
def test_sparse_input_is_not_densified(make):
    X = sparse.random(100_000, 100, density=0.1, format="csr", random_state=0)
    assert peak_bytes(lambda: output(make(2).fit(X), X)) < 8e7 / 2


@large
@pytest.mark.slow
def test_a_half_precision_memory_map_is_converted_in_blocks(make, tmp_path):
    rows = make_contaminated(100_000, 100, contamination=0, random_state=0)[0]
    np.save(tmp_path / "rows.npy", rows.astype(np.float16))
    X, model = np.load(tmp_path / "rows.npy", mmap_mode="r"), make(2)
    assert peak_bytes(lambda: output(model.fit(X), X)) < 8e7 / 2
    assert_allclose(output(model, X[:9]), output(make(2).fit(X.astype(float)), X[:9]))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"solver": "svd"},
        {"standardize": True},
        {"half_life": 80},
        {"center": False},
    ],
)
def test_merged_shards_equal_one_fit(params):
    X = structured(500) + 1e3 * (np.arange(500) > 300)[:, None]
    shards = [StreamingPCA(3, **params).fit(part) for part in np.split(X, [1, 200])]
    before, merged = pickle.dumps(shards), StreamingPCA(3, **params)
    for shard in shards:
        assert merged.merge(shard) is merged
    whole = StreamingPCA(3, **params).fit(X)
    assert_allclose(merged.explained_variance_, whole.explained_variance_, rtol=1e-9)
    assert_same_up_to_sign(merged.transform(X), whole.transform(X), atol=1e-7)
    assert merged.n_samples_seen_ == 500
    assert pickle.dumps(shards) == before


def test_mismatched_shards_are_refused(X):
    model = StreamingPCA(2).fit(X)
    before = pickle.dumps(model)
    for other, error, cause in [
        (StreamingPCA(2).fit(X[:, :4]), ValueError, "n_features"),
        (StreamingPCA(2, center=False).fit(X), ValueError, "center"),
        (StreamingPCA(2, half_life=9).fit(X), ValueError, "half_life"),
        (StreamingPCA(2), NotFittedError, "not fitted"),
        (PCA(2).fit(X), TypeError, "PCA"),
    ]:
        with pytest.raises(error, match=cause):
            model.merge(other)
    assert pickle.dumps(model) == before


def test_a_share_of_a_wide_stream_stays_bounded(random):
    model, sizes = StreamingPCA(0.9), []
    for _ in range(2):
        sizes.append(
            len(pickle.dumps(feed(model, random.normal(size=(400, 3000)), 100)))
        )
    assert sizes[1] == sizes[0] < 10e6
    with pytest.warns(UserWarning, match="out of reach"):
        assert model.explained_variance_ratio_.sum() < 0.9
    assert StreamingPCA(0.9).fit(random.normal(size=(500, 3000))).is_exact_
