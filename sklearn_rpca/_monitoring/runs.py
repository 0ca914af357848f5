"""A table judged as a run of its own, under the monitor as it stands."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._numerics.arrays import Array, reciprocal
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .dynamics import MOST_LIMITS, lagged, smoothed
from .episodes import Episode, Tracker
from .normals import ratios
from .state import MonitorState
from .steps import reported


def _stacked(state: MonitorState, rows: Rows) -> Rows:
    lags = state.rules.lags
    if rows.shape[0] <= lags:
        raise ValueError(
            f"With lags={lags} the first {lags} rows of X have no past, and X has only "
            f"{rows.shape[0]}. To judge the next rows of a stream, call "
            "partial_fit_predict(X, learn=False)."
        )
    return lagged(rows, lags)


def _padded(state: MonitorState, rows: Rows, values: Array) -> Array:
    first = np.full((state.rules.lags, *values.shape[1:]), np.nan)
    return np.concatenate([first, values], dtype="f" if rows.dtype.char == "f" else "d")


def _is_row_by_row(state: MonitorState) -> bool:
    return not state.rules.lags and state.rules.smoothing == 1


def statistics(
    state: MonitorState, rows: Rows, finish: Callable[[Array], Array] = np.asarray
) -> Any:
    """Return ``finish`` of the two columns T² and Q."""
    normals = state.normals
    if _is_row_by_row(state):
        return rows.output(lambda block: finish(normals.statistics(block)))
    values = _stacked(state, rows).collect(normals.statistics)
    return finish(_padded(state, rows, reported(state, values, state.limits.means)))


def contributions(state: MonitorState, rows: Rows) -> Any:
    """Return each variable's part of T² and Q, in shape (rows, 2, features)."""
    # A kernel refuses here, before a lazy table would put that off.
    state.chain.adapter.subspace()
    if _is_row_by_row(state):
        return rows.output(state.normals.contributions)
    stacked = _stacked(state, rows)
    parts = stacked.collect(state.normals.contributions)
    if state.rules.smoothing < 1:
        seen = stacked.collect(lambda block: ~np.isnan(block[:, -rows.n_columns :]))
        totals = parts.sum(axis=2)
        caps = np.minimum(totals, MOST_LIMITS * np.array(state.in_force))
        parts *= (caps * reciprocal(totals))[:, :, None]
        parts = smoothed(parts, state.rules.smoothing, 0.0) * seen[:, None]
        # The average's starting level, and a missing cell's part, go to the others.
        shown = reported(state, totals, state.limits.means)
        parts *= (shown * reciprocal(parts.sum(axis=2)))[:, :, None]
    return _padded(state, rows, parts)


def imputed(state: MonitorState, rows: Rows) -> Any:
    """Return the rows with their gaps filled."""
    normals = state.normals
    lags = state.rules.lags
    if not lags:
        return rows.output(normals.imputed)
    unknown = np.full((lags, rows.n_columns), np.nan)
    table = LocalRows(np.concatenate([unknown, rows.whole()]), WITH_GAPS)
    return _padded(state, rows, lagged(table, lags).collect(normals.imputed))[lags:]


def episodes(
    state: MonitorState, rows: Rows, labels: Any, delays: tuple[int, int]
) -> tuple[list[Episode], Episode | None]:
    """Return the episodes that have closed, and the one that is still open."""
    normals = state.normals
    closed = []

    def step(
        run: tuple[Tracker, Array], block: Array, weights: Array
    ) -> tuple[Tracker, Array]:
        tracker, levels = run
        shown = reported(state, normals.statistics(block), levels)
        tracker, ended = tracker.advanced(
            ratios(shown, state.in_force),
            partial(normals.blame, block),
            None if labels is None else labels[tracker.position :],
            delays,
        )
        closed.extend(ended)
        return tracker, shown[-1]

    first = Tracker(state.rules.lags), state.limits.means
    tracker, _ = _stacked(state, rows).fold(step, first, None)
    return closed, tracker.latest if tracker.is_open else None
