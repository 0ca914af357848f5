"""Generators for the papers' experiments and for dirty data."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._data.constraints import (
    COUNT,
    POSITIVE,
    WHOLE,
    Interval,
    StrOptions,
    validate_params,
)
from ._numerics.arrays import Array

__all__ = ["make_contaminated", "make_eigenvalue_spread", "make_three_clusters"]

_KINDS = ("scatter", "cluster", "point_mass", "bad_leverage", "inside", "heavy_tails")


def _rotation(n_features: int, n_axes: int, random: np.random.RandomState) -> Array:
    return np.linalg.qr(random.standard_normal((n_features, n_axes)))[0].T


def _unit_marginal(column: int, n_samples: int, random: np.random.RandomState) -> Array:
    """Draw one column of Kim et al.'s table 3.1, at zero mean and unit variance."""
    position = column % 8
    if position in (0, 6):
        freedom = 5 if position == 0 else 10
        return (random.chisquare(freedom, n_samples) - freedom) / np.sqrt(2 * freedom)
    if position in (2, 5):
        return random.standard_exponential(n_samples) - 1
    if position == 3:
        return random.standard_normal(n_samples)
    return random.uniform(-np.sqrt(3), np.sqrt(3), n_samples)


@validate_params(
    {
        "n_samples": [COUNT],
        "n_features": [COUNT],
        "spread": [Interval(Real, 1, None, closed="left")],
        "marginals": [StrOptions({"normal", "mixed"})],
    },
    prefer_skip_nested_validation=True,
)
def make_eigenvalue_spread(
    n_samples: int = 10_500,
    n_features: int = 4,
    *,
    spread: float = 1e2,
    marginals: str = "normal",
    random_state: Any = None,
) -> Array:
    """Draw the zero-mean data of Kim, Kim and Kim (2011).

    Parameters
    ----------
    n_samples : int, default=10500
        The number of rows.
    n_features : int, default=4
        The number of columns.
    spread : float, default=100
        The largest eigenvalue of the covariance. The others fall geometrically to 1.
    marginals : {"normal", "mixed"}, default="normal"
        "mixed" draws the chi-square, uniform, exponential and normal columns of the
        paper's table 3.1, and mixes them by the covariance's Cholesky factor.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows.
    """
    random = check_random_state(random_state)
    axes = _rotation(n_features, n_features, random)
    covariance = axes.T * np.geomspace(spread, 1, n_features) @ axes
    if marginals == "normal":
        sources = random.standard_normal((n_features, n_samples))
    else:
        sources = np.array(
            [_unit_marginal(column, n_samples, random) for column in range(n_features)]
        )
    return sources.T @ np.linalg.cholesky(covariance).T


@validate_params(
    {
        "n_samples": [COUNT],
        "n_features": [COUNT],
        "n_components": [COUNT],
        "kind": [StrOptions(set(_KINDS))],
        "contamination": [Interval(Real, 0, 1, closed="both")],
        "distance": [POSITIVE],
    },
    prefer_skip_nested_validation=True,
)
def make_contaminated(
    n_samples: int = 500,
    n_features: int = 10,
    n_components: int = 3,
    *,
    kind: str = "cluster",
    contamination: float = 0.1,
    distance: float = 10.0,
    shuffle: bool = True,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """Draw rows near a random subspace, and spoil some of them.

    Clean rows have standard deviations from 5 down to 3 along the components, plus
    noise of 0.5 in every direction.

    Parameters
    ----------
    n_samples : int, default=500
        The number of rows.
    n_features : int, default=10
        The number of columns; more than ``n_components``.
    n_components : int, default=3
        The dimension of the subspace.
    kind : str, default="cluster"
        "scatter": spread by ``distance`` in every direction. "cluster": shifted off
        the subspace. "point_mass": a tight clump off it. "bad_leverage": shifted along
        and off it. "inside": shifted along it only. "heavy_tails": stretched into a
        multivariate Cauchy distribution.
    contamination : float, default=0.1
        The share of rows to spoil.
    distance : float, default=10.0
        How far outliers are moved.
    shuffle : bool, default=True
        If False, the outliers come first.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows.
    components : ndarray of shape (n_components, n_features)
        The true axes.
    is_outlier : ndarray of shape (n_samples,)
        Which rows were spoilt.
    """
    if n_features <= n_components:
        raise ValueError("n_features must be larger than n_components.")
    random = check_random_state(random_state)
    directions = _rotation(n_features, n_components + 1, random)
    components = directions[:-1]
    away = distance * directions[-1]
    scores = random.standard_normal((n_samples, n_components))
    X = random.normal(scale=0.5, size=(n_samples, n_features))
    X += scores * np.linspace(5, 3, n_components) @ components
    spoilt = X[: round(contamination * n_samples)]
    if kind == "scatter":
        spoilt[:] = random.normal(scale=distance, size=spoilt.shape)
    elif kind == "point_mass":
        spoilt[:] = random.normal(away, 0.05, size=spoilt.shape)
    elif kind == "heavy_tails":
        spoilt /= np.abs(random.standard_normal((len(spoilt), 1)))
    else:
        along = 1.5 * distance * components[-1]
        spoilt += {"cluster": away, "bad_leverage": along + away, "inside": along}[kind]
    order = random.permutation(n_samples) if shuffle else np.arange(n_samples)
    return X[order], components, order < len(spoilt)


@validate_params(
    {"n_per_cluster": [COUNT], "n_noise": [WHOLE], "noise_range": [POSITIVE]},
    prefer_skip_nested_validation=True,
)
def make_three_clusters(
    n_per_cluster: int = 30,
    n_noise: int = 10,
    *,
    noise_range: float = 1.2,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Draw the data of Heo, Seo and Lee (2011): three clusters and uniform noise.

    Parameters
    ----------
    n_per_cluster : int, default=30
        Rows around each of (-0.5, -0.2), (0, 0.6) and (0.5, 0), with deviation 0.1.
    n_noise : int, default=10
        The number of noise rows, which come last.
    noise_range : float, default=1.2
        Half the side of the square of noise. The default is assumed, not the paper's.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (3 * n_per_cluster + n_noise, 2)
        The rows.
    is_outlier : ndarray of shape (3 * n_per_cluster + n_noise,)
        Which rows are noise.
    """
    random = check_random_state(random_state)
    centres = np.repeat([(-0.5, -0.2), (0.0, 0.6), (0.5, 0.0)], n_per_cluster, axis=0)
    noise = random.uniform(-noise_range, noise_range, (n_noise, 2))
    X = np.vstack([random.normal(centres, 0.1), noise])
    return X, np.arange(len(X)) >= len(centres)
