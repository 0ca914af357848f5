"""RKF-PCA2 on a stream: the batch method, run on a coreset when a result is read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.eigen import orientation
from .._numerics.records import LastResult, record
from .._numerics.rows import LocalRows
from .coreset import Coreset
from .model import KernelModel, KernelRecipe


@record("kernel_stream")
@dataclass(slots=True)
class KernelStream:
    """A coreset, and the last model read from it."""

    recipe: KernelRecipe
    n_landmarks: int | None
    coreset: Coreset
    last: LastResult[KernelModel] = field(default_factory=LastResult)
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True

    def extended(self, block: Array, weights: Array, decay: float) -> KernelStream:
        """Return the stream after more rows."""
        coreset = self.coreset.extended(block, weights, decay)
        return replace(self, coreset=coreset, last=self.last.outdated())

    def model(self) -> KernelModel:
        """Return the model of the rows so far."""
        return self.last.read(self._refitted)

    def _refitted(self, earlier: KernelModel | None) -> KernelModel:
        held = self.coreset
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
        if earlier is not None:
            trust = weights * discounts * prior
            new, old = (each.subspace.scores(rows).T for each in (model, earlier))
            model.subspace = model.subspace.signed(orientation(new * trust, old))
        self.objectives, self.converged = descent.objectives, descent.converged
        return model
