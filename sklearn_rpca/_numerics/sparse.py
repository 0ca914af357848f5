"""Products of a sparse table whose centring is applied afterwards."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from .arrays import Array, RowMap
from .eigen import Eigenpairs
from .iterative import block_krylov
from .rows import LARGEST, Rows

# Beyond this share of stored cells, dense blocks are multiplied faster.
_MOST_DENSITY = 0.03
# Leaves a variance right to about twelve digits, and an axis to about six.
_TOL = 1e-7
# Enough to tell whether a variance has been missed.
_ROUGH_TOL = 1e-3
# A block has this many spare vectors, and starts with this much noise.
_SPARE = 3
_NOISE = 1e-3
# Its steps where Lanczos has yet to be tried, and where that has failed.
_FEW_STEPS = 12
_MANY_STEPS = 2000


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


def _lanczos(multiply: RowMap, start: Array, count: int, tol: float) -> Eigenpairs:
    operator = LinearOperator((len(start),) * 2, multiply, dtype=np.float64)
    values, vectors = eigsh(operator, count, which="LA", v0=start, tol=tol)
    return values[::-1], vectors.T[::-1]


def _by_lanczos(multiply: RowMap, size: int, count: int) -> Eigenpairs | None:
    """Return the largest eigenpairs, or None if a second start finds another.

    Lanczos is the quickest solver, but from one start it sees one vector of a tied set.
    """
    first, second = np.random.RandomState(0).standard_normal((2, size))
    values, vectors = _lanczos(multiply, first, count, _TOL)

    def beside(vector: Array) -> Array:
        return multiply(vector) - (values * (vectors @ vector)) @ vectors

    highest = _lanczos(beside, second, 1, _ROUGH_TOL)[0][0]
    return (values, vectors) if highest <= values[-1] + _TOL * values[0] else None


def _leading(multiply: RowMap, start: Array, count: int, tied: bool) -> Eigenpairs:
    """Return the largest eigenpairs. A block of vectors finds all of a tied set."""
    # The noise reveals any larger direction that the start does not touch.
    noise = np.random.default_rng(0).uniform(-_NOISE, _NOISE, start.shape)
    start = start + noise * np.sqrt((start**2).mean())
    if tied:
        values, vectors, converged = block_krylov(
            multiply, start, count, _TOL, _FEW_STEPS, patient=False
        )
        if converged:
            return values[:count], vectors[:count]
    # Lanczos breaks down on a table that has no direction beyond the wanted ones.
    with suppress(ArpackError):
        if found := _by_lanczos(multiply, start.shape[1], count):
            return found
    values, vectors, _ = block_krylov(multiply, start, count, _TOL, _MANY_STEPS)
    return values[:count], vectors[:count]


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
        size = matrix.shape[1]
        total = weights.sum()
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
        matrix = self.matrix
        flipped = self.matrix.T
        roots = self.roots
        rest = self.rest
        # At unit size, the solver's own absolute tolerance cannot bite.
        squares = self.diagonal() / scale**2
        units = scale**2 * (squares.sum() or 1.0)

        def to_columns(vectors: Array) -> Array:
            return (flipped @ vectors.T).T - (vectors @ roots)[..., None] * rest

        def to_rows(vectors: Array) -> Array:
            products = matrix @ vectors.T
            products -= np.multiply.outer(roots, vectors @ rest)
            return products.T

        # The solvers work on whichever side is the shorter.
        by_rows = matrix.shape[0] < matrix.shape[1]
        sides = np.sqrt(units)

        def multiply(vectors: Array) -> Array:
            if by_rows:
                return to_rows(to_columns(vectors) / units)
            return to_columns(to_rows(vectors / sides)) / sides

        widest = np.argsort(-squares, kind="stable")[
            : min(count + _SPARE, *matrix.shape)
        ]
        start = np.zeros((len(widest), len(rest)))
        start[np.arange(len(widest)), widest] = 1
        # Equally common levels have tied variances, unless scaling has tied them all.
        tied = (
            not np.ptp(scale)
            and np.diff(squares[widest[:count]]).max(initial=-1) > -_TOL * squares.max()
        )
        values, vectors = _leading(
            multiply, to_rows(start) if by_rows else start, count, tied
        )
        if by_rows:
            return to_columns(vectors)
        return np.sqrt(np.maximum(values, 0))[:, None] * vectors * sides
