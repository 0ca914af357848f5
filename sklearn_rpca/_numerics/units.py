"""A change in the units of a table's columns, as when a scaler in front has learnt."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array

# Values that were equal stay within this share of their size, however often they are
# moved. Rows that come as float32 have been rounded far more.
DOUBLE_ROUNDING = 1e-10
SINGLE_ROUNDING = 2e-6


@dataclass(slots=True)
class UnitChange:
    """Takes a value x of each column to ``gain * x + shift``, with a positive gain."""

    gain: Array
    shift: Array
    rounding: float = DOUBLE_ROUNDING

    def __call__(self, values: Any) -> Any:
        """Return values in the new units, which run along the last axis, or None."""
        return None if values is None else values * self.gain + self.shift

    def then(self, later: UnitChange | None) -> UnitChange:
        """Return this change followed by another, if there is one."""
        if later is None:
            return self
        rounding = max(self.rounding, later.rounding)
        return UnitChange(self.gain * later.gain, later(self.shift), rounding)

    def only(self, columns: Any) -> UnitChange:
        """Return the change of the columns that a mask or some positions pick."""
        return UnitChange(self.gain[columns], self.shift[columns], self.rounding)

    def tiled(self, count: int) -> UnitChange:
        """Return the change of ``count`` rows that stand side by side."""
        return self.only(np.tile(np.arange(len(self.gain)), count))

    def padded(self, before: int, after: int) -> UnitChange:
        """Return the change of rows with further columns, which stay as they are."""
        gain = np.concatenate([np.ones(before), self.gain, np.ones(after)])
        shift = np.concatenate([np.zeros(before), self.shift, np.zeros(after)])
        return UnitChange(gain, shift, self.rounding)


def with_ties(rows: Array, rounding: float) -> Array:
    """Make equal again the values of a column that differ only by ``rounding``.

    A flag that was stored and moved would otherwise have many values.
    """
    if not (rounding and len(rows)):
        return rows
    order = np.argsort(rows, axis=0)
    ranked = np.take_along_axis(rows, order, axis=0)
    sizes = np.abs(np.nan_to_num(ranked))
    reach = rounding * (sizes + np.median(sizes, axis=0))
    is_new = ~(np.diff(ranked, axis=0, prepend=np.nan) <= reach)
    firsts = np.maximum.accumulate(np.arange(len(rows))[:, None] * is_new)
    tied = np.empty_like(rows)
    np.put_along_axis(tied, order, np.take_along_axis(ranked, firsts, axis=0), axis=0)
    return tied
