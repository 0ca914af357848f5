"""The model of one class in SIMCA, and a row's distance from it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from .._base.inner import Inner, check_template, half_life_of, local_kernel, setting
from .._base.training import started
from .._monitoring.calibration import LEAST_HELD_OUT, fitted_history, held_out
from .._monitoring.process_model import ProcessModel, Rules
from .._numerics.arrays import Array, affordable_rows, ones
from .._numerics.records import record, unsaved
from .._numerics.rows import WITH_GAPS, LocalRows
from .._numerics.units import UnitChange, with_ties
from .._numerics.weights import decay_per_row
from .._statistics.evidence import Evidence, beside_distances
from .._statistics.limits import scaled_chi_square
from .._statistics.sampling import folds_by_value, row_keys

# A young class is fitted again after this share more rows, up to the least and most.
_GROWTH = 0.25
_FIRST_ROWS = 100, 500
# A class keeps the statistics of at most this many held-out rows.
_MOST_KEPT = 1000
# The share of a class that passes the check of its flags and sparse columns in any
# case.
_SUPPORT = 0.95
# The margin of a row that fails that check lies this many limits out, at the least.
_FAILED = 2.0


@record
class ClassModel:
    """A ``process`` from rows to T² and Q, and both statistics of ``held_out`` rows.

    The process model sees the measured columns. Of each other one, ``counts`` holds how
    many rows had the usual value and how many another. ``first_rows`` holds every row
    so far, until they are enough to settle the scales and the limit; then it is None.
    """

    rules: Rules
    process: ProcessModel
    held_out: Array
    counts: Array
    first_rows: Array | None
    n_calibrated: int = 0
    # What changes of units may have done to the first rows.
    rounding: float = 0.0
    _law: tuple[Array, float, float] | None = unsaved()

    @classmethod
    def empty(
        cls, template: Inner, size: int, alpha: float, scale: bool, single: Array | bool
    ) -> ClassModel:
        """Return the model of a class without rows."""
        model = started(check_template(template), size, **local_kernel(template))
        rules = Rules(setting(model, "n_components"), alpha, scale, single=single)
        no_rows = np.empty((0, size))
        process = ProcessModel(model, np.zeros(size), np.ones(size))
        return cls(rules, process, np.empty((0, 2)), np.zeros((2, size)), no_rows)

    def fitted(self, rows: Array) -> ClassModel:
        """Return the model of these rows alone."""
        young = len(rows) < affordable_rows(rows.shape[1], *_FIRST_ROWS)
        first_rows = rows if young else None
        evidence = beside_distances(rows, ones(len(rows)), _SUPPORT)
        if evidence is not None and not evidence.kinds.measured.any():
            # Flags alone must serve as they are, or the class would accept every row.
            evidence = None
        seen = rows if evidence is None else evidence.levelled(rows)
        if half_life_of(self.process.model) == np.inf:
            # Held-out blocks become folds that no order of the rows moves.
            seen = seen[np.lexsort((row_keys(seen), folds_by_value(seen)))]
        history = fitted_history(
            self.process.model, self.rules, LocalRows(seen, WITH_GAPS)
        )
        statistics = np.empty((0, 2))
        if len(history.rows) >= LEAST_HELD_OUT:
            found = held_out(history, self.rules)
            statistics = found.statistics[found.kept]
        model = ClassModel(
            self.rules,
            replace(history.process, evidence=evidence),
            statistics[:: 1 + len(statistics) // _MOST_KEPT],
            0 * self.counts,
            first_rows,
            len(rows),
        )
        return model._counted(rows)

    def _counted(self, rows: Array) -> ClassModel:
        if (evidence := self.process.evidence) is None:
            return self
        departs = evidence.kinds.departs(rows)
        fade = decay_per_row(half_life_of(self.process.model)) ** len(rows)
        counts = np.stack([~departs & ~np.isnan(rows), departs]).sum(axis=1)
        return replace(self, counts=fade * self.counts + counts)

    def updated(self, rows: Array) -> ClassModel:
        """Return the model after more rows of the class."""
        rows = rows[~np.isnan(rows).all(axis=1)]
        if not len(rows):
            return self
        model = self
        if self.first_rows is not None:
            # A young class's scales and limit were guesses.
            first_rows = np.concatenate([self.first_rows, rows])
            enough = affordable_rows(rows.shape[1], *_FIRST_ROWS)
            if len(first_rows) >= min((1 + _GROWTH) * self.n_calibrated, enough):
                return self.fitted(with_ties(first_rows, self.rounding))
            model = replace(self, first_rows=first_rows)
        process = self.process.updated(rows, self.rules)
        if process.evidence is not None and not process.is_robust:
            process.evidence = process.evidence.admitting(rows)
        model = replace(model, process=process)
        return model._counted(rows)

    def moved(self, change: UnitChange) -> ClassModel:
        """Return the model of the same rows in other units."""
        return replace(
            self,
            process=self.process.moved(change),
            first_rows=change(self.first_rows),
            rounding=max(self.rounding, change.rounding),
        )

    def _fitted_law(self) -> tuple[Array, float, float]:
        """Return the weights of T² and Q, the limit of their sum, and that in theory.

        Each is counted in the unit of a chi-square that is fitted to held-out rows
        (Pomerantsev and Rodionova 2014).
        """
        if self._law is None:
            alpha = self.rules.alpha
            rounding = 1e-10 * self.process.model.explained_variance_.sum() or 1e-100
            # In a small class, a higher quantile would rest on its oddest row.
            top = 1 - 2 / (len(self.held_out) + 1)
            degrees, units = np.transpose(
                [
                    scaled_chi_square(values, 0.25, min(0.75, top))
                    for values in self.held_out.T
                ]
            )
            weights = 1 / np.maximum(units, rounding)
            freedom, unit = scaled_chi_square(
                self.held_out @ weights, 0.5, min(0.9, top)
            )
            limit = max(unit * chdtri(freedom, alpha), 1)
            theory = chdtri(max(degrees @ (units > rounding), 1), alpha)
            self._law = weights, limit, theory
        return self._law

    def _surprise(self, block: Array, evidence: Evidence) -> Array:
        """Return the deviance of each row's flags and sparse cells, by their counts."""
        tied = ~evidence.measured
        departs = evidence.kinds.departs(block)[:, tied]
        stays = ~departs & ~np.isnan(block[:, tied])
        counts = self.counts[:, tied] + 0.5
        deviances = -2 * np.log(counts / counts.sum(axis=0))
        return stays @ deviances[0] + departs @ deviances[1]

    def distances(self, block: Array) -> Array:
        """Return two columns: each row's distance in limits, and its margin.

        A long tail widens the limit, so margins rank the classes by the limit in theory
        instead. Flags and sparse columns count in that rank, but reject a row only if
        it fails their own check.
        """
        weights, limit, theory = self._fitted_law()
        sums = ranks = self.process.statistics(block) @ weights
        if (evidence := self.process.evidence) is not None:
            sums = np.where(
                evidence.admits(block), sums, np.maximum(sums, _FAILED * limit)
            )
            ranks = sums + self._surprise(block, evidence)
        margins = np.where(sums <= limit, theory / (theory + ranks), -ranks / theory)
        return np.column_stack([sums / limit, margins])
