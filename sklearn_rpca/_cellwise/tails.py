"""Limits for each column and side, which grow with the column's own tail."""

import numpy as np
from scipy.special import ndtri

from .._numerics.arrays import Array
from .._numerics.weights import effective_count
from .columns import is_second_group

# A tail is measured at this quantile of the sizes within the limit. For n normal values
# that has a standard error of the second number over the root of n.
_UPPER = 0.95
_STANDARD_ERROR = 1.9
# The limit moves by this many times the excess of that quantile over the normal one.
_GROWTH = 3.0


def _limit(sizes: Array, weights: Array, cutoff: float) -> float:
    """Let the limit on one side grow from the cutoff, until no further value enters."""
    order = np.argsort(sizes)
    sizes = sizes[order]
    reached = np.cumsum(weights[order])
    usual = ndtri(0.5 + _UPPER / 2) + _STANDARD_ERROR / effective_count(weights) ** 0.5
    limit = cutoff
    count = 0
    while count < (count := int(sizes.searchsorted(limit, "right"))):
        upper = sizes[reached.searchsorted(_UPPER * reached[count - 1] * (1 - 1e-11))]
        limit = max(limit, cutoff + _GROWTH * (upper - usual))
    return limit


def tail_stretches(
    residuals: Array, weights: Array, cutoff: float
) -> tuple[Array, Array]:
    """Return what divides each column's negative residuals, and its positive ones.

    A gap is NaN. Also marks the columns that hold two groups, whose limits then admit
    every residual.
    """
    limits = np.full((2, residuals.shape[1]), float(cutoff))
    split = np.zeros(residuals.shape[1], dtype=bool)
    for column, values in enumerate(residuals.T):
        for side, sizes in enumerate((-values, values)):
            if (own := sizes > 0).any():
                limits[side, column] = _limit(sizes[own], weights[own], cutoff)
        bad = (values < -limits[0, column]) | (values > limits[1, column])
        if is_second_group(bad, ~np.isnan(values), weights):
            split[column] = True
            extremes = np.array([-np.nanmin(values), np.nanmax(values)])
            limits[:, column] = np.maximum(limits[:, column], 1.5 * extremes)
    return limits / cutoff, split
