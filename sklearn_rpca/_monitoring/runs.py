"""What is read from a monitor for a table that is a run of its own."""

from functools import partial
from typing import Any

import numpy as np

from .._base.training import given
from .._numerics.arrays import Array, RowMap, reciprocal
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .episodes import Tracker, near_the_peak
from .lags import lagged
from .limits import MOST_LIMITS, smoothed
from .process_model import ProcessModel
from .references import ratios
from .steps import MonitorState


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


def statistics(state: MonitorState, rows: Rows, finish: RowMap = np.asarray) -> Any:
    """Return ``finish`` of the two columns T² and Q."""
    nearest_model = state.nearest_model
    if _is_row_by_row(state):
        return rows.output(lambda block: finish(nearest_model.statistics(block)))
    values = _stacked(state, rows).collect(nearest_model.statistics)
    return finish(_padded(state, rows, state.reported(values, state.limits.means)))


def _check_is_linear(state: MonitorState) -> None:
    if not state.process.is_linear:
        raise ValueError(
            "A kernel model's T² and Q are not sums over variables, so there are "
            "no contributions. Use a linear estimator to find what is to blame."
        )


def contributions(state: MonitorState, rows: Rows) -> Any:
    """Return each variable's part of T² and Q, in shape (rows, 2, features)."""
    # A kernel raises here, before a lazy table would put that off.
    _check_is_linear(state)
    split = partial(state.nearest_model.answers, ProcessModel.contributions)
    if _is_row_by_row(state):
        return rows.output(split)
    stacked = _stacked(state, rows)
    parts = stacked.collect(split)
    if state.rules.smoothing < 1:
        seen = stacked.collect(lambda block: ~np.isnan(block[:, -rows.n_columns :]))
        totals = parts.sum(axis=2)
        caps = np.minimum(totals, MOST_LIMITS * np.array(state.in_force))
        parts *= (caps * reciprocal(totals))[:, :, None]
        parts = smoothed(parts, state.rules.smoothing, 0.0) * seen[:, None]
        # The average's starting level, and a missing cell's part, go to the others.
        shown = state.reported(totals, state.limits.means)
        parts *= (shown * reciprocal(parts.sum(axis=2)))[:, :, None]
    return _padded(state, rows, parts)


def blame(state: MonitorState, rows: Rows) -> Array:
    """Return each sensor's blame near the peak of a run, as an episode's is found."""
    _check_is_linear(state)
    nearest_model = state.nearest_model
    stacked = _stacked(state, rows)
    heights = ratios(stacked.collect(nearest_model.statistics), state.in_force).max(
        axis=1
    )
    each = stacked.collect(nearest_model.blame)[:, : rows.n_columns]
    total = near_the_peak(np.ones((len(each), 1)), heights)
    return np.exp(near_the_peak(np.log(each), heights) / total)


def imputed(state: MonitorState, rows: Rows) -> Any:
    """Return the rows with their gaps filled."""
    fill = partial(state.nearest_model.answers, ProcessModel.imputed)
    lags = state.rules.lags
    if not lags:
        return rows.output(fill)
    unknown = np.full((lags, rows.n_columns), np.nan)
    table = LocalRows(np.concatenate([unknown, rows.whole()]), WITH_GAPS)
    return _padded(state, rows, lagged(table, lags).collect(fill))[lags:]


def episodes(
    state: MonitorState, rows: Rows, labels: Any, delays: tuple[int, int]
) -> Tracker:
    """Follow the alarms of a whole run."""
    names = range(rows.shape[0]) if labels is None else labels
    nearest_model = state.nearest_model

    def step(
        run: tuple[Tracker, Array], block: Array, _: Array
    ) -> tuple[Tracker, Array]:
        tracker, levels = run
        statistics = nearest_model.statistics(block)
        shown = state.reported(statistics, levels)
        tracker = tracker.advanced(
            nearest_model, block, statistics, shown, names[tracker.position :], delays
        )
        return tracker, shown[-1]

    first = Tracker(state.rules.lags), state.limits.means
    return _stacked(state, rows).fold(step, first, None)[0]


def scores(state: MonitorState, rows: Rows) -> Array:
    """Return the live model's scores, in shape (rows, components)."""
    process = state.process
    stacked = _stacked(state, rows)
    prepared = LocalRows(stacked.collect(process.prepared), WITH_GAPS)
    return _padded(state, rows, process.model.transform(given(process.model, prepared)))
