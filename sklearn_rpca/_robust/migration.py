"""Turns a robust stream of format 1, which had regimes and no sample, into today's."""

from dataclasses import replace

import numpy as np

from .._gaps.moments import filler_of
from .._linear.moments import Moments
from .._linear.tables import including
from .._numerics.arrays import Array
from .._numerics.records import LastResult, reader
from .._numerics.rows import LocalRows
from .._numerics.weights import Discounts, Weights
from .descent import FuzzyRule
from .model import RobustModel
from .recipe import RobustRecipe
from .sample import Sample, sample_size
from .stream import RobustStream, SettledSample


@reader("regime")
def regime(moments: Moments, model: RobustModel) -> tuple[Moments, RobustModel]:
    """Return the parts of a regime."""
    return moments, model


@reader("robust_stream")
def robust_stream(
    n_components: float | None,
    rule: FuzzyRule,
    support: float,
    screened: bool,
    rows: Array,
    weights: Weights,
    discounts: Discounts,
    fade: float,
    regimes: tuple[tuple[Moments, RobustModel], ...],
    objectives: Array,
    converged: bool,
    last: LastResult[RobustModel],
) -> RobustStream[RobustModel]:
    """Make the heavier regime an epoch, and the rows that waited a sample."""
    recipe = RobustRecipe(n_components, rule, support, screened)
    size = rows.shape[1]
    present = weights * discounts > 0
    sample = Sample.of(rows[present], weights[present], np.log(discounts[present]), 0)
    if regimes:
        moments, judge = regimes[0]
        moments = moments.faded(fade)
        if count := min(round(moments.n_effective), sample_size(size)):
            shares = np.full(count, moments.weight / count)
            # Gaussian rows with these moments stand in for the rows that are gone.
            stand_ins = filler_of(moments).draw(np.full((count, size), np.nan), 0)
            sample = sample.joined(
                Sample.of(stand_ins, shares, 0 * shares, len(sample))
            )
        if len(rows):
            trust = discounts * judge.memberships(rows) ** rule.power
            moments = including(moments, LocalRows(rows), weights, trust)
    state = replace(
        RobustStream.empty(recipe, size),
        settled=SettledSample(sample),
        n_rows=len(sample),
        last=last,
        objectives=objectives,
        converged=converged,
    )
    if regimes and len(sample):
        state.pool_as(moments, judge)
    return state
