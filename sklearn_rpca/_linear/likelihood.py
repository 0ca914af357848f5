"""Probabilistic PCA (Tipping and Bishop 1999): its density and its predictions."""

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, check_memory, reciprocal, squared_norms
from .._numerics.rows import WITH_GAPS, LocalRows
from .factors import FactorModel
from .subspace import Subspace


def model_covariance(model: Subspace, power: int = 1) -> Array:
    """Return the model's covariance, or at power -1 its inverse."""
    n_features = len(model.mean)
    noise = model.noise_variance
    check_memory(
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
    units = model.units**power
    return matrix * units * units[:, None]


def log_likelihood(model: Subspace, block: Array) -> Array:
    """Return the log-density of each row's observed cells."""
    n_features = len(model.mean)
    count = int(np.count_nonzero(model.values))
    if count == 0:
        raise ValueError(
            "The likelihood is undefined: the rows fitted so far have no variance, as "
            "with one sample."
        )
    if count == n_features or model.residual == 0:
        # No noise means no density, so the weakest axis stands in for the noise.
        count -= 1
    axes = model.axes[:count]
    variances = model.variances[:count]
    noise = model.noise_beyond(count)
    deviations = model.deviations(block)
    if model.imputer is not None and np.isnan(block).any():
        lengths = np.sqrt(np.maximum(variances - noise, 0))
        law = FactorModel(axes.T * lengths, np.full(n_features, noise))
        # Each row needs a matrix of its own, so few are taken at a time.
        rows = LocalRows(deviations, WITH_GAPS)
        densities = rows.collect(law.log_likelihood, width=count**2)
        return densities - ~np.isnan(block) @ np.log(model.units)
    scores = deviations @ axes.T
    cost = scores**2 @ (1 / variances) + np.log(variances).sum()
    cost += squared_norms(deviations - scores @ axes) / noise
    cost += (n_features - count) * np.log(noise)
    return -0.5 * (cost + n_features * np.log(2 * np.pi)) - np.log(model.units).sum()


def prediction_errors(model: Subspace, most: int, block: Array) -> Array:
    """Return each row's squared errors with 0 to ``most`` components, as columns.

    Each observed cell is predicted without itself. The components are read as
    probabilistic PCA, so a weak one is shrunk.
    """
    seen = ~np.isnan(block)
    centred = np.where(seen, model.deviations(block), 0)
    size = len(model.mean)
    variances = model.variances
    scores = centred @ model.axes.T if seen.all() else None
    errors = []
    for count in range(most + 1):
        rest = variances[count:].sum() + model.residual / model.divisor
        noise = max(rest / (size - count), 1e-10 * variances[0], 1e-300)
        axes = model.axes[:count]
        signal = np.maximum(variances[:count] - noise, 0)
        if scores is None:
            law = FactorModel(axes.T * np.sqrt(signal), np.full(size, noise))
            factors, covariances = law.posterior(centred, seen)
            leverages = law.uncertainty(covariances) / noise
            misses = seen * (centred - factors @ law.loadings.T)
            misses /= np.maximum(1 - leverages, 1e-12)
        else:
            shrink = signal / (signal + noise)
            misses = centred - scores[:, :count] * shrink @ axes
            misses /= 1 - shrink @ axes**2
        errors.append(squared_norms(misses))
    return np.column_stack(errors)


def reconstruction(
    model: Subspace, complete: Array, noise: float
) -> tuple[Array, Array]:
    """Mend each cell by the others of its row (Alcala and Qin 2009).

    Returns the factor by which that lowers the row's distance, and how far the cell
    lies above its prediction. The distance is T² plus Q over the variance ``noise``:
    under Q alone, any cell could mend a row if there is one direction.
    """
    scores, residuals = replace(model, imputer=None).split(complete)
    precisions = reciprocal(model.variances)
    off_axes = 1 - squared_norms(model.axes.T)
    sizes = precisions @ model.axes**2 + off_axes * (off_axes > 1e-13) / noise
    with np.errstate(over="ignore", invalid="ignore"):
        pulls = scores * precisions @ model.axes + residuals / noise
        offsets = pulls * reciprocal(sizes)
        # A normal row's distance is about its width, which no mending takes away.
        whole = scores**2 @ precisions + squared_norms(residuals) / noise + len(sizes)
        rest = np.maximum(1 - pulls * offsets / whole[:, None], 1e-14)
    return np.nan_to_num(1 / rest, nan=1.0), offsets * model.units
