"""RKF-PCA2 on a stream: the batch method, run on a reservoir when a result is read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .arrays import Array
from .eigen import orientation
from .reservoir import Reservoir
from .robust_kernel import KernelModel, KernelRecipe
from .rows import LocalRows


@dataclass(slots=True)
class KernelStream:
    """A reservoir, and the last model read from it, which lends the next its signs."""

    recipe: KernelRecipe
    n_landmarks: int | None
    reservoir: Reservoir
    last: KernelModel | None = None
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    stale: bool = True

    def extended(self, block: Array, weights: Array, decay: float) -> KernelStream:
        """Return the stream after more rows."""
        reservoir = self.reservoir.extended(block, weights, decay)
        return replace(self, reservoir=reservoir, stale=True)

    def model(self) -> KernelModel:
        """Return the model of the rows so far."""
        if self.last is not None and not self.stale:
            return self.last
        held = self.reservoir
        rows, weights, discounts = held.rows, held.weights, held.discounts
        if not (weights * discounts).any():
            # One row at the origin gives a model without variance.
            rows, weights, discounts = (
                np.zeros((1, rows.shape[1])),
                np.ones(1),
                np.ones(1),
            )
        model, prior, descent = self.recipe.fit(
            LocalRows(rows), weights, discounts / discounts.max(), self.n_landmarks
        )
        if self.last is not None:
            trust = weights * discounts * prior
            new, old = (each.expansion.scores(rows).T for each in (model, self.last))
            model.expansion = model.expansion.signed(orientation(new * trust, old))
        self.objectives, self.converged = descent.objectives, descent.converged
        self.last, self.stale = model, False
        return model
