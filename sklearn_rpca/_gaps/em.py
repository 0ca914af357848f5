"""Gaussian EM in passes over a whole table."""

from dataclasses import replace

import numpy as np

from .._linear.moments import Moments, Observed
from .._linear.tables import followed_by
from .._numerics.arrays import affordable_rows, ones
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._numerics.weights import Discounts, Weights, ageing, effective_count
from .._statistics.sampling import even_places
from .moments import (
    BLOCK_ROWS,
    ROUGH,
    AnyMoments,
    GapMoments,
    first_em,
    has_converged,
    opened,
    run_em,
    tolerance,
)

# A longer table is sampled first, and then gets at most this many passes.
_SAMPLE_ROWS = 20_000
_LAST_PASSES = 30


def em_pass(
    earlier: AnyMoments, rows: Rows, weights: Weights, discounts: Discounts
) -> GapMoments:
    """Follow a small change of the weights by one pass of EM over a table."""
    state, _ = run_em((), earlier.expected(), rows, weights, discounts, ROUGH, 1)
    return replace(state, converged=has_converged(earlier))


def fit_em(
    pattern: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    exactly: bool = True,
) -> GapMoments:
    """Run EM on a table until it settles; the moments take the form of ``pattern``."""
    counted = weights * discounts
    pattern = opened(pattern).estimate
    observed = Observed.of(rows, counted)
    if not observed.totals.any():
        raise ValueError("Every cell of X is missing, so there is nothing to fit.")
    places = np.flatnonzero(counted)
    size = affordable_rows(rows.n_columns, BLOCK_ROWS, _SAMPLE_ROWS)
    if len(places) > size:
        # A sample brings the passes over all rows near their end.
        places = places[even_places(len(places), size)]
        estimate = pattern
        unseen = observed.totals > 0
        if not np.isnan(sample := rows.take(places)).all():
            table = LocalRows(sample, WITH_GAPS)
            start = fit_em(pattern, table, weights[places], discounts[places], False)
            estimate = start.estimate
            unseen = unseen & ~start.known()
        estimate = observed.start(estimate, unseen)
        return run_em((), estimate, rows, weights, discounts, ROUGH, _LAST_PASSES)[0]
    tol = tolerance(pattern, effective_count(weights, discounts)) if exactly else ROUGH
    return first_em(pattern, rows, weights, discounts, tol)


def moments_of_table(
    pattern: Moments, rows: Rows, weights: Weights | None, decay: float
) -> AnyMoments:
    """Return the moments of a whole table, in one pass if it has no gaps."""
    if not rows.has_gaps():
        return followed_by(pattern, rows, weights, decay)
    n_rows = rows.shape[0]
    weights = ones(n_rows) if weights is None else weights
    return fit_em(pattern, rows, weights, ageing(n_rows, decay)).simplest()
