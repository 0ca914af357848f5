"""Rows in order of time: each beside those before it, and their moving averages."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._numerics.arrays import Array, decayed_sums
from .._numerics.rows import LocalRows, Reading, Result, Rows, has_gaps

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._numerics.rows import PerRow

# A value counts as at most this many limits, so that an alarm ends soon after a spike.
MOST_LIMITS = 5


def stacked(rows: Array, lags: int) -> Array:
    """Return each row from the ``lags``-th on, with those before it on its left."""
    count = max(len(rows) - lags, 0)
    return (
        np.hstack([rows[lag : lag + count] for lag in range(lags + 1)])
        if lags
        else rows
    )


def without_empty(rows: Array, n_features: int) -> Array:
    """Leave out the stacked rows whose newest part is all gaps."""
    return (
        rows[~np.isnan(rows[:, -n_features:]).all(axis=1)] if has_gaps(rows) else rows
    )


def smoothed(values: Array, share: float, before: Array | float) -> Array:
    """Return moving averages down the rows, in which the newest has this ``share``."""
    return values if share == 1 else decayed_sums(share * values, 1 - share, before)


class LaggedRows(Rows):
    """The ``stacked`` form of a table, whose passes run here and in order."""

    def __init__(self, source: Rows, lags: int) -> None:
        self.source = source
        self.lags = lags
        self.dtype = np.dtype(np.float64)
        self.reading = Reading(source.reading.gaps)
        self.n_columns = (lags + 1) * source.n_columns
        self.shape = source.shape[0] - lags, self.n_columns

    def reduce(
        self,
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""
        past = np.empty((0, self.source.n_columns))
        start = 0

        def step(results: list[Result], block: Array, weights: Array) -> list[Result]:
            nonlocal past, start
            joined = np.concatenate([past, block])
            rows = stacked(joined, self.lags)
            past = joined[-self.lags :]
            if not len(rows):
                return results
            arrays: Any = per_row
            pieces: Any = [values[start : start + len(rows)] for values in arrays]
            start += len(rows)
            result = LocalRows(rows, self.reading).reduce(
                function, combine, *pieces, width=width
            )
            return [combine(results[0], result) if results else result]

        nothing: list[Result] = []
        return self.source.fold(step, nothing, None)[0]

    def collect(
        self,
        function: Callable[[Array, Unpack[PerRow]], Array],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""
        parts = self.reduce(
            lambda *pieces: [function(*pieces)], list.__add__, *per_row, width=width
        )
        return np.concatenate(parts)

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        wanted = indices[:, None] + np.arange(self.lags + 1)
        distinct = np.unique(wanted)
        rows = self.source.take(distinct)[np.searchsorted(distinct, wanted)]
        return rows.reshape(len(indices), self.n_columns)


def lagged(rows: Rows, lags: int) -> Rows:
    """Return the ``stacked`` form of a table."""
    return LaggedRows(rows, lags) if lags else rows
