"""How well components predict each cell of a row from the row's other cells."""

import numpy as np

from .._numerics.arrays import Array, squared_norms
from .._numerics.rows import has_gaps
from .factors import FactorModel
from .subspace import Subspace


def _left_out(law: FactorModel, centred: Array) -> Array:
    """Return each observed cell's error when it is predicted without itself."""
    seen = ~np.isnan(centred)
    centred = np.where(seen, centred, 0)
    factors, covariances = law.posterior(centred, seen)
    leverages = seen * law.uncertainty(covariances) / law.noise
    return (
        seen * (centred - factors @ law.loadings.T) / np.maximum(1 - leverages, 1e-12)
    )


def prediction_errors(model: Subspace, most: int, block: Array) -> Array:
    """Return each row's squared errors with 0 to ``most`` components, as columns.

    The components are read as probabilistic PCA, so a weak one is shrunk.
    """
    centred, gappy = model.deviations(block), has_gaps(block)
    size, variances = len(model.mean), model.variances
    scores, errors = None if gappy else centred @ model.axes.T, []
    for count in range(most + 1):
        rest = variances[count:].sum() + model.residual / model.divisor
        noise = max(rest / (size - count), 1e-10 * variances[0], 1e-300)
        axes, signal = model.axes[:count], np.maximum(variances[:count] - noise, 0)
        if scores is None:
            law = FactorModel(axes.T * np.sqrt(signal), np.full(size, noise))
            misses = _left_out(law, centred)
        else:
            shrink = signal / (signal + noise)
            misses = centred - scores[:, :count] * shrink @ axes
            misses /= 1 - shrink @ axes**2
        errors.append(squared_norms(misses))
    return np.column_stack(errors)
