"""Tables from other libraries, and the tools that models are handed to."""

import threading
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from support import each, every_estimator, feed, output, structured

from sklearn_rpca import (
    RFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.exceptions import DataWarning

NAMES = [*"abcdef"]


@every_estimator
def test_the_batches_of_a_parquet_file(make, X, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    frame = pd.DataFrame(X, columns=NAMES).astype({"b": int})
    frame.to_parquet(tmp_path / "rows.parquet")
    model = make(2)
    for batch in parquet.ParquetFile(tmp_path / "rows.parquet").iter_batches(100):
        model.partial_fit(batch)
    expected = feed(make(2), frame, 100)
    assert_allclose(output(model, batch), output(expected, frame[200:]), atol=1e-8)
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(batch.select(NAMES[::-1]))


def test_nulls_text_and_readers_of_arrow(X):
    pa = pytest.importorskip("pyarrow")
    flags = [None if at % 9 == 0 else bool(at % 2) for at in range(300)]
    counts = [None if at % 7 == 0 else at % 5 for at in range(300)]
    table = pa.table({"x": X[:, 0], "flag": flags, "count": counts})
    rows = np.column_stack([X[:, 0], np.array([flags, counts], float).T])
    model = StreamingPCA(2, missing="impute")
    assert_allclose(model.fit(table).impute(table), model.fit(rows).impute(rows))
    for column in (["1"] * 300, np.arange(300).astype("M8[D]"), X.tolist()):
        with pytest.raises(ValueError, match="'bad' is not numeric"):
            model.fit(table.append_column("bad", pa.array(column)))
    with pytest.raises(TypeError, match="pass its batches"):
        model.fit(table.to_reader())
    embeddings = pa.table({"vector": X.tolist()})["vector"]
    assert_allclose(model.fit(embeddings).mean_, X.mean(axis=0))


def test_reports_are_frames_of_the_library_of_x(X):
    pa = pytest.importorskip("pyarrow")
    X[7, 3] += 50
    for build in (pa.table, pl.DataFrame, pd.DataFrame):
        table = build(dict(zip(NAMES, X.T)))
        model = RobustCellwisePCA(2).fit(table)
        cells = model.bad_cells(table, as_frame=True)
        assert (
            type(cells) is type(model.diagnostics(table, as_frame=True)) is type(table)
        )
        assert np.asarray(cells["column"])[0] == "d"


@pytest.mark.parametrize(
    ("n_rows", "rank", "count"),
    [(256, 2, 1), (256, 2, 3), (90, 3, 2), (600, 5, 4), (300, 1, 1)],
)
def test_a_wide_sparse_table_of_low_rank(n_rows, rank, count):
    places = np.arange(n_rows)
    values = 1.0 + (rank == 1) * (places % 2)
    X = sparse.csr_array((values, (places, places % rank)), (n_rows, 5000))
    expected = np.linalg.eigvalsh(np.cov(X[:, :6].toarray().T))[::-1][:count]
    assert_allclose(
        StreamingPCA(count).fit(X).explained_variance_, expected, atol=1e-12
    )


@every_estimator
@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        (
            pd.date_range("2026-01-01", periods=6),
            pd.date_range("2026-01-02", periods=6),
            "01-02",
        ),
        (
            [400.0, 410, 420, 430, 440, 450],
            [400.0, 410, 425, 430, 440, 450],
            r"425\.0.*420\.0",
        ),
    ],
)
def test_other_labels_are_named_in_a_warning(make, before, after, named, X):
    model = make(2).fit(pd.DataFrame(X, columns=before))
    for method in (model.partial_fit, lambda rows: output(model, rows)):
        with pytest.warns(DataWarning, match=named) as caught:
            method(pd.DataFrame(X, columns=after))
        assert "sklearn" not in caught[0].filename.rsplit("/", 2)[1]


def test_the_coordinates_of_an_xarray(X):
    xarray = pytest.importorskip("xarray")
    times = pd.date_range("2026-01-01", periods=300, name="time")
    table = xarray.DataArray(X, {"time": times, "band": NAMES})
    model = RFPCA2(2).fit(table)
    assert model.diagnostics(table, as_frame=True).index.equals(times)
    with pytest.warns(DataWarning, match="'z', where fit had 'f'"):
        model.transform(table.assign_coords(band=[*"abcdez"]))


def rolling(count, **params):
    return RollingPCA(StreamingPCA(count, **params), window=300)


@each([StreamingPCA, RFPCA2, RobustCellwisePCA, rolling])
@pytest.mark.parametrize("chunk", [10, 300])
def test_the_dtype_tells_what_is_rounding(make, chunk, X, random):
    late = 50.5 + 1e-5 * random.normal(size=300) * (np.arange(300) >= 20)
    quarters = 4e6 + random.integers(4, size=300) / 4
    table = np.column_stack([X, late, quarters])
    scale = feed(make(2, standardize=True), table, chunk).scale_[-2:]
    assert_allclose(scale, [1e-5, quarters.std()], rtol=0.2)


@pytest.mark.parametrize(
    "model",
    [
        RotatedPCA(),
        StreamingPCA(whiten=True),
        RFPCA2(whiten=True, standardize=True),
        RollingPCA(),
    ],
    ids=repr,
)
def test_the_export_runs_in_onnx_and_on_sparse_rows(model, X):
    X[:, 2] = 1.5
    pipeline = model.fit(X).to_sklearn()
    expected = model.transform(X)
    assert_allclose(pipeline.transform(sparse.csr_array(X)), expected, atol=1e-9)
    graph = pytest.importorskip("skl2onnx").to_onnx(pipeline, X[:1].astype("f"))
    session = pytest.importorskip("onnxruntime").InferenceSession(
        graph.SerializeToString()
    )
    assert_allclose(session.run(None, {"X": X.astype("f")})[0], expected, atol=1e-4)


def test_the_export_of_a_far_table_keeps_its_digits(X):
    model = StreamingPCA(2).fit(X + 1e12)
    assert_allclose(model.to_sklearn().transform(X + 1e12), model.transform(X + 1e12))


@pytest.mark.parametrize("labels", [NAMES, pd.date_range("2026-01-01", periods=6)])
def test_an_index_as_inputs_survives_skops(labels, X):
    skops = pytest.importorskip("skops.io")
    frame = pd.DataFrame(X, columns=labels)
    model = PCAMonitor(inputs=frame.columns[:2]).fit(frame)
    saved = skops.dumps(model)
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert_array_equal(loaded.inputs, frame.columns[:2])
    for one in (model, loaded):
        one.partial_fit(frame)
    assert_array_equal(output(loaded, frame), output(model, frame))


@each([RollingPCA, RotatedPCA, SIMCAClassifier, PCAMonitor])
def test_a_grid_over_the_default_inner_estimator(make, X):
    search = GridSearchCV(make(), {"estimator__n_components": [1, 3]}, cv=2)
    search.set_params(scoring=lambda model, *_: model.estimator.n_components)
    best = search.fit(X, np.arange(300) % 2).best_estimator_
    assert best.estimator.n_components == 3
    assert search.estimator.estimator is None


@each([SIMCAClassifier, RollingPCA, RotatedPCA, PCAMonitor])
def test_callbacks_are_called(make, X):
    monitor = pytest.importorskip("sklearn.callback").ScoringMonitor
    seen = []
    # The first parameter is the training rows' scorer; scikit-learn 1.10 renamed it.
    name = next(iter(signature(monitor).parameters))
    scores = monitor(**{name: lambda model, *_: seen.append(model) or {}})
    make().set_callbacks(scores).fit(X, np.arange(300) % 2)
    assert seen[-1].n_features_in_ == 6
    assert np.isfinite(output(seen[-1], X)).all()


@every_estimator
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_set_params_during_an_update_is_kept(make, method):
    model = make(2).fit(structured(100))

    class Meddling:
        shape = 100, 6

        def __getitem__(self, span):
            thread = threading.Thread(target=model.set_params, kwargs={"verbose": 0.0})
            if span.stop > 1:
                thread.start()
                thread.join()
            return structured(100)[span]

    getattr(model, method)(Meddling())
    assert type(model.verbose) is float


def test_a_saved_pandas_index_is_pointed_out():
    frame = pd.DataFrame(np.eye(3), columns=[*"abc"], index=[7, 2, 5])
    table = pytest.importorskip("pyarrow").Table.from_pandas(frame)
    with pytest.warns(DataWarning, match="saved pandas index"):
        StreamingPCA(1).fit(table)
