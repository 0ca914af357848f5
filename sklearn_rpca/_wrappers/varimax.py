"""The rotations varimax (Kaiser 1958) and promax (Hendrickson and White 1964)."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .._numerics.arrays import Array, squared_norms
from .._numerics.eigen import orientation, thin_svd

# A rotation has converged when no step moves it by this much.
_TOL = 1e-10
_MOST_STEPS = 1000


def _sweep(table: Array, rotation: Array) -> float:
    """Turn each pair of factors, in place, to its best angle, which has a closed form.

    ``table`` has shape (features, factors). Returns the largest angle.
    """
    largest = 0.0
    # As in a tournament, each round pairs off all factors, and so is one array step.
    seats = np.arange(len(rotation) + len(rotation) % 2)
    for _ in seats[1:]:
        pairs = np.column_stack([seats, seats[::-1]])[: len(seats) // 2]
        first, second = pairs[pairs.max(axis=1) < len(rotation)].T
        planes = rotation[:, first] + 1j * rotation[:, second]
        squares = (table @ planes) ** 2
        pulls = (squares**2).mean(axis=0) - squares.mean(axis=0) ** 2
        # Where every angle is as good, there is nothing to turn.
        angles = np.angle(pulls) / 4 * (np.abs(pulls) > _TOL**2)
        planes *= np.exp(-1j * angles)
        rotation[:, first] = planes.real
        rotation[:, second] = planes.imag
        largest = max(largest, np.abs(angles).max(initial=0))
        seats[1:] = np.roll(seats[1:], 1)
    return largest


def varimax(loadings: Array, normalize: bool) -> tuple[Array, bool]:
    """Return T for which ``T @ loadings`` is simplest, and whether it converged.

    ``loadings`` has shape (factors, features). The steps of R's ``stats::varimax`` come
    first, so the result is never below R's. They can swing for ever or stop at a
    minimum, which Kaiser's planar rotations then leave.
    """
    lengths = np.sqrt(squared_norms(loadings.T))
    # A constant column has no direction to be normalised to.
    varying = lengths > 1e-12 * lengths.max()
    table = (
        loadings[:, varying] / (lengths[varying] if normalize else lengths.max())
    ).T
    rotation = np.eye(len(loadings))
    level = 0.0
    for _ in range(_MOST_STEPS):
        turned = table @ rotation
        squares = turned**2
        left, values, right = thin_svd(
            table.T @ (turned * (squares - squares.mean(axis=0)))
        )
        if values.sum() <= level * (1 + _TOL):
            break
        rotation = left @ right
        level = values.sum()
    converged = any(_sweep(table, rotation) < _TOL for _ in range(_MOST_STEPS))
    return rotation.T, converged


def promax(simple: Array) -> Array:
    """Return the map that takes varimax loadings nearest to their fourth powers."""
    table = simple.T / np.abs(simple).max()
    mapping = np.linalg.lstsq(table, table * np.abs(table) ** 3, rcond=None)[0]
    # These lengths give each factor unit variance.
    return (mapping * np.sqrt(squared_norms(np.linalg.inv(mapping)))).T


def arranged(rotation: Array, loadings: Array, earlier: Array | None) -> Array:
    """Order and sign the rotated axes like ``earlier`` ones, or else by their size."""
    turned = rotation @ loadings
    order = np.argsort(-squared_norms(turned), kind="stable")
    if earlier is not None:
        earlier = earlier[: len(turned)]
        cosines = 1 - cdist(earlier, turned[order], "cosine")
        _, matched = linear_sum_assignment(np.abs(cosines), maximize=True)
        order = np.append(order[matched], np.delete(order, matched))
    return rotation[order] * orientation(turned[order], earlier)[:, None]
