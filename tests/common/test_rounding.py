"""A column that varies only by the rounding of its dtype is constant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import each, feed, output, rolling, rotated

from sklearn_rpca import (
    RFPCA2,
    OutlierDetector,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    SIMCAClassifier,
    StreamingPCA,
)


def test_a_column_that_varies_by_rounding_is_constant(X):
    exact, rounded = X.copy(), X.copy()
    exact[:, 1], rounded[:, 1] = 0.3, np.resize([0.3, 0.1 + 0.2], 300)
    for model in (
        StreamingPCA(3, standardize=True),
        RFPCA2(3, standardize=True),
        PCAMonitor(),
    ):
        expected, scale = output(model.fit(exact), exact), model.scale_
        assert_allclose(output(model.fit(rounded), rounded), expected, atol=1e-6)
        assert_allclose(model.scale_, scale)
        assert_allclose(feed(model, rounded, 50).scale_[1], scale[1])


@each([StreamingPCA, RFPCA2, RobustCellwisePCA, rolling, rotated])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_float32_rounding_is_constant(make, method, X):
    single = X.astype(np.float32) / np.float32(9)
    flat = (np.float32(0.7) + single[:, 0]) - single[:, 0]
    assert flat.std() > 0
    for table in (
        np.column_stack([single, flat]),
        pd.DataFrame(X).assign(flat=flat).add_prefix("x"),
    ):
        assert getattr(make(2, standardize=True), method)(table).scale_[-1] == 1
    precise = np.column_stack([X, 0.7 + 1e-8 * X[:, 0]])
    assert getattr(make(2, standardize=True), method)(precise).scale_[-1] < 1e-6


def short_window(count, **params):
    return RollingPCA(StreamingPCA(count, **params), window=300)


@each([StreamingPCA, RFPCA2, RobustCellwisePCA, short_window])
@pytest.mark.parametrize("chunk", [10, 300])
def test_the_dtype_tells_what_is_rounding(make, chunk, X, random):
    late = 50.5 + 1e-5 * random.normal(size=300) * (np.arange(300) >= 20)
    quarters = 4e6 + random.integers(4, size=300) / 4
    table = np.column_stack([X, late, quarters])
    scale = feed(make(2, standardize=True), table, chunk).scale_[-2:]
    assert_allclose(scale, [1e-5, quarters.std()], rtol=0.2)


@pytest.mark.parametrize("make", [OutlierDetector, PCAMonitor, SIMCAClassifier])
@pytest.mark.parametrize("dtypes", ["fd", "df"])
def test_a_constant_column_may_change_its_float_type(make, dtypes, random):
    X = np.column_stack([random.normal(size=(500, 4)), np.full(500, 0.1)])
    model = make().fit(X.astype(dtypes[0]), np.zeros(500))

    def passes(rows):
        return (
            model.accepts(rows) if make is SIMCAClassifier else model.predict(rows) > 0
        )

    assert passes(X.astype(dtypes[1])).mean() > 0.97
    assert not passes(X + 0.001 * np.eye(5)[4]).any()
