"""RF-PCA2 on a whole table: screen, then descend."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from .._numerics.arrays import WIDE, Array, affordable_rows
from .._numerics.moments import Moments, automatic_rank
from .._numerics.records import record
from .._numerics.rows import ConvertedRows, LocalRows, Report, Rows
from .._numerics.scaling import robust_scaling
from .._numerics.subspace import Subspace
from .._numerics.weighted import representative_sample, weighted_mean
from .._numerics.weighted_pca import MOST_ITERATED, weighted_pca
from .descent import FuzzyRule, Judge, MembershipFunction
from .screen import InlierRegion, allowance, error_limits, rounding_error, screen

# The least and most rows in a sample; the screen's limits stop improving at the most.
_SAMPLE_ROWS = 200, 2000
# The automatic error scale, in margins between the median error and its limit.
_SCALE_IN_MARGINS = 4
# Pooled moments may lose this share of their weight, from rows within this many limits.
_MOST_REVISED, _NEAR = 0.25, 4.0


def sample_size(n_features: int) -> int:
    """Return how many rows stand for a table or a stream."""
    return affordable_rows(n_features, *_SAMPLE_ROWS)


class LinearJudge(Judge, Protocol):
    """A robust model whose components are a ``Subspace``."""

    @property
    def subspace(self) -> Subspace:
        """The components."""

    def with_subspace(self: LinearModel, subspace: Subspace) -> LinearModel:
        """Return the same model around other components."""

    def verdicts(self, block: Array) -> Array:
        """Return the share of each row that counts, from 0 to 1."""


LinearModel = TypeVar("LinearModel", bound=LinearJudge)


@dataclass(slots=True)
class RobustFit(Generic[LinearModel]):
    """A model of a table. ``prior`` marks the rows that the screen admitted."""

    model: LinearModel
    moments: Moments
    prior: Array
    memberships: Array
    objectives: Array
    converged: bool


@record("robust_model")
@dataclass(slots=True)
class RobustModel:
    """A subspace, with what it takes to give any row a membership."""

    subspace: Subspace
    region: InlierRegion | None
    membership_function: MembershipFunction

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        soft = self.membership_function.memberships(
            self.subspace.squared_residuals(block)
        )
        return soft if self.region is None else soft * self.region.admits(block)

    def verdicts(self, block: Array) -> Array:
        """Return the share of each row that counts, which is its membership."""
        return self.memberships(block)

    def in_units(self, scale: Array) -> RobustModel:
        """Return the model of rows that have not yet been divided by ``scale``."""
        region = self.region and self.region.in_units(scale)
        return replace(self, subspace=self.subspace.in_units(scale), region=region)

    def with_subspace(self, subspace: Subspace) -> RobustModel:
        """Return the same model around other components."""
        return replace(self, subspace=subspace)


@record("robust_recipe")
@dataclass(slots=True)
class RobustRecipe:
    """The settings of RF-PCA2."""

    n_components: float | None
    rule: FuzzyRule
    support: float
    screened: bool
    standardize: bool = False

    def _count(self, n_features: int) -> float | None:
        """Return the components to fit, with None spelt out where all can be held."""
        narrow = self.n_components is None and n_features <= WIDE
        return n_features if narrow else self.n_components

    def fit(
        self,
        rows: Rows,
        weights: Array,
        discounts: Array,
        report: Report | None = None,
    ) -> RobustFit[RobustModel]:
        """Fit a whole table."""
        if self.standardize:
            _, scale = robust_scaling(rows, weights * discounts)
            scaled = ConvertedRows(rows, lambda block: block / scale)
            fit = replace(self, standardize=False).fit(
                scaled, weights, discounts, report
            )
            moments = fit.moments.rescaled(1 / scale)
            return replace(fit, model=fit.model.in_units(scale), moments=moments)
        region = None
        if self.screened:
            size = sample_size(rows.n_columns)
            sample, counts = representative_sample(rows, weights * discounts, size)
            region = screen(sample, counts, self.n_components, self.support)
        return self.descend(region, rows, weights, discounts, report)

    def descend(
        self,
        region: InlierRegion | None,
        rows: Rows,
        weights: Array,
        discounts: Array,
        report: Report | None = None,
    ) -> RobustFit[RobustModel]:
        """Run the fuzzy descent on the rows that lie in ``region``."""
        rule, count = self.rule, self._count(rows.n_columns)
        counted = weights * discounts
        prior, axes = np.ones(len(weights), dtype=bool), None
        if region is not None:
            prior, axes = rows.collect(region.admits), region.subspace.axes

        def fit(memberships: Array) -> tuple[tuple[Moments, Subspace], Array]:
            nonlocal axes, count
            trust, centre = discounts * prior * memberships, None
            if rule.power != 1:
                centre = weighted_mean(rows, weights * trust)
                trust = trust * memberships ** (rule.power - 1)
            moments, subspace = weighted_pca(rows, weights, trust, count, centre, axes)
            # A share of variance is settled once, or the objective would change.
            axes, count = subspace.axes, len(subspace.axes)
            return (moments, subspace), rows.collect(subspace.errors)

        def automatic_scale(model: tuple[Moments, Subspace], errors: Array) -> float:
            if region is not None:
                typical, limit = region.typical_error, region.error_limit
            else:
                # A screen that found no spread in the majority leaves nothing to trim.
                share, present = 1.0 if self.screened else self.support, counted > 0
                deviations = allowance(counted, len(model[1].axes))
                typical, limit = error_limits(
                    errors[present], counted[present], share, deviations
                )
            # With very many features the margin is narrow, and a scale below the
            # typical error would reward a subspace that runs through a few rows.
            return max(
                _SCALE_IN_MARGINS * (limit - typical), typical, rounding_error(model[1])
            )

        descent = rule.descend(fit, counted * prior, automatic_scale, report)
        moments, subspace = descent.model
        return RobustFit(
            RobustModel(subspace, region, descent.membership_function),
            moments,
            prior,
            prior * descent.memberships,
            descent.objectives,
            descent.converged,
        )

    def no_moments(self, n_features: int) -> Moments:
        """Return the moments of no rows, in the form that a stream pools."""
        count = self.n_components
        rank = automatic_rank(
            n_features, count if isinstance(count, int) else MOST_ITERATED
        )
        return Moments.empty(n_features, max_rank=rank, standardize=self.standardize)

    def pooled(
        self,
        judge: RobustModel,
        moments: Moments,
        block: Array,
        weights: Array,
        discounts: Array,
    ) -> tuple[Moments, Array]:
        """Add rows as far as ``judge`` trusts them; also return its verdicts."""
        memberships = LocalRows(block).collect(judge.memberships)
        trust = discounts * memberships**self.rule.power
        return moments.including(LocalRows(block), weights, trust), memberships

    def revised(
        self, judge: RobustModel, moments: Moments, rows: Array, then: Array, now: Array
    ) -> Moments | None:
        """Change the weight of some pooled rows, or return None if that is unsafe.

        Sampled rows stand for others only roughly, so they cannot cancel wild ones.
        """
        if judge.region is None or self.rule.power != 1:
            return None
        if not np.maximum(then - now, 0).sum() < _MOST_REVISED * then.sum():
            return None
        if not judge.region.is_near(rows[now < then / 2], _NEAR).all():
            return None
        return moments.reweighted(rows, now - then)

    def over(self, judge: RobustModel | None, moments: Moments) -> RobustModel:
        """Return a model that judges as ``judge``, with the subspace of ``moments``."""
        count = self._count(len(moments.mean))
        if judge is None:
            return RobustModel(
                Subspace.of(moments, count), None, MembershipFunction(np.inf)
            )
        scale = judge.subspace.scale
        if scale is None:
            return judge.with_subspace(Subspace.of(moments, count))
        return judge.with_subspace(
            Subspace.of(moments.rescaled(scale), count).in_units(scale)
        )
