"""The labels of tables, and results that carry them. narwhals tells what a frame is."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pyarrow_table
from sklearn import get_config

from ..exceptions import warn

_MOST_NAMED = 5


def type_has(X: Any, name: str) -> bool:
    """Ask the type of a table, since a table shows its own labels as attributes too."""
    return hasattr(type(X), name)


def is_lazy(X: Any) -> bool:
    """Tell whether X is a Dask collection, or an xarray over one."""
    return type_has(X, "__dask_graph__") and X.__dask_graph__() is not None


def _stored_frame(X: Any) -> Any:
    if not type_has(X, "columns") or is_pandas_dataframe(X) or is_lazy(X):
        return None
    frame = nw.from_native(X, pass_through=True)
    if frame is X and type_has(X, "__arrow_c_stream__"):
        return nw.from_arrow(X, backend="pyarrow")
    return frame if isinstance(frame, nw.DataFrame) else None


def _index_columns(table: Any) -> list[str]:
    """Name the columns of an Arrow table that pandas has saved its index in."""
    named = (table.schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in named if name in table.column_names]


def frame_of(X: Any) -> Any:
    """Return a frame of polars, Arrow or the like as narwhals sees it, or None.

    A pandas frame is read directly, since its labels may repeat or have levels.
    """
    frame = _stored_frame(X)
    if frame is None or not is_pyarrow_table(table := frame.to_native()):
        return frame
    return frame.drop(names) if (names := _index_columns(table)) else frame


def is_xarray(X: Any) -> bool:
    """Tell whether X is an ``xarray.DataArray``."""
    return type_has(X, "dims") and type_has(X, "variable")


def row_labels(X: Any) -> Any:
    """Return the index of a pandas frame, also as Arrow holds it, or of an xarray."""
    if is_xarray(X):
        return X.indexes.get(X.dims[0])
    if is_pandas_dataframe(X):
        return X.index
    if library_of(X) != "pyarrow" or not find_spec("pandas"):
        return None
    table = _stored_frame(X).to_native()
    return (
        table.select(names).to_pandas().index
        if (names := _index_columns(table))
        else None
    )


def column_labels_of(X: Any) -> Any:
    """Return the column labels of a frame or an xarray, or None if there are none."""
    if is_xarray(X):
        return X.indexes.get(X.dims[-1])
    if is_pandas_dataframe(X) or is_lazy(X):
        return X.columns if type_has(X, "columns") else None
    return getattr(frame_of(X), "columns", None)


def labels_at(labels: Any, places: Any) -> Any:
    """Return the labels at some positions, or those positions if there are none."""
    return places if labels is None else np.asarray(labels)[places]


def known_labels(estimator: Any) -> list[Any] | None:
    """Return the column labels seen in fit, or None."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_.tolist()
    return getattr(estimator, "_column_labels_", None)


def input_names(estimator: Any) -> list[Any]:
    """Return the column labels seen in fit, or x0, x1, and so on."""
    return known_labels(estimator) or [
        f"x{at}" for at in range(estimator.n_features_in_)
    ]


def column_keys(estimator: Any) -> list[Any]:
    """Return what picks each column from the user's table: its label or position."""
    return known_labels(estimator) or list(range(estimator.n_features_in_))


def positions_of(estimator: Any, chosen: Any, parameter: str) -> tuple[int, ...]:
    """Return the rising positions of the columns that labels or positions pick."""
    labels = known_labels(estimator) or []
    size = estimator.n_features_in_
    places = set()
    for key in [] if chosen is None else chosen:
        is_position = isinstance(key, Integral) and -size <= int(key) < size
        if isinstance(key, bool) or not (key in labels or is_position):
            raise ValueError(
                f"{parameter} holds {key!r}, which is neither the name nor the "
                f"position of one of the {size} columns."
            )
        places.add(labels.index(key) if key in labels else int(key) % size)
    return tuple(sorted(places))


def listed(names: Sequence[object], chosen: Any) -> str:
    """Return the first few names that a mask marks, for a message."""
    places = np.flatnonzero(chosen).tolist()
    shown = ", ".join(repr(names[place]) for place in places[:_MOST_NAMED])
    more = len(places) - _MOST_NAMED
    return f"{shown} and {more} more" if more > 0 else shown


def check_labels(estimator: Any, X: Any, reset: bool) -> None:
    """Keep and check the labels that scikit-learn misses, which are all but strings."""
    if (columns := column_labels_of(X)) is None:
        return
    labels = list(columns)
    named = "feature_names_in_" in vars(estimator)
    if reset and not named:
        estimator._column_labels_ = labels
    if reset and "__index_level_0__" in labels:
        warn(
            "The column '__index_level_0__' is a saved pandas index, and it is fitted "
            "as a feature. Drop it, or write the file with index=False."
        )
    known = known_labels(estimator) or labels
    # NaN differs from itself, but its text does not.
    changed = [new != old and str(new) != str(old) for new, old in zip(labels, known)]
    if any(changed) and set(labels) == set(known):
        raise ValueError(
            "The columns of X must be in the same order as they were in fit."
        )
    if any(changed) and (is_xarray(X) or not named):
        warn(
            f"X has the columns {listed(labels, changed)}, where fit had "
            f"{listed(known, changed)}. They are matched by position."
        )


def configured_library(estimator: Any) -> str:
    """Return "pandas", "polars" or "default", as chosen with ``set_output``."""
    own = getattr(estimator, "_sklearn_output_config", {})
    return own.get("transform") or get_config()["transform_output"]


def library_of(X: Any, default: str = "default") -> str:
    """Return the name of the library whose frame X is."""
    if is_pandas_dataframe(X):
        return "pandas"
    return default if (frame := frame_of(X)) is None else frame.implementation.value


def as_frame(library: str, values: Any, columns: Any, like: Any) -> Any:
    """Label an array, keeping the index of ``like``. A lazy array stays as it is."""
    if library == "default" or not isinstance(values, np.ndarray):
        return values
    if library != "pandas":
        names = [str(name) for name in columns]
        return nw.from_numpy(values, names, backend=import_module(library)).to_native()
    pandas = import_module("pandas")
    columns = pandas.Index(columns) if type(columns) is list else columns
    return pandas.DataFrame(values, row_labels(like), columns)


def labelled_like(X: Any, values: Any, columns: Any = None) -> Any:
    """Label an array as X is labelled: with its columns, unless others are given."""
    if columns is None and is_xarray(X):
        return X.copy(data=values)
    # An Arrow table has no indexing by cell, so its results are arrays.
    if (library := library_of(X)) not in ("pandas", "polars"):
        return values
    return as_frame(
        library, values, column_labels_of(X) if columns is None else columns, X
    )


def indexed_like(X: Any, values: Any) -> Any:
    """Return a value for each row, with the index of X if that is a frame with one."""
    if is_xarray(X) or (index := row_labels(X)) is None:
        return values
    return import_module("pandas").Series(values, index)


def report_like(X: Any, fields: Any, index: Any = None) -> Any:
    """Return fields as the columns of a frame: of the library of X, or of pandas."""
    try:
        library = import_module(library_of(X, "pandas"))
    except ImportError as error:
        raise ImportError("This table needs pandas, or a frame as input.") from error
    if frame_of(X) is None:
        return library.DataFrame(dict(fields), index=index)
    columns = np.broadcast_arrays(*fields.values())
    return nw.from_dict(dict(zip(fields, columns)), backend=library).to_native()
