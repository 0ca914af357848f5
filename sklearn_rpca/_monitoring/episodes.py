"""Which of several normals a row meets, and how its alarms make up episodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record
from .._statistics.limits import LimitPair
from .chain import Chain
from .limits import MOST_LIMITS

# Each reference costs as much time for a row as the live model does.
MOST_REFERENCES = 16


@record("reference")
class Normal:
    """A chain with its limits of T² and Q."""

    chain: Chain
    limits: LimitPair


def ratios(statistics: Array, limits: LimitPair) -> Array:
    """Return each statistic over its limit."""
    with np.errstate(over="ignore"):
        return statistics / limits


def alarms_of(statistics: Array, limits: LimitPair | Array) -> Array:
    """Mark the rows that are over either limit."""
    return np.asarray((statistics > limits).any(axis=1))


@dataclass(slots=True)
class Normals:
    """Judges each stacked row under the normal whose limits it exceeds the least.

    A reference's statistics are rescaled from its own limits to the live ``limits``,
    so that one pair serves for every row.
    """

    chain: Chain
    limits: LimitPair
    references: tuple[Normal, ...]

    def _factors(self, normal: Normal) -> Array:
        finite = np.isfinite(self.limits)
        return np.divide(self.limits, normal.limits, out=np.ones(2), where=finite)

    def nearest(self, rows: Array, own: Array) -> tuple[Array, Array]:
        """Return each row's T² and Q, and the number of its normal: 0 is the live one.

        ``own`` are the live model's statistics.
        """
        others = [
            one.chain.statistics(rows) * self._factors(one) for one in self.references
        ]
        each = np.stack([own, *others])
        numbers = ratios(each, self.limits).max(axis=2).argmin(axis=0)
        return each[numbers, np.arange(len(rows))], numbers

    def statistics(self, rows: Array) -> Array:
        """Return two columns: T² and Q."""
        own = self.chain.statistics(rows)
        return self.nearest(rows, own)[0] if self.references else own

    def answers(self, method: Callable[[Chain, Array], Array], rows: Array) -> Array:
        """Apply a method of the chain to each row, under its nearest normal.

        Parts of T² and Q, which have shape (rows, 2, features), are rescaled.
        """
        result = method(self.chain, rows)
        if self.references:
            _, numbers = self.nearest(rows, self.chain.statistics(rows))
            for number in np.unique(numbers[numbers > 0]):
                normal = self.references[number - 1]
                factors = self._factors(normal)[:, None] if result.ndim == 3 else 1
                own = numbers == number
                result[own] = factors * method(normal.chain, rows[own])
        return result


@record("episode")
class Episode:
    """Alarms from the row named ``start`` to that named ``end``, at position ``last``.

    ``excess`` sums how far T² and Q were over their limits. ``blame`` sums what each
    sensor's reconstruction would have taken off them, and is NaN for one never seen.
    """

    start: Any
    end: Any
    last: int
    n_alarms: int
    peak: float
    excess: Array
    blame: Array

    def joined(self, later: Episode) -> Episode:
        """Return this episode, prolonged by later alarms."""
        return replace(
            later,
            start=self.start,
            n_alarms=self.n_alarms + later.n_alarms,
            peak=max(self.peak, later.peak),
            excess=self.excess + later.excess,
            blame=summed(np.stack([self.blame, later.blame])),
        )


@record("episode_tracker")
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
        normals: Normals,
        rows: Array,
        statistics: Array,
        shown: Array,
        names: Any,
        delays: tuple[int, int],
    ) -> Tracker:
        """Take in stacked rows, with their T² and Q as they are and as ``shown``."""
        on_delay, off_delay = delays
        excess = ratios(shown, normals.limits)
        stop = self.position + len(rows)
        if excess.max() <= 1:
            return self.moved(stop, off_delay)
        # An average hides how far a value lay beyond the cap.
        peaks = ratios(statistics, normals.limits)
        peaks = np.where(peaks > MOST_LIMITS, peaks, excess)
        alarms = np.concatenate([[False], excess.max(axis=1) > 1, [False]])
        tracker = self
        for begin, end in np.flatnonzero(np.diff(alarms)).reshape(-1, 2).tolist():
            tracker = tracker.moved(self.position + begin, off_delay)
            latest = tracker.latest
            if latest is None and end - begin < on_delay and end < len(rows):
                continue
            span = slice(begin, end)
            run = Episode(
                names[begin],
                names[end - 1],
                self.position + end - 1,
                end - begin,
                float(peaks[span].max()),
                np.maximum(excess[span] - 1, 0).sum(axis=0),
                summed(normals.answers(Chain.blame, rows[span])),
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
