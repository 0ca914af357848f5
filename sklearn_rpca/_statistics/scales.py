"""Named measures of centre and scale, under weights that stand for repeated rows.

They differ in what they withstand:

- :func:`plain_scaling`, the standard deviation, withstands nothing.
- :func:`robust_scaling` withstands a quarter of wild values, and many ties.
- :func:`shorth_scaling` withstands a third that all err in one direction.
"""

import numpy as np
from scipy.special import chdtr, ndtri

from .._linear.moments import Moments, Observed
from .._linear.scatter import column_scales, is_varying, without_single_rounding
from .._linear.tables import updated
from .._numerics.arrays import Array, affordable_rows, reciprocal
from .._numerics.rows import Rows
from .quantiles import column_quantiles, shortest_intervals
from .sampling import representative_sample

# The centre and the scale of each column.
Scaling = tuple[Array, Array]

# The least and most rows for a robust scale, which the most give to about 1%.
_SAMPLE_ROWS = 200, 5000
# Values within this many deviations count: all but one in 15,000 normal ones.
_REACH = 4
# Values within these many deviations count, round by round. A third of bad cells make
# the first scale nearly twice too large, so the first reach is short.
_REACHES = 1.75, 2.0, 2.5, 2.5
# A line's scale comes from the values below this quantile of a normal majority.
_CORE_QUANTILE = 0.9875


def plain_scaling(rows: Rows, weights: Array, constant: float = 1.0) -> Scaling:
    """Return the means and standard deviations."""
    if rows.has_gaps():
        observed = Observed.of(rows, weights)
        means = observed.means
        variances = observed.variances
    else:
        moments = updated(Moments.factored(rows.n_columns, 0), rows, weights, 1.0)
        means = moments.mean
        variances = moments.scatter.diagonal / moments.divisor
    variances = without_single_rounding(variances, means, rows.reading.single)
    return means, column_scales(variances, means, constant)


def robust_scaling(rows: Rows, weights: Array, constant: float = 1.0) -> Scaling:
    """Return the medians, and the deviations of the values not far from them.

    This is a skipped deviation (Hampel 1985).
    """
    size = affordable_rows(rows.n_columns, *_SAMPLE_ROWS)
    unit = np.ones(rows.n_columns)
    if np.maximum(weights, weights > 0).sum() > size:
        # The sample is chosen by distances, which must not depend on the units.
        unit = plain_scaling(rows, weights)[1]
    sample, weights = representative_sample(rows, weights, size, unit)
    centre = column_quantiles(sample, weights)
    offsets = np.abs(sample - centre)
    # Unlike their median, the offsets' upper quartile is positive in most discrete
    # columns. Where it is zero too, every value counts.
    reach = _REACH * column_quantiles(offsets, weights, 0.75)
    near = (offsets <= reach / ndtri(0.875)) | ~is_varying(reach**2, centre)
    near &= ~np.isnan(offsets)
    squares = weights @ np.where(near, offsets, 0) ** 2
    variances = squares * reciprocal(weights @ near)
    variances = without_single_rounding(variances, centre, rows.reading.single)
    return centre, column_scales(variances, centre, constant)


def shorth_scaling(rows: Array, weights: Array) -> Scaling:
    """Return each column's centre and scale, reweighted from its shortest half.

    The start is the shorth of Rousseeuw and Leroy (1988). Unlike a median, it is not
    dragged by cells that all err upwards. ``rows`` has shape (rows, features).
    """
    known = ~np.isnan(rows).all(axis=0)
    middle, width = shortest_intervals(rows.T, weights, 0.5)
    centre, scale = np.zeros((2, rows.shape[1]))
    np.copyto(centre, middle[:, 0], where=known)
    np.copyto(scale, width[:, 0] / (2 * ndtri(0.75)), where=known)
    for reach in _REACHES:
        near = np.abs(rows - centre) <= reach * scale
        observed = Observed.of_block(np.where(near, rows, np.nan), weights)
        truncated = chdtr(3, reach**2) / chdtr(1, reach**2)
        centre = observed.means
        scale = np.sqrt(observed.variances / truncated)
    return centre, scale


def core_scaling(lines: Array, weights: Array, support: float) -> tuple[Array, Array]:
    """Return each line's deviations from its centre, and its scale.

    This is the univariate MCD of Rousseeuw (1984), reweighted once: both come from the
    values near the shortest interval that holds ``support`` of the weight.
    """
    middle, shortest = shortest_intervals(lines, weights, support)
    reach = (
        shortest / 2 * max(ndtri(_CORE_QUANTILE) / ndtri(0.5 + support / 2), 1 + 1e-6)
    )
    deviations = lines - middle
    core = (np.abs(deviations) <= reach) * weights
    core *= reciprocal(core.sum(axis=1, keepdims=True))
    deviations -= np.einsum("ij,ij->i", core, deviations)[:, None]
    return deviations, np.sqrt(np.einsum("ij,ij,ij->i", core, deviations, deviations))
