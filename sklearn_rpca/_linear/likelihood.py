"""Probabilistic PCA (Tipping and Bishop 1999): a subspace read as a Gaussian."""

import numpy as np

from .._numerics.arrays import Array, squared_norms
from .._numerics.memory import refuse_if_too_large
from .._numerics.rows import WITH_GAPS, LocalRows
from .factors import FactorModel
from .subspace import Subspace


def model_covariance(model: Subspace, power: int = 1) -> Array:
    """Return the model's covariance, or at power -1 its inverse."""
    n_features, noise = len(model.mean), model.noise_variance
    refuse_if_too_large(
        3 * n_features**2,
        f"A matrix over {n_features} columns",
        "Use components_, explained_variance_ and noise_variance_, which imply it.",
    )
    along = np.maximum(model.variances, noise)
    if power < 0 and not (along.all() and (noise or len(along) == n_features)):
        raise np.linalg.LinAlgError(
            "The covariance is singular: some direction has no variance so far."
        )
    rest = noise**power if noise else 0.0
    matrix = model.axes.T * (along**power - rest) @ model.axes + rest * np.eye(
        n_features
    )
    return (
        matrix
        if model.scale is None
        else matrix * np.outer(model.scale, model.scale) ** power
    )


def log_likelihood(model: Subspace, block: Array) -> Array:
    """Return the log-density of each row's observed cells."""
    n_features, count = len(model.mean), int(np.count_nonzero(model.values))
    if count == 0:
        raise ValueError(
            "The likelihood is undefined: the rows fitted so far have no variance."
        )
    if count < n_features and model.residual == 0:
        # No noise means no density, so the weakest axis stands in for the noise.
        count -= 1
    deviations = model.deviations(block)
    if model.imputer is not None and np.isnan(block).any():
        return _marginal_likelihood(model, deviations, min(count, n_features - 1))
    scores = deviations @ model.axes[:count].T
    variances = model.variances[:count]
    cost = scores**2 @ (1 / variances) + np.log(variances).sum()
    if count < n_features:
        noise = model.noise_beyond(count)
        cost += squared_norms(deviations - scores @ model.axes[:count]) / noise
        cost += (n_features - count) * np.log(noise)
    if model.scale is not None:
        cost += 2 * np.log(model.scale).sum()
    return -0.5 * (cost + n_features * np.log(2 * np.pi))


def _marginal_likelihood(model: Subspace, deviations: Array, count: int) -> Array:
    noise = model.noise_beyond(count)
    lengths = np.sqrt(np.maximum(model.variances[:count] - noise, 0))
    law = FactorModel(model.axes[:count].T * lengths, np.full(len(model.mean), noise))
    # Each row needs a matrix of its own, so few are taken at a time.
    rows = LocalRows(deviations, WITH_GAPS)
    densities = rows.collect(law.log_likelihood, width=count**2)
    if model.scale is None:
        return densities
    return densities - ~np.isnan(deviations) @ np.log(model.scale)
