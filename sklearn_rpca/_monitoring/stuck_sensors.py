"""Sensors that repeat one value, which a live monitor must not learn."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import filler_of, updated_with_gaps
from .._linear.moments import Moments
from .._linear.scatter import automatic_rank
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows

# A sensor is stuck after this many times its longest run in the history, and at least
# this many rows. One with longer runs than the most, such as a set point, never is.
_TIMES_LONGEST = 5
_LEAST_RUN = 20
_MOST_RUN = 250
# Runs of that least length are freezes, not habits, in under this share of a history.
_MOST_FROZEN = 0.25
# Short freezes are routine. One is reported after this many half-lives, or rows.
_HALF_LIVES = 3
_LONGEST_FREEZE = 1000
# The directions that are kept of wide rows, to draw a stuck sensor from.
_N_DIRECTIONS = 10


def _longest_run(sensor: Array) -> int:
    """Return a sensor's longest run, apart from freezes that are the exception."""
    readings = sensor[~np.isnan(sensor)]
    changes = np.diff(readings, prepend=np.nan, append=np.nan)
    lengths = np.diff(np.flatnonzero(changes))
    frozen = lengths >= _LEAST_RUN
    rare = lengths[frozen].sum() < _MOST_FROZEN * len(readings)
    return int(lengths[~(frozen & rare)].max(initial=0))


@record
class StuckSensors:
    """Each sensor's ``last`` value, its ``run`` of it, and the ``patience`` it is due.

    ``held`` is the value at which it is or lately was stuck, or NaN. The ``filler``
    knows how the sensors varied together before that.
    """

    last: Array
    run: Array
    patience: Array
    held: Array
    filler: Filler | None = None

    @classmethod
    def of(cls, history: Array) -> StuckSensors:
        """Learn from rows of normal operation how long a value may stand."""
        nothing = np.full(history.shape[1], np.nan)
        longest = np.full(history.shape[1], _TIMES_LONGEST)
        changes = np.abs(np.diff(history, axis=0)) > 0
        for column in np.flatnonzero(~changes.all(axis=0)):
            longest[column] *= _longest_run(history[:, column])
        usable = (longest <= min(_MOST_RUN, len(history))) & (
            len(history) >= _LEAST_RUN
        )
        patience = np.where(usable, np.maximum(longest, _LEAST_RUN), np.inf)
        return cls(nothing, np.zeros_like(longest), patience, nothing)

    @property
    def stuck(self) -> Array:
        """The sensors that are stuck now."""
        return self.run >= self.patience

    def watched(
        self, rows: Array, half_life: float
    ) -> tuple[StuckSensors, Array | None]:
        """Take in rows; also mark the sensors, if any, that are now overdue."""
        if (
            len(rows) == 1
            and not (rows == self.last).any()
            and not np.isnan(rows).any()
        ):
            ones = np.ones(len(self.run), int)
            return StuckSensors(
                rows[0].copy(), ones, self.patience, self.held, self.filler
            ), None
        # How many equal readings end at each cell. A gap neither ends a run nor adds.
        seen = ~np.isnan(rows)
        readings = np.vstack([self.last, rows])
        places = np.arange(len(readings))[:, None] * ~np.isnan(readings)
        readings = np.take_along_axis(readings, np.maximum.accumulate(places), axis=0)
        counts = np.cumsum(seen, axis=0)
        starts = np.where(seen & (rows != readings[:-1]), counts - 1, -self.run)
        runs = counts - np.maximum.accumulate(starts)
        state = replace(self, last=readings[-1].copy(), run=runs[-1].copy())
        runs *= seen
        if (reached := runs == self.patience).any():
            values = rows[reached.argmax(axis=0), np.arange(len(self.last))]
            state.held = np.where(reached.any(axis=0), values, self.held)
        overdue = int(min(_HALF_LIVES * half_life, _LONGEST_FREEZE))
        late = (runs == np.maximum(self.patience, overdue)).any(axis=0)
        return state, late if late.any() else None

    def _blanked(self, rows: Array) -> Array:
        held = np.tile(self.held, rows.shape[1] // len(self.held))
        return np.where(rows == held, np.nan, rows)

    def mended(
        self, rows: Array, recent: Array, seed: int
    ) -> tuple[StuckSensors, Array]:
        """Draw the stuck cells of stacked rows as ``recent`` rows would have them."""
        if np.isnan(self.held).all():
            return self, rows
        blanked = self._blanked(rows)
        filler = self.filler
        if filler is None:
            width = rows.shape[1]
            nothing = Moments.empty(
                width, max_rank=automatic_rank(width, _N_DIRECTIONS)
            )
            table = LocalRows(self._blanked(recent), WITH_GAPS)
            filler = filler_of(updated_with_gaps(nothing, table, None, 1.0))
        replaced = np.isnan(blanked) & ~np.isnan(rows)
        rows = np.where(replaced & filler.known, filler.draw(blanked, seed), rows)
        seen = replaced.reshape(-1, len(self.held)).any(axis=0)
        lasting = seen | (self.last == self.held)
        held = np.where(lasting, self.held, np.nan)
        return replace(self, held=held, filler=filler if lasting.any() else None), rows
