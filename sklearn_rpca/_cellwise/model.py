"""Cells first, then rows: RF-PCA2 on the table with its bad cells mended."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._gaps.moments import AnyMoments, filler_of, fit_em
from .._linear.likelihood import log_likelihood
from .._linear.moments import Moments, Summary, joined
from .._linear.subspace import Subspace
from .._numerics.arrays import Array, ones, reciprocal
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows, Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Discounts, Weights, effective_count
from .._robust.descent import MembershipFunction, RobustFit
from .._robust.model import RobustModel
from .._robust.rf_pca2 import RowwiseMethod
from .._robust.sample import sample_size
from .._statistics.sampling import representative_sample
from .cells import CellModel, Findings, trust
from .columns import long_tails
from .factor_fit import fit_cells

# The bad cells of a column may be a group beyond this share, and this many times that
# of the median column.
_CROWDED = 0.15
_STANDS_OUT = 2


@record
class CellwiseModel:
    """The components, a model of ``cells``, and a model of the mended ``rows``."""

    components: Subspace
    cells: CellModel
    rows: RobustModel

    @property
    def subspace(self) -> Subspace:
        """The components, which mend a row before they project it."""
        return replace(self.components, imputer=self.cells)

    @property
    def membership_function(self) -> MembershipFunction:
        """What turns a mended row's error into its membership."""
        return self.rows.membership_function

    def with_subspace(self, subspace: Subspace) -> CellwiseModel:
        """Return the same model around other components."""
        return replace(self, components=replace(subspace, imputer=None))

    def moved(self, change: UnitChange) -> CellwiseModel:
        """Return the model that gives the same verdicts on rows in other units."""
        return CellwiseModel(
            self.components.moved(change),
            self.cells.moved(change),
            self.rows.moved(change),
        )

    def row_weights(self, found: Findings) -> Array:
        """Return each row's membership, and beside it the share that counts."""
        memberships = self.rows.memberships(found.repaired) * found.is_sound()
        return np.column_stack(
            [memberships, memberships * (1 - found.lost.mean(axis=1))]
        )

    def _row_weights(self, block: Array) -> Array:
        if not len(block):
            return np.empty((0, 2))
        return LocalRows(block, WITH_GAPS).collect(
            lambda part: self.row_weights(self.cells.examine(part)),
            width=self.cells.width,
        )

    def memberships(self, block: Array) -> Array:
        """Return how far each row is trusted, once its bad cells are mended."""
        return self._row_weights(block)[:, 0]

    def groups(self, block: Array) -> Array:
        """Return the number of the refused group that each mended row is in, or -1."""
        return self.rows.groups(self.cells.fill(block))

    def bad_cells(self, block: Array, numbers: Array) -> list[Array]:
        """Return each bad cell's row number, column, value, prediction and residual."""
        found = self.cells.examine(block)
        rows, columns = np.nonzero(found.bad)
        values = [part[found.bad] for part in (block, found.repaired, found.residuals)]
        return [np.column_stack([numbers[rows], columns, *values])]

    def verdicts(self, block: Array) -> Array:
        """Return the share of each row that counts, from 0 to 1."""
        return self._row_weights(block)[:, 1]

    def cell_residuals(self, block: Array) -> Array:
        """Return each cell's standardised residual, with NaN at a gap."""
        found = self.cells.examine(block)
        return np.where(found.seen, found.residuals, np.nan)

    def cell_memberships(self, block: Array) -> Array:
        """Return each cell's membership, with NaN at a gap."""
        return trust(self.cell_residuals(block), self.cells.cutoff)

    def log_likelihood(self, block: Array) -> Array:
        """Return each row's log-density, as if its bad cells lay at the cutoff."""
        found = self.cells.examine(block)
        densities = log_likelihood(
            self.subspace, np.where(found.seen, found.repaired, np.nan)
        )
        return densities - found.bad.sum(axis=1) * self.cells.cutoff**2 / 2


def _summary(
    screening: CellwiseModel,
    form: Moments,
    block: Array,
    weights: Weights,
    discounts: Discounts,
    found: Findings | None = None,
) -> Summary:
    found = found or screening.cells.examine(block)
    row_weights = screening.row_weights(found)
    discounts = discounts * row_weights[:, 0] * (row_weights[:, 1] > 0)
    moments = form.of_block(found.repaired, weights, discounts)
    extra = screening.cells.lost_scatter(found, weights * discounts)
    return replace(moments, scatter=moments.scatter.widened(extra)), [row_weights]


def _pooled(
    screening: CellwiseModel,
    moments: Moments,
    rows: Rows,
    weights: Weights,
    discounts: Discounts,
) -> tuple[Moments, Array]:
    """Add mended rows in one pass; also return their memberships and shares."""
    summarise = partial(_summary, screening, moments.emptied())
    added, parts = rows.reduce(
        summarise, joined, weights, discounts, width=screening.cells.width
    )
    return moments.merged(added), np.concatenate(parts)


@record
class CellwiseMethod:
    """The settings of RF-PCA2 for the ``rows``, and the ``cutoff`` for the cells."""

    rows: RowwiseMethod
    cutoff: float

    def fit(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        report: Report | None = None,
    ) -> RobustFit[CellwiseModel]:
        """Fit both models to a sample, and then pool all rows."""
        sample, counts = representative_sample(
            rows, weights * discounts, sample_size(rows.n_columns)
        )
        useful = ~np.isnan(sample).all(axis=1)
        if not useful.any():
            raise ValueError("Every cell of X is missing, so there is nothing to fit.")
        sample = sample[useful]
        counts = counts[useful]
        cells = fit_cells(sample, counts, self.rows.n_components, self.cutoff)
        found = cells.examine(sample)
        shares = counts @ found.bad * reciprocal(counts @ found.seen)
        chance = effective_count(counts) ** -0.5
        cells.crowded = shares > max(
            _CROWDED + chance / 2, _STANDS_OUT * np.median(shares) + 2 * chance
        )
        cells.tails = long_tails(sample, found.bad, counts)
        sound = found.is_sound()
        # Mended without noise, the gappiest rows would set limits that none could meet.
        fit = replace(self.rows, mended=True).fit(
            LocalRows(cells.drawn(sample, found)),
            counts * sound if sound.any() else counts,
            ones(len(counts)),
            report,
            # A mended cell beside a column's mode would pass for its resolution.
            LocalRows(
                np.where(found.bad, np.nan, sample),
                WITH_GAPS._replace(single=rows.reading.single),
            ),
        )
        if not found.seen.all():
            # Moments of rows that a few factors have filled would predict no better.
            good = LocalRows(cells.for_filler(sample, found), WITH_GAPS)
            form = self.rows.form(good)
            estimate = fit_em(form, good, counts, fit.memberships, False)
            cells.filler = filler_of(estimate, wary=True)
        screening = CellwiseModel(fit.model.subspace, cells, fit.model)
        nothing = self.no_moments(rows.n_columns)
        if len(sample) == rows.shape[0]:
            # Every row has been examined already.
            added, [row_weights] = _summary(
                screening, nothing, sample, weights, discounts, found
            )
            moments = nothing.merged(added)
        else:
            moments, row_weights = _pooled(screening, nothing, rows, weights, discounts)
        return RobustFit(
            self.model_from(screening, moments),
            moments,
            row_weights[:, 0].copy(),
            fit.objectives,
            fit.converged,
        )

    def no_moments(self, n_features: int) -> Moments:
        """Return the moments of no rows, in the form that a stream pools."""
        return self.rows.no_moments(n_features)

    def pooled(
        self,
        screening: CellwiseModel,
        moments: AnyMoments,
        block: Array,
        weights: Weights,
        discounts: Discounts,
    ) -> tuple[AnyMoments, Array]:
        """Add rows as ``screening`` mends and trusts them; also return its verdicts."""
        moments, row_weights = _pooled(
            screening,
            moments.expected(),
            LocalRows(block, WITH_GAPS),
            weights,
            discounts,
        )
        return moments, row_weights[:, 1]

    def revised(
        self,
        screening: CellwiseModel,
        moments: AnyMoments,
        rows: Array,
        then: Array,
        now: Array,
    ) -> None:
        """Decline: rows were pooled as an earlier model, now gone, had mended them."""

    def growth_to_refuse(self, screening: CellwiseModel, refused: float) -> float:
        """Return by what factor a table must grow, to refuse a far group as well."""
        return self.rows.growth_to_refuse(screening.rows, refused)

    def model_from(
        self, screening: CellwiseModel | None, moments: AnyMoments
    ) -> CellwiseModel:
        """Return the ``screening`` model with the subspace of ``moments``."""
        rows = self.rows.model_from(
            None if screening is None else screening.rows, moments
        )
        if screening is not None:
            cells = screening.cells
            if cells.filler is None or not np.any(cells.filler.moments.filled):
                cells = replace(cells, filler=filler_of(moments, wary=True))
            return replace(screening, cells=cells).with_subspace(rows.subspace)
        cells = CellModel.trusting(len(rows.subspace.mean), self.cutoff)
        return CellwiseModel(rows.subspace, cells, rows)
