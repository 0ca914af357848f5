"""What is read off a kernel model's stored rows: two scores, and the cut-offs."""

import numpy as np

from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.rows import LocalRows, Rows
from .._numerics.weights import effective_count
from .._statistics.limits import LimitPair
from .._statistics.quantiles import column_quantiles, quantile
from .functions import squared_distances
from .model import KernelModel
from .subspace import KernelSubspace

# A neighbourhood has this share of the rows. On real tables a tenth chooses a kernel
# too narrow for features, and a third one too wide for finding outliers.
_NEIGHBOURHOOD = 0.2
# Enough for a score that is good to about 0.01.
_N_POINTS = 1000
# The box spans these quantiles, which outliers cannot move, and this much beyond.
_BOX = (0.05, 0.95)
_MARGIN = 0.25
# A refused row is in the tail of the trusted ones if its distance from them is within
# this many times the distance at which most of them have this many neighbours.
_REACH = 1.5
_MOST = 0.99
_NEIGHBOURS = 5


def against_background(
    model: KernelSubspace, stored: Array, weights: Array, rows: Rows
) -> float:
    """Return the chance that a row's error is under that of a point in a box."""
    low, high = (column_quantiles(stored, weights, share) for share in _BOX)
    spots = np.random.default_rng(0).uniform(
        -_MARGIN, 1 + _MARGIN, (_N_POINTS, len(low))
    )
    points = low + spots * (high - low)
    background = np.sort(
        LocalRows(points).collect(model.errors, width=len(model.basis))
    )
    errors = rows.collect(model.errors, width=len(model.basis))
    # Ties count half.
    tie = 1e-12 * np.abs(model.kernel.diagonal(points)).mean()
    below = np.searchsorted(background, errors - tie, side="left")
    not_above = np.searchsorted(background, errors + tie, side="right")
    return float(1 - (below + not_above).mean() / (2 * _N_POINTS))


def by_neighbourhoods(
    model: KernelSubspace, stored: Array, weights: Array, rows: Rows
) -> float:
    """Return how well products of scores tell each row's nearest stored rows.

    It is the correlation, over all pairs of a row and a stored row, between the product
    of their scores and whether the second is in the nearest fifth of the first.
    """
    shares = weights / weights.sum()
    centre = shares @ stored
    theirs = LocalRows(stored).collect(model.scores, width=len(model.basis))
    unit = np.abs(theirs).max() or 1.0
    theirs = (theirs - shares @ theirs) / unit

    def sums(block: Array) -> Array:
        order = np.argsort(squared_distances(block - centre, stored - centre), axis=1)
        reached = np.minimum(np.cumsum(shares[order], axis=1), _NEIGHBOURHOOD)
        products = np.take_along_axis(
            model.scores(block) / unit @ theirs.T, order, axis=1
        )
        near = np.diff(reached, prepend=0)
        return np.column_stack(
            [(products * near).sum(axis=1), (products**2 * shares[order]).sum(axis=1)]
        )

    together, squares = rows.collect(sums, width=len(model.basis)).mean(axis=0)
    return float(
        together / (np.sqrt(squares * _NEIGHBOURHOOD * (1 - _NEIGHBOURHOOD)) or 1.0)
    )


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
