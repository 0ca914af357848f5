"""How a wrapper copies, starts and trains the estimator within it."""

from __future__ import annotations

from copy import copy, deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._linear.moments import Moments
from .._numerics.arrays import Array
from .._numerics.rows import Rows
from .estimator import StreamEstimator
from .inner import core_of, half_life_of, model_of
from .parameters import parameters_of, same_setting

# Each place at which a pipeline reads a robust step is this many times the last.
_WIDER = 2


def variant(estimator: Any, **changes: Any) -> Any:
    """Return an unfitted twin that gives arrays, with the ``changes`` that it knows."""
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
    # Ours never write into their arrays; others may.
    ours = isinstance(estimator, StreamEstimator)
    return estimator._copy() if ours else deepcopy(estimator)


def adjusted(inner: Any, template: Any, earlier: Any = None) -> Any:
    """Hand on what has changed in a template, or raise if a stream cannot follow it.

    ``earlier`` are the template's former parameters, if not those of ``inner``.
    """
    earlier = earlier or inner.get_params()
    present = template.get_params().items()
    changes = {k: v for k, v in present if not same_setting(earlier.get(k, v), v)}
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


def for_training(step: Any, n_before: int) -> Any:
    """Return the model whose features later steps learn from, after one more chunk.

    A robust model is slow to refit. Unless it forgets, it is read only when its stream
    has passed one of some fixed, ever wider places.
    """
    model = getattr(step, "estimator_", step)
    if not hasattr(model, "membership") or half_life_of(model) < np.inf:
        vars(step).pop("_for_training_", None)
        return step
    before, now = np.log([n_before + 1, step.n_samples_seen_ + 1]) // np.log(_WIDER)
    if now > before or "_for_training_" not in vars(step):
        # The read comes first, so that the step's later signs follow these.
        model_of(model)
        vars(step).pop("_for_training_", None)
        step._for_training_ = copied(step)
    return step._for_training_


def last_trained_on(step: Any) -> Any:
    """Return what :func:`for_training` last gave for a step."""
    return getattr(step, "__dict__", {}).get("_for_training_", step)
