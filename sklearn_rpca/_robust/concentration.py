"""Concentration steps: groups that lie too near the majority to leave an empty gap."""

import numpy as np
from scipy.special import chdtri

from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.weights import effective_count
from .._statistics.quantiles import column_quantiles, lowest, quantile
from .._statistics.sampling import spaced_rows
from .outlyingness import MOST_DEVIATIONS, skewed_directions, whitening

# Every start takes the first steps, and the best few the rest, as in FAST-MCD.
_FIRST_STEPS, _N_BEST, _LAST_STEPS = 2, 4, 6
# Lopsided directions are tried up to this number, unless they correlate this much.
_N_LOPSIDED, _ALIKE = 4, 0.8
# Added to the variances, in units of the trusted rows', for axes of discrete data.
_RIDGE = 1e-3
# Rows are pulled in to this many deviations, so that their squares keep their digits.
_FURTHEST = 1e3
# Rows beyond this tail probability of the ellipsoid may belong to a group.
_OUTSIDE = 0.025
# Rows beyond this one are in neither the majority nor the group.
_STRAY = 1e-6
# A group is sought from this many outside rows, and settles in this many steps.
_N_SEEDS, _N_STEPS = 12, 4
# A group lies this many deviations away; chance gives less, even along the best line.
# Beyond a few axes, the best line gains from chance with their square.
_SEPARATION, _FEW_AXES = 4.0, 6
# A smaller group, by share or by rows, hardly moves a fit.
_LEAST_SHARE, _LEAST_ROWS = 0.03, 4.5
# Rows are counted within this many deviations of a group's centre, and of its edge. A
# long tail is denser at the edge; a group has at most this share there.
_WINDOW, _VALLEY = 0.75, 0.8
# A majority with under this share of a typical axis's deviation along a line is flat
# there, as in a binary column, and has no scale to judge by.
_FLAT = 0.05
# The edge lies this far along the way to the group, where the two densities meet.
_EDGE = 0.6
# A majority with this many times the skewness that chance gives has clusters of its
# own. One of them is no group of outliers, unless its valley is as deep as this.
_LUMPY, _DEEP_VALLEY = 2.0, 1 / 3


def _lowest_of_each(values: Array, weights: Array, share: float) -> Array:
    return np.array([lowest(line - line.min(), weights, share) for line in values])


def concentrate(rows: Array, weights: Array, trusted: Array, support: float) -> Array:
    """Mark the ``support`` of the weight whose covariance has the least determinant.

    Each step keeps the rows nearest to the last subset, which cannot raise the
    determinant. The starts are the trusted rows, the central ones, and both sides of
    each axis.
    """
    size = rows.shape[1]
    first, second = np.triu_indices(size)
    # With the rows' products stored, a step for all starts is two matrix products.
    terms = np.column_stack([rows, rows[:, first] * rows[:, second]])
    sides = np.vstack([rows.T, -rows.T])
    radii = squared_norms(rows - column_quantiles(rows, weights))
    subsets = np.vstack(
        [trusted, lowest(radii, weights, 0.5), _lowest_of_each(sides, weights, support)]
    )
    for step in range(_FIRST_STEPS + _LAST_STEPS + 1):
        sums = subsets * weights @ terms / (subsets @ weights)[:, None]
        means, covariances = sums[:, :size], np.empty((len(sums), size, size))
        covariances[:, first, second] = covariances[:, second, first] = sums[:, size:]
        covariances += _RIDGE * np.eye(size) - means[:, :, None] * means[:, None]
        if step >= _FIRST_STEPS:
            best = np.argsort(np.linalg.slogdet(covariances)[1])[:_N_BEST]
            means, covariances, subsets = means[best], covariances[best], subsets[best]
        if step == _FIRST_STEPS + _LAST_STEPS:
            break
        inverses = np.linalg.inv(covariances)
        pulls = np.einsum("sij,sj->si", inverses, means)
        squares = inverses[:, first, second] * (2 - (first == second))
        distances = np.column_stack([-2 * pulls, squares]) @ terms.T
        distances += np.einsum("si,si->s", pulls, means)[:, None]
        subsets = _lowest_of_each(distances, weights, support)
    return subsets[0]


def _lopsided_lines(white: Array, shares: Array) -> tuple[Array, Array]:
    """Return lopsided directions of whitened rows, and the skewness along each."""
    directions = skewed_directions(white, shares, 0)
    lines = np.clip(directions @ white.T, -MOST_DEVIATIONS, MOST_DEVIATIONS)
    return directions, (lines * lines * lines) @ shares


def _short_sides(rows: Array, weights: Array, trusted: Array, support: float) -> Array:
    """Mark the ``support`` of the weight on the short side of lopsided directions.

    In many dimensions the least determinant may take in half of a large group. Its
    skewness gives it away.
    """
    mean, whiten = whitening(rows, weights * trusted, _RIDGE)
    white, shares = (rows - mean) @ whiten, weights * trusted / (weights @ trusted)
    directions, skewness = _lopsided_lines(white, shares)
    chosen: list[int] = []
    for index in np.argsort(-skewness):
        if (directions[chosen] @ directions[index] < _ALIKE).all():
            chosen.append(index)
    return _lowest_of_each(directions[chosen[:_N_LOPSIDED]] @ white.T, weights, support)


def _heaviest_side(white: Array, weights: Array, candidates: Array) -> Array:
    """Mark the weightiest candidates that are nearer their mean than the origin."""
    points, masses = white[candidates], weights[candidates]
    centres = points[spaced_rows(squared_norms(points), masses, _N_SEEDS)]
    for _ in range(_N_STEPS):
        sides = centres @ points.T > squared_norms(centres)[:, None] / 2
        centres = sides * masses @ points * reciprocal(sides @ masses)[:, None]
    group = candidates.copy()
    group[candidates] = sides[np.argmax(sides @ masses * squared_norms(centres))]
    return group


def _wall(
    rows: Array, weights: Array, core: Array, admitted: Array, most: float
) -> Array | None:
    """Return the wall before a group of admitted rows outside the core's ellipsoid."""
    size, count = rows.shape[1], effective_count(weights)
    mean, whiten = whitening(rows, weights * core, _RIDGE)
    white = (rows - mean) @ whiten
    # The core is the inner part of the majority, so it understates the variances.
    inner = chdtri(size, 1 - weights @ core / weights.sum() / 2)
    white *= np.sqrt(inner / (quantile(squared_norms(white), weights * core) or 1.0))
    outside = squared_norms(white) > chdtri(size, _OUTSIDE)
    if not (outside & admitted).any():
        return None
    group = _heaviest_side(white, weights, outside & admitted)
    majority, stray = ~outside, chdtri(size, _STRAY)
    for _ in range(_N_STEPS):
        if not (group.any() and majority.any()):
            return None
        mean, whiten = whitening(rows, weights * majority, _RIDGE)
        white = (rows - mean) @ whiten
        centre = weights * group @ white / (weights @ group)
        distance = float(np.linalg.norm(centre)) or 1.0
        line = white @ centre / distance
        beyond = line > distance / 2
        group = beyond & (squared_norms(white - centre) < 2 * stray)
        majority = ~beyond & (squared_norms(white) < stray)
    shares = weights / weights.sum()
    edge, middle = (
        shares @ (np.abs(line - place) < _WINDOW)
        for place in (_EDGE * distance, distance)
    )
    found = (
        distance > _SEPARATION * (1 + size / count * max(size / _FEW_AXES, 1))
        and shares @ group > max(_LEAST_SHARE, _LEAST_ROWS / count) + 1e-9
        and shares @ beyond < most + 1e-9
        and edge < _VALLEY * middle - 1e-9
        and (beyond & admitted).any()
    )
    if found and edge > _DEEP_VALLEY * middle:
        rest = weights[majority]
        skewness = _lopsided_lines(white[majority], rest / rest.sum())[1].max()
        found = skewness < _LUMPY * np.sqrt(6 * size / effective_count(rest))
    normal = whiten @ centre / distance
    return np.append(normal, normal @ mean + distance / 2) if found else None


def concentration_walls(
    scores: Array, weights: Array, admitted: Array, support: float
) -> Array:
    """Wall off the groups that lie outside the majority's tightest ellipsoid.

    The ellipsoid itself would refuse one clean row in 40, and a wall far fewer.
    Each is (normal, offset), with ``scores @ normal > offset`` beyond.
    """
    masses = weights * admitted
    mean = masses / masses.sum() @ scores
    scales = np.sqrt(masses @ (scores - mean) ** 2 / (weights @ admitted))
    units = reciprocal(np.where(scales > 1e-6 * scales.max(), scales, 0))
    rows = (scores - mean) * units
    rows /= np.maximum(np.sqrt(squared_norms(rows)) / _FURTHEST, 1)[:, None]
    cores = [
        concentrate(rows, weights, admitted, support),
        *_short_sides(rows, weights, admitted, support),
    ]
    walls, left = [], np.ones(len(rows), dtype=bool)
    for core in cores:
        while (most := 1 - support * weights.sum() / (weights @ left)) > _LEAST_SHARE:
            wall = _wall(rows[left], weights[left], core[left], admitted[left], most)
            if wall is None:
                break
            normal = wall[:-1] * units
            # The line is in the majority's deviations, so its length gives their size.
            if np.linalg.norm(normal) * _FLAT * np.median(scales) > 1:
                break
            left &= rows @ wall[:-1] <= wall[-1]
            walls.append([*normal, wall[-1] + normal @ mean])
    return np.array(walls).reshape(-1, scores.shape[1] + 1)
