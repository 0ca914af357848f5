"""The block Lanczos method, for the leading eigenpairs of one large matrix."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .arrays import Array, RowMap, squared_norms
from .eigen import leading_eigenpairs

# A product with this many rows costs little more than one with a single row.
BLOCK = 8
# The first test of convergence comes at this many vectors for each wanted one, and this
# many more. The space grows by this share between tests, up to this many times as
# large.
_FIRST_TEST = 3, 16
_GROWTH = 0.2
_MOST_GROWTH = 5


def _orthonormal(rows: Array) -> Array | None:
    """Return orthonormal rows of the same span, or None if they are dependent."""
    double = rows.astype(np.float64, copy=False)
    factor, failed = dpotrf(double @ double.T, lower=True)
    return (
        None if failed else (dtrtri(factor, lower=True)[0] @ double).astype(rows.dtype)
    )


def block_lanczos(
    multiply: RowMap, block: Array, count: int, tol: float
) -> tuple[Array, Array, Array] | None:
    """Grow a space from a ``block``, in its precision (Golub and Underwood 1977).

    Returns its falling Ritz values, their vectors as mixes of the rows that were
    multiplied, and those rows. The first ``count`` residuals are within ``tol`` of
    their values. Returns None if that is out of reach, or if a tie may hide further
    values.
    """
    size = block.shape[1]
    test_at = _FIRST_TEST[0] * count + _FIRST_TEST[1]
    most = min(_MOST_GROWTH * test_at, size - 2) // BLOCK * BLOCK
    basis = np.empty((most, size), block.dtype)
    reduced = np.zeros((most, most))
    fresh = _orthonormal(block)
    for stop in range(BLOCK, most + 1, BLOCK):
        if fresh is None or (fresh := _cleaned(fresh, basis[: stop - BLOCK])) is None:
            return None
        basis[stop - BLOCK : stop] = fresh
        images = multiply(fresh)
        reduced[stop - BLOCK : stop, :stop] = border = images @ basis[:stop].T
        rest = images - border @ basis[:stop]
        if stop >= min(test_at, most):
            # Only the lower triangle is filled, and only that is read.
            values, mixes = leading_eigenpairs(reduced[:stop, :stop])
            residuals = np.sqrt(squared_norms(mixes[:count, -BLOCK:] @ rest))
            if (residuals <= tol * values[:count]).all():
                spans = values[:count] - values[BLOCK - 1 : BLOCK - 1 + count]
                is_tied = (spans <= tol * values[:count]).any()
                return None if is_tied else (values, mixes, basis[:stop])
            test_at = int(stop * (1 + _GROWTH))
        fresh = _orthonormal(rest)
    return None


def _cleaned(rows: Array, basis: Array) -> Array | None:
    """Take from orthonormal rows what rounding has left of the basis in them."""
    return _orthonormal(rows - rows @ basis.T @ basis)
