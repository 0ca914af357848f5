"""Numbers that stand for rows: by their position, or by their contents."""

import numpy as np
from scipy.special import ndtri

from .arrays import Array

# 2**64 over the golden ratio, whose multiples fill an interval most evenly.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def even_draws(first: int, count: int) -> Array:
    """Return a number in (0, 1) for each of ``count`` positions, from ``first`` on.

    They depend on the position alone, so chunking does not matter. Unlike random ones,
    they give every stretch of a stream its due share of a sample.
    """
    positions = np.arange(first + 1, first + count + 1, dtype=np.uint64)
    return ((positions * _GOLDEN >> np.uint64(12)) + 0.5) * 2.0**-52


def row_keys(block: Array) -> Array:
    """Return a 64-bit hash of each float64 row."""
    bits = block.view(np.uint64)
    factors = np.arange(1, 2 * block.shape[1], 2, dtype=np.uint64) * _GOLDEN
    for _ in range(2):
        # Round numbers differ in their high bits only, which a product never spreads.
        bits = (bits ^ bits >> np.uint64(32)) * factors
    return bits.sum(axis=1)


def keyed_normals(block: Array, count: int) -> Array:
    """Return ``count`` standard normal draws for each row, set by its contents."""
    bits = row_keys(block)[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * _GOLDEN
    return ndtri(((bits >> np.uint64(12)) + 0.5) * 2.0**-52)
