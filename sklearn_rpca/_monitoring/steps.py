"""The steps from one state of a monitor to the next."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._base.notices import quietly
from .._base.transformer import StreamTransformer
from .._linear.moments import Moments
from .._numerics.arrays import Array, affordable_rows
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._numerics.weights import decay_per_row
from .adapters import TRUSTED
from .calibration import calibrate
from .chain import Chain
from .delay_buffer import DelayBuffer
from .dynamics import MOST_LIMITS, LagRegression, smoothed, stacked, without_empty
from .episodes import summed
from .limits import Limits
from .rules import Rules
from .state import MonitorState
from .stuck import StuckSensors

# The least and most rows that are remembered, and that a young monitor is redone from.
_RECENT_ROWS = 100, 500
# Limits need more rows than a model does, so they forget no faster than this.
_LEAST_LIMIT_HALF_LIFE = 1000
# A young monitor is redone, and a slow model refitted, after this share more rows.
_GROWTH = 0.25


def started(
    rules: Rules, model: StreamTransformer[Any], n_features: int, delay: int
) -> MonitorState:
    """Return the state of a monitor that has seen no rows."""
    width = (rules.lags + 1) * n_features
    chain = Chain(model, np.zeros(n_features), np.ones(n_features))
    if rules.lags:
        chain.regression = LagRegression(Moments.empty(width), n_features)
    buffer = DelayBuffer.empty(delay, affordable_rows(width, *_RECENT_ROWS), width)
    return MonitorState(
        rules,
        chain,
        Limits.unset(rules.alpha),
        (np.inf, np.inf),
        buffer,
        past=np.empty((0, n_features)),
        levels=np.zeros(2),
        pending=buffer.rows,
        first_rows=buffer.rows,
    )


def _calibrated(state: MonitorState, rows: Rows) -> MonitorState:
    found = calibrate(state.chain.model, state.rules, rows)
    sensors = StuckSensors.of(found.excerpt[:, -len(found.chain.center) :])
    if state.sensors is not None:
        sensors = replace(state.sensors, patience=sensors.patience)
    return replace(
        state,
        chain=found.chain,
        limits=found.limits,
        in_force=found.limits.in_force(found.chain),
        levels=found.limits.means,
        pending=state.pending[:0],
        n_calibrated=rows.shape[0],
        sensors=sensors,
    )


def fitted(state: MonitorState, rows: Rows) -> MonitorState:
    """Learn a history of stacked rows, from the empty state."""
    n_rows, buffer, size = rows.shape[0], state.buffer, len(state.chain.center)
    state = _calibrated(state, rows)
    recent = rows.take(np.arange(max(n_rows - buffer.n_recent, 0), n_rows))
    return replace(
        state,
        buffer=buffer.remembering(recent),
        past=recent[-1, size:].reshape(-1, size),
        first_rows=recent if n_rows < buffer.n_recent else None,
    )


def _learnt(
    state: MonitorState, rows: Array, statistics: Array, gated: bool
) -> MonitorState:
    """Learn normal rows, and statistics that were taken before the model saw them."""
    rows = without_empty(rows, len(state.chain.center))
    if state.first_rows is not None:
        # A young model is redone as it grows: its scales and limits were guesses.
        first_rows = np.concatenate([state.first_rows, rows])
        grown = len(first_rows) >= state.buffer.n_recent
        state = replace(state, first_rows=None if grown else first_rows)
        due = grown or len(first_rows) >= (1 + _GROWTH) * state.n_calibrated
        if len(rows) and due:
            with quietly():
                return _calibrated(state, LocalRows(first_rows, WITH_GAPS))
    chain, half_life = state.chain, state.chain.adapter.half_life
    limits = state.limits.including(
        statistics, decay_per_row(max(half_life, _LEAST_LIMIT_HALF_LIFE))
    )
    rows = np.concatenate([state.pending, rows]) if len(state.pending) else rows
    weight = min(chain.model.n_samples_seen_, half_life / np.log(2))
    patient = gated and chain.adapter.is_robust
    if len(rows) >= max(patient * min(_GROWTH * weight, state.buffer.n_recent), 1):
        share = len(rows) / (weight + len(rows))
        limits = replace(limits, gated=limits.gated + share * (gated - limits.gated))
        chain, rows = chain.learnt(rows), rows[:0].copy()
    return replace(
        state, chain=chain, limits=limits, in_force=limits.in_force(chain), pending=rows
    )


def _for_limits(chain: Chain, rows: Array, statistics: Array, seed: int) -> Array:
    """Return the statistics as they would have been without gaps and bad cells."""
    if len(rows) and chain.adapter.replaces_cells(rows):
        return chain.measure(chain.drawn(rows, seed))
    return statistics


def _with_past(state: MonitorState, block: Array) -> tuple[MonitorState, Array]:
    """Stack raw rows; the first few of a stream have no past, and are left out."""
    if not (lags := state.rules.lags):
        return state, block
    joined = np.concatenate([state.past, block])
    return replace(state, past=joined[-lags:].copy()), stacked(joined, lags)


def reported(state: MonitorState, statistics: Array, levels: Array) -> Array:
    """Return the statistics as they are compared with the limits."""
    if state.rules.smoothing == 1:
        return statistics
    capped = np.minimum(statistics, MOST_LIMITS * np.array(state.in_force))
    return smoothed(capped, state.rules.smoothing, levels)


def taught(state: MonitorState, block: Array) -> MonitorState:
    """Learn raw rows that are known to be normal."""
    state, rows = _with_past(state, block)
    if not len(rows):
        return state
    chain = state.chain
    statistics = chain.statistics(rows)
    shown = reported(state, statistics, state.levels)
    buffer = state.buffer.remembering(rows, alarms_of(shown, state.in_force))
    statistics = _for_limits(
        chain, rows, statistics, chain.model.n_samples_seen_ % 2**32
    )
    statistics = statistics[chain.adapter.memberships(chain.prepared(rows)) >= TRUSTED]
    state = replace(state, buffer=buffer, levels=shown[-1].copy())
    return _learnt(state, rows, statistics, gated=False)


def _released(state: MonitorState) -> MonitorState:
    """Let a group of rows out of the full buffer, and learn those that were normal."""
    rows, statistics, sensors = (
        state.buffer.rows,
        state.buffer.statistics,
        state.sensors,
    )
    buffer, accepted, quiet = state.buffer.released()
    chain, seed = state.chain, state.tracker.position % 2**32
    if sensors is not None:
        sensors, mended = sensors.mended(rows, state.buffer.recent, seed)
        if mended is not rows:
            rows, statistics = mended, chain.statistics(mended)
    state = replace(state, buffer=buffer, sensors=sensors)
    if not len(quiet):
        return state
    statistics = _for_limits(chain, rows[quiet], statistics[quiet], seed)
    return _learnt(state, rows[accepted], statistics, gated=True)


def judged(
    state: MonitorState,
    block: Array,
    learn: bool,
    labels: Any,
    delays: tuple[int, int],
    warn_of_stuck: Callable[[Array], None],
) -> tuple[MonitorState, Array]:
    """Judge raw rows in turn; also return each one's T², Q and the limits it met."""
    state, rows = _with_past(state, block)
    results, start, size = (
        np.empty((len(block), 4)),
        len(block) - len(rows),
        block.shape[1],
    )
    if start:
        results[:start] = np.nan, np.nan, *state.in_force
        state = replace(
            state,
            tracker=replace(state.tracker, position=state.tracker.position + start),
        )
    while len(rows):
        some, rows = rows[: state.buffer.space], rows[state.buffer.space :]
        span, chain = slice(start, start + len(some)), state.chain
        statistics = chain.statistics(some)
        shown = reported(state, statistics, state.levels)
        results[span, :2], results[span, 2:] = shown, state.in_force
        tracker, _ = state.tracker.advanced(
            ratios(shown, state.in_force),
            partial(blame, chain, some),
            None if labels is None else labels[span],
            delays,
        )
        sensors = state.sensors or StuckSensors.of(state.buffer.recent[:, -size:])
        sensors, stuck = sensors.watched(some[:, -size:], chain.adapter.half_life)
        if stuck is not None:
            warn_of_stuck(stuck)
        alarms = alarms_of(shown, state.in_force)
        state = replace(
            state,
            buffer=state.buffer.entered(some, statistics, alarms, learn),
            levels=shown[-1].copy(),
            sensors=sensors,
            tracker=tracker,
        )
        if not state.buffer.space:
            state = _released(state)
        start = span.stop
    return state, results


def alarms_of(statistics: Array, limits: tuple[float, float]) -> Array:
    """Mark the rows that are over either limit."""
    return (statistics[:, 0] > limits[0]) | (statistics[:, 1] > limits[1])


def ratios(statistics: Array, limits: tuple[float, float]) -> Array:
    """Return each statistic over its limit."""
    with np.errstate(over="ignore"):
        return np.asarray(statistics / limits)


def blame(chain: Chain, rows: Array, run: slice) -> Array:
    """Sum the blame of a run of stacked rows."""
    return summed(chain.reconstructions(rows[run]))
