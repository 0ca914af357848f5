"""A fitted kernel model: projection, errors, and the way back to rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist

from .._linear.subspace import Spectrum, Subspace
from .._numerics.arrays import Array, RowMap, reciprocal, squared_norms
from .._numerics.records import record
from .._numerics.units import UnitChange
from .functions import Kernel, median_distance, similarity

# Small enough to fit the scores closely, large enough not to fit their noise.
_PREIMAGE_RIDGE = 1e-4
# Large enough to survive in single precision.
_TIE_BREAK = 1e-3


@record
class KernelSubspace(Spectrum):
    """A subspace of feature space, written as sums over the images of ``basis``.

    The columns of ``coefficients`` give the axes, and a last one the mean;
    ``projections`` holds the inner product of each with the mean.
    """

    kernel: Kernel
    basis: Array
    coefficients: Array
    projections: Array
    values: Array
    divisor: float
    residual: float = 0.0

    def moved(self, change: UnitChange) -> KernelSubspace:
        """Return the model that gives the same scores to rows in other units."""
        return replace(self, kernel=self.kernel.moved(change), basis=change(self.basis))

    def within(self, inner: Subspace, off: float) -> KernelSubspace:
        """Return the model that a PCA of these scores gives.

        ``off`` sums the squares of the rows' distances from this subspace.
        """
        size = len(self.values)
        mix = np.zeros((size + 1, len(inner.axes) + 1))
        mix[:size, :-1] = inner.axes.T * (inner.values > 0)
        mix[:, -1] = *inner.mean, 1
        moved_mean = self.projections + np.append(
            inner.mean, inner.mean @ self.projections[:-1]
        )
        return replace(
            self,
            coefficients=self.coefficients @ mix,
            projections=moved_mean @ mix,
            values=inner.values,
            divisor=inner.divisor,
            residual=inner.residual + off,
        )

    def signed(self, signs: Array) -> KernelSubspace:
        """Multiply each axis by its sign."""
        signs = np.append(signs, 1.0)
        return replace(
            self,
            coefficients=self.coefficients * signs,
            projections=self.projections * signs,
        )

    def split(self, products: Array, diagonal: Array) -> tuple[Array, Array]:
        """Return scores and errors, from kernel values times ``coefficients``."""
        scores = products[:, :-1] - self.projections[:-1]
        radii = diagonal - 2 * products[:, -1] + self.projections[-1]
        # An indefinite kernel, or rounding, can make a squared length negative.
        return scores, np.maximum(radii - squared_norms(scores), 0)

    def scores(self, block: Array) -> Array:
        """Project rows."""
        return (
            self.kernel.matrix(self.basis, block) @ self.coefficients[:, :-1]
            - self.projections[:-1]
        )

    def scores_and_errors(self, block: Array) -> tuple[Array, Array]:
        """Project rows, and measure what is left of them."""
        products = self.kernel.matrix(self.basis, block) @ self.coefficients
        return self.split(products, self.kernel.diagonal(block))

    def errors(self, block: Array) -> Array:
        """Return squared distances from the subspace, in feature space."""
        return self.scores_and_errors(block)[1]

    def remoteness(self, block: Array) -> Array:
        """Return the errors, raised a little with the distance from the origin.

        A local kernel gives all far rows one error, which leaves them without a rank.
        """
        kernel = self.kernel
        if kernel.origin is None:
            return self.errors(block)
        squares = squared_norms(kernel.scaled(block)) * kernel.gamma
        return self.errors(block) * (1 + _TIE_BREAK * np.log1p(squares))

    def distances(self, block: Array) -> Array:
        """Return two columns: Hotelling's T² and the squared residual Q."""
        scores, errors = self.scores_and_errors(block)
        return np.column_stack([scores**2 @ reciprocal(self.variances), errors])


def fit_preimage(scores: Array, rows: Array, trust: Array, linear: bool) -> RowMap:
    """Regress rows on their scores, weighted by ``trust`` to leave outliers out.

    A linear map is fitted first and, unless ``linear``, a Gaussian kernel ridge
    regression to what it leaves.
    """
    trust = trust if trust.any() else np.ones(len(trust))
    shares = trust / trust.sum()
    roots = np.sqrt(shares)[:, None]
    centre = shares @ scores
    mean = shares @ rows
    scores = scores - centre
    rows = rows - mean
    slopes = np.linalg.lstsq(roots * scores, roots * rows, rcond=1e-9)[0]
    if linear:
        return lambda new: mean + (new - centre) @ slopes
    gap = median_distance(scores, shares)

    def gram(new: Array) -> Array:
        return similarity(cdist(new, scores, "sqeuclidean"), gap)

    system = roots * gram(scores) * roots.T + _PREIMAGE_RIDGE * np.eye(len(scores))
    duals = roots * solve(system, roots * (rows - scores @ slopes), assume_a="pos")
    return lambda new: mean + (new - centre) @ slopes + gram(new - centre) @ duals
