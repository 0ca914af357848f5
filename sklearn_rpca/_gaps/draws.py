"""Missing cells drawn at random, so that filled rows vary as complete ones do.

Both draws add to a prediction the error with which a random twin of the row would be
predicted. They differ in where the twin comes from. A seeded generator is the quicker.
A hash of the row gives the same twin in any order of the rows, which a fit needs if
its result is not to depend on that order.
"""

from collections.abc import Callable

import numpy as np

from .._linear.factors import FactorModel
from .._numerics.arrays import Array
from .._numerics.draws import keyed_normals


def drawn_around(block: Array, twins: Array, fill: Callable[[Array], Array]) -> Array:
    """Draw the gaps of rows, given centred twins and a linear way to ``fill`` gaps."""
    return np.where(np.isnan(block), fill(block - twins) + twins, block)


def keyed_errors(
    law: FactorModel, keys: Array, lost: Array, covariances: Array
) -> Array:
    """Draw the errors of predicting ``lost`` cells, from twins that ``keys`` select.

    ``covariances`` are those of each row's factors, given its other cells.
    """
    twins = law.rows_from(keyed_normals(keys, law.n_normals))
    pulls = (twins * ~lost / law.noise) @ law.loadings
    return twins - np.einsum("iab,ib->ia", covariances, pulls) @ law.loadings.T
