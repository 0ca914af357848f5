"""Measures for comparing and tuning models."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.neighbors import kneighbors_graph
from sklearn.utils import check_array, column_or_1d, gen_batches, indexable, resample

from ._base.steps import last_step
from ._data.constraints import COUNT, validate_params
from ._data.frames import type_has
from ._data.validation import loaded
from ._numerics.arrays import Array

__all__ = [
    "acceptance_score",
    "neighborhood_score",
    "prequential_score",
    "subspace_angle",
]

# The score of this many rows is good to about 0.01, and their Gram matrix is small.
_MOST_SCORED_ROWS = 1000
# A neighbourhood of this share of the rows is about the size of a class or cluster.
_NEIGHBOUR_SHARE = 0.1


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
    model = deepcopy(estimator)
    scores = []
    sizes = []
    X, y = indexable(X, y)
    for span in gen_batches(np.shape(X)[0], chunk_size):
        chunk, targets = (
            None
            if part is None
            else (part.iloc if type_has(part, "iloc") else part)[span]
            for part in (X, y)
        )
        scores.append(model.score(chunk, targets))
        sizes.append(span.stop - span.start)
        model.partial_fit(chunk, targets)
    return float(np.average(scores, weights=sizes))


def _centred(matrix: Array) -> Array:
    """Centre a symmetric matrix without its diagonal, and give it unit length."""
    matrix = matrix - np.diag(matrix.diagonal())
    means = matrix.mean(axis=0)
    matrix -= means + (means - means.mean())[:, None]
    return matrix / (np.linalg.norm(matrix) or 1.0)


def neighborhood_score(estimator: Any, X: Any, y: Any = None) -> float:
    """Score how well a transformer's output keeps neighbouring rows together.

    It is the centred alignment of the scores' Gram matrix with the graph of each row's
    nearest tenth. Pass it as ``scoring`` to choose ``gamma`` or ``kernel_width`` for
    features, without labels.

    Parameters
    ----------
    estimator : transformer, or Pipeline that ends in one
        A fitted model, such as ``RobustKernelFuzzyPCA`` or ``KernelPCA``. In a
        pipeline, neighbours are found among the rows as the last step receives them.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        At least three held-out rows. A seeded sample of 1,000 is used at most.
    y : None
        Ignored.

    Returns
    -------
    score : float
        At most 1, and about 0 for scores that say nothing of the neighbours.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_rpca import RKFPCA2
    >>> from sklearn_rpca.metrics import neighborhood_score
    >>> X, _ = make_moons(400, noise=0.1, random_state=0)
    >>> good, narrow = (RKFPCA2(gamma=gamma).fit(X[:200]) for gamma in (10, 10_000))
    >>> neighborhood_score(good, X[200:]) > neighborhood_score(narrow, X[200:])
    True
    """
    if np.shape(X)[0] > _MOST_SCORED_ROWS:
        X = resample(X, replace=False, n_samples=_MOST_SCORED_ROWS, random_state=0)
    estimator, X = last_step(estimator, X)
    if getattr(estimator, "kernel", None) == "precomputed":
        raise ValueError("neighborhood_score needs the rows, not a precomputed kernel.")
    rows = check_array(X, accept_sparse="csr", ensure_min_samples=3, input_name="X")
    scores = np.asarray(estimator.transform(X), np.float64)
    scores = scores / (np.abs(scores).max() or 1.0)
    n_neighbours = max(int(_NEIGHBOUR_SHARE * len(scores)), 1)
    graph = kneighbors_graph(rows, n_neighbours).toarray()
    return float(
        np.vdot(_centred(scores @ scores.T), _centred(np.maximum(graph, graph.T)))
    )


def acceptance_score(estimator: Any, X: Any, y: Any) -> float:
    """Return the geometric mean of a class model's sensitivity and specificity.

    Sensitivity is the share of rows that their own class accepts. Specificity is the
    share of rejections among all pairs of a row and another class.

    Parameters
    ----------
    estimator : SIMCAClassifier, or Pipeline that ends in one
        A fitted model.
    X : array-like of shape (n_samples, n_features)
        Held-out rows.
    y : array-like of shape (n_samples,)
        Their classes. A label outside ``classes_`` is foreign to every class.

    Returns
    -------
    score : float
        From 0 to 1. Higher is better.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import SIMCAClassifier
    >>> from sklearn_rpca.metrics import acceptance_score
    >>> X, y = load_iris(return_X_y=True)
    >>> setosa = SIMCAClassifier().fit(X[:50:2], y[:50:2])
    >>> acceptance_score(setosa, X[1::2], y[1::2]) > 0.9
    True
    """
    X, y = loaded(X, y)
    model, X = last_step(estimator, X, "accepts")
    own = column_or_1d(y).astype(object)[:, None] == model.classes_.astype(object)
    if own.all() or not own.any():
        raise ValueError("y needs rows of a known class, and rows foreign to one.")
    accepted = np.asarray(model.accepts(X))
    return float(np.sqrt(accepted[own].mean() * (1 - accepted[~own].mean())))
