"""Weighted kernel PCA within one span, for weights that hardly change.

Behind the screen the memberships stay near 1, so the descent hardly turns the axes. One
space then serves all its iterations, and a last pass over the kernel sharpens them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.eigen import leading_eigenpairs, orientation
from .._numerics.lanczos import BLOCK, block_lanczos
from .._numerics.weights import (
    Discounts,
    Weights,
    variance_correction,
    variance_divisor,
)
from .distances import kernel_product
from .functions import Kernel
from .subspace import KernelSubspace

# The last pass takes residuals of this size a digit further, below what tol leaves
# open.
_TOL = 3e-4
# The span has this many axes for each component, and this many more.
_AXES_PER_COMPONENT = 2
_SPARE_AXES = 16
# An axis is resolved if its variance is this many roundings of a kernel value, over the
# root of the rows.
_RESOLVED = 300
# The squares of larger kernel values could overflow.
_LARGEST = 1e50


def span_size(count: int) -> int:
    """Return the number of axes within which ``count`` components may turn."""
    return _AXES_PER_COMPONENT * count + _SPARE_AXES


@dataclass(slots=True)
class InnerFit:
    """The ``values`` of a PCA within a span, and each row's ``scores`` on its axes."""

    values: Array
    scores: Array
    residual: float


@dataclass(slots=True)
class Span:
    """Each row's ``scores`` on some axes, and its squared distance ``off`` them."""

    scores: Array
    off: Array
    counted: Array
    count: int

    @classmethod
    def of(cls, gram: Array, counted: Array, count: int, seed: int) -> Span | None:
        """Find the span in the precision of a kernel matrix, or None if that fails."""
        shares = (counted / counted.sum()).astype(gram.dtype)
        roots = np.sqrt(shares)
        diagonal = gram.diagonal()
        unit = float(shares @ np.abs(diagonal))
        if not 1 / _LARGEST < unit < _LARGEST:
            return None
        products = []

        def multiply(vectors: Array) -> Array:
            # Centring and weights stay implicit: the matrix is never copied.
            vectors = vectors * roots
            vectors -= vectors.sum(axis=1, keepdims=True) * shares
            images = vectors @ gram
            images -= (images @ shares)[:, None]
            products.append(images)
            return images * roots

        block = np.random.default_rng(seed).random((BLOCK, len(gram)), gram.dtype) - 0.5
        block = multiply(block)
        if (found := block_lanczos(multiply, block, count, _TOL)) is None:
            return None
        values, mixes, _ = found
        floor = _RESOLVED * float(np.finfo(gram.dtype).eps) * unit
        resolved = values[: span_size(count)] > floor / len(gram) ** 0.5
        if not resolved[count - 1]:
            return None
        size = int(resolved.sum())
        scores = np.vstack(products[1:]).T @ (mixes[:size].T / np.sqrt(values[:size]))
        means = (shares @ gram).astype(np.float64)
        off = diagonal - 2 * means + shares @ means - squared_norms(scores)
        return cls(scores, np.maximum(off, 0), counted, count)

    def fit(
        self, weights: Weights, centring: Discounts, trust: Discounts
    ) -> tuple[InnerFit, Array]:
        """Return the PCA of the rows within the span, and each row's error."""
        counted = weights * trust
        deviations = self.scores - weights * centring @ self.scores / (
            weights @ centring
        )
        weighted = deviations * np.sqrt(counted)[:, None]
        scatter = weighted.T @ weighted
        values = scatter.diagonal()
        scores = deviations
        # Under the weights that made the span, its axes are the components.
        if not np.array_equal(counted, self.counted):
            values, axes = leading_eigenpairs(scatter)
            scores = deviations @ axes.T
        errors = self.off + squared_norms(scores[:, self.count :])
        return InnerFit(values, scores, float(counted @ errors)), errors


def sharpened(
    scores: Array,
    kernel: Kernel,
    basis: Array,
    gram: Array | None,
    weights: Weights,
    centring: Discounts,
    trust: Discounts,
) -> tuple[KernelSubspace, Array]:
    """Take one step of power iteration from approximate scores, in double precision.

    Without a ``gram`` the kernel is worked out block by block. Returns the model, and
    the products of the rows with its coefficients.
    """
    shares = weights * centring / (weights @ centring)
    counted = weights * trust
    axes = scores * counted[:, None] * reciprocal(counted @ scores**2)
    axes -= np.outer(shares, axes.sum(axis=0))
    coefficients = np.column_stack([axes, shares])
    if gram is None:
        products = kernel_product(kernel, basis, coefficients)
    else:
        products = gram @ coefficients
    scores = products[:, :-1] - shares @ products[:, :-1]
    # The axes are nearly orthonormal. They are made so, and then turned to the
    # scatter's.
    lengths, turn = leading_eigenpairs(axes.T @ scores)
    whitening = turn.T / np.sqrt(lengths)
    scatter = whitening.T @ (scores.T * counted @ scores) @ whitening
    values, turn = leading_eigenpairs(scatter)
    mix = whitening @ turn.T
    mix *= orientation((scores @ mix).T * trust * (weights > 0))
    for columns in coefficients, products:
        columns[:, :-1] = columns[:, :-1] @ mix
    divisor = variance_divisor(
        float(counted.sum()), variance_correction(weights, trust)
    )
    model = KernelSubspace(
        kernel, basis, coefficients, shares @ products, values, divisor
    )
    return model, products
