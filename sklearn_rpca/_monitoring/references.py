"""Frozen models beside the live one, and which of them a row is nearest to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record
from .._statistics.limits import LimitPair
from .process_model import ProcessModel

# Each reference costs as much time for a row as the live model does.
MOST_REFERENCES = 16


@record
class Reference:
    """A process model with its limits of T² and Q."""

    process: ProcessModel
    limits: LimitPair


def ratios(statistics: Array, limits: LimitPair) -> Array:
    """Return each statistic over its limit."""
    with np.errstate(over="ignore"):
        return statistics / limits


def alarms_of(statistics: Array, limits: LimitPair | Array) -> Array:
    """Mark the rows that are over either limit."""
    return np.asarray((statistics > limits).any(axis=1))


@dataclass(slots=True)
class NearestModel:
    """Judges each stacked row under the normal whose limits it exceeds the least.

    A reference's statistics are rescaled from its own limits to the live ``limits``,
    so that one pair serves for every row.
    """

    process: ProcessModel
    limits: LimitPair
    references: tuple[Reference, ...]

    def _factors(self, normal: Reference) -> Array:
        finite = np.isfinite(self.limits)
        return np.divide(self.limits, normal.limits, out=np.ones(2), where=finite)

    def nearest(self, rows: Array, own: Array) -> tuple[Array, Array]:
        """Return each row's T² and Q, and the number of its normal: 0 is the live one.

        ``own`` are the live model's statistics.
        """
        others = [
            one.process.statistics(rows) * self._factors(one) for one in self.references
        ]
        each = np.stack([own, *others])
        numbers = ratios(each, self.limits).max(axis=2).argmin(axis=0)
        return each[numbers, np.arange(len(rows))], numbers

    def statistics(self, rows: Array) -> Array:
        """Return two columns: T² and Q."""
        own = self.process.statistics(rows)
        return self.nearest(rows, own)[0] if self.references else own

    def blame(self, rows: Array) -> Array:
        """Return each sensor's blame and its offset, in shape (rows, 2 * features)."""
        return self.answers(lambda process, own: np.hstack([*process.blame(own)]), rows)

    def answers(
        self, method: Callable[[ProcessModel, Array], Array], rows: Array
    ) -> Array:
        """Apply a method of the process model to each row, under its nearest normal.

        Parts of T² and Q, which have shape (rows, 2, features), are rescaled.
        """
        result = method(self.process, rows)
        if self.references:
            _, numbers = self.nearest(rows, self.process.statistics(rows))
            for number in np.unique(numbers[numbers > 0]):
                normal = self.references[number - 1]
                factors = self._factors(normal)[:, None] if result.ndim == 3 else 1
                own = numbers == number
                result[own] = factors * method(normal.process, rows[own])
        return result
