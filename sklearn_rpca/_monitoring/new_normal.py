"""The rows and the references with which a monitor accepts a new operating point."""

import numpy as np
from scipy.special import bdtr

from .._numerics.arrays import Array
from .gate import MOST_ALARMS, is_quiet
from .references import MOST_REFERENCES, Reference, alarms_of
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


def least_rows(state: MonitorState) -> int:
    """Return the fewest rows that make a new normal."""
    return _ROWS_PER_COMPONENT * state.process.model.n_components_ + _SPARE_ROWS


def alarmed_rows(state: MonitorState, n_rows: int | None) -> Array:
    """Return the latest stacked rows, if they belong to an alarm that is still on."""
    buffer = state.buffer
    least = least_rows(state)
    delay = buffer.delay
    rows = np.concatenate([buffer.recent, buffer.rows])
    alarms = np.append(buffer.recent_alarms, buffer.alarms[delay:])
    if state.references and len(alarms):
        alarms &= alarms_of(
            state.nearest_model.statistics(rows[-len(alarms) :]), state.in_force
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
        alarms = alarms_of(state.nearest_model.statistics(rows), limits)
    last = alarms[-_LAST_ROWS:]
    share = min(alarms.mean(), _SUREST)
    if bdtr(np.count_nonzero(last), len(last), share) < _UNLIKELY:
        raise ValueError(
            f"The alarm has ended: {np.count_nonzero(~last)} of the last {len(last)} "
            f"rows are normal, so those before were a passing fault. {held} Do "
            f"nothing, {_WAY_OUT}"
        )
    return rows


def kept_references(state: MonitorState) -> tuple[Reference, ...]:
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
    return *state.references, Reference(state.process, state.in_force)
