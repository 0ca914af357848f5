"""The delayed gate: judged rows wait to see what follows before they are learnt."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record

# Chance seldom makes this share of rows alarm, and a mild fault nearly always does.
MOST_ALARMS = 0.25


@record("delay_buffer")
@dataclass(slots=True)
class DelayBuffer:
    """Judged rows with their statistics and alarms, and ``recent`` earlier rows.

    Rows leave in groups, at fixed positions in the stream, so that one decomposition
    serves several rows and chunking does not matter. ``alarms`` starts ``delay`` rows
    before ``rows``. ``n_refused`` counts the rows let out since one passed.
    The first ``n_barred`` waiting rows must not be learnt. ``recent_alarms`` goes with
    the last of the recent rows: those that came after the history.
    """

    delay: int
    n_recent: int
    recent: Array
    rows: Array
    statistics: Array
    alarms: Array
    n_refused: int = 0
    n_barred: int = 0
    recent_alarms: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))

    @classmethod
    def empty(cls, delay: int, n_recent: int, n_features: int) -> DelayBuffer:
        """Return a buffer without rows."""
        rows = np.empty((0, n_features))
        return cls(
            delay, n_recent, rows, rows, np.empty((0, 2)), np.zeros(delay, dtype=bool)
        )

    @property
    def space(self) -> int:
        """The number of rows that may enter before a group must leave."""
        return self.delay + max(self.delay, 1) - len(self.rows)

    def entered(
        self, rows: Array, statistics: Array, alarms: Array, learn: bool
    ) -> DelayBuffer:
        """Return the buffer with more rows in it."""
        return replace(
            self,
            rows=np.concatenate([self.rows, rows]),
            statistics=np.concatenate([self.statistics, statistics]),
            alarms=np.concatenate([self.alarms, alarms]),
            n_barred=self.n_barred if learn else len(self.rows) + len(rows),
        )

    def remembering(self, rows: Array, alarms: Array | None = None) -> DelayBuffer:
        """Return the buffer with more recent rows; a history's have no alarms."""
        keep = max(self.n_recent - len(rows), 0)
        flags = self.recent_alarms
        earlier = self.recent[max(len(self.recent) - keep, 0) :]
        if alarms is not None:
            flags = np.concatenate([flags, alarms[-self.n_recent :]])[-self.n_recent :]
        recent = np.concatenate([earlier, rows[-self.n_recent :]])
        return replace(self, recent=recent, recent_alarms=flags)

    def latest(self) -> tuple[Array, Array]:
        """Return all rows at hand, and the alarms of those since the history."""
        alarms = np.concatenate([self.recent_alarms, self.alarms[self.delay :]])
        return np.concatenate([self.recent, self.rows]), alarms

    def released(self) -> tuple[DelayBuffer, Array, Array]:
        """Let out the first rows, which have waited long enough.

        Returns the buffer, the places of the rows to learn, and those of all rows in
        quiet periods. These include lone alarms, or limits would keep shrinking.
        """
        count = len(self.rows) - self.delay
        totals = np.concatenate([[0], np.cumsum(self.alarms)])
        # Alarms in each run of `delay` rows: those before a row, and those after it.
        runs = totals[self.delay :] - totals[: len(totals) - self.delay]
        busiest = np.maximum(runs[:count], runs[self.delay + 1 :])
        quiet = busiest < MOST_ALARMS * max(self.delay, 1)
        own = self.alarms[self.delay :][:count]
        passed = np.flatnonzero(quiet & ~own)
        buffer = replace(
            self.remembering(self.rows[:count], own),
            rows=self.rows[count:],
            statistics=self.statistics[count:],
            alarms=self.alarms[count:],
            n_refused=int(
                count - 1 - passed[-1] if len(passed) else self.n_refused + count
            ),
            n_barred=max(self.n_barred - count, 0),
        )
        quiet[: self.n_barred] = False
        return buffer, passed[passed >= self.n_barred], np.flatnonzero(quiet)
