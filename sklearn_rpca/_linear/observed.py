"""The mean and variance of each column, over the cells that are there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from .._numerics.arrays import Array, reciprocal
from .._numerics.rows import Rows
from .moments import Moments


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
        totals, shift = self.totals + other.totals, other.means - self.means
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
        means, variances = self.means, self.variances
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
