"""Checks of sample weights."""

from typing import Any

import numpy as np

from .._numerics.rows import LARGEST, Rows
from .._numerics.weights import Weights
from .tables import is_lazy, unwrapped


class RowsMoved(RuntimeError):
    """A block of a lazy table holds other rows than it did in the first pass."""


def paired(
    rows: Rows, X: Any, sample_weight: Any, hold: bool = False
) -> tuple[Rows, Weights | None]:
    """Return the checked rows of X, and the weight that belongs to each of them."""
    if sample_weight is not None and is_lazy(X) and is_lazy(sample_weight):
        from .dask import with_own_weights

        rows, sample_weight = with_own_weights(
            rows, unwrapped(X), unwrapped(sample_weight), hold
        )
    return rows, _checked(sample_weight, rows)


def _checked(sample_weight: Any, rows: Rows) -> Weights | None:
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
