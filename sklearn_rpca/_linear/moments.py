"""Weighted moments that merge: the one idea under every estimator."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from .._numerics.arrays import WIDE, Array, check_memory, check_overflow, reciprocal
from .._numerics.loops import centre
from .._numerics.records import record
from .._numerics.rows import Rows
from .._numerics.units import UnitChange
from .._numerics.weights import (
    Discounts,
    Weights,
    variance_correction,
    variance_divisor,
)
from .scatter import Scatter, ScatterMatrix, ShortScatter, Sketch, is_varying

# Past this width, the scatter of a few rows is not worth a matrix.
_MANY_FEATURES = 256


@record
class Moments:
    """Total weight, mean and scatter of some rows.

    Each row counts ``w * d``: a sample weight, which stands for repetition, times a
    discount for age or membership, which does not. ``correction`` is the weighted mean
    of ``min(w, 1) * d``. With ``center=False`` the mean stays zero, and ``offset`` is
    the rows' own. ``filled`` is the share of each column's cells that were gaps, or 0.0
    if none was.
    """

    weight: float
    correction: float
    mean: Array
    scatter: Scatter
    center: bool = True
    filled: Array | float = 0.0
    offset: Array | float = 0.0

    @classmethod
    def empty(
        cls,
        n_features: int,
        *,
        center: bool = True,
        max_rank: int | None = None,
        stable: bool = False,
        standardize: bool = False,
    ) -> Moments:
        """Return the moments of no rows; see :class:`Sketch` for the options."""
        zeros = np.zeros(n_features)
        if max_rank is None and not stable:
            # A merge or a decomposition holds several copies.
            check_memory(
                4 * n_features**2,
                f"The whole covariance of {n_features} columns",
                'Set max_rank to "auto" or a number.',
            )
            if n_features > _MANY_FEATURES:
                short = ShortScatter(np.empty((0, n_features)), zeros)
                return cls(0.0, 0.0, zeros, short, center)
            matrix = ScatterMatrix(np.zeros((n_features, n_features)))
            return cls(0.0, 0.0, zeros, matrix, center)
        rank = min(max_rank or n_features, n_features)
        factor = np.zeros((1 if n_features > WIDE else rank, n_features))
        sketch = Sketch(factor, zeros, rank, stable, standardize)
        return cls(0.0, 0.0, zeros, sketch, center)

    @classmethod
    def factored(cls, n_features: int, max_rank: int) -> Moments:
        """Return empty moments whose factor grows with the rows; rank 0 keeps none."""
        zeros = np.zeros(n_features)
        return cls(0.0, 0.0, zeros, Sketch(np.empty((0, n_features)), zeros, max_rank))

    @property
    def n_effective(self) -> float:
        """The number of unweighted rows that would be as informative."""
        return self.weight / self.correction if self.correction else 0.0

    @property
    def n_complete(self) -> float:
        """The number of rows in which a typical pair of columns was seen."""
        return self.n_effective * float(1 - np.mean(self.filled)) ** 2

    @property
    def divisor(self) -> float:
        """What turns the scatter into a covariance."""
        return variance_divisor(self.weight, self.correction * self.center)

    @property
    def variances(self) -> Array:
        """The mean squared deviation of each column."""
        return self.scatter.diagonal / (self.weight or 1.0)

    def deviations(self) -> Array:
        """Return each column's standard deviation, with 0 for mere rounding."""
        variances = self.variances
        return np.sqrt(variances * is_varying(variances, self.mean))

    def emptied(self) -> Moments:
        """Return a light object whose :meth:`of_block` builds moments of this form."""
        nothing = self.scatter.of(np.empty((0, 0)))
        return Moments(0.0, 0.0, self.mean, nothing, self.center)

    def expected(self) -> Moments:
        """Return these moments, which have no gaps left to fill."""
        return self

    def of_block(self, block: Array, weights: Weights, discounts: Discounts) -> Moments:
        """Return the moments of other rows, held in the same way."""
        counted = weights * discounts
        weight = float(counted.sum())
        mean = np.zeros(block.shape[1])
        offset: Array | float = 0.0
        if self.center:
            deviations = np.empty_like(block)
            centre(block, counted, mean, deviations)
        else:
            deviations = np.sqrt(counted)[:, None] * block
            offset = counted / (weight or 1.0) @ block
        correction = variance_correction(weights, discounts)
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self.scatter.of(deviations)
            check_overflow(scatter.diagonal.sum())
        return Moments(weight, correction, mean, scatter, self.center, 0.0, offset)

    def merged(self, other: Moments) -> Moments:
        """Return the moments of both sets of rows together."""
        weight = self.weight + other.weight
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        share = light.weight / weight if weight > 0 else 0.0
        shift = light.mean - heavy.mean
        bridge = np.sqrt(heavy.weight * share) * shift
        check_overflow(min(float(np.abs(bridge).max()), 1e153) ** 2)
        return Moments(
            weight,
            heavy.correction + share * (light.correction - heavy.correction),
            heavy.mean + share * shift,
            self.scatter.pooled(other.scatter, bridge),
            self.center,
            heavy.filled + share * (light.filled - heavy.filled),
            heavy.offset + share * (light.offset - heavy.offset),
        )

    def decayed(self, factor: float) -> Moments:
        """Discount every row by ``factor``."""
        if factor == 1:
            return self
        weights = factor * self.weight, factor * self.correction
        scatter = self.scatter.decayed(factor)
        return Moments(
            *weights, self.mean, scatter, self.center, self.filled, self.offset
        )

    def rescaled(self, scale: Array) -> Moments:
        """Return the moments of the same rows with each column divided by ``scale``."""
        scatter = self.scatter.rescaled(scale)
        offset = self.offset if self.center else self.offset / scale
        return replace(self, mean=self.mean / scale, scatter=scatter, offset=offset)

    def moved(self, change: UnitChange) -> Moments:
        """Return the moments of the same rows in other units."""
        moments = self.rescaled(1 / change.gain)
        if self.center:
            moments.mean += change.shift
        elif self.weight and change.shift.any():
            mean = np.asarray(moments.offset)
            moments.scatter = moments.scatter.shifted(self.weight, mean, change.shift)
            moments.offset = mean + change.shift
        return moments

    def about(self, centre: Array) -> Moments:
        """Return moments whose scatter is taken about ``centre``, not the mean."""
        bridge = np.sqrt(self.weight) * (self.mean - centre)
        nothing = self.scatter.of(np.empty((0, len(centre))))
        return replace(self, mean=centre, scatter=self.scatter.pooled(nothing, bridge))

    def reweighted(self, rows: Array, changes: Array) -> Moments | None:
        """Add signed ``changes`` to the weights of some of the rows, if that can be."""
        weight = self.weight + float(changes.sum())
        if isinstance(self.scatter, Sketch) or weight <= 0:
            return None
        deviations = rows[changes != 0] - self.mean
        pulls = changes[changes != 0, None] * deviations
        shift = pulls.sum(axis=0) / weight
        matrix = (
            self.scatter.whole()
            + deviations.T @ pulls
            - weight * np.outer(shift, shift)
        )
        if (matrix.diagonal() < 0).any():
            return None
        return Moments(
            weight, self.correction, self.mean + shift, ScatterMatrix(matrix)
        )


# The moments of some blocks, and a result with an entry for each row of each.
Summary = tuple[Moments, list[Array]]


def joined(first: Summary, second: Summary) -> Summary:
    """Return the summary of both sets of blocks together."""
    return first[0].merged(second[0]), first[1] + second[1]


@dataclass(slots=True)
class Observed:
    """Each column's total weight, mean, and sum of squared deviations."""

    totals: Array
    means: Array
    squares: Array

    @classmethod
    def of_block(cls, block: Array, weights: Array) -> Observed:
        """Sum up one block."""
        masses = ~np.isnan(block) * weights[:, None]
        totals = masses.sum(axis=0)
        # Summing around an observed value keeps a constant column exactly constant.
        origin = np.where(
            totals > 0, block[masses.argmax(axis=0), np.arange(len(totals))], 0
        )
        offsets = np.where(masses > 0, block - origin, 0)
        shift = (masses * offsets).sum(axis=0) * reciprocal(totals)
        return cls(
            totals, origin + shift, (masses * (offsets - shift) ** 2).sum(axis=0)
        )

    @classmethod
    def of(cls, rows: Rows, weights: Array) -> Observed:
        """Sum up a table."""
        return rows.reduce(cls.of_block, cls.merged, weights)

    def merged(self, other: Observed) -> Observed:
        """Return the sums of both sets of rows together."""
        totals = self.totals + other.totals
        shift = other.means - self.means
        share = other.totals / np.where(totals > 0, totals, 1)
        squares = self.squares + other.squares + self.totals * share * shift**2
        return Observed(totals, self.means + share * shift, squares)

    @property
    def variances(self) -> Array:
        """The mean squared deviation of each column."""
        return self.squares * reciprocal(self.totals)

    def start(self, estimate: Moments, columns: Array) -> Moments:
        """Give some columns of an estimate these means and variances, uncorrelated."""
        if not estimate.weight:
            # As the moments of one row, they make the first filling a plain one.
            weight = float(self.totals.max())
            estimate = replace(estimate, weight=weight, correction=weight)
        means = self.means
        variances = self.variances
        if not estimate.center:
            means, variances = 0 * means, variances + means**2
        return replace(
            estimate,
            mean=np.where(columns, means, estimate.mean),
            scatter=estimate.scatter.widened(estimate.weight * variances * columns),
        )


def _weighted_sum(block: Array, shares: Array) -> Array:
    return shares @ block


def weighted_mean(rows: Rows, weights: Array) -> Array:
    """Return the weighted mean of each column's observed cells."""
    mean: Array = rows.reduce(_weighted_sum, add, weights / weights.sum())
    return Observed.of(rows, weights).means if np.isnan(mean).any() else mean
