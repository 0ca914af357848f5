"""What a live monitor must not learn: rows near an alarm, and stuck sensors."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import filler_of, followed_with_gaps
from .._linear.moments import Moments
from .._linear.scatter import automatic_rank
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows

# Chance seldom makes this share of rows alarm, and a mild fault nearly always does.
MOST_ALARMS = 0.25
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


def is_quiet(alarms: Array, delay: int) -> Array:
    """Mark the rows with few alarms on either side, but for ``delay`` at each end."""
    totals = np.cumsum(np.append(0, alarms))
    runs = totals[delay:] - totals[: len(totals) - delay]
    busiest = np.maximum(runs[: -delay - 1], runs[delay + 1 :])
    return busiest < MOST_ALARMS * max(delay, 1)


@record("delay_buffer")
class DelayBuffer:
    """Judged rows with their alarms, and ``recent`` earlier rows.

    Rows leave in groups, at fixed positions in the stream, so that one decomposition
    serves several rows and chunking does not matter. ``alarms`` starts ``delay`` rows
    before ``rows``. The first ``n_barred`` waiting rows must not be learnt.
    ``recent_alarms`` goes with the last of the recent rows: those that came after the
    history. ``statistics`` and ``n_refused`` are in older formats, and are not read.
    """

    delay: int
    n_recent: int
    recent: Array
    rows: Array
    alarms: Array
    n_barred: int = 0
    recent_alarms: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))
    statistics: Array | None = None
    n_refused: int = 0

    @property
    def space(self) -> int:
        """The number of rows that may enter before a group must leave."""
        return self.delay + max(self.delay, 1) - len(self.rows)

    def entered(self, rows: Array, alarms: Array, learn: bool) -> DelayBuffer:
        """Return the buffer with more rows in it."""
        return replace(
            self,
            rows=np.concatenate([self.rows, rows]),
            alarms=np.concatenate([self.alarms, alarms]),
            n_barred=self.n_barred if learn else len(self.rows) + len(rows),
        )

    def remembering(self, rows: Array, alarms: Array) -> DelayBuffer:
        """Return the buffer with more recent rows, and their alarms."""
        keep = slice(-self.n_recent, None)
        recent = np.concatenate([self.recent, rows[keep]])[keep]
        flags = np.append(self.recent_alarms, alarms[keep])[keep]
        return replace(self, recent=recent, recent_alarms=flags)

    def released(self) -> tuple[DelayBuffer, Array, Array]:
        """Let out the first rows, which have waited long enough.

        Returns the buffer, the places of the rows to learn, and those of all rows in
        quiet periods. These include lone alarms, or limits would keep shrinking.
        """
        count = len(self.rows) - self.delay
        quiet = is_quiet(self.alarms, self.delay)
        quiet[: self.n_barred] = False
        own = self.alarms[self.delay :][:count]
        buffer = replace(
            self.remembering(self.rows[:count], own),
            rows=self.rows[count:],
            alarms=self.alarms[count:],
            n_barred=max(self.n_barred - count, 0),
        )
        return buffer, np.flatnonzero(quiet & ~own), np.flatnonzero(quiet)


def _longest_run(sensor: Array) -> int:
    """Return a sensor's longest run, apart from freezes that are the exception."""
    readings = sensor[~np.isnan(sensor)]
    changes = np.diff(readings, prepend=np.nan, append=np.nan)
    lengths = np.diff(np.flatnonzero(changes))
    frozen = lengths >= _LEAST_RUN
    rare = lengths[frozen].sum() < _MOST_FROZEN * len(readings)
    return int(lengths[~(frozen & rare)].max(initial=0))


@record("stuck_sensors")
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
        longest = _TIMES_LONGEST * np.apply_along_axis(_longest_run, 0, history)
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
            filler = filler_of(followed_with_gaps(nothing, table, None, 1.0))
        replaced = np.isnan(blanked) & ~np.isnan(rows)
        rows = np.where(replaced & filler.known, filler.draw(blanked, seed), rows)
        seen = replaced.reshape(-1, len(self.held)).any(axis=0)
        lasting = seen | (self.last == self.held)
        held = np.where(lasting, self.held, np.nan)
        return replace(self, held=held, filler=filler if lasting.any() else None), rows
