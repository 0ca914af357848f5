"""From a user's table to checked ``Rows``, and the weights that go with them."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_polars_dataframe
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import indexable
from sklearn.utils.validation import check_array, validate_data

from .._numerics.arrays import Array
from .._numerics.loops import is_bounded
from .._numerics.rows import LARGEST, WITH_GAPS, LocalRows, Reading, Rows
from .._numerics.weights import Weights
from .frames import (
    as_frame,
    check_labels,
    column_labels_of,
    frame_of,
    is_lazy,
    is_xarray,
)
from .tables import (
    SlicedTable,
    as_numbers,
    frame_values,
    is_sliced,
    single_columns,
    unwrapped,
)


class Shaped(Protocol):
    """A frame, sparse matrix, Dask collection or table on disk."""

    @property
    def shape(self) -> Any:
        """The numbers of rows and columns."""


Table = ArrayLike | Shaped


_FEW_ROWS = 16
_FLOAT64 = np.dtype(np.float64)
# Blocks are converted and checked one by one, when they are used.
_AS_STORED = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}


def _as_array(table: Any) -> Any:
    return check_array(frame_values(table), input_name="X", **_AS_STORED)


def check_table(X: Any, check: Callable[[Any], Any] = _as_array) -> Rows:
    """Run ``check`` on X or, if X must not be loaded, on a stand-in.

    The default is for a table that is not tied to the columns seen in fit.
    """
    X = unwrapped(X)
    if is_lazy(X):
        from .dask import DaskRows, stand_in

        check(as_numbers(stand_in(X)))
        return DaskRows(X)
    if is_sliced(X):
        X = SlicedTable(X)
    if isinstance(X, SlicedTable) or (np.ma.isMaskedArray(X) and X.ndim == 2):
        check(np.ma.getdata(X[:1]))
        return LocalRows(X)
    return LocalRows(check(as_numbers(X)))


def _plain_values(X: Any, known: dict[str, Any]) -> Any:
    """Return the values of an array or frame that needs no further check, or None."""
    if type(X) is np.ndarray:
        return None if "feature_names_in_" in known else X
    labels = known.get("feature_names_in_")
    labels = known.get("_column_labels_") if labels is None else labels.tolist()
    plain = False
    if is_pandas_dataframe(X) and X.columns.tolist() == labels:
        # Unless the rows are few, mixed or sparse columns are costly to convert here.
        kinds = set(X.dtypes) if len(X) > _FEW_ROWS else ()
        plain = all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds)
    elif is_polars_dataframe(X) and X.columns == labels:
        # polars would turn a date into a number without a word.
        plain = all(kind.is_float() or kind.is_integer() for kind in X.dtypes)
    return X.to_numpy() if plain else None


def few_checked_rows(known: dict[str, Any], X: Any, most: int) -> Array | None:
    """Return X if it is a few complete float64 rows that fit a model's attributes.

    Such rows skip every general step, each of which costs as much as learning one.
    """
    if type(X) is not np.ndarray or "feature_names_in_" in known:
        X = _plain_values(X, known)
    if X is None or X.dtype is not _FLOAT64 or X.ndim != 2:
        return None
    n_rows, width = X.shape
    if not 0 < n_rows < most or width != known.get("n_features_in_"):
        return None
    # The rows of a frame are seldom contiguous.
    X = np.ascontiguousarray(X)
    return X if X.flags.aligned and is_bounded(X, LARGEST) else None


def is_plain_chunk(known: dict[str, Any], X: Array) -> bool:
    """Tell whether an array is a float64 chunk that fits a model, values apart."""
    fits = X.shape[1:] == (known["n_features_in_"],) and len(X) > _FEW_ROWS
    plain = X.dtype is _FLOAT64 and X.flags.aligned
    return fits and plain and "feature_names_in_" not in known


def is_empty(X: Any, n_features: int | None) -> bool:
    """Tell whether X has no rows, and either no columns or as many as are expected."""
    if is_lazy(X):
        return False
    shape = (len(X),) if isinstance(X, list | tuple) else getattr(X, "shape", (1,))
    return shape[:1] == (0,) and (
        n_features is None or shape[1:] in ((), (0,), (n_features,))
    )


def check_rows(estimator: Any, X: Table, *, reset: bool = False) -> Rows:
    """Check the shape, type and column labels of X, without converting it.

    The rows' reading marks the columns that have been float32 in every table so far.
    """
    known = estimator.__dict__
    if isinstance(X, Rows):
        known.setdefault("n_features_in_", X.n_columns)
        if reset and X.reading.names is not None:
            # So that the warnings of a model within a wrapper name the columns.
            known["feature_names_in_"] = X.reading.names
        return X

    def check(table: Any) -> Any:
        if (frame := frame_of(table)) is None:
            return validate_data(estimator, table, reset=reset, **_AS_STORED)
        validate_data(estimator, frame.to_native(), reset=reset, skip_check_array=True)
        return _as_array(table)

    values = _plain_values(X, known)
    if isinstance(X, csr_matrix | csr_array) and "feature_names_in_" not in known:
        values = X
    if reset and type(X) is np.ndarray and X.ndim == 2 and X.size:
        known["n_features_in_"] = X.shape[1]
    if (
        values is not None
        and values.shape[1:] == (known.get("n_features_in_"),)
        and values.shape[0]
        and values.dtype.kind in "fiub"
    ):
        # validate_data costs several times a whole one-row update.
        rows: Rows = LocalRows(values)
    else:
        rows = check_table(X, check)
        check_labels(estimator, X, reset)
    single = known.get("_single_", True)
    if single is not False:
        single = single & single_columns(X, rows.dtype)
        single = single * np.ones(rows.n_columns, bool) if single.any() else False
    gaps, remedy, *_ = estimator._reading()
    rows.reading = Reading(gaps, remedy, known.get("feature_names_in_"), single)
    return rows


def check_weights(sample_weight: Any, rows: Rows) -> Weights | None:
    """Return one non-negative float64 weight per row, or None if there are none."""
    if sample_weight is None:
        return None
    n_rows = rows.shape[0]
    weights = np.ma.filled(np.asanyarray(sample_weight, dtype=np.float64), np.nan)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows."
        )
    valid = (weights >= 0) & (weights <= LARGEST)
    if not valid.all():
        row = int(np.argmin(valid))
        cause = "negative" if weights[row] < 0 else "NaN, infinite or too large"
        raise ValueError(f"sample_weight is {cause} at row {row}: {weights[row]:g}.")
    return np.require(weights, requirements=["C", "A"])


def loaded(X: Table, *columns: Any) -> tuple[Any, ...]:
    """Return a table as any estimator takes it, with its labels or weights as arrays.

    A frame stays one, and may hold text. Nothing is checked but a lazy table.
    """

    def gathered(rows: Rows, *columns: Any) -> tuple[Any, ...]:
        labels = column_labels_of(X)
        library = "default" if labels is None else "pandas"
        return loaded(as_frame(library, rows.whole(), labels, X), *columns)

    if is_lazy(X) or is_xarray(X) or is_sliced(X) or np.ma.isMaskedArray(X):
        rows = check_table(X)
        rows.reading = WITH_GAPS
        return rows.together(gathered, *columns)
    frame = frame_of(X)
    X = unwrapped(X) if frame is None else frame.to_native()
    table = indexable(X)[0] if hasattr(X, "shape") else np.asarray(X)
    if isinstance(X, list | tuple) and table.ndim == 2 and table.dtype.kind in "US":
        # NumPy has turned the numbers beside any text into text.
        table = np.array(X, dtype=object)
    return table, *(one if one is None else np.asarray(one) for one in columns)
