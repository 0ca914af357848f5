"""Targets as numbers, for the test that tells dirt from real values.

Dirt says nothing about the target, where a real extreme usually does.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._numerics.arrays import Array

# Dirt passes for a real value by chance in this share of the tests.
_BY_CHANCE = 0.002
# Whole numbers are classes if there are at most this many.
_MOST_CLASSES = 30


def target_columns(y: Any, n_rows: int) -> Array:
    """Return any kind of targets in shape (rows, outputs); None has no outputs."""
    if y is None:
        return np.empty((n_rows, 0))
    y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if y.shape[:1] != (n_rows,):
        raise ValueError(f"y has shape {y.shape}, but X has {n_rows} rows.")
    if y.dtype.names:
        # Survival analysis gives each row a record of an event and a time.
        y = np.column_stack([y[name] for name in y.dtype.names])
    if y.dtype.kind == "O":
        y = np.array(y.tolist())
    y = y.reshape(n_rows, -1)
    return y if y.dtype.kind in "biuf" else y.astype(str)


def numbered(targets: Array, labels: tuple[str, ...]) -> tuple[Array, tuple[str, ...]]:
    """Turn each text into its place among ``labels``, to which new ones are added."""
    if targets.dtype.kind != "U":
        return np.where(np.isfinite(targets), targets, np.nan), labels
    texts, places = np.unique(targets, return_inverse=True)
    labels = tuple(dict.fromkeys([*labels, *texts.tolist()]))
    numbers = {label: float(at) for at, label in enumerate(labels)}
    codes = np.array([numbers[text] for text in texts.tolist()])
    return codes[places].reshape(targets.shape), labels


def indicators(targets: Array, weights: Array) -> Array:
    """Return centred columns to predict: each number, and each class as 0 or 1."""
    columns = []
    for values in targets.T:
        labels, places = np.unique(values, return_inverse=True)
        if len(labels) > _MOST_CLASSES or (labels != np.round(labels)).any():
            columns.append(values)
        else:
            # Of two classes, one tells all.
            columns += [places == at for at in range(len(labels) == 2, len(labels))]
    stacked = np.column_stack(columns).astype(float)
    return stacked - np.average(stacked, axis=0, weights=weights)


def is_significant(deviations: Array) -> Array:
    """Mark the tests in which some target, on the last axis, is beyond chance."""
    return np.abs(deviations) > ndtri(1 - _BY_CHANCE / 2 / deviations.shape[-1])
