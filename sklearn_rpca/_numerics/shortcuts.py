"""Products taken straight from a table as it is stored, and checked afterwards.

Each returns None where it would lose digits or has met a value that needs a closer
look. The caller then reads the table in checked blocks.
"""

import numpy as np

from .arrays import DENSE_ENTRIES, Array
from .loops import merge_narrow, merge_products
from .rows import LARGEST, Rows
from .sparse import stored_matrix

# Smaller tables gain nothing.
_LEAST_ENTRIES = 2**14
# Up to this many columns, one compiled pass is quicker than BLAS.
_NARROW = 16
# Centring afterwards may cancel this factor in a sum of squares: four bits.
MOST_CANCELLED = 16
# Single precision serves squared loadings within this range.
_SINGLE_RANGE = 1e-30, 1e30


def plain_table(rows: Rows, code: str) -> Array | None:
    """Return a large table that lies in memory with this type, or None."""
    table = rows.stored()
    if not isinstance(table, np.ndarray) or table.size < _LEAST_ENTRIES:
        return None
    usable = table.dtype == code and table.flags.aligned and table.flags.forc
    return np.asarray(table) if usable and not np.ma.isMaskedArray(table) else None


def merged_directly(
    table: Array, weight: float, mean: Array, scatter: Array
) -> tuple[Array, Array] | None:
    """Return the mean and the scatter of float64 rows together with earlier ones.

    ``weight``, ``mean`` and ``scatter`` are those of the earlier rows.
    """
    if not (table.flags.c_contiguous and scatter.flags.c_contiguous):
        return None
    bounds = MOST_CANCELLED, LARGEST**2 / 4
    if len(mean) <= _NARROW:
        return merge_narrow(table, scatter, weight, mean, *bounds)
    shift = -mean
    with np.errstate(all="ignore"):
        if (mean * mean > MOST_CANCELLED / 2 / weight * scatter.diagonal()).any():
            if table.size > DENSE_ENTRIES or np.abs(mean).max() > LARGEST / 4:
                return None
            table, shift = table - mean, np.zeros(len(mean))
        products = table.T @ table
    if not merge_products(table, products, scatter, weight, shift, *bounds):
        return None
    return mean + len(table) / (weight + len(table)) * shift, products


def projected(rows: Rows, mean: Array, axes: Array, spread: float) -> Array | None:
    """Return ``(rows - mean) @ axes.T`` for a sparse table, or one of float32.

    ``spread`` is the root of the sum of the scores' variances.
    """
    if (matrix := stored_matrix(rows, 1.0)) is not None:
        scores = matrix @ axes.T
        scores -= axes @ mean
        return scores.astype(np.float32) if rows.dtype == "f" else scores
    table, offset = (
        plain_table(rows, "f"),
        np.linalg.norm(np.abs(axes).max(axis=0) * mean),
    )
    if table is None or offset > MOST_CANCELLED * spread:
        return None
    if not _SINGLE_RANGE[0] < np.abs(axes).max() ** 2 < _SINGLE_RANGE[1]:
        return None
    # A row of ones lets no NaN or infinity pass, even in a column without loadings.
    with np.errstate(all="ignore"):
        products = table @ np.vstack([axes, np.ones(len(mean))]).astype(np.float32).T
        scores = products[:, :-1] - (axes @ mean).astype(np.float32)
    return scores if np.isfinite(products).all() else None
