"""RPCA and MRPCA: an eigendecomposition carried from row to row."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import AnyMoments, filler_of
from .._linear.dimension import Count, component_count
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix, ShortScatter
from .._linear.subspace import Subspace
from .._numerics.arrays import Array, check_overflow
from .._numerics.eigen import Eigenpairs, extended_basis, without_rounding
from .._numerics.records import LastResult, record, unsaved
from .._numerics.weights import Weights, ageing
from .compiled import advance, score_rows

# One decomposition costs about as much as this many rank-one steps.
STEPS_PER_DECOMPOSITION = 8
# With this many columns for each row, it costs less than one of them.
_COLUMNS_PER_ROW = 3
# Up to this many products, a plain loop is over before BLAS has been called.
_FEW_PRODUCTS = 2000


@record
class Recursion:
    """Moments with the eigenvalues and full eigenbasis (as rows) of their scatter.

    ``counts`` are the perturbation steps, rank-one steps and decompositions so far.
    """

    moments: AnyMoments
    n_components: Count
    last: LastResult[Eigenpairs] = field(default_factory=LastResult)
    drift: float = 0.0
    counts: tuple[int, int, int] = (0, 0, 0)
    warned: bool = False
    imputes: bool = False
    # After a change of units the eigenpairs are of no use to a step.
    has_moved: bool = False
    _filler: Filler | None = unsaved()

    def with_moments(self, moments: AnyMoments) -> Recursion:
        """Return the same model over newer moments, to be decomposed when needed."""
        return replace(
            self, moments=moments, last=self.last.outdated(), drift=0.0, has_moved=False
        )

    @property
    def is_short(self) -> bool:
        """Whether the rows are so few that a decomposition costs less than a step."""
        scatter = self.moments.expected().scatter
        return (
            isinstance(scatter, ShortScatter)
            and _COLUMNS_PER_ROW * len(scatter.factor) < len(scatter.diagonal)
            and self.n_components is not None
        )

    def eigenpairs(self) -> Eigenpairs:
        """Return the eigenvalues and basis, decomposing moments that have moved on.

        For a short table the basis leaves out the directions without variance.
        """
        last = self.last
        return (
            last.value if last.value and not last.stale else last.read(self._decomposed)
        )

    def _decomposed(self, earlier: Eigenpairs | None) -> Eigenpairs:
        reference = earlier[1] if earlier is not None and earlier[0].any() else None
        moments = self.moments.expected()
        count = None
        if isinstance(moments.scatter, ShortScatter) and self.n_components is not None:
            wanted = self.n_components if isinstance(self.n_components, int) else 1
            count = max(len(moments.scatter.factor), wanted)
        full = Subspace.of(moments, count, reference)
        self.counts = (*self.counts[:2], self.counts[2] + 1)
        return full.values, full.axes

    def _whole_basis(self) -> Eigenpairs:
        values, basis = self.eigenpairs()
        size = basis.shape[1]
        if len(basis) == size:
            return values, basis
        return np.pad(values, (0, size - len(values))), extended_basis(basis, size)

    def subspace(self, n_axes: int = 0) -> Subspace:
        """Return the leading part of the decomposition, or its first ``n_axes``."""
        values, basis = self.eigenpairs()
        if n_axes > len(basis):
            values, basis = self._whole_basis()
        moments = self.moments.expected()
        if self.imputes and self._filler is None:
            self._filler = filler_of(self.moments)
        values = without_rounding(values, basis.shape[1])
        count = n_axes or self.n_components
        if not isinstance(count, int):
            count = component_count(count, values, values.sum(), moments.n_complete)
        return Subspace(
            moments.mean,
            basis[:count],
            values[:count],
            sum(values[count:].tolist(), 0.0),
            moments.divisor,
            moments.n_effective,
            imputer=self._filler,
        )

    def scores(self, count: int, block: Array) -> Array:
        """Project a few complete rows, without the cost of building a subspace."""
        mean = self.moments.expected().mean
        basis = self.eigenpairs()[1]
        if block.size * count < _FEW_PRODUCTS and basis.flags.c_contiguous:
            return score_rows(block, mean, basis, count)
        return (block - mean) @ basis[:count].T

    def orthogonality_error(self) -> float:
        """Return the largest entry of Q'Q - I."""
        basis = self.eigenpairs()[1]
        return float(np.abs(basis @ basis.T - np.eye(len(basis))).max())

    def updated_row_by_row(
        self,
        block: Array,
        weights: Weights | None,
        decay: float,
        tol: float | None,
        modified: bool,
        scores: Array | None,
        whiten: bool,
    ) -> Recursion:
        """Learn complete rows one by one, writing what each scored beforehand."""
        values, basis = self._whole_basis()
        old = self.moments.expected()
        values = values.copy()
        basis = basis.copy()
        mean = old.mean.copy()
        scatter = old.scatter.whole().copy()
        taken, stale, weight, correction, drift, first, second, third = advance(
            block,
            weights,
            mean,
            scatter,
            basis,
            values,
            old.weight,
            old.correction,
            self.drift,
            decay,
            -1.0 if tol is None else tol,
            old.center,
            modified,
            whiten,
            scores,
        )
        if weights is not None:
            check_overflow(scatter.diagonal().max())
        filled = old.filled * (old.weight * decay**taken / (weight or 1.0))
        moments = Moments(
            weight, correction, mean, ScatterMatrix(scatter), old.center, filled
        )
        if not old.center:
            counted = ageing(taken, decay) * (1 if weights is None else weights[:taken])
            total = old.weight * decay**taken * old.offset + counted @ block[:taken]
            moments.offset = total / (weight or 1.0)
        state = Recursion(
            moments,
            self.n_components,
            LastResult((values, basis), stale),
            0.0 if stale else drift,
            (self.counts[0] + first, self.counts[1] + second, self.counts[2] + third),
            self.warned,
            self.imputes,
        )
        if taken == len(block):
            return state
        weights, scores = (
            None if part is None else part[taken:] for part in (weights, scores)
        )
        return state.updated_row_by_row(
            block[taken:], weights, decay, tol, modified, scores, whiten
        )
