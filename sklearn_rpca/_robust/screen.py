"""The screen of RF-PCA2: which rows may take part in the descent at all.

It has three stages: :func:`outlyingness_of` ranks the rows and so finds the gross ones,
``find_groups`` walls off groups, and :func:`reweighted` sets limits on the rest.
"""

from dataclasses import replace

import numpy as np

from .._linear.dimension import Count, component_count
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.rows import LocalRows
from .._numerics.weights import effective_count
from .._statistics.limits import optimism, rounding_error, tail_limit
from .._statistics.quantiles import column_quantiles, lowest, quantile
from .groups import find_groups
from .outlyingness import grossness, spherical_pca, stahel_donoho
from .region import InlierRegion, balls_around, beyond_walls

# The limits lie this many deviations off the subspace, and along it. A row that is far
# along the subspace hardly turns it, so that limit is the wider.
DEVIATIONS_OFF, _DEVIATIONS_ALONG = 3.0, 4.0
# Limits widen by this many rows per fitted axis, over the number of rows.
_ROWS_OF_DOUBT = 5
# A group of outliers takes axes of its own, so the ranking looks past the wanted ones.
_EXTRA_AXES = 5
# With more axes, or fewer rows for each, chance splits pass for groups.
_MOST_SEARCHED_AXES, _ROWS_PER_SEARCHED_AXIS = 60, 8
# A subspace with fewer kept rows per axis runs through them, and leaves no error.
_ROWS_PER_AXIS = 3
# Without a count, the region holds this share of the variance; some must be left over.
_USUAL_SHARE, _MOST_SHARE = 0.9, 0.99
# The kept rows hardly change after this many refits.
_N_REFITS = 4


def widening(weights: Array, dimension: int) -> float:
    """Return the factor on a limit's deviations that makes up for a small sample."""
    return 1 + _ROWS_OF_DOUBT * (dimension + 1) / effective_count(weights)


def _robust_dimension(scores: Array, weights: Array, n_components: Count) -> int:
    """Count the axes that hold a share of the variance, or the usual share."""
    share = n_components if isinstance(n_components, float) else _USUAL_SHARE
    spreads = np.sort(column_quantiles(scores**2, weights, 0.75))[::-1]
    return component_count(min(share, _MOST_SHARE), spreads, spreads.sum(), len(scores))


def outlyingness_of(
    deviations: Array, axes: Array, weights: Array, support: float
) -> Array:
    """Rank rows of about unit size by how far they lie along the axes, or off them."""
    scores = deviations @ axes.T
    errors = squared_norms(deviations - scores @ axes)
    return stahel_donoho(scores, errors, weights, support)


def reweighted(
    sample: Array,
    weights: Array,
    outlyingness: Array,
    walls: Array,
    dimension: int,
    support: float,
    start: Array,
) -> InlierRegion:
    """Fit the least outlying rows short of the walls, then all within their limits."""
    required, factor = support * weights.sum(), widening(weights, dimension)
    near = ~beyond_walls(walls, sample).any(axis=1)

    def limits(values: Array, among: Array, deviations: float) -> tuple[float, float]:
        share = required / (weights @ among)
        return tail_limit(values[among], weights[among], share, factor * deviations)

    kept, share = near.copy(), min(required / (weights @ near), 1.0)
    kept[near] = lowest(outlyingness[near], weights[near], share)
    for _ in range(_N_REFITS):
        subspace = sample_pca(sample, weights, 1.0 * kept, dimension, start=start)
        distances, errors = LocalRows(sample).collect(subspace.distances).T
        floor = rounding_error(subspace)
        errors = np.maximum(
            errors * optimism(subspace, distances, weights * kept), floor
        )
        typical, limit = limits(errors, near, DEVIATIONS_OFF)
        close = near & (errors <= limit)
        _, reach = limits(distances, close, _DEVIATIONS_ALONG)
        earlier, kept, start = kept, close & (distances <= reach), subspace.axes
        if (kept == earlier).all():
            break
    return InlierRegion(subspace, typical, max(limit, typical + floor), reach, walls)


def screen(
    sample: Array, weights: Array, n_components: Count, support: float
) -> InlierRegion | None:
    """Find the majority's region, or None if it has no spread to judge by.

    It has ``n_components`` axes if that is a count and the sample can bear them. The
    search for groups does not depend on that count.
    """
    count, n_features = effective_count(weights), sample.shape[1]
    most = min(int(support * count / _ROWS_PER_AXIS + 1e-9), n_features)
    if most < 1:
        return None
    wanted = min(n_components, most) if isinstance(n_components, int) else 0
    searched = min(int(count / _ROWS_PER_SEARCHED_AXIS + 1e-9), _MOST_SEARCHED_AXES)
    n_axes = min(max(wanted + _EXTRA_AXES, searched), n_features)
    sphere = spherical_pca(sample, weights, n_axes)
    if not len(sphere.axes):
        return None

    # From here on a typical row is at distance 1, and the wildest at 1e30.
    deviations = sphere.deviations(sample)
    radii = np.sqrt(squared_norms(deviations))
    unit = quantile(radii, weights, support) or radii.max()
    deviations *= reciprocal(np.maximum(1e-30 * radii, unit))[:, None]
    scores = deviations @ sphere.axes.T
    dimension = wanted or min(_robust_dimension(scores, weights, n_components), most)

    leading = sphere.axes[: dimension + _EXTRA_AXES]
    outlyingness = outlyingness_of(deviations, leading, weights, support)
    gross = grossness(outlyingness**2, weights) > 1
    scores = scores[:, : max(searched, 1)]
    walls, left_in = find_groups(scores, weights, gross, support, n_features)
    normals = walls[:, :-1] @ sphere.axes[: scores.shape[1]]
    walls = np.column_stack([normals, unit * walls[:, -1] + normals @ sphere.mean])
    region = reweighted(
        sample, weights, outlyingness, walls, dimension, support, sphere.axes
    )
    if not len(region.subspace.axes):
        return None
    return replace(region, balls=balls_around(walls, sample, weights), left_in=left_in)
