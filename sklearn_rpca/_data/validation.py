"""From a user's table to checked ``Rows``."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, validate_data

from .._numerics.arrays import Array
from .._numerics.loops import is_bounded
from .._numerics.rows import LARGEST, LocalRows, Reading, Rows
from .frames import check_label_order
from .sliced import SlicedTable
from .tables import as_numbers, is_lazy, is_sliced, unwrapped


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


def _checked(
    X: Any, check: Callable[[Any], Any], reading: Callable[[], Reading]
) -> Rows:
    """Run ``check`` on X or, if X must not be loaded, on a stand-in."""
    X = unwrapped(X)
    if is_lazy(X):
        from .dask import DaskRows, stand_in

        check(as_numbers(stand_in(X)))
        return DaskRows(X, reading())
    if is_sliced(X):
        X = SlicedTable(X)
    if isinstance(X, SlicedTable) or (np.ma.isMaskedArray(X) and X.ndim == 2):
        check(np.ma.getdata(X[:1]))
        return LocalRows(X, reading())
    return LocalRows(check(as_numbers(X)), reading())


def _plain_values(X: Any, known: dict[str, Any]) -> Any:
    """Return the values of an array or frame that needs no further check, or None."""
    if type(X) is np.ndarray:
        return None if "feature_names_in_" in known else X
    if type(X).__name__ != "DataFrame":
        return None
    labels = known.get("feature_names_in_")
    labels = known.get("_column_labels_") if labels is None else labels.tolist()
    library = type(X).__module__.partition(".")[0]
    if library == "pandas" and X.columns.tolist() == labels:
        # Unless the rows are few, mixed or sparse columns would be costly to convert
        # here.
        kinds = set(X.dtypes) if len(X) > _FEW_ROWS else ()
        plain = all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds)
        return X.to_numpy() if plain else None
    if library == "polars" and X.columns == labels:
        # polars would turn a date into a number without a word.
        plain = all(kind.is_float() or kind.is_integer() for kind in X.dtypes)
        return X.to_numpy() if plain else None
    return None


def few_checked_rows(known: dict[str, Any], X: Any, most: int) -> Array | None:
    """Return X if it is a few complete float64 rows that fit a model's attributes.

    Such rows skip every general step, each of which costs as much as learning one.
    """
    if type(X) is not np.ndarray or "feature_names_in_" in known:
        X = _plain_values(X, known)
    if X is None or X.dtype is not _FLOAT64 or X.ndim != 2:
        return None
    (n_rows, width), flags = X.shape, X.flags
    if not 0 < n_rows < most or width != known.get("n_features_in_"):
        return None
    usable = flags.c_contiguous and flags.aligned and is_bounded(X, LARGEST)
    return X if usable else None


def is_plain_chunk(known: dict[str, Any], X: Array) -> bool:
    """Tell whether an array is a float64 chunk that fits a model, values apart."""
    if X.dtype is not _FLOAT64 or X.ndim != 2 or "feature_names_in_" in known:
        return False
    fits = len(X) > _FEW_ROWS and X.shape[1] == known["n_features_in_"]
    return fits and X.flags.aligned


def is_empty(X: Any, n_features: int | None) -> bool:
    """Tell whether X has no rows, and either no columns or as many as are expected."""
    if is_lazy(X):
        return False
    shape = (len(X),) if isinstance(X, list | tuple) else getattr(X, "shape", (1,))
    return shape[:1] == (0,) and (
        n_features is None or shape[1:] in ((), (0,), (n_features,))
    )


def check_rows(estimator: Any, X: Table, *, reset: bool = False) -> Rows:
    """Check the shape, type and column names of X, without converting it."""
    known, reading = estimator.__dict__, estimator._reading()

    def named() -> Reading:
        names = known.get("feature_names_in_")
        return (
            reading if names is None else Reading(reading.gaps, reading.remedy, names)
        )

    values = _plain_values(X, known)
    if (
        values is not None
        and values.ndim == 2
        and len(values)
        and values.shape[1] == known.get("n_features_in_")
        and values.dtype.kind in "fiub"
    ):
        # validate_data costs several times a whole one-row update.
        return LocalRows(values, named())
    if isinstance(X, Rows):
        estimator.n_features_in_ = X.n_columns
        return X
    rows = _checked(
        X, partial(validate_data, estimator, reset=reset, **_AS_STORED), named
    )
    check_label_order(estimator, X, reset)
    return rows


def check_table(X: Table) -> Rows:
    """Check a table that is not tied to the columns seen in fit."""
    return _checked(X, partial(check_array, input_name="X", **_AS_STORED), Reading)


def check_scores(estimator: Any, X: Table) -> Rows:
    """Check a table with a column for each of an estimator's components."""
    scores = check_table(X)
    if scores.n_columns != estimator.n_components_:
        raise ValueError(
            f"X has {scores.n_columns} columns, but {type(estimator).__name__} has "
            f"{estimator.n_components_} components."
        )
    return scores
