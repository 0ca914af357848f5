"""Columns that stay empty for longer than a stream that forgets can remember them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._linear.moments import Observed
from .._linear.subspace import Imputer
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import Rows
from .._numerics.units import UnitChange

# A column is out after this many half-lives without a value, and at least so many rows.
_HALF_LIVES = 2
_LEAST_ROWS = 50


def patience(half_life: float) -> float:
    """Return the number of empty cells in a row that make an outage."""
    return max(np.ceil(_HALF_LIVES * half_life), _LEAST_ROWS)


@record
class Outages:
    """Each column's ``run`` of empty cells, and the ``imputer`` of the last outage.

    The cells of a column that is out are drawn from that imputer, so the stream keeps
    what it last knew of the column.
    """

    run: Array
    imputer: Imputer | None = None

    def moved(self, change: UnitChange) -> Outages:
        """Return the outages of the same rows in other units."""
        return Outages(self.run, self.imputer and self.imputer.moved(change))

    def runs(self, block: Array) -> Array:
        """Return how many empty cells end at each cell."""
        places = np.arange(1, len(block) + 1)[:, None]
        last_seen = np.where(np.isnan(block), -self.run, places)
        return places - np.maximum.accumulate(last_seen, axis=0)

    def bridged(self, block: Array, most: float) -> tuple[Outages, Array]:
        """Draw the cells of the columns that have been empty for over ``most`` rows."""
        runs = self.runs(block)
        out = (runs > most) & ~np.isnan(block).all(axis=1, keepdims=True)
        if self.imputer is not None and (out := out & self.imputer.known).any():
            block = np.where(out, self.imputer.draw(block, None), block)
        return replace(self, run=runs[-1].copy()), block


def ends_in_outage(rows: Rows, most: float) -> bool:
    """Tell whether a column that once had values has none in the last ``most`` rows."""
    if not rows.reading.gaps or rows.shape[0] <= most:
        return False
    late = np.arange(rows.shape[0]) >= rows.shape[0] - most
    before = Observed.of(rows, 1.0 * ~late).totals > 0
    return bool((before & (Observed.of(rows, 1.0 * late).totals == 0)).any())
