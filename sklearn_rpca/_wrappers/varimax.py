"""The varimax rotation of Kaiser (1958), in the steps of R's ``stats::varimax``."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.eigen import orientation, thin_svd

# The rotation has converged when no entry of it moves by this much.
_TOL = 1e-10
_MOST_STEPS = 20_000


def varimax(loadings: Array, normalize: bool) -> tuple[Array, bool]:
    """Return T for which ``T @ loadings`` is simplest, and whether it converged."""
    lengths = np.sqrt(squared_norms(loadings.T))
    # A constant column has no direction to be normalised to.
    varying = lengths > 1e-12 * lengths.max()
    table = (
        loadings[:, varying] / (lengths[varying] if normalize else lengths.max())
    ).T
    rotation = np.eye(len(loadings))
    for _ in range(_MOST_STEPS if len(loadings) > 1 else 0):
        turned = table @ rotation
        squares = turned**2
        left, _, right = thin_svd(table.T @ (turned * (squares - squares.mean(axis=0))))
        earlier = rotation
        rotation = left @ right
        if np.abs(rotation - earlier).max() < _TOL:
            break
    else:
        return rotation.T, len(loadings) < 2
    return rotation.T, True


def arranged(rotation: Array, loadings: Array, earlier: Array | None) -> Array:
    """Order and sign the rotated axes like ``earlier`` ones, or else by their size."""
    turned = rotation @ loadings
    order = np.argsort(-squared_norms(turned), kind="stable")
    if earlier is not None:
        earlier = earlier[: len(turned)]
        old, new = (
            axes * np.sqrt(reciprocal(squared_norms(axes)))[:, None]
            for axes in (earlier, turned[order])
        )
        _, matched = linear_sum_assignment(-np.abs(old @ new.T))
        order = np.append(order[matched], np.delete(order, matched))
    return rotation[order] * orientation(turned[order], earlier)[:, None]
