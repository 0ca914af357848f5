"""Projection pursuit: how far out each row lies, and groups that hide their rows."""

from dataclasses import dataclass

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
# A row is gross at this many times the distance that holds three quarters of the rows.
_GROSS = 2
# The spatial median only centres the sphere, so a hundredth of a radius will do.
_MEDIAN_TOL = 1e-2
_MOST_MEDIAN_STEPS = 30
# A row at the very centre has no direction; it is pushed out by this factor at most.
_MOST_PULL = 10
# This many rows each start a climb towards a lopsided direction.
_N_STARTS = 48
# Climbs and concentration steps both settle within this many steps.
_N_STEPS = 6
# This share of a typical variance is added to every direction. A majority with under
# half of that along a line is tied there, as in a binary column.
_RIDGE = 0.1
# A group has more than this share of the weight, and more than this many rows.
_LEAST_SHARE = 0.02
_LEAST_ROWS = 4
# A group lies this many of the majority's deviations away. Whitened values are clipped
# there too, so that one far row is not a skewness.
_SEPARATION = 4.0
# Among about this few rows, chance alone doubles the distance of the best split.
_FEW_ROWS = 25
# That distance grows with this power of the majority's overdispersion.
_STRETCH = 1.5
# Rows are counted around a group's centre, and this far along the way to it, where the
# two densities meet. A long tail is the denser there; a group has at most this share.
_EDGE = 0.6
_VALLEY = 0.9
# A group is at least this clear beside the table's own, larger clusters.
_RIVAL = 0.8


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


def unit_rows(directions: Array) -> Array:
    """Scale each row to length 1, or to 0 if it is mere rounding."""
    lengths = np.sqrt(squared_norms(directions))
    return directions * reciprocal(np.where(lengths > 1e-9, lengths, 0))[:, None]


def stahel_donoho(
    deviations: Array, axes: Array, weights: Array, support: float
) -> Array:
    """Return each row's largest robust z-score, along many lines and off the axes.

    ``deviations`` has shape (rows, features), and rows of about unit size.
    """
    scores = deviations @ axes.T
    errors = squared_norms(deviations - scores @ axes)
    anchors = scores[spaced_rows(squared_norms(scores) + errors, weights, _N_ANCHORS)]
    first, second = np.triu_indices(_N_ANCHORS, 1)
    directions = np.vstack([anchors[first] - anchors[second], np.eye(len(axes))])
    residuals = np.cbrt(np.where(errors > 1e-12, errors, 0))
    lines = np.vstack([unit_rows(directions) @ scores.T, residuals])
    offsets, scales = core_scaling(lines, weights, support)
    # Most rows coincide on such a line; that is a trait of discrete data, not a scale.
    scales[scales <= 1e-7] = 0
    return (np.abs(offsets) * reciprocal(scales)[:, None]).max(axis=0)


@dataclass(slots=True)
class _Splits:
    """Ways to part rows in two, each with a hyperplane and the weight beyond it.

    A split is as ``clear`` as the deviations between its sides along its best line, and
    as ``far`` as that distance is in deviations of the majority's widest axis.
    """

    hyperplanes: Array
    weights: Array
    clear: Array
    far: Array


def _starting_splits(white: Array, shares: Array) -> Array:
    """Split whitened rows in two along each axis, and along lopsided directions."""
    weighted = shares[:, None] * white
    directions = white[spaced_rows(squared_norms(white), shares, _N_STARTS)]
    for _ in range(_N_STEPS):
        lines = unit_rows(directions) @ white.T
        lines *= lines
        directions = np.minimum(lines, _SEPARATION**2, out=lines) @ weighted
    lines = np.vstack([unit_rows(directions) @ white.T, white.T])
    # Two tight groups of unit variance meet at half the skewness.
    clipped = np.clip(lines, -_SEPARATION, _SEPARATION)
    return lines > (clipped * clipped * clipped @ shares / 2)[:, None] + 1e-9


def _concentrated(sides: Array, white: Array, shares: Array) -> Array:
    """Move each row to the side whose mean is nearer, until the splits settle.

    In whitened rows, each step lowers the determinant of the covariance within the
    sides, as a concentration step of the MCD does.
    """
    weighted = shares[:, None] * np.column_stack([white, np.ones(len(white))])
    sides = _distinct(sides)
    moving = np.arange(len(sides))
    for _ in range(_N_STEPS):
        sums = sides[moving].astype(float) @ weighted
        pull = sums[:, :-1]
        share = np.clip(sums[:, -1], 1e-9, 1 - 1e-9)
        middle = np.sqrt(squared_norms(pull)) * (0.5 - share) / (share * (1 - share))
        fresh = unit_rows(pull) @ white.T > middle[:, None] + 1e-9
        changed = (fresh != sides[moving]).any(axis=1)
        sides[moving] = fresh
        moving = moving[changed]
    return sides


def _distinct(sides: Array) -> Array:
    """Return the splits that differ, in their order. Many starts end in the same."""
    firsts = {
        bits.tobytes(): at
        for at, bits in reversed([*enumerate(np.packbits(sides, axis=1))])
    }
    return sides[sorted(firsts.values())]


def _moments(values: Array, shares: Array) -> tuple[Array, Array]:
    """Return the mean and variance of each line of values, under its own shares."""
    means = np.einsum("ij,ij->i", shares, values)
    deviations = values - means[:, None]
    return means, np.einsum("ij,ij,ij->i", shares, deviations, deviations)


def _overdispersion(white: Array, groups: Array, majorities: Array) -> Array:
    """Return how many times more the majority's radii vary than normal rows' do.

    Skewed or clustered rows reach further by chance than their deviation suggests.
    """
    along = unit_rows(groups @ white) @ white.T
    radii = np.sqrt(np.maximum(squared_norms(white) - along * along, 0))
    means, variances = _moments(radii, majorities)
    # The radius of p normal values varies by one over the root of 2p of its mean.
    return np.maximum(
        np.sqrt(2 * (white.shape[1] - 1) * variances) * reciprocal(means), 1
    )


def _splits(scores: Array, weights: Array, least: float, n_features: int) -> _Splits:
    """Find the splits that have a valley, and over ``least`` on their lighter side."""
    # Gross rows are left to the limits; here they would drown the groups.
    squares = squared_norms(scores)
    gross = _GROSS**2 * quantile(squares, weights, 0.75) or np.inf
    shares = weights / np.maximum(squares / gross, 1)
    shares /= shares.sum()
    deviations = scores - shares @ scores
    spreads = shares @ deviations**2
    ridge = _RIDGE * float(np.median(spreads))
    values, axes = leading_eigenpairs(deviations.T * shares @ deviations)
    values = np.maximum(values, 0) + ridge + 1e-10 * values[0] + TINY
    whiten = axes.T / np.sqrt(values) @ axes
    white = deviations @ whiten
    sides = _concentrated(_starting_splits(white, shares), white, shares)
    sides ^= (sides @ weights > weights.sum() / 2 * (1 + 1e-9))[:, None]
    sides = _distinct(sides[sides @ weights > least])

    groups = sides * shares / (sides @ shares)[:, None]
    majorities = ~sides * shares / (~sides @ shares)[:, None]
    normals = unit_rows(groups @ white @ whiten)
    centres = majorities @ scores
    lines = normals @ scores.T
    shifts = groups @ scores - centres
    homes, variances = _moments(lines, majorities)
    distances = np.einsum("ij,ij->i", normals, shifts)
    places = (lines - homes[:, None]) * reciprocal(distances)[:, None]
    edge, middle = ((np.abs(places - at) < 1 / 6) @ weights for at in (_EDGE, 1))
    valley = edge < _VALLEY * middle * (1 - 1e-9)

    # The best of many lines gains from chance, the more so among few or skewed rows.
    count = effective_count(weights)
    chance = 1 + scores.shape[1] / count + (_FEW_ROWS / count) ** 2
    stretch = _overdispersion(white, groups[valley], majorities[valley]) ** _STRETCH
    units = chance * stretch * np.sqrt(np.maximum(variances[valley], ridge))
    tied = variances < min(ridge, _RIDGE * spreads.sum() / n_features) / 2
    widest = (majorities @ scores**2 - centres**2).max(axis=1)
    return _Splits(
        np.column_stack([normals, homes + distances / 2])[valley],
        (sides @ weights)[valley],
        (distances * ~tied)[valley] * reciprocal(units),
        np.sqrt(squared_norms(shifts) * reciprocal(widest))[valley],
    )


def _accepted(splits: _Splits, most: float) -> Array | None:
    """Return the hyperplane of the furthest or clearest group of up to ``most``."""
    fits = splits.weights < most
    rival = splits.clear.max(where=~fits, initial=0)
    for measure, bar in (splits.far, 0.0), (splits.clear, _RIVAL * rival):
        if (fits & (measure > max(_SEPARATION, bar))).any():
            return splits.hyperplanes[np.argmax(fits * measure)]
    return None


def _too_large(splits: _Splits, most: float) -> float:
    """Return the weight of the furthest group of over ``most`` if it is far, or 0."""
    far = splits.far * (splits.weights > most)
    if not far.any():
        return 0.0
    # A cut into the majority narrows it, and so looks further than the clean cut.
    rivals = np.flatnonzero(far >= _RIVAL * far.max())
    best = rivals[np.lexsort((far[rivals], splits.clear[rivals]))[-1]]
    return float(splits.weights[best] * (far[best] > _SEPARATION))


def find_groups(
    scores: Array, weights: Array, outlyingness: Array, support: float, n_features: int
) -> tuple[Array, float]:
    """Part off groups one by one, while ``support`` of the weight is left.

    Rows that are gross beside a group have the first claim on what may be refused.
    ``scores`` has shape (rows, axes). Each hyperplane is (normal, offset), in shape
    (hyperplanes, axes + 1), with ``scores @ normal > offset`` beyond it.
    Also returns the share of a far group that was too large to be refused, or 0.
    """
    total = weights.sum()
    least = total * (max(_LEAST_SHARE, _LEAST_ROWS / effective_count(weights)) + 1e-9)
    required = total * (support - 1e-9)
    upper_quartile = quantile(outlyingness, weights, 0.75)
    hyperplanes = []
    left = np.ones(len(scores), dtype=bool)
    while True:
        splits = _splits(scores[left], weights[left], least, n_features)
        if (hyperplane := _accepted(splits, weights @ left - required)) is None:
            break
        group = left & (scores @ hyperplane[:-1] > hyperplane[-1])
        if weights @ group <= least or weights @ (left & ~group) < required:
            break
        usual = quantile(outlyingness[group], weights[group])
        wild = left & ~group & (outlyingness > _GROSS * max(usual, upper_quartile))
        if weights @ (left & ~group & ~wild) < required:
            required += weights @ wild
            break
        hyperplanes.append(hyperplane)
        left &= ~group
    left_in = _too_large(splits, weights @ left - required)
    return np.reshape(hyperplanes, (-1, scores.shape[1] + 1)), left_in / total
