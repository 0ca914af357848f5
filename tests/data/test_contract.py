"""Every container gives the answer of its array, by whichever route it is read.

The first test finds an estimator by its being public, and a method by its taking X.
"""

import inspect
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import (
    PUBLIC,
    assert_same_up_to_sign,
    each,
    every_estimator,
    example_of,
    feed,
    output,
    peak_bytes,
    structured,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RPCA,
    PCAMonitor,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)

X = structured(120)
X[::40, 2] += 30
Y = np.arange(120) % 2
WEIGHTS = 1.0 + np.arange(120) % 3
NAMES = [*"abcdef"]
INDEX = np.arange(120) + 1000
# The manual states these refusals, in choosing.rst and large_data.rst.
ROW_BY_ROW = {"partial_fit_transform", "partial_fit_predict", "backtest"}


def with_pandas(X):
    return pd.DataFrame(X, INDEX, NAMES[: X.shape[1]])


def with_arrow(X):
    return pytest.importorskip("pyarrow").table(dict(zip(NAMES, X.T)))


def with_xarray(X):
    labels = {"time": INDEX, "sensor": NAMES[: X.shape[1]]}
    return pytest.importorskip("xarray").DataArray(X, labels, ("time", "sensor"))


def with_dictionaries(X):
    table = with_arrow(X)
    return table.set_column(0, "a", table["a"].dictionary_encode())


def with_saved_index(X):
    return pytest.importorskip("pyarrow").Table.from_pandas(
        with_pandas(X), preserve_index=True
    )


CONTAINERS = {
    "list": np.ndarray.tolist,
    "masked": np.ma.array,
    "marked little-endian": lambda X: X.view(X.dtype.newbyteorder("<")),
    "big-endian": lambda X: X.astype(">f8"),
    "sparse": sparse.csr_array,
    "pandas": with_pandas,
    "polars": lambda X: pl.DataFrame(dict(zip(NAMES, X.T))),
    "arrow table": with_arrow,
    "arrow batch": lambda X: with_arrow(X).to_batches()[0],
    "arrow dictionary": with_dictionaries,
    "arrow index": with_saved_index,
    "arrow lists": lambda X: pytest.importorskip("pyarrow").array(X.tolist()),
    "polars lists": lambda X: pl.Series(X.tolist()),
    "xarray": with_xarray,
    "xarray of columns": lambda X: with_xarray(X).rename(sensor="columns", time="iloc"),
    "dask array": lambda X: pytest.importorskip("dask.array").from_array(X, (50, 3)),
    "dask frame": lambda X: pytest.importorskip("dask.dataframe").from_pandas(
        with_pandas(X), 3
    ),
}
NAMED = {"pandas", "polars", "dask frame"} | {
    f"arrow {kind}" for kind in ("table", "batch", "dictionary", "index")
}


def methods_of(model):
    """List the methods whose first argument is a table."""
    names = [name for name in dir(type(model)) if name[0] != "_" and name[-1] != "_"]
    found = [name for name in names if callable(getattr(model, name, None))]
    return [
        name
        for name in found
        if [*inspect.signature(getattr(model, name)).parameters][:1] == ["X"]
    ]


def called(model, name, table):
    wanted = inspect.signature(getattr(model, name)).parameters
    extra = {
        "y": Y,
        "classes": [0, 1],
        "sample_weight": WEIGHTS if "fit" in name else None,
    }
    return getattr(model, name)(table, **{k: extra[k] for k in extra if k in wanted})


def numbers_in(result):
    """Flatten a result into arrays, leaving out the fields that hold labels."""
    if isinstance(result, dict):
        labels = {"row", "column", "start", "end", "blame"}
        result = [part for name, part in result.items() if name not in labels]
    if isinstance(result, tuple | list):
        return [array for part in result for array in numbers_in(part)]
    return [np.asarray(result.toarray() if sparse.issparse(result) else result)]


def answer(fitted, name, convert):
    learns = "fit" in name or name in ROW_BY_ROW
    model = clone(fitted).fit(convert(X), Y) if learns else fitted
    if name == "inverse_transform":
        return model.inverse_transform(convert(np.asarray(model.transform(convert(X)))))
    result = called(model, name, convert(X))
    if result is model:
        return output(model, convert(X))
    return result


@cache
def expected(cls):
    fitted = example_of(cls).fit(X, Y)
    return {name: answer(fitted, name, np.asarray) for name in methods_of(fitted)}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("cls", PUBLIC, ids=lambda cls: cls.__name__)
@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_each_container_gives_the_result_of_its_array(cls, container):
    convert = CONTAINERS[container]
    fitted = example_of(cls).fit(convert(X), Y)
    if container in NAMED:
        assert list(fitted.feature_names_in_) == NAMES
    assert len(expected(cls)) >= 4
    for name, wanted in expected(cls).items():
        if container.startswith("dask") and name in ROW_BY_ROW:
            with pytest.raises(ValueError, match="takes no Dask collection"):
                answer(fitted, name, convert)
            continue
        result = answer(fitted, name, convert)
        for ours, theirs in zip(numbers_in(result), numbers_in(wanted), strict=True):
            if theirs.dtype.kind == "f":
                assert_allclose(ours, theirs, atol=1e-6, rtol=1e-6, err_msg=name)
            else:
                assert_array_equal(ours, theirs, err_msg=name)
        if name in ("impute", "repair", "cell_residuals", "cell_membership"):
            assert_labelled(result, container)


def assert_labelled(result, container):
    if container in ("pandas", "polars"):
        assert list(result.columns) == NAMES
    if container == "pandas":
        assert_array_equal(result.index, INDEX)
    if container == "xarray":
        assert_array_equal(result.sensor, NAMES)
        assert_array_equal(result.time, INDEX)


class OnlySlices:
    """Is read only in checked blocks, because no shortcut knows its type."""

    def __init__(self, values):
        self.values, self.shape, self.longest = values, values.shape, 0

    def __getitem__(self, span):
        self.longest = max(self.longest, span.stop - span.start)
        return self.values[span]


def as_xarray(X):
    return pytest.importorskip("xarray").DataArray(X, dims=["time", "sensor"])


def as_lazy_xarray(X):
    pytest.importorskip("dask")
    return as_xarray(X).chunk(time=70)


def as_strict_array(X):
    return pytest.importorskip("array_api_strict").asarray(X)


def as_unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


def as_big_endian(X):
    return X.astype(">f8")


@every_estimator
@pytest.mark.parametrize(
    "convert",
    [
        OnlySlices,
        as_xarray,
        as_lazy_xarray,
        as_strict_array,
        as_unaligned,
        as_big_endian,
    ],
)
def test_other_tables_are_as_their_array(make, convert, X):
    table = convert(X)
    model, expected = (make(2).fit(rows).partial_fit(rows) for rows in (table, X))
    assert_allclose(np.asarray(output(model, table)), output(expected, X), atol=1e-7)


@each([StreamingPCA, RFPCA2, PCAMonitor])
def test_a_sliceable_table_is_never_read_whole(make):
    table = OnlySlices(structured(100_000))
    assert make().fit(table).n_samples_seen_ == 100_000
    assert table.longest < 25_000


@each([StreamingPCA, RFPCA2])
def test_an_hdf5_dataset_is_read_in_blocks(make, tmp_path, random):
    with pytest.importorskip("h5py").File(tmp_path / "rows.h5", "w") as file:
        X, model = random.normal(size=(500_000, 40)) * np.arange(1, 41), make(2)
        dataset = file.create_dataset("rows", data=X)
        assert peak_bytes(lambda: model.fit(dataset)) < 0.35 * X.nbytes
    assert_allclose(model.components_, make(2).fit(X).components_)


def as_frame(X):
    return pd.DataFrame(X).add_prefix("x")


def as_dask(X):
    return pytest.importorskip("dask.array").from_array(X, chunks=(700, -1))


KINDS = {
    "array": np.array,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "list": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "pandas": as_frame,
    "nullable": lambda X: as_frame(X).astype("Float64"),
    "sparse frame": lambda X: as_frame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "dask": as_dask,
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
    for convert in (OnlySlices, KINDS[kind]):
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


@each([MRPCA, RPCA, StreamingPCA, RFPCA2])
@pytest.mark.parametrize("chunk", [1, 1000])
def test_a_buffer_with_an_explicit_byte_order_streams(make, chunk, random):
    X = random.normal(size=(2 * chunk + 1, 64))
    marked = X.view(X.dtype.newbyteorder("<"))
    assert memoryview(marked).format == "<d"
    assert_array_equal(
        feed(make(3), marked, chunk).components_, feed(make(3), X, chunk).components_
    )


def test_a_null_in_an_arrow_dictionary_is_a_gap():
    arrow = pytest.importorskip("pyarrow")
    coded = arrow.array([1.5, None, 7, 900]).dictionary_encode()
    table = arrow.table({"a": coded, "b": [1.0, 2, 3, 4]})
    with pytest.raises(ValueError, match="missing="):
        StreamingPCA().fit(table)


def test_a_saved_pandas_index_labels_the_rows(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    frame = with_pandas(X).set_axis(pd.date_range("2026", periods=120, name="day"))
    frame.to_parquet(tmp_path / "rows.parquet")
    table = parquet.read_table(tmp_path / "rows.parquet")
    monitor = PCAMonitor(on_delay=1).fit(table[1:40])
    assert list(monitor.feature_names_in_) == NAMES
    assert monitor.episodes(table)[0].end in frame.index[:9]


@pytest.mark.parametrize("name", ["chunks", "dtype", "columns"])
def test_a_column_may_be_named_like_an_attribute(name):
    frames = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(X[:, :2], columns=[name, "b"]).assign(
        w=WEIGHTS, key=np.arange(120) % 7
    )
    lazy = frames.from_pandas(frame, 3).shuffle("key")
    model = StreamingPCA().fit(lazy[[name, "b"]], sample_weight=lazy["w"])
    assert_allclose(model.mean_, np.average(X[:, :2], axis=0, weights=WEIGHTS))
