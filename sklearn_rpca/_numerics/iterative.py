"""Eigensolvers that only need products with a symmetric matrix."""

from collections.abc import Callable

import numpy as np

from .arrays import EPSILON, TINY, Array, squared_norms
from .eigen import leading_eigenpairs, thin_svd

Product = Callable[[Array], Array]

# Spare vectors, besides a quarter of those wanted, widen the gap that sets the pace.
_SPARE = 6
# The length of the noise that is added to each vector of a warm start.
_START_NOISE = 1e-4
# A space of this many blocks costs more to decompose than it gains; keep this many.
_MOST_BLOCKS, _KEPT_BLOCKS = 8, 3
# What is left of a unit residual after projection is rounding, below this length.
_LEAST_LENGTH = 1e-7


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


def _open_residuals(
    values: Array, vectors: Array, images: Array, tol: float
) -> tuple[Array, Array]:
    scale = max(np.abs(values).max(), TINY)
    residuals = (images - values[:, None] * vectors) / scale
    allowed = tol * np.abs(values) / scale + 16 * EPSILON * np.sqrt(vectors.shape[1])
    return residuals, np.sqrt(squared_norms(residuals)) > allowed


def block_power(
    multiply: Product, block: Array, count: int, tol: float, max_iter: int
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
        values, vectors = values[order[:count]], rotation[order[:count]] @ basis
        if not _open_residuals(values, vectors, block[:count], tol)[1].any():
            return values, vectors, True
    return values, vectors, False


def block_krylov(
    multiply: Product, block: Array, count: int, tol: float, max_iter: int = 200
) -> tuple[Array, Array, bool]:
    """Find the largest eigenpairs in a space that grows by their residuals.

    Returns as many pairs as ``block`` has rows, and whether the first ``count`` met
    ``tol``. They are never worse than the best within ``block``.
    """
    width = len(block)
    basis = np.linalg.qr(block.T)[0].T
    images = multiply(basis)
    for _ in range(max_iter):
        values, rotation = leading_eigenpairs(images @ basis.T)
        values, vectors = values[:width], rotation[:width] @ basis
        residuals, unsolved = _open_residuals(
            values, vectors, rotation[:width] @ images, tol
        )
        if not unsolved[:count].any():
            return values, vectors, True
        if len(basis) >= _MOST_BLOCKS * width:
            basis, images = (
                rotation[: _KEPT_BLOCKS * width] @ basis,
                rotation[: _KEPT_BLOCKS * width] @ images,
            )
        fresh = residuals[unsolved]
        fresh /= np.sqrt(squared_norms(fresh))[:, None]
        for _ in range(2):
            left, lengths, _ = thin_svd((fresh - fresh @ basis.T @ basis).T)
            fresh = left.T[lengths > _LEAST_LENGTH]
            if not len(fresh):
                return values, vectors, True
        basis, images = np.vstack([basis, fresh]), np.vstack([images, multiply(fresh)])
    return values, vectors, False
