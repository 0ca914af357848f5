"""Projection pursuit: the axes to search, and how far out each row lies."""

import numpy as np

from .._linear.subspace import Subspace
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import TINY, Array, reciprocal, squared_norms
from .._numerics.eigen import leading_eigenpairs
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


def grossness(squares: Array, weights: Array) -> Array:
    """Return squared distances in a unit beyond which a row is gross."""
    return squares / (_GROSS**2 * quantile(squares, weights, 0.75) or np.inf)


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


def unit_rows(directions: Array) -> Array:
    """Scale each row to length 1, or to 0 if it is mere rounding."""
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
    lines = np.vstack([unit_rows(directions) @ scores.T, residuals])
    return _standardised(lines, weights, support)
