"""RF-PCA2 on a whole table: screen, then descend."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, affordable_rows
from .._numerics.moments import Moments
from .._numerics.records import record
from .._numerics.rows import Rows
from .._numerics.subspace import Subspace
from .._numerics.weighted import representative_sample, weighted_mean
from .._numerics.weighted_pca import weighted_pca
from .descent import Descent, FuzzyRule, MembershipFunction
from .screen import InlierRegion, allowance, error_limits, rounding_error, screen

# The screen's limits stop improving at about this many rows.
_SCREENED_ROWS = 2000
# The automatic error scale, in margins between the median error and its limit.
_SCALE_IN_MARGINS = 4


@record("robust_model")
@dataclass(slots=True)
class RobustModel:
    """A subspace, with what it takes to give any row a membership."""

    subspace: Subspace
    region: InlierRegion | None
    membership_function: MembershipFunction

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        soft = self.membership_function.memberships(self.subspace.errors(block))
        return soft if self.region is None else soft * self.region.admits(block)


@dataclass(slots=True)
class RobustFit:
    """The outcome of :func:`fit_robustly`. ``prior`` marks the rows admitted."""

    model: RobustModel
    moments: Moments
    prior: Array
    descent: Descent


def fit_robustly(
    rows: Rows,
    weights: Array,
    discounts: Array,
    n_components: float | None,
    rule: FuzzyRule,
    support: float,
    screened: bool,
    region_dimension: float | None,
    report: Callable[[str], bool] | None = None,
) -> RobustFit:
    """Fit RF-PCA2, giving the screen ``region_dimension`` axes or that share."""
    counted = weights * discounts
    region, prior = None, np.ones(len(weights), dtype=bool)
    if screened:
        size = affordable_rows(rows.n_columns, 200, _SCREENED_ROWS)
        region = screen(
            *representative_sample(rows, counted, size), region_dimension, support
        )
    if region is not None:
        prior = rows.collect(region.admits)
    axes = None if region is None else region.subspace.axes

    def fit(memberships: Array) -> tuple[tuple[Moments, Subspace], Array]:
        nonlocal axes, n_components
        trust, centre = discounts * prior * memberships, None
        if rule.power != 1:
            centre = weighted_mean(rows, weights * trust)
            trust = trust * memberships ** (rule.power - 1)
        moments, subspace = weighted_pca(
            rows, weights, trust, n_components, centre, axes
        )
        # A share of variance is settled once, or the objective would change under way.
        axes, n_components = subspace.axes, len(subspace.axes)
        return (moments, subspace), rows.collect(subspace.errors)

    def automatic_scale(model: tuple[Moments, Subspace], errors: Array) -> float:
        if region is not None:
            typical, limit = region.typical_error, region.error_limit
        else:
            # A screen that found no spread in the majority leaves nothing to trim by.
            share, present = 1.0 if screened else support, counted > 0
            deviations = allowance(counted, len(model[1].axes))
            typical, limit = error_limits(
                errors[present], counted[present], share, deviations
            )
        # With very many features the margin is narrow, and a scale below the typical
        # error would reward a subspace that runs through a few rows exactly.
        return max(
            _SCALE_IN_MARGINS * (limit - typical), typical, rounding_error(model[1])
        )

    descent = rule.descend(fit, counted * prior, automatic_scale, report)
    moments, subspace = descent.model
    return RobustFit(
        RobustModel(subspace, region, descent.membership_function),
        moments,
        prior,
        descent,
    )
