"""Kernel functions, and the choice of their coefficient."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .._linear.scatter import is_varying
from .._numerics.arrays import Array, RowMap, reciprocal, squared_norms
from .._numerics.loops import exponentiate
from .._numerics.records import record
from .._numerics.rows import LocalRows
from .._numerics.units import UnitChange
from .._statistics.quantiles import column_quantiles, quantile
from .._statistics.sampling import representative_sample

NAMES = ("rbf", "laplacian", "linear", "poly", "sigmoid", "cosine", "precomputed")
# A row sets no gamma beyond this many times the radius that holds three quarters.
_GROSS = 10
# A local kernel falls to exp(-SHARPNESS) at the median distance.
SHARPNESS = 4.0
# The median of the distances among this many rows is good to a few percent.
_GAP_ROWS = 512
# Past this exponent the rounding of a product shows in the kernel's tenth digit.
_REMOTE = 1e6
# A diagonal is read off squares of this many rows, which cost about one call each.
_DIAGONAL_ROWS = 64


def distance_function(second: Array, factor: float = 1.0) -> Callable[..., Array]:
    """Return the map to ``factor`` times the squared distances from these rows.

    It may be told to ``skip`` the first few of them.
    """
    norms = squared_norms(second)
    right = factor * np.vstack([-2 * second.T, np.ones(len(second)), norms])
    is_remote = abs(factor) * norms > _REMOTE

    def measure(first: Array, skip: int = 0) -> Array:
        left = np.column_stack([first, squared_norms(first), np.ones(len(first))])
        distances = left @ right[:, skip:]
        if len(columns := np.flatnonzero(is_remote[skip:])):
            # Between two remote rows, the product is mostly rounding error.
            lines = np.flatnonzero(abs(factor) * left[:, -2] > _REMOTE)
            exact = cdist(first[lines], second[skip + columns], "sqeuclidean")
            distances[np.ix_(lines, columns)] = factor * exact
        return distances

    return measure


def squared_distances(first: Array, second: Array, factor: float = 1.0) -> Array:
    """Return ``factor`` times all squared distances, from one matrix product."""
    return distance_function(second, factor)(first)


def gaussian(first: Array, second: Array, gamma: float) -> Array:
    """Return exp(-gamma d²) for all pairs of rows, and at least exp(-200)."""
    values = squared_distances(first, second, -gamma)
    exponentiate(values)
    return values


def _typical_gap(gaps: Array, weights: Array) -> float:
    """Return the median of the distances between rows that differ, or 1 if none do."""
    first, second = np.triu_indices(len(weights), 1)
    gaps = gaps[first, second]
    counts = weights[first] * weights[second]
    apart = gaps > 0
    return quantile(gaps[apart], counts[apart]) if apart.any() else 1.0


def similarity(gaps: Array, typical: float) -> Array:
    """Return a local rbf kernel of squared distances, given a typical one."""
    return np.exp(-SHARPNESS * np.minimum(gaps, 50 * typical) / typical)


def median_distance(rows: Array, weights: Array) -> float:
    """Return the typical squared distance between rows."""
    rows, weights = representative_sample(LocalRows(rows), weights, _GAP_ROWS)
    return _typical_gap(cdist(rows, rows, "sqeuclidean"), weights / weights.sum())


def mean_square_distance(rows: Array, weights: Array) -> float:
    """Return the mean squared distance between rows around the origin, or 1 for 0."""
    norms = squared_norms(rows)
    weights = weights * (
        norms <= (_GROSS**2 * quantile(norms, weights, 0.75) or np.inf)
    )
    shares = weights / weights.sum()
    variances = shares @ (rows - shares @ rows) ** 2
    return 2 * float(variances @ is_varying(variances, shares @ rows)) or 1.0


@record
class Kernel:
    """A kernel on rows that are first moved to ``origin`` and divided by ``width``.

    ``function`` is one of ``NAMES``, a callable on two rows, or a Gaussian process
    kernel, which takes whole tables and has ``diag``. A precomputed kernel
    knows k(x, x) only if it is one constant, ``level``. If it ``scales``, its gamma is
    one over the mean squared distance between trusted rows.
    """

    function: Any
    gamma: float | None
    width: Array | None
    degree: float
    coef0: float
    params: dict[str, Any]
    origin: Array | None = None
    level: float | None = None
    scales: bool = False

    def centred(self, sample: Array, weights: Array) -> Kernel:
        """Take the origin from some rows, if a shift leaves the model as it is."""
        if self.function not in ("rbf", "laplacian", "linear"):
            return self
        # That saves the digits of rows that lie far from zero.
        return replace(self, origin=column_quantiles(sample, weights))

    def tuned(self, sample: Array, trust: Array) -> Kernel:
        """Fill in the coefficient from the rows that are trusted."""
        if self.gamma is not None:
            return self
        is_rbf = self.function == "rbf"
        if not self.scales and not (is_rbf and self.width is None):
            return replace(self, gamma=0.5 if is_rbf else 1 / sample.shape[1])
        origin = column_quantiles(sample, trust) if self.origin is None else self.origin
        # One width for all columns is a factor on the distance that is found here.
        width = self.width if self.width is not None and len(self.width) > 1 else 1
        return replace(
            self, gamma=1 / mean_square_distance((sample - origin) / width, trust)
        )

    def moved(self, change: UnitChange) -> Kernel:
        """Return the kernel that gives the same values to rows in other units."""
        origin = change(0.0 if self.origin is None else self.origin)
        width = change.gain * (1.0 if self.width is None else self.width)
        return replace(self, origin=origin, width=width)

    @property
    def is_indefinite(self) -> bool:
        """Whether it is known that its matrices can have negative eigenvalues."""
        is_poly = self.function == "poly"
        return (
            self.function == "sigmoid"
            or self.may_be_undefined
            or (is_poly and self.coef0 < 0)
        )

    @property
    def may_be_undefined(self) -> bool:
        """Whether it can fail on a pair of rows that each pass by themselves."""
        return self.function == "poly" and not self.degree.is_integer()

    def scaled(self, rows: Array) -> Array:
        """Return rows as the kernel function sees them."""
        rows = rows if self.origin is None else rows - self.origin
        rows = rows if self.width is None else rows / self.width
        if self.function == "cosine":
            return rows * reciprocal(np.sqrt(squared_norms(rows)))[:, None]
        return rows

    def _of_products(self, products: Array) -> Array:
        if self.function in ("linear", "cosine"):
            return products
        with np.errstate(over="ignore", invalid="ignore"):
            products = self.gamma * products + self.coef0
            if self.function == "sigmoid":
                return np.tanh(products)
            return self._finite(products**self.degree)

    def _finite(self, values: Array) -> Array:
        if not (np.abs(values) < 1e290).all():
            raise ValueError(
                f"The kernel {self.function!r} gives NaN or overflows on these rows. "
                "Scale X, or change the kernel's parameters: a fractional degree, say, "
                "has no value at a negative product."
            )
        return values

    def against(self, basis: Array) -> RowMap:
        """Return the map from rows to their kernel with those of ``basis``."""
        if self.function != "rbf":
            return partial(self.matrix, basis)
        exponents = distance_function(self.scaled(basis), -(self.gamma or 0.0))

        def kernel(block: Array) -> Array:
            values = exponents(self.scaled(block))
            exponentiate(values)
            return values

        return kernel

    def matrix(self, basis: Array, block: Array) -> Array:
        """Return the kernel between each row of ``block`` and each row of ``basis``."""
        if self.function == "precomputed":
            return block
        if self.function == "rbf":
            return self.against(basis)(block)
        basis = self.scaled(basis)
        block = self.scaled(block)
        if hasattr(self.function, "diag"):
            return self._finite(self.function(block, basis, **self.params))
        if callable(self.function):
            return self._finite(
                cdist(block, basis, partial(self.function, **self.params))
            )
        if self.function == "laplacian":
            return np.exp(-(self.gamma or 0.0) * cdist(block, basis, "cityblock"))
        return self._of_products(block @ basis.T)

    def diagonal(self, block: Array) -> Array:
        """Return k(x, x) for each row."""
        if self.function == "precomputed":
            if self.level is None:
                raise ValueError(
                    "Errors and memberships of new rows need k(x, x), which a "
                    "precomputed kernel gives only if its diagonal is constant. Pass "
                    "the kernel as a name or a callable."
                )
            return np.full(len(block), self.level)
        if self.function in ("rbf", "laplacian"):
            return np.ones(len(block))
        block = self.scaled(block)
        if hasattr(self.function, "diag"):
            # Not its diag, which counts white noise that no pair of rows shares.
            parts = np.array_split(block, -(-len(block) // _DIAGONAL_ROWS))
            return self._finite(
                np.concatenate([self.function(part, part).diagonal() for part in parts])
            )
        if callable(self.function):
            return self._finite(
                np.array([self.function(row, row, **self.params) for row in block])
            )
        return self._of_products(squared_norms(block))
