"""The moments of a table, by the quickest route that keeps their digits."""

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, check_overflow, ones
from .._numerics.rows import Rows
from .._numerics.shortcuts import merged_directly, plain_table
from .._numerics.sparse import Deviations, stored_matrix
from .._numerics.weights import Discounts, Weights, ageing, variance_correction
from .moments import Moments
from .scatter import ScatterMatrix, ShortScatter, Sketch, column_scales


def with_rows(
    earlier: Moments, rows: Rows, weights: Weights, discounts: Discounts
) -> Moments:
    """Add rows."""
    summarise = earlier.emptied().of_block
    width = rows.n_columns
    added = rows.reduce(summarise, Moments.merged, weights, discounts, width=width)
    return earlier.merged(added)


def updated(
    earlier: Moments, rows: Rows, weights: Weights | None, decay: float
) -> Moments:
    """Add rows that arrive in order, each ageing all earlier ones by ``decay``."""
    n_rows = rows.shape[0]
    whole = not isinstance(earlier.scatter, Sketch)
    table = plain_table(rows, "d") if weights is None and decay == 1 else None
    if table is not None and (moments := updated_directly(earlier, table)):
        return moments
    weights = ones(n_rows) if weights is None else weights
    earlier = earlier.decayed(decay**n_rows)
    discounts = ageing(n_rows, decay)
    is_short = isinstance(earlier.scatter, ShortScatter) and 2 * n_rows < rows.n_columns
    if (
        whole
        and not is_short
        and (moments := of_sparse(earlier, rows, weights, discounts))
    ):
        return earlier.merged(moments)
    return with_rows(earlier, rows, weights, discounts)


def updated_directly(earlier: Moments, table: Array) -> Moments | None:
    """Merge with a chunk's raw products, or return None if they will not serve."""
    scatter = earlier.scatter
    before = earlier.weight
    if not (type(scatter) is ScatterMatrix and earlier.center and before > 1):
        return None
    if (found := merged_directly(table, before, earlier.mean, scatter.matrix)) is None:
        return None
    weight = before + len(table)
    share = len(table) / weight
    correction = earlier.correction + share * (1 - earlier.correction)
    filled = (1 - share) * earlier.filled
    return Moments(weight, correction, found[0], ScatterMatrix(found[1]), True, filled)


def of_sparse(
    form: Moments, rows: Rows, weights: Weights, discounts: Discounts, count: int = 0
) -> Moments | None:
    """Return the moments of a sparse table, or None if dense blocks must serve.

    A sketch gets the leading ``count`` directions, exactly.
    """
    if (matrix := stored_matrix(rows)) is None:
        return None
    if not (counted := weights * discounts).any():
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        deviations = Deviations.of(matrix, counted, form.center)
        diagonal = deviations.diagonal()
        check_overflow(diagonal.sum())
    scatter = form.scatter
    if not isinstance(scatter, Sketch):
        scatter = ScatterMatrix(deviations.scatter())
    elif diagonal.any():
        scale = column_scales(diagonal * scatter.standardize, deviations.mean)
        factor = deviations.factor(count, scale)
        exact = bool((factor**2).sum() > (1 - 1e-12) * diagonal.sum())
        scatter = replace(scatter, factor=factor, diagonal=diagonal, exact=exact)
    correction = variance_correction(weights, discounts)
    weight = float(counted.sum())
    offset = 0.0 if form.center else counted @ matrix / weight
    return Moments(
        weight, correction, deviations.mean, scatter, form.center, 0.0, offset
    )
