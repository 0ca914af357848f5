"""Small array operations, and the limits on sizes, that the whole core uses."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs

Array = NDArray[Any]
# From a block of rows to a result for each, such as their products with a matrix.
RowMap = Callable[[Array], Array]

EPSILON = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)

# Above this many features, a features-by-features array is avoided.
WIDE = 2048
# The most entries that are held densely at once.
DENSE_ENTRIES = 2**22
# The share of the machine's memory that one job may ask for.
_SHARE = 0.8
# Fewer numbers than this fit anywhere.
_FEW = 2**24


def affordable_rows(n_features: int, least: int, most: int) -> int:
    """Return how many rows of this width to hold densely, within the given bounds."""
    return max(min(DENSE_ENTRIES // n_features, most), least)


def ones(count: int) -> Array:
    """Return ones, not to be written to. Many of them take no memory."""
    return np.ones(count) if count < 10_000 else np.broadcast_to(1.0, count)


def squared_norms(rows: Array) -> Array:
    """Return the squared length of each row."""
    return np.einsum("ij,ij->i", rows, rows)


def reciprocal(values: Array) -> Array:
    """Return one over each positive value, and zero for the others."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > TINY)


def decayed_sums(values: Array, decay: float, before: Array | float) -> Array:
    """Return running sums from ``before``, each row multiplying the last by decay."""
    # One bidiagonal solve; scipy.signal has a filter for this, but is slow to import.
    bands = np.full((2, len(values)), -decay)
    right = np.concatenate([values[:1] + decay * before, values[1:]])
    sums, _ = dtbtrs(bands, right.reshape(len(values), -1), uplo="L", diag="U")
    return sums.reshape(values.shape)


def check_overflow(total: float) -> None:
    """Raise if a weighted sum of squares has left the range of float64."""
    if not total < 1e305:
        raise ValueError(
            "The weighted squares of X overflow; scale X or sample_weight down."
        )


def check_memory(n_numbers: float, job: str, remedy: str) -> None:
    """Raise ``MemoryError`` if there is no room for so many float64 numbers."""
    # Windows has no sysconf, and there an allocation that is too large fails cleanly.
    if n_numbers < _FEW or not hasattr(os, "sysconf"):
        return
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 8 * n_numbers > _SHARE * installed:
        raise MemoryError(
            f"{job} needs {8 * n_numbers / 1e9:.1f} GB, and this machine has "
            f"{installed / 1e9:.1f} GB. {remedy}"
        )
