"""What a monitor carries between calls, and the steps from one state to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._base.inner import Inner, core_of, half_life_of, variant
from .._numerics.arrays import Array, affordable_rows
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows, has_gaps
from .._numerics.weights import decay_per_row
from ..exceptions import quietly
from .calibration import Block, Calibration, calibrate
from .chain import Chain, Rules
from .episodes import Normal, Normals, Tracker, alarms_of
from .gate import DelayBuffer, StuckSensors
from .limits import MOST_LIMITS, Limits, smoothed
from .regression import stacked

# The least and most rows that are remembered, and that a young monitor is redone from.
_RECENT_ROWS = 100, 500
# Limits need more rows than a model does, so they forget no faster than this.
_LEAST_LIMIT_HALF_LIFE = 1000
# A live monitor remembers this many closed episodes.
_MOST_EPISODES = 100
# A young monitor is redone, and a slow model refitted, after this share more rows.
_GROWTH = 0.25


@record("monitor_state")
@dataclass(slots=True)
class MonitorState:
    """The chain, its limits, the rows that wait, and where the live stream stands.

    ``past`` holds the last raw rows, and ``levels`` the last moving averages. The other
    rows are stacked. ``pending`` ones have passed the gate, and wait for a model that
    is slow to refit. ``first_rows`` holds every row learnt so far, until they are
    enough to settle the scales and limits; then it is None. A monitor that had no
    history ``adopts`` a sensor that starts late, by collecting such rows again.

    ``blocks`` are the held-out blocks of the last calibration. With
    ``references``, the averages
    that are reported are ``nearest_levels``, and ``levels`` steer the gate.
    """

    rules: Rules
    chain: Chain
    limits: Limits
    in_force: tuple[float, float]
    buffer: DelayBuffer
    past: Array
    levels: Array
    pending: Array
    first_rows: Array | None
    n_calibrated: int = 0
    sensors: StuckSensors | None = None
    tracker: Tracker = field(default_factory=Tracker)
    references: tuple[Normal, ...] = ()
    nearest_levels: Array | None = None
    blocks: tuple[Block, ...] = ()
    adopts: bool = False

    @property
    def normals(self) -> Normals:
        """The live model and the references."""
        return Normals(self.chain, self.in_force, self.references)


def started(rules: Rules, model: Inner, n_features: int, delay: int) -> MonitorState:
    """Return the state of a monitor that has seen no rows."""
    width = (rules.lags + 1) * n_features
    chain = Chain.blank(model, rules, np.empty((0, width)))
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
        adopts=True,
    )


def _calibrated(state: MonitorState, found: Calibration, n_rows: int) -> MonitorState:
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
        n_calibrated=n_rows,
        sensors=sensors,
        blocks=found.blocks,
    )


def with_history(state: MonitorState, rows: Rows) -> MonitorState:
    """Keep the rows that a monitor was just calibrated on as a reference, if asked."""
    if not state.rules.keeps_history or state.references or not state.limits.q.weight:
        return state
    normal = Normal(state.chain, state.in_force)
    if half_life_of(state.chain.model) < np.inf:
        # The reference must hold the whole history, also what the live model has lost.
        model = variant(core_of(state.chain.model), half_life=None, verbose=0)
        with quietly():
            found = calibrate(model, state.rules, rows)
        normal = Normal(found.chain, found.limits.in_force(found.chain))
    return replace(state, references=(normal,))


def fitted(state: MonitorState, rows: Rows, found: Calibration) -> MonitorState:
    """Take on the calibration of a history of stacked rows, in the empty state."""
    n_rows = rows.shape[0]
    buffer = state.buffer
    size = len(state.chain.center)
    state = _calibrated(state, found, n_rows)
    recent = rows.take(np.arange(max(n_rows - buffer.n_recent, 0), n_rows))
    return replace(
        state,
        buffer=replace(buffer, recent=recent),
        past=recent[-1, size:].reshape(-1, size),
        first_rows=recent if n_rows < buffer.n_recent else None,
        adopts=False,
    )


def _learnt(
    state: MonitorState, rows: Array, statistics: Array, gated: bool
) -> MonitorState:
    """Learn normal rows, and statistics that were taken before the model saw them."""
    size = len(state.chain.center)
    rows = rows[~np.isnan(rows[:, -size:]).all(axis=1)]
    unseen = state.chain.unseen
    late = state.adopts and state.first_rows is None and unseen is not None
    if late and not np.isnan(rows[:, -size:][:, unseen]).all():
        least = int(_RECENT_ROWS[0] / (1 + _GROWTH))
        # A reference without the new column would pass its every fault.
        state = replace(state, first_rows=rows[:0], n_calibrated=least, references=())
    if state.first_rows is not None:
        # A young model is redone as it grows: its scales and limits were guesses.
        first_rows = np.concatenate([state.first_rows, rows])
        grown = len(first_rows) >= state.buffer.n_recent
        state = replace(state, first_rows=None if grown else first_rows)
        due = grown or len(first_rows) >= (1 + _GROWTH) * state.n_calibrated
        if len(rows) and due:
            table = LocalRows(first_rows, WITH_GAPS)
            with quietly():
                found = calibrate(state.chain.model, state.rules, table)
            state = _calibrated(state, found, len(first_rows))
            return with_history(state, table) if grown else state
    chain = state.chain
    half_life = half_life_of(chain.model)
    limits = state.limits.including(
        statistics, decay_per_row(max(half_life, _LEAST_LIMIT_HALF_LIFE))
    )
    rows = np.concatenate([state.pending, rows]) if len(state.pending) else rows
    weight = min(chain.model.n_samples_seen_, half_life / np.log(2))
    patient = gated and chain.is_robust
    if len(rows) >= max(patient * min(_GROWTH * weight, state.buffer.n_recent), 1):
        share = len(rows) / (weight + len(rows))
        limits = replace(limits, gated=limits.gated + share * (gated - limits.gated))
        chain = chain.learnt(rows, state.rules)
        rows = rows[:0].copy()
    return replace(
        state, chain=chain, limits=limits, in_force=limits.in_force(chain), pending=rows
    )


def _for_limits(chain: Chain, rows: Array, statistics: Array, seed: int) -> Array:
    """Return the statistics as they would have been without gaps and bad cells."""
    if len(rows) and (has_gaps(rows) or hasattr(chain.model, "repair")):
        return chain.statistics(rows, seed)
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


def _shown(
    state: MonitorState, rows: Array, statistics: Array
) -> tuple[MonitorState, Array, Array, Array]:
    """Return the statistics, as they are and as reported, and the live model's alarms.

    Those alone steer the gate, or the live model would blur several normals into one.
    """
    shown = own = reported(state, statistics, state.levels)
    nearest_levels = None
    if state.references:
        levels = state.levels if state.nearest_levels is None else state.nearest_levels
        statistics = state.normals.nearest(rows, statistics)[0]
        shown = reported(state, statistics, levels)
        nearest_levels = shown[-1].copy()
    state = replace(state, levels=own[-1].copy(), nearest_levels=nearest_levels)
    return (
        state,
        statistics,
        shown,
        alarms_of(own, np.minimum(state.in_force, state.limits.usual)),
    )


def taught(state: MonitorState, block: Array) -> MonitorState:
    """Learn raw rows that are known to be normal."""
    state, rows = _with_past(state, block)
    if not len(rows):
        return state
    chain = state.chain
    statistics = chain.statistics(rows)
    state, _, _, alarms = _shown(state, rows, statistics)
    buffer = state.buffer.remembering(rows, alarms)
    statistics = _for_limits(
        chain, rows, statistics, chain.model.n_samples_seen_ % 2**32
    )
    statistics = statistics[chain.trusted(rows)]
    state = replace(state, buffer=buffer)
    return _learnt(state, rows, statistics, gated=False)


def _released(state: MonitorState) -> MonitorState:
    """Let a group of rows out of the full buffer, and learn those that were normal."""
    rows = state.buffer.rows
    statistics = state.buffer.statistics
    sensors = state.sensors
    buffer, accepted, quiet = state.buffer.released()
    chain = state.chain
    seed = state.tracker.position % 2**32
    if sensors is not None:
        sensors, mended = sensors.mended(rows, state.buffer.recent, seed)
        if mended is not rows:
            rows = mended
            statistics = chain.statistics(mended)
    state = replace(state, buffer=buffer, sensors=sensors)
    if not len(quiet):
        return state
    statistics = _for_limits(chain, rows[quiet], statistics[quiet], seed)
    return _learnt(state, rows[accepted], statistics, gated=True)


def judged(
    state: MonitorState,
    block: Array,
    learn: bool,
    names: Any,
    delays: tuple[int, int],
    warn_of_stuck: Callable[[Array], None],
) -> tuple[MonitorState, Array]:
    """Judge raw rows in turn; also return each one's T², Q and the limits it met."""
    state, rows = _with_past(state, block)
    results = np.empty((len(block), 4))
    start = len(block) - len(rows)
    size = block.shape[1]
    if start:
        results[:start] = np.nan, np.nan, *state.in_force
        state = replace(
            state,
            tracker=replace(state.tracker, position=state.tracker.position + start),
        )
    while len(rows):
        some = rows[: state.buffer.space]
        rows = rows[state.buffer.space :]
        span = slice(start, start + len(some))
        chain = state.chain
        statistics = chain.statistics(some)
        state, nearest, shown, alarms = _shown(state, some, statistics)
        results[span, :2], results[span, 2:] = shown, state.in_force
        tracker = state.tracker.advanced(
            state.normals, some, nearest, shown, names[span], delays
        )
        tracker.closed = tracker.closed[-_MOST_EPISODES:]
        sensors = state.sensors or StuckSensors.of(state.buffer.recent[:, -size:])
        sensors, stuck = sensors.watched(some[:, -size:], half_life_of(chain.model))
        if stuck is not None:
            warn_of_stuck(stuck)
        state = replace(
            state,
            buffer=state.buffer.entered(some, statistics, alarms, learn),
            sensors=sensors,
            tracker=tracker,
        )
        if not state.buffer.space:
            state = _released(state)
        start = span.stop
    return state, results
