"""A streamed scaler's changes of units are carried to the steps behind it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from support import assert_same_up_to_sign, output, reloaded, structured, with_gaps

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RPCA,
    OutlierDetector,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.pipeline import (
    CellRepairer,
    Screened,
    StreamingColumnTransformer,
    StreamingPipeline,
)

SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    MinMaxScaler((-1, 3)),
    MaxAbsScaler(),
]


def streamed(X, *steps, chunk=37, weights=None):
    pipe = StreamingPipeline(
        [(f"step{at}", clone(one)) for at, one in enumerate(steps)]
    )
    for start in range(0, len(X), chunk):
        span = slice(start, start + chunk)
        extra = {} if weights is None else {"sample_weight": weights[span]}
        y = np.arange(len(X))[span] % 2
        pipe = pipe.partial_fit(X[span], y, **extra)
        if start == 3 * chunk:
            pipe = reloaded(pipe)
    return pipe


def in_order(n_rows):
    """Return rows that are sorted by their first column, so that a scaler moves far."""
    X = structured(n_rows)
    return X[np.argsort(X[:, 0])] * [1, 1000, 0.01, 1, 1, 1]


def mixed(n_rows):
    """Return rows with a flag and a sparse column, of which every 25th is wild."""
    random = np.random.default_rng(0)
    X = structured(n_rows)
    X[::25] += 30 * random.normal(size=X[::25].shape)
    flag = 0.1 + (random.random(n_rows) < 0.08) / 3
    rain = random.exponential(size=n_rows) * (random.random(n_rows) < 0.2)
    return np.column_stack([X, flag, rain])


@pytest.mark.parametrize("scaler", SCALERS, ids=repr)
@pytest.mark.parametrize("chunk", [1, 37])
def test_an_exact_step_equals_the_batch_pipeline(scaler, chunk):
    X = in_order(200)
    expected = make_pipeline(clone(scaler), PCA(3)).fit_transform(X)
    pipe = streamed(X, scaler, MRPCA(3), chunk=chunk)
    assert_same_up_to_sign(pipe.transform(X), expected, 1e-7)


@pytest.mark.parametrize("scaler", SCALERS[::2], ids=repr)
@pytest.mark.parametrize(
    "step",
    [
        StreamingPCA(3, half_life=50, whiten=True),
        StreamingPCA(3, center=False, half_life=50),
        StreamingPCA(3, center=False, solver="svd"),
        RPCA(3, center=False),
        RollingPCA(StreamingPCA(3), window=90),
        RotatedPCA(StreamingPCA(1)),
        RFPCA2(3),
        RKFPCA2(3),
    ],
    ids=repr,
)
def test_a_step_equals_its_fit_in_the_last_units(scaler, step, random):
    X, weights = in_order(300), random.integers(0, 3, 300)
    pipe = streamed(X, scaler, step, weights=weights, chunk=5)
    rows = pipe[0].transform(X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)
        expected = clone(step).fit(rows, sample_weight=weights).transform(rows)
    assert_same_up_to_sign(pipe.transform(X), expected, 1e-6)


def test_gaps_are_filled_as_in_the_last_units():
    X = with_gaps(structured(1500))
    X[700:] *= 3
    pipe = streamed(X, StandardScaler(), StreamingPCA(3, missing="impute"))
    expected = StreamingPCA(3, missing="impute").partial_fit(pipe[0].transform(X))
    assert_allclose(pipe[1].explained_variance_, expected.explained_variance_, 1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("make", [RFPCA2, RobustCellwisePCA, RKFPCA2])
def test_a_long_robust_stream_keeps_its_flags_and_refuses_its_wild_rows(make, dtype):
    X = mixed(2600).astype(dtype)
    pipe = streamed(X, StandardScaler(), make(3), chunk=100)
    rows = pipe[0].transform(X)
    expected = make(3).fit(rows)
    assert_allclose(pipe[1].explained_variance_, expected.explained_variance_, 0.1)
    trusted = pipe[1].membership(rows) >= 0.1
    assert trusted[X[:, 6] > 0.2].mean() > 0.85
    assert (trusted == (expected.memberships_ >= 0.1)).mean() > 0.96


@pytest.mark.parametrize(
    "step",
    [
        CellRepairer(),
        OutlierDetector(RFPCA2(3, standardize=True)),
        PCAMonitor(),
        PCAMonitor(lags=1, inputs=[0]),
        SIMCAClassifier(StreamingPCA(3)),
        Screened(StreamingPCA(3, standardize=True)),
    ],
    ids=repr,
)
def test_what_scales_by_itself_learns_as_without_a_scaler(step):
    X = mixed(1200)
    pipe, bare = (
        streamed(X, *front, step, chunk=100) for front in ([MinMaxScaler()], [])
    )
    found, expected = output(pipe[1], pipe[0].transform(X)), output(bare[0], X)
    if isinstance(step, CellRepairer):
        found = pipe[0].inverse_transform(found)
    assert np.isclose(np.abs(found), np.abs(expected), 0.05, 0.05).mean() > 0.97


def test_changes_pass_into_and_out_of_a_column_transformer():
    X = pd.DataFrame(in_order(300), columns=list("abcdef"))
    inner = StreamingPipeline([("scale", MinMaxScaler()), ("again", StandardScaler())])
    columns = StreamingColumnTransformer(
        [("first", StandardScaler(), slice("a", "b")), ("second", inner, ["e", "c"])],
        remainder="passthrough",
        transformer_weights={"first": 2},
    )
    pipe = streamed(X, MaxAbsScaler().set_output(transform="pandas"), columns, MRPCA(3))
    expected = PCA(3).fit(pipe[:-1].transform(X))
    assert_allclose(pipe[-1].explained_variance_, expected.explained_variance_)

    columns = StreamingColumnTransformer([("pca", MRPCA(2), [4, 1, 2])])
    pipe = streamed(X.to_numpy(), StandardScaler(), columns)
    expected = make_pipeline(StandardScaler(), PCA(2)).fit_transform(
        X.iloc[:, [4, 1, 2]]
    )
    assert_same_up_to_sign(pipe.transform(X.to_numpy()), expected)


def test_a_failed_chunk_takes_its_change_of_units_back(X):
    pipe = streamed(X, StandardScaler(), MRPCA(2))
    before = pipe.transform(X)
    with pytest.raises(ValueError, match="NaN"):
        pipe.partial_fit(np.vstack([100 * X, np.full(6, np.nan)]))
    assert_array_equal(pipe.transform(X), before)
