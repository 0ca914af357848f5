"""Order statistics and samples for which a weight equals repeated rows."""

from functools import partial
from operator import add

import numpy as np

from .._linear.observed import Observed
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.rows import Rows
from .._numerics.weights import effective_count


def quantile_rows(values: Array, weights: Array, shares: Array | float) -> Array:
    """Return the indices of the rows at which the weights reach the given shares."""
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    # The margin keeps rounding in the sum from moving an exact hit to the next row.
    return order[
        np.searchsorted(reached, np.asarray(shares) * reached[-1] * (1 - 1e-11))
    ]


def quantile(values: Array, weights: Array, share: float = 0.5) -> float:
    """Return a weighted quantile, by default the median."""
    return float(values[quantile_rows(values, weights, share)])


def column_quantiles(rows: Array, weights: Array, share: float = 0.5) -> Array:
    """Return a weighted quantile of each column's observed cells."""
    return np.array([_observed_quantile(column, weights, share) for column in rows.T])


def _observed_quantile(values: Array, weights: Array, share: float) -> float:
    seen = ~np.isnan(values)
    return quantile(values[seen], weights[seen], share) if seen.any() else 0.0


def lowest(values: Array, weights: Array, share: float) -> Array:
    """Mark the rows with the smallest non-negative values, and any tied with them."""
    return values <= quantile(values, weights, share) * (1 + 1e-9)


def shortest_intervals(
    lines: Array, weights: Array, share: float
) -> tuple[Array, Array]:
    """Return the middle and width of the shortest interval with a share of the weight.

    There is one interval, as a row of its own, for each line. NaN has no weight.
    """
    order = np.argsort(lines, axis=1)
    ranked = np.take_along_axis(lines, order, axis=1)
    shares = weights[order] * ~np.isnan(ranked)
    shares *= reciprocal(shares.sum(axis=1, keepdims=True))
    reached = np.cumsum(shares, axis=1)
    wanted = reached - shares + min(share * (1 + 1e-9), 1 - 1e-9)
    ends = np.array([line.searchsorted(goal) for line, goal in zip(reached, wanted)])
    padded = np.pad(ranked, ((0, 0), (0, 1)), constant_values=np.inf)
    widths = np.fmin(np.take_along_axis(padded, ends, axis=1) - ranked, np.inf)
    shortest = widths.min(axis=1, keepdims=True)
    first = np.argmax(widths <= shortest * (1 + 1e-9), axis=1)[:, None]
    return np.take_along_axis(ranked, first, axis=1) + shortest / 2, shortest


def spaced_rows(values: Array, weights: Array, count: int) -> Array:
    """Return the indices of the rows at ``count`` evenly spaced quantiles."""
    return quantile_rows(values, weights, (np.arange(count) + 0.5) / count)


def _weighted_sum(block: Array, shares: Array) -> Array:
    return shares @ block


def _squared_distances(centre: Array, unit: Array | None, block: Array) -> Array:
    deviations = block - centre if unit is None else (block - centre) / unit
    radii = squared_norms(deviations)
    if np.isnan(radii).any():
        n_seen = np.maximum((~np.isnan(block)).sum(axis=1), 1)
        return np.nansum(deviations**2, axis=1) * block.shape[1] / n_seen
    return radii


def weighted_mean(rows: Rows, weights: Array) -> Array:
    """Return the weighted mean of each column's observed cells."""
    mean: Array = rows.reduce(_weighted_sum, add, weights / weights.sum())
    return Observed.of(rows, weights).means if np.isnan(mean).any() else mean


def representative_sample(
    rows: Rows, weights: Array, size: int, unit: Array | None = None
) -> tuple[Array, Array]:
    """Return at most ``size`` rows, and weights with which they stand for all.

    The rows are evenly spaced by distance from the mean, so the choice does not depend
    on their order, on how they are stored, or on a rotation, shift or rescaling.
    The distances are measured in ``unit``, if there is one for each column.
    """
    present = np.flatnonzero(weights)
    if np.maximum(weights[present], 1).sum() <= size:
        # A full pass refuses bad values, also in rows without weight.
        weighted_mean(rows, weights)
        return rows.take(present), weights[present]
    radii = rows.collect(
        partial(_squared_distances, weighted_mean(rows, weights), unit)
    )
    chosen, counts = np.unique(spaced_rows(radii, weights, size), return_counts=True)
    # Uneven weights may hold less information than the sample has rows.
    return rows.take(chosen), counts * min(effective_count(weights) / size, 1.0)
