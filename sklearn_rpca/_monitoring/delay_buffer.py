"""The delayed gate: judged rows wait to see what follows before they are learnt."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record

# Chance seldom makes this share of rows alarm, and a mild fault nearly always does.
_MOST_ALARMS = 0.25


@record("delay_buffer")
@dataclass(slots=True)
class DelayBuffer:
    """Judged rows with their statistics and alarms, and ``recent`` earlier rows.

    Rows leave in groups, at fixed positions in the stream, so that one decomposition
    serves several rows and chunking does not matter. ``alarms`` starts ``delay`` rows
    before ``rows``. ``n_refused`` counts the rows let out since one was accepted.
    """

    delay: int
    n_recent: int
    recent: Array
    rows: Array
    statistics: Array
    alarms: Array
    n_refused: int = 0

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

    def entered(self, rows: Array, statistics: Array, alarms: Array) -> DelayBuffer:
        """Return the buffer with more rows in it."""
        return replace(
            self,
            rows=np.concatenate([self.rows, rows]),
            statistics=np.concatenate([self.statistics, statistics]),
            alarms=np.concatenate([self.alarms, alarms]),
        )

    def remembering(self, rows: Array) -> DelayBuffer:
        """Return the buffer with more recent rows."""
        keep = max(self.n_recent - len(rows), 0)
        earlier = self.recent[max(len(self.recent) - keep, 0) :]
        return replace(self, recent=np.concatenate([earlier, rows[-self.n_recent :]]))

    def released(self) -> tuple[DelayBuffer, Array, Array]:
        """Let out the rows that have waited long enough.

        Returns the buffer, the rows to learn, and the statistics of all rows in quiet
        periods. These include lone alarms, without which limits would keep shrinking.
        """
        count = len(self.rows) - self.delay
        totals = np.concatenate([[0], np.cumsum(self.alarms)])
        # Alarms in each run of `delay` rows: those before a row, and those after it.
        runs = totals[self.delay :] - totals[: len(totals) - self.delay]
        busiest = np.maximum(runs[:count], runs[self.delay + 1 :])
        quiet = busiest < _MOST_ALARMS * max(self.delay, 1)
        accepted = np.flatnonzero(quiet & ~self.alarms[self.delay :][:count])
        buffer = replace(
            self.remembering(self.rows[:count]),
            rows=self.rows[count:],
            statistics=self.statistics[count:],
            alarms=self.alarms[count:],
            n_refused=int(
                count - 1 - accepted[-1] if len(accepted) else self.n_refused + count
            ),
        )
        return buffer, self.rows[accepted], self.statistics[:count][quiet]
