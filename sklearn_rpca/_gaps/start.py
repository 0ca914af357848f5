"""Where EM starts.

A long table starts from the columns' means. In a short one, a few far rows would then
give their own filling errors a component, which confirms those errors. A fill whose
rank grows by one at a time removes each error before a component could take it up.
"""

from dataclasses import replace

import numpy as np

from .._linear.dimension import noise_edges
from .._linear.moments import Moments
from .._linear.observed import Observed
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.draws import row_keys
from .._numerics.eigen import leading_eigenpairs
from .._numerics.rows import Rows
from .._numerics.weights import Discounts, Weights, effective_count
from .filler import ROWS_PER_FACTOR

# With more rows for each column than this, no row can confirm its own filling.
_ROWS_PER_COLUMN = 4
# The rank grows to at most this, and while the next axis is this many times above the
# noise. EM finds the weaker components by itself.
_MOST_RANK, _CLEAR = 8, 2.0
# A rank is done when a step lowers the noise by less than this share.
_TOL, _MOST_STEPS = 0.01, 30


def _filled(table: Array, gaps: Array, shares: Array, n_rows: float) -> float:
    """Fill the gaps of standard values in place, and return the variance left over."""
    size = int(np.count_nonzero(table.any(axis=0)))
    # Repeated rows say no more about a gap than one of them does.
    n_rows = min(n_rows, len(np.unique(row_keys(np.ascontiguousarray(table)))))
    most = min(_MOST_RANK, size - 1, int(n_rows / ROWS_PER_FACTOR + 1e-9))
    pulls = np.random.RandomState(0).standard_normal((max(most, 0) + 1, len(table.T)))
    noise = 1.0
    for rank in range(1, most + 1):
        for _ in range(_MOST_STEPS):
            mean = shares @ table
            centred, basis = table - mean, np.linalg.qr(pulls.T)[0]
            scores = centred @ basis
            values, turn = leading_eigenpairs(scores.T * shares @ scores)
            scores, axes = scores @ turn.T, turn @ basis.T
            pulls = scores.T * shares @ centred
            total, earlier = shares @ squared_norms(centred), noise
            noise = max(total - values[:rank].sum(), 0) / (size - rank)
            shrunk = np.maximum(1 - noise * reciprocal(values[:rank]), 0)
            np.copyto(table, mean + scores[:, :rank] * shrunk @ axes[:rank], where=gaps)
            if abs(earlier - noise) <= _TOL * earlier:
                break
        scaled = values[: min(rank + 1, size - 1)] * size / total
        if scaled[-1] <= _CLEAR * noise_edges(scaled, size, n_rows)[1][-1]:
            break
    return noise


def _after_low_rank_fill(
    pattern: Moments, block: Array, weights: Weights, discounts: Discounts
) -> Moments:
    useful = ~np.isnan(block).all(axis=1) & (weights * discounts > 0)
    block, weights, discounts = block[useful], weights[useful], discounts[useful]
    counted, gaps = weights * discounts, np.isnan(block)
    observed = Observed.of_block(block, counted)
    deviations = np.sqrt(observed.variances)
    table = np.where(gaps, 0, block - observed.means) * reciprocal(deviations)
    noise = _filled(
        table, gaps, counted / counted.sum(), effective_count(weights, discounts)
    )
    filled = np.where(gaps, observed.means + table * deviations, block)
    moments = pattern.of_block(np.ascontiguousarray(filled), weights, discounts)
    lacking = counted @ gaps * noise * observed.variances
    return replace(moments, scatter=moments.scatter.widened(lacking))


def start_from(
    pattern: Moments, rows: Rows, weights: Weights, discounts: Discounts
) -> Moments:
    """Return a first estimate from rows with gaps, held as the empty ``pattern``."""
    counted = weights * discounts
    if effective_count(weights, discounts) >= _ROWS_PER_COLUMN * rows.n_columns:
        observed = Observed.of(rows, counted)
        return observed.start(pattern, observed.totals > 0)
    places = np.flatnonzero(counted)
    table = rows.take(places), weights[places], discounts[places]
    return pattern.merged(_after_low_rank_fill(pattern.emptied(), *table))
