"""A chain fitted to a table of stacked rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._base.inner import variant
from .._base.transformer import StreamTransformer
from .._gaps.em import moments_of_table
from .._linear.moments import Moments
from .._numerics.arrays import Array
from .._numerics.rows import ConvertedRows, LocalRows, Rows
from .._numerics.weights import Weights, decay_per_row
from .._statistics.scales import robust_scaling
from ..exceptions import quietly
from .adapters import TRUSTED, adapter_for
from .chain import LEAST_SCALE, Chain
from .rare_tags import RareTags
from .regression import Inputs, Regression
from .rules import Rules


def _regression(chain: Chain, rows: Rows, weights: Array) -> Regression | None:
    """Fit the chain's regression anew, if it has one."""
    if (regression := chain.regression) is None:
        return None
    width = len(regression.moments.expected().mean)
    rows = chain.adapter.for_regression(
        ConvertedRows(rows, chain.expanded, width), weights
    )
    decay = decay_per_row(chain.adapter.half_life)
    moments = moments_of_table(Moments.empty(width), rows, weights, decay)
    return replace(regression, moments=moments, origin=None)


def _without_zeros(centre: Array, scale: Array) -> Array:
    # A scale of 1 for a constant column would let its units decide what is a fault.
    sizes = np.where(centre != 0, np.abs(centre), min(scale[scale > 0], default=1.0))
    return np.where(scale > 0, scale, LEAST_SCALE * sizes)


def blank_chain(model: StreamTransformer, rules: Rules, normal: Array) -> Chain:
    """Return a chain yet to be fitted, which knows the ranges of stacked rows."""
    size = normal.shape[1] // (rules.lags + 1)
    chain = Chain(model, np.zeros(size), np.ones(size))
    if len(normal):
        chain.rare = RareTags.of(normal, rules.lags, rules.inputs)
    if rules.regresses:
        inputs = Inputs.of(rules.inputs, normal[:, -size:]) if rules.inputs else None
        nothing = Moments.empty((rules.lags + 1) * (size + len(rules.inputs)))
        chain.regression = Regression(nothing, size, inputs)
    return chain


def regressed(chain: Chain, rows: Rows, weights: Array) -> Chain:
    """Fit the regression in front of a model, and keep the scales."""
    return replace(chain, regression=_regression(chain, rows, weights))


def front_of(
    blank: Chain, rules: Rules, rows: Rows, weights: Array, robust: bool = False
) -> Chain:
    """Fit the regression and the scales, in front of a model yet to be fitted."""
    size = len(blank.center)
    chain = replace(blank, center=np.zeros(size), scale=np.ones(size))
    chain = regressed(chain, rows, weights)
    if not rules.scale:
        return chain
    if chain.regression or chain.rare:
        rows = ConvertedRows(rows, chain.training_rows, size)
    scaling = partial(robust_scaling, constant=0.0) if robust else chain.adapter.scaling
    centre, scale = scaling(rows, weights)
    scale = _without_zeros(centre, scale)
    return replace(chain, center=centre, scale=scale, first_scale=scale)


def fitted_behind(
    front: Chain, rows: Rows, weights: Weights | None, **changes: object
) -> Chain:
    """Fit a twin of the chain's model, with some ``changes``, to the prepared rows."""
    prepared = ConvertedRows(rows, front.training_rows, len(front.center))
    model = variant(front.model, **changes).fit(prepared, None, weights)
    # The model keeps no array with an entry for each row.
    vars(model).pop("memberships_", None)
    return replace(front, model=model)


def streamed_behind(front: Chain, rows: Rows) -> Chain:
    """Teach a twin of the chain's model the prepared rows, in one pass."""
    model = variant(
        front.model,
    )
    rows.fold(
        lambda _, block, __: model.partial_fit(front.training_rows(block)), model, None
    )
    return replace(front, model=model)


def trusted_rows(model: StreamTransformer, rules: Rules, rows: Rows) -> Array:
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
    # A rare tag's excursions must be judged too: they may be the faults.
    blank = replace(blank_chain(model, rules, rows.whole()), rare=None)
    front = front_of(blank, rules, rows, 1.0 * trusted, robust=True)
    with quietly():
        trial = fitted_behind(front, rows, 1.0 * trusted, verbose=0).adapter
    trust = trusted * trial.memberships(rows.collect(front.training_rows))
    return trust >= min(TRUSTED, trust.max())
