"""RKF-PCA2 on a stream: the batch method, run on a coreset when a result is read."""

from __future__ import annotations

from dataclasses import field, replace
from functools import partial

import numpy as np

from .._numerics.arrays import DENSE_ENTRIES, Array, decayed_sums, ones
from .._numerics.eigen import orientation
from .._numerics.records import LastResult, record
from .._numerics.rows import LocalRows, Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Weights, ageing
from .._statistics.sampling import offered_weights
from .coreset import Arrivals, Coreset
from .model import KernelModel
from .rkf_pca2 import KernelMethod

# An exact fit of this many rows holds 200 MB and takes a second or two.
_MOST_EXACT_ROWS = 5000
# Enough to bring clustered data within a degree of the exact fit.
_AUTOMATIC_LANDMARKS = 512
# Once a stream outweighs this many coresets, a falling share of its rows is offered.
# A sample of that size is about as accurate as the coreset itself.
_SIZES_OFFERED = 5
# The share falls faster at first, until it is this much below one over the length.
_MOST_THINNING = 2.5
# Once a stream outweighs its coreset, rows wait until they add this share to its
# weight. The model then changes only at those places, and a read between them needs no
# fit.
_LAG = 0.005


@record
class KernelStream:
    """A coreset, and the last model read from it.

    ``weight`` and ``n_rows`` count all rows of positive weight, offered or not. Rows
    are ``waiting`` until the weight that is ``due`` has arrived. If ``automatic``, the
    fit of a large table takes landmarks.
    """

    method: KernelMethod
    n_landmarks: int | None
    coreset: Coreset
    last: LastResult[KernelModel] = field(default_factory=LastResult)
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    weight: float = 0.0
    n_rows: int = 0
    waiting: Arrivals | None = None
    due: float | None = None
    automatic: bool = False

    def fitted(
        self, rows: Rows, weights: Weights, decay: float, report: Report
    ) -> tuple[KernelStream, Array]:
        """Return the stream that continues a fit of a table, and its memberships."""
        has_rows = self.method.kernel.function != "precomputed"
        bulky = rows.is_sparse and len(weights) * rows.n_columns > DENSE_ENTRIES
        n_landmarks = self.n_landmarks
        if self.automatic and has_rows and (len(weights) > _MOST_EXACT_ROWS or bulky):
            n_landmarks = max(_AUTOMATIC_LANDMARKS, 2 * (self.method.n_components or 0))
        discounts = ageing(len(weights), decay)
        model, prior, descent = self.method.fit(
            rows, weights, discounts, n_landmarks, report
        )
        state = replace(
            self,
            last=LastResult(model, stale=False),
            objectives=descent.objectives,
            converged=descent.converged,
            weight=float(weights @ discounts),
        )
        if has_rows:
            state.coreset = self.coreset.standing_for(rows, weights, discounts)
        return state, prior * descent.memberships

    def updated(
        self, rows: Rows, weights: Weights | None, decay: float
    ) -> KernelStream:
        """Return the stream after a table of further rows."""
        kernel = self.method.kernel
        probe = replace(kernel, gamma=kernel.gamma or 1 / rows.n_columns)

        def step(state: KernelStream, block: Array, counts: Array) -> KernelStream:
            # The fit is put off, so raise now on the rows that it could not take.
            probe.diagonal(block)
            state = state.extended(block, counts, decay)
            if probe.may_be_undefined and len(held := state.coreset.rows):
                check = partial(probe.matrix, held)
                LocalRows(block).reduce(check, lambda *_: held, width=len(held))
            return state

        return rows.fold(step, self, weights)

    def _last_place(self, weights: Array, totals: Array) -> tuple[int, float]:
        """Return how many of these rows may enter, and the weight that is then due."""
        reached = np.cumsum(weights)
        count = 0
        size = self.coreset.size
        dues = _LAG * totals * (totals > size)
        due = (
            _LAG * self.weight * (self.weight > size) if self.due is None else self.due
        )
        if not due and not dues.any():
            return len(weights), 0.0
        while (place := max(int(reached.searchsorted(due * (1 - 1e-12))), count)) < len(
            reached
        ):
            count = place + 1
            due = reached[place] + dues[place]
        return count, float(due - reached[-1])

    def extended(self, block: Array, weights: Array, decay: float) -> KernelStream:
        """Return the stream after more rows."""
        totals = decayed_sums(weights, decay, self.weight)
        present = weights > 0
        offered = np.zeros(len(block))
        length = totals[present] / (_SIZES_OFFERED * self.coreset.size)
        least = length * np.clip(np.sqrt(length), 1, _MOST_THINNING)
        offered[present] = offered_weights(weights[present], least, self.n_rows)
        count, due = self._last_place(weights, totals)
        coreset = self.coreset
        last = self.last
        waiting = self.waiting or Arrivals.empty(block.shape[1])
        if count:
            entering = waiting.updated(block[:count], offered[:count], decay)
            coreset = coreset.extended(entering)
            last = last.outdated()
            waiting = Arrivals.empty(block.shape[1])
        return replace(
            self,
            coreset=coreset,
            last=last,
            waiting=waiting.updated(block[count:], offered[count:], decay),
            due=due,
            weight=float(totals[-1]),
            n_rows=self.n_rows + len(least),
        )

    def moved(self, change: UnitChange) -> KernelStream:
        """Return the stream of the same rows in other units."""
        coreset = replace(self.coreset, rows=change(self.coreset.rows))
        waiting = self.waiting and replace(self.waiting, rows=change(self.waiting.rows))
        return replace(
            self, coreset=coreset, waiting=waiting, last=self.last.outdated()
        )

    def without_rows(self) -> KernelStream:
        """Return the stream as it is: a kernel's components are sums over rows."""
        return self

    def model(self) -> KernelModel:
        """Return the model of the rows so far."""
        return self.last.read(self._refitted)

    def _refitted(self, earlier: KernelModel | None) -> KernelModel:
        held = self.coreset
        rows = held.rows
        weights = held.weights
        discounts = held.discounts
        if not (weights * discounts).any():
            # One row at the origin gives a model without variance.
            rows = np.zeros((1, rows.shape[1]))
            weights = ones(1)
            discounts = ones(1)
        model, prior, descent = self.method.fit(
            LocalRows(rows), weights, discounts / discounts.max(), self.n_landmarks
        )
        if earlier is not None:
            trust = weights * discounts * prior
            new, old = (each.subspace.scores(rows).T for each in (model, earlier))
            model.subspace = model.subspace.signed(orientation(new * trust, old))
        self.objectives = descent.objectives
        self.converged = descent.converged
        return model
