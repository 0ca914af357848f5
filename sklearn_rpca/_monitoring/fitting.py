"""A chain fitted to a table of stacked rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._base.notices import quietly
from .._base.transformer import StreamTransformer
from .._gaps.em import moments_of_table
from .._linear.moments import Moments
from .._numerics.arrays import Array
from .._numerics.rows import ConvertedRows, LocalRows, Rows
from .._numerics.weights import Weights, decay_per_row
from .._statistics.scales import robust_scaling
from .adapters import TRUSTED, Adapter, adapter_for
from .chain import LEAST_SCALE, Chain
from .dynamics import LagRegression
from .rules import Rules


def _regression(
    adapter: Adapter, rules: Rules, rows: Rows, weights: Array
) -> LagRegression:
    rows, decay = (
        adapter.for_regression(rows, weights),
        decay_per_row(adapter.half_life),
    )
    moments = moments_of_table(Moments.empty(rows.n_columns), rows, weights, decay)
    return LagRegression(moments, rows.n_columns // (rules.lags + 1))


def _without_zeros(centre: Array, scale: Array) -> Array:
    # A scale of 1 for a constant column would let its units decide what is a fault.
    sizes = np.where(centre != 0, np.abs(centre), min(scale[scale > 0], default=1.0))
    return np.where(scale > 0, scale, LEAST_SCALE * sizes)


def front_of(
    model: StreamTransformer[Any],
    rules: Rules,
    rows: Rows,
    weights: Array,
    robust: bool = False,
) -> Chain:
    """Fit the regression and the scales, in front of a model yet to be fitted."""
    size = rows.n_columns // (rules.lags + 1)
    chain = Chain(model, np.zeros(size), np.ones(size))
    if rules.lags:
        chain.regression = _regression(chain.adapter, rules, rows, weights)
    if not rules.scale:
        return chain
    residuals = ConvertedRows(rows, chain.training_rows, size) if rules.lags else rows
    scaling = partial(robust_scaling, constant=0.0) if robust else chain.adapter.scaling
    centre, scale = scaling(residuals, weights)
    scale = _without_zeros(centre, scale)
    return replace(chain, center=centre, scale=scale, first_scale=scale)


def fitted_behind(
    front: Chain, rows: Rows, weights: Weights | None, **changes: object
) -> Chain:
    """Fit a twin of the chain's model, with some ``changes``, to the prepared rows."""
    prepared = ConvertedRows(rows, front.training_rows, len(front.center))
    model = front.model._variant(**changes).fit(prepared, None, weights)
    # The model keeps no array with an entry for each row.
    vars(model).pop("memberships_", None)
    return replace(front, model=model)


def streamed_behind(front: Chain, rows: Rows) -> Chain:
    """Teach a twin of the chain's model the prepared rows, in one pass."""
    model = front.model._variant()
    rows.fold(
        lambda _, block, __: model.partial_fit(front.training_rows(block)), model, None
    )
    return replace(front, model=model)


def trusted_rows(model: StreamTransformer[Any], rules: Rules, rows: Rows) -> Array:
    """Mark the rows that a robust model takes for normal operation."""
    trusted = np.ones(rows.shape[0], dtype=bool)
    if not adapter_for(model).is_robust:
        return trusted
    if lags := rules.lags:
        # A regression would learn to predict a lasting fault, which would then pass.
        size = rows.n_columns // (lags + 1)
        present = LocalRows(rows.whole()[:, -size:], rows.reading)
        alone = trusted_rows(model, replace(rules, lags=0), present)
        after = np.convolve(~alone, np.ones(lags + 1))[: len(alone)] > 0
        trusted = alone if after.all() else ~after
    front = front_of(model, rules, rows, 1.0 * trusted, robust=True)
    with quietly():
        trial = fitted_behind(front, rows, 1.0 * trusted, verbose=0).adapter
    trust = trusted * trial.memberships(rows.collect(front.training_rows))
    return trust >= min(TRUSTED, trust.max())
