"""How many components to keep."""

import numpy as np
from scipy.special import gammaln

from .._numerics.arrays import EPSILON, Array

# A number of components, a share of the variance, "mle", or None for all.
Count = float | str | None
# An axis is kept this many times above the noise if a share needs it, and in any case.
_CLEAR = 1.5
_STRONG = 3


def minka_dimension(values: Array, n_rows: float) -> int:
    """Return the rank with the most evidence (Minka 2000), from a whole spectrum."""
    size = len(values)
    rank = int(np.count_nonzero(values))
    if rank < size or size == 1:
        # A spectrum that ends in zeros leaves no doubt.
        return max(rank, 1)
    values = values / values[0]
    evidence = []
    fixed = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for count in range(1, size):
            kept = values[:count]
            newest = values[count - 1]
            left = size - count
            noise = max(values[count:].mean(), EPSILON)
            # The terms of the Laplace approximation that later counts keep. Those in π
            # cancel.
            fixed += gammaln((left + 1) / 2) - np.log(2)
            fixed -= np.log(newest - values[count:]).sum() / 2
            fixed -= np.log(1 / newest - 1 / kept[:-1]).sum() / 2
            n_parameters = size * count - count * (count - 1) / 2
            evidence.append(
                fixed
                - n_rows / 2 * (np.log(kept).sum() + left * np.log(noise))
                - left / 2 * np.log(1 / noise - 1 / kept).sum()
                + n_parameters / 2 * np.log(2 / n_rows)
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


def noise_edges(values: Array, size: int, n_rows: float) -> tuple[Array, Array]:
    """Return, for each leading eigenvalue of correlations, what noise alone would give.

    That is the mean of the later eigenvalues, and the largest one that noise of this
    mean reaches (Marchenko and Pastur 1967). Two ranks follow from it, because a rank
    too large costs a prediction little, but lets bad cells take a factor of their own.
    """
    rest = np.maximum(size - np.cumsum(values), 0) / (size - 1 - np.arange(len(values)))
    return rest, (1 + np.sqrt(size / max(n_rows, 1))) ** 2 * rest


def rank_for_cells(values: Array, size: int, n_rows: float, share: Count) -> int:
    """Count the axes that are strong, or that a share needs and that are no noise."""
    edges = noise_edges(values, size, n_rows)[1]
    before = np.cumsum(values) - values
    needed = before < size * (share if isinstance(share, float) else 1.0)
    clear = (values > _STRONG * edges) | (needed & (values > _CLEAR * edges))
    return int(np.flatnonzero(clear).max(initial=-1)) + 1
