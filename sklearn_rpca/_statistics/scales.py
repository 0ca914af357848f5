"""The centre and scale of each column, plain or robust."""

import numpy as np
from scipy.special import ndtri

from .._linear.moments import Moments
from .._linear.observed import Observed
from .._linear.scatter import column_scales, is_varying
from .._linear.tables import followed_by
from .._numerics.arrays import Array, affordable_rows, reciprocal
from .._numerics.rows import Rows
from .quantiles import column_quantiles, representative_sample

# The least and most rows for a robust scale, which the most give to about 1%.
_SAMPLE_ROWS = 200, 5000
# Values within this many deviations count: all but one in 15,000 normal ones.
_REACH = 4


def plain_scaling(
    rows: Rows, weights: Array, constant: float = 1.0
) -> tuple[Array, Array]:
    """Return the means and standard deviations."""
    if rows.has_gaps():
        observed = Observed.of(rows, weights)
        return observed.means, column_scales(
            observed.variances, observed.means, constant
        )
    moments = followed_by(Moments.factored(rows.n_columns, 0), rows, weights, 1.0)
    return moments.mean, column_scales(
        moments.scatter.diagonal / moments.divisor, moments.mean, constant
    )


def robust_scaling(
    rows: Rows, weights: Array, constant: float = 1.0
) -> tuple[Array, Array]:
    """Return the medians, and the deviations of the values not far from them."""
    size, unit = affordable_rows(rows.n_columns, *_SAMPLE_ROWS), np.ones(rows.n_columns)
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
    return centre, column_scales(squares * reciprocal(weights @ near), centre, constant)
