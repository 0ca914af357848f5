"""Labels and weights stay with their rows and columns."""

import os
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from support import (
    LINEAR,
    TRANSFORMERS,
    each,
    monitor,
    output,
    peak_bytes,
    reloaded,
    structured,
    with_gaps,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca._base.calls import in_turn


def rolling(count, **params):
    return RollingPCA(StreamingPCA(count, **params), window=10_000)


def rotated(count, **params):
    return RotatedPCA(StreamingPCA(count, **params))


EVERY = [*TRANSFORMERS, monitor, rolling, rotated]
LABELS = {
    "pairs": pd.MultiIndex.from_product(
        [["in", "out"], [1, 2, 3]], names=["side", "n"]
    ),
    "dates": pd.date_range("2026-01-01", periods=6, tz="Europe/Oslo"),
    "months": pd.period_range("2026-01", periods=6, freq="M"),
    "bins": pd.interval_range(0, 6),
    "delays": pd.to_timedelta(np.arange(6), "h"),
}


@each([StreamingPCA, MRPCA, RFPCA2, rolling, rotated])
@pytest.mark.parametrize("how", ["merge", "shuffle", "split", "array"])
@pytest.mark.slow
def test_dask_weights_travel_with_their_rows(make, how, random):
    dd = pytest.importorskip("dask.dataframe")
    weights, columns = random.choice([0.0, 1.0, 2.0], 800), [*"abcdef"]
    X = structured(800) + 1000 * (weights == 0)[:, None]
    left = pd.DataFrame(X, columns=columns).assign(key=np.arange(800))
    right = pd.DataFrame({"key": np.arange(800), "w": weights}).sample(
        frac=1, random_state=0
    )
    if how == "merge":
        lazy = dd.from_pandas(left, 5).merge(dd.from_pandas(right, 4), broadcast=False)
    else:
        lazy = dd.from_pandas(left.merge(right), 5).shuffle("key")
    lazy = lazy.repartition(npartitions=8) if how == "split" else lazy
    table, own = lazy[columns], lazy.w
    if how == "array":
        both = lazy[[*columns, "w"]].to_dask_array()
        table, own = both[:, :-1], both[:, -1]
    expected = make(2).fit(X, sample_weight=weights)
    for method in ("fit", "partial_fit"):
        model = getattr(make(2), method)(table, sample_weight=own)
        assert_allclose(model.mean_, expected.mean_, atol=1e-6)


@each(EVERY)
@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_are_checked(make, kind, X):
    frame = pd.DataFrame(X, columns=LABELS[kind])
    model = reloaded(make(2).fit(frame))
    output(model, frame)
    for method in (model.partial_fit, lambda rows: output(model, rows)):
        with pytest.raises(ValueError, match="same order"):
            method(frame.iloc[:, ::-1])


@pytest.mark.parametrize("kind", LABELS)
def test_results_keep_labels_of_any_type(kind, X):
    frame = pd.DataFrame(X, columns=LABELS[kind])
    faulty = frame + 40 * np.eye(6)[4]
    cells = RobustCellwisePCA(2).fit(frame).set_output(transform="pandas")
    pd.testing.assert_index_equal(cells.repair(frame).columns, frame.columns)
    assert cells.inverse_transform(cells.transform(frame)).columns.equals(frame.columns)
    assert frame.columns[4] in list(cells.bad_cells(faulty).column)
    watching = reloaded(PCAMonitor(StreamingPCA(3)).fit(frame))
    assert watching.episodes(faulty)[0].blame[0] == frame.columns[4]
    classifier = SIMCAClassifier().fit(frame, np.arange(300) % 2)
    with pytest.raises(ValueError, match="same order"):
        classifier.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("labels", [[*"abcdef"], np.linspace(400, 900, 6)])
def test_the_column_coordinates_of_an_xarray(labels, X):
    xarray = pytest.importorskip("xarray")
    table = xarray.DataArray(X, {"band": labels}, ("time", "band"))
    model = RobustCellwisePCA(2).fit(table)
    assert_array_equal(model.repair(table).band, labels)
    with pytest.raises(ValueError, match="same order"):
        model.transform(table[:, ::-1])
    episode = monitor(3).fit(table).episodes(table + 40 * np.eye(6)[4])[0]
    assert episode.blame[0] == labels[4]


@each([*LINEAR, rolling])
def test_a_masked_cell_in_a_list_of_rows_is_a_gap(make, X):
    row = np.ma.masked_greater(np.append(X[0, :5], 1e20), 1e19)
    with pytest.raises(ValueError, match="NaN at row 0, column 5"):
        make(2).fit(X).partial_fit([row])
    model = make(2, missing="impute").fit(X).partial_fit([row])
    assert model.explained_variance_[0] < 50


@pytest.mark.parametrize("fill", [0, np.nan, 3.0])
def test_a_sparse_frame_is_read_rightly(fill, random):
    X = np.where(random.random((300, 6)) < 0.5, fill, structured(300))
    frame = pd.DataFrame(X, columns=[*"abcdef"]).astype(pd.SparseDtype(float, fill))
    expected = StreamingPCA(2, missing="impute").fit_transform(X)
    assert_allclose(
        StreamingPCA(2, missing="impute").fit_transform(frame), expected, atol=1e-8
    )


@pytest.mark.parametrize("kind", ["bool", "nullable", "sparse"])
def test_frames_take_about_the_memory_of_pca(kind, random):
    frame = pd.DataFrame(random.normal(size=(20_000, 30))).add_prefix("x")
    frame = {
        "bool": lambda: frame.assign(flag=frame.x0 > 0),
        "nullable": lambda: frame.astype("Float64"),
        "sparse": lambda: pd.get_dummies(
            random.integers(300, size=20_000), "at", sparse=True, dtype=float
        ),
    }[kind]()
    ours, theirs = (make(3).fit(frame) for make in (StreamingPCA, PCA))
    peaks = [
        peak_bytes(lambda model=model: model.transform(frame))
        for model in (ours, theirs)
    ]
    assert peaks[0] < 1.5 * peaks[1]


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


@each([*LINEAR, RobustCellwisePCA, monitor, rolling])
def test_a_signalling_nan_is_a_gap(make, X):
    holed = with_gaps(X)
    from_r = holed.copy()
    from_r.view(np.uint64)[np.isnan(holed)] = 0x7FF00000000007A2
    params = {} if make is RobustCellwisePCA else {"missing": "impute"}
    for method in ("fit", "partial_fit"):
        first, second = (
            output(getattr(make(2, **params), method)(rows), rows)
            for rows in (holed, from_r)
        )
        assert_allclose(second, first)


def test_polars_series_and_lazy_frames(X):
    expected = StreamingPCA(2).fit_transform(X)
    for series in (pl.Series(X), pl.Series(X.tolist())):
        assert_allclose(StreamingPCA(2).fit_transform(series), expected)
    with pytest.raises(ValueError, match="differ in length"):
        StreamingPCA().fit(pl.Series([[1.0, 2.0], [1.0]]))
    for model in (StreamingPCA().fit(X), PCAMonitor()):
        with pytest.raises(TypeError, match=r"LazyFrame\. Call its collect"):
            getattr(model, "partial_fit_predict", model.partial_fit)(pl.LazyFrame(X))


def test_a_short_dask_chunk(X):
    lazy = pytest.importorskip("dask.array").from_array(X[:5])
    model, expected = (MRPCA(2).fit(X).partial_fit(rows) for rows in (lazy, X[:5]))
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=1e-4)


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_learns(X):
    model, inside, done = MRPCA(2).fit(X), threading.Event(), threading.Event()
    hold = in_turn(lambda _: (inside.set(), done.wait()))
    thread = threading.Thread(target=hold, args=(model,))
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        threading.Timer(20, os._exit, (1,)).start()
        os._exit(int(model.partial_fit(X[:1]).n_samples_seen_ != 301))
    done.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (StreamingPCA(2, max_rank=None), "Set max_rank"),
        (StreamingPCA(), "Give n_components a count"),
        (RFPCA2(900_000), "Lower n_components"),
        (RKFPCA2(n_landmarks=900_000), "Lower n_landmarks"),
    ],
)
def test_a_setting_beyond_the_memory_is_refused_at_once(model, remedy):
    with pytest.raises(MemoryError, match=f"this machine has.*{remedy}"):
        model.fit(sparse.eye(1_000_000, format="csr"))
