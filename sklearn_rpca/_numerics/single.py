"""The scatter of a float32 table, from products in single precision.

They take half the time, and are summed in double precision. Their rounding is about a
ten-millionth of a column's variance, so they serve only where the wanted components
are shown to lie far above that.
"""

import numpy as np

from .arrays import Array
from .loops import add_square
from .rows import Rows
from .shortcuts import MOST_CANCELLED, plain_table

# With fewer columns the products are not what takes the time.
_LEAST_COLUMNS = 64
# A block has this many cells, and this many rows tell whether it must be centred.
_BLOCK_ENTRIES, _FIRST_ROWS = 2**22, 256
# It is centred first if a mean makes up this share of its column's squares.
_FAR = 0.8
# The wanted variances must exceed this share of the mean square of the columns.
_LEAST_SHARE = 2e-3
# A smaller mean square may have lost digits to underflow.
_LEAST_SQUARE = 1e-30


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
    table, size = plain_table(rows, "f"), rows.n_columns
    if table is None or size < max(_LEAST_COLUMNS, 2 * count) or len(table) < 2 * count:
        return None
    length, sums = _BLOCK_ENTRIES // size, np.zeros(size)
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
