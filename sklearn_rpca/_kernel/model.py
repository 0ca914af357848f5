"""A fitted RKF-PCA2 model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, RowMap
from .._numerics.records import record, unsaved
from .._numerics.units import UnitChange
from .._robust.descent import MembershipFunction
from .neighbours import Neighbours
from .subspace import KernelSubspace


@record
class KernelModel:
    """A kernel subspace, with what it takes to give any row a membership.

    ``landmarks`` picks the subspace's basis out of the reference rows of the screen.
    """

    subspace: KernelSubspace
    screen: Neighbours | None
    membership_function: MembershipFunction
    landmarks: Array | None = None
    preimage: RowMap | None = unsaved()

    def moved(self, change: UnitChange) -> KernelModel:
        """Return the model that gives the same results for rows in other units."""
        screen = self.screen and self.screen.moved(change)
        return replace(self, subspace=self.subspace.moved(change), screen=screen)

    def examined(self, block: Array) -> tuple[Array, Array, Array, Array]:
        """Return each row's scores, error, prior, and the number of its clump or -1."""
        subspace = self.subspace
        if (screen := self.screen) is None:
            scores, errors = subspace.scores_and_errors(block)
            return scores, errors, np.ones(len(block), bool), np.full(len(block), -1)
        gram = subspace.kernel.matrix(screen.reference, block)
        diagonal = subspace.kernel.diagonal(block)
        own = gram if self.landmarks is None else gram[:, self.landmarks]
        scores, errors = subspace.split(own @ subspace.coefficients, diagonal)
        return scores, errors, *screen.judged(subspace.kernel, block, (gram, diagonal))

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        _, errors, prior, _ = self.examined(block)
        return prior * self.membership_function.memberships(errors)

    def groups(self, block: Array) -> Array:
        """Return the number of the refused clump that each row lies in, or -1."""
        return self.examined(block)[3]
