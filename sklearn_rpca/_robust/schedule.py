"""When a robust stream fits its screen again.

The places follow from the rows alone, so neither chunking nor reading moves them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, squared_norms
from .._numerics.records import record
from .._numerics.units import UnitChange

# Up to this many rows, a fit is cheap and its verdicts move, so each read makes one.
YOUNG_ROWS = 500
# The stream then grows by this share between two fits, so n rows need log(n) of them.
_GROWTH = 0.5
# A fit that is brought forward still waits until it has grown by this factor.
_LEAST_FACTOR = 1.1
# A short stream may grow by this many rows, if that does not more than double it.
_LEAST_ROWS = 1000
# The share of new rows that surprise the screen may differ from that of its own rows by
# this part of it, and by this share besides.
_TIMES_USUAL = 0.25
_SLACK = 0.03
# A fit comes early after so many surprises beyond that, within these shares of the
# rows.
_LEAST_PATIENCE = 10
_PATIENCE_SHARES = 0.005, 0.05

# It also comes once new rows have moved the mean by this many deviations, beyond
# chance.
_MOST_PULL = 0.15


@record
class Schedule:
    """A fit is ``due`` at a count of rows, or when ``excess`` passes ``patience``.

    The excess is a pair of cumulative sums (Page 1954), of how much more and how much
    less the new rows surprise the screen than is ``usual``. ``pull`` sums their scores,
    beside the ``size`` of the stream at the fit. ``drift`` is the logarithm of each
    column's change of scale since the fit.
    """

    due: int
    usual: float = 0.0
    patience: float = _LEAST_PATIENCE
    excess: Array | float = 0.0
    pull: Array | float = 0.0
    size: float = np.inf
    drift: Array | float = 0.0

    def renewed(self, n_rows: int, half_life: float, usual: float) -> Schedule:
        """Return the schedule after a fit, whose own rows gave ``usual`` surprises."""
        # Rows that go on being refused, such as a lasting fault's, cost ever fewer
        # fits.
        patience = 2 * self.patience if np.max(self.excess) > self.patience else 0.0
        size = float(min(n_rows, 2 * half_life))
        least, most = size * np.array(_PATIENCE_SHARES)
        patience = max(min(patience, most), least, _LEAST_PATIENCE)
        growth = max(_GROWTH * n_rows, min(n_rows, _LEAST_ROWS))
        due = n_rows + max(int(min(growth, half_life)), 1)
        return Schedule(due, usual, float(patience), size=size)

    def brought_forward(self, n_rows: int, factor: float) -> Schedule:
        """Bring the fit forward to where the stream has grown by a ``factor``."""
        return replace(
            self, due=int(min(self.due, n_rows * max(factor, _LEAST_FACTOR) + 1))
        )

    def watched(
        self, surprises: Array, n_rows: int, scores: Array | None = None
    ) -> tuple[Schedule, int]:
        """Take in the rows after ``n_rows``, with any whitened ``scores``.

        Also returns how many of them come before the next fit.
        """
        slack = _SLACK + _TIMES_USUAL * self.usual
        steps = np.outer([1, -1], surprises - self.usual) - slack
        sums = np.reshape(self.excess, (-1, 1)) + np.cumsum(steps, axis=1)
        sums -= np.minimum(np.minimum.accumulate(sums, axis=1), 0)
        # The margin keeps rounding from deciding, where a sum meets a whole number.
        beyond = (sums > self.patience + 1e-6).any(axis=0)
        pulls = np.zeros((len(surprises), 1))
        if scores is not None:
            # The rows of a group hide one another, but together they move the mean.
            pulls = self.pull + np.cumsum(scores, axis=0)
            chance = (scores.shape[1] * self.size) ** 0.5
            beyond |= squared_norms(pulls) > (_MOST_PULL * self.size + chance) ** 2
        count = int(beyond.argmax()) + 1 if beyond.any() else len(surprises)
        return replace(
            self,
            due=n_rows + count if beyond.any() else self.due,
            excess=sums[:, count - 1].copy(),
            pull=pulls[count - 1].copy(),
        ), count

    def moved(self, change: UnitChange, most: float) -> Schedule:
        """Bring the fit forward, if the typical scale has changed by over ``most``."""
        drift = self.drift + np.log(change.gain)
        due = 0 if np.mean(drift**2) > most**2 else self.due
        return replace(self, due=due, drift=drift)
