"""The way from raw rows to T² and Q: regression on the past, scales, and the model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._base.transformer import StreamTransformer
from .._linear.scatter import is_varying
from .._numerics.arrays import Array, squared_norms
from .._numerics.loops import is_bounded
from .._numerics.records import record, unsaved
from .._numerics.weights import decay_per_row
from .adapters import TRUSTED, Adapter, adapter_for
from .rare_tags import RareTags
from .regression import Regression

# A scale stays above this share of its first value, or of a constant column's value.
LEAST_SCALE = 1e-6
# Scaled values are clipped here, so that the statistics stay finite.
_WILDEST = 1e100


@record("chain")
@dataclass(slots=True)
class Chain:
    """Works on ``stacked`` rows, which are the raw ones if there is no ``regression``.

    ``first_scale`` is None if the scales stay as they are. With ``trims``, an axis that
    has had no variance counts towards Q. Columns that were ``unseen`` in the history
    are ignored. ``floors`` holds a variance for each raw column, which T² adds to the
    model's.
    """

    model: StreamTransformer
    center: Array
    scale: Array
    first_scale: Array | None = None
    regression: Regression | None = None
    reach: float = np.inf
    trims: bool = True
    unseen: Array | None = None
    rare: RareTags | None = None
    floors: Array | None = None
    _adapter: Adapter | None = unsaved()

    @property
    def adapter(self) -> Adapter:
        """What answers for the model."""
        if self._adapter is None:
            floors = None if self.floors is None else self.floors / self.scale**2
            self._adapter = adapter_for(self.model, self.trims, floors)
        return self._adapter

    def expanded(self, rows: Array) -> Array:
        """Return stacked rows as the regression sees them."""
        rows = rows if self.rare is None else self.rare.stilled(rows)
        return rows if self.regression is None else self.regression.expanded(rows)

    def prepared(self, rows: Array) -> Array:
        """Return stacked rows as the model sees them, with their gaps."""
        return self._scaled(self.expanded(rows))

    def _scaled(self, rows: Array) -> Array:
        if (regression := self.regression) is not None:
            gaps = np.isnan(rows[:, -len(self.center) :])
            rows = regression.residuals(regression.filler.fill(rows))
            if gaps.any():
                rows[gaps & ~regression.given] = np.nan
        with np.errstate(over="ignore"):
            scaled = (rows - self.center) / self.scale
        if self.unseen is not None:
            scaled[:, self.unseen] = np.nan
        bounded = scaled.flags.c_contiguous and is_bounded(scaled, _WILDEST)
        return scaled if bounded else np.clip(scaled, -_WILDEST, _WILDEST)

    def drawn(self, rows: Array, seed: int = 0) -> Array:
        """Return prepared rows that vary as complete, clean ones do."""
        return self.adapter.drawn(self.training_rows(rows, seed), seed)

    def training_rows(self, rows: Array, seed: int = 0) -> Array:
        """Return prepared rows to learn from."""
        if self.regression is None:
            return self.prepared(rows)
        # Residuals from a past that was filled with its mean would be too small.
        return self._scaled(self.regression.filler.draw(self.expanded(rows), seed))

    def measure(self, prepared: Array) -> Array:
        """Return two columns: T² and Q."""
        statistics = self.adapter.distances(prepared)
        if self.reach < np.inf:
            statistics[:, 1] *= np.maximum(
                squared_norms(prepared) / (self.reach or 1), 1
            )
        return statistics

    def statistics(self, rows: Array) -> Array:
        """Return T² and Q of stacked rows."""
        return self.measure(self.prepared(rows))

    def imputed(self, rows: Array) -> Array:
        """Return the newest part of stacked rows, with its gaps filled."""
        present = rows[:, -len(self.center) :]
        if self.regression is not None:
            filled = self.regression.filler.fill(self.expanded(rows))
            filled = filled[:, -len(self.center) :]
        else:
            scaled = self.adapter.imputed(self.prepared(rows))
            filled = self.center + self.scale * scaled
        return np.where(np.isnan(present), filled, present)

    def reconstructions(self, rows: Array) -> Array:
        """Return how far mending each sensor would lower T² and Q, for each row.

        A sensor is mended in this row alone, or by one offset at every lag, whichever
        does more. A missing one or an input gets NaN, as do all under a kernel.
        """
        regression = self.regression
        offsets = (
            None if regression is None else regression.bias_responses() / self.scale
        )
        gains = self.adapter.gains(self.prepared(rows), offsets)
        return (
            gains if regression is None else np.where(regression.given, np.nan, gains)
        )

    def learnt(self, rows: Array) -> Chain:
        """Return the chain after more stacked rows of normal operation."""
        training_rows = self.training_rows(rows, self.model.n_samples_seen_ % 2**32)
        chain = replace(self, model=self.model._copy().partial_fit(training_rows))
        chain.reach = max(self.reach, self.adapter.reach(training_rows))
        if self.regression is not None:
            rows = rows[self.adapter.memberships(training_rows) > TRUSTED]
            if len(rows):
                decay = decay_per_row(self.adapter.half_life)
                chain.regression = self.regression.followed_by(
                    self.expanded(rows), decay
                )
        if (first := self.first_scale) is not None:

            def limited(deviations: Array) -> Array:
                varying = is_varying(deviations**2, self.center / self.scale)
                least = LEAST_SCALE * first / self.scale
                return np.where(varying, np.maximum(deviations, least), 1.0)

            chain = replace(chain, scale=self.scale * chain.adapter.rescale(limited))
        return chain
