"""How a monitor fits and updates its scales, model and limits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.estimator import StreamEstimator
from .._base.parameters import is_unchanged
from .._numerics.arrays import Array, affordable_rows
from .._numerics.moments import decay_per_row
from .._numerics.rows import STRICT, ConvertedRows, LocalRows, Report, Rows
from .._numerics.scatter import is_varying
from .._numerics.subspace import Subspace, hotelling_limit
from .._robust.fuzzy_estimator import FuzzyMixin
from .._streaming.estimator import StreamingPCA
from .calibration import TRUSTED, autoscaling, held_out_statistics
from .delay_buffer import DelayBuffer
from .limits import RunningLimit, censoring
from .state import MonitorState

_RECENT_ROWS = 500
# Limits need more rows than a model does, so they forget no faster than this.
_LEAST_LIMIT_HALF_LIFE = 1000


class Copied:
    """An array attribute that is handed out as a copy."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Array:
        if instance is None or self.name not in vars(instance):
            raise AttributeError(self.name)
        return vars(instance)[self.name].copy()

    def __set__(self, instance: Any, value: Array) -> None:
        vars(instance)[self.name] = value

    def __delete__(self, instance: Any) -> None:
        del vars(instance)[self.name]


class LearningMonitor(StreamEstimator):
    """The steps behind the methods of ``PCAMonitor``. They run on a draft."""

    _state: MonitorState
    estimator: Any
    estimator_: Any
    center_ = Copied()
    scale_ = Copied()
    t2_limit_: float
    q_limit_: float

    def _reading(self) -> Any:
        return STRICT

    def _template(self) -> Any:
        template = self._settings["estimator"]
        return StreamingPCA(0.85) if template is None else template

    def _start(self) -> None:
        template, n_features = self._template(), self.n_features_in_
        if getattr(template, "kernel", None) == "precomputed":
            raise ValueError("PCAMonitor needs the rows, not a precomputed kernel.")
        self._template_settings_ = template.get_params()
        self.estimator_ = clone(template).partial_fit(
            np.zeros((1, n_features)), sample_weight=[0]
        )
        self.center_, self.scale_ = np.zeros(n_features), np.ones(n_features)
        self.t2_limit_, self.q_limit_, self.offset_ = np.inf, np.inf, -1.0
        n_recent = affordable_rows(n_features, 100, _RECENT_ROWS)
        buffer = DelayBuffer.empty(int(self._settings["delay"]), n_recent, n_features)
        limit = RunningLimit(self._settings["alpha"] / 2)
        self._state = MonitorState(buffer, limit, limit, self.scale_, buffer.rows)

    def _follow_template(self) -> None:
        """Hand a changed ``estimator__half_life``, say, to the fitted model."""
        if self._settings["estimator"] is None or is_unchanged(
            self.estimator, self._template_settings_
        ):
            return
        current = self.estimator._compatible_settings(self._template_settings_)
        adjustable = {name: current[name] for name in self.estimator._adjustable}
        self.estimator_ = self.estimator_._copy().set_params(**adjustable)
        self._template_settings_ = current

    def _calibrate(self, rows: Rows) -> None:
        """Fit the scaling, the model and the limits afresh."""
        model = clone(self.estimator_).set_params(
            n_components=self._template_settings_["n_components"]
        )
        if self._settings["scale"]:
            self.center_, self.scale_ = autoscaling(model, rows)
        scaled = ConvertedRows(rows, self._scaling())
        model.fit(scaled)
        if isinstance(model.n_components, float):
            count = min(model.n_components_, max(self.n_features_in_ - 1, 1))
            model.set_params(n_components=count).fit(scaled)
        t2, q = held_out_statistics(model, scaled).T
        # The model keeps no array with an entry for each row.
        vars(model).pop("memberships_", None)
        self.estimator_, linear = model, isinstance(model._model(), Subspace)
        no_residual = linear and model.n_components_ == self.n_features_in_
        rate = self._settings["alpha"] / (1 if no_residual else 2)
        self._state = replace(
            self._state,
            t2_limit=RunningLimit.of(t2, rate, empirical=not linear),
            q_limit=RunningLimit.of(q, rate, empirical=not linear),
            first_scale=self.scale_,
            n_calibrated=rows.shape[0],
            gated=0.0,
        )
        self._renew_limits()

    def _renew_limits(self) -> None:
        state, model = self._state, self.estimator_._model()
        # Where the components hold every row, Q is rounding error and must not alarm.
        floor = 1e-10 * float(model.variances.sum()) or 1e-300
        self.q_limit_ = max(state.q_limit.value, floor)
        if isinstance(model, Subspace) and state.t2_limit.weight:
            n_axes = int(np.count_nonzero(model.values))
            rate = state.t2_limit.rate
            # The gate hides the largest scores, which shrinks the model's variances.
            shrinkage = 1 - state.gated * (1 - censoring(n_axes, rate))
            self.t2_limit_ = (
                hotelling_limit(n_axes, model.n_effective, rate) / shrinkage
            )
        else:
            self.t2_limit_ = max(state.t2_limit.value, 1e-300)

    def _learn(self, block: Array, statistics: Array, gated: bool) -> None:
        """Learn normal rows, and statistics taken before the model had seen them."""
        state = self._state
        if state.first_rows is not None:
            # A young model is redone as it grows: its scales and limits were guesses.
            first_rows = np.concatenate([state.first_rows, block])
            grown = len(first_rows) >= state.buffer.n_recent
            self._state = state = replace(
                state, first_rows=None if grown else first_rows
            )
            if len(block) and (grown or len(first_rows) >= 1.25 * state.n_calibrated):
                self._calibrate(LocalRows(first_rows))
                return
        half_life = self.estimator_.half_life
        decay = decay_per_row(half_life and max(half_life, _LEAST_LIMIT_HALF_LIFE))
        # About the share of the model's weight that these rows will have.
        share = len(block) / (
            min(self.estimator_.n_samples_seen_, (half_life or np.inf) / np.log(2))
            + len(block)
        )
        if state.q_limit.weight:
            self._state = replace(
                state,
                t2_limit=state.t2_limit.including(statistics[:, 0], decay),
                q_limit=state.q_limit.including(statistics[:, 1], decay),
                gated=state.gated + share * (gated - state.gated),
            )
        if len(block):
            self.estimator_ = self.estimator_._copy().partial_fit(
                self._scaling()(block)
            )
            if self._settings["scale"] and not isinstance(self.estimator_, FuzzyMixin):
                self._renew_scale()
        self._renew_limits()

    def _renew_scale(self) -> None:
        held = self.estimator_._state
        factors = np.sqrt(held.moments.scatter.diagonal / held.moments.divisor)
        # The floor keeps the scale of a stuck sensor from fading to zero.
        least = 1e-6 * self._state.first_scale / self.scale_
        factors = np.where(
            is_varying(factors**2, self.center_ / self.scale_),
            np.maximum(factors, least),
            1.0,
        )
        self.estimator_._state = held.holding(held.moments.rescaled(factors))
        self.scale_ = self.scale_ * factors

    def _scaling(self) -> Callable[[Array], Array]:
        center, scale = self.center_, self.scale_
        return lambda block: (block - center) / scale

    def _measuring(self) -> Callable[[Array], Array]:
        self._fitted_state()
        scaling, model = self._scaling(), self.estimator_._model()
        return lambda block: model.distances(scaling(block))

    def _fit_batch(self, rows: Rows, weights: Array | None, report: Report) -> None:
        n_rows, buffer = rows.shape[0], self._state.buffer
        self._calibrate(rows)
        recent = rows.take(np.arange(max(n_rows - buffer.n_recent, 0), n_rows))
        self._state = replace(
            self._state,
            buffer=buffer.remembering(recent),
            first_rows=recent if n_rows < buffer.n_recent else None,
        )
        report(f"limits: T2 {self.t2_limit_:.4g}, Q {self.q_limit_:.4g}")

    def _learn_trusted(self, block: Array, weights: Array) -> "LearningMonitor":
        statistics = self._measuring()(block)
        if isinstance(self.estimator_, FuzzyMixin):
            memberships = self.estimator_.membership(self._scaling()(block))
            statistics = statistics[memberships >= TRUSTED]
        self._learn(block, statistics, gated=False)
        self._state = replace(self._state, buffer=self._state.buffer.remembering(block))
        return self

    def _judge_and_learn(self, block: Array) -> Array:
        """Return each row's T², Q and the two limits that it met."""
        results, start = np.empty((len(block), 4)), 0
        while start < len(block):
            buffer = self._state.buffer
            span = slice(start, start + buffer.space)
            limits = self.t2_limit_, self.q_limit_
            statistics = self._measuring()(block[span])
            results[span, :2], results[span, 2:] = statistics, limits
            alarms = (statistics[:, 0] > limits[0]) | (statistics[:, 1] > limits[1])
            buffer = buffer.entered(block[span], statistics, alarms)
            if buffer.space:
                self._state = replace(self._state, buffer=buffer)
            else:
                buffer, accepted, quiet = buffer.released()
                self._state = replace(self._state, buffer=buffer)
                self._learn(accepted, quiet, gated=True)
            start = span.stop
        return results
