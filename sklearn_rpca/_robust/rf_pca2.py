"""RF-PCA2 on a whole table: screen, then descend."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._gaps.moments import AnyMoments, em_pass, filler_of, fit_em, with_block
from .._linear.dimension import Count
from .._linear.moments import Moments, Observed, weighted_mean
from .._linear.scatter import automatic_rank, is_varying
from .._linear.subspace import Subspace
from .._linear.weighted_pca import MOST_ITERATED, weighted_pca
from .._numerics.arrays import DENSE_ENTRIES, WIDE, Array
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, ConvertedRows, LocalRows, Report, Rows, has_gaps
from .._numerics.weights import Discounts, Weights
from .._statistics.evidence import Evidence, has_spread
from .._statistics.kinds import ColumnKinds, may_be_tied
from .._statistics.limits import rounding_error, tail_limit
from .._statistics.quantiles import quantile
from .._statistics.sampling import representative_sample
from .._statistics.scales import robust_scaling
from .descent import FuzzyRule, MembershipFunction, RobustFit
from .model import InlierRegion, RobustModel
from .sample import sample_size
from .screen import DEVIATIONS_OFF, screen, screen_with_gaps, widening

# The automatic error scale, in margins between the median error and its limit.
_SCALE_IN_MARGINS = 4
# Pooled moments may lose this share of their weight, from rows within this many limits.
_MOST_REVISED = 0.25
_NEAR = 4.0
# Mended rows lie close together, and their cells have been checked already. So limits
# on their squared distances are this many times as wide as those on raw rows.
_MENDED_SLACK = 10.0


@record
class RowwiseMethod:
    """The settings of RF-PCA2. A model of cells may have ``mended`` the rows."""

    n_components: Count
    rule: FuzzyRule
    support: float
    screened: bool
    standardize: bool = False
    imputes: bool = False
    by_ranks: bool = False
    mended: bool = False

    @property
    def slack(self) -> float:
        """The factor on the screen's limits."""
        return _MENDED_SLACK if self.mended else 1.0

    def _count(self, n_features: int) -> Count:
        """Return the components to fit, with None spelt out where all can be held."""
        narrow = self.n_components is None and n_features <= WIDE
        return n_features if narrow else self.n_components

    def _region(self, rows: Rows, weights: Array, gappy: bool) -> InlierRegion | None:
        """Screen a sample of the rows."""
        size = sample_size(rows.n_columns)
        sample, counts = representative_sample(rows, weights, size)
        if not gappy:
            return screen(sample, counts, self.n_components, self.support)
        return screen_with_gaps(
            sample, counts, self.n_components, self.support, self.form(rows)
        )

    def _evidence(self, rows: Rows, weights: Array) -> Evidence | None:
        """Return what the screen may see, or None if that is every column as it is."""
        size = sample_size(rows.n_columns)
        sample, counts = representative_sample(rows, weights, size)
        if not (self.by_ranks or may_be_tied(sample, counts)):
            return None
        kinds = ColumnKinds.of(sample, counts)
        if len(sample) < np.count_nonzero(weights):
            observed = Observed.of(rows, weights)
            kinds = kinds.with_rare_values(
                is_varying(observed.variances, observed.means)
            )
        if not (self.by_ranks or self.mended) and has_spread(kinds, sample, counts):
            kinds = kinds.without_sparse()
        if not (self.by_ranks or kinds.tied.any()):
            return None
        evidence = Evidence.of(
            kinds,
            sample,
            counts,
            self.support,
            one_unit=not (self.standardize or self.by_ranks),
            by_ranks=self.by_ranks,
        )
        evidence.limits *= self.slack
        return evidence

    def fit(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        report: Report | None = None,
        unmended: Rows | None = None,
    ) -> RobustFit[RobustModel]:
        """Fit a whole table. Its ``unmended`` form, if any, gives kinds and scales."""
        unmended = unmended or rows
        counted = weights * discounts
        evidence = self._evidence(unmended, counted) if self.screened else None
        if evidence is None:
            return self._in_own_units(rows, weights, discounts, report, unmended)

        # The columns that can be evidence give the memberships.
        admitted = rows.collect(evidence.admits)
        count = self.n_components
        narrow = replace(
            self,
            n_components=min(count, evidence.width)
            if isinstance(count, int)
            else count,
            support=min(self.support * counted.sum() / (counted @ admitted), 1.0),
        )
        seen: Rows = ConvertedRows(rows, evidence.columns, evidence.width)
        unmended_seen = ConvertedRows(unmended, evidence.columns, evidence.width)
        if rows.stored() is not None and np.prod(seen.shape) <= DENSE_ENTRIES // 2:
            # Ranks cost more than a pass of the descent, so they are found once.
            seen = LocalRows(seen.whole(), seen.reading)
        fit = narrow._in_own_units(
            seen, weights, discounts * admitted, report, unmended_seen
        )
        memberships = admitted * fit.memberships

        # All columns give the components.
        scale = None
        if self.standardize:
            scale = robust_scaling(unmended, counted * admitted)[1]
        moments, subspace = self._weighted(rows, weights, discounts, memberships, scale)
        model = replace(
            fit.model, subspace=subspace, evidence=evidence, descent=fit.model.subspace
        )
        return replace(fit, model=model, moments=moments, memberships=memberships)

    def _weighted(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        memberships: Array,
        scale: Array | None,
    ) -> tuple[AnyMoments, Subspace]:
        """Return the moments and the subspace of rows under settled memberships."""
        if scale is not None:
            scaled = ConvertedRows(rows, lambda block: block / scale)
            found, subspace = self._weighted(
                scaled, weights, discounts, memberships, None
            )
            return found.rescaled(1 / scale), subspace.in_units(scale)
        count = self._count(rows.n_columns)
        centre, trust = self._centre_and_trust(rows, weights, discounts, memberships)
        if rows.has_gaps():
            filled = fit_em(self.form(rows), rows, weights, trust, False)
            return filled, self._subspace_of(filled, count)
        moments, subspace = weighted_pca(rows, weights, trust, count, centre)
        imputer = filler_of(moments, wary=True) if self.imputes else None
        return moments, replace(subspace, imputer=imputer)

    def _centre_and_trust(
        self, rows: Rows, weights: Weights, discounts: Discounts, memberships: Array
    ) -> tuple[Array | None, Discounts]:
        """Return the centre, or None for the mean, and the scatter's discounts."""
        trust = discounts * memberships
        if self.rule.power == 1:
            return None, trust
        centre = weighted_mean(rows, weights * trust)
        return centre, trust * memberships ** (self.rule.power - 1)

    def _in_own_units(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        report: Report | None,
        unmended: Rows,
    ) -> RobustFit[RobustModel]:
        """Screen and descend, behind robust scales if the columns are standardised."""
        if not self.standardize:
            return self._screen_and_descend(rows, weights, discounts, report)
        _, scale = robust_scaling(unmended, weights * discounts)
        scaled = ConvertedRows(rows, lambda block: block / scale)
        plain = replace(self, standardize=False)
        found = plain._screen_and_descend(scaled, weights, discounts, report)
        moments = found.moments.rescaled(1 / scale)
        return replace(found, model=found.model.in_units(scale), moments=moments)

    def _screen_and_descend(
        self, rows: Rows, weights: Weights, discounts: Discounts, report: Report | None
    ) -> RobustFit[RobustModel]:
        """Run RF-PCA2 (Heo, Kim and Woo 2010) on the rows that the screen admits.

        The descent alternates a weighted PCA with the memberships exp(-error / scale).
        """
        gappy = rows.has_gaps()
        rule = self.rule
        count = self._count(rows.n_columns)
        counted = weights * discounts
        region = self._region(rows, counted, gappy) if self.screened else None
        prior = np.ones(len(weights), dtype=bool)
        axes = None
        if region is not None:
            region.error_limit *= self.slack
            region.distance_limit *= self.slack
            prior = rows.collect(region.admits)
            axes = region.subspace.axes

        gathered: AnyMoments | None = None

        def fit(memberships: Array) -> tuple[Subspace, Array]:
            nonlocal axes, count, gathered
            centre, trust = self._centre_and_trust(
                rows, weights, discounts * prior, memberships
            )
            if not gappy:
                gathered, subspace = weighted_pca(
                    rows, weights, trust, count, centre, axes
                )
            else:
                if gathered is None:
                    gathered = fit_em(self.form(rows), rows, weights, trust, False)
                else:
                    gathered = em_pass(gathered, rows, weights, trust)
                subspace = self._subspace_of(gathered, count)
            # A share of variance is settled once, or the objective would change.
            axes = subspace.axes
            count = len(subspace.axes)
            return subspace, rows.collect(subspace.errors)

        def automatic_scale(model: Subspace, errors: Array) -> float:
            if region is not None:
                typical = region.typical_error
                limit = region.error_limit
                if gappy:
                    # The screen filled the gaps in its own way, which may fit exactly.
                    limit = max(limit, quantile(errors, counted * prior, 0.9))
            else:
                # A screen that found no spread in the majority leaves nothing to trim.
                share = 1.0 if self.screened else self.support
                present = counted > 0
                deviations = DEVIATIONS_OFF * widening(counted, len(model.axes))
                typical, limit = tail_limit(
                    errors[present], counted[present], share, deviations
                )
            # With very many features the margin is narrow, and a scale below the
            # typical error would reward a subspace that runs through a few rows.
            return max(
                _SCALE_IN_MARGINS * (limit - typical), typical, rounding_error(model)
            )

        descent = rule.descend(fit, counted * prior, automatic_scale, report)
        subspace = descent.model
        assert gathered is not None
        if self.imputes and not gappy:
            subspace = replace(subspace, imputer=filler_of(gathered, wary=True))
            if region is not None:
                region.subspace = replace(region.subspace, imputer=subspace.imputer)
        return RobustFit(
            RobustModel(subspace, region, descent.membership_function),
            gathered,
            prior * descent.memberships,
            descent.objectives,
            descent.converged,
        )

    def form(self, rows: Rows) -> Moments:
        """Return empty moments for EM, which hold a short, wide table as its rows."""
        n_rows, size = rows.shape
        if 2 * n_rows < size <= WIDE:
            return Moments.factored(size, size - 1)
        return self.no_moments(size)

    def _subspace_of(
        self, gathered: AnyMoments, count: Count, scale: Array | None = None
    ) -> Subspace:
        moments = gathered.expected()
        if scale is None:
            subspace = Subspace.of(moments, count)
        else:
            subspace = Subspace.of(moments.rescaled(scale), count).in_units(scale)
        imputer = filler_of(gathered, wary=True) if self.imputes else None
        return replace(subspace, imputer=imputer)

    def no_moments(self, n_features: int) -> Moments:
        """Return the moments of no rows, in the form that a stream pools."""
        count = self.n_components
        rank = automatic_rank(
            n_features, count if isinstance(count, int) else MOST_ITERATED
        )
        return Moments.empty(n_features, max_rank=rank, standardize=self.standardize)

    def pooled(
        self,
        screening: RobustModel,
        moments: AnyMoments,
        block: Array,
        weights: Weights,
        discounts: Discounts,
    ) -> tuple[AnyMoments, Array]:
        """Add rows as far as ``screening`` trusts them; also return its verdicts."""
        memberships = LocalRows(block, WITH_GAPS).collect(screening.memberships)
        trust = discounts * memberships**self.rule.power
        return with_block(moments, block, weights, trust), memberships

    def revised(
        self,
        screening: RobustModel,
        moments: AnyMoments,
        rows: Array,
        then: Array,
        now: Array,
    ) -> Moments | None:
        """Change the weight of some pooled rows, or return None if that is unsafe.

        Sampled rows stand for others only roughly, so they cannot cancel wild ones.
        """
        if screening.region is None or self.rule.power != 1 or has_gaps(rows):
            return None
        if not isinstance(moments, Moments):
            return None
        if not np.maximum(then - now, 0).sum() < _MOST_REVISED * then.sum():
            return None
        dropped = rows[now < then / 2]
        if screening.evidence and screening.evidence.kinds.is_absurd(dropped).any():
            return None
        if not screening.region.is_near(
            screening.screened_columns(dropped), _NEAR
        ).all():
            return None
        return moments.reweighted(rows, now - then)

    def growth_to_refuse(self, screening: RobustModel, refused: float) -> float:
        """Return by what factor a table must grow, to refuse a far group as well."""
        if (
            screening.region is None
            or not screening.region.left_in
            or self.support == 1
        ):
            return np.inf
        # Some of the refused rows may belong to that group.
        return (screening.region.left_in + refused / 2) / (1 - self.support)

    def model_from(
        self, screening: RobustModel | None, moments: AnyMoments
    ) -> RobustModel:
        """Return the ``screening`` model with the subspace of ``moments``."""
        count = self._count(len(moments.expected().mean))
        if screening is None:
            return RobustModel(
                self._subspace_of(moments, count), None, MembershipFunction(np.inf)
            )
        scale = screening.subspace.scale if self.standardize else None
        return screening.with_subspace(self._subspace_of(moments, count, scale))
