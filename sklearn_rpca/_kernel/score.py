"""The score of a kernel model: how well it keeps each row's neighbours."""

import numpy as np

from .._numerics.arrays import Array
from .._numerics.rows import LocalRows, Rows
from .functions import squared_distances
from .subspace import KernelSubspace

# A neighbourhood has this share of the rows. On real tables a tenth chooses a kernel
# too narrow for features, and a third one too wide for finding outliers.
_NEIGHBOURHOOD = 0.2


def by_neighbourhoods(
    model: KernelSubspace, stored: Array, weights: Array, rows: Rows
) -> float:
    """Return how well products of scores tell each row's nearest stored rows.

    It is the correlation, over all pairs of a row and a stored row, between the product
    of their scores and whether the second is in the nearest fifth of the first.
    """
    shares = weights / weights.sum()
    centre = shares @ stored
    theirs = LocalRows(stored).collect(model.scores, width=len(model.basis))
    unit = np.abs(theirs).max() or 1.0
    theirs = (theirs - shares @ theirs) / unit

    def sums(block: Array) -> Array:
        order = np.argsort(squared_distances(block - centre, stored - centre), axis=1)
        reached = np.minimum(np.cumsum(shares[order], axis=1), _NEIGHBOURHOOD)
        products = np.take_along_axis(
            model.scores(block) / unit @ theirs.T, order, axis=1
        )
        near = np.diff(reached, prepend=0)
        return np.column_stack(
            [(products * near).sum(axis=1), (products**2 * shares[order]).sum(axis=1)]
        )

    together, squares = rows.collect(sums, width=len(model.basis)).mean(axis=0)
    return float(
        together / (np.sqrt(squares * _NEIGHBOURHOOD * (1 - _NEIGHBOURHOOD)) or 1.0)
    )
