"""Weighted kernel PCA, exact or on landmarks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import add

import numpy as np
from scipy.linalg import solve_triangular

from .._linear.moments import Moments, Summary, joined
from .._linear.subspace import Subspace
from .._linear.tables import with_rows
from .._numerics.arrays import EPSILON, Array, reciprocal
from .._numerics.eigen import (
    REPEATED_ITERATION,
    Eigenpairs,
    leading_eigenpairs,
    orientation,
)
from .._numerics.iterative import block_krylov, starting_block
from .._numerics.rows import ConvertedRows, Rows
from .._numerics.weights import (
    Discounts,
    Weights,
    variance_correction,
    variance_divisor,
)
from .._robust.descent import MembershipFunction
from .functions import Kernel
from .subspace import KernelSubspace

# Centring a kernel matrix leaves eigenvalues of up to this many roundings.
_ROUNDINGS = 64
# Gives scores that agree with a dense decomposition's to about six digits.
_TOL = 1e-8
# A row with less than this share outside the landmarks' span adds only rounding.
_SPANNED = 1e-8
# Beside negative eigenvalues, one under this share of the largest does not carry over.
_POSITIVE = 1e-4


def _significant(
    values: Array, vectors: Array, count: int | None, floor: float
) -> Eigenpairs:
    """Return ``count`` pairs, zero where the value is negative or mere rounding."""
    real = values > max(floor, len(vectors.T) * EPSILON * values[0])
    count = count or max(int(real.sum()), 1)
    missing = max(count - len(values), 0)
    values = (values * real)[:count]
    vectors = (vectors * real[:, None])[:count]
    return np.pad(values, (0, missing)), np.pad(vectors, ((0, missing), (0, 0)))


def iterates(n_rows: int, count: int | None) -> bool:
    """Tell whether an exact fit uses the iterative eigensolver."""
    return count is not None and REPEATED_ITERATION.pays(n_rows - 1, count)


@dataclass
class ExactSolver:
    """Fits one kernel matrix under changing weights, each time from the last answer.

    ``rounding`` is the relative error of its entries.
    """

    kernel: Kernel
    basis: Array
    gram: Array
    count: int | None
    seed: int
    rounding: float
    start: Array | None = None

    def _eigenpairs(self, shares: Array, roots: Array) -> Eigenpairs:
        size = len(shares)
        count = self.count

        def multiply(vectors: Array) -> Array:
            # Centring and weights stay implicit: the matrix is never copied.
            vectors = vectors * roots
            vectors -= vectors.sum(axis=1, keepdims=True) * shares
            images = vectors @ self.gram
            return (images - (images @ shares)[:, None]) * roots

        if count is None or not iterates(size, count):
            means = self.gram @ shares
            centred = self.gram - means - (means - means @ shares)[:, None]
            centred *= roots * roots[:, None]
            return leading_eigenpairs(centred, count)
        # The last scores under the new weights span axes at least as good as the last
        # ones, so the objective cannot rise however early the iteration stops.
        if self.start is None or len(self.start) <= count:
            block = starting_block(size, count, np.random.RandomState(self.seed))
        else:
            block = (self.start - (self.start @ shares)[:, None]) * roots
        return block_krylov(multiply, block, count, _TOL)[:2]

    def fit(
        self, weights: Weights, centring: Discounts, trust: Discounts
    ) -> tuple[KernelSubspace, Array]:
        """Return the model and each row's error.

        ``centring`` discounts the weights in the mean, ``trust`` in the scatter.
        """
        shares = weights * centring / (weights @ centring)
        counted = weights * trust
        roots = np.sqrt(counted / counted.sum())
        diagonal = self.gram.diagonal()
        values, vectors = self._eigenpairs(shares, roots)
        rounding = max(self.rounding, _ROUNDINGS * EPSILON)
        floor = rounding * float(shares @ np.abs(diagonal))
        kept_values, kept = _significant(values, vectors, self.count, floor)
        count = len(kept_values)
        # The spare vectors only serve the next start.
        spare = vectors[count : count + (0 if self.count is None else count + 8)]
        axes = (
            np.vstack([kept * np.sqrt(reciprocal(kept_values))[:, None], spare]) * roots
        )
        axes -= axes.sum(axis=1, keepdims=True) * shares
        products = np.vstack([axes, shares]) @ self.gram
        self.start = products[:-1]
        products = products[[*range(count), -1]].T
        model = KernelSubspace(
            self.kernel,
            self.basis,
            np.vstack([axes[:count], shares]).T,
            shares @ products,
            kept_values * counted.sum(),
            variance_divisor(float(counted.sum()), variance_correction(weights, trust)),
        )
        scores, errors = model.split(products, diagonal)
        return model.signed(orientation(scores.T * trust * (weights > 0))), errors


def choose_landmarks(
    gram: Array, trust: Array, count: int, seed: int
) -> tuple[Array, Array]:
    """Draw trusted rows that the earlier draws do not span (pivoted Cholesky).

    Returns their indices, and the map from their kernel values to orthonormal features.
    """
    random = np.random.RandomState(seed)
    missing = gram.diagonal().copy()
    floor = _SPANNED * float(trust @ np.abs(missing)) / trust.sum()
    factor = np.zeros((min(count, len(gram)), len(gram)))
    chosen = []
    for step in range(len(factor)):
        chances = (
            trust * missing * (missing > np.maximum(floor, _SPANNED * gram.diagonal()))
        )
        if not chances.any():
            break
        index = random.choice(len(gram), p=chances / chances.sum())
        column = gram[index] - factor[:step, index] @ factor[:step]
        factor[step] = column / np.sqrt(column[index])
        missing -= factor[step] ** 2
        chosen.append(index)
    if not chosen:
        return np.zeros(1, dtype=int), np.zeros((1, 1))
    triangle = factor[: len(chosen), chosen]
    return np.array(chosen), solve_triangular(triangle, np.eye(len(chosen)))


def draw_landmarks(
    gram: Array, trust: Array, count: int, seed: int
) -> tuple[Array, Array]:
    """Do the same for an indefinite kernel, by drawing rows as they come.

    The features follow the landmarks' clearly positive eigenvalues alone.
    """
    count = min(count, int(np.count_nonzero(trust)))
    chosen = np.random.RandomState(seed).choice(
        len(gram), count, False, trust / trust.sum()
    )
    values, vectors = leading_eigenpairs(gram[np.ix_(chosen, chosen)])
    is_clear = values > _POSITIVE * np.abs(values).max()
    return chosen, vectors.T * np.sqrt(reciprocal(values * is_clear))


@dataclass
class LandmarkSolver:
    """Fits rows within the span of a few landmarks, in passes of bounded memory."""

    kernel: Kernel
    basis: Array
    whitening: Array
    rows: Rows
    count: int | None

    def fit(
        self, weights: Weights, centring: Discounts, trust: Discounts
    ) -> tuple[KernelSubspace, Array]:
        """Return the model and each row's error; see :meth:`ExactSolver.fit`."""
        model = self.model(weights, centring, trust)
        return model, self.rows.collect(model.errors, width=len(self.basis))

    def _signed(self, model: KernelSubspace) -> KernelSubspace:
        return model.signed(orientation(model.scores(self.basis).T))

    def sharpened(
        self,
        start: KernelSubspace,
        function: MembershipFunction,
        weights: Weights,
        discounts: Discounts,
    ) -> tuple[KernelSubspace, Array]:
        """Take one step of power iteration from a near model, in two passes.

        Returns the model under the memberships that ``start`` gives, and each row's
        error.
        """
        against = self.kernel.against(self.basis)
        diagonal = self.kernel.diagonal
        width = len(self.basis)

        def pulls(block: Array, weights: Weights, discounts: Discounts) -> Array:
            gram = against(block)
            scores, errors = start.split(gram @ start.coefficients, diagonal(block))
            terms = np.column_stack([scores, np.ones(len(block))])
            terms *= (weights * discounts * function.memberships(errors))[:, None]
            return np.vstack([gram.T @ terms, terms.sum(axis=0)])

        sums = self.rows.reduce(pulls, add, weights, discounts, width=width)
        features = self.whitening.T @ sums[:-1]
        mean = features[:, -1] / sums[-1, -1]
        axes = np.linalg.qr(features[:, :-1] - np.outer(mean, sums[-1, :-1]))[0]
        vectors = np.vstack([axes.T, mean])
        model = replace(
            start, coefficients=self.whitening @ vectors.T, projections=vectors @ mean
        )
        form = Moments.empty(len(start.values))

        def summary(block: Array, weights: Weights, discounts: Discounts) -> Summary:
            scores, errors = model.split(
                against(block) @ model.coefficients, diagonal(block)
            )
            trust = discounts * function.memberships(errors)
            return form.of_block(scores, weights, trust), [errors]

        moments, parts = self.rows.reduce(
            summary, joined, weights, discounts, width=width
        )
        errors = np.concatenate(parts)
        off = float(weights * discounts * function.memberships(errors) @ errors)
        inner = replace(Subspace.of(moments, self.count), mean=form.mean)
        return self._signed(model.within(inner, off)), errors

    def model(
        self, weights: Weights, centring: Discounts, trust: Discounts
    ) -> KernelSubspace:
        """Return the model, from the moments of all rows."""
        kernel = self.kernel
        basis = self.basis
        # Kernel values are squared below, so they are brought to about 1 first.
        unit = float(np.abs(kernel.diagonal(basis)).max()) or 1.0

        against = kernel.against(basis)

        def features(block: Array) -> Array:
            gram = against(block)
            return gram if unit == 1 else gram / unit

        rows = ConvertedRows(self.rows, features, len(basis))
        moments = with_rows(Moments.empty(len(basis)), rows, weights, trust)
        if centring is not trust:
            moments = moments.about(
                with_rows(moments.decayed(0), rows, weights, centring).mean
            )
        # Whitening the moments, not the rows, saves the largest product of a pass.
        whitening = unit * self.whitening
        mean = moments.mean @ whitening
        scatter = whitening.T @ moments.scatter.whole() @ whitening
        floor = _ROUNDINGS * EPSILON * moments.weight * float(mean @ mean)
        values, axes = _significant(
            *leading_eigenpairs(scatter, self.count), self.count, floor
        )
        vectors = np.vstack([axes, mean])
        model = KernelSubspace(
            self.kernel,
            self.basis,
            self.whitening @ vectors.T,
            vectors @ mean,
            values,
            moments.divisor,
        )
        return self._signed(model)
