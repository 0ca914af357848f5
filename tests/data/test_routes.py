"""Every fast route gives the checked route's answer, and every table the array's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import assert_same_up_to_sign

from sklearn_rpca import MRPCA, RFPCA2, RPCA, RollingPCA, RotatedPCA, StreamingPCA


class Checked:
    """Is read only in checked blocks, because no shortcut knows its type."""

    def __init__(self, X):
        self.X, self.shape = X, X.shape

    def __getitem__(self, rows):
        return self.X[rows]


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


def lazy(X):
    return pytest.importorskip("dask.array").from_array(X, chunks=(700, -1))


KINDS = {
    "array": np.array,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "list": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "pandas": frame,
    "nullable": lambda X: frame(X).astype("Float64"),
    "sparse frame": lambda X: frame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "dask": lazy,
}


def drawn_case(seed):
    random = np.random.default_rng(seed)

    def either(usual, other):
        return other if random.random() < 0.35 else usual

    X = random.normal(size=(1500, 24)) * np.r_[9, 6, 4, np.ones(21)]
    if is_sparse := random.random() < 0.4:
        X *= random.random(X.shape) < 0.02
    else:
        X += either(0.5, 300)
    X = X.astype(np.float32).astype(float)
    make = random.choice(
        [StreamingPCA] * 3 + [MRPCA, RPCA] + [RFPCA2] * (not is_sparse)
    )
    params = {"whiten": either(False, True), "half_life": either(None, 900)}
    if make is not RFPCA2:
        params["center"] = either(True, False)
    if make in (StreamingPCA, RFPCA2):
        params["standardize"] = either(False, True)
    if either(False, True):
        X[random.random(X.shape) < 0.005], params["missing"] = np.nan, "impute"
    wrap = either(lambda inner: inner, RotatedPCA)
    if params["half_life"] is None:
        wrap = either(wrap, lambda inner: RollingPCA(inner, window=1200))
    return (
        X,
        either(None, random.choice([0, 0.5, 1, 3], 1500)),
        lambda: wrap(make(3, **params)),
    )


@pytest.mark.filterwarnings("ignore:The screen kept")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_a_table_gives_the_answer_of_checked_blocks(kind, seed):
    X, weights, make = drawn_case(seed * len(KINDS) + list(KINDS).index(kind))
    results = []
    for convert in (Checked, KINDS[kind]):
        model = make()
        for part, method in zip(
            np.split(np.arange(1500), [700, 1497]),
            ["fit", "partial_fit", "partial_fit"],
        ):
            own = None if weights is None else weights[part]
            getattr(model, method)(convert(X[part]), sample_weight=own)
        scores = np.asarray(model.transform(convert(X)), float)
        results.append((model.explained_variance_, scores))
    (variances, expected), (found, scores) = results
    # The recursive estimators may step through the last three rows, within their tol.
    loose = kind == "float32" or np.isnan(X).any() or "Recursive" in repr(model)
    assert_allclose(found, variances, rtol=2e-4 if loose else 1e-9)
    assert_same_up_to_sign(
        scores, expected, np.abs(expected).max() * (2e-3 if loose else 1e-8)
    )
