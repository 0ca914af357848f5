"""Turns a robust stream of format 1, which had regimes and no sample, into today's."""

from dataclasses import replace

import numpy as np

from .._gaps.moments import filler_of
from .._linear.moments import Moments
from .._linear.tables import including
from .._numerics.arrays import Array
from .._numerics.records import LastResult, record
from .._numerics.rows import LocalRows
from .._numerics.weights import Discounts, Weights
from .descent import FuzzyRule
from .model import RobustModel
from .recipe import RobustRecipe
from .sample import Sample, sample_size
from .stream import RobustStream, SettledSample


@record("regime")
def regime(moments: Moments, model: RobustModel) -> tuple[Moments, RobustModel]:
    """Return the parts of a regime."""
    return moments, model


@record("robust_stream")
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
    """Make the heavier regime an epoch, and work out the answer that was due."""
    recipe = RobustRecipe(n_components, rule, support, screened)
    state = RobustStream.empty(recipe, rows.shape[1])
    present = weights * discounts > 0
    sample = Sample.of(rows[present], weights[present], np.log(discounts[present]), 0)
    answer = None
    if regimes:
        moments, answer = regimes[0]
        moments = moments.faded(fade)
        judge = answer
        count = min(round(moments.n_effective), sample_size(rows.shape[1]))
        if count:
            shares = np.full(count, moments.weight / count)
            # Gaussian rows with these moments stand in for the rows that are gone.
            blanks = np.full((count, rows.shape[1]), np.nan)
            stand_ins = filler_of(moments).draw(blanks, 0)
            sample = sample.joined(
                Sample.of(stand_ins, shares, 0 * shares, len(sample))
            )
        if len(rows):
            trust = discounts * judge.memberships(rows) ** rule.power
            moments = including(moments, LocalRows(rows), weights, trust)
            answer = recipe.model_from(judge, moments)
    elif present.any() and last.stale:
        fit = recipe.fit(LocalRows(rows), weights, discounts)
        answer = fit.model
        objectives = fit.objectives
    if last.stale and answer is not None:
        if last.value is not None:
            answer = answer.with_subspace(
                answer.subspace.signed_like(last.value.subspace)
            )
        last = LastResult(answer, stale=False)
    state = replace(
        state,
        settled=SettledSample(sample),
        n_rows=len(sample),
        last=last,
        objectives=objectives,
        converged=converged,
    )
    return state.pooled_as(moments, judge) if regimes and len(sample) else state
