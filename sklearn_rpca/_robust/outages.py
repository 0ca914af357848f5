"""Columns that have been empty for so long that a forgetting stream would lose them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._linear.subspace import Imputer
from .._numerics.arrays import Array
from .._numerics.records import record

# A column is out after this many half-lives without a value, and at least so many rows.
_HALF_LIVES, _LEAST_ROWS = 2, 50


def patience(half_life: float) -> float:
    """Return the number of empty cells in a row that make an outage."""
    return max(np.ceil(_HALF_LIVES * half_life), _LEAST_ROWS)


@record("outages")
@dataclass(slots=True)
class Outages:
    """Each column's ``run`` of empty cells, and the ``imputer`` of the last outage.

    The cells of a column that is out are drawn from that imputer, so the stream keeps
    what it last knew of the column.
    """

    run: Array
    imputer: Imputer | None = None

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
