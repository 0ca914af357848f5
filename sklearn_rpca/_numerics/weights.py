"""What a row counts: a weight that stands for repetition, times a discount."""

from typing import Any, NewType

import numpy as np

from .arrays import TINY, Array, ones

# The two travel side by side, and a swap would change only the degrees of freedom. The
# type of their length tells them apart for a type checker; at run time both are arrays.
_WeightCount = NewType("_WeightCount", int)
_DiscountCount = NewType("_DiscountCount", int)
Weights = np.ndarray[tuple[_WeightCount], Any]
Discounts = np.ndarray[tuple[_DiscountCount], Any]


def decay_per_row(half_life: float | None) -> float:
    """Return the factor by which each row multiplies the weight of earlier ones."""
    return 1.0 if half_life is None else 0.5 ** (1 / half_life)


def half_life_of(decay: float) -> float:
    """Return the half-life that goes with a decay per row; infinite for 1."""
    return np.inf if decay == 1 else round(-1 / np.log2(max(decay, TINY)), 6)


def ageing(n_rows: int, decay: float) -> Discounts:
    """Return what is left of each row's weight once the last has arrived."""
    if decay == 1:
        return ones(n_rows)
    return decay ** np.arange(n_rows - 1.0, -1, -1)


def variance_correction(weights: Weights, discounts: Discounts | float) -> float:
    """Return the weight that estimating the mean uses up: 1 for plain rows."""
    counted = weights * discounts
    shares = counted / (counted.sum() or 1.0)
    return float(shares @ (np.minimum(weights, 1) * discounts))


def variance_divisor(weight: float, correction: float) -> float:
    """Return what turns a scatter into a covariance; 1 while there is no scatter."""
    divisor = weight - correction
    return divisor if divisor > 1e-14 * weight else 1.0


def effective_count(weights: Array, discounts: Array | float = 1.0) -> float:
    """Return the number of unweighted rows that would be as informative."""
    return float((weights * discounts).sum() / variance_correction(weights, discounts))
