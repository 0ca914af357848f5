"""Dense eigensolvers, and the conventions that make their answers reproducible."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from .arrays import EPSILON, Array
from .routes import SUBSET


def _first_to_converge(*drivers: Callable[[], Any]) -> Any:
    for driver in drivers[:-1]:
        try:
            return driver()
        except np.linalg.LinAlgError:
            continue
    return drivers[-1]()


def leading_eigenpairs(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """Return the largest eigenvalues, falling, and their vectors as rows.

    At least ``count`` pairs are returned, and all where that costs no more.
    """
    size = len(matrix)

    def first_choice() -> tuple[Array, Array]:
        if count is not None and SUBSET.pays(size - 1, count):
            pairs = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
            # The subset driver can come back short on tied eigenvalues.
            if len(pairs[0]) == count:
                return pairs
        return np.linalg.eigh(matrix)

    values, vectors = _first_to_converge(
        first_choice,
        lambda: scipy.linalg.eigh(matrix, driver="evr"),
        lambda: scipy.linalg.eigh(matrix, driver="ev"),
    )
    return values[::-1].copy(), np.ascontiguousarray(vectors.T[::-1])


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the thin singular value decomposition."""
    return _first_to_converge(
        lambda: np.linalg.svd(matrix, full_matrices=False),
        lambda: scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd"),
    )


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
