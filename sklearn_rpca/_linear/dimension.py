"""How many components to keep."""

import numpy as np
from scipy.special import gammaln

from .._numerics.arrays import EPSILON, Array

# A number of components, a share of the variance, "mle", or None for all.
Count = float | str | None


def minka_dimension(values: Array, n_rows: float) -> int:
    """Return the rank with the most evidence (Minka 2000), from a whole spectrum."""
    size, rank = len(values), int(np.count_nonzero(values))
    if rank < size or size == 1:
        # A spectrum that ends in zeros leaves no doubt.
        return max(rank, 1)
    values, evidence, fixed = values / values[0], [], 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for count in range(1, size):
            kept, newest, left = values[:count], values[count - 1], size - count
            noise = max(values[count:].mean(), EPSILON)
            # The terms of the Laplace approximation that later counts keep.
            fixed += (
                gammaln((left + 1) / 2) - (left + 1) / 2 * np.log(np.pi) - np.log(2)
            )
            fixed -= np.log(newest - values[count:]).sum() / 2
            fixed -= np.log(1 / newest - 1 / kept[:-1]).sum() / 2
            n_parameters = size * count - count * (count - 1) / 2
            evidence.append(
                fixed
                - n_rows / 2 * (np.log(kept).sum() + left * np.log(noise))
                - left / 2 * np.log(1 / noise - 1 / kept).sum()
                + n_parameters / 2 * np.log(2 * np.pi / n_rows)
            )
    return int(np.argmax(evidence)) + 1


def component_count(
    n_components: Count, values: Array, total: float, n_rows: float
) -> int:
    """Turn a count, a share of ``total``, "mle" or None (all) into a count."""
    if isinstance(n_components, int):
        return n_components
    if n_components is None:
        return len(values)
    if isinstance(n_components, str):
        return minka_dimension(values, n_rows)
    enough = np.searchsorted(np.cumsum(values), n_components * total, side="right") + 1
    return min(int(enough), max(int(np.count_nonzero(values)), 1))
