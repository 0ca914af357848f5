"""Eigensolvers that only need products with a symmetric matrix."""

import numpy as np

from .arrays import EPSILON, TINY, Array, RowMap, squared_norms
from .eigen import leading_eigenpairs

# Spare vectors, besides a quarter of those wanted, widen the gap that sets the pace.
_SPARE = 6
# The length of the noise that is added to each vector of a warm start.
_START_NOISE = 1e-4
# A space of this many blocks costs more to decompose than it gains; keep this many.
_MOST_BLOCKS = 5
_KEPT_BLOCKS = 2
# What is left of a unit residual after projection is rounding, below this length.
_LEAST_LENGTH = 1e-6
# Rows whose least squared singular value is above this need no second cleaning.
_WELL_APART = 1e-2
# The pace of convergence is judged over this many steps.
_TRIAL_STEPS = 4


def starting_block(
    size: int, count: int, random: np.random.RandomState, start: Array | None = None
) -> Array:
    """Return rows to iterate on: a few more than ``count``, to converge sooner."""
    block = random.standard_normal((min(count + _SPARE + count // 4, size), size))
    if start is not None:
        start = start[: len(block)]
        # Some noise stays, or a start that is exactly invariant would hide a new and
        # larger direction.
        block[: len(start)] *= _START_NOISE / np.sqrt(size)
        block[: len(start)] += start
    return block


def _residuals(
    values: Array, vectors: Array, images: Array, tol: float
) -> tuple[Array, Array]:
    """Return the residuals, and how many times too long each of them is."""
    scale = max(np.abs(values).max(), TINY)
    residuals = (images - values[:, None] * vectors) / scale
    allowed = tol * np.abs(values) / scale + 16 * EPSILON * np.sqrt(vectors.shape[1])
    return residuals, np.sqrt(squared_norms(residuals)) / allowed


def block_power(
    multiply: RowMap, block: Array, count: int, tol: float, max_iter: int
) -> tuple[Array, Array, bool]:
    """Find the eigenpairs of largest magnitude by power iteration on a block of rows.

    Returns ``count`` values, their vectors as rows, and whether every residual fell
    below ``tol`` times its value.
    """
    for _ in range(max_iter):
        basis = np.linalg.qr(block.T)[0].T
        images = multiply(basis)
        values, rotation = leading_eigenpairs(images @ basis.T)
        order = np.argsort(-np.abs(values), kind="stable")
        block = rotation[order] @ images
        values = values[order[:count]]
        vectors = rotation[order[:count]] @ basis
        if (_residuals(values, vectors, block[:count], tol)[1] <= 1).all():
            return values, vectors, True
    return values, vectors, False


def _orthonormal(fresh: Array, basis: Array) -> Array:
    """Return orthonormal rows that extend ``basis`` by what is new in unit rows."""
    for _ in range(2):
        fresh = fresh - fresh @ basis.T @ basis
        squares, mixing = leading_eigenpairs(fresh @ fresh.T)
        new = squares > _LEAST_LENGTH**2
        fresh = mixing[new] / np.sqrt(squares[new, None]) @ fresh
        if not len(fresh) or squares[-1] > _WELL_APART:
            break
    return fresh


def block_krylov(
    multiply: RowMap,
    block: Array,
    count: int,
    tol: float,
    max_iter: int = 200,
    patient: bool = True,
) -> tuple[Array, Array, bool]:
    """Find the largest eigenpairs in a space that grows by their residuals.

    Returns as many pairs as ``block`` has rows, and whether the first ``count`` met
    ``tol``. They are never worse than the best within ``block``. Unless ``patient``, it
    gives up as soon as its pace shows that ``max_iter`` will not do.
    """
    width = len(block)
    basis = np.linalg.qr(block.T)[0].T
    images = multiply(basis)
    worst = []
    reduced = images @ basis.T
    for step in range(1, max_iter + 1):
        spectrum, rotation = leading_eigenpairs(reduced)
        values = spectrum[:width]
        vectors = rotation[:width] @ basis
        residuals, excess = _residuals(values, vectors, rotation[:width] @ images, tol)
        worst.append(np.log(max(excess[:count].max(), TINY)))
        if worst[-1] <= 0:
            return values, vectors, True
        if not patient and step > _TRIAL_STEPS:
            pace = (worst[-_TRIAL_STEPS] - worst[-1]) / (_TRIAL_STEPS - 1)
            if worst[-1] > pace * (max_iter - step):
                break
        if step == max_iter:
            break
        if len(basis) >= _MOST_BLOCKS * width:
            kept = rotation[: _KEPT_BLOCKS * width]
            basis = kept @ basis
            images = kept @ images
            reduced = images @ basis.T
        fresh = residuals[excess > 1]
        fresh = _orthonormal(fresh / np.sqrt(squared_norms(fresh))[:, None], basis)
        if not len(fresh):
            return values, vectors, True
        more = multiply(fresh)
        basis = np.vstack([basis, fresh])
        images = np.vstack([images, more])
        border = more @ basis.T
        reduced = np.block([[reduced, border[:, : len(reduced)].T], [border]])
    return values, vectors, False
