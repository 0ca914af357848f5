"""Projection pursuit for outliers: single rows, and groups that hide one another."""

import numpy as np

from .._linear.subspace import Subspace
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import TINY, Array, reciprocal, squared_norms
from .._numerics.eigen import leading_eigenpairs
from .._numerics.weights import effective_count
from .._statistics.quantiles import lowest, quantile
from .._statistics.sampling import spaced_rows
from .._statistics.scales import core_scaling

# Pairs of this many rows give 120 directions, enough to cross any sizeable group.
_N_ANCHORS = 16
# The spatial median only centres the sphere, so a hundredth of a radius will do.
_MEDIAN_TOL, _MOST_MEDIAN_STEPS = 1e-2, 30
# A row at the very centre has no direction; it is pushed out by this factor at most.
_MOST_PULL = 10
# Whitened values are clipped here, so that one far row is not a skewness.
MOST_DEVIATIONS = 4
# A split settles within this many climbing steps and two-means steps.
_N_CLIMBS, _N_SPLITS = 8, 4
# Rows beyond this many typical squared radii count less in the search for groups.
_WILD_RADII = 4
# The share of a typical axis's variance that is added to every direction.
_RIDGE_SHARE = 0.1
# A group below this share, or this many rows, is left to the limits.
_LEAST_GROUP_SHARE, _LEAST_GROUP_ROWS = 0.02, 4.5
# A gap is empty if its middle third holds this many times less than the group.
_EMPTINESS = 15
# A group is walled off when this many of the majority's deviations lie between them.
_SEPARATION = 6.0


def spherical_pca(sample: Array, weights: Array, n_components: int) -> Subspace:
    """Return the axes of the rows pulled onto a sphere around their spatial median."""
    # Start from a row that wild values cannot have dragged away.
    centre = weights @ sample / weights.sum()
    for _ in range(2):
        near = weights * lowest(squared_norms(sample - centre), weights, 0.5)
        centre = near @ sample / near.sum()
    for _ in range(_MOST_MEDIAN_STEPS):
        deviations = sample - centre
        radii = np.sqrt(squared_norms(deviations))
        typical = quantile(radii, weights) or radii.max() or 1.0
        pulls = typical / np.maximum(radii, 1e-6 * typical)
        step = (weights * pulls) @ deviations / (weights @ pulls)
        if np.linalg.norm(step) < _MEDIAN_TOL * typical:
            break
        centre = centre + step
    pulls = np.minimum(pulls, _MOST_PULL)
    return sample_pca(sample, weights, pulls**2, n_components, centre)


def _standardised(projections: Array, weights: Array, support: float) -> Array:
    """Return each row's largest robust z-score over the projections (one per line)."""
    deviations, scales = core_scaling(projections, weights, support)
    # Most rows coincide on such a line; that is a trait of discrete data, not a scale.
    scales[scales <= 1e-7] = 0
    return (np.abs(deviations) * reciprocal(scales)[:, None]).max(axis=0)


def _unit(directions: Array) -> Array:
    lengths = np.sqrt(squared_norms(directions))
    return directions * reciprocal(np.where(lengths > 1e-9, lengths, 0))[:, None]


def whitening(scores: Array, weights: Array, ridge: float) -> tuple[Array, Array]:
    """Return the mean, and a map to unit variance once ``ridge`` has been added."""
    shares = weights / weights.sum()
    mean = shares @ scores
    deviations = scores - mean
    values, axes = leading_eigenpairs(deviations.T * shares @ deviations)
    values = np.maximum(values, 0) + ridge + 1e-10 * values[0] + TINY
    return mean, axes.T / np.sqrt(values) @ axes


def stahel_donoho(
    scores: Array, errors: Array, weights: Array, support: float
) -> Array:
    """Return each row's outlyingness, from scores and errors of about unit size."""
    anchors = scores[spaced_rows(squared_norms(scores) + errors, weights, _N_ANCHORS)]
    first, second = np.triu_indices(_N_ANCHORS, 1)
    directions = np.vstack([anchors[first] - anchors[second], np.eye(scores.shape[1])])
    residuals = np.cbrt(np.where(errors > 1e-12, errors, 0))
    lines = np.vstack([_unit(directions) @ scores.T, residuals])
    worst = _standardised(lines, weights, support)
    for _ in range(2):
        # The direction in which each anchor is furthest from the present majority.
        mean, whiten = whitening(scores, weights * lowest(worst, weights, support), 0)
        lines = _unit((anchors - mean) @ whiten @ whiten) @ scores.T
        worst = np.maximum(worst, _standardised(lines, weights, support))
    return worst


def skewed_directions(white: Array, shares: Array, n_axes: int) -> Array:
    """Return unit directions in which whitened rows are lopsided, from many starts."""
    starts = white[spaced_rows(squared_norms(white), shares, 3 * _N_ANCHORS)]
    directions, weighted = (
        np.vstack([starts, np.eye(white.shape[1])[:n_axes]]),
        shares[:, None] * white,
    )
    for _ in range(_N_CLIMBS):
        lines = _unit(directions) @ white.T
        directions = np.clip(lines, -MOST_DEVIATIONS, MOST_DEVIATIONS) ** 2 @ weighted
    return _unit(directions)


def _candidate_groups(white: Array, shares: Array, n_axes: int) -> Array:
    """Split whitened rows in two from many starts; mark the lighter side of each."""
    axes, weighted = np.eye(white.shape[1])[:n_axes], shares[:, None] * white
    # Climbing the skewness finds small groups. Large ones show along an axis.
    lines = np.vstack([skewed_directions(white, shares, n_axes), axes]) @ white.T
    # Two tight groups of unit variance meet at half the skewness.
    clipped = np.clip(lines, -MOST_DEVIATIONS, MOST_DEVIATIONS)
    sides = lines > (clipped * clipped * clipped @ shares / 2)[:, None] + 1e-9
    for _ in range(_N_SPLITS):
        share = np.clip(sides @ shares, 1e-9, 1 - 1e-9)
        pull = sides @ weighted
        middle = np.sqrt(squared_norms(pull)) * (1 / share - 1 / (1 - share)) / 2
        sides = _unit(pull) @ white.T > middle[:, None] + 1e-9
    return sides ^ (sides @ shares > 0.5)[:, None]


def separating_walls(
    scores: Array, weights: Array, support: float, n_axes: int
) -> Array:
    """Find groups that a wide, empty gap parts from the majority.

    Such a group may differ in one direction only, too little to show in any one row's
    residual. Each result is (normal, offset), with ``scores @ normal > offset`` beyond.
    """
    count, radii = effective_count(weights), squared_norms(scores)
    # Wild rows are left to the limits; here they would drown the groups.
    shares = weights / np.maximum(
        radii / (_WILD_RADII * quantile(radii, weights) or 1.0), 1
    )
    shares /= shares.sum()
    # The ridge keeps a binary column, constant in the majority, from making a gap.
    ridge = _RIDGE_SHARE * float(np.median(shares @ (scores - shares @ scores) ** 2))
    mean, whiten = whitening(scores, shares, ridge)
    white = (scores - mean) @ whiten
    groups = _candidate_groups(white, shares, n_axes)
    weights = weights / weights.sum()
    sizes = groups @ weights
    least = max(_LEAST_GROUP_SHARE, _LEAST_GROUP_ROWS / count)
    groups = groups[(sizes > least + 1e-9) & (sizes < 1 - support + 1e-9)]

    normals = _unit(groups * shares @ white @ whiten)
    lines = normals @ scores.T
    near, far = ~groups * shares, groups * shares
    near, far = near / near.sum(axis=1)[:, None], far / far.sum(axis=1)[:, None]
    home, away = np.einsum("ij,ij->i", near, lines), np.einsum("ij,ij->i", far, lines)
    variances = np.einsum("ij,ij->i", near, (lines - home[:, None]) ** 2)
    gaps, middles = away - home, (away + home) / 2
    between = (np.abs(lines - middles[:, None]) < gaps[:, None] / 6) @ weights
    needed = _SEPARATION * (1 + scores.shape[1] / count) * np.sqrt(variances + ridge)
    found = (
        (gaps > needed)
        & (variances > _RIDGE_SHARE * ridge)
        & (between < groups @ weights / _EMPTINESS)
    )

    walls, beyond = [], np.zeros(len(scores), dtype=bool)
    for index in np.flatnonzero(found)[np.argsort(-(gaps / (needed + TINY))[found])]:
        group = lines[index] > middles[index]
        if weights @ (group & ~beyond) > least / 2:
            walls.append([*normals[index], middles[index]])
            beyond |= group
    # Groups that together are no minority are the structure of the data.
    if weights @ beyond > 1 - support + 1e-9:
        walls = []
    return np.array(walls).reshape(-1, scores.shape[1] + 1)
