"""What is read from a monitor's state, which stays as it is.

A table is judged as a run of its own. The rows that the state remembers may stand for a
new operating point.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import bdtr

from .._base.inner import given
from .._numerics.arrays import Array, RowMap, reciprocal
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .chain import Chain
from .episodes import MOST_REFERENCES, Normal, Tracker, alarms_of
from .gate import MOST_ALARMS, is_quiet
from .limits import MOST_LIMITS, smoothed
from .regression import lagged
from .steps import MonitorState

# An alarm is over if this many last rows are so quiet with no more than this chance,
# where a row of it is taken to alarm with a chance of at most the third number.
_LAST_ROWS = 10
_UNLIKELY = 1e-3
_SUREST = 0.95
# A model needs this many rows for each component, and this many more.
_ROWS_PER_COMPONENT = 2
_SPARE_ROWS = 10
_WAY_OUT = "or pass the new rows as accept_new_normal(X=rows)."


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
    normals = state.normals
    if _is_row_by_row(state):
        return rows.output(lambda block: finish(normals.statistics(block)))
    values = _stacked(state, rows).collect(normals.statistics)
    return finish(_padded(state, rows, state.reported(values, state.limits.means)))


def contributions(state: MonitorState, rows: Rows) -> Any:
    """Return each variable's part of T² and Q, in shape (rows, 2, features)."""
    # A kernel refuses here, before a lazy table would put that off.
    if not state.chain.is_linear:
        raise ValueError(
            "A kernel model's T² and Q are not sums over variables, so there are "
            "no contributions. Use a linear estimator to find what is to blame."
        )
    split = partial(state.normals.answers, Chain.contributions)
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


def imputed(state: MonitorState, rows: Rows) -> Any:
    """Return the rows with their gaps filled."""
    fill = partial(state.normals.answers, Chain.imputed)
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
    normals = state.normals

    def step(
        run: tuple[Tracker, Array], block: Array, _: Array
    ) -> tuple[Tracker, Array]:
        tracker, levels = run
        statistics = normals.statistics(block)
        shown = state.reported(statistics, levels)
        tracker = tracker.advanced(
            normals, block, statistics, shown, names[tracker.position :], delays
        )
        return tracker, shown[-1]

    first = Tracker(state.rules.lags), state.limits.means
    return _stacked(state, rows).fold(step, first, None)[0]


def least_rows(state: MonitorState) -> int:
    """Return the fewest rows that make a new normal."""
    return _ROWS_PER_COMPONENT * state.chain.model.n_components_ + _SPARE_ROWS


def alarmed_rows(state: MonitorState, n_rows: int | None) -> Array:
    """Return the latest stacked rows, if they belong to an alarm that is still on."""
    buffer = state.buffer
    least = least_rows(state)
    delay = buffer.delay
    rows = np.concatenate([buffer.recent, buffer.rows])
    alarms = np.append(buffer.recent_alarms, buffer.alarms[delay:])
    if state.references and len(alarms):
        alarms &= alarms_of(
            state.normals.statistics(rows[-len(alarms) :]), state.in_force
        )
    if n_rows is None:
        # The alarm began after the last row that the gate would pass.
        passed = is_quiet(np.pad(alarms, delay), delay) & ~alarms
        n_refused = int(np.append(passed[::-1], True).argmax())
        n_rows = max(n_refused - delay, 0)
    held = (
        f"The monitor holds the last {len(alarms)} rows given to partial_fit or "
        f"partial_fit_predict, of which {np.count_nonzero(alarms)} alarmed; rows given "
        "to predict are not kept."
    )
    if not least <= n_rows <= len(alarms):
        raise ValueError(
            f"A new normal needs at least {least} of the rows at hand, not {n_rows}. "
            f"{held} Let the alarm run on, pass n_rows, {_WAY_OUT}"
        )
    rows = rows[-n_rows:]
    alarms = alarms[-n_rows:]
    if alarms.mean() < MOST_ALARMS and np.isfinite(state.in_force).any():
        raise ValueError(
            f"Only {np.count_nonzero(alarms)} of the last {n_rows} rows alarmed, so "
            f"they are the old normal. {held} Pass fewer rows, {_WAY_OUT}"
        )
    if state.rules.smoothing < 1:
        # A moving average stays over its limit for a while after the fault has gone.
        limits = state.limits.t2.value, max(state.limits.q.value, state.in_force[1])
        alarms = alarms_of(state.normals.statistics(rows), limits)
    last = alarms[-_LAST_ROWS:]
    share = min(alarms.mean(), _SUREST)
    if bdtr(np.count_nonzero(last), len(last), share) < _UNLIKELY:
        raise ValueError(
            f"The alarm has ended: {np.count_nonzero(~last)} of the last {len(last)} "
            f"rows are normal, so those before were a passing fault. {held} Do "
            f"nothing, {_WAY_OUT}"
        )
    return rows


def kept_references(state: MonitorState) -> tuple[Normal, ...]:
    """Return the references together with the present normal, if that can be kept."""
    if len(state.references) >= MOST_REFERENCES:
        raise ValueError(
            f"A monitor holds at most {MOST_REFERENCES} references, and this one is "
            "full. Pass keep=False, or fit it again."
        )
    if not np.isfinite(state.in_force).any():
        raise ValueError(
            "The present normal has no limits yet, so as a reference it would pass "
            "every row. Pass keep=False."
        )
    return *state.references, Normal(state.chain, state.in_force)


def scores(state: MonitorState, rows: Rows) -> Array:
    """Return the live model's scores, in shape (rows, components)."""
    chain = state.chain
    stacked = _stacked(state, rows)
    prepared = LocalRows(stacked.collect(chain.prepared), WITH_GAPS)
    return _padded(state, rows, chain.model.transform(given(chain.model, prepared)))
