"""RKF-PCA2 on a stream: a coreset is fitted now and then, and moments count between."""

from __future__ import annotations

from dataclasses import field, replace
from functools import partial

import numpy as np

from .._linear.moments import Moments
from .._linear.subspace import Subspace
from .._numerics.arrays import DENSE_ENTRIES, Array, decayed_sums, ones, squared_norms
from .._numerics.eigen import orientation
from .._numerics.records import LastResult, record, unsaved
from .._numerics.rows import LocalRows, Report, Rows, block_length
from .._numerics.units import UnitChange, with_ties
from .._numerics.weights import Discounts, Weights, ageing, half_life_of
from .._robust.schedule import YOUNG_ROWS, Schedule
from .._statistics.quantiles import quantile
from .._statistics.sampling import offered_weights
from .coreset import Coreset
from .model import KernelModel
from .rkf_pca2 import KernelFit, KernelMethod

# An exact fit of this many rows holds 200 MB and takes a second or two.
_MOST_EXACT_ROWS = 5000
# Enough to bring clustered data within a degree of the exact fit.
_AUTOMATIC_LANDMARKS = 512
# Once a stream outweighs this many coresets, a falling share of its rows is offered.
# A sample of that size is about as accurate as the coreset itself.
_SIZES_OFFERED = 5
# The share falls faster at first, until it is this much below one over the length.
_MOST_THINNING = 2.5
# The coreset is thinned before a fit if it has grown so much, and in any case so much.
_SIZES_FITTED = 1.25
_SIZES_HELD = 4
# A row is a surprise if it lies further from the span than this share of the fitted
# ones.
_USUAL = 0.9
# Under a shorter half-life, fits would come too often to be made unasked.
_LEAST_HALF_LIFE = 100
# The span is fitted again once the scales of the columns have moved by this share.
_MOST_DRIFT = 0.02
# This many rows tell the signs of the axes.
_N_SIGN_ROWS = 64


@record
class PooledSpan:
    """A ``wide`` model with spare axes, and the ``moments`` of the rows' scores on it.

    ``off`` sums the rows' squared distances from it. One beyond ``limit`` is a
    surprise.
    """

    wide: KernelModel
    moments: Moments
    off: float = 0.0
    limit: float = np.inf

    def examined(
        self, block: Array, method: KernelMethod
    ) -> tuple[Array, Array, Array]:
        """Return the rows' scores, squared distances, and shares that count."""
        scores, off, prior, _ = self.wide.examined(block)
        errors = off + squared_norms(
            scores[:, method.n_components or scores.shape[1] :]
        )
        memberships = self.wide.membership_function.memberships(errors)
        return scores, off, prior * memberships**method.rule.power

    def pooled(
        self, scores: Array, off: Array, weights: Weights, trust: Discounts, fade: float
    ) -> PooledSpan:
        """Add rows, which have aged the earlier ones by ``fade``."""
        moments = self.moments.decayed(fade)
        if (counted := weights * trust).any():
            moments = moments.merged(moments.of_block(scores, weights, trust))
        return replace(
            self, moments=moments, off=fade * self.off + float(counted @ off)
        )

    def surprises(self, off: Array, trust: Array) -> Array:
        """Mark the rows that are refused, or that the span does not hold."""
        return (trust == 0) | (off > self.limit)

    def model(self, count: int | None) -> KernelModel:
        """Return the leading components of the rows so far."""
        subspace = self.wide.subspace.within(Subspace.of(self.moments, count), self.off)
        return replace(self.wide, subspace=subspace)


@record
class KernelStream:
    """A coreset, the ``span`` of its last fit, and the last model that was read.

    ``weight`` and ``n_rows`` count all rows of positive weight, offered or not. Without
    a span, each read fits the coreset. If ``automatic``, the fit of a large table takes
    landmarks.
    """

    method: KernelMethod
    n_landmarks: int | None
    coreset: Coreset
    last: LastResult[KernelModel] = field(default_factory=LastResult)
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    weight: float = 0.0
    n_rows: int = 0
    automatic: bool = False
    span: PooledSpan | None = None
    schedule: Schedule = field(default_factory=lambda: Schedule(YOUNG_ROWS))
    # Those of a table that has just been fitted.
    scores: Array | None = unsaved()

    def fitted(
        self, rows: Rows, weights: Weights, decay: float, report: Report
    ) -> tuple[KernelStream, Array]:
        """Return the stream that continues a fit of a table, and its memberships."""
        has_rows = self.method.kernel.function != "precomputed"
        bulky = rows.is_sparse and len(weights) * rows.n_columns > DENSE_ENTRIES
        n_landmarks = self.n_landmarks
        if self.automatic and has_rows and (len(weights) > _MOST_EXACT_ROWS or bulky):
            n_landmarks = max(_AUTOMATIC_LANDMARKS, 2 * (self.method.n_components or 0))
        discounts = ageing(len(weights), decay)
        fit = self.method.fit(rows, weights, discounts, n_landmarks, report)
        state = replace(
            self,
            last=LastResult(fit.model, stale=False),
            objectives=fit.objectives,
            converged=fit.converged,
            weight=float(weights @ discounts),
            n_rows=int(np.count_nonzero(weights)),
        )
        state.scores = fit.scores
        if has_rows:
            state.coreset = self.coreset.standing_for(rows, weights, discounts)
        return state, fit.memberships

    def updated(
        self, rows: Rows, weights: Weights | None, decay: float
    ) -> KernelStream:
        """Return the stream after a table of further rows."""
        kernel = self.method.kernel
        probe = replace(kernel, gamma=kernel.gamma or 1 / rows.n_columns)

        def step(state: KernelStream, block: Array, counts: Array) -> KernelStream:
            # A fit may be put off, so raise now on the rows that it could not take.
            probe.diagonal(block)
            state._add(block, counts, decay)
            if probe.may_be_undefined and len(held := state.coreset.rows):
                check = partial(probe.matrix, held)
                LocalRows(block).reduce(check, lambda *_: held, width=len(held))
            return state

        return rows.fold(step, replace(self, last=self.last.outdated()), weights)

    def moved(self, change: UnitChange) -> KernelStream:
        """Return the stream of the same rows in other units."""
        state = replace(self, coreset=self.coreset.moved(change))
        state.last = LastResult(self.last.value and self.last.value.moved(change))
        if self.span is not None:
            state.span = replace(self.span, wide=self.span.wide.moved(change))
            state.schedule = self.schedule.moved(change, _MOST_DRIFT)
        return state

    def without_rows(self) -> KernelStream:
        """Return the stream as it is: a kernel's components are sums over rows."""
        return self

    def model(self) -> KernelModel:
        """Return the model of the rows so far."""
        return self.last.read(self._refitted)

    def _fit_of_coreset(self, is_wide: bool) -> KernelFit:
        held = self.coreset
        rows = with_ties(held.rows, held.rounding)
        weights = held.weights
        discounts = held.discounts
        if not (weights * discounts).any():
            # One row at the origin gives a model without variance.
            rows = np.zeros((1, rows.shape[1]))
            weights = ones(1)
            discounts = ones(1)
        fit = self.method.fit(
            LocalRows(rows),
            weights,
            discounts / discounts.max(),
            self.n_landmarks,
            is_wide=is_wide,
        )
        self.objectives = fit.objectives
        self.converged = fit.converged
        return fit

    def _refitted(self, earlier: KernelModel | None) -> KernelModel:
        if self.span is None:
            model = self._fit_of_coreset(is_wide=False).model
        else:
            model = self.span.model(self.method.n_components)
        if earlier is not None:
            rows, weights = self.coreset.probes(_N_SIGN_ROWS)
            new, old = (each.subspace.scores(rows).T for each in (model, earlier))
            model.subspace = model.subspace.signed(orientation(new * weights, old))
        return model

    # The steps below work in place, on a copy that no estimator holds yet.

    def _add(self, block: Array, weights: Array, decay: float) -> None:
        counts = np.cumsum(weights > 0) + self.n_rows
        start = 0
        while start < len(block):
            if counts[start] > self.schedule.due:
                self._renew(half_life_of(decay))
            stop = int(np.searchsorted(counts, self.schedule.due, side="right"))
            if self.span is not None:
                stop = min(stop, start + block_length(self.coreset.size))
                stop = start + self._pool(
                    self.span, block[start:stop], weights[start:stop], decay
                )
            self._offer(block[start:stop], weights[start:stop], decay)
            start = stop

    def _pool(
        self, span: PooledSpan, block: Array, weights: Array, decay: float
    ) -> int:
        """Count rows in the span until a fit is due, and return how many that were."""
        scores, off, trust = span.examined(block, self.method)
        stop = len(block)
        if len(places := np.flatnonzero(weights)):
            surprises = span.surprises(off, trust)[places]
            self.schedule, count = self.schedule.watched(surprises, self.n_rows)
            stop = stop if count == len(places) else int(places[count])
        trust = trust[:stop] * ageing(stop, decay)
        self.span = span.pooled(
            scores[:stop], off[:stop], weights[:stop], trust, decay**stop
        )
        return stop

    def _offer(self, block: Array, weights: Array, decay: float) -> None:
        """Let a share of some rows into the coreset."""
        totals = decayed_sums(weights, decay, self.weight)
        present = weights > 0
        offered: Array = np.zeros(len(block))
        length = totals[present] / (_SIZES_OFFERED * self.coreset.size)
        least = length * np.clip(np.sqrt(length), 1, _MOST_THINNING)
        offered[present] = offered_weights(weights[present], least, self.n_rows)
        kept = offered > 0
        discounts = ageing(len(block), decay)[kept]
        self.coreset = self.coreset.extended(
            block[kept], offered[kept], discounts, decay ** len(block)
        )
        # While most rows are offered, thinning them all at once saves most of the time.
        is_short = self.span and self.schedule.size < _SIZES_OFFERED * self.coreset.size
        self.coreset = self.coreset.within(_SIZES_HELD if is_short else _SIZES_FITTED)
        self.weight = float(totals[-1])
        self.n_rows += len(least)

    def _renew(self, half_life: float) -> None:
        """Fit the coreset, and start the moments from its rows."""
        if len(self.coreset.rows) >= _SIZES_FITTED * self.coreset.size:
            self.coreset = self.coreset.thinned(len(self.coreset.rows))
        held = self.coreset
        counted = held.weights * held.discounts
        if half_life < _LEAST_HALF_LIFE or not counted.any():
            self.span = None
            self.schedule = Schedule(self.n_rows + YOUNG_ROWS)
            return
        wide = self._fit_of_coreset(is_wide=True).model
        span = PooledSpan(wide, Moments.empty(len(wide.subspace.values)))
        found = LocalRows(held.rows).collect(
            lambda block: np.column_stack(span.examined(block, self.method)),
            width=len(held.rows),
        )
        scores = np.ascontiguousarray(found[:, :-2])
        off, trust = found[:, -2:].T
        # Without the margin, rounding would surprise a span that holds every row.
        span.limit = (
            quantile(off, counted * trust, _USUAL)
            + 1e-9 * wide.membership_function.scale
        )
        self.span = span.pooled(scores, off, held.weights, held.discounts * trust, 1.0)
        usual = np.average(span.surprises(off, trust), weights=counted)
        self.schedule = self.schedule.renewed(self.n_rows, half_life, float(usual))
