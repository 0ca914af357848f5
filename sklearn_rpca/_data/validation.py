"""Checks of data and parameters. Holds the only private scikit-learn imports."""

import sys
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import (
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)
from sklearn.utils._param_validation import (
    validate_parameter_constraints as check_parameters,
)
from sklearn.utils.validation import check_array, validate_data

from .._numerics.arrays import Array
from .._numerics.rows import LARGEST, LocalRows, Rows

__all__ = ["Interval", "StrOptions", "check_parameters", "validate_params"]


class Shaped(Protocol):
    """A frame, sparse matrix, Dask collection or table on disk."""

    @property
    def shape(self) -> Any:
        """The numbers of rows and columns."""


Table = ArrayLike | Shaped

COUNT = Interval(Integral, 1, None, closed="left")
REAL = Interval(Real, None, None, closed="neither")
WHOLE = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(RealNotInt, 0, 1, closed="neither")
HALF_LIFE = [Interval(Real, 0, np.inf, closed="right"), None]

# Blocks are converted and checked one by one, when they are used.
_AS_STORED = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}


def _refuse_text_columns(frame: Any) -> None:
    for position, (name, dtype) in enumerate(zip(frame.columns, frame.dtypes)):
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


def _check_label_order(estimator: Any, frame: Any, reset: bool) -> None:
    """Check labels that scikit-learn misses: numbers and, if it is old, polars 2."""
    if "feature_names_in_" in vars(estimator) or not isinstance(
        frame.columns[0], Real | str
    ):
        return
    labels = np.asarray(frame.columns).tolist()
    if reset:
        estimator._column_labels_ = labels
    known = getattr(estimator, "_column_labels_", labels)
    if labels != known and set(labels) == set(known):
        raise ValueError(
            "The columns of X must be in the same order as they were in fit."
        )


def _as_numbers(X: Any) -> Any:
    if np.ma.isMaskedArray(X):
        return np.ma.filled(X.astype(np.float64), np.nan)
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        _refuse_text_columns(X)
        if hasattr(X, "iloc") and any(dtype.kind == "O" for dtype in X.dtypes):
            return X.astype(object).where(X.notna(), np.nan).astype(np.float64)
    return X


def _is_lazy(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def _local_stand_in(X: Any) -> Any:
    """Return X or, for a Dask collection, a small local table with the same columns."""
    if not _is_lazy(X):
        return X
    if hasattr(X, "columns"):
        return X._meta_nonempty
    if np.isnan(X.shape[1:]).any():
        raise ValueError(
            "The number of columns of X is unknown: call compute_chunk_sizes."
        )
    return np.zeros((1, *X.shape[1:]), X.dtype)


def _rows_of(table: Any, X: Any, names: Array | None) -> Rows:
    if not _is_lazy(X):
        return LocalRows(table, names)
    from .dask import DaskRows

    return DaskRows(X, names)


def check_rows(estimator: Any, X: Any, *, reset: bool = False) -> Rows:
    """Check the shape, type and column names of X, without converting it."""
    known = estimator.__dict__
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and len(X)
        and X.shape[1] == known.get("n_features_in_")
        and X.dtype.kind in "fiub"
        and "feature_names_in_" not in known
    ):
        # validate_data costs several times a whole one-row update.
        return LocalRows(X)
    if isinstance(X, Rows):
        estimator.n_features_in_ = X.n_columns
        return X
    local = _local_stand_in(X)
    table = validate_data(estimator, _as_numbers(local), reset=reset, **_AS_STORED)
    if hasattr(X, "columns"):
        _check_label_order(estimator, X, reset)
    return _rows_of(table, X, known.get("feature_names_in_"))


def check_table(X: Any) -> Rows:
    """Check a table that is not tied to the columns seen in fit."""
    table = check_array(_as_numbers(_local_stand_in(X)), input_name="X", **_AS_STORED)
    return _rows_of(table, X, None)


def check_weights(sample_weight: Any, rows: Rows) -> Array | None:
    """Return one non-negative float64 weight per row, or None if there are none."""
    if sample_weight is None:
        return None
    n_rows = rows.shape[0]
    weights = np.asarray(sample_weight, dtype=np.float64)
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
    return np.ascontiguousarray(weights)


def check_component_count(n_components: Any, n_features: int) -> float | None:
    """Return ``n_components`` as a plain int, float or None."""
    if not isinstance(n_components, Integral):
        return None if n_components is None else float(n_components)
    if int(n_components) > n_features:
        raise ValueError(
            f"n_components={n_components} must be at most n_features={n_features}."
        )
    return int(n_components)
