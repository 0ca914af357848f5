"""Several normals: frozen references beside the live model, and the nearest of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record
from .chain import Chain
from .episodes import summed

# Each reference costs as much time for a row as the live model does.
MOST_REFERENCES = 16


@record("reference")
@dataclass(slots=True)
class Normal:
    """A chain with its limits of T² and Q."""

    chain: Chain
    limits: tuple[float, float]


def ratios(statistics: Array, limits: tuple[float, float]) -> Array:
    """Return each statistic over its limit."""
    with np.errstate(over="ignore"):
        return np.asarray(statistics / limits)


def alarms_of(statistics: Array, limits: tuple[float, float]) -> Array:
    """Mark the rows that are over either limit."""
    return (statistics[:, 0] > limits[0]) | (statistics[:, 1] > limits[1])


@dataclass(slots=True)
class Normals:
    """Judges each stacked row under the normal whose limits it exceeds the least.

    A reference's statistics are rescaled from its own limits to the ``live`` ones, so
    that one pair of limits serves for every row.
    """

    live: Normal
    references: tuple[Normal, ...]

    def _factors(self, normal: Normal) -> Array:
        ours, theirs = np.array([self.live.limits, normal.limits])
        return np.divide(ours, theirs, out=np.ones(2), where=np.isfinite(ours))

    def nearest(self, rows: Array, own: Array | None = None) -> tuple[Array, Array]:
        """Return each row's T² and Q, and the number of its normal: 0 is the live one.

        ``own`` are the live model's statistics, if they are at hand.
        """
        best = self.live.chain.statistics(rows) if own is None else own
        numbers = np.zeros(len(rows), int)
        limits = self.live.limits
        for number, normal in enumerate(self.references, 1):
            other = normal.chain.statistics(rows) * self._factors(normal)
            nearer = ratios(other, limits).max(axis=1) < ratios(best, limits).max(
                axis=1
            )
            best = np.where(nearer[:, None], other, best)
            numbers[nearer] = number
        return best, numbers

    def statistics(self, rows: Array) -> Array:
        """Return two columns: T² and Q."""
        return self.nearest(rows)[0]

    def _each(self, rows: Array, answer: Callable[[Normal, Array], Array]) -> Array:
        result = answer(self.live, rows)
        if self.references:
            numbers = self.nearest(rows)[1]
            for number in np.unique(numbers[numbers > 0]):
                own = numbers == number
                result[own] = answer(self.references[number - 1], rows[own])
        return result

    def contributions(self, rows: Array) -> Array:
        """Return each variable's part of T² and Q, in shape (rows, 2, features)."""

        def answer(normal: Normal, rows: Array) -> Array:
            chain = normal.chain
            parts = chain.adapter.subspace().contributions(chain.prepared(rows))
            return parts * self._factors(normal)[:, None]

        return self._each(rows, answer)

    def imputed(self, rows: Array) -> Array:
        """Return the newest part of the rows, with its gaps filled."""
        return self._each(rows, lambda normal, rows: normal.chain.imputed(rows))

    def blame(self, rows: Array, run: slice) -> Array:
        """Sum the blame of a run of the rows."""

        def answer(normal: Normal, rows: Array) -> Array:
            return normal.chain.reconstructions(rows) * self._factors(normal)[:, None]

        return summed(self._each(rows[run], answer))
