"""How a wrapper copies, starts and trains the estimator within it."""

from __future__ import annotations

from copy import copy, deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._data.frames import input_names, known_labels
from .._linear.moments import Moments
from .._numerics.arrays import Array
from .._numerics.rows import Rows
from .estimator import StreamEstimator
from .inner import core_of
from .parameters import parameters_of, same_setting


def variant(estimator: Any, **changes: Any) -> Any:
    """Return an unfitted twin that gives arrays, with the ``changes`` that it knows."""
    if isinstance(estimator, FrozenEstimator):
        raise TypeError(
            "A FrozenEstimator cannot serve here, because the model must be fitted to "
            "several parts of the rows. Give the estimator itself; it is cloned."
        )
    twin = clone(estimator)
    if changes and core_of(twin) is not twin:
        twin.estimator = variant(twin._template(), **changes)
    elif isinstance(twin, StreamEstimator):
        # A subclass's constructor may leave out a parameter that has been set since.
        values = vars(parameters_of(estimator)) | twin.get_params(deep=False) | changes
        vars(twin).update({k: values[k] for k in twin._parameter_constraints})
    else:
        twin.set_params(**{k: changes[k] for k in changes.keys() & twin.get_params()})
    return twin.set_output(transform="default")


def adopted(frozen: FrozenEstimator, outer: Any) -> Any:
    """Return a copy of a frozen model, for the rows that ``outer`` has checked."""
    check_is_fitted(frozen.estimator)
    model = deepcopy(frozen.estimator)
    ours = known_labels(outer)
    theirs = known_labels(model)
    if model.n_features_in_ != outer.n_features_in_ or (
        ours and theirs and ours != theirs
    ):
        raise ValueError(
            f"X has the columns {input_names(outer)}, but the frozen model was fitted "
            f"to {input_names(model)}."
        )
    vars(model).pop("feature_names_in_", None)
    return labelled(model.set_output(transform="default"), outer)


def started(estimator: Any, n_features: int, **changes: Any) -> Any:
    """Return a twin that has checked its parameters for this width, but has no rows."""
    twin = variant(estimator, **changes)
    if isinstance(twin, StreamEstimator):
        twin._begin(n_features)
    return twin


def copied(estimator: Any) -> Any:
    """Return a copy that can learn without changing the original."""
    if isinstance(estimator, Pipeline):
        twin = copy(estimator)
        twin.steps = [(name, copied(step)) for name, step in estimator.steps]
        return twin
    if isinstance(estimator, FrozenEstimator):
        return estimator
    # Ours never write into their arrays; others may.
    if isinstance(estimator, StreamEstimator):
        return estimator._copy()
    callbacks = getattr(estimator, "_skl_callbacks", ())
    return deepcopy(estimator, {id(one): one for one in callbacks})


def _lists_steps(value: Any) -> bool:
    """Tell a container's list of steps, each of which is a parameter by itself too."""
    return isinstance(value, list) and any(isinstance(one, tuple) for one in value)


def adjusted(inner: Any, template: Any, earlier: Any = None) -> Any:
    """Hand on what has changed in a template, or raise if a stream cannot follow it.

    ``earlier`` are the template's former parameters, if not those of ``inner``.
    """
    changes = {"the estimator": template}
    if same_setting(inner, template):
        earlier = earlier or inner.get_params()
        changes = {
            name: value
            for name, value in template.get_params().items()
            if not _lists_steps(value)
            and not same_setting(earlier.get(name, value), value)
        }
    for name, value in changes.items():
        if (
            name == "the estimator"
            or hasattr(value, "fit")
            or hasattr(earlier[name], "fit")
        ):
            raise ValueError(
                f"{name} was replaced by {value!r} in mid-stream. Set it back, or call "
                "fit to start afresh."
            )
    if changes:
        inner = deepcopy(inner).set_params(**deepcopy(changes))
    if changes and hasattr(inner, "_settings"):
        inner._settings = inner._compatible_settings()
    return inner


def given(estimator: Any, rows: Rows) -> Any:
    """Return checked rows in the form that an estimator takes."""
    return rows if isinstance(estimator, StreamEstimator) else rows.whole()


def trained_copy(
    estimator: Any, method: str, rows: Rows, weights: Array | None = None
) -> Any:
    """Return a copy after ``fit`` or ``partial_fit`` on some rows."""
    learn = getattr(copied(estimator), method)
    if weights is None or (weights == 1).all():
        return learn(given(estimator, rows))
    if has_fit_parameter(estimator, "sample_weight"):
        return learn(given(estimator, rows), sample_weight=weights)
    if np.isin(weights, (0, 1)).all():
        return learn(rows.whole()[weights > 0])
    raise TypeError(f"{type(estimator).__name__} takes no sample_weight.")


def of_moments(
    estimator: Any, moments: Moments, n_rows: int, single: Any = False
) -> Any:
    """Return a copy that has learnt only the rows with these moments."""
    return estimator._of_moments(moments, n_rows, single)


def labelled(inner: Any, outer: Any) -> Any:
    """Give one of ours the labels of the estimator that validates for it."""
    if isinstance(inner, StreamEstimator):
        names = vars(outer).keys() & {"feature_names_in_", "_column_labels_"}
        vars(inner).update({name: vars(outer)[name] for name in names})
    return inner
