"""The way from raw rows to T² and Q: regression on the past, scales, and the model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._gaps.moments import followed_with_gaps
from .._linear.scatter import is_varying
from .._linear.subspace import Subspace
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.loops import is_bounded
from .._numerics.records import record, unsaved
from .._numerics.rows import WITH_GAPS, LocalRows
from .._numerics.weights import decay_per_row
from .contracts import Monitored
from .dynamics import LagRegression

# Rows with a lower membership are outliers, and say nothing about normal operation.
TRUSTED = 1e-3
# A scale stays above this share of its first value, or of a constant column's value.
LEAST_SCALE = 1e-6
# Scaled values are clipped here, so that the statistics stay finite.
_WILDEST = 1e100
# A kernel cannot tell far rows apart, so its Q grows again beyond this many times the
# largest squared radius that it has learnt.
_REACH = 4.0
# No kernel value is left at this many times that radius.
_FAR = 100.0


def reach_of(prepared: Array) -> float:
    """Return the squared radius within which a kernel's own Q is believed."""
    return _REACH * float(squared_norms(prepared).max(initial=0))


@record("chain")
@dataclass(slots=True)
class Chain:
    """Works on ``stacked`` rows, which are the raw ones if there is no ``regression``.

    ``first_scale`` is None if the scales stay as they are. With ``trims``, an axis that
    has had no variance counts towards Q. Columns that were ``unseen`` in the history
    are ignored.
    """

    model: Monitored
    center: Array
    scale: Array
    first_scale: Array | None = None
    regression: LagRegression | None = None
    reach: float = np.inf
    trims: bool = True
    unseen: Array | None = None
    _subspace: Subspace | None = unsaved()

    @property
    def half_life(self) -> float:
        """The model's half-life; infinite if it forgets nothing."""
        return float(self.model._settings["half_life"] or np.inf)

    def subspace(self) -> Subspace | None:
        """Return the linear model, or None for a kernel."""
        if self._subspace is None and (subspace := self.model._linear_model()):
            self._subspace = subspace.trimmed() if self.trims else subspace
        return self._subspace

    def prepared(self, rows: Array) -> Array:
        """Return rows as the model sees them, with their gaps."""
        if (regression := self.regression) is not None:
            present = rows[:, -len(self.center) :]
            residuals = regression.residuals(regression.filler.fill(rows))
            rows = np.where(np.isnan(present), np.nan, residuals)
        with np.errstate(over="ignore"):
            scaled = (rows - self.center) / self.scale
        if self.unseen is not None:
            scaled[:, self.unseen] = np.nan
        bounded = scaled.flags.c_contiguous and is_bounded(scaled, _WILDEST)
        return scaled if bounded else np.clip(scaled, -_WILDEST, _WILDEST)

    def drawn(self, rows: Array, seed: int = 0) -> Array:
        """Return prepared rows that vary as complete, clean ones do."""
        prepared, subspace = self.training_rows(rows, seed), self.subspace()
        if subspace is None or subspace.imputer is None:
            return prepared
        return subspace.imputer.draw(prepared, seed)

    def training_rows(self, rows: Array, seed: int = 0) -> Array:
        """Return prepared rows to learn from."""
        if self.regression is None:
            return self.prepared(rows)
        # Residuals from a past that was filled with its mean would be too small.
        return self.prepared(self.regression.filler.draw(rows, seed))

    def measure(self, prepared: Array) -> Array:
        """Return two columns: T² and Q."""
        statistics = (self.subspace() or self.model._model()).distances(prepared)
        if self.reach < np.inf:
            statistics[:, 1] *= np.maximum(
                squared_norms(prepared) / (self.reach or 1), 1
            )
        return statistics

    def statistics(self, rows: Array) -> Array:
        """Return T² and Q of stacked rows."""
        return self.measure(self.prepared(rows))

    def saturation(self) -> float:
        """Return the Q that a kernel gives to every row that is far from all others."""
        far = np.full((1, len(self.center)), _FAR * self.reach**0.5)
        with np.errstate(over="ignore", invalid="ignore"):
            return float(self.model._model().errors(far)[0])

    def imputed(self, rows: Array) -> Array:
        """Return the newest part of stacked rows, with its gaps filled."""
        present, subspace = rows[:, -len(self.center) :], self.subspace()
        if self.regression is not None:
            return self.regression.filler.fill(rows)[:, -len(self.center) :]
        if subspace is None:
            return present.copy()
        filled = self.center + self.scale * subspace.imputed(self.prepared(rows))
        return np.where(np.isnan(present), filled, present)

    def reconstructions(self, rows: Array) -> Array:
        """Return how far mending each sensor would lower T² and Q, for each row.

        A sensor is mended in this row alone, or by one offset at every lag, whichever
        does more. A missing one gets NaN, as do all under a kernel.
        """
        if (subspace := self.subspace()) is None:
            return np.full((len(rows), 2, len(self.center)), np.nan)
        prepared, axes = self.prepared(rows), subspace.axes
        scores, residuals = subspace.split(prepared)
        precisions = reciprocal(subspace.variances)
        pulls = np.stack([scores * precisions @ axes, residuals], axis=1)

        def gains(pulls: Array, along: Array, lengths: Array | float) -> Array:
            off = lengths - (along**2).sum(axis=0)
            sizes = np.stack([precisions @ along**2, off * (off > 1e-9 * lengths)])
            return pulls**2 * reciprocal(sizes)

        best = gains(pulls, axes, 1.0)
        if self.regression is not None:
            units = self.scale * (1 if subspace.scale is None else subspace.scale)
            ways = self.regression.bias_responses() / units
            lasting = gains(pulls @ ways.T, axes @ ways.T, squared_norms(ways))
            best = np.maximum(best, lasting)
        return np.where(np.isnan(prepared)[:, None], np.nan, best)

    def learnt(self, rows: Array) -> Chain:
        """Return the chain after more stacked rows of normal operation."""
        training_rows = self.training_rows(rows, self.model.n_samples_seen_ % 2**32)
        chain = replace(self, model=self.model._copy().partial_fit(training_rows))
        if self.reach < np.inf:
            chain.reach = max(self.reach, reach_of(training_rows))
        if self.regression is not None:
            if self.model._is_robust:
                rows = rows[self.model._trust(training_rows) > TRUSTED]
            if len(rows):
                moments = followed_with_gaps(
                    self.regression.moments,
                    LocalRows(rows, WITH_GAPS),
                    None,
                    decay_per_row(self.half_life),
                )
                chain.regression = replace(self.regression, moments=moments)
        if (first := self.first_scale) is not None:

            def limited(deviations: Array) -> Array:
                varying = is_varying(deviations**2, self.center / self.scale)
                least = LEAST_SCALE * first / self.scale
                return np.where(varying, np.maximum(deviations, least), 1.0)

            if (factors := chain.model._standardised(limited)) is not None:
                chain.scale = self.scale * factors
        return chain
