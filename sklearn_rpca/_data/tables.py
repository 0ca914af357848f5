"""The kinds of table that users have, and what each needs before it is checked."""

import sys
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy.sparse import issparse, vstack

from .._numerics.arrays import Array
from .._numerics.rows import block_length, dense
from .frames import frame_of, is_lazy, is_xarray, type_has


class SlicedTable:
    """Gives any object with a ``shape`` and slices the indexing that rows need."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.shape = tuple(int(size) for size in source.shape)
        self.dtype = self[:1].dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return dense(self[:])

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            return np.asanyarray(self.source[start:stop])
        # Few sources take a list of rows, and those that do are slow at it.
        blocks = rows // block_length(self.shape[1])
        parts = np.split(rows, np.flatnonzero(np.diff(blocks)) + 1)
        return np.concatenate(
            [dense(self[part[0] : part[-1] + 1][part - part[0]]) for part in parts]
        )


def is_sliced(X: Any) -> bool:
    """Tell whether X can only be read a slice at a time."""
    known = isinstance(X, np.ndarray) or issparse(X) or type_has(X, "columns")
    shape = getattr(X, "shape", ())
    return not known and hasattr(X, "__getitem__") and len(shape) == 2 and all(shape)


def _check_numeric(name: object, column: Any) -> None:
    values = column.to_numpy()
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    if values.dtype.kind not in "biufc" and not (
        values.dtype == object
        and all(
            value is None
            or value is missing
            or (hasattr(value, "__float__") and np.ndim(value) == 0)
            for value in values
        )
    ):
        raise ValueError(
            f"Column {name!r} is not numeric (dtype {column.dtype}); encode or drop it."
        )


def frame_values(X: Any) -> Any:
    """Return the cells of a frame that narwhals reads, and any other table as it is."""
    if (frame := frame_of(X)) is None:
        return X
    for name, dtype in frame.schema.items():
        if dtype == nw.Categorical and frame.implementation.is_pyarrow():
            # Read through its codes, a null would become one of the values.
            column = frame[name].to_native()
            plain = nw.from_native(
                column.cast(column.type.value_type), series_only=True
            )
            frame = frame.with_columns(plain.alias(name))
        if not dtype.is_numeric():
            _check_numeric(name, frame[name])
    return frame.to_numpy()


def as_numbers(X: Any) -> Any:
    """Raise on text in a pandas frame, and convert what scikit-learn would spoil."""
    if not is_pandas_dataframe(X):
        return X
    dtypes = list(X.dtypes)
    for position, dtype in enumerate(dtypes):
        if dtype.kind not in "biufc":
            _check_numeric(X.columns[position], X.iloc[:, position])
    if any(dtype.kind == "O" for dtype in dtypes):
        return X.astype(object).where(X.notna(), np.nan).astype(np.float64)
    if {getattr(dtype, "fill_value", None) for dtype in dtypes} not in ({None}, {0}):
        # A sparse matrix has only zeros in its empty cells.
        return type(X)(X.to_numpy(np.float64, na_value=np.nan), X.index, X.columns)
    return X


def single_columns(X: Any, dtype: Any = None) -> Array:
    """Mark the columns that are stored as float32, given the type of all together."""
    if dtype == np.float32 or not type_has(X, "columns"):
        dtype = getattr(X, "dtype", None) if dtype is None else dtype
        return np.asarray(dtype == np.float32)
    frame = frame_of(X)
    kinds = X.dtypes if frame is None else frame.schema.dtypes()
    return np.array(["float32" in str(kind).lower() for kind in kinds])


def _rows_of_series(series: Any) -> Any:
    """Return a column of arrays or lists as a table with a row for each."""
    values = series.to_numpy()
    if values.ndim == 2 or not series.dtype.is_nested():
        return values
    if len({np.shape(row) for row in values}) > 1:
        raise ValueError("The lists in X differ in length, or one is null.")
    return np.array(values.tolist())


def unwrapped(X: Any) -> Any:
    """Return the table that is to be read: an xarray's own, or one on this device."""
    if is_xarray(X):
        return X.data if is_lazy(X) else X.variable
    is_array = isinstance(X, np.ndarray | np.generic) or issparse(X) or is_lazy(X)
    if is_array or type_has(X, "iloc"):
        return X
    if isinstance(X, list | tuple):
        return np.ma.array(X) if any(map(np.ma.isMaskedArray, X)) else X
    if isinstance(X, getattr(arrow := sys.modules.get("pyarrow"), "Array", ())):
        X = arrow.chunked_array([X])  # type: ignore[union-attr]
    found = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(found, nw.Series):
        return _rows_of_series(found)
    if isinstance(found, nw.LazyFrame) or type_has(X, "read_next_batch"):
        raise TypeError(
            f"X is a {type(X).__name__}. Call its collect or read_all method first, or "
            "pass its batches to partial_fit."
        )
    if not hasattr(X, "__array_namespace__"):
        return X
    try:
        return np.from_dlpack(X)
    except (AttributeError, BufferError, RuntimeError) as error:
        raise TypeError(
            f"X is an array of {type(X).__module__} that NumPy cannot read. "
            "Convert it to a NumPy array first."
        ) from error


def rows_at(X: Any, chosen: Array) -> Any:
    """Return the rows that a mask marks, of a table or column in memory, or of None."""
    if X is None or chosen.all():
        return X
    if isinstance(X, list | tuple):
        return [*compress(X, chosen)]
    found = frame_of(X)
    if found is None and not type_has(X, "iloc"):
        found = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(found, nw.DataFrame | nw.Series):
        return found[np.flatnonzero(chosen)].to_native()
    return (X.tocsr() if issparse(X) else X)[chosen]


def interleaved(chosen: Array, marked: Any, others: Any) -> Any:
    """Join the rows that a mask marks and the other rows, in their first order."""
    order = np.argsort(np.argsort(~chosen, kind="stable"))
    if issparse(marked):
        return vstack([marked, others], format="csr")[order]
    if is_pandas_dataframe(marked):
        return sys.modules["pandas"].concat([marked, others]).iloc[order]
    if (frame := frame_of(marked)) is None:
        return np.concatenate([marked, others])[order]
    return nw.concat([frame, frame_of(others)])[order].to_native()
