"""When a robust stream fits its screen again.

The places follow from the rows alone, so neither chunking nor reading moves them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.units import UnitChange

# Up to this many rows, a fit is cheap and its verdicts move, so each read makes one.
YOUNG_ROWS = 500
# The stream then grows by this share between two fits, so n rows need log(n) of them.
_GROWTH = 0.5
# A short stream may grow by this many rows, if that does not more than double it.
_LEAST_ROWS = 1000
# New rows may surprise the screen this many times as often as old ones, plus a share.
_TIMES_USUAL = 1.5
_SLACK = 0.05
# A fit comes early after so many surprises beyond that, within these shares of the
# rows.
_LEAST_PATIENCE = 10
_PATIENCE_SHARES = 0.005, 0.05


@record
class Schedule:
    """A fit is ``due`` at a count of rows, or when ``excess`` passes ``patience``.

    The excess is the cumulative sum of Page (1954), of the rows that surprise the
    screen beyond the ``usual`` share. ``drift`` is the logarithm of each column's
    change of scale since the fit.
    """

    due: int
    usual: float = 0.0
    patience: float = _LEAST_PATIENCE
    excess: float = 0.0
    drift: Array | float = 0.0

    def renewed(self, n_rows: int, half_life: float, usual: float) -> Schedule:
        """Return the schedule after a fit, whose own rows gave ``usual`` surprises."""
        # Rows that go on being refused, such as a lasting fault's, cost ever fewer
        # fits.
        patience = 2 * self.patience if self.excess > self.patience else 0.0
        least, most = min(n_rows, 2 * half_life) * np.array(_PATIENCE_SHARES)
        patience = max(min(patience, most), least, _LEAST_PATIENCE)
        growth = max(_GROWTH * n_rows, min(n_rows, _LEAST_ROWS))
        due = n_rows + max(int(min(growth, half_life)), 1)
        return Schedule(due, usual, float(patience))

    def watched(self, surprises: Array, n_rows: int) -> tuple[Schedule, int]:
        """Take in the marks of the rows after ``n_rows``, up to the next fit.

        Also returns how many of those rows come before it.
        """
        sums = self.excess + np.cumsum(surprises - _TIMES_USUAL * self.usual - _SLACK)
        sums -= np.minimum(np.minimum.accumulate(sums), 0)
        # The margin keeps rounding from deciding, where the sum meets a whole number.
        if not (beyond := sums > self.patience + 1e-6).any():
            return replace(self, excess=float(sums[-1])), len(sums)
        count = int(beyond.argmax()) + 1
        return replace(self, excess=float(sums[count - 1]), due=n_rows + count), count

    def moved(self, change: UnitChange, most: float) -> Schedule:
        """Bring the fit forward, if the typical scale has changed by over ``most``."""
        drift = self.drift + np.log(change.gain)
        due = 0 if np.mean(drift**2) > most**2 else self.due
        return replace(self, due=due, drift=drift)
