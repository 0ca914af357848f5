"""The cut-offs of a kernel model's T² and Q, from its stored rows."""

import numpy as np

from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.rows import LocalRows
from .._numerics.weights import effective_count
from .._statistics.limits import LimitPair
from .._statistics.quantiles import quantile
from .functions import squared_distances
from .model import KernelModel

# A refused row is in the tail of the trusted ones if its distance from them is within
# this many times the distance at which most of them have this many neighbours.
_REACH = 1.5
_MOST = 0.99
_NEIGHBOURS = 5


def _with_tail(points: Array, weights: Array, trusted: Array) -> Array:
    """Add the refused rows that border on trusted ones: a clean table has some too.

    Distances among the rows tell them from outliers, where a kernel's Q has levelled
    off.
    """
    points = points - points[trusted].mean(axis=0)
    squares = squared_distances(points, points[trusted])
    last = min(_NEIGHBOURS, squares.shape[1] - 1)
    usual = np.partition(squares[trusted], last, axis=1)[:, last]
    return trusted | (
        squares.min(axis=1) <= _REACH**2 * quantile(usual, weights[trusted], _MOST)
    )


def _as_if_new(model: KernelModel, own: Array, rows: Array) -> Array:
    """Return the T² and Q that fitted rows would have, had each been left out.

    A row of weight w turns an axis towards itself by about w Q over its eigenvalue,
    and moves the mean towards itself by its share of the weight.
    """
    subspace = model.subspace
    scores, errors = subspace.scores_and_errors(rows)
    pulls = np.outer(own * errors, reciprocal(subspace.values))
    shrunk = scores * np.maximum(1 - pulls, 0)
    errors = errors + squared_norms(scores) - squared_norms(shrunk)
    errors /= (1 - own / (subspace.divisor + 1 + own)) ** 2
    return np.column_stack([shrunk**2 @ reciprocal(subspace.variances), errors])


def cutoffs(
    model: KernelModel, rows: Array, weights: Array, refused: float, rate: float
) -> LimitPair:
    """Return the quantiles of T² and Q among the clean rows of a weighted sample."""
    table = LocalRows(rows)
    memberships = table.collect(model.memberships)
    t2, q = table.collect(
        lambda block, own: _as_if_new(model, own, block),
        np.minimum(weights, 1) * memberships,
    ).T
    if not (clean := memberships >= refused).any():
        return np.inf, np.inf
    width = model.subspace.kernel.width
    clean = _with_tail(rows if width is None else rows / width, weights, clean)
    share = min((1 - rate) * (1 + 1 / effective_count(weights[clean])), 1.0)
    limits = [quantile(values[clean], weights[clean], share) for values in (t2, q)]
    return limits[0], max(limits[1], 1e-9 * float(model.subspace.variances.sum()))
