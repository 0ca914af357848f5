"""Which of several normals a row meets, and how its alarms make up episodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record
from .chain import Chain
from .limits import MOST_LIMITS

# Each reference costs as much time for a row as the live model does.
MOST_REFERENCES = 16


@record("reference")
@dataclass(slots=True)
class Normal:
    """A chain with its limits of T² and Q."""

    chain: Chain
    limits: tuple[float, float]


def ratios(statistics: Array, limits: tuple[float, float]) -> Array:
    """Return each statistic over its limit."""
    with np.errstate(over="ignore"):
        return np.asarray(statistics / limits)


def alarms_of(statistics: Array, limits: tuple[float, float] | Array) -> Array:
    """Mark the rows that are over either limit."""
    return (statistics[:, 0] > limits[0]) | (statistics[:, 1] > limits[1])


@dataclass(slots=True)
class Normals:
    """Judges each stacked row under the normal whose limits it exceeds the least.

    A reference's statistics are rescaled from its own limits to the ``live`` ones, so
    that one pair of limits serves for every row.
    """

    live: Normal
    references: tuple[Normal, ...]

    def _factors(self, normal: Normal) -> Array:
        ours, theirs = np.array([self.live.limits, normal.limits])
        return np.divide(ours, theirs, out=np.ones(2), where=np.isfinite(ours))

    def nearest(self, rows: Array, own: Array | None = None) -> tuple[Array, Array]:
        """Return each row's T² and Q, and the number of its normal: 0 is the live one.

        ``own`` are the live model's statistics, if they are at hand.
        """
        best = self.live.chain.statistics(rows) if own is None else own
        numbers = np.zeros(len(rows), int)
        limits = self.live.limits
        for number, normal in enumerate(self.references, 1):
            other = normal.chain.statistics(rows) * self._factors(normal)
            nearer = ratios(other, limits).max(axis=1) < ratios(best, limits).max(
                axis=1
            )
            best = np.where(nearer[:, None], other, best)
            numbers[nearer] = number
        return best, numbers

    def statistics(self, rows: Array) -> Array:
        """Return two columns: T² and Q."""
        return self.nearest(rows)[0]

    def _each(self, rows: Array, answer: Callable[[Normal, Array], Array]) -> Array:
        result = answer(self.live, rows)
        if self.references:
            numbers = self.nearest(rows)[1]
            for number in np.unique(numbers[numbers > 0]):
                own = numbers == number
                result[own] = answer(self.references[number - 1], rows[own])
        return result

    def contributions(self, rows: Array) -> Array:
        """Return each variable's part of T² and Q, in shape (rows, 2, features)."""

        def answer(normal: Normal, rows: Array) -> Array:
            return normal.chain.contributions(rows) * self._factors(normal)[:, None]

        return self._each(rows, answer)

    def imputed(self, rows: Array) -> Array:
        """Return the newest part of the rows, with its gaps filled."""
        return self._each(rows, lambda normal, rows: normal.chain.imputed(rows))

    def blame(self, rows: Array, run: slice) -> Array:
        """Sum the blame of a run of the rows."""

        def answer(normal: Normal, rows: Array) -> Array:
            return normal.chain.blame(rows) * self._factors(normal)[:, None]

        return summed(self._each(rows[run], answer))


@record("episode")
@dataclass(slots=True)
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

    @property
    def statistic(self) -> int:
        """0 if T² was further over its limit, and 1 if Q was."""
        return int(self.excess.argmax())

    def culprits(self) -> Array:
        """Return the sensors' positions, most to blame first."""
        return ranked(self.blame[self.statistic])


@record("episode_tracker")
@dataclass(slots=True)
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

    def advanced(
        self,
        ratios: Array,
        unsmoothed: Array,
        blame_of: Callable[[slice], Array],
        labels: Any,
        delays: tuple[int, int],
    ) -> Tracker:
        """Take in rows, given by their statistics over the limits.

        Those have shape (rows, 2), as they are reported and ``unsmoothed``.
        ``blame_of`` sums the blame of a run of them. ``labels`` are their names, or
        None.
        """
        first = self.position
        stop = self.position + len(ratios)
        if self.latest is None and ratios.max() <= 1:
            return Tracker(stop, closed=self.closed)
        # An average hides how far a value lay beyond the cap.
        peaks = np.where(unsmoothed > MOST_LIMITS, unsmoothed, ratios)
        alarms = np.flatnonzero(ratios.max(axis=1) > 1)
        on_delay, off_delay = delays
        closed = list(self.closed)
        latest = self.latest
        is_open = self.is_open

        def wait_until(position: int) -> None:
            nonlocal latest, is_open
            if latest and position - latest.last > (off_delay if is_open else 1):
                closed.extend([latest] if is_open else [])
                latest = None
                is_open = False

        names = range(first, stop) if labels is None else labels
        runs = np.split(alarms, np.flatnonzero(np.diff(alarms) > 1) + 1)
        for begin, end in [(int(run[0]), int(run[-1])) for run in runs if len(run)]:
            wait_until(first + begin)
            span = slice(begin, end + 1)
            if (
                latest is None
                and span.stop - begin < on_delay
                and span.stop < len(ratios)
            ):
                continue
            run = Episode(
                names[begin],
                names[end],
                first + end,
                span.stop - begin,
                float(peaks[span].max()),
                np.maximum(ratios[span] - 1, 0).sum(axis=0),
                blame_of(span),
            )
            latest = run if latest is None else latest.joined(run)
            is_open = is_open or bool(latest.n_alarms >= on_delay)
        wait_until(stop)
        return Tracker(stop, latest, is_open, tuple(closed))


def summed(blame: Array) -> Array:
    """Sum the blame of some rows, leaving NaN for a sensor that none of them has."""
    return np.where(np.isnan(blame).all(axis=0), np.nan, np.nansum(blame, axis=0))


def ranked(blame: Array) -> Array:
    """Return the positions of the sensors that have a blame, the largest first."""
    return np.argsort(-blame, kind="stable")[: np.count_nonzero(~np.isnan(blame))]
