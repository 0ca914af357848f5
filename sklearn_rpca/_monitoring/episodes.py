"""From alarms on single rows to events, each with a start, an end and a cause."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.records import record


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

    They are an episode once it ``is_open``.
    """

    position: int = 0
    latest: Episode | None = None
    is_open: bool = False

    def advanced(
        self,
        ratios: Array,
        blame_of: Callable[[slice], Array],
        labels: Any,
        delays: tuple[int, int],
    ) -> tuple[Tracker, list[Episode]]:
        """Take in rows, given by their statistics over the limits.

        ``blame_of`` sums the blame of a run of them. ``labels`` are their names, or
        None. Also returns the episodes that have closed.
        """
        first = self.position
        stop = self.position + len(ratios)
        if self.latest is None and ratios.max() <= 1:
            return Tracker(stop), []
        alarms = np.flatnonzero(ratios.max(axis=1) > 1)
        on_delay, off_delay = delays
        closed = []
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
                float(ratios[span].max()),
                np.maximum(ratios[span] - 1, 0).sum(axis=0),
                blame_of(span),
            )
            latest = run if latest is None else latest.joined(run)
            is_open = is_open or bool(latest.n_alarms >= on_delay)
        wait_until(stop)
        return Tracker(stop, latest, is_open), closed


def summed(blame: Array) -> Array:
    """Sum the blame of some rows, leaving NaN for a sensor that none of them has."""
    return np.where(np.isnan(blame).all(axis=0), np.nan, np.nansum(blame, axis=0))


def ranked(blame: Array) -> Array:
    """Return the positions of the sensors that have a blame, the largest first."""
    return np.argsort(-blame, kind="stable")[: np.count_nonzero(~np.isnan(blame))]
