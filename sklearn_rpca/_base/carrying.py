"""What one step of a streamed pipeline must know of its neighbours.

A scaler that learns changes the units of the next step's rows, and that change is
carried to the step. A PCA that learns turns its axes, so it is told when a learner
follows.
"""

from __future__ import annotations

from collections import UserList
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils import _safe_indexing

from .._numerics.units import UnitChange
from .._statistics.scales import Scaling
from .estimator import StreamEstimator
from .steps import steps_of
from .training import copied
from .transformer import StreamTransformer

SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler


def fitted_parts(whole: ColumnTransformer) -> Iterator[tuple[str, Any, Any, slice]]:
    """Yield each part that has output: its name, itself, its columns and their span."""
    for name, part, columns in getattr(whole, "transformers_", ()):
        span = whole.output_indices_[name]
        if span.stop > span.start:
            # scikit-learn 1.6 wraps the remainder's columns in a list that warns.
            yield (
                name,
                part,
                columns.data if isinstance(columns, UserList) else columns,
                span,
            )


def _own_scaling(scaler: Any) -> Scaling | None:
    """Return what a fitted scaler subtracts from each column, and divides it by."""
    if not hasattr(scaler, "n_samples_seen_"):
        return None
    centre = np.zeros(scaler.n_features_in_)
    if isinstance(scaler, MinMaxScaler):
        scale = 1 / scaler.scale_
        return scaler.data_min_ - scaler.feature_range[0] * scale, scale
    if getattr(scaler, "with_mean", False):
        centre = scaler.mean_.copy()
    return centre, np.ones(
        len(centre)
    ) if scaler.scale_ is None else scaler.scale_.copy()


def _keeps_units(step: Any) -> bool:
    """Tell whether a step's columns come out in the units in which they went in."""
    if isinstance(step, StreamEstimator):
        return step._keeps_units
    # A fitted ColumnTransformer spells "passthrough" as a function of None.
    return getattr(step, "func", True) is None


def _inner(step: Any) -> Any:
    """Return the estimator whose output a step hands on as it is."""
    if isinstance(step, StreamEstimator) and step._hands_on and "_state" in vars(step):
        return _inner(step._state.estimator)
    return step


def output_scaling(step: Any) -> Scaling | None:
    """Return the centre and scale of the scalers that end a step, or None."""
    step = _inner(step)
    if isinstance(step, SCALERS):
        return _own_scaling(step)
    if isinstance(step, Pipeline):
        found = None
        for one in steps_of(step):
            if (own := output_scaling(one)) is None:
                found = found if _keeps_units(one) else None
            elif found is None or not isinstance(one, SCALERS):
                found = own
            else:
                found = found[0] + found[1] * own[0], found[1] * own[1]
        return found
    if not isinstance(step, ColumnTransformer) or not (parts := [*fitted_parts(step)]):
        return None
    centre = np.zeros(parts[-1][-1].stop)
    scale = np.ones(len(centre))
    for name, part, _, span in parts:
        if (own := output_scaling(part)) is not None:
            centre[span] = own[0]
            scale[span] = own[1] / ((step.transformer_weights or {}).get(name) or 1)
    return centre, scale


def change_between(
    before: Scaling | None, after: Scaling | None, rounding: float
) -> UnitChange | None:
    """Return the change of units from one scaling to another, or None."""
    if before is None or after is None:
        return None
    gain = before[1] / after[1]
    shift = (before[0] - after[0]) / after[1]
    # A column without a value so far has no units.
    known = np.isfinite(gain + shift)
    if not known.all():
        gain = np.where(known, gain, 1.0)
        shift = np.where(known, shift, 0.0)
    if shift.any() or (gain != 1).any():
        return UnitChange(gain, shift, rounding)
    return None


def _positions(whole: Any, columns: Any) -> Any:
    """Return the positions of the columns that a part is given."""
    names = list(getattr(whole, "feature_names_in_", ()))
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            stop = names.index(columns.stop or names[-1]) + 1
            return slice(names.index(columns.start or names[0]), stop)
        return columns
    keys = np.atleast_1d(columns).tolist()
    keys = [names.index(key) if isinstance(key, str) else key for key in keys]
    return _safe_indexing(np.arange(whole.n_features_in_), keys)


def _carry_to_parts(whole: ColumnTransformer, change: UnitChange) -> UnitChange | None:
    if not (parts := [*fitted_parts(whole)]):
        return None
    passed = change.only(slice(0)).padded(0, parts[-1][-1].stop)
    for name, part, columns, span in parts:
        if own := carry(part, change.only(_positions(whole, columns))):
            passed.gain[span] = own.gain
            passed.shift[span] = own.shift * (whole.transformer_weights or {}).get(
                name, 1
            )
    return passed


def carry(step: Any, change: UnitChange | None) -> UnitChange | None:
    """Move what a step has learnt to new units, and return the change of its output."""
    if change is None:
        return None
    if isinstance(step, Pipeline):
        for one in steps_of(step):
            change = carry(one, change)
        return change
    if isinstance(step, ColumnTransformer):
        return _carry_to_parts(step, change)
    if isinstance(step, SCALERS) and (own := _own_scaling(step)):
        shift = (change(own[0]) - own[0]) / own[1]
        return UnitChange(change.gain, shift, change.rounding)
    if isinstance(step, StreamEstimator) and "_state" in vars(step):
        if step._hands_on:
            step._state, change = step._state.moved(change)
            return change
        step._move(change)
        if isinstance(step, StreamTransformer) and "_steady_" in vars(step):
            step._steady_ = step._steady_.moved(change)
    return change if _keeps_units(step) else None


def moved_copy(estimator: Any, change: UnitChange) -> Any:
    """Return a copy of an estimator, for rows that come in other units."""
    twin = copied(estimator)
    carry(twin, change)
    return twin


def hold_steady(step: Any, is_scaled: bool, is_new: bool) -> None:
    """Have each fitted PCA that ends a step keep its features steady from now on.

    They are ``is_scaled`` if a scaler takes them, and ``is_new`` if nothing has yet.
    """
    step = _inner(step)
    if isinstance(step, Pipeline):
        for one in steps_of(step)[-1:]:
            hold_steady(one, is_scaled, is_new)
    elif isinstance(step, ColumnTransformer):
        for _, part, _, _ in fitted_parts(step):
            hold_steady(part, is_scaled, is_new)
    elif isinstance(step, StreamTransformer) and "_state" in vars(step):
        step._hold_steady(is_scaled, is_new)
