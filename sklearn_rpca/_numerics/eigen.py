"""Dense eigensolvers, when they pay, and what makes their answers reproducible.

Whether iteration is the quicker depends on how often one matrix is solved. The fuzzy
descent solves a kernel matrix again and again from its last answer, so there it pays
sooner.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.linalg

from .arrays import EPSILON, Array

# Eigenvalues, and their vectors as rows.
Eigenpairs = tuple[Array, Array]

# A dense decomposition costs as much as one Krylov step for this many columns.
_SIZE_PER_STEP = 35


class Route(NamedTuple):
    """A solver that wins from a least size, and from a size for each wanted pair."""

    least_size: int
    size_per_pair: int

    def pays(self, size: int, count: int) -> bool:
        """Tell whether it is the quicker way to ``count`` pairs of this matrix."""
        return size >= max(self.least_size, self.size_per_pair * count)


# LAPACK's driver for a subset of the pairs.
SUBSET = Route(128, 8)
# Krylov steps for one solution, and for a series of them.
ITERATION = Route(500, 20)
REPEATED_ITERATION = Route(200, 12)


def affordable_steps(size: int) -> int:
    """Return how many Krylov steps cost as much as a dense decomposition."""
    return size // _SIZE_PER_STEP


def _rising_eigenpairs(matrix: Array, count: int | None) -> Eigenpairs:
    """Try LAPACK's drivers in turn, the quickest first, until one converges."""
    size = len(matrix)
    with suppress(np.linalg.LinAlgError):
        if count is not None and SUBSET.pays(size - 1, count):
            pairs = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
            # The subset driver can come back short on tied eigenvalues.
            if len(pairs[0]) == count:
                return pairs
        return np.linalg.eigh(matrix)
    with suppress(np.linalg.LinAlgError):
        return scipy.linalg.eigh(matrix, driver="evr")
    return scipy.linalg.eigh(matrix, driver="ev")


def leading_eigenpairs(matrix: Array, count: int | None = None) -> Eigenpairs:
    """Return the largest eigenvalues, falling, and their vectors as rows.

    At least ``count`` pairs are returned, and all where that costs no more.
    """
    values, vectors = _rising_eigenpairs(matrix, count)
    return values[::-1].copy(), np.ascontiguousarray(vectors.T[::-1])


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the thin singular value decomposition."""
    with suppress(np.linalg.LinAlgError):
        return np.linalg.svd(matrix, full_matrices=False)
    return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def without_rounding(values: Array, size: int) -> Array:
    """Zero the falling eigenvalues or singular values that are rounding error."""
    floor = size * EPSILON * max(values[0], 0.0)
    return values if values[-1] > floor else np.where(values > floor, values, 0.0)


def extended_basis(axes: Array, count: int) -> Array:
    """Extend orthonormal rows to ``count`` rows that depend on their span alone."""
    if len(axes) >= count:
        return axes[:count]
    probes = np.random.RandomState(0).standard_normal(
        (count - len(axes), axes.shape[1])
    )
    for _ in range(2):
        probes = np.linalg.qr((probes - probes @ axes.T @ axes).T)[0].T
    return np.vstack([axes, probes])


def orientation(axes: Array, reference: Array | None = None) -> Array:
    """Return the sign that aligns each row with the same row of ``reference``.

    A row without a reference gets its largest entry positive, as in ``PCA``.
    """
    sizes = np.abs(axes)
    # The margin keeps rounding from deciding between equal entries.
    largest = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-10), axis=1)
    agreement = axes[np.arange(len(axes)), largest]
    if reference is not None:
        shared = min(len(axes), len(reference))
        overlap = np.einsum("ij,ij->i", axes[:shared], reference[:shared])
        agreement[:shared] = np.where(overlap == 0, agreement[:shared], overlap)
    return np.where(agreement < 0, -1.0, 1.0)
