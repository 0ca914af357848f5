"""The gate of a live monitor: rows wait, and those near an alarm are not learnt."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record

# Chance seldom makes this share of rows alarm, and a mild fault nearly always does.
MOST_ALARMS = 0.25


def is_quiet(alarms: Array, delay: int) -> Array:
    """Mark the rows with few alarms on either side, but for ``delay`` at each end."""
    totals = np.cumsum(np.append(0, alarms))
    runs = totals[delay:] - totals[: len(totals) - delay]
    busiest = np.maximum(runs[: -delay - 1], runs[delay + 1 :])
    return busiest < MOST_ALARMS * max(delay, 1)


@record
class DelayBuffer:
    """Judged rows with their alarms, and ``recent`` earlier rows.

    Rows leave in groups, at fixed positions in the stream, so that one decomposition
    serves several rows and chunking does not matter. ``alarms`` starts ``delay`` rows
    before ``rows``. The first ``n_barred`` waiting rows must not be learnt.
    ``recent_alarms`` goes with the last of the recent rows: those that came after the
    history.
    """

    delay: int
    n_recent: int
    recent: Array
    rows: Array
    alarms: Array
    n_barred: int = 0
    recent_alarms: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))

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
