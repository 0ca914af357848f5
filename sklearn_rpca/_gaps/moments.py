"""Moments of a stream of rows with gaps, which are filled block by block."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._linear.moments import Moments
from .._linear.observed import Observed
from .._linear.scatter import ScatterMatrix, Sketch
from .._linear.tables import followed_by, including
from .._numerics.arrays import Array, affordable_rows, refuse_overflow
from .._numerics.records import record, unsaved
from .._numerics.rows import LocalRows, Rows, has_gaps
from .._numerics.weights import Discounts, Weights, ageing
from .filler import NARROW, Filler, Predictor
from .piles import (
    Pile,
    Piles,
    can_pile,
    change,
    known_columns,
    piles_of,
    seen_columns,
    settled,
    stacked,
)

# Rows are filled in blocks of this many, or of one per column, at fixed places.
BLOCK_ROWS = 256
# A block is filled twice, and up to this many times if it outweighs what went before.
MOST_ROUNDS = 50
# The steps across piles after each filling, and at most when a result is read.
_STEPS_PER_ROUND, MOST_PILE_STEPS = 3, 300
# EM stops at this change in standard units: well under the sampling error of a block
# on a stream or of a wide table, and small enough to hide where it started otherwise.
ROUGH, FINE = 1e-3, 1e-5


@record("gap_moments")
@dataclass(slots=True)
class GapMoments:
    """Piles, the ``estimate`` that they last gave, and rows that wait for their block.

    ``fade`` is the ageing that the piles and the estimate still owe.
    """

    piles: Piles
    estimate: Moments
    rows: Array
    weights: Weights
    discounts: Discounts
    fade: float = 1.0
    _expected: Moments | None = unsaved()

    @classmethod
    def of(cls, piles: Piles, estimate: Moments) -> GapMoments:
        """Return piles for which no row waits."""
        return cls(
            piles, estimate, np.empty((0, len(estimate.mean))), *np.empty((2, 0))
        )

    def simplest(self) -> AnyMoments:
        """Return plain moments if nothing is left open."""
        closed = (
            len(self.piles) == 1 and self.piles[0].seen.all() and not len(self.rows)
        )
        return self.piles[0].moments.faded(self.fade) if closed else self

    def faded(self, factor: float) -> GapMoments:
        """Discount every row by ``factor``."""
        return replace(self, discounts=factor * self.discounts, fade=factor * self.fade)

    def rescaled(self, scale: Array) -> GapMoments:
        """Return the moments of the same rows with each column divided by ``scale``."""
        piles = tuple(
            Pile(
                pile.seen,
                pile.moments.rescaled(scale if pile.is_whole else scale[pile.seen]),
            )
            for pile in self.piles
        )
        estimate = self.estimate.rescaled(scale)
        return replace(self, piles=piles, estimate=estimate, rows=self.rows / scale)

    def known(self) -> Array:
        """Mark the columns that have had a value."""
        waiting = seen_columns(self.rows)
        return known_columns(self.piles, len(waiting)) | waiting

    def absorbed(self) -> GapMoments:
        """Pile up the waiting rows."""
        old = tuple(
            Pile(pile.seen, pile.moments.faded(self.fade)) for pile in self.piles
        )
        estimate, counted = (
            self.estimate.faded(self.fade),
            self.weights * self.discounts,
        )
        if not counted.any():
            return GapMoments.of(old, estimate)
        new = self.known() & ~known_columns(old, len(estimate.mean))
        rounds = MOST_ROUNDS if new.any() or counted.sum() > estimate.weight else 2
        if new.any():
            estimate = Observed.of_block(self.rows, counted).start(estimate, new)
            if old and not can_pile(estimate):
                old = (Pile(old[0].seen, estimate),)
        for _ in range(rounds):
            earlier, predictor = estimate, Predictor.of(estimate)
            fresh = piles_of(
                estimate.emptied(), predictor, self.rows, self.weights, self.discounts
            )
            piles = stacked(predictor, old or no_piles(self.estimate), fresh)
            estimate = settled(piles, estimate, ROUGH, _STEPS_PER_ROUND)
            if change(earlier, estimate) < ROUGH:
                break
        return GapMoments.of(piles, estimate)

    def expected(self) -> Moments:
        """Return the moments that the rows are expected to have without their gaps."""
        if self._expected is None:
            state = self.absorbed()
            self._expected = settled(
                state.piles, state.estimate, ROUGH / 10, MOST_PILE_STEPS
            )
        return self._expected


# Plain moments, or those that still have gaps to fill.
AnyMoments = Moments | GapMoments


def no_piles(pattern: Moments) -> Piles:
    """Return nothing or, for a sketch, an empty pile to compress new rows into."""
    if not isinstance(pattern.scatter, Sketch):
        return ()
    return (Pile(np.zeros(len(pattern.mean), dtype=bool), pattern.faded(0.0)),)


def opened(moments: AnyMoments) -> GapMoments:
    if isinstance(moments, GapMoments):
        return moments
    size, scatter = len(moments.mean), moments.scatter
    if isinstance(scatter, Sketch) and scatter.max_rank >= size and size <= NARROW:
        # Filled cells have none of the digits that a full factor is kept for.
        moments = replace(moments, scatter=ScatterMatrix(scatter.whole()))
    whole = Pile(np.ones(size, dtype=bool), moments)
    return GapMoments.of((whole,) if moments.weight else (), moments)


def with_block(
    moments: AnyMoments, block: Array, weights: Weights, discounts: Discounts
) -> AnyMoments:
    """Add a checked block. Complete rows count exactly, unless others are waiting."""
    if isinstance(moments, Moments) and not has_gaps(block):
        return including(moments, LocalRows(block), weights, discounts)
    gaps = np.isnan(block)
    useful = ~gaps.all(axis=1) & (weights * discounts > 0)
    block, weights, discounts = block[useful], weights[useful], discounts[useful]
    # These rows may wait a while, so refuse now what would fail later.
    with np.errstate(over="ignore"):
        refuse_overflow(float(weights @ np.nansum(block**2, axis=1)))
    firsts = np.append(np.flatnonzero(gaps[useful].any(axis=1)), len(block))
    length, start = (
        max(BLOCK_ROWS, affordable_rows(block.shape[1], 0, block.shape[1])),
        0,
    )
    while start < len(block):
        first = firsts[np.searchsorted(firsts, start)]
        if isinstance(moments, Moments) and first > start:
            span = slice(start, first)
            moments = including(
                moments, LocalRows(block[span]), weights[span], discounts[span]
            )
        else:
            state = opened(moments)
            span = slice(start, start + length - len(state.rows))
            state = replace(
                state,
                rows=np.concatenate([state.rows, block[span]]),
                weights=np.concatenate([state.weights, weights[span]]),
                discounts=np.concatenate([state.discounts, discounts[span]]),
            )
            moments = (
                state.absorbed().simplest() if len(state.rows) == length else state
            )
        start = span.stop
    return moments


def followed_with_gaps(
    moments: AnyMoments, rows: Rows, weights: Weights | None, decay: float
) -> AnyMoments:
    """Add rows that arrive in order, each ageing all earlier ones by ``decay``."""
    if isinstance(moments, Moments) and not rows.has_gaps():
        return followed_by(moments, rows, weights, decay)

    def step(moments: AnyMoments, block: Array, counts: Array) -> AnyMoments:
        return with_block(
            moments.faded(decay ** len(block)), block, counts, ageing(len(block), decay)
        )

    return rows.fold(step, moments, weights)


def merged_moments(first: AnyMoments, second: AnyMoments) -> AnyMoments:
    """Return the moments of both sets of rows together."""
    if isinstance(first, Moments) and isinstance(second, Moments):
        return first.merged(second)
    ours, theirs = opened(first).absorbed(), opened(second).absorbed()
    # Neither side's estimate of a column that it has never seen may count.
    estimate, other = (
        _borrowing(one, two) for one, two in ((ours, theirs), (theirs, ours))
    )
    estimate = estimate.merged(other)
    if can_pile(estimate):
        piles = stacked(Predictor.of(estimate), ours.piles, theirs.piles)
    else:
        piles = (Pile(ours.known() | theirs.known(), estimate),)
    return GapMoments.of(piles, estimate).simplest()


def _borrowing(state: GapMoments, other: GapMoments) -> Moments:
    lent = other.known() & ~state.known()
    if not (lent.any() and state.estimate.weight):
        return state.estimate
    source = other.estimate
    totals = np.full(len(lent), source.weight)
    return Observed(totals, source.mean, source.scatter.diagonal).start(
        state.estimate, lent
    )


def filler_of(moments: AnyMoments) -> Filler:
    """Return what fills the gaps of further rows."""
    if isinstance(moments, GapMoments):
        return Filler(moments.expected(), moments.known())
    return Filler(moments, np.full(len(moments.mean), moments.weight > 0))
