"""Numbers that stand for rows: by their position, or by their contents."""

import numpy as np
from scipy.special import ndtri

from .arrays import Array

# 2**64 over the golden ratio, whose multiples fill an interval most evenly.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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
