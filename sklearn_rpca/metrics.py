"""Measures for comparing and tuning models."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.utils import check_array, gen_batches, indexable

from ._data.validation import COUNT, validate_params

__all__ = ["prequential_score", "subspace_angle"]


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
            f"The vectors have {first.shape[1]} and {second.shape[1]} entries. Pass "
            "them as rows, as in components_."
        )
    if not (first.any() and second.any()):
        raise ValueError("Vectors that are all zero span no subspace.")
    return float(np.degrees(subspace_angles(first.T, second.T).max()))


@validate_params({"chunk_size": [COUNT]}, prefer_skip_nested_validation=False)
def prequential_score(
    estimator: Any, X: Any, y: Any = None, *, chunk_size: int = 20
) -> float:
    """Score each chunk of X before learning it: how well a model predicts what follows.

    Pass it as ``scoring``, with ``TimeSeriesSplit``, to choose ``half_life``.

    Parameters
    ----------
    estimator : estimator with ``score`` and ``partial_fit``
        A model fitted on the rows before X. A copy does the learning.
    X : array-like of shape (n_samples, n_features)
        The rows that follow, in order of time.
    y : array-like of shape (n_samples,), default=None
        Their targets, if the estimator needs any.
    chunk_size : int, default=20
        The number of rows between updates.

    Returns
    -------
    score : float
        The mean of ``estimator.score`` over the rows. Higher is better.

    Examples
    --------
    >>> from sklearn_rpca import StreamingPCA
    >>> from sklearn_rpca.datasets import make_eigenvalue_spread
    >>> from sklearn_rpca.metrics import prequential_score
    >>> X = make_eigenvalue_spread(400, random_state=0)
    >>> prequential_score(StreamingPCA(2).fit(X[:200]), X[200:]) < 0
    True
    """
    model, scores, sizes = deepcopy(estimator), [], []
    X, y = indexable(X, y)
    for span in gen_batches(np.shape(X)[0], chunk_size):
        chunk, targets = (
            None if part is None else getattr(part, "iloc", part)[span]
            for part in (X, y)
        )
        scores.append(model.score(chunk, targets))
        sizes.append(span.stop - span.start)
        model.partial_fit(chunk, targets)
    return float(np.average(scores, weights=sizes))
