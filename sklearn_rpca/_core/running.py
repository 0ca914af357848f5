"""Exact PCA from running moments, decomposed only when a result is read."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .eigen import without_rounding
from .iterative import block_power, starting_block
from .moments import Moments
from .spread import column_scales
from .subspace import Subspace


@dataclass(slots=True)
class RunningPCA:
    """Moments, and the last subspace read from them, which lends the next its signs.

    A ``power_seed`` selects power iteration.
    """

    moments: Moments
    n_components: float | None
    standardize: bool = False
    power_seed: int | None = None
    last: Subspace | None = None
    stale: bool = True

    def holding(self, moments: Moments) -> RunningPCA:
        """Return the same model over newer moments."""
        return replace(self, moments=moments, stale=True)

    def refresh(self) -> bool:
        """Decompose the moments; return whether the solver converged."""
        moments, scale = self.moments, None
        if self.standardize:
            scale = column_scales(moments.spread.diagonal / (moments.weight or 1.0))
            moments = replace(moments, spread=moments.spread.rescaled(scale))
        reference = None if self.last is None else self.last.axes
        spectrum, converged = None, True
        if self.power_seed is not None:
            values, axes, converged = self._iterate(moments, reference)
            spectrum = without_rounding(values, axes.shape[1]), axes
        subspace = Subspace.of(moments, self.n_components, reference, spectrum)
        self.last = replace(subspace, scale=scale)
        self.stale = False
        return converged

    def _iterate(
        self, moments: Moments, start: Array | None
    ) -> tuple[Array, Array, bool]:
        size = len(moments.mean)
        count = self.n_components
        if not isinstance(count, int):
            count = min(len(getattr(moments.spread, "factor", moments.mean)), size)
        random = np.random.RandomState(self.power_seed)
        block = starting_block(size, count, random, start)
        return block_power(moments.spread.multiply, block, count, 1e-9, 2000)
