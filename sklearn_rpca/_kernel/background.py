"""A score for kernel models: how well their errors tell rows from uniform noise."""

import numpy as np

from .._numerics.arrays import Array
from .._statistics.quantiles import column_quantiles

# Enough for a score that is good to about 0.01.
_N_POINTS = 1000
# The box spans these quantiles, which outliers cannot move, and this much beyond.
_BOX = (0.05, 0.95)
_MARGIN = 0.25


def background_rows(rows: Array, weights: Array) -> Array:
    """Draw seeded points from the rows' 5-95% box, widened by a quarter each way."""
    low, high = (column_quantiles(rows, weights, share) for share in _BOX)
    spots = np.random.default_rng(0).uniform(
        -_MARGIN, 1 + _MARGIN, (_N_POINTS, len(low))
    )
    return low + spots * (high - low)


def chance_of_smaller(errors: Array, background: Array, tie: float) -> float:
    """Return the share of pairs in which the error is the smaller; ties count half."""
    background = np.sort(background)
    below = np.searchsorted(background, errors - tie, side="left")
    not_above = np.searchsorted(background, errors + tie, side="right")
    return float(1 - (below + not_above).mean() / (2 * len(background)))
