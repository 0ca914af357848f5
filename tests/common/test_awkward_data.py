"""Valid data on which other PCA libraries go wrong."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from support import (
    EXACT,
    LINEAR,
    assert_same_up_to_sign,
    each,
    every_estimator,
    feed,
    output,
)

from sklearn_rpca import RFPCA2, StreamingPCA


@every_estimator
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
@pytest.mark.parametrize("chunk", [1, 1000])
def test_a_large_offset_costs_no_digits(make, dtype, offset, chunk, random):
    far = (random.normal(size=(1000, 3)) * [3, 2, 1] + offset).astype(dtype)
    near = far.astype(np.float64) - offset
    expected = output(feed(make(2), near, chunk), near)
    assert_same_up_to_sign(output(feed(make(2), far, chunk), far), expected, atol=1e-3)


@each(LINEAR)
def test_variances_far_from_the_origin(make, random):
    X = random.normal(size=(1000, 3)) * [3, 2, 1] + 1e9
    assert_allclose(make().fit(X).explained_variance_, [9, 4, 1], rtol=0.12)


@each(LINEAR)
def test_short_first_and_last_chunks(make, X):
    model = make(2).partial_fit(X[:1]).partial_fit(X[1:99]).partial_fit(X[99:100])
    batch = (RFPCA2 if make is RFPCA2 else PCA)(2).fit(X[:100])
    assert_allclose(model.explained_variance_, batch.explained_variance_, rtol=1e-4)


@each(LINEAR)
def test_all_components_after_a_first_chunk_of_two(make, X):
    model = make().partial_fit(X[:2])
    assert np.count_nonzero(model.explained_variance_) == 1
    assert np.count_nonzero(model.partial_fit(X).explained_variance_) == 6


@each(LINEAR)
def test_noise_variance_on_a_stream(make, random):
    X = random.normal(size=(5000, 20)) * ([10, 8] + [1] * 18)
    expected = PCA(2).fit(X).noise_variance_
    tolerance = 0.03 if make is RFPCA2 else 1e-9
    assert_allclose(feed(make(2), X, 50).noise_variance_, expected, rtol=tolerance)


def test_variance_ratios_when_the_mean_moves(transformer, X):
    X = X + 100 * (np.arange(300) // 60)[:, None]
    ratios = feed(transformer(3), X, 60).explained_variance_ratio_
    assert 0.5 < ratios.sum() <= 1
    if transformer in EXACT:
        assert_allclose(ratios, PCA(3).fit(X).explained_variance_ratio_)


@every_estimator
@pytest.mark.parametrize("chunk", [1, 300])
@pytest.mark.parametrize("kind", ["equal rows", "constant column", "twin columns"])
def test_degenerate_data_is_finite_and_silent(make, kind, chunk, X):
    if kind == "equal rows":
        X[:] = X[0]
    else:
        X[:, 1] = 0.1 if kind == "constant column" else X[:, 0]
    for model in (make(6).fit(X), feed(make(6), X, chunk)):
        assert np.isfinite(output(model, X)).all()
        ratios = getattr(model, "estimator_", model).explained_variance_ratio_
        assert (
            ratios.sum() == 0 if kind == "equal rows" else 0 < ratios.sum() < 1 + 1e-9
        )


@each(LINEAR)
def test_whitening_a_direction_without_variance_gives_zero(make, X):
    X[:, 1] = X[:, 0]
    scores = feed(make(whiten=True), X, 1).transform(X + np.eye(6)[1])
    assert_array_equal(scores[:, -1], 0)
    assert_allclose(scores[:, :-1].std(axis=0), 1, rtol=0.05)


@each(LINEAR)
def test_score_with_fewer_rows_than_features(make, random):
    X, new = random.normal(size=(2, 5, 100))
    model = make().fit(X)
    assert -1000 < model.score(new) < model.score(X) < 0


@each(LINEAR)
def test_score_without_any_variance(make):
    with pytest.raises(ValueError, match="no variance"):
        make().fit(np.ones((5, 3))).score(np.ones((5, 3)))


def fail(*args, **kwargs):
    raise np.linalg.LinAlgError("did not converge")


@every_estimator
def test_another_lapack_driver_is_tried(make, X, monkeypatch):
    expected = output(make(2).fit(X), X)
    monkeypatch.setattr(np.linalg, "eigh", fail)
    monkeypatch.setattr(np.linalg, "svd", fail)
    assert_allclose(output(make(2).fit(X), X), expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["eigh", "svd", "power"])
def test_the_stream_survives_when_every_driver_fails(solver, X, monkeypatch):
    model = StreamingPCA(2, solver=solver).partial_fit(X)
    with monkeypatch.context() as patch:
        for module in (np.linalg, scipy.linalg):
            patch.setattr(module, "eigh", fail)
            patch.setattr(module, "svd", fail)
        with pytest.raises(np.linalg.LinAlgError):
            model.transform(X)
    assert_allclose(model.explained_variance_, PCA(2).fit(X).explained_variance_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("weight", [1e-200, 1e-3])
def test_the_size_of_small_weights_does_not_matter(transformer, method, weight, random):
    X = random.normal(size=(100, 5))
    model = getattr(transformer(2), method)(X, sample_weight=np.full(100, weight))
    assert_allclose(
        model.explained_variance_, transformer(2).fit(X).explained_variance_
    )
