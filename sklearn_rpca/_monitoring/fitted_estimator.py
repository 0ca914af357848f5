"""What a fitted monitor answers without learning."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils import Bunch

from .._base.estimator import StreamEstimator
from .._data.frames import (
    column_keys,
    labelled_like,
    row_labels,
)
from .._data.validation import Table, check_rows
from .._numerics.arrays import Array
from . import runs
from .episodes import Episode, ranked
from .normals import ratios

_STATISTICS = "t2", "q"


class FittedMonitor(OutlierMixin, StreamEstimator):
    """The methods and attributes of ``PCAMonitor`` that only read its state."""

    offset_: float

    def _record(self, episode: Episode, is_open: bool) -> Bunch:
        names = column_keys(self)
        return Bunch(
            start=episode.start,
            end=episode.end,
            peak=episode.peak,
            statistic=_STATISTICS[episode.statistic],
            blame=[names[place] for place in episode.culprits()],
            is_open=is_open,
        )

    def episodes(self, X: Table) -> list[Bunch]:
        """Gather the alarms on X into events, without learning.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows in order of time, taken as a run of their own.

        Returns
        -------
        episodes : list of Bunch
            ``start`` and ``end``, the first and last row that alarmed: index labels for
            a pandas frame, otherwise positions. ``peak``, the most that a statistic
            reached, in limits. ``statistic``, "t2" or "q", whichever was further over.
            ``blame``, the columns' names or positions, by how far the reconstruction of
            each would lower that statistic; empty for a kernel. ``is_open``, whether X
            ends before the episode has closed.
        """
        return self._episodes(X, row_labels(X))

    def _episodes(self, X: Table, labels: Any) -> list[Bunch]:
        state = self._fitted._state
        current = self._checked_parameters()
        delays = current.on_delay, current.off_delay
        closed, last = runs.episodes(state, check_rows(self, X), labels, delays)
        records = [self._record(episode, False) for episode in closed]
        return records if last is None else [*records, self._record(last, True)]

    def impute(self, X: Table) -> Any:
        """Fill each gap with its expected value, given its row and the ``lags`` before.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows. Their gaps are refused unless ``missing="impute"``.

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            A copy with the observed cells unchanged; a DataFrame if X is one.
        """
        filled = runs.imputed(self._fitted._state, check_rows(self, X))
        return labelled_like(X, filled)

    def statistics(self, X: Table) -> tuple[Any, Any]:
        """Return T² and Q for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        t2, q : ndarray of shape (n_samples,)
            The statistics, to compare with ``t2_limit_`` and ``q_limit_``. X is taken
            as a run of its own, so those of its first ``lags`` rows are NaN.
        """
        both = runs.statistics(self._fitted._state, check_rows(self, X))
        return both[:, 0], both[:, 1]

    def contributions(self, X: Table) -> tuple[Any, Any]:
        """Split T² and Q among the variables. Kernel models cannot do this.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        t2, q : ndarray of shape (n_samples, n_features)
            Non-negative parts whose rows sum to the statistics. DataFrames if X is one.
        """
        both = runs.contributions(self._fitted._state, check_rows(self, X))
        return labelled_like(X, both[:, 0]), labelled_like(X, both[:, 1])

    def score_samples(self, X: Table) -> Any:
        """Return minus the larger of T² and Q, each over its limit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Lower is more abnormal; below -1 is an alarm. The first ``lags`` rows get 0.
        """
        state = self._fitted._state

        def score(both: Array) -> Array:
            worst = ratios(both, state.in_force).max(axis=1)
            return -np.fmax(worst, 0).astype(both.dtype)

        return runs.statistics(state, check_rows(self, X), score)

    def decision_function(self, X: Table) -> Any:
        """Return each row's margin to the nearer limit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            ``score_samples(X) - offset_``: negative for an alarm.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Table) -> Any:
        """Judge rows without learning from them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an alarm, otherwise 1.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def estimator_(self) -> Any:
        """The fitted model."""
        return self._fitted._state.chain.model

    @property
    def center_(self) -> NDArray[np.float64]:
        """What is subtracted from each column."""
        return self._fitted._state.chain.center.copy()

    @property
    def scale_(self) -> NDArray[np.float64]:
        """What each column is then divided by."""
        return self._fitted._state.chain.scale.copy()

    @property
    def t2_limit_(self) -> float:
        """The limit of T². One that is set by hand holds until rows are learnt."""
        return self._fitted._state.in_force[0]

    @t2_limit_.setter
    def t2_limit_(self, limit: float) -> None:
        self._state = replace(self._fitted._state, in_force=(limit, self.q_limit_))

    @property
    def q_limit_(self) -> float:
        """The limit of Q. One that is set by hand holds until rows are learnt."""
        return self._fitted._state.in_force[1]

    @q_limit_.setter
    def q_limit_(self, limit: float) -> None:
        self._state = replace(self._fitted._state, in_force=(self.t2_limit_, limit))

    @property
    def calibration_(self) -> list[Bunch]:
        """What each held-out block of the history says about the limits."""
        blocks = self._fitted._state.blocks
        names = column_keys(self)
        medians = np.median([block.limits for block in blocks] or [np.ones(2)], axis=0)
        floors = np.maximum(medians, self._state.chain.adapter.rounding_floor())
        return [
            Bunch(
                start=block.start,
                end=block.end,
                t2_limit=float(block.limits[0]),
                q_limit=float(block.limits[1]),
                blame=[
                    names[at]
                    for at in ranked(block.blame[(block.limits / floors).argmax()])
                ],
            )
            for block in blocks
        ]

    @property
    def n_references_(self) -> int:
        """The number of frozen normals beside the live model."""
        return len(self._fitted._state.references)

    @property
    def stuck_(self) -> list[Any]:
        """The names or positions of the sensors that repeat one value now."""
        sensors = self._fitted._state.sensors
        names = column_keys(self)
        return [names[at] for at in np.flatnonzero(sensors.stuck)] if sensors else []

    @property
    def episode_(self) -> Bunch | None:
        """The live stream's open episode, or None."""
        tracker = self._fitted._state.tracker
        return (
            self._record(tracker.latest, True)
            if tracker.latest and tracker.is_open
            else None
        )
