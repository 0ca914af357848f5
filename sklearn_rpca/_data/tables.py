"""The kinds of table that users have, and what each needs before it is checked."""

import sys
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .frames import library_of


def _refuse_text_columns(frame: Any, dtypes: list[Any]) -> None:
    for position, (name, dtype) in enumerate(zip(frame.columns, dtypes)):
        if getattr(dtype, "kind", "O") in "biufc":
            continue
        column = frame.iloc[:, position] if hasattr(frame, "iloc") else frame[name]
        values = np.asarray(column)
        if values.dtype.kind in "USmM" or (
            values.dtype.kind == "O"
            and not all(value is None or _is_number(value) for value in values)
        ):
            raise ValueError(
                f"Column {name!r} is not numeric (dtype {dtype}); encode or drop it."
            )


def _is_number(value: Any) -> bool:
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    return value is missing or (
        hasattr(value, "__float__") and not isinstance(value, str)
    )


def as_numbers(X: Any) -> Any:
    """Refuse text in a frame, and convert columns that scikit-learn would spoil."""
    if hasattr(X, "columns") and (dtypes := list(getattr(X, "dtypes", ()))):
        _refuse_text_columns(X, dtypes)
        if hasattr(X, "iloc") and any(dtype.kind == "O" for dtype in dtypes):
            return X.astype(object).where(X.notna(), np.nan).astype(np.float64)
        fills = {getattr(dtype, "fill_value", None) for dtype in dtypes}
        if library_of(X) == "pandas" and fills not in ({None}, {0}):
            # A sparse matrix has only zeros in its empty cells.
            values = X.to_numpy(np.float64, na_value=np.nan)
            return type(X)(values, X.index, X.columns)
    return X


def is_lazy(X: Any) -> bool:
    """Tell whether X is a Dask collection, or an xarray over one."""
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def _rows_of_series(series: Any) -> Any:
    """Return a polars Series of arrays or lists as a table with a row for each."""
    values = series.to_numpy()
    if values.ndim == 2 or not series.dtype.is_nested():
        return values
    if len({np.shape(row) for row in values}) > 1:
        raise ValueError("The lists in X differ in length, or one is null.")
    return np.array(values.tolist())


def unwrapped(X: Any) -> Any:
    """Return the table that is to be read: an xarray's own, or one on this device."""
    if isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X)):
        return np.ma.array(X)
    if type(X).__module__.startswith("polars.") and library_of(X) == "default":
        if hasattr(X, "collect"):
            raise TypeError(
                "X is a polars LazyFrame. Call its collect method first, or pass the "
                "batches of collect_batches to partial_fit."
            )
        return _rows_of_series(X)
    if hasattr(type(X), "dims") and hasattr(type(X), "variable"):
        return X.data if is_lazy(X) else X.variable
    if hasattr(X, "__array_namespace__") and not isinstance(X, np.ndarray | np.generic):
        try:
            return np.from_dlpack(X)
        except (AttributeError, BufferError, RuntimeError) as error:
            raise TypeError(
                f"X is an array of {type(X).__module__} that NumPy cannot read. "
                "Convert it to a NumPy array first."
            ) from error
    return X


def is_sliced(X: Any) -> bool:
    """Tell whether X can only be read a slice at a time."""
    known = isinstance(X, np.ndarray) or issparse(X) or hasattr(X, "columns")
    return (
        not known
        and hasattr(X, "__getitem__")
        and len(shape := getattr(X, "shape", ())) == 2
        and 0 not in shape
    )
