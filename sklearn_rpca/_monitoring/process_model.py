"""The way from raw rows to T² and Q: a regression on the past, scales, and the model.

An exact model is not taught row by row. It is derived from the moments that the
regression rests on, so the two cannot drift apart. Any other model learns behind a
regression and scales that stay as ``fit`` left them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._base.inner import (
    Inner,
    check_interface,
    half_life_of,
    model_of,
    setting,
    takes_moments,
)
from .._base.training import given, of_moments, started, trained_copy, variant
from .._gaps.moments import moments_of_table
from .._linear.likelihood import reconstruction
from .._linear.moments import Moments, Observed
from .._linear.scatter import column_scales, without_single_rounding
from .._linear.subspace import Projection, Subspace
from .._numerics.arrays import Array, ones, squared_norms
from .._numerics.loops import is_bounded
from .._numerics.records import record, unsaved
from .._numerics.rows import WITH_GAPS, ConvertedRows, LocalRows, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import ageing, decay_per_row
from .._statistics.evidence import Evidence
from .._statistics.limits import censoring, hotelling_limit
from .._statistics.scales import plain_scaling, robust_scaling
from .regression import Inputs, Regression

# This share of a column's variance is the least that T² grants a component, and the
# ridge of the regression on the past. Real plants give much the same up to a tenth.
FLOOR = 0.03
# A row with a lower membership is a fault. One in the tail of normal rows has more.
_FAULTY = 1e-3
# Cells beyond this many robust deviations are kept out of a robust model's regression.
_WILD = 4.5
# A scale stays above this share of its first value, or of a constant column's value.
_LEAST_SCALE = 1e-6
# Scaled values are clipped here, so that the statistics stay finite.
_WILDEST = 1e100


@record
class Rules:
    """A monitor's parameters, with the ``n_components`` asked of its model.

    ``single`` marks the columns that came as float32.
    """

    n_components: Any
    alpha: float
    scale: bool
    lags: int = 0
    smoothing: float = 1.0
    inputs: tuple[int, ...] = ()
    keeps_history: bool = False
    single: Array | bool = False


def _is_exact(model: Inner) -> bool:
    return takes_moments(model) and setting(model, "center")


@record
class ProcessModel:
    """Works on ``stacked`` rows, of shape (rows, (lags + 1) * features).

    ``first_scale`` is None if the scales stay as they are. ``floor`` holds a least
    variance for each scaled column. Columns that were ``unseen`` in the history are
    ignored. A kernel's Q levels off, so it is made to grow again beyond the squared
    radius ``reach``.
    With ``evidence``, as in SIMCA, only the columns that it takes for measured count.
    """

    model: Inner
    center: Array
    scale: Array
    first_scale: Array | None = None
    regression: Regression | None = None
    reach: float = np.inf
    unseen: Array | None = None
    floor: Array | None = None
    evidence: Evidence | None = None
    _projection: Projection | None = unsaved()
    _constant: Array | None = unsaved()

    @classmethod
    def blank(cls, model: Inner, rules: Rules, normal: Array) -> ProcessModel:
        """Return a model yet to be fitted, which knows the ranges of the inputs."""
        size = normal.shape[1] // (rules.lags + 1)
        process = cls(model, np.zeros(size), np.ones(size))
        if rules.lags or rules.inputs or _is_exact(model):
            inputs = (
                Inputs.of(rules.inputs, normal[:, -size:]) if rules.inputs else None
            )
            nothing = Moments.empty((rules.lags + 1) * (size + len(rules.inputs)))
            # A model that keeps every component has no Q to make up for a floor.
            leaves = rules.n_components is not None and rules.n_components != size
            process.regression = Regression(
                nothing, size, inputs, past_floor=FLOOR * leaves
            )
        return process

    @property
    def is_robust(self) -> bool:
        """Whether the model resists bad rows, at the price of a refit for each read."""
        return hasattr(self.model, "membership")

    @property
    def is_linear(self) -> bool:
        """Whether the statistics are sums over the columns."""
        return not setting(self.model, "kernel")

    @property
    def predictor(self) -> Regression | None:
        """The regression, if it has a past or inputs to predict from."""
        regression = self.regression
        return (
            regression if regression and regression.width > len(self.center) else None
        )

    @property
    def projection(self) -> Any:
        """The model's subspace. An axis without variance counts towards Q."""
        if self._projection is None:
            model = model_of(self.model)
            if isinstance(model, Subspace):
                model = self._floored(model.trimmed())
            self._projection = model
        return self._projection

    def _floored(self, model: Subspace) -> Subspace:
        if self.floor is None:
            return model
        units = model.divisor / (1 if model.scale is None else model.scale**2)
        least = model.axes**2 @ (units * self.floor)
        return replace(model, values=np.maximum(model.values, least))

    def moved(self, change: UnitChange) -> ProcessModel:
        """Return the model that gives the same statistics to rows in other units."""
        first = self.first_scale
        center = change(self.center)
        return replace(
            self,
            center=center * ~self.predictor.given if self.predictor else center,
            scale=self.scale * change.gain,
            first_scale=None if first is None else first * change.gain,
            regression=self.regression and self.regression.moved(change),
            evidence=self.evidence and self.evidence.moved(change),
        )

    def floor_of_q(self) -> float:
        """Return the mean of Q if each direction that it holds lay at the floor."""
        if self.floor is None or not self.is_linear:
            return 0.0
        return float(self.floor.mean()) * (len(self.center) - self.model.n_components_)

    def rounding(self) -> float:
        """Return the Q of mere rounding, which is all there is without a residual."""
        least = 1e-300 if self.is_linear else 1e-12
        return max(1e-10 * float(self.projection.variances.sum()), least)

    def textbook_limit(self, rate: float, gated: float = 0.0) -> float:
        """Return the limit of T² in theory, or 0 for a kernel or a floored model.

        ``gated`` is the share of the model's weight that came through the gate.
        """
        model = self.projection
        floored = self.floor is not None and model.values.sum() > model_of(
            self.model
        ).values.sum() * (1 + 1e-9)
        if floored or not self.is_linear:
            return 0.0
        n_axes = int(np.count_nonzero(model.values))
        # The gate hides the largest scores, which shrinks the model's variances.
        shrinkage = 1 - gated * (1 - censoring(n_axes, rate))
        return hotelling_limit(n_axes, model.n_effective, rate) / shrinkage

    def newest(self, rows: Array) -> Array:
        """Return stacked or expanded rows without their past."""
        return rows[..., -len(self.center) :]

    def _levelled(self, rows: Array) -> Array:
        return rows if self.evidence is None else self.evidence.levelled(rows)

    def expanded(self, rows: Array) -> Array:
        """Return stacked rows as the regression sees them."""
        rows = self._levelled(rows)
        return rows if self.regression is None else self.regression.expanded(rows)

    def _constant_columns(self) -> Array:
        if self._constant is None:
            least = _LEAST_SCALE * np.abs(self.center)
            self._constant = np.flatnonzero(np.abs(self.scale - least) <= 1e-6 * least)
        return self._constant

    def prepared(self, rows: Array, seed: int | None = None) -> Array:
        """Return stacked rows as the model sees them, in shape (rows, features).

        With a ``seed``, gaps behind a regression are drawn: residuals from a past that
        was filled with its mean would be too small to learn from.
        """
        rows = self.expanded(rows)
        if predictor := self.predictor:
            rows = rows if seed is None else predictor.filler.draw(rows, seed)
            gaps = np.isnan(self.newest(rows))
            rows = predictor.residuals(predictor.filler.fill(rows))
            if gaps.any():
                rows[gaps & ~predictor.given] = np.nan
        with np.errstate(over="ignore"):
            scaled = (rows - self.center) / self.scale
        if len(constant := self._constant_columns()):
            # The rounding of float32 is no change.
            scaled[:, constant] *= np.abs(scaled[:, constant]) > 0.5
        if self.unseen is not None:
            scaled[:, self.unseen] = np.nan
        bounded = scaled.flags.c_contiguous and is_bounded(scaled, _WILDEST)
        return scaled if bounded else np.clip(scaled, -_WILDEST, _WILDEST)

    def statistics(self, rows: Array, seed: int | None = None) -> Array:
        """Return T² and Q, in shape (rows, 2).

        With a ``seed``, they are those that the rows might have had without their gaps
        and bad cells. Limits must hold for such rows, whose statistics are the largest.
        """
        prepared = self.prepared(rows, seed)
        if seed is not None and (imputer := getattr(self.projection, "imputer", None)):
            prepared = imputer.draw(prepared, seed)
        statistics = self.projection.distances(prepared)
        if self.reach < np.inf:
            statistics[:, 1] *= np.maximum(
                squared_norms(prepared) / (self.reach or 1), 1
            )
        return statistics

    def trusted(self, rows: Array) -> Array:
        """Mark the stacked rows that the model takes for normal operation."""
        if not self.is_robust:
            return np.ones(len(rows), dtype=bool)
        prepared = LocalRows(self.prepared(rows, 0), WITH_GAPS)
        return np.asarray(self.model.membership(given(self.model, prepared)) >= _FAULTY)

    def imputed(self, rows: Array) -> Array:
        """Return the newest part of stacked rows, with its gaps filled."""
        filled = present = self.newest(rows)
        if predictor := self.predictor:
            filled = self.newest(predictor.filler.fill(self.expanded(rows)))
        elif self.is_linear:
            filled = self.center + self.scale * self.projection.imputed(
                self.prepared(rows)
            )
        return np.where(np.isnan(present), filled, present)

    def contributions(self, rows: Array) -> Array:
        """Return each column's part of T² and Q, in shape (rows, 2, features)."""
        return self.projection.contributions(self.prepared(rows))

    def blame(self, rows: Array) -> Array:
        """Return each sensor's blame and its offset, in shape (2, rows, features).

        The blame is the factor by which mending that sensor lowers the row's distance.
        A missing sensor or an input gets NaN, as do all under a kernel.
        """
        if not self.is_linear:
            return np.full((2, len(rows), len(self.center)), np.nan)
        model = self.projection
        prepared = self.prepared(rows)
        inputs = self.predictor.given if self.predictor else np.zeros(1, dtype=bool)
        n_left = len(self.center) - inputs.sum() - len(model.axes)
        noise = max(model.residual / model.divisor / max(n_left, 1), self.rounding())
        factors, offsets = reconstruction(model, model.filled(prepared), noise)
        return np.where(
            np.isnan(prepared) | inputs, np.nan, [factors, offsets * self.scale]
        )

    def _scaled_by(self, centre: Array, deviations: Array) -> ProcessModel:
        """Take on the raw columns' centres and deviations, where 0 is a constant."""
        if self.predictor:
            centre = centre * ~self.predictor.given
        if self.first_scale is not None:
            least = np.maximum(deviations, _LEAST_SCALE * self.first_scale)
            return replace(
                self, center=centre, scale=np.where(deviations > 0, least, self.scale)
            )
        # A scale of 1 for a constant column would let its units decide what is a fault.
        sizes = np.where(
            centre != 0, np.abs(centre), min(deviations[deviations > 0], default=1.0)
        )
        scale = np.where(deviations > 0, deviations, _LEAST_SCALE * sizes)
        return replace(self, center=centre, scale=scale, first_scale=scale)

    def derived(self, rules: Rules | None, n_rows: int) -> ProcessModel:
        """Derive the model from the moments, and the scales too if ``rules`` say so."""
        assert self.regression is not None
        process = replace(self)
        if rules and rules.scale:
            raw = self.regression.moments.expected()
            variances = self.newest(raw.scatter.diagonal) / raw.divisor
            centre = self.newest(raw.mean)
            variances = without_single_rounding(variances, centre, rules.single)
            process = self._scaled_by(centre, column_scales(variances, centre, 0.0))
        moments = self.regression.residual_moments(process.center)
        process.model = of_moments(self.model, moments.rescaled(process.scale), n_rows)
        return process

    def _regressed(self, rows: Rows, weights: Array | None = None) -> ProcessModel:
        """Fit the regression to stacked rows, if there is one."""
        if (regression := self.regression) is None:
            return self
        if regression.inputs:
            rows = ConvertedRows(rows, regression.expanded, regression.width)
        if self.is_robust:
            centre, scale = robust_scaling(rows, ones(rows.shape[0]))
            wild = np.abs(rows.whole() - centre) > _WILD * scale
            rows = LocalRows(np.where(wild, np.nan, rows.whole()), WITH_GAPS)
        decay = decay_per_row(half_life_of(self.model))
        moments = moments_of_table(
            Moments.empty(regression.width), rows, weights, decay
        )
        return replace(self, regression=replace(regression, moments=moments))

    def fitted(
        self,
        rows: Rows,
        normal: Array,
        rules: Rules | None = None,
        robustly: bool = False,
        kept: Array | None = None,
    ) -> ProcessModel:
        """Fit stacked rows; the scales too, if ``rules`` are given and say so.

        Unless the model is exact, the regression and the scales come from the stacked
        ``normal`` rows, which are those that are trusted in an excerpt. Only the rows
        that are ``kept`` count, if some are marked.
        """
        size = len(self.center)
        weights = None if kept is None else 1.0 * kept
        if _is_exact(self.model):
            return self._regressed(rows, weights).derived(rules, rows.shape[0])
        process = self._regressed(LocalRows(normal, WITH_GAPS))
        if rules and rules.scale:
            # A row that a cellwise model trusts may still hold bad cells.
            scaling = (
                robust_scaling
                if robustly or hasattr(self.model, "repair")
                else plain_scaling
            )
            present = LocalRows(
                self.newest(normal), WITH_GAPS._replace(single=rules.single)
            )
            ages = ageing(len(normal), decay_per_row(half_life_of(self.model)))
            process = process._scaled_by(*scaling(present, ages, 0.0))
        prepared = ConvertedRows(rows, lambda block: process.prepared(block, 0), size)
        model = variant(self.model)
        if self.is_robust and self.is_linear and rows.stored() is None:
            # A stream gives a robust fit's answer in one pass; a descent takes many.
            model = prepared.fold(
                lambda _, block, own: model.partial_fit(block, None, own),
                model,
                weights,
            )
        else:
            model = check_interface(trained_copy(model, "fit", prepared, weights))
        # The model keeps no array with an entry for each row.
        vars(model).pop("memberships_", None)
        reach = (
            np.inf
            if self.is_linear
            else squared_norms(process.prepared(normal, 0)).max()
        )
        return replace(process, model=model, reach=float(reach))

    def with_a_count(
        self, rules: Rules, rows: Rows, normal: Array, kept: Array | None = None
    ) -> ProcessModel:
        """Turn a share into a count that leaves a residual, and lay the floor."""
        size = len(self.center)
        watched = size - len(rules.inputs)
        process = self
        if isinstance(rules.n_components, float):
            count = min(self.model.n_components_, max(watched - 1, 1))
            process = replace(self, model=started(self.model, size, n_components=count))
            exact = _is_exact(self.model)
            process = (
                process.derived(None, rows.shape[0])
                if exact
                else process.fitted(rows, normal, kept=kept)
            )
        if process.model.n_components_ >= watched:
            return process
        variances = Observed.of_block(self.newest(normal), ones(len(normal))).variances
        return replace(process, floor=FLOOR * np.where(rules.scale, 1.0, variances))

    def updated(self, rows: Array, rules: Rules) -> ProcessModel:
        """Return the process model after more stacked rows of normal operation."""
        n_rows = self.model.n_samples_seen_
        if self.regression and _is_exact(self.model):
            decay = decay_per_row(half_life_of(self.model))
            regression = self.regression.updated(self._levelled(rows), decay)
            process = replace(self, regression=regression)
            return process.derived(
                None if self.first_scale is None else rules, n_rows + len(rows)
            )
        prepared = self.prepared(rows, n_rows % 2**32)
        model = trained_copy(self.model, "partial_fit", LocalRows(prepared, WITH_GAPS))
        return replace(
            self,
            model=model,
            reach=max(self.reach, float(squared_norms(prepared).max())),
        )
