"""The ways in which a few rows stand for many.

There are three, because no one sample has all of these properties:

- **By value**, :func:`representative_sample`. It ignores the order of the rows, so a
  fit does too. It needs the whole table.
- **By position**, :func:`even_draws`. It can be taken as rows arrive, whatever the
  chunks. :func:`even_places`, :func:`offered_weights` and the keys of a robust stream's
  sample all use these draws.
- **In stretches**, :func:`stretches`. It keeps neighbours in time together, which the
  limits of a monitor need.
"""

from functools import partial

import numpy as np
from scipy.special import ndtri

from .._linear.moments import Observed, weighted_mean
from .._linear.scatter import column_scales
from .._numerics.arrays import Array, squared_norms
from .._numerics.rows import Rows
from .._numerics.weights import effective_count
from .quantiles import Ranked

# Rows, and the weights with which they stand for a table.
WeightedRows = tuple[Array, Array]
# What picks the rows to fit, and those that are held out.
Fold = tuple[Array, Array]

# Limits are set on this many held-out parts, so they need at least as many rows.
N_FOLDS = 10
# 2**64 over the golden ratio, whose multiples fill an interval most evenly.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def spaced_rows(values: Array, weights: Array, count: int) -> Array:
    """Return the indices of the rows at ``count`` evenly spaced quantiles."""
    ranked = Ranked(values, weights)
    return ranked.order[ranked.places((np.arange(count) + 0.5) / count)]


def _squared_distances(centre: Array, unit: Array | None, block: Array) -> Array:
    deviations = block - centre if unit is None else (block - centre) / unit
    radii = squared_norms(deviations)
    if np.isnan(radii).any():
        n_seen = np.maximum((~np.isnan(block)).sum(axis=1), 1)
        return np.nansum(deviations**2, axis=1) * block.shape[1] / n_seen
    return radii


def representative_sample(
    rows: Rows, weights: Array, size: int, unit: Array | None = None
) -> WeightedRows:
    """Return at most ``size`` rows, and weights with which they stand for all.

    The rows are evenly spaced by distance from the mean, so the choice does not depend
    on their order, on how they are stored, or on a rotation, shift or rescaling.
    The distances are measured in ``unit``, if there is one for each column.
    """
    present = np.flatnonzero(weights)
    if np.maximum(weights[present], 1).sum() <= size:
        # A full pass raises on bad values, also in rows without weight.
        weighted_mean(rows, weights)
        return rows.take(present), weights[present]
    radii = rows.collect(
        partial(_squared_distances, weighted_mean(rows, weights), unit)
    )
    chosen, counts = np.unique(spaced_rows(radii, weights, size), return_counts=True)
    # Uneven weights may hold less information than the sample has rows.
    return rows.take(chosen), counts * min(effective_count(weights) / size, 1.0)


def even_places(count: int, size: int) -> Array:
    """Return about ``size`` rising positions out of ``count``, in no fixed period."""
    return np.unique((even_draws(0, size) * count).astype(int))


def offered_weights(weights: Array, least: Array, first: int) -> Array:
    """Raise each light row's weight to ``least`` or drop it, so sums stay unbiased.

    ``first`` is the number of rows that came before these.
    """
    draws = even_draws(first, len(weights))
    return np.maximum(weights, least) * (draws * least < weights)


def stretches(n_rows: int, size: int, count: int) -> Array:
    """Return ``size`` positions in ``count`` evenly spaced runs, up to the end."""
    starts = np.linspace(n_rows - size // count, 0, count).astype(int)[::-1]
    return (starts[:, None] + np.arange(size // count)).ravel()


def folds_by_value(rows: Array, count: int = N_FOLDS) -> Array:
    """Return a fold for each row, of shape (rows,), whatever the order of the rows.

    The rows are dealt out by their distance from the mean, so each fold has its share
    of the far ones.
    """
    observed = Observed.of_block(rows, np.ones(len(rows)))
    radii = _squared_distances(
        observed.means, column_scales(observed.variances, observed.means), rows
    )
    return np.argsort(np.argsort(radii)) % count


def _fractions(bits: Array) -> Array:
    """Turn 64-bit integers into numbers in (0, 1)."""
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52


def _mixed(bits: Array, factors: Array | np.uint64) -> Array:
    for _ in range(2):
        # Round numbers differ in their high bits only, which a product never spreads.
        bits = (bits ^ bits >> np.uint64(32)) * factors
    return bits


def even_draws(first: int, count: int) -> Array:
    """Return a number in (0, 1) for each of ``count`` positions, from ``first`` on.

    They depend on the position alone, so chunking does not matter. Unlike random ones,
    they give every stretch of a stream its due share of a sample.
    """
    positions = np.arange(first + 1, first + count + 1, dtype=np.uint64)
    return _fractions(positions * _GOLDEN)


def row_keys(block: Array) -> Array:
    """Return a 64-bit hash of each float64 row."""
    factors = np.arange(1, 2 * block.shape[1], 2, dtype=np.uint64) * _GOLDEN
    return _mixed(block.view(np.uint64), factors).sum(axis=1)


def keyed_normals(block: Array, count: int) -> Array:
    """Return ``count`` standard normal draws for each row, set by its contents."""
    bits = row_keys(block)[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN
    return ndtri(_fractions(_mixed(bits, _GOLDEN)))
