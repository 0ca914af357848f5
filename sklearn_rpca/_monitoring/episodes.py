"""How alarms make up episodes, and which sensors are to blame for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._numerics.arrays import TINY, Array
from .._numerics.records import record
from .limits import MOST_LIMITS
from .references import NearestModel, ratios

# A row at half of the peak counts a half to this power.
_SHARPNESS = 8


@record
class Episode:
    """Alarms from the row named ``start`` to that named ``end``, at position ``last``.

    ``excess`` sums how far T² and Q were over their limits. ``blame`` sums the
    logarithm of each sensor's blame, mostly from the rows near the ``peak``, and
    ``offsets`` are those of the highest row. Both are NaN for a sensor that was never
    seen.
    """

    start: Any
    end: Any
    last: int
    n_alarms: int
    peak: float
    excess: Array
    blame: Array
    offsets: Array
    # The most that one row with each sensor reached. A peak may be that of an average.
    heights: Array

    def joined(self, later: Episode) -> Episode:
        """Return this episode, prolonged by later alarms."""
        heights = np.stack([self.heights, later.heights])
        blame = np.stack([self.blame, later.blame])
        offsets = _highest(np.stack([self.offsets, later.offsets]), heights)
        return replace(
            later,
            start=self.start,
            n_alarms=self.n_alarms + later.n_alarms,
            peak=max(self.peak, later.peak),
            excess=self.excess + later.excess,
            blame=near_the_peak(blame, heights.max(axis=1)),
            offsets=offsets,
            heights=heights.max(axis=0),
        )


def near_the_peak(blame: Array, heights: Array) -> Array:
    """Sum the blame of some rows, of which only those near the highest count much.

    So a failure within a long episode is named, and the noise of one row decides
    nothing.
    """
    heights = np.clip(heights, TINY, 1 / TINY)
    return summed(blame * ((heights / heights.max()) ** _SHARPNESS)[:, None])


def _highest(offsets: Array, heights: Array) -> Array:
    """Return each sensor's offset in the highest row that has it."""
    return offsets[heights.argmax(axis=0), np.arange(offsets.shape[1])]


@record
class Tracker:
    """The ``position`` in a stream, and the ``latest`` alarms if they may go on.

    They are an episode once it ``is_open``. ``closed`` are the episodes before.
    """

    position: int = 0
    latest: Episode | None = None
    is_open: bool = False
    closed: tuple[Episode, ...] = ()

    @property
    def episodes(self) -> tuple[Episode, ...]:
        """The closed episodes, and the open one."""
        return (
            (*self.closed, self.latest) if self.latest and self.is_open else self.closed
        )

    def moved(self, position: int, off_delay: int) -> Tracker:
        """Return the tracker after quiet rows up to ``position``."""
        patience = off_delay if self.is_open else 1
        if self.latest and position - self.latest.last <= patience:
            return replace(self, position=position)
        return Tracker(position, closed=self.episodes)

    def advanced(
        self,
        nearest_model: NearestModel,
        rows: Array,
        statistics: Array,
        shown: Array,
        names: Any,
        delays: tuple[int, int],
    ) -> Tracker:
        """Take in stacked rows, with their T² and Q as they are and as ``shown``."""
        on_delay, off_delay = delays
        excess = ratios(shown, nearest_model.limits)
        stop = self.position + len(rows)
        if excess.max() <= 1:
            return self.moved(stop, off_delay)
        # An average hides how far a value lay beyond the cap.
        peaks = ratios(statistics, nearest_model.limits)
        heights = peaks.max(axis=1)
        peaks = np.where(peaks > MOST_LIMITS, peaks, excess)
        alarms = np.concatenate([[False], excess.max(axis=1) > 1, [False]])
        tracker = self
        for begin, end in np.flatnonzero(np.diff(alarms)).reshape(-1, 2).tolist():
            tracker = tracker.moved(self.position + begin, off_delay)
            latest = tracker.latest
            if latest is None and end - begin < on_delay and end < len(rows):
                continue
            span = slice(begin, end)
            blame, offsets = np.hsplit(nearest_model.blame(rows[span]), 2)
            seen = np.where(np.isnan(offsets), 0, heights[span, None])
            run = Episode(
                names[begin],
                names[end - 1],
                self.position + end - 1,
                end - begin,
                float(peaks[span].max()),
                np.maximum(excess[span] - 1, 0).sum(axis=0),
                near_the_peak(np.log(blame), heights[span]),
                _highest(offsets, seen),
                seen.max(axis=0),
            )
            tracker.latest = run if latest is None else latest.joined(run)
            tracker.is_open |= bool(tracker.latest.n_alarms >= on_delay)
        return tracker.moved(stop, off_delay)


def summed(blame: Array) -> Array:
    """Sum the blame of some rows, leaving NaN for a sensor that none of them has."""
    return np.where(np.isnan(blame).all(axis=0), np.nan, np.nansum(blame, axis=0))


def ranked(blame: Array, names: Sequence[Any]) -> list[Any]:
    """Name the sensors that have a blame, the largest first."""
    order = np.argsort(-blame, kind="stable")
    return [names[at] for at in order if not np.isnan(blame[at])]
