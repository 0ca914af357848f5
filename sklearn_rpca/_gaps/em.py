"""Gaussian EM in passes over a whole table."""

from functools import partial

import numpy as np

from .._linear.moments import Moments
from .._linear.observed import Observed
from .._linear.tables import followed_by
from .._numerics.arrays import affordable_rows, ones
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._numerics.weights import Discounts, Weights, ageing
from .._statistics.sampling import even_places
from .filler import Predictor
from .moments import (
    BLOCK_ROWS,
    FINE,
    MOST_PILE_STEPS,
    MOST_ROUNDS,
    ROUGH,
    AnyMoments,
    GapMoments,
    no_piles,
    opened,
)
from .piles import can_pile, change, piles_of, settled, stacked

# The most passes over a sample of up to this many rows, and then over a longer table.
_MOST_PASSES, _SAMPLE_ROWS, _LAST_PASSES = 200, 20_000, 10


def em_pass(
    estimate: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    tol: float = ROUGH,
) -> GapMoments:
    """Make one pass of EM over a table."""
    predictor = Predictor.of(estimate)
    summarise = partial(piles_of, estimate.emptied(), predictor)
    piles = rows.reduce(summarise, partial(stacked, predictor), weights, discounts)
    piles = stacked(predictor, no_piles(estimate), piles)
    return GapMoments.of(piles, settled(piles, estimate, tol / 10, MOST_PILE_STEPS))


def fit_em(
    pattern: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    exactly: bool = True,
) -> GapMoments:
    """Run EM on a table until it settles; the moments take the form of ``pattern``."""
    counted, size = (
        weights * discounts,
        affordable_rows(rows.n_columns, BLOCK_ROWS, _SAMPLE_ROWS),
    )
    observed = Observed.of(rows, counted)
    if not observed.totals.any():
        raise ValueError("Every cell of X is missing, so there is nothing to fit.")
    estimate = observed.start(opened(pattern).estimate, observed.totals > 0)
    tol = (
        FINE
        if exactly and can_pile(estimate) and rows.shape[0] > rows.n_columns
        else ROUGH
    )
    passes = _MOST_PASSES if can_pile(estimate) else MOST_ROUNDS
    if np.count_nonzero(counted) > size:
        # A sample brings the passes over all rows near their end.
        places = np.flatnonzero(counted)
        places = places[even_places(len(places), size)]
        sample = LocalRows(rows.take(places), WITH_GAPS)
        start = _converged(
            estimate, sample, weights[places], discounts[places], ROUGH, passes
        )
        estimate = observed.start(
            start.estimate, (observed.totals > 0) & ~start.known()
        )
        tol, passes = ROUGH, _LAST_PASSES
    return _converged(estimate, rows, weights, discounts, tol, passes)


def _converged(
    estimate: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    tol: float,
    passes: int,
) -> GapMoments:
    for _ in range(passes):
        state = em_pass(estimate, rows, weights, discounts, tol)
        earlier, estimate = estimate, state.estimate
        if change(earlier, estimate) < tol:
            break
    return state


def moments_of_table(
    pattern: Moments, rows: Rows, weights: Weights | None, decay: float
) -> AnyMoments:
    """Return the moments of a whole table, in one pass if it has no gaps."""
    if not rows.has_gaps():
        return followed_by(pattern, rows, weights, decay)
    n_rows = rows.shape[0]
    weights = ones(n_rows) if weights is None else weights
    return fit_em(pattern, rows, weights, ageing(n_rows, decay)).simplest()
