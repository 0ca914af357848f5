"""Every public estimator and method, over every container.

An estimator is found here by being public, and a method by taking X.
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
from support import PUBLIC, example_of, output, structured

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")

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


CONTAINERS = {
    "list": np.ndarray.tolist,
    "masked": np.ma.array,
    "sparse": sparse.csr_array,
    "pandas": with_pandas,
    "polars": lambda X: pl.DataFrame(dict(zip(NAMES, X.T))),
    "arrow table": with_arrow,
    "arrow batch": lambda X: with_arrow(X).to_batches()[0],
    "xarray": with_xarray,
    "dask array": lambda X: pytest.importorskip("dask.array").from_array(X, (50, 3)),
    "dask frame": lambda X: pytest.importorskip("dask.dataframe").from_pandas(
        with_pandas(X), 3
    ),
}
NAMED = {"pandas", "polars", "arrow table", "arrow batch", "dask frame"}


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
def test_labels_travel_with_the_rows_of_a_shuffled_dask_frame(cls, how, random):
    dd = pytest.importorskip("dask.dataframe")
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
