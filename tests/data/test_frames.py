"""pandas, polars and Arrow, in and out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from support import (
    LINEAR,
    each,
    every_estimator,
    feed,
    monitor,
    output,
    peak_bytes,
    structured,
)

from sklearn_rpca import (
    MRPCA,
    PCAMonitor,
    RobustCellwisePCA,
    StreamingPCA,
)
from sklearn_rpca.exceptions import DataWarning

NAMES = list("abcdef")


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param


@pytest.fixture
def frame(library, X):
    if library is pd:
        return pd.DataFrame(X, columns=NAMES, index=np.arange(len(X)) + 1000)
    return pl.DataFrame(X, schema=NAMES)


def assert_labelled(result, frame, columns, values):
    assert type(result) is type(frame)
    assert list(result.columns) == list(columns)
    assert_allclose(result.to_numpy(), values, atol=1e-7)
    if isinstance(frame, pd.DataFrame):
        assert result.index.equals(frame.index)


def test_scores_and_reconstructions(transformer, library, frame, X):
    model = transformer(2).set_output(transform=library.__name__).fit(frame)
    plain = transformer(2).fit(X)
    scores = model.transform(frame)
    assert_labelled(scores, frame, model.get_feature_names_out(), plain.transform(X))
    restored = plain.inverse_transform(plain.transform(X))
    assert_labelled(model.inverse_transform(scores), frame, NAMES, restored)
    assert_allclose(model.reconstruction_error(frame), plain.reconstruction_error(X))


def test_partial_fit_transform(library, frame, X):
    model = MRPCA(2).set_output(transform=library.__name__)
    scores = model.partial_fit_transform(frame)
    expected = MRPCA(2).partial_fit_transform(X)
    assert_labelled(scores, frame, model.get_feature_names_out(), expected)


def test_contributions(frame, X):
    expected = monitor().fit(X).contributions(X)
    for part, values in zip(monitor().fit(frame).contributions(frame), expected):
        assert_labelled(part, frame, NAMES, values)


@every_estimator
def test_nullable_and_boolean_columns_are_floats(make, library, X):
    X[:, 0], X[:, 1] = X[:, 0].round(), X[:, 1] > 3
    columns = {"count": X[:, 0].astype(int), "flag": X[:, 1] > 0}
    frame = library.DataFrame({**columns, **dict(zip("wxyz", X[:, 2:].T))})
    if library is pd:
        frame = frame.convert_dtypes()
    expected = output(make(2).fit(X), X)
    assert_allclose(output(make(2).fit(frame), frame), expected, atol=1e-7)


@each(LINEAR)
@pytest.mark.parametrize("library", [pd, pl])
def test_a_later_frame_is_checked_as_the_first(make, library, X):
    columns = dict(zip("abcdef", X.T))
    model = make(2).fit(library.DataFrame(columns))
    assert_array_equal(
        model.transform(library.DataFrame(columns)), make(2).fit_transform(X)
    )
    for values, cause in [
        (np.arange(300).astype("datetime64[D]"), "'c' is not numeric"),
        (["1.5"] * 300, "'c' is not numeric"),
        (np.full(300, np.inf), r"infinity at row 0, column 2 \('c'\)"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(library.DataFrame({**columns, "c": values}))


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


def test_polars_series_and_lazy_frames(X):
    expected = StreamingPCA(2).fit_transform(X)
    for series in (pl.Series(X), pl.Series(X.tolist())):
        assert_allclose(StreamingPCA(2).fit_transform(series), expected)
    with pytest.raises(ValueError, match="differ in length"):
        StreamingPCA().fit(pl.Series([[1.0, 2.0], [1.0]]))
    for model in (StreamingPCA().fit(X), PCAMonitor()):
        with pytest.raises(TypeError, match=r"LazyFrame\. Call its collect"):
            getattr(model, "partial_fit_predict", model.partial_fit)(pl.LazyFrame(X))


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


def test_a_saved_pandas_index_is_pointed_out():
    frame = pd.DataFrame(np.eye(3), columns=[*"abc"], index=[7, 2, 5])
    table = pytest.importorskip("pyarrow").Table.from_pandas(frame)
    with pytest.warns(DataWarning, match="saved pandas index"):
        # polars drops the file's metadata.
        StreamingPCA(1).fit(pl.from_arrow(table))
