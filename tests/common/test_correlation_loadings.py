"""The correlations between the scores and the columns."""

import numpy as np
from numpy.testing import assert_allclose
from support import LINEAR, each, rolling, rotated, structured

from sklearn_rpca import RFPCA2, IncrementalPCA, RobustCellwisePCA, StreamingPCA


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
