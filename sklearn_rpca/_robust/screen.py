"""The screen of RF-PCA2: which rows may take part in the descent at all.

It has three stages: ``stahel_donoho`` ranks the rows for a first fit,
``find_groups`` parts off groups, and :func:`reweighted` sets limits on the rest.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from .._gaps.moments import filler_of, fit_em
from .._linear.dimension import Count, component_count
from .._linear.moments import Moments
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.rows import WITH_GAPS, LocalRows
from .._numerics.weights import effective_count
from .._statistics.limits import optimism, rounding_error, tail_limit
from .._statistics.quantiles import column_quantiles, lowest, quantile
from .._statistics.scales import robust_scaling
from .groups import find_groups, spherical_pca, stahel_donoho
from .model import InlierRegion, balls_around, beyond_hyperplanes

# The limits lie this many deviations off the subspace, and along it. A row that is far
# along the subspace hardly turns it, so that limit is the wider.
DEVIATIONS_OFF = 3.0
_DEVIATIONS_ALONG = 4.0
# The limit along it never cuts off more than this share of normal rows.
_LEAST_TAIL = 0.01
# Limits widen by this many rows per fitted axis, over the number of rows.
_SMALL_SAMPLE_ROWS = 5
# A group of outliers takes axes of its own, so the ranking looks past the wanted ones.
_EXTRA_AXES = 5
# With more axes, or fewer rows for each, chance splits pass for groups.
_MOST_SEARCHED_AXES = 60
_ROWS_PER_SEARCHED_AXIS = 8
# A subspace with fewer kept rows per axis runs through them, and leaves no error.
_ROWS_PER_AXIS = 3
# Without a count, the region holds this share of the variance; some must be left over.
_USUAL_SHARE = 0.9
_MOST_SHARE = 0.99
# The kept rows hardly change after this many refits.
_N_REFITS = 4
# Rows beyond this many typical squared radii count less in the first filling.
_WILD_RADII = 3
# The first screen sees rows filled from all others, the second from those it kept.
_N_SCREENS = 2


def widening(weights: Array, dimension: int) -> float:
    """Return the factor on a limit's deviations that makes up for a small sample."""
    return 1 + _SMALL_SAMPLE_ROWS * (dimension + 1) / effective_count(weights)


def _robust_dimension(scores: Array, weights: Array, n_components: Count) -> int:
    """Count the axes that hold a share of the variance, or the usual share."""
    share = n_components if isinstance(n_components, float) else _USUAL_SHARE
    spreads = np.sort(column_quantiles(scores**2, weights, 0.75))[::-1]
    return component_count(min(share, _MOST_SHARE), spreads, spreads.sum(), len(scores))


def reweighted(
    sample: Array,
    weights: Array,
    outlyingness: Array,
    hyperplanes: Array,
    dimension: int,
    support: float,
    start: Array,
) -> InlierRegion:
    """Fit the least outlying rows outside the groups, then all within their limits."""
    required = support * weights.sum()
    factor = widening(weights, dimension)
    near = np.asarray(~beyond_hyperplanes(hyperplanes, sample).any(axis=1))

    def limits(values: Array, among: Array, deviations: float) -> tuple[float, float]:
        share = required / (weights @ among)
        return tail_limit(values[among], weights[among], share, factor * deviations)

    kept = near.copy()
    share = min(required / (weights @ near), 1.0)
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
        # Among a few levels, the upper decile may be the median's next neighbour.
        reach = max(reach, chdtri(max(len(subspace.axes), 1), _LEAST_TAIL))
        earlier = kept
        kept = close & (distances <= reach)
        start = subspace.axes
        if (kept == earlier).all():
            break
    return InlierRegion(
        subspace, typical, max(limit, typical + floor), reach, hyperplanes
    )


def screen(
    sample: Array, weights: Array, n_components: Count, support: float
) -> InlierRegion | None:
    """Find the majority's region, or None if it has no spread to judge by.

    It has ``n_components`` axes if that is a count and the sample can bear them. The
    search for groups does not depend on that count.
    """
    count = effective_count(weights)
    n_features = sample.shape[1]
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
    outlyingness = stahel_donoho(deviations, leading, weights, support)
    scores = scores[:, : max(searched, 1)]
    hyperplanes, left_in = find_groups(
        scores, weights, outlyingness, support, n_features
    )
    normals = hyperplanes[:, :-1] @ sphere.axes[: scores.shape[1]]
    hyperplanes = np.column_stack(
        [normals, unit * hyperplanes[:, -1] + normals @ sphere.mean]
    )
    region = reweighted(
        sample, weights, outlyingness, hyperplanes, dimension, support, sphere.axes
    )
    if not len(region.subspace.axes):
        return None
    return replace(
        region, balls=balls_around(hyperplanes, sample, weights), left_in=left_in
    )


def screen_with_gaps(
    sample: Array,
    weights: Array,
    n_components: Count,
    support: float,
    form: Moments,
) -> InlierRegion | None:
    """Find the majority's region, whose subspace then fills the rows that it judges.

    Gaps are drawn at random here. Filled with their means, the gappiest rows would set
    limits that no complete row could meet.
    """
    useful = ~np.isnan(sample).all(axis=1)
    sample = sample[useful]
    weights = weights[useful]
    if not len(sample):
        return None
    rows = LocalRows(sample, WITH_GAPS)
    centre, scale = robust_scaling(rows, weights)
    radii = np.nanmean(np.minimum(np.abs(sample - centre) / scale, 1e60) ** 2, axis=1)
    trust = (
        1 / np.maximum(radii / (_WILD_RADII * quantile(radii, weights) or 1.0), 1) ** 2
    )
    filler = filler_of(fit_em(form, rows, weights, trust, exactly=False))
    drawn = filler.draw(sample, None).copy()
    for _ in range(_N_SCREENS):
        if (region := screen(drawn, weights, n_components, support)) is None:
            return None
        kept = region.admits(drawn)
        filler = filler_of(fit_em(form, rows, weights, 1.0 * kept, exactly=False))
        # Refused rows keep their filling, in which a group of them holds together.
        drawn[kept] = filler.draw(sample, None)[kept]
    assert region is not None
    subspace = replace(region.subspace, imputer=replace(filler, wary=True))
    # Among very few rows a filled row can lie further out than its drawn twin did.
    distance, error = (
        quantile(values, weights * kept, 0.9) * (1 + 1e-6)
        for values in subspace.distances(subspace.imputed(sample)).T
    )
    region = replace(
        region,
        subspace=subspace,
        distance_limit=max(region.distance_limit, distance),
        error_limit=max(region.error_limit, error),
    )
    return region if region.admits(sample).any() else None
