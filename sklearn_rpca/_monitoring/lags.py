"""Rows with their past beside them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.rows import LocalRows, Reading, Result, Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._numerics.rows import PerRow


def stacked(rows: Array, lags: int) -> Array:
    """Return each row from the ``lags``-th on, with those before it on its left."""
    count = max(len(rows) - lags, 0)
    return (
        np.hstack([rows[lag : lag + count] for lag in range(lags + 1)])
        if lags
        else rows
    )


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

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        wanted = indices[:, None] + np.arange(self.lags + 1)
        distinct = np.unique(wanted)
        rows = self.source.take(distinct)[np.searchsorted(distinct, wanted)]
        return rows.reshape(len(indices), self.n_columns)


def lagged(rows: Rows, lags: int) -> Rows:
    """Return the ``stacked`` form of a table."""
    return LaggedRows(rows, lags) if lags else rows
