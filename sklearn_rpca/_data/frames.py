"""DataFrame results for the methods that ``set_output`` does not wrap."""

from collections.abc import Sequence
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config

_MOST_NAMED = 5


def configured_library(estimator: Any) -> str:
    """Return "pandas", "polars" or "default", as chosen with ``set_output``."""
    own = getattr(estimator, "_sklearn_output_config", {})
    return own.get("transform") or get_config()["transform_output"]


def library_of(X: Any) -> str:
    """Return "pandas" or "polars" for one of their DataFrames, otherwise "default"."""
    frames = [base for base in type(X).__mro__ if base.__name__ == "DataFrame"]
    packages = {base.__module__.partition(".")[0] for base in frames}
    return next(iter(packages & {"pandas", "polars"}), "default")


def _column_labels(estimator: Any) -> list[Any] | None:
    for attribute in ("feature_names_in_", "_column_labels_"):
        if hasattr(estimator, attribute):
            return list(getattr(estimator, attribute))
    return None


def share_labels(source: Any, target: Any) -> None:
    """Give an inner estimator the column labels of the one that validates for it."""
    names = vars(source).keys() & {"feature_names_in_", "_column_labels_"}
    vars(target).update({name: vars(source)[name] for name in names})


def input_names(estimator: Any) -> list[Any]:
    """Return the column labels seen in fit, or x0, x1, and so on."""
    return _column_labels(estimator) or [
        f"x{at}" for at in range(estimator.n_features_in_)
    ]


def column_keys(estimator: Any) -> list[Any]:
    """Return what picks each column from the user's table: its label or position."""
    return _column_labels(estimator) or list(range(estimator.n_features_in_))


def positions_of(estimator: Any, chosen: Any, parameter: str) -> tuple[int, ...]:
    """Return the rising positions of the columns that labels or positions pick."""
    labels, size = _column_labels(estimator) or [], estimator.n_features_in_
    places = set()
    for key in [] if chosen is None else chosen:
        is_position = isinstance(key, Integral) and not isinstance(key, bool)
        if key in labels and not isinstance(key, bool):
            places.add(labels.index(key))
        elif is_position and -size <= key < size:
            places.add(int(key) % size)
        else:
            raise ValueError(
                f"{parameter} holds {key!r}, which is neither the name nor the "
                f"position of one of the {size} columns."
            )
    return tuple(sorted(places))


def listed(names: Sequence[object], chosen: Any) -> str:
    """Return the first few names that a mask marks, for a message."""
    places = np.flatnonzero(chosen)
    shown = ", ".join(repr(names[place]) for place in places[:_MOST_NAMED])
    more = len(places) - _MOST_NAMED
    return f"{shown} and {more} more" if more > 0 else shown


def row_labels(X: Any) -> Any:
    """Return the index of a pandas frame, or None for a table without one."""
    return X.index if library_of(X) == "pandas" else None


def _is_labelled_array(X: Any) -> bool:
    return hasattr(type(X), "dims") and hasattr(type(X), "indexes") and X.ndim == 2


def column_labels_of(X: Any) -> Any:
    """Return the column labels of a frame or an xarray, or None if there are none."""
    if _is_labelled_array(X):
        return X.indexes.get(X.dims[1])
    return getattr(X, "columns", None)


def check_label_order(estimator: Any, X: Any, reset: bool) -> None:
    """Keep and check the labels that scikit-learn misses, which are all but strings."""
    if (columns := column_labels_of(X)) is None:
        return
    labels = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    if reset and "feature_names_in_" not in vars(estimator):
        estimator._column_labels_ = labels
    known = _column_labels(estimator) or labels
    if labels != known and set(labels) == set(known):
        raise ValueError(
            "The columns of X must be in the same order as they were in fit."
        )


def labels_at(labels: Any, places: Any) -> Any:
    """Return the labels at some positions, or those positions if there are none."""
    return places if labels is None else np.asarray(labels)[places]


def as_frame(library: str, values: Any, columns: Any, like: Any) -> Any:
    """Label an array, keeping the index of ``like``. A lazy array stays as it is."""
    if library == "default" or not isinstance(values, np.ndarray):
        return values
    build = import_module(library).DataFrame
    if library == "polars":
        return build(values, schema=[str(name) for name in columns], orient="row")
    columns = (
        import_module(library).Index(columns) if type(columns) is list else columns
    )
    return build(values, columns=columns, index=row_labels(like))


def labelled_like(X: Any, values: Any, columns: Any = None) -> Any:
    """Label an array as X is labelled: with its columns, unless others are given."""
    if columns is None and _is_labelled_array(X):
        return X.copy(data=values)
    return as_frame(
        library_of(X), values, column_labels_of(X) if columns is None else columns, X
    )


def report_like(X: Any, fields: Any, index: Any = None) -> Any:
    """Return fields as the columns of a frame: of polars if X is, or else of pandas."""
    if library_of(X) == "polars":
        return import_module("polars").DataFrame(dict(fields))
    try:
        pandas = import_module("pandas")
    except ImportError as error:
        raise ImportError("as_frame=True needs pandas, or a polars table.") from error
    return pandas.DataFrame(dict(fields), index=index)
