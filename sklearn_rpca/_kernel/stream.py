"""RKF-PCA2 on a stream: the batch method, run on a coreset when a result is read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics.arrays import Array, decayed_sums, ones
from .._numerics.eigen import orientation
from .._numerics.records import LastResult, record
from .._numerics.rows import LocalRows
from .._statistics.sampling import offered_weights
from .coreset import Coreset
from .model import KernelModel, KernelRecipe

# Once a stream outweighs this many coresets, a falling share of its rows is offered.
# A sample of that size is about as accurate as the coreset itself.
_SIZES_OFFERED = 5
# The share falls faster at first, until it is this much below one over the length.
_MOST_HASTE = 2.5


@record("kernel_stream")
@dataclass(slots=True)
class KernelStream:
    """A coreset, and the last model read from it.

    ``weight`` and ``n_rows`` count all rows of positive weight, offered or not.
    """

    recipe: KernelRecipe
    n_landmarks: int | None
    coreset: Coreset
    last: LastResult[KernelModel] = field(default_factory=LastResult)
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    weight: float = 0.0
    n_rows: int = 0

    def extended(self, block: Array, weights: Array, decay: float) -> KernelStream:
        """Return the stream after more rows."""
        totals = decayed_sums(weights, decay, self.weight)
        present, offered = weights > 0, np.zeros(len(block))
        length = totals[present] / (_SIZES_OFFERED * self.coreset.size)
        least = length * np.clip(np.sqrt(length), 1, _MOST_HASTE)
        offered[present] = offered_weights(weights[present], least, self.n_rows)
        return replace(
            self,
            coreset=self.coreset.extended(block, offered, decay),
            last=self.last.outdated(),
            weight=float(totals[-1]),
            n_rows=self.n_rows + len(least),
        )

    def model(self) -> KernelModel:
        """Return the model of the rows so far."""
        return self.last.read(self._refitted)

    def _refitted(self, earlier: KernelModel | None) -> KernelModel:
        held = self.coreset
        rows, weights, discounts = held.rows, held.weights, held.discounts
        if not (weights * discounts).any():
            # One row at the origin gives a model without variance.
            rows, weights, discounts = np.zeros((1, rows.shape[1])), ones(1), ones(1)
        model, prior, descent = self.recipe.fit(
            LocalRows(rows), weights, discounts / discounts.max(), self.n_landmarks
        )
        if earlier is not None:
            trust = weights * discounts * prior
            new, old = (each.subspace.scores(rows).T for each in (model, earlier))
            model.subspace = model.subspace.signed(orientation(new * trust, old))
        self.objectives, self.converged = descent.objectives, descent.converged
        return model
