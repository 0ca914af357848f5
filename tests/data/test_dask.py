"""Dask collections, on the default scheduler and on two worker processes."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    PUBLIC,
    clean,
    each,
    example_of,
    expects_refusals,
    monitor,
    output,
    rolling,
    rotated,
    score_angle,
    structured,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

NAMES = [*"abcdef"]


def landmarks(n_components):
    return RKFPCA2(n_components, n_landmarks=60)


scalable = each([StreamingPCA, RFPCA2, RobustCellwisePCA, landmarks])


@pytest.fixture(scope="module")
def X():
    """All the outliers sit in the first blocks."""
    return make_contaminated(6000, contamination=0.2, shuffle=False, random_state=0)[0]


@pytest.fixture(scope="module")
def cluster():
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard, the scheduler would claim port 8787.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    with pytest.importorskip("distributed").Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@each([StreamingPCA, MRPCA, RFPCA2, landmarks, monitor])
@expects_refusals
def test_the_default_scheduler(make, X):
    lazy = da.from_array(X, chunks=(700, 4))
    expected = output(make(3).fit(X), X)
    assert_allclose(np.asarray(output(make(3).fit(lazy), lazy)), expected, atol=1e-9)


@scalable
@expects_refusals
@pytest.mark.slow
def test_a_cluster(make, X, client):
    model = make(3).fit(da.from_array(X, chunks=(500, -1)))
    assert_allclose(model.transform(X), make(3).fit_transform(X), atol=1e-9)


@scalable
@expects_refusals
@pytest.mark.slow
def test_losing_a_worker_changes_nothing(make, X, client, tmp_path):
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id[0] == 7 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(500, -1)).map_blocks(die_once, meta=X[:0])
    assert_allclose(make(3).fit(lazy).transform(X), make(3).fit_transform(X), atol=1e-9)
    assert marker.exists()


@scalable
def test_frames_with_empty_partitions_weights_and_half_life(make, X, random):
    frame = pd.DataFrame(X, columns=list("abcdefghij")).assign(j=lambda f: f.j > 0)
    frame.loc[:1500, "a"] = 9999
    lazy = dd.from_pandas(frame, npartitions=6)
    frame, lazy = frame[frame.a < 9000], lazy[lazy.a < 9000]
    weights = random.integers(0, 3, len(frame))
    model, expected = (
        make(3).set_params(half_life=2000).fit(rows, sample_weight=weights)
        for rows in (lazy, frame)
    )
    assert list(model.feature_names_in_) == list(frame.columns)
    assert (
        score_angle(model.transform(lazy).compute(), expected.transform(frame)) < 1e-6
    )


@expects_refusals
def test_results_stay_lazy(X):
    def refuse(block):
        raise AssertionError("computed too early")

    model, single = RFPCA2(3).fit(X), X.astype(np.float32)
    lazy = da.from_array(single, chunks=(500, -1))
    scores = model.transform(lazy.map_blocks(refuse, meta=single[:0]))
    assert (scores.shape, scores.dtype) == ((6000, 3), np.float32)
    assert model.inverse_transform(scores).shape == X.shape
    assert_allclose(model.membership(lazy).compute(), model.membership(single))
    assert_allclose(model.score(lazy), model.score(single))
    parts = monitor().fit(X).contributions(lazy)[1].compute()
    assert_allclose(parts, monitor().fit(X).contributions(single)[1], rtol=1e-5)


def test_errors_name_the_row_or_the_way_out(X):
    bad = X.copy()
    bad[4321, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 4321, column 2"):
        StreamingPCA().fit(da.from_array(bad, chunks=(500, -1)))
    with pytest.raises(ValueError, match="row by row"):
        MRPCA().partial_fit_transform(da.from_array(X))
    with pytest.raises(ValueError, match="'grade' is not numeric"):
        StreamingPCA().fit(dd.from_pandas(pd.DataFrame({"grade": ["a", "b"]})))


@scalable
@pytest.mark.slow
def test_partial_fit_learns_the_blocks_in_order(make, X):
    model, expected = (
        make(3).set_params(half_life=900).partial_fit(rows)
        for rows in (da.from_array(X, chunks=(700, -1)), X)
    )
    assert_allclose(model.transform(X), expected.transform(X), atol=1e-8)


@each([StreamingPCA, RFPCA2])
@pytest.mark.parametrize("chunks", [(1000, -1), (-1, -1)], ids=["within", "across"])
@expects_refusals
def test_rows_whose_order_changes_on_every_pass(make, chunks, X):
    unseeded = np.random.default_rng()
    lazy = da.from_array(X, chunks=chunks).map_blocks(unseeded.permutation, meta=X[:0])
    model = make(3).fit(lazy.rechunk((1000, -1)))
    assert score_angle(model.transform(X), make(3).fit_transform(X)) < 0.5


@expects_refusals
def test_a_shuffled_frame(X):
    frame = pd.DataFrame(X, columns=[*"abcdefghij"])
    lazy = dd.from_pandas(frame, npartitions=6).shuffle("a", shuffle_method="disk")
    assert_allclose(RFPCA2(3).fit(lazy).components_, RFPCA2(3).fit(X).components_)


@each([StreamingPCA, RFPCA2])
@expects_refusals
def test_a_masked_cell_is_a_gap(make, X):
    holed = X.copy()
    holed[4321::7, 2] = np.nan
    masked = np.ma.array(np.nan_to_num(holed, nan=1e20), mask=np.isnan(holed))
    lazy = da.from_array(masked, chunks=(500, -1), asarray=False)
    with pytest.raises(ValueError, match="NaN at row 4321, column 2"):
        make(3).fit(lazy[:4322])
    nullable = dd.from_pandas(pd.DataFrame(holed).astype("Float64"), npartitions=3)
    expected = make(3, missing="impute").fit(holed).impute(holed)
    for table in (lazy, nullable):
        assert_allclose(
            make(3, missing="impute").fit(table).impute(table), expected, atol=1e-2
        )


def test_frame_output_of_a_lazy_table_is_refused(X):
    model = StreamingPCA(2).fit(X).set_output(transform="pandas")
    with pytest.raises(ValueError, match="Dask collection"):
        model.transform(da.from_array(X))


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"lags": 1}, {"inputs": [0]}])
@pytest.mark.parametrize("model", [RFPCA2(3), None])
def test_a_long_history_on_a_cluster_is_streamed_in_order(model, params, client):
    X = clean(60_000)
    X[100::97, 3] = np.nan
    monitor = PCAMonitor(model, missing="impute", **params)
    expected = monitor.fit(X).statistics(X[:50])
    monitor.fit(da.from_array(X, chunks=(15_000, -1)))
    # Behind a regression a robust model learns from gaps that are drawn block by block.
    tolerance = 1e-2 if model and params else 1e-6
    assert_allclose(monitor.statistics(X[:50]), expected, rtol=tolerance)


@pytest.mark.parametrize("how", ["shuffle", "merge", "split"])
@pytest.mark.parametrize(
    "cls",
    [
        cls
        for cls in PUBLIC
        if hasattr(example_of(cls), "predict_proba") or "Class" in cls.__name__
    ],
    ids=lambda cls: cls.__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_labels_travel_with_the_rows_of_a_shuffled_dask_frame(cls, how, random):
    classes = random.choice(["left", "right"], 600)
    rows = structured(600) - 30 + 60 * (classes == "left")[:, None]
    left = pd.DataFrame(rows, columns=NAMES).assign(key=np.arange(600))
    right = pd.DataFrame({"key": np.arange(600), "y": classes}).iloc[::-1]
    if how == "merge":
        lazy = dd.from_pandas(left, 5).merge(dd.from_pandas(right, 4), broadcast=False)
    else:
        lazy = dd.from_pandas(left.merge(right), 5).shuffle("key")
    lazy = lazy.repartition(npartitions=8) if how == "split" else lazy
    for method in ("fit", "partial_fit"):
        extra = {"classes": ["left", "right"]} if method == "partial_fit" else {}
        model = getattr(example_of(cls), method)(lazy[NAMES], lazy.y, **extra)
        assert_array_equal(model.predict(left[NAMES]), classes)
        assert model.score(lazy[NAMES], lazy.y) == 1


@each([StreamingPCA, MRPCA, RFPCA2, rolling, rotated])
@pytest.mark.parametrize("how", ["merge", "shuffle", "split", "array"])
@pytest.mark.slow
def test_dask_weights_travel_with_their_rows(make, how, random):
    # Past 500 rows with weight, a robust stream depends on the order of its rows.
    weights, columns = random.choice([0.0, 0.0, 1.0, 2.0], 800), [*"abcdef"]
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


def test_a_short_dask_chunk():
    X = structured(300)
    lazy = da.from_array(X[:5])
    model, expected = (MRPCA(2).fit(X).partial_fit(rows) for rows in (lazy, X[:5]))
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=1e-4)
