"""The screen of RKF-PCA2: a prior that distrusts lone rows and small, tight clumps."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._numerics.rows import block_length
from .._statistics.quantiles import quantile
from .._statistics.sampling import spaced_rows
from .functions import GAP_ROWS, Kernel, similarity, typical_gap

# A clump has under this share of the typical looseness, and of all the weight.
_CLUMP_LOOSENESS = 0.25
_CLUMP_SHARE = 0.15
# Trust in a clump returns as its share grows by a further quarter.
_CLUMP_SLOPE = 4
# The edge of a real cluster has about this share of the typical density.
_TRUSTED_DENSITY = 0.5


def constant_level(diagonal: Array) -> float | None:
    """Return the value of a positive, constant diagonal, otherwise None."""
    level = float(diagonal.max())
    return level if level > 0 and diagonal.min() >= level * (1 - 1e-6) else None


@record("density")
@dataclass(slots=True)
class Density:
    """Judges rows by their similarity to weighted reference rows.

    A kernel that peaks at one level and stays positive is its own similarity. Any other
    is replaced by a Gaussian of the distance in its feature space, with scale ``gap``.
    """

    reference: Array
    weights: Array
    diagonal: Array
    gap: float | None
    typical_density: float = 0.0
    typical_looseness: float = 0.0

    @classmethod
    def of(
        cls, reference: Array, weights: Array, gram: Array, diagonal: Array
    ) -> tuple[Density, Array]:
        """Return the density of rows with a given kernel matrix, and their priors."""
        gap = None
        if constant_level(diagonal) is None or gram.min() < 0:
            some, counts = np.unique(
                spaced_rows(diagonal, weights, GAP_ROWS), return_counts=True
            )
            own = diagonal[some]
            gaps = np.abs(own + own[:, None] - 2 * gram[np.ix_(some, some)])
            gaps[gaps < 1e-12 * np.abs(own)] = 0
            gap = typical_gap(gaps, counts.astype(np.float64))
        density = cls(reference, weights, diagonal, gap)
        length = block_length(len(gram))
        spans = [slice(start, start + length) for start in range(0, len(gram), length)]
        measures = np.vstack(
            [density._measures(gram[span], diagonal[span]) for span in spans]
        )
        density = replace(
            density,
            typical_density=quantile(measures[:, 0], weights),
            typical_looseness=quantile(measures[:, 1], weights),
        )
        return density, density._judged(measures)

    def _measures(self, gram: Array, diagonal: Array) -> Array:
        """Return each row's density, its unlikeness to its neighbours, their share."""
        if self.gap is not None:
            gaps = np.abs(diagonal[:, None] + self.diagonal - 2 * gram)
            gram = similarity(gaps, self.gap)
        elif self.diagonal[0] != 1:
            gram = np.clip(gram, 0, self.diagonal[0]) / self.diagonal[0]
        mass = gram @ self.weights
        # Leaving out the nearest row treats fitted rows and new ones alike.
        nearest = gram.argmax(axis=1)
        own = gram[np.arange(len(gram)), nearest] * np.minimum(self.weights[nearest], 1)
        likeness = np.square(gram) @ self.weights * reciprocal(mass)
        others = np.maximum(mass - own, 0) / self.weights.sum()
        return np.column_stack([others, 1 - likeness, mass / self.weights.sum()])

    def _judged(self, measures: Array) -> Array:
        density, looseness, share = measures.T
        # With a kernel so narrow that most rows have no neighbour, none stands out.
        if self.typical_density < 1e-12:
            return np.ones(len(measures))
        trust = np.minimum(density / (_TRUSTED_DENSITY * self.typical_density), 1)
        if self.typical_looseness > 1e-6:
            loose = (looseness / (_CLUMP_LOOSENESS * self.typical_looseness)) ** 2
            large = _CLUMP_SLOPE * (share / _CLUMP_SHARE - 1)
            trust *= np.clip(np.maximum(loose, large), 0, 1)
        return trust**2

    def prior_of(self, gram: Array, diagonal: Array) -> Array:
        """Return priors, from rows' kernel values with ``reference`` and themselves."""
        return self._judged(self._measures(gram, diagonal))

    def prior(self, kernel: Kernel, block: Array) -> Array:
        """Return the prior of each row, from 0 to 1."""
        return self.prior_of(
            kernel.matrix(self.reference, block), kernel.diagonal(block)
        )
