"""PCA under given weights, by the route that suits the shape of the table."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._numerics.arrays import DENSE_ENTRIES, WIDE, Array
from .._numerics.eigen import ITERATION, without_rounding
from .._numerics.iterative import block_krylov, starting_block
from .._numerics.rows import ConvertedRows, LocalRows, Rows
from .._numerics.weights import Discounts, Weights
from .dimension import Count
from .moments import Moments
from .scatter import Sketch
from .subspace import Subspace
from .tables import with_rows

# The most components that a share of variance, or None, asks of the iterative route.
MOST_ITERATED = 50
# Where a dense route is open, iteration gets this many passes; a rough one gets fewer.
_TOL = 1e-6
_MOST_STEPS = 20
_ROUGH_STEPS = 3
# Within this many total variances of the origin, centring may follow a product.
_NEAR_ORIGIN = 100


def _scatter_product(
    vectors: Array, mean: Array, near: bool, block: Array, weights: Array
) -> Array:
    if not near:
        deviations = block - mean
        return (vectors @ deviations.T * weights) @ deviations
    scores = (vectors @ block.T - (vectors @ mean)[:, None]) * weights
    return scores @ block - np.outer(scores.sum(axis=1), mean)


def _iterated(
    moments: Moments,
    rows: Rows,
    weights: Array,
    n_components: Count,
    start: Array | None,
    **budget: Any,
) -> tuple[Moments, Subspace, bool]:
    """Add the leading directions to moments that hold only the columns' squares."""
    size = rows.n_columns
    mean = moments.mean
    diagonal = moments.scatter.diagonal
    near = bool(moments.weight * (mean @ mean) < _NEAR_ORIGIN * diagonal.sum())

    def multiply(vectors: Array) -> Array:
        return rows.reduce(
            partial(_scatter_product, vectors, mean, near), np.add, weights
        )

    count = n_components if isinstance(n_components, int) else MOST_ITERATED
    block = starting_block(size, count, np.random.RandomState(0), start)
    values, axes, converged = block_krylov(multiply, block, count, _TOL, **budget)
    values = without_rounding(values, size)
    factor = np.sqrt(values)[:, None] * axes
    moments = replace(
        moments, scatter=Sketch(factor, diagonal, len(factor), exact=False)
    )
    spectrum = values[:count], axes[:count]
    return moments, Subspace.of(moments, n_components, spectrum=spectrum), converged


def weighted_pca(
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
    n_components: Count,
    centre: Array | None = None,
    start: Array | None = None,
    rough: bool = False,
) -> tuple[Moments, Subspace]:
    """Return the moments of the rows and their subspace.

    The scatter is taken about ``centre`` if one is given. A table that is both long
    and wide is solved iteratively, from the axes in ``start``. If ``rough``, that stops
    when the strong axes have settled.
    """
    n_rows, n_features = rows.shape

    def gathered(form: Moments) -> Moments:
        moments = with_rows(form, rows, weights, discounts)
        return moments if centre is None else moments.about(centre)

    short = n_rows < n_features and n_rows * n_features <= DENSE_ENTRIES
    must = n_features > WIDE and not short
    size = min(rows.shape)
    may = isinstance(n_components, int) and ITERATION.pays(
        size, 1 if rough else n_components
    )
    if must or (may and isinstance(rows, LocalRows | ConvertedRows)):
        budget: dict[str, Any] = {}
        if rough:
            budget = {"max_iter": _ROUGH_STEPS}
        elif not must:
            budget = {"max_iter": _MOST_STEPS, "patient": False}
        moments, subspace, converged = _iterated(
            gathered(Moments.factored(n_features, 0)),
            rows,
            weights * discounts,
            n_components,
            start,
            **budget,
        )
        if converged or must or rough:
            return moments, subspace
    # A short table is decomposed through its Gram matrix.
    moments = gathered(
        Moments.factored(n_features, n_features) if short else Moments.empty(n_features)
    )
    return moments, Subspace.of(moments, n_components)


def sample_pca(
    sample: Array,
    weights: Weights,
    discounts: Discounts,
    n_components: Count,
    centre: Array | None = None,
    start: Array | None = None,
) -> Subspace:
    """Return the subspace of rows in memory, less its axes without variance.

    The weak axes of a large sample are only roughly right.
    """
    counted = discounts > 0
    rows = LocalRows(sample[counted])
    _, subspace = weighted_pca(
        rows, weights[counted], discounts[counted], n_components, centre, start, True
    )
    return subspace.trimmed()
