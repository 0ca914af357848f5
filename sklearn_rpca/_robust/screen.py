"""The screen of RF-PCA2: which rows may take part in the descent at all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtri, ndtr

from .._linear.dimension import Count, component_count
from .._linear.subspace import Subspace
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.records import record
from .._numerics.rows import LocalRows
from .._numerics.weights import effective_count
from .._statistics.limits import error_limits, grown_limit, optimism, rounding_error
from .._statistics.quantiles import lowest, quantile
from .._statistics.scales import median_absolute_deviation, upper_quartile_offsets
from .concentration import concentration_walls
from .outlyingness import separating_walls, spherical_pca, stahel_donoho

# A limit at this many deviations refuses about one clean row in 700.
_DEVIATIONS = 3.0
# Limits widen by this many rows per fitted axis over the row count, up to a factor.
_ROWS_OF_DOUBT, _MOST_WIDENING = 5, 4.0
# A group of outliers takes axes of its own, so the search looks past the wanted ones.
_EXTRA_AXES = 5
# With more axes, or fewer rows for each, chance gaps pass for groups.
_MOST_PURSUIT_AXES, _ROWS_PER_PURSUIT_AXIS = 60, 8
# Concentration looks at this many axes past the wanted ones; its cost sets the most.
_CONCENTRATED_AXES, _MOST_CONCENTRATED_AXES = 10, 24
# A subspace with fewer kept rows per axis runs through them, and leaves no error.
_ROWS_PER_AXIS = 3
# Without a count, the region holds this share of the variance; some must be left over.
_USUAL_SHARE, _MOST_SHARE = 0.9, 0.99
# The kept rows hardly change after this many refits.
_N_REFITS = 3


@record("inlier_region")
@dataclass(slots=True)
class InlierRegion:
    """Admits rows near a subspace, not too far along it, and short of every wall.

    A wall is a row (normal, offset), which refuses ``x @ normal > offset``.
    """

    subspace: Subspace
    typical_error: float
    error_limit: float
    distance_limit: float
    walls: Array

    def is_near(self, block: Array, slack: float = 1.0) -> Array:
        """Mark the rows that are within ``slack`` times both limits."""
        distances, errors = self.subspace.distances(block).T
        return (errors <= slack * self.error_limit) & (
            distances <= slack * self.distance_limit
        )

    def is_walled_off(self, block: Array) -> Array:
        """Mark the rows that lie beyond a wall."""
        return ~_short_of(self.walls, self.subspace.imputed(block))

    def in_units(self, scale: Array) -> InlierRegion:
        """Return the region for rows that have not yet been divided by ``scale``."""
        walls = self.walls / np.append(scale, 1)
        return replace(self, subspace=self.subspace.in_units(scale), walls=walls)

    def admits(self, block: Array) -> Array:
        """Mark the rows that pass."""
        block = self.subspace.imputed(block)
        return self.is_near(block) & ~self.is_walled_off(block)


def _short_of(walls: Array, block: Array) -> Array:
    return np.asarray((block @ walls[:, :-1].T <= walls[:, -1]).all(axis=1))


def allowance(weights: Array, dimension: int) -> float:
    """Return how many deviations to allow: more where the sample is small."""
    doubt = _ROWS_OF_DOUBT * (dimension + 1) / effective_count(weights)
    return _DEVIATIONS * min(1 + doubt, _MOST_WIDENING)


def _region_around(
    sample: Array,
    weights: Array,
    kept: Array,
    dimension: int,
    support: float,
    walls: Array,
    start: Array,
) -> InlierRegion:
    """Fit the kept rows, and set limits from all those short of the walls."""
    wider = sample_pca(
        sample,
        weights,
        kept.astype(np.float64),
        min(dimension + 1, sample.shape[1]),
        start=start,
    )
    subspace = wider.leading(dimension)
    distances, errors = LocalRows(sample).collect(subspace.distances).T
    errors = errors * optimism(subspace, distances, weights * kept)
    floor, deviations = rounding_error(subspace), allowance(weights, dimension)
    required = support * weights.sum()

    near = _short_of(walls, sample)
    share = required / (weights @ near)
    errors = np.maximum(errors, floor)
    typical, limit = error_limits(errors[near], weights[near], share, deviations)
    if len(wider.axes) > dimension:
        # A strong axis left out gives the errors a longer tail than their bulk shows.
        along = LocalRows(sample).collect(wider.scores)[:, -1]
        variance = median_absolute_deviation(along, weights * kept, 0) ** 2
        limit = max(limit, typical + variance * _DEVIATIONS**2)
    near &= errors <= limit
    freedom = max(len(subspace.axes), 1)
    ratio = chdtri(freedom, ndtr(-deviations)) / chdtri(freedom, 0.5)
    reach = grown_limit(
        distances[near],
        weights[near],
        required / (weights @ near),
        lambda values, counts: ratio * quantile(values, counts),
    )
    return InlierRegion(subspace, typical, max(limit, typical + floor), reach, walls)


def _robust_dimension(scores: Array, weights: Array, share: float) -> int:
    spreads = upper_quartile_offsets(scores, weights, 0.0) ** 2
    return component_count(
        float(share), np.sort(spreads)[::-1], spreads.sum(), len(scores)
    )


def screen(
    sample: Array,
    weights: Array,
    n_components: Count,
    support: float,
) -> InlierRegion | None:
    """Find the majority's region, or None if it has no spread to judge by.

    It has ``n_components`` axes if that is a count and the sample can bear them.
    """
    count, n_features = effective_count(weights), sample.shape[1]
    most = min(int(support * count / _ROWS_PER_AXIS + 1e-9), n_features)
    if most < 1:
        return None
    wanted = min(n_components, most) if isinstance(n_components, int) else 0
    n_pursuit = min(int(count / _ROWS_PER_PURSUIT_AXIS + 1e-9), _MOST_PURSUIT_AXES)
    n_axes = min(max(wanted + _EXTRA_AXES, n_pursuit), n_features)
    sphere = spherical_pca(sample, weights, n_axes)
    if not len(sphere.axes):
        return None

    # From here on a typical row is at distance 1, and the wildest at 1e30.
    deviations = sphere.deviations(sample)
    radii = np.sqrt(squared_norms(deviations))
    unit = quantile(radii, weights, support) or radii.max()
    deviations *= reciprocal(np.maximum(1e-30 * radii, unit))[:, None]
    scores = deviations @ sphere.axes.T
    asked = n_components if isinstance(n_components, float) else _USUAL_SHARE
    dimension = wanted or min(
        _robust_dimension(scores, weights, min(asked, _MOST_SHARE)),
        most,
    )
    leading = scores[:, : dimension + _EXTRA_AXES]
    errors = squared_norms(deviations - leading @ sphere.axes[: leading.shape[1]])

    def placed(walls: Array) -> Array:
        normals = walls[:, :-1] @ sphere.axes[: walls.shape[1] - 1]
        return np.column_stack([normals, unit * walls[:, -1] + normals @ sphere.mean])

    def settled(kept: Array, walls: Array) -> tuple[InlierRegion, Array]:
        start = sphere.axes
        for _ in range(_N_REFITS):
            region = _region_around(
                sample, weights, kept, dimension, support, walls, start
            )
            earlier, kept, start = (
                kept,
                LocalRows(sample).collect(region.admits),
                region.subspace.axes,
            )
            if (kept == earlier).all():
                break
        return region, kept

    walls = placed(separating_walls(scores, weights, support, leading.shape[1]))
    near = _short_of(walls, sample)
    share, kept = min(support * weights.sum() / (weights @ near), 1.0), near.copy()
    worst = stahel_donoho(leading[near], errors[near], weights[near], share)
    kept[near] = lowest(worst, weights[near], share)
    region, kept = settled(kept, walls)

    n_axes = min(
        dimension + _CONCENTRATED_AXES, int(count / _ROWS_PER_PURSUIT_AXIS + 1e-9)
    )
    if n_axes and share < 1:
        n_axes = min(n_axes, _MOST_CONCENTRATED_AXES)
        groups = partial(
            concentration_walls,
            weights=weights[near],
            admitted=kept[near],
            support=share,
        )
        more = placed(groups(scores[near, :n_axes]))
        if len(more) and n_features > n_axes:
            # The sphere's weak axes run through the rows that it has pushed out most,
            # which can pass for a group. A true one shows in plain axes too.
            plain = sample_pca(sample, weights, 1.0 * kept, n_axes).axes
            if len(plain) and not len(groups(deviations[near] @ plain.T)):
                more = more[:0]
        if len(more):
            region, _ = settled(
                kept & _short_of(more, sample), np.vstack([walls, more])
            )
    return region if len(region.subspace.axes) else None
