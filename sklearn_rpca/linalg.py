"""The textbook solvers, as plain functions."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from ._data.constraints import COUNT, POSITIVE, validate_params
from ._numerics.arrays import Array
from ._numerics.eigen import orientation, thin_svd
from ._numerics.iterative import block_power, starting_block
from .exceptions import warn

__all__ = ["low_rank_approximation", "power_iteration"]


@validate_params(
    {
        "n_components": [COUNT],
        "tol": [POSITIVE],
        "max_iter": [COUNT],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def power_iteration(
    matrix: Any,
    n_components: int = 1,
    *,
    start: Any = None,
    tol: float = 1e-10,
    max_iter: int = 1000,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Find the eigenpairs of largest magnitude of a symmetric matrix.

    A block of vectors is multiplied by the matrix and orthonormalised, over and over.

    Parameters
    ----------
    matrix : array-like or sparse matrix of shape (n, n)
        A symmetric matrix.
    n_components : int, default=1
        The number of eigenpairs.
    start : array-like of shape (n,) or (n, n_vectors), default=None
        Vectors to start from, such as an earlier result.
    tol : float, default=1e-10
        Stop when ``norm(matrix @ v - value * v) <= tol * abs(value)`` for every pair.
    max_iter : int, default=1000
        The most iterations; reaching it raises a ``ConvergenceWarning``.
    random_state : int, RandomState instance or None, default=None
        Seeds the starting block.

    Returns
    -------
    eigenvalues : ndarray of shape (n_components,)
        By falling magnitude.
    eigenvectors : ndarray of shape (n, n_components)
        Unit columns, as in ``numpy.linalg.eigh``.

    Examples
    --------
    >>> from sklearn_rpca.linalg import power_iteration
    >>> power_iteration([[2.0, 1.0], [1.0, 2.0]])[0].round(6)
    array([3.])
    """
    matrix = check_array(matrix, accept_sparse="csr", dtype=np.float64)
    size = matrix.shape[0]
    if (
        matrix.shape[1] != size
        or abs(matrix - matrix.T).max() > 1e-6 * abs(matrix).max()
    ):
        raise ValueError("matrix must be square and symmetric, such as a covariance.")
    if n_components > size:
        raise ValueError(f"n_components={n_components} must be at most {size}.")
    if start is not None:
        start = np.atleast_2d(check_array(start, ensure_2d=False, input_name="start").T)
        if start.shape[1] != size:
            raise ValueError(f"start must have {size} rows, not {start.shape[1]}.")
    block = starting_block(size, n_components, check_random_state(random_state), start)
    values, vectors, converged = block_power(
        lambda rows: (matrix @ rows.T).T, block, n_components, tol, max_iter
    )
    if not converged:
        warn(
            f"Power iteration did not reach tol={tol} within max_iter={max_iter}.",
            ConvergenceWarning,
        )
    return values, vectors.T * orientation(vectors)


@validate_params({"rank": [COUNT]}, prefer_skip_nested_validation=True)
def low_rank_approximation(X: Any, rank: int) -> Array:
    """Return the matrix of a given rank that is nearest to X.

    By the Eckart-Young theorem this is the truncated singular value decomposition, in
    the spectral and the Frobenius norm alike. X is not centred.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        A dense matrix.
    rank : int
        The rank, at most the smaller dimension of X.

    Returns
    -------
    approximation : ndarray of shape (n_samples, n_features)
        float32 for float32 input, otherwise float64.

    Examples
    --------
    >>> from sklearn_rpca.linalg import low_rank_approximation
    >>> low_rank_approximation([[3.0, 0.0], [0.0, 1.0]], 1)
    array([[3., 0.],
           [0., 0.]])
    """
    X = check_array(X, dtype=[np.float64, np.float32], input_name="X")
    if rank > min(X.shape):
        raise ValueError(
            f"rank={rank} must be at most {min(X.shape)} for shape {X.shape}."
        )
    left, singular, right = thin_svd(X.astype(np.float64, copy=False))
    return (left[:, :rank] * singular[:rank] @ right[:rank]).astype(X.dtype, copy=False)
