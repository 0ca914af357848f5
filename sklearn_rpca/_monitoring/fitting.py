"""A chain fitted to a table of stacked rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from .._gaps.em import moments_of_table
from .._linear.moments import Moments
from .._numerics.arrays import Array
from .._numerics.rows import WITH_GAPS, ConvertedRows, LocalRows, Rows
from .._numerics.weights import ageing, decay_per_row
from .._statistics.scales import plain_scaling, robust_scaling
from .chain import LEAST_SCALE, TRUSTED, Chain, reach_of
from .contracts import Monitored, Rules
from .dynamics import LagRegression

# Cells beyond this many robust deviations are kept out of a robust model's regression.
_WILD = 4.5


@contextmanager
def quietly() -> Iterator[None]:
    """Silence trial fits: the monitor's own fit says whatever there is to say."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def blank(template: Monitored, n_features: int, **changes: object) -> Monitored:
    """Return a twin of a model that has its settings and its width, but no rows."""
    verbose = getattr(template, "verbose", 0)
    model = template._variant(**changes, verbose=0)
    model.partial_fit(np.zeros((1, n_features)), sample_weight=[0])
    if verbose:
        vars(model).update(verbose=verbose)
    return model


def _regression(
    model: Monitored, rules: Rules, rows: Rows, weights: Array
) -> LagRegression:
    if model._is_robust:
        centre, scale = robust_scaling(rows, weights)
        whole = rows.whole()
        rows = LocalRows(
            np.where(np.abs(whole - centre) > _WILD * scale, np.nan, whole), WITH_GAPS
        )
    decay = decay_per_row(model._settings["half_life"])
    moments = moments_of_table(Moments.empty(rows.n_columns), rows, weights, decay)
    return LagRegression(moments, rows.n_columns // (rules.lags + 1))


def _scaling(rows: Rows, weights: Array, robust: bool) -> tuple[Array, Array]:
    centre, scale = (robust_scaling if robust else plain_scaling)(rows, weights, 0.0)
    # A scale of 1 for a constant column would let its units decide what is a fault.
    sizes = np.where(centre != 0, np.abs(centre), min(scale[scale > 0], default=1.0))
    return centre, np.where(scale > 0, scale, LEAST_SCALE * sizes)


def front_of(
    model: Monitored, rules: Rules, rows: Rows, weights: Array, robust: bool = False
) -> Chain:
    """Fit the regression and the scales, in front of a model yet to be fitted."""
    size = rows.n_columns // (rules.lags + 1)
    chain = Chain(model, np.zeros(size), np.ones(size))
    if rules.lags:
        chain.regression = _regression(model, rules, rows, weights)
    if not rules.scale:
        return chain
    residuals = ConvertedRows(rows, chain.training_rows, size) if rules.lags else rows
    centre, scale = _scaling(residuals, weights, robust or model._mends_cells)
    return replace(chain, center=centre, scale=scale, first_scale=scale)


def fitted_behind(
    front: Chain, rows: Rows, weights: Array | None, **changes: object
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


def trusted_rows(model: Monitored, rules: Rules, rows: Rows) -> Array:
    """Mark the rows that a robust model takes for normal operation."""
    trusted = np.ones(rows.shape[0], dtype=bool)
    if not model._is_robust:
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
        trial = fitted_behind(front, rows, 1.0 * trusted, verbose=0).model
    trust = trusted * trial._trust(rows.collect(front.training_rows))
    return trust >= min(TRUSTED, trust.max())


def aged(model: Monitored, weights: Array) -> Array:
    """Return weights as the model will have discounted them."""
    return weights * ageing(len(weights), decay_per_row(model._settings["half_life"]))


def with_reach(chain: Chain, rows: Array) -> Chain:
    """Tell a kernel how far out the rows of normal operation lie."""
    if chain.subspace() is not None:
        return chain
    return replace(chain, reach=reach_of(chain.prepared(rows)))
