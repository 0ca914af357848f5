"""Moments of rows with gaps, by EM: in passes over a table, or block by block."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._linear.moments import Moments, Observed
from .._linear.scatter import ScatterMatrix, Sketch
from .._linear.tables import updated, with_rows
from .._numerics.arrays import Array, affordable_rows, ones
from .._numerics.records import record, unsaved
from .._numerics.rows import (
    WITH_GAPS,
    LocalRows,
    Rows,
    check_row_sizes,
    has_gaps,
    useful_rows,
)
from .._numerics.units import UnitChange
from .._numerics.weights import Discounts, Weights, ageing, effective_count
from .._statistics.sampling import even_places
from .filler import NARROW, Filler, Predictor
from .iteration import settle, start_from
from .patterns import (
    MissingnessPattern,
    Patterns,
    across,
    keeps_patterns,
    known_columns,
    patterns_of,
    seen_columns,
    stacked,
)

# Rows are filled in blocks of this many, or of one per column, at fixed places.
BLOCK_ROWS = 256
# A block that moves the estimate by this many sampling errors waits for the next block.
# Its last few rows may begin a new regime, and would confirm their own filling.
_SURPRISE = 3.0
# EM stops at these shares of the sampling error: between the blocks of a stream, for a
# result, and for a result that must not show where EM started.
_PASSING = 5e-2
ROUGH = 1e-2
FINE = 1e-3
MOST_PASSES = 200
# A longer table is sampled first, and then gets at most this many passes.
_SAMPLE_ROWS = 20_000
_LAST_PASSES = 30


@record
class GapMoments:
    """Moments by missingness pattern, their last ``estimate``, and rows that wait.

    ``fade`` is the ageing that the patterns and the estimate still owe. ``converged``
    tells whether EM settled on the rows that were last taken in.
    """

    patterns: Patterns
    estimate: Moments
    rows: Array
    weights: Weights
    discounts: Discounts
    fade: float = 1.0
    converged: bool = True
    _absorbed: GapMoments | None = unsaved()

    @classmethod
    def of(
        cls, patterns: Patterns, estimate: Moments, converged: bool = True
    ) -> GapMoments:
        """Return patterns for which no row waits."""
        rows = np.empty((0, len(estimate.mean)))
        return cls(patterns, estimate, rows, ones(0), ones(0), 1.0, converged)

    def simplest(self) -> AnyMoments:
        """Return plain moments if nothing is left open."""
        closed = (
            len(self.patterns) == 1
            and self.patterns[0].seen.all()
            and not len(self.rows)
        )
        if closed and self.converged:
            return self.patterns[0].moments.decayed(self.fade)
        return self

    def decayed(self, factor: float) -> GapMoments:
        """Discount every row by ``factor``."""
        return replace(self, discounts=factor * self.discounts, fade=factor * self.fade)

    def rescaled(self, scale: Array) -> GapMoments:
        """Return the moments of the same rows with each column divided by ``scale``."""
        return self.moved(UnitChange(1 / scale, np.zeros(len(scale))))

    def moved(self, change: UnitChange) -> GapMoments:
        """Return the moments of the same rows in other units."""
        patterns = tuple(
            MissingnessPattern(
                pattern.seen,
                pattern.moments.moved(
                    change if pattern.is_whole else change.only(pattern.seen)
                ),
            )
            for pattern in self.patterns
        )
        estimate = self.estimate.moved(change)
        return replace(
            self, patterns=patterns, estimate=estimate, rows=change(self.rows)
        )

    def known(self) -> Array:
        """Mark the columns that have had a value."""
        waiting = seen_columns(self.rows)
        return known_columns(self.patterns, len(waiting)) | waiting

    def _with_waiting_rows(self, tol: float) -> tuple[GapMoments, float]:
        """Take in the waiting rows; also return how far they moved the estimate."""
        old = tuple(
            MissingnessPattern(pattern.seen, pattern.moments.decayed(self.fade))
            for pattern in self.patterns
        )
        estimate = self.estimate.decayed(self.fade)
        rows = LocalRows(self.rows, WITH_GAPS)
        if not (counted := self.weights * self.discounts).any():
            found = across(old, estimate, tol)
            converged = self.converged and found.converged
            return GapMoments.of(old, found.estimate, converged), 0.0
        if not old:
            return first_em(estimate, rows, self.weights, self.discounts, tol), np.inf
        new = self.known() & ~known_columns(old, len(estimate.mean))
        if new.any():
            estimate = Observed.of_block(self.rows, counted).start(estimate, new)
            if not keeps_patterns(estimate):
                old = (MissingnessPattern(old[0].seen, estimate),)
        if counted.sum() > sum(pattern.moments.weight for pattern in old):
            start = start_from(
                estimate.decayed(0.0), rows, self.weights, self.discounts
            )
            known = seen_columns(self.rows)
            start = _borrowing(start, known, estimate, self.known())
            estimate = estimate.merged(start)
        return run_em(old, estimate, rows, self.weights, self.discounts, tol)

    def absorbed(self) -> GapMoments:
        """Return the state in which no row waits."""
        if self._absorbed is None:
            tol = ROUGH
            counted = self.weights * self.discounts
            if counted.any() and not np.any(self.estimate.filled):
                # Nothing has been filled for good, so the answer is a batch fit's.
                count = effective_count(self.weights, self.discounts)
                tol = tolerance(self.estimate, count)
            self._absorbed = self._with_waiting_rows(tol)[0]
        return self._absorbed

    def expected(self) -> Moments:
        """Return the moments that the rows are expected to have without their gaps."""
        return self.absorbed().estimate


# Plain moments, or those that still have gaps to fill.
AnyMoments = Moments | GapMoments


def tolerance(form: Moments, n_rows: float) -> float:
    """Return the change at which EM stops on a table that it sees whole."""
    long = form.n_effective + n_rows > len(form.mean)
    return FINE if long and keeps_patterns(form) else ROUGH


def run_em(
    old: Patterns,
    estimate: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    tol: float,
    passes: int = MOST_PASSES,
) -> tuple[GapMoments, float]:
    """Add rows to ``old`` patterns by EM; also return how far the first pass moved."""
    if not old and isinstance(estimate.scatter, Sketch):
        # New rows are compressed only as they are merged into a pattern.
        old = (
            MissingnessPattern(
                np.zeros(rows.n_columns, dtype=bool), estimate.decayed(0.0)
            ),
        )
    form = estimate.emptied()
    inner = True
    patterns = old

    def one_pass(estimate: Moments, predictor: Predictor) -> Moments:
        nonlocal patterns, inner
        summarise = partial(patterns_of, form, predictor)
        fresh = rows.reduce(summarise, partial(stacked, predictor), weights, discounts)
        patterns = stacked(predictor, old, fresh)
        found = across(patterns, estimate, tol)
        inner = found.converged
        return found.estimate

    found = settle(one_pass, estimate, tol, passes)
    state = GapMoments.of(patterns, found.estimate, found.converged and inner)
    return state, found.first_change


def first_em(
    form: Moments, rows: Rows, weights: Weights, discounts: Discounts, tol: float
) -> GapMoments:
    """Run EM from scratch on a table that can be held in memory."""
    table = (rows, weights, discounts)
    size = rows.n_columns
    is_short = 2 * effective_count(weights, discounts) < size
    if not is_short or isinstance(form.scatter, Sketch):
        return run_em((), start_from(form, *table), *table, tol)[0]
    # Few rows are far quicker to iterate on as a factor than as a scatter matrix.
    factored = replace(Moments.factored(size, size), center=form.center)
    found = first_em(factored, *table, tol)
    whole = MissingnessPattern(found.known(), form.merged(found.estimate))
    if keeps_patterns(form):
        state, _ = run_em((), whole.moments, *table, tol, passes=1)
        return replace(state, converged=found.converged)
    return GapMoments.of((whole,), whole.moments, found.converged)


def opened(moments: AnyMoments) -> GapMoments:
    """Return moments that can take rows with gaps."""
    if isinstance(moments, GapMoments):
        return moments
    size = len(moments.mean)
    scatter = moments.scatter
    if isinstance(scatter, Sketch) and scatter.max_rank >= size and size <= NARROW:
        # Filled cells have none of the digits that a full factor is kept for.
        moments = replace(moments, scatter=ScatterMatrix(scatter.whole()))
    whole = MissingnessPattern(np.ones(size, dtype=bool), moments)
    return GapMoments.of((whole,) if moments.weight else (), moments)


def with_block(
    moments: AnyMoments, block: Array, weights: Weights, discounts: Discounts
) -> AnyMoments:
    """Add a checked block. Complete rows count exactly, unless others are waiting."""
    if isinstance(moments, Moments) and not has_gaps(block):
        return with_rows(moments, LocalRows(block), weights, discounts)
    block, weights, discounts = useful_rows(block, weights, discounts)
    check_row_sizes(block, weights)
    firsts = np.append(np.flatnonzero(np.isnan(block).any(axis=1)), len(block))
    length = max(BLOCK_ROWS, affordable_rows(block.shape[1], 0, block.shape[1]))
    start = 0
    while start < len(block):
        first = firsts[np.searchsorted(firsts, start)]
        if isinstance(moments, Moments) and first > start:
            span = slice(start, first)
            moments = with_rows(
                moments, LocalRows(block[span]), weights[span], discounts[span]
            )
        else:
            state = opened(moments)
            span = slice(start, start + length - len(state.rows) % length)
            state = replace(
                state,
                rows=np.concatenate([state.rows, block[span]]),
                weights=np.concatenate([state.weights, weights[span]]),
                discounts=np.concatenate([state.discounts, discounts[span]]),
            )
            moments = state
            waiting = len(state.rows)
            if waiting == 2 * length or (waiting == length and state.patterns):
                piled, change = state._with_waiting_rows(_PASSING)
                if change < _SURPRISE or waiting > length:
                    moments = piled.simplest()
        start = span.stop
    return moments


def updated_with_gaps(
    moments: AnyMoments, rows: Rows, weights: Weights | None, decay: float
) -> AnyMoments:
    """Add rows that arrive in order, each ageing all earlier ones by ``decay``."""
    if isinstance(moments, Moments) and not rows.has_gaps():
        return updated(moments, rows, weights, decay)

    def step(moments: AnyMoments, block: Array, counts: Array) -> AnyMoments:
        return with_block(
            moments.decayed(decay ** len(block)),
            block,
            counts,
            ageing(len(block), decay),
        )

    return rows.fold(step, moments, weights)


def merged_moments(first: AnyMoments, second: AnyMoments) -> AnyMoments:
    """Return the moments of both sets of rows together."""
    if isinstance(first, Moments) and isinstance(second, Moments):
        return first.merged(second)
    ours = opened(first).absorbed()
    theirs = opened(second).absorbed()
    # Neither side's estimate of a column that it has never seen may count.
    estimate, other = (
        _borrowing(one.estimate, one.known(), two.estimate, two.known())
        for one, two in ((ours, theirs), (theirs, ours))
    )
    estimate = estimate.merged(other)
    if keeps_patterns(estimate):
        patterns = stacked(Predictor.of(estimate), ours.patterns, theirs.patterns)
    else:
        patterns = (MissingnessPattern(ours.known() | theirs.known(), estimate),)
    return GapMoments.of(patterns, across(patterns, estimate, FINE).estimate).simplest()


def _borrowing(
    estimate: Moments, known: Array, source: Moments, others: Array
) -> Moments:
    """Give an estimate the means and variances of the columns that it lacks."""
    lent = others & ~known
    if not (lent.any() and estimate.weight):
        return estimate
    totals = np.full(len(lent), source.weight)
    return Observed(totals, source.mean, source.scatter.diagonal).start(estimate, lent)


def filler_of(moments: AnyMoments, wary: bool = False) -> Filler:
    """Return what fills the gaps of further rows."""
    if isinstance(moments, GapMoments):
        return Filler(moments.expected(), moments.known(), wary)
    return Filler(moments, np.full(len(moments.mean), moments.weight > 0), wary)


def has_converged(moments: AnyMoments) -> bool:
    """Tell whether EM, if there was any, settled within its passes."""
    return isinstance(moments, Moments) or moments.absorbed().converged


def em_pass(
    earlier: AnyMoments, rows: Rows, weights: Weights, discounts: Discounts
) -> GapMoments:
    """Follow a small change of the weights by one pass of EM over a table."""
    state, _ = run_em((), earlier.expected(), rows, weights, discounts, ROUGH, 1)
    return replace(state, converged=has_converged(earlier))


def fit_em(
    form: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    exactly: bool = True,
) -> GapMoments:
    """Run EM on a table until it settles; the moments take the form of ``form``."""
    counted = weights * discounts
    form = opened(form).estimate
    observed = Observed.of(rows, counted)
    if not observed.totals.any():
        raise ValueError("Every cell of X is missing, so there is nothing to fit.")
    places = np.flatnonzero(counted)
    size = affordable_rows(rows.n_columns, BLOCK_ROWS, _SAMPLE_ROWS)
    if len(places) > size:
        # A sample brings the passes over all rows near their end.
        places = places[even_places(len(places), size)]
        sample = LocalRows(rows.take(places), WITH_GAPS)
        start = first_em(form, sample, weights[places], discounts[places], ROUGH)
        unseen = (observed.totals > 0) & ~start.known()
        estimate = observed.start(start.estimate, unseen)
        return run_em((), estimate, rows, weights, discounts, ROUGH, _LAST_PASSES)[0]
    tol = tolerance(form, effective_count(weights, discounts)) if exactly else ROUGH
    return first_em(form, rows, weights, discounts, tol)


def moments_of_table(
    form: Moments, rows: Rows, weights: Weights | None, decay: float
) -> AnyMoments:
    """Return the moments of a whole table, in one pass if it has no gaps."""
    if not rows.has_gaps():
        return updated(form, rows, weights, decay)
    n_rows = rows.shape[0]
    weights = ones(n_rows) if weights is None else weights
    return fit_em(form, rows, weights, ageing(n_rows, decay)).simplest()
