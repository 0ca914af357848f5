"""RPCA and MRPCA: an eigendecomposition carried from row to row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .arrays import Array
from .compiled import advance
from .eigen import without_rounding
from .moments import Moments, refuse_overflow
from .spread import Scatter
from .subspace import Subspace, component_count

# One decomposition costs about as much as this many rank-one steps.
STEPS_PER_DECOMPOSITION = 8


@dataclass(slots=True)
class Recursion:
    """Moments with a full eigenbasis (as rows) and eigenvalues of their scatter.

    While ``stale``, the basis is an earlier one, kept for its signs. ``counts`` are
    the perturbation steps, rank-one steps and decompositions so far.
    """

    moments: Moments
    n_components: float | None
    basis: Array | None = None
    values: Array = field(default_factory=lambda: np.empty(0))
    stale: bool = True
    drift: float = 0.0
    counts: tuple[int, int, int] = (0, 0, 0)
    warned: bool = False

    def holding(self, moments: Moments) -> Recursion:
        """Return the same model over newer moments, to be decomposed when needed."""
        return replace(self, moments=moments, stale=True, drift=0.0)

    def current_basis(self) -> Array:
        """Return the eigenbasis, decomposing the moments if they have moved on."""
        if self.stale or self.basis is None:
            reference = self.basis if self.values.any() else None
            full = Subspace.of(self.moments, None, reference)
            self.basis, self.values = full.axes, full.values
            self.counts = (*self.counts[:2], self.counts[2] + 1)
            self.stale = False
        return self.basis

    def subspace(self) -> Subspace:
        """Return the leading part of the decomposition."""
        basis, moments = self.current_basis(), self.moments
        values = without_rounding(self.values, len(basis))
        count = self.n_components
        if not isinstance(count, int):
            count = component_count(count, values, values.sum())
        return Subspace(
            moments.mean,
            basis[:count],
            values[:count],
            sum(values[count:].tolist(), 0.0),
            moments.divisor,
            moments.n_effective,
        )

    def scores(self, count: int, block: Array) -> Array:
        """Project rows; for a single one, in half the time that a subspace takes."""
        return (block - self.moments.mean).dot(self.current_basis()[:count].T)

    def orthogonality_error(self) -> float:
        """Return the largest entry of Q'Q - I."""
        basis = self.current_basis()
        return float(np.abs(basis @ basis.T - np.eye(len(basis))).max())

    def stepped(
        self,
        block: Array,
        weights: Array | None,
        decay: float,
        tol: float | None,
        modified: bool,
        scores: Array,
        whiten: bool,
    ) -> Recursion:
        """Learn rows one by one, writing to ``scores`` what each scored beforehand."""
        basis, old = self.current_basis().copy(), self.moments
        values, mean = self.values.copy(), old.mean.copy()
        scatter = old.spread.matrix.copy()
        taken, stale, weight, squared_weight, drift, first, second, third = advance(
            block,
            weights,
            mean,
            scatter,
            basis,
            values,
            old.weight,
            old.squared_weight,
            self.drift,
            decay,
            -1.0 if tol is None else tol,
            old.center,
            modified,
            whiten,
            scores,
        )
        if weights is not None:
            refuse_overflow(scatter.diagonal().max())
        state = Recursion(
            Moments(weight, squared_weight, mean, Scatter(scatter), old.center),
            self.n_components,
            basis,
            values,
            stale,
            0.0 if stale else drift,
            (self.counts[0] + first, self.counts[1] + second, self.counts[2] + third),
            self.warned,
        )
        if taken == len(block):
            return state
        weights = None if weights is None else weights[taken:]
        return state.stepped(
            block[taken:], weights, decay, tol, modified, scores[taken:], whiten
        )
