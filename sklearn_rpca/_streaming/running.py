"""Exact PCA from running moments, decomposed only when a result is read."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np

from .._gaps.moments import AnyMoments, filler_of
from .._linear.dimension import Count
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix, column_scales, without_single_rounding
from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.eigen import ITERATION, Eigenpairs, affordable_steps, without_rounding
from .._numerics.iterative import block_krylov, block_power, starting_block
from .._numerics.records import LastResult, record

# These leave the axes as accurate as a dense decomposition's for any ordinary gap.
_POWER_TOL = 1e-9
_KRYLOV_TOL = 1e-8
# Enough for eigenvalues 1% apart; closer ones are a job for a dense decomposition.
_MOST_POWER_STEPS = 2000


@record
class RunningPCA:
    """Moments, and the last subspace read from them.

    A ``power_seed`` selects power iteration. ``single`` marks the columns that have
    come as float32.
    """

    moments: AnyMoments
    n_components: Count
    standardize: bool = False
    power_seed: int | None = None
    last: LastResult[Subspace] = field(default_factory=LastResult)
    converged: bool = True
    imputes: bool = False
    single: Array | bool = False

    def with_moments(self, moments: AnyMoments) -> RunningPCA:
        """Return the same model over newer moments."""
        # Spelt out, because `replace` takes a tenth of a small chunk's time.
        return RunningPCA(
            moments,
            self.n_components,
            self.standardize,
            self.power_seed,
            self.last.outdated(),
            self.converged,
            self.imputes,
            self.single,
        )

    def subspace(self) -> Subspace:
        """Return the model of the rows so far."""
        return self.last.read(self._decomposed)

    def _decomposed(self, earlier: Subspace | None) -> Subspace:
        moments = self.moments.expected()
        scale = None
        if self.standardize:
            variances = without_single_rounding(
                moments.variances, moments.mean, self.single
            )
            scale = column_scales(variances, moments.mean)
            moments = replace(moments, scatter=moments.scatter.rescaled(scale))
        reference = None if earlier is None else earlier.axes
        spectrum = self._iterated(moments, reference)
        subspace = Subspace.of(moments, self.n_components, reference, spectrum)
        imputer = filler_of(self.moments) if self.imputes else None
        return replace(subspace, scale=scale, imputer=imputer)

    def _iterated(self, moments: Moments, start: Array | None) -> Eigenpairs | None:
        """Follow the last axes by iteration, if that is asked for or is the quicker."""
        size = len(moments.mean)
        count = self.n_components
        scatter = moments.scatter
        if not isinstance(count, int):
            count = min(len(getattr(scatter, "factor", moments.mean)), size)
        can_follow = start is not None and isinstance(scatter, ScatterMatrix)
        if self.power_seed is None and not (can_follow and ITERATION.pays(size, count)):
            return None
        random = np.random.RandomState(self.power_seed or 0)
        block = starting_block(size, count, random, start)
        if self.power_seed is None:
            steps = affordable_steps(size)
            values, axes, converged = block_krylov(
                scatter.multiply, block, count, _KRYLOV_TOL, steps, patient=False
            )
            if not converged:
                return None
        else:
            values, axes, self.converged = block_power(
                scatter.multiply, block, count, _POWER_TOL, _MOST_POWER_STEPS
            )
        return without_rounding(values[:count], size), axes[:count]
