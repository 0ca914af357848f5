"""Tags that hold one value nearly all the time, such as a valve that opened once.

Their few excursions are so many deviations wide that they would set the limits, and
hide every other fault. So a rare tag counts only as far as it leaves its known range.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, ones
from .._numerics.records import record
from .._statistics.quantiles import column_quantiles

# A rare tag is away from its usual value in at most this share of the history.
_RARE = 0.2
# One that jumps to more values than this is a sparse reading, such as an error count,
# whose size tells something.
_MOST_JUMPS = 20


def _n_jumps(column: Array, usual: float) -> int:
    """Count the different values to which a column goes from its usual one."""
    readings = column[~np.isnan(column)]
    return len(np.setdiff1d(readings[1:][readings[:-1] == usual], usual))


@record("rare_tags")
@dataclass(slots=True)
class RareTags:
    """The ``places`` of the rare tags in a stacked row, with their values' range."""

    places: Array
    usual: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, rows: Array, lags: int, inputs: tuple[int, ...]) -> RareTags | None:
        """Find the rare tags in stacked rows of normal operation, if there are any."""
        size = rows.shape[1] // (lags + 1)
        cells = rows.reshape(-1, size)
        usual = column_quantiles(cells, ones(len(cells)))
        seen = ~np.isnan(cells)
        away = (seen & (cells != usual)).sum(axis=0)
        rare = (away > 0) & (away <= _RARE * seen.sum(axis=0))
        rare[list(inputs)] = False
        for tag in np.flatnonzero(rare):
            rare[tag] = _n_jumps(rows[:, tag - size], usual[tag]) <= _MOST_JUMPS
        if not rare.any():
            return None
        ranges = usual[rare], np.nanmin(cells[:, rare], 0), np.nanmax(cells[:, rare], 0)
        places = np.flatnonzero(np.tile(rare, lags + 1))
        return cls(places, *(np.tile(part, lags + 1) for part in ranges))

    def stilled(self, rows: Array) -> Array:
        """Return rows in which a value within its range has become the usual one."""
        rows, values = rows.copy(), rows[:, self.places]
        excess = values - np.clip(values, self.lows, self.highs)
        rows[:, self.places] = self.usual + excess
        return rows
