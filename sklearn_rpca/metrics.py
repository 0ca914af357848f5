"""Measures for comparing and tuning models."""

from typing import Any

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.utils import check_array

__all__ = ["subspace_angle"]


def subspace_angle(first: Any, second: Any) -> float:
    """Return the largest principal angle between two subspaces, in degrees.

    Parameters
    ----------
    first, second : array-like of shape (n_vectors, n_features)
        Rows that span each subspace, such as ``components_``; they need not be
        orthonormal. If the dimensions differ, the angle is 0 when one holds the other.

    Returns
    -------
    angle : float
        From 0 to 90.

    Examples
    --------
    >>> from sklearn_rpca.metrics import subspace_angle
    >>> round(subspace_angle([[1, 0]], [[1, 1]]), 6)
    45.0
    """
    first, second = (
        check_array(np.atleast_2d(rows), dtype=np.float64) for rows in (first, second)
    )
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"The vectors have {first.shape[1]} and {second.shape[1]} entries. Pass them "
            "as rows, as in components_."
        )
    if not (first.any() and second.any()):
        raise ValueError("Vectors that are all zero span no subspace.")
    return float(np.degrees(subspace_angles(first.T, second.T).max()))
