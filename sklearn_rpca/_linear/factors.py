"""A Gaussian whose covariance is a few factors plus a noise for each column."""

from __future__ import annotations

from functools import cache
from math import isqrt

import numpy as np

from .._numerics.arrays import Array, RowMap
from .._numerics.loops import solve_with_prior
from .._numerics.records import record, unsaved

_N_PROBES = 4


@cache
def _triangle(size: int) -> tuple[Array, Array, Array]:
    """Return the rows and columns of a lower triangle, and each entry's place in it."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


def packed_squares(vectors: Array) -> Array:
    """Return each row times itself, as a lower triangle. That halves later products."""
    rows, columns, _ = _triangle(vectors.shape[1])
    transposed = np.ascontiguousarray(vectors.T)
    return (transposed[rows] * transposed[columns]).T


def unpacked(triangles: Array) -> Array:
    """Return the stack of symmetric matrices whose lower triangles are these rows."""
    return triangles[:, _triangle(isqrt(2 * triangles.shape[1]))[2]]


@record
class FactorModel:
    """Centred rows are ``loadings @ t`` plus noise, with standard normal factors t."""

    loadings: Array
    noise: Array
    _products: Array | None = unsaved()

    def outer_products(self) -> Array:
        """Return each column's loadings times themselves, packed."""
        if self._products is None:
            self._products = packed_squares(self.loadings)
        return self._products

    def posterior(self, centred: Array, trust: Array) -> tuple[Array, Array]:
        """Return the mean and the packed covariance of each row's factors.

        A cell counts as far as its ``trust``; one without any must still be a number.
        """
        precisions = trust / self.noise
        covariances = precisions @ self.outer_products()
        factors = (precisions * centred) @ self.loadings
        solve_with_prior(covariances, factors)
        return factors, covariances

    def uncertainty(self, covariances: Array) -> Array:
        """Return the variance of each cell's prediction from the factors."""
        rows, columns, _ = _triangle(self.loadings.shape[1])
        return covariances @ (self.outer_products() * (1 + (rows > columns))).T

    def expect(self, centred: Array, weights: Array) -> Array:
        """Fill the gaps in place; return their summed variance in each column."""
        gaps = np.isnan(centred)
        centred[gaps] = 0
        factors, covariances = self.posterior(centred, ~gaps)
        np.copyto(centred, factors @ self.loadings.T, where=gaps)
        return weights @ (gaps * (self.noise + self.uncertainty(covariances)))

    def rows_from(self, normals: Array) -> Array:
        """Return centred rows, from a standard normal for each factor and column."""
        factors, noise = np.split(normals, [self.loadings.shape[1]], axis=1)
        return factors @ self.loadings.T + noise * np.sqrt(self.noise)

    @property
    def n_normals(self) -> int:
        """The number of standard normal values that make one row."""
        return sum(self.loadings.shape)

    def noisier(self, variance: float) -> FactorModel:
        """Return the law with this much more noise in each column."""
        return FactorModel(self.loadings, self.noise + variance)

    def squared_distances(self, centred: Array) -> Array:
        """Return the squared Mahalanobis distance of complete rows."""
        pulls = self.loadings / self.noise[:, None]
        information = self.loadings.T @ pulls + np.eye(pulls.shape[1])
        factors = centred @ pulls @ np.linalg.inv(information)
        misfits = (centred - factors @ self.loadings.T) ** 2
        return misfits @ (1 / self.noise) + (factors**2).sum(axis=1)

    def whitened(self, shift: Array, multiply: RowMap) -> tuple[Array, Array]:
        """Whiten a vector, and a symmetric matrix that is given by its products.

        The matrix may be very large, so a few probes stand for it.
        """
        units = self.noise**-0.5
        axes, lengths, _ = np.linalg.svd(self.loadings.T * units, False)[::-1]
        excess = 1 - 1 / np.hypot(1, lengths)

        def shrunk(rows: Array) -> Array:
            return rows - rows @ axes.T * excess @ axes

        probes = np.cos(np.c_[1 : _N_PROBES + 1] * np.arange(len(units)) ** 2)
        products = shrunk(multiply(shrunk(probes) * units) * units)
        return shrunk(shift * units), products / np.sqrt(_N_PROBES)

    def log_likelihood(self, centred: Array) -> Array:
        """Return the log-density of each row's observed cells."""
        seen = ~np.isnan(centred)
        centred = np.where(seen, centred, 0)
        factors, covariances = self.posterior(centred, seen)
        misfits = (centred - factors @ self.loadings.T) ** 2 / self.noise
        cost = (seen * (misfits + np.log(2 * np.pi * self.noise))).sum(axis=1)
        return (
            np.linalg.slogdet(unpacked(covariances))[1]
            - cost
            - (factors**2).sum(axis=1)
        ) / 2
