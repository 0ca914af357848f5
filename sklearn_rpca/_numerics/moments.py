"""Weighted moments that merge: the one idea under every estimator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .arrays import WIDE, Array, ones
from .dimension import Count
from .loops import centre
from .records import record
from .rows import Rows
from .scatter import Scatter, ScatterMatrix, Sketch, column_scales, is_varying
from .shortcuts import merged_directly
from .sparse import Deviations, stored_matrix

# A sketch keeps this many directions per component, and this many more: enough to end
# within two degrees of batch PCA where the spectrum has no gap.
_DIRECTIONS_PER_COMPONENT, _SPARE_DIRECTIONS = 3, 10
# For a share of the variance it keeps 8 MB of directions, and at least this many.
_SHARE_ENTRIES, _LEAST_SHARE_RANK = 2**20, 100


def decay_per_row(half_life: float | None) -> float:
    """Return the factor by which each row multiplies the weight of earlier ones."""
    return 1.0 if half_life is None else 0.5 ** (1 / half_life)


def ageing(n_rows: int, decay: float) -> Array:
    """Return what is left of each row's weight once the last has arrived."""
    if decay == 1:
        return ones(n_rows)
    return decay ** np.arange(n_rows - 1.0, -1, -1)


def automatic_rank(n_features: int, n_components: Count, n_rows: int = 0) -> int | None:
    """Return how many directions to keep, or None for the whole scatter matrix."""
    if n_features <= WIDE:
        return None
    if isinstance(n_components, float):
        return max(_SHARE_ENTRIES // n_features, _LEAST_SHARE_RANK, n_rows)
    if not isinstance(n_components, int):
        return n_features
    return _DIRECTIONS_PER_COMPONENT * n_components + _SPARE_DIRECTIONS


def variance_correction(weights: Array, discounts: Array) -> float:
    """Return the weight that estimating the mean uses up: 1 for plain rows."""
    counted = weights * discounts
    shares = counted / (counted.sum() or 1.0)
    return float(shares @ (np.minimum(weights, 1) * discounts))


def variance_divisor(weight: float, correction: float) -> float:
    """Return what turns a scatter into a covariance; 1 while there is no scatter."""
    divisor = weight - correction
    return divisor if divisor > 1e-14 * weight else 1.0


def refuse_overflow(total: float) -> None:
    """Raise if a weighted sum of squares has left the range of float64."""
    if not total < 1e305:
        raise ValueError(
            "The weighted squares of X overflow; scale X or sample_weight down."
        )


@record("moments")
@dataclass(slots=True)
class Moments:
    """Total weight, mean and scatter of some rows.

    Each row counts ``w * d``: a sample weight, which stands for repetition, times a
    discount for age or doubt, which does not. ``correction`` is the weighted mean of
    ``min(w, 1) * d``. With ``center=False`` the mean stays zero.
    """

    weight: float
    correction: float
    mean: Array
    scatter: Scatter
    center: bool = True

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
        return Moments(0.0, 0.0, self.mean, self.scatter.emptied(), self.center)

    def completed(self) -> Moments:
        """Return these moments, which have no gaps left to fill."""
        return self

    def of_block(self, block: Array, weights: Array, discounts: Array) -> Moments:
        """Return the moments of other rows, held in the same way."""
        counted = weights * discounts
        mean = np.zeros(block.shape[1])
        if self.center:
            deviations = np.empty_like(block)
            centre(block, counted, mean, deviations)
        else:
            deviations = np.sqrt(counted)[:, None] * block
        correction = variance_correction(weights, discounts)
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self.scatter.of(deviations)
            refuse_overflow(scatter.diagonal.sum())
        return Moments(float(counted.sum()), correction, mean, scatter, self.center)

    def merged(self, other: Moments) -> Moments:
        """Return the moments of both sets of rows together."""
        weight = self.weight + other.weight
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        share = light.weight / weight if weight > 0 else 0.0
        shift = light.mean - heavy.mean
        bridge = np.sqrt(heavy.weight * share) * shift
        refuse_overflow(min(float(np.abs(bridge).max()), 1e153) ** 2)
        return Moments(
            weight,
            heavy.correction + share * (light.correction - heavy.correction),
            heavy.mean + share * shift,
            self.scatter.pooled(other.scatter, bridge),
            self.center,
        )

    def faded(self, factor: float) -> Moments:
        """Discount every row by ``factor``."""
        if factor == 1:
            return self
        weights = factor * self.weight, factor * self.correction
        return Moments(*weights, self.mean, self.scatter.faded(factor), self.center)

    def rescaled(self, scale: Array) -> Moments:
        """Return the moments of the same rows with each column divided by ``scale``."""
        return replace(
            self, mean=self.mean / scale, scatter=self.scatter.rescaled(scale)
        )

    def about(self, centre: Array) -> Moments:
        """Return moments whose scatter is taken about ``centre``, not the mean."""
        bridge = np.sqrt(self.weight) * (self.mean - centre)
        nothing = self.scatter.of(np.empty((0, len(centre))))
        return replace(self, mean=centre, scatter=self.scatter.pooled(nothing, bridge))

    def reweighted(self, rows: Array, changes: Array) -> Moments | None:
        """Add signed ``changes`` to the weights of some of the rows, if that can be."""
        weight = self.weight + float(changes.sum())
        if not isinstance(self.scatter, ScatterMatrix) or weight <= 0:
            return None
        deviations = rows[changes != 0] - self.mean
        pulls = changes[changes != 0, None] * deviations
        shift = pulls.sum(axis=0) / weight
        matrix = (
            self.scatter.matrix + deviations.T @ pulls - weight * np.outer(shift, shift)
        )
        if (matrix.diagonal() < 0).any():
            return None
        return Moments(
            weight, self.correction, self.mean + shift, ScatterMatrix(matrix)
        )

    def including(
        self,
        rows: Rows,
        weights: Array,
        discounts: Array,
        features: Callable[[Array], Array] = np.asarray,
    ) -> Moments:
        """Add rows, or the ``features`` that are computed from them."""
        pattern = self.emptied()

        def summarise(block: Array, counts: Array, factors: Array) -> Moments:
            return pattern.of_block(features(block), counts, factors)

        width = len(self.mean)
        added = rows.reduce(summarise, Moments.merged, weights, discounts, width=width)
        return self.merged(added)

    def followed_by(self, rows: Rows, weights: Array | None, decay: float) -> Moments:
        """Add rows that arrive in order, each ageing all earlier ones by ``decay``."""
        n_rows, whole = rows.shape[0], isinstance(self.scatter, ScatterMatrix)
        plain = whole and self.center and weights is None and decay == 1
        if plain and self.weight > 1 and (moments := self._followed_directly(rows)):
            return moments
        weights = ones(n_rows) if weights is None else weights
        earlier, discounts = self.faded(decay**n_rows), ageing(n_rows, decay)
        if whole and (moments := self.of_sparse(rows, weights, discounts)):
            return earlier.merged(moments)
        return earlier.including(rows, weights, discounts)

    def _followed_directly(self, rows: Rows) -> Moments | None:
        """Merge with a chunk's raw products, in the one matrix that they come in."""
        found = merged_directly(rows, self.weight, self.mean, self.scatter.whole())
        if found is None:
            return None
        weight = self.weight + rows.shape[0]
        share = rows.shape[0] / weight
        correction = self.correction + share * (1 - self.correction)
        return Moments(
            weight, correction, self.mean + share * found[0], ScatterMatrix(found[1])
        )

    def of_sparse(
        self, rows: Rows, weights: Array, discounts: Array, count: int = 0
    ) -> Moments | None:
        """Return the moments of a sparse table, or None if dense blocks must serve.

        A sketch gets the leading ``count`` directions, exactly.
        """
        if (matrix := stored_matrix(rows)) is None:
            return None
        if not (counted := weights * discounts).any():
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = Deviations.of(matrix, counted, self.center)
            diagonal = deviations.diagonal()
            refuse_overflow(diagonal.sum())
        scatter = self.scatter
        if isinstance(scatter, ScatterMatrix):
            scatter = ScatterMatrix(deviations.scatter())
        elif diagonal.any():
            scale = column_scales(diagonal * scatter.standardize, deviations.mean)
            factor = deviations.factor(count, scale)
            exact = bool((factor**2).sum() > (1 - 1e-12) * diagonal.sum())
            scatter = replace(scatter, factor=factor, diagonal=diagonal, exact=exact)
        correction = variance_correction(weights, discounts)
        return Moments(
            float(counted.sum()), correction, deviations.mean, scatter, self.center
        )
