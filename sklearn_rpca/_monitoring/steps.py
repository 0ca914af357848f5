"""What a monitor carries between calls, and the steps that move it on.

A step assigns to the fields of the state, so a call runs its steps on a shallow copy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import numpy as np

from .._base.inner import Inner, core_of, half_life_of
from .._base.training import variant
from .._numerics.arrays import Array, affordable_rows
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import decay_per_row
from .._statistics.limits import LimitPair
from .._statistics.sampling import N_FOLDS
from ..exceptions import quietly
from .calibration import Block, calibrate
from .episodes import Tracker
from .gate import DelayBuffer
from .lags import stacked
from .limits import MOST_LIMITS, Limits, independent_rows, smoothed
from .process_model import ProcessModel, Rules
from .references import NearestModel, Reference, alarms_of
from .stuck_sensors import StuckSensors

# The least and most rows that are remembered, and that a young monitor is redone from.
_RECENT_ROWS = 100, 500
# Limits need more rows than a model does, so they forget no faster than this.
_LEAST_LIMIT_HALF_LIFE = 1000
# A young monitor learns every row, until they are worth this many independent ones.
_ENOUGH_FACTS = 50
# A live monitor remembers this many closed episodes.
_MOST_EPISODES = 100
# A young monitor is redone, and a slow model refitted, after this share more rows.
_GROWTH = 0.25


@record
class MonitorState:
    """The model, its limits, the rows that wait, and where the live stream stands.

    ``past`` holds the last raw rows, and ``levels`` the last moving averages. The other
    rows are stacked. ``pending`` ones have passed the gate, and wait for a model that
    is slow to refit. ``first_rows`` holds every row learnt so far, until they are
    enough to settle the scales and limits; then it is None. A monitor that had no
    history ``adopts`` a sensor that starts late, by collecting such rows again.

    ``blocks`` are the held-out blocks of the last calibration. With ``references``, the
    averages that are reported are ``nearest_levels``, and ``levels`` steer the gate.
    """

    rules: Rules
    process: ProcessModel
    limits: Limits
    in_force: LimitPair
    buffer: DelayBuffer
    past: Array
    levels: Array
    pending: Array
    first_rows: Array | None
    n_calibrated: int = 0
    sensors: StuckSensors | None = None
    tracker: Tracker = field(default_factory=Tracker)
    references: tuple[Reference, ...] = ()
    nearest_levels: Array | None = None
    blocks: tuple[Block, ...] = ()
    adopts: bool = False
    # Whether it began without a history, and how many rows of the last were left out.
    is_self_started: bool = False
    n_left_out: int = 0

    @property
    def learns(self) -> bool:
        """Whether live rows are learnt unasked, at the risk of hiding slow faults."""
        forgets = half_life_of(self.process.model) < np.inf
        return forgets or self.is_self_started

    @property
    def nearest_model(self) -> NearestModel:
        """The live model and the references."""
        return NearestModel(self.process, self.in_force, self.references)

    @classmethod
    def empty(cls, rules: Rules, model: Inner, size: int, delay: int) -> MonitorState:
        """Return the state of a monitor of ``size`` features that has seen no rows."""
        width = (rules.lags + 1) * size
        no_rows = np.empty((0, width))
        n_recent = affordable_rows(width, *_RECENT_ROWS)
        return cls(
            rules,
            ProcessModel.blank(model, rules, no_rows),
            Limits.unset(rules.alpha),
            (np.inf, np.inf),
            DelayBuffer(delay, n_recent, no_rows, no_rows, np.zeros(delay, dtype=bool)),
            past=np.empty((0, size)),
            levels=np.zeros(2),
            pending=no_rows,
            first_rows=no_rows,
            adopts=True,
            is_self_started=True,
        )

    def moved(self, change: UnitChange) -> MonitorState:
        """Return the state for the same rows in other units."""
        each = change.tiled(self.rules.lags + 1)
        buffer = self.buffer
        if sensors := self.sensors:
            filler = sensors.filler and sensors.filler.moved(each)
            sensors = replace(
                sensors,
                last=change(sensors.last),
                held=change(sensors.held),
                filler=filler,
            )
        return replace(
            self,
            process=self.process.moved(change),
            buffer=replace(buffer, recent=each(buffer.recent), rows=each(buffer.rows)),
            past=change(self.past),
            pending=each(self.pending),
            first_rows=each(self.first_rows),
            sensors=sensors,
            references=tuple(
                Reference(one.process.moved(change), one.limits)
                for one in self.references
            ),
        )

    def _calibrate(self, rows: Rows) -> None:
        found = calibrate(self.process.model, self.rules, rows)
        history, self.limits, self.blocks = found
        self.process = history.process
        self.n_left_out = len(history.left_out)
        sensors = StuckSensors.of(self.process.newest(history.rows))
        self.sensors = replace(self.sensors or sensors, patience=sensors.patience)
        self.in_force = self.limits.in_force(self.process)
        self.levels = self.limits.means
        self.pending = self.pending[:0]
        self.n_calibrated = rows.shape[0]

    def fit(self, rows: Rows) -> None:
        """Learn a history of stacked rows, in the empty state."""
        self._calibrate(rows)
        size = len(self.process.center)
        n_recent = self.buffer.n_recent
        recent = rows.take(np.arange(max(rows.shape[0] - n_recent, 0), rows.shape[0]))
        self.buffer = replace(self.buffer, recent=recent)
        self.past = recent[-1, size:].reshape(-1, size)
        self.first_rows = recent if len(recent) < n_recent else None
        self.adopts = False
        # A history that is too short for limits is only the start of one.
        self.is_self_started = not self.limits.q.weight

    def keep_history(self, rows: Rows) -> None:
        """Keep the rows that were just calibrated on as a reference, if asked."""
        if not self.rules.keeps_history or self.references or not self.limits.q.weight:
            return
        process = self.process
        limits = self.limits
        if half_life_of(process.model) < np.inf:
            # The reference must hold the whole history, which the live model has not.
            model = variant(core_of(process.model), half_life=None, verbose=0)
            with quietly():
                history, limits, _ = calibrate(model, self.rules, rows)
            process = history.process
        self.references = (Reference(process, limits.in_force(process)),)

    def _learn(self, rows: Array, typical: Array, gated: bool) -> None:
        """Teach the model normal rows, and the limits the ``typical`` ones."""
        seen = ~np.isnan(self.process.newest(rows))
        rows = rows[seen.any(axis=1)]
        unseen = self.process.unseen
        late = self.adopts and self.first_rows is None and unseen is not None
        if late and seen[:, unseen].any():
            self.first_rows = rows[:0]
            self.n_calibrated = int(_RECENT_ROWS[0] / (1 + _GROWTH))
            # A reference without the new column would pass its every fault.
            self.references = ()
        if self.first_rows is not None and len(rows):
            # A young model is redone as it grows: its scales and limits were guesses.
            self.first_rows = np.concatenate([self.first_rows, rows])
            table = LocalRows(self.first_rows, WITH_GAPS)
            grown = len(self.first_rows) >= self.buffer.n_recent
            if grown or len(self.first_rows) >= (1 + _GROWTH) * self.n_calibrated:
                with quietly():
                    self._calibrate(table)
                if grown:
                    self.first_rows = None
                    self.keep_history(table)
                return
        half_life = half_life_of(self.process.model)
        decay = decay_per_row(max(half_life, _LEAST_LIMIT_HALF_LIFE))
        limits = self.limits
        if len(typical) and limits.q.weight:
            # The model has not seen these rows yet.
            seed = (self.process.model.n_samples_seen_ + len(self.pending)) % 2**32
            limits = limits.updated(self.process.statistics(typical, seed), decay)
        rows = np.concatenate([self.pending, rows])
        weight = min(self.process.model.n_samples_seen_, half_life / np.log(2))
        patient = gated and self.process.is_robust
        if len(rows) >= max(patient * min(_GROWTH * weight, self.buffer.n_recent), 1):
            share = len(rows) / (weight + len(rows))
            limits = replace(
                limits, gated=limits.gated + share * (gated - limits.gated)
            )
            self.process = self.process.updated(rows, self.rules)
            rows = rows[:0].copy()
        self.limits = limits
        self.in_force = limits.in_force(self.process)
        self.pending = rows

    def _stack(self, block: Array) -> Array:
        """Stack raw rows; the first few of a stream have no past, and are left out."""
        if not (lags := self.rules.lags):
            return block
        joined = np.concatenate([self.past, block])
        self.past = joined[-lags:].copy()
        return stacked(joined, lags)

    def reported(self, statistics: Array, levels: Array) -> Array:
        """Return the statistics as they are compared with the limits."""
        if self.rules.smoothing == 1:
            return statistics
        capped = np.minimum(statistics, MOST_LIMITS * np.array(self.in_force))
        return smoothed(capped, self.rules.smoothing, levels)

    def _show(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return the nearest normal's statistics, plain and reported, and the alarms.

        Those are the live model's, and steer the gate. Otherwise that model would blur
        several normals into one.
        """
        statistics = self.process.statistics(rows)
        shown = own = self.reported(statistics, self.levels)
        if self.references:
            levels = self.levels if self.nearest_levels is None else self.nearest_levels
            statistics, _ = self.nearest_model.nearest(rows, statistics)
            shown = self.reported(statistics, levels)
        self.nearest_levels = shown[-1].copy() if self.references else None
        self.levels = own[-1].copy()
        alarms = alarms_of(own, np.minimum(self.in_force, self.limits.usual))
        return statistics, shown, alarms

    def teach(self, block: Array) -> MonitorState:
        """Learn raw rows that are known to be normal."""
        if len(rows := self._stack(block)):
            _, _, alarms = self._show(rows)
            self.buffer = self.buffer.remembering(rows, alarms)
            if alarms.any() and self.first_rows is not None:
                # Redone at once, a young monitor leaves out any row that is far.
                self.n_calibrated = 0
            self._learn(rows, rows[self.process.trusted(rows)], gated=False)
        return self

    @property
    def _is_guessing(self) -> bool:
        """Whether it has started itself on slow signals, and seen little of them."""
        rows = self.first_rows
        if not self.is_self_started or rows is None or len(rows) < N_FOLDS:
            return False
        return independent_rows(rows) < min(_ENOUGH_FACTS, len(rows) / 2)

    def _release(self) -> None:
        """Let a group out of the full buffer, and learn the rows that were normal."""
        assert self.sensors is not None
        full = self.buffer
        seed = self.tracker.position % 2**32
        self.buffer, accepted, quiet = full.released()
        self.sensors, rows = self.sensors.mended(full.rows, full.recent, seed)
        if self._is_guessing:
            # Its alarms show only how little it has seen, and would stop its learning.
            accepted = quiet = np.arange(full.n_barred, len(rows) - full.delay)
        if len(quiet):
            self._learn(rows[accepted], rows[quiet], gated=True)

    def check(
        self,
        learn: bool,
        delays: tuple[int, int],
        warn_of_stuck: Callable[[Array], None],
        block: Array,
        names: Any,
    ) -> Array:
        """Judge raw rows in turn; return each one's T², Q and the limits it met."""
        rows = self._stack(block)
        results = np.empty((len(block), 4))
        if start := len(block) - len(rows):
            results[:start] = np.nan, np.nan, *self.in_force
            self.tracker = Tracker(self.tracker.position + start)
        while len(rows):
            some = rows[: self.buffer.space]
            rows = rows[len(some) :]
            span = slice(start, start + len(some))
            nearest, shown, alarms = self._show(some)
            results[span, :2] = shown
            results[span, 2:] = self.in_force
            self.tracker = self.tracker.advanced(
                self.nearest_model, some, nearest, shown, names[span], delays
            )
            self.tracker.closed = self.tracker.closed[-_MOST_EPISODES:]
            sensors = self.sensors or StuckSensors.of(
                self.process.newest(self.buffer.recent)
            )
            self.sensors, stuck = sensors.watched(
                block[span], half_life_of(self.process.model)
            )
            if stuck is not None:
                warn_of_stuck(stuck)
            self.buffer = self.buffer.entered(some, alarms, learn)
            if not self.buffer.space:
                self._release()
            start = span.stop
        return results
