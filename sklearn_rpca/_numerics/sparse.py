"""Products of a sparse table whose centring is applied afterwards."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh

from .arrays import Array
from .rows import LARGEST, Rows

# Beyond this share of stored cells, dense blocks are multiplied faster.
_MOST_DENSITY = 0.03
# Leaves a variance right to about twelve digits, and an axis to about six.
_TOL = 1e-7


def stored_matrix(rows: Rows, most_density: float = _MOST_DENSITY) -> Any:
    """Return a table that is sparse enough and needs no further check, or None."""
    table = rows.stored()
    if not rows.is_sparse or table.nnz > most_density * np.prod(
        table.shape, dtype=float
    ):
        return None
    matrix = csr_array(table, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix if np.abs(matrix.data).max(initial=0) <= LARGEST else None


@dataclass(slots=True)
class Deviations:
    """Weighted deviations from ``mean``, held as ``matrix - outer(roots, rest)``."""

    matrix: Any
    roots: Array
    rest: Array
    mean: Array

    @classmethod
    def of(cls, matrix: Any, weights: Array, center: bool) -> Deviations:
        """Centre only the columns that are mostly filled, where digits would cancel."""
        size, total = matrix.shape[1], weights.sum()
        origin, rest = np.zeros((2, size))
        if center:
            masses = np.repeat(weights, np.diff(matrix.indptr))
            filled = np.bincount(matrix.indices, masses, size) > total / 2
            # Shifting by one of its own values keeps a constant column exactly so.
            origin = matrix[[int(weights.argmax())]].toarray()[0] * filled
            if origin.any():
                ones = csr_array(np.ones((len(weights), 1)))
                matrix = matrix - ones @ csr_array(origin[None])
            rest = weights @ matrix / total
        roots = np.sqrt(weights)
        data = matrix.data * np.repeat(roots, np.diff(matrix.indptr))
        weighted = csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
        return cls(weighted, roots, rest, origin + rest)

    def diagonal(self) -> Array:
        """Return the sum of squares of each column."""
        squares = np.bincount(self.matrix.indices, self.matrix.data**2, len(self.rest))
        return np.maximum(squares - self.roots @ self.roots * self.rest**2, 0)

    def scatter(self) -> Array:
        """Return the features-by-features sum of outer products."""
        shift = np.linalg.norm(self.roots) * self.rest
        return (self.matrix.T @ self.matrix).toarray(order="C") - np.outer(shift, shift)

    def factor(self, count: int, scale: Array) -> Array:
        """Return rows F whose F'F is the part that leads in units of ``scale``."""
        matrix, flipped, roots, rest = self.matrix, self.matrix.T, self.roots, self.rest
        # At unit size, the solver's own absolute tolerance cannot bite.
        units = scale**2 * ((self.diagonal() / scale**2).sum() or 1.0)

        def to_columns(vector: Array) -> Array:
            return flipped @ vector - rest * (roots @ vector)

        def to_rows(vector: Array) -> Array:
            return matrix @ vector - roots * (rest @ vector)

        # Lanczos works on whichever side is the shorter.
        size, by_rows = min(matrix.shape), matrix.shape[0] < matrix.shape[1]
        sides = np.sqrt(units)
        operator = LinearOperator(
            (size, size),
            (lambda vector: to_rows(to_columns(vector) / units))
            if by_rows
            else (lambda vector: to_columns(to_rows(vector / sides)) / sides),
            dtype=np.float64,
        )
        start = np.random.RandomState(0).standard_normal(size)
        values, vectors = eigsh(operator, count, which="LA", v0=start, tol=_TOL)
        if by_rows:
            return np.array([to_columns(vector) for vector in vectors.T])
        return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * sides
