"""A fitted RKF-PCA2 model."""

import numpy as np

from .._numerics.arrays import Array, RowMap
from .._numerics.records import record, unsaved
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

    def _judged(self, block: Array) -> tuple[Array, Array]:
        subspace = self.subspace
        if (screen := self.screen) is None:
            soft = self.membership_function.memberships(subspace.errors(block))
            return soft, np.full(len(block), -1)
        gram = subspace.kernel.matrix(screen.reference, block)
        diagonal = subspace.kernel.diagonal(block)
        own = gram if self.landmarks is None else gram[:, self.landmarks]
        errors = subspace.split(own @ subspace.coefficients, diagonal)[1]
        prior, groups = screen.judged(subspace.kernel, block, (gram, diagonal))
        return prior * self.membership_function.memberships(errors), groups

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        return self._judged(block)[0]

    def groups(self, block: Array) -> Array:
        """Return the number of the refused clump that each row lies in, or -1."""
        return self._judged(block)[1]
