"""From a fit to a finding: diagnostics, correlations, bad cells and export."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from support import LINEAR, TRANSFORMERS, clean, each, feed, structured

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    IncrementalPCA,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated


def rolling(count, **params):
    return RollingPCA(StreamingPCA(count, **params), window=2000)


def rotated(count, **params):
    return RotatedPCA(StreamingPCA(count, **params))


def beyond(found):
    return (
        np.mean(found.score_distance > found.score_cutoff),
        np.mean(found.orthogonal_distance > found.orthogonal_cutoff),
    )


@each(TRANSFORMERS)
@pytest.mark.parametrize("shape", [(600, 10), (200, 40), (60, 100)])
def test_new_clean_rows_lie_beyond_each_cutoff_at_alpha(make, shape):
    rates = []
    for seed in range(6):
        X = make_contaminated(
            shape[0] + 1500, shape[1], contamination=0, random_state=seed
        )[0]
        rates.append(
            beyond(make(3).fit(X[: shape[0]]).diagnostics(X[shape[0] :], 0.05))
        )
    # A kernel has few rows for a quantile here, and its cut-offs follow no law.
    few = make is RKFPCA2 and shape[0] < 100
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.045 if few else 0.022)


@pytest.mark.parametrize(
    "params",
    [{"standardize": True}, {"solver": "svd"}, {"max_rank": 8}, {"half_life": 200}],
)
def test_the_cutoffs_of_a_stream_with_uneven_noise(params, random):
    X = random.normal(size=(9000, 30)) * np.r_[9, 8, 7, np.geomspace(2, 0.1, 27)]
    X[:, 3:] += X[:, :3] @ random.normal(size=(3, 27)) / 5
    model = feed(StreamingPCA(3, **params), X[:3000], 250)
    assert_allclose(beyond(model.diagnostics(X[3000:])), 0.025, atol=0.013)


@pytest.mark.parametrize("params", [{}, {"gamma": 0.5}, {"n_landmarks": 100}])
def test_the_cutoffs_of_a_kernel_with_outliers(params, random):
    X = make_blobs(4000, 4, centers=3, random_state=0)[0]
    X[:60] = random.uniform(-25, 25, (60, 4))
    model = RKFPCA2(**params).fit(X[:1000])
    assert_allclose(beyond(model.diagnostics(X[1000:], 0.05)), 0.05, atol=0.025)
    assert (model.diagnostics(X[:60]).kind != "regular").all()


def test_a_precomputed_kernel_has_no_cutoffs(X):
    found = (
        RKFPCA2(kernel="precomputed").fit(gram := rbf_kernel(X / 9)).diagnostics(gram)
    )
    assert found.score_cutoff == found.orthogonal_cutoff == np.inf


@each([*TRANSFORMERS, rolling, rotated])
def test_diagnostics_as_a_frame(make):
    frame = pd.DataFrame(clean(300), [f"lot {row}" for row in range(300)])
    frame = frame.add_prefix("tag ")
    model, new = make(3).fit(frame), frame.copy()
    new.iloc[7] += 40 * np.cos(np.arange(10) ** 2)
    found, table = model.diagnostics(new), model.diagnostics(new, as_frame=True)
    assert table.index.equals(frame.index)
    for name, values in found.items():
        assert_array_equal(table[name], values)
    assert table.kind["lot 7"] in ("orthogonal", "bad leverage")
    assert (table.reason["lot 7"] == "distance") == hasattr(model, "membership")
    assert_allclose(found.orthogonal_distance**2, model.reconstruction_error(new))
    polars = pl.DataFrame(new.to_dict("list"))
    assert model.diagnostics(polars, as_frame=True).shape == table.shape


def test_the_drop_in_has_no_diagnostics(X):
    assert not hasattr(IncrementalPCA().fit(X), "diagnostics")


def test_a_group_that_the_cellwise_fit_refuses_is_not_regular():
    X, _, bad = make_contaminated(500, 30, contamination=0.1, random_state=0)
    found = RobustCellwisePCA(3).fit(X).diagnostics(X)
    assert (found.kind[bad] != "regular").all()
    assert (found.reason[bad] != "").all()


def test_bad_cells_are_listed_worst_first():
    X = clean(400)
    X[5, 2], X[300, 7], X[9, 9] = X[5, 2] + 20, X[300, 7] - 60, np.nan
    frame = pd.DataFrame(X, pd.date_range("2026-01-01", periods=400), [*"abcdefghij"])
    model = RobustCellwisePCA(3).fit(frame)
    cells = model.bad_cells(frame, as_frame=True)
    assert list(cells.row[:2]) == list(frame.index[[300, 5]])
    assert list(cells.column[:2]) == ["h", "c"]
    assert len(cells) == (model.cell_membership(frame) < 0.5).sum(axis=None).sum()
    plain = RobustCellwisePCA(3).fit(X)
    found = plain.bad_cells(X)
    for name, table in [
        ("observed", X),
        ("expected", plain.repair(X)),
        ("residual", plain.cell_residuals(X)),
    ]:
        assert_allclose(found[name], table[found.row, found.column])
    assert (np.diff(np.abs(found.residual)) <= 0).all()
    assert len(plain.bad_cells(plain.mean_[None], as_frame=True)) == 0


@each([*LINEAR, RobustCellwisePCA, IncrementalPCA, rolling, rotated])
def test_correlation_loadings_are_correlations(make):
    X = np.column_stack([structured(2000) * np.geomspace(1, 5, 6), np.full(2000, 7)])
    model = make(2).fit(X)
    expected = np.corrcoef(model.transform(X).T, X[:, :-1].T)[:2, 2:]
    atol = 0.04 if hasattr(model, "membership") else 1e-10
    assert_allclose(model.correlation_loadings_, np.c_[expected, [0, 0]], atol=atol)


@each([StreamingPCA, RFPCA2])
def test_correlation_loadings_under_standardize(make):
    model = make(6, standardize=True).fit(structured(500) * np.geomspace(1, 1e4, 6))
    assert_allclose((model.correlation_loadings_**2).sum(axis=0), 1)


@pytest.mark.parametrize(
    "model",
    [
        StreamingPCA(3, standardize=True, whiten=True),
        StreamingPCA(3, center=False, standardize=True),
        StreamingPCA(whiten=True),
        MRPCA(2, center=False, whiten=True),
        IncrementalPCA(2),
        RFPCA2(3, standardize=True),
        RobustCellwisePCA(3, cutoff=30, whiten=True),
        rolling(3, standardize=True),
        rotated(3, standardize=True),
        rotated(7, whiten=True),
    ],
    ids=repr,
)
def test_to_sklearn_has_the_same_transform(model, X):
    frame = pd.DataFrame(X + 1e4).assign(flat=2.0).add_prefix("tag ")
    pipeline = model.fit(frame).to_sklearn()
    scores = model.transform(frame)
    assert_allclose(pipeline.transform(frame), scores, atol=1e-9, rtol=1e-9)
    assert_allclose(pipeline.inverse_transform(scores), model.inverse_transform(scores))
    assert list(pipeline.feature_names_in_) == list(frame)
    assert b"sklearn_rpca" not in pickle.dumps(pipeline)


@pytest.mark.slow
def test_the_exported_pickle_loads_without_the_package(X):
    script = (
        "import pickle, sys; sys.modules['sklearn_rpca'] = None;"
        "print(pickle.load(sys.stdin.buffer).transform([[1] * 6])[0, 0])"
    )
    model = RFPCA2(2).fit(X)
    saved = pickle.dumps(model.to_sklearn())
    printed = subprocess.check_output([sys.executable, "-c", script], input=saved)
    assert_allclose(float(printed), model.transform([[1] * 6])[0, 0])
