"""Products taken straight from a table as it is stored, and checked afterwards.

Each returns None where it would lose digits or has met a value that needs a closer
look. The caller then reads the table in checked blocks.

Products in single precision take half the time, and are summed in double precision.
Their rounding is about a ten-millionth of a column's variance, so they serve only where
the wanted components are shown to lie far above that.
"""

import numpy as np

from .arrays import DENSE_ENTRIES, Array
from .loops import add_square, merge_narrow, merge_products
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
# With fewer columns the products are not what takes the time.
_LEAST_COLUMNS = 64
# A block has this many cells, and this many rows tell whether it must be centred.
_BLOCK_ENTRIES = 2**22
_FIRST_ROWS = 256
# It is centred first if a mean makes up this share of its column's squares.
_FAR = 0.8
# The wanted variances must exceed this share of the mean square of the columns.
_LEAST_SHARE = 2e-3
# A smaller mean square may have lost digits to underflow.
_LEAST_SQUARE = 1e-30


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
            table = table - mean
            shift = np.zeros(len(mean))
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
    table = plain_table(rows, "f")
    offset = np.linalg.norm(np.abs(axes).max(axis=0) * mean)
    if table is None or offset > MOST_CANCELLED * spread:
        return None
    if not _SINGLE_RANGE[0] < np.abs(axes).max() ** 2 < _SINGLE_RANGE[1]:
        return None
    # A row of ones lets no NaN or infinity pass, even in a column without loadings.
    with np.errstate(all="ignore"):
        products = table @ np.vstack([axes, np.ones(len(mean))]).astype(np.float32).T
        scores = products[:, :-1] - (axes @ mean).astype(np.float32)
    return scores if np.isfinite(products).all() else None


def _keeps_digits(
    scatter: Array, squares: Array, count: int, standardize: bool
) -> bool:
    """Tell whether ``count`` eigenvalues, and one more, are far above the rounding.

    They are at least the eigenvalues of any square part of the matrix, and a Cholesky
    factor of that part shows those to be large enough.
    """
    diagonal = scatter.diagonal()
    if not (
        np.isfinite(squares).all() and (squares <= MOST_CANCELLED * diagonal).all()
    ):
        return False
    varying = np.flatnonzero(diagonal)
    if len(varying) <= count:
        return False
    some = varying[np.linspace(0, len(varying) - 1, count + 1).astype(int)]
    floors = _LEAST_SHARE * (
        squares[some] if standardize else np.full(len(some), squares.mean())
    )
    try:
        np.linalg.cholesky(scatter[np.ix_(some, some)] - np.diag(floors))
    except np.linalg.LinAlgError:
        return False
    return True


def single_scatter(
    rows: Rows, count: int, standardize: bool
) -> tuple[Array, Array] | None:
    """Return the mean and the scatter, or None where double precision must serve."""
    table = plain_table(rows, "f")
    size = rows.n_columns
    if table is None or size < max(_LEAST_COLUMNS, 2 * count) or len(table) < 2 * count:
        return None
    length = _BLOCK_ENTRIES // size
    sums = np.zeros(size)
    products = np.empty(0)
    with np.errstate(all="ignore"):
        first = table[:_FIRST_ROWS].astype(np.float64)
        origin = first.mean(axis=0)
        far = origin**2 > _FAR * np.einsum("ij,ij->j", first, first) / len(first)
        origin = (origin * far.any()).astype(np.float32)
        for start in range(0, len(table), length):
            block = table[start : start + length]
            block = block - origin if far.any() else block
            sums += np.ones(len(block), np.float32) @ block
            n_rows = start + len(block)
            part = block.T @ block
            products = (
                np.add(products, part, out=products) if start else part.astype("d", "C")
            )
            if start and n_rows < len(table):
                continue
            # The first block is tried too, so that little work is lost.
            squares = products.diagonal().copy()
            scatter = products if n_rows == len(table) else products.copy()
            add_square(scatter, sums, -1 / n_rows)
            faint = squares < _LEAST_SQUARE * n_rows
            if (table[:n_rows, faint] != origin[faint]).any():
                return None
            if not _keeps_digits(scatter, squares, count, standardize):
                return None
    return origin + sums / len(table), scatter
