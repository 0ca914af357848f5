"""PCA under given weights, by the route that suits the shape of the table."""

from dataclasses import replace
from functools import partial

import numpy as np

from .arrays import DENSE_ENTRIES, WIDE, Array
from .dimension import Count
from .eigen import without_rounding
from .iterative import block_krylov, starting_block
from .moments import Moments
from .rows import LocalRows, Rows
from .scatter import Sketch
from .subspace import Subspace

# The most components that a share of variance, or None, asks of the iterative route.
MOST_ITERATED = 50


def _scatter_product(
    vectors: Array, mean: Array, block: Array, weights: Array
) -> Array:
    deviations = block - mean
    return (vectors @ deviations.T * weights) @ deviations


def weighted_pca(
    rows: Rows,
    weights: Array,
    discounts: Array,
    n_components: Count,
    centre: Array | None = None,
    start: Array | None = None,
) -> tuple[Moments, Subspace]:
    """Return the moments of the rows and their subspace.

    The scatter is taken about ``centre`` if one is given. A table that is both long
    and wide is solved iteratively, from the axes in ``start``.
    """
    n_rows, n_features = rows.shape
    short = n_rows < n_features and n_rows * n_features <= DENSE_ENTRIES
    iterative = n_features > WIDE and not short
    if short or iterative:
        # All the rows, for their Gram matrix, or only the columns' sums of squares.
        moments = Moments.factored(n_features, n_features if short else 0)
    else:
        moments = Moments.empty(n_features)
    moments = moments.including(rows, weights, discounts)
    if centre is not None:
        moments = moments.about(centre)
    if not iterative:
        return moments, Subspace.of(moments, n_components)

    def multiply(vectors: Array) -> Array:
        product = partial(_scatter_product, vectors, moments.mean)
        return rows.reduce(product, np.add, weights * discounts)

    count = n_components if isinstance(n_components, int) else MOST_ITERATED
    block = starting_block(n_features, count, np.random.RandomState(0), start)
    values, axes, _ = block_krylov(multiply, block, count, 1e-6)
    values = without_rounding(values, n_features)
    factor = np.sqrt(values)[:, None] * axes
    sketch = Sketch(factor, moments.scatter.diagonal, len(factor), exact=False)
    moments = replace(moments, scatter=sketch)
    spectrum = values[:count], axes[:count]
    return moments, Subspace.of(moments, n_components, spectrum=spectrum)


def sample_pca(
    sample: Array,
    weights: Array,
    discounts: Array,
    n_components: Count,
    centre: Array | None = None,
) -> Subspace:
    """Return the subspace of rows in memory, without its axes that have no variance."""
    counted = discounts > 0
    rows = LocalRows(sample[counted])
    _, subspace = weighted_pca(
        rows, weights[counted], discounts[counted], n_components, centre
    )
    return subspace.trimmed()
