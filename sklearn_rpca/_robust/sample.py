"""A bounded sample of a stream, in which weights and ageing count."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._numerics.arrays import TINY, Array, RowMap, affordable_rows
from .._numerics.records import record
from .._numerics.units import UnitChange, with_ties
from .._numerics.weights import Discounts, Weights, ageing
from .._statistics.sampling import even_draws

# The epoch of a row that has not been pooled.
UNPOOLED = -1
# The fields of a sample that have an entry for each row.
_PER_ROW = "rows", "weights", "ages", "draws", "epochs", "verdicts"
# A table's keys are made this many at a time, to bound the memory.
_KEYS_AT_ONCE = 2**16
# The least and most rows in a sample; the screen's limits stop improving at the most.
_SAMPLE_ROWS = 200, 2000


def sample_size(n_features: int) -> int:
    """Return how many rows stand for a table or a stream."""
    return affordable_rows(n_features, *_SAMPLE_ROWS)


@record
class Sample:
    """Rows of least key, where a key is a draw divided by weight times discount.

    ``draws``, ``ages`` (the discounts) and ``threshold``, the least key that was left
    out, are logarithms. ``epochs`` and ``verdicts`` say where each row was pooled, and
    how it was judged then. ``rounding`` is what changes of units may have done to them.
    """

    rows: Array
    weights: Weights
    ages: Array
    draws: Array
    epochs: Array
    verdicts: Array
    threshold: float = np.inf
    rounding: float = 0.0

    @classmethod
    def empty(cls, n_features: int) -> Sample:
        """Return a sample without rows."""
        return cls.of(np.empty((0, n_features)), np.empty(0), np.empty(0), 0)

    @classmethod
    def of(cls, rows: Array, weights: Array, ages: Array, first: int) -> Sample:
        """Return rows that follow ``first`` others, all of positive weight."""
        count = len(rows)
        draws = np.log(even_draws(first, count))
        epochs = np.full(count, UNPOOLED)
        return cls(rows, weights, ages, draws, epochs, np.zeros(count))

    def updated(
        self, take: RowMap, weights: Weights, decay: float, first: int, size: int
    ) -> Sample:
        """Return the sample of ``size`` after a table, as a stream of it would give.

        ``take`` fetches its rows by their places, and ``first`` rows came before them.
        """
        discounts = ageing(len(weights), decay)
        chosen = Sample.empty(1)
        for start in range(0, len(weights), _KEYS_AT_ONCE):
            span = slice(start, start + _KEYS_AT_ONCE)
            places = start + np.flatnonzero(weights[span] * discounts[span])
            ages = np.log(discounts[places])
            # The rows' numbers stand in for them until the choice is made.
            more = Sample.of(places[:, None], weights[places], ages, first)
            chosen = chosen.joined(more).trimmed(size)
            first = first + len(places)
        places = chosen.rows[:, 0].astype(int)
        chosen.rows = take(places) if len(places) else self.rows[:0]
        earlier = self.decayed_by(-len(weights) * np.log(max(decay, TINY)))
        return earlier.joined(chosen).trimmed(size)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> Array:
        """The logarithm of each row's key."""
        return self.draws - np.log(self.weights) - self.ages

    def only(self, chosen: Array) -> Sample:
        """Return a copy of some rows, given by a mask or by indices."""
        return replace(self, **{name: getattr(self, name)[chosen] for name in _PER_ROW})

    def joined(self, later: Sample) -> Sample:
        """Return these rows followed by others."""
        fields: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(later, name)])
            for name in _PER_ROW
        }
        return replace(self, **fields, threshold=min(self.threshold, later.threshold))

    def trimmed(self, size: int) -> Sample:
        """Keep the ``size`` rows of least key, in their order."""
        if len(self) <= size:
            return self
        keys = self.keys
        order = np.argpartition(keys, size)
        threshold = min(float(keys[order[size]]), self.threshold)
        return replace(self.only(np.sort(order[:size])), threshold=threshold)

    def decayed_by(self, age: float) -> Sample:
        """Discount every row by ``exp(-age)``."""
        return replace(self, ages=self.ages - age, threshold=self.threshold + age)

    def moved(self, change: UnitChange) -> Sample:
        """Return the same rows in other units."""
        rounding = max(self.rounding, change.rounding)
        return replace(self, rows=change(self.rows), rounding=rounding)

    def tied_rows(self) -> Array:
        """Return the rows, in which values that came equal are equal."""
        return with_ties(self.rows, self.rounding)

    def shortfall(self) -> Array:
        """Return the logarithm of how many rows of the stream each row stands for.

        That is one over its chance of being here, so sums are unbiased.
        """
        return np.maximum(-self.threshold - np.log(self.weights) - self.ages, 0)

    def fitting_discounts(self) -> Discounts:
        """Return discounts that weigh the rows fairly, but claim no further rows."""
        ages = self.ages + self.shortfall()
        return np.exp(
            ages if self.threshold == np.inf else ages - ages.max(initial=-np.inf)
        )
