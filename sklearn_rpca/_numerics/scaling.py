"""The centre and scale of each column, plain or robust."""

import numpy as np
from scipy.special import ndtri

from .arrays import Array, affordable_rows
from .moments import Moments
from .rows import Rows
from .scatter import column_scales
from .weighted import column_quantiles, representative_sample


def plain_scaling(rows: Rows, weights: Array | None = None) -> tuple[Array, Array]:
    """Return the means and standard deviations."""
    moments = Moments.factored(rows.n_columns, 0).followed_by(rows, weights, 1.0)
    return moments.mean, column_scales(moments.scatter.diagonal / moments.divisor)


def robust_scaling(rows: Rows) -> tuple[Array, Array]:
    """Return the medians, and the deviations of the values not far from them."""
    size = affordable_rows(rows.n_columns, 200, 5000)
    sample, weights = representative_sample(rows, np.ones(rows.shape[0]), size)
    centre = column_quantiles(sample, weights)
    offsets = np.abs(sample - centre)
    # Unlike their median, the offsets' upper quartile is positive in most discrete
    # columns. Where it is zero too, every value counts.
    reach = 4 * column_quantiles(offsets, weights, 0.75)
    near = (offsets <= reach / ndtri(0.875)) | (reach == 0)
    return centre, column_scales(weights @ (near * offsets**2) / (weights @ near))
