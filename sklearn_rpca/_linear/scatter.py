"""The scatter of rows about their mean: whole, as a factor, or as its leading part."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._numerics.arrays import EPSILON, WIDE, Array, squared_norms
from .._numerics.eigen import Eigenpairs, leading_eigenpairs, thin_svd, without_rounding
from .._numerics.loops import add_square
from .._numerics.records import record
from .dimension import Count

if TYPE_CHECKING:
    from typing_extensions import Self

# A column whose deviation is within this many roundings of its mean is constant.
_ROUNDINGS = 16
# Float32 has few digits to spare, so there it is four roundings.
_SINGLE_ROUNDING = 4 * float(np.finfo(np.float32).eps)
# A sketch keeps this many directions per component, and this many more: enough to end
# within two degrees of batch PCA where the spectrum has no gap.
_DIRECTIONS_PER_COMPONENT = 3
_SPARE_DIRECTIONS = 10
# For a share of the variance it keeps 8 MB of directions, and at least this many.
_SHARE_ENTRIES = 2**20
_LEAST_SHARE_RANK = 100


def automatic_rank(n_features: int, n_components: Count, n_rows: int = 0) -> int | None:
    """Return how many directions to keep, or None for the whole scatter matrix."""
    if n_features <= WIDE:
        return None
    if isinstance(n_components, float):
        return max(_SHARE_ENTRIES // n_features, _LEAST_SHARE_RANK, n_rows)
    if not isinstance(n_components, int):
        return n_features
    return _DIRECTIONS_PER_COMPONENT * n_components + _SPARE_DIRECTIONS


def rounding_of(means: Array | float) -> Array | float:
    """Return the deviation that mere rounding gives to columns with these means."""
    return _ROUNDINGS * EPSILON * np.abs(means)


def without_single_rounding(
    variances: Array, means: Array, single: Array | bool
) -> Array:
    """Zero the variances that are mere rounding in the ``single`` columns."""
    return np.where(
        single & (variances <= (_SINGLE_ROUNDING * means) ** 2), 0, variances
    )


def is_varying(variances: Array, means: Array | float) -> Array:
    """Mark the columns that vary by more than rounding error."""
    return np.sqrt(np.maximum(variances, 0)) > rounding_of(means)


def column_scales(
    variances: Array, means: Array | float = 0.0, constant: float = 1.0
) -> Array:
    """Return standard deviations, with ``constant`` for a constant column."""
    return np.sqrt(np.where(is_varying(variances, means), variances, constant**2))


@record
class ScatterMatrix:
    """The features-by-features sum of outer products."""

    matrix: Array
    # No variance is ever dropped.
    exact = True

    @property
    def diagonal(self) -> Array:
        """The sum of squares of each column."""
        return self.matrix.diagonal()

    def whole(self) -> Array:
        """Return the features-by-features matrix."""
        return self.matrix

    @staticmethod
    def of(deviations: Array) -> ScatterMatrix:
        """Return the scatter of other rows, held in the same way."""
        return ScatterMatrix(deviations.T @ deviations)

    def pooled(self, other: Scatter, bridge: Array) -> ScatterMatrix:
        """Add another scatter and the outer product of ``bridge``."""
        matrix = np.add(self.matrix, other.whole(), order="C")
        add_square(matrix, bridge)
        return ScatterMatrix(matrix)

    def widened(self, extra: Array) -> ScatterMatrix:
        """Add a matrix, or a diagonal."""
        return ScatterMatrix(
            self.matrix + (extra if extra.ndim == 2 else np.diag(extra))
        )

    def decayed(self, factor: float) -> ScatterMatrix:
        """Multiply the weight of every row by ``factor``."""
        return ScatterMatrix(factor * self.matrix)

    def rescaled(self, scale: Array) -> ScatterMatrix:
        """Divide each column by its ``scale``."""
        return ScatterMatrix(self.matrix / scale / scale[:, None])

    def shifted(self, weight: float, mean: Array, shift: Array) -> ScatterMatrix:
        """Shift rows of this weight and mean, whose scatter is taken about zero."""
        half = weight * np.outer(mean + shift / 2, shift)
        return ScatterMatrix(self.matrix + half + half.T)

    def multiply(self, rows: Array) -> Array:
        """Multiply rows by the scatter matrix."""
        return rows @ self.matrix

    def squares_off(self, axes: Array, unit: float) -> float:
        """Sum the squared eigenvalues that lie off some axes, in a given unit."""
        rest = self.matrix - self.matrix @ axes.T @ axes
        return float((((rest - axes.T @ (axes @ rest)) / unit) ** 2).sum())

    def spectrum(self, count: int | None) -> Eigenpairs:
        """Return leading eigenvalues, and their vectors as rows."""
        values, axes = leading_eigenpairs(self.matrix, count)
        return without_rounding(values, len(self.matrix)), axes


@record
class Factored:
    """Rows F with F'F equal to the scatter or its leading part, and its diagonal."""

    factor: Array
    diagonal: Array

    def whole(self) -> Array:
        """Return the features-by-features matrix, with its exact diagonal."""
        matrix = self.factor.T @ self.factor
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def decayed(self, factor: float) -> Self:
        """Multiply the weight of every row by ``factor``."""
        return replace(
            self, factor=np.sqrt(factor) * self.factor, diagonal=factor * self.diagonal
        )

    def rescaled(self, scale: Array) -> Self:
        """Divide each column by its ``scale``."""
        return replace(
            self, factor=self.factor / scale, diagonal=self.diagonal / scale**2
        )

    def multiply(self, rows: Array) -> Array:
        """Multiply rows by the scatter matrix."""
        return rows @ self.factor.T @ self.factor

    def squares_off(self, axes: Array, unit: float) -> float:
        """Sum the squared eigenvalues that lie off some axes, in a given unit.

        What truncation has dropped is taken to be uncorrelated.
        """
        rest = (self.factor - self.factor @ axes.T @ axes) / np.sqrt(unit)
        dropped = np.maximum(self.diagonal - squared_norms(self.factor.T), 0) / unit
        dropped *= not getattr(self, "exact", True)
        along = squared_norms(rest.T)
        return float(((rest @ rest.T) ** 2).sum() + dropped @ (dropped + 2 * along))

    def spectrum(self, count: int | None) -> Eigenpairs:
        """Return leading eigenvalues, and as rows the vectors of those above zero."""
        if not len(self.factor):
            return np.zeros(1), self.factor
        values, mixing = leading_eigenpairs(self.factor @ self.factor.T, count)
        values = without_rounding(values, len(self.diagonal))
        axes = mixing[values > 0][:count] @ self.factor
        return values, np.linalg.qr(axes.T)[0].T

    def rotated(self) -> Self:
        """Turn the factor to its axes, since that of a short table holds its rows."""
        if not self.factor.size:
            return self
        mixing = leading_eigenpairs(self.factor @ self.factor.T)[1]
        return replace(self, factor=mixing @ self.factor)


@record
class ShortScatter(Factored):
    """The whole scatter of fewer rows than columns. It grows into a matrix."""

    exact = True

    @staticmethod
    def of(deviations: Array) -> Scatter:
        """Return the scatter of other rows, held in the shorter way."""
        if len(deviations) >= max(deviations.shape[1], 1):
            return ScatterMatrix.of(deviations)
        return ShortScatter(deviations, squared_norms(deviations.T))

    def pooled(self, other: Scatter, bridge: Array) -> Scatter:
        """Add another scatter and the outer product of ``bridge``."""
        if not isinstance(other, ShortScatter):
            return ScatterMatrix(other.whole()).pooled(self, bridge)
        factor = np.vstack([self.factor, other.factor, bridge])
        return self.of(factor[factor.any(axis=1)])

    def widened(self, extra: Array) -> Scatter:
        """Add a matrix, or a diagonal."""
        return ScatterMatrix(self.whole()).widened(extra) if extra.any() else self

    def shifted(self, weight: float, mean: Array, shift: Array) -> ScatterMatrix:
        """Shift rows of this weight and mean, whose scatter is taken about zero."""
        return ScatterMatrix(self.whole()).shifted(weight, mean, shift)


@record
class Sketch(Factored):
    """Rows F with F'F equal to the scatter, or to its ``max_rank`` leading part.

    ``diagonal`` stays exact under truncation. ``stable`` forbids the Gram matrix,
    which squares the condition number. ``standardize`` truncates in units of each
    column's deviation.
    """

    max_rank: int
    stable: bool = False
    standardize: bool = False
    exact: bool = True

    def of(self, deviations: Array) -> Sketch:
        """Return the scatter of other rows, held in the same way."""
        diagonal = squared_norms(deviations.T)
        factor = deviations if self.max_rank else deviations[:0].copy()
        return replace(self, factor=factor, diagonal=diagonal, exact=True)

    def pooled(self, other: Scatter, bridge: Array) -> Scatter:
        """Add another scatter and the outer product of ``bridge``, then compress."""
        if isinstance(other, ScatterMatrix):
            return other.pooled(self, bridge)
        factor = np.vstack([self.factor, other.factor, bridge])
        diagonal = self.diagonal + other.diagonal + bridge**2
        exact = self.exact and other.exact
        if self.max_rank == 0:
            return replace(self, diagonal=diagonal, factor=factor[:0].copy())
        if len(factor) > factor.shape[1]:
            factor = np.asarray(np.linalg.qr(factor, mode="r"))
        if len(factor) > self.max_rank:
            scaled = factor / column_scales(diagonal) if self.standardize else factor
            if self.stable:
                left, singular, _ = thin_svd(scaled)
                values = without_rounding(singular, len(diagonal))
                mixing = left.T
            else:
                values, mixing = leading_eigenpairs(
                    scaled @ scaled.T, self.max_rank + 1
                )
                values = without_rounding(values, len(diagonal))
            exact = exact and bool(values[self.max_rank] == 0)
            factor = mixing[: self.max_rank] @ factor
        return replace(self, factor=factor, diagonal=diagonal, exact=exact)

    def widened(self, extra: Array) -> Sketch:
        """Add a diagonal, or that of a matrix, to the variance that is not listed."""
        extra = extra.diagonal() if extra.ndim == 2 else extra
        exact = self.exact and not extra.any()
        return replace(self, diagonal=self.diagonal + extra, exact=exact)

    def shifted(self, weight: float, mean: Array, shift: Array) -> Scatter:
        """Shift rows of this weight and mean, whose scatter is taken about zero."""
        # Each row of the factor is a mix of the table's rows, and holds this many.
        counts = np.linalg.lstsq(self.factor.T, weight * mean, rcond=None)[0]
        rest = max(weight - float(counts @ counts), 0.0) ** 0.5
        diagonal = (
            self.diagonal + (weight * (2 * mean + shift) - rest**2 * shift) * shift
        )
        factor = self.factor + np.outer(counts, shift)
        shifted = replace(self, factor=factor, diagonal=diagonal)
        return shifted.pooled(self.of(factor[:0]), rest * shift)

    def spectrum(self, count: int | None) -> Eigenpairs:
        """Return leading eigenvalues, and as rows the vectors of those above zero."""
        if self.stable:
            axes, singular, _ = thin_svd(self.factor.T)
            return without_rounding(singular, 16 * max(self.factor.shape)) ** 2, axes.T
        return Factored.spectrum(self, count)


Scatter = ScatterMatrix | ShortScatter | Sketch
