"""A fitted RF-PCA2 model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.records import record
from .descent import MembershipFunction
from .region import InlierRegion


@record("robust_model")
@dataclass(slots=True)
class RobustModel:
    """A subspace, with what it takes to give any row a membership."""

    subspace: Subspace
    region: InlierRegion | None
    membership_function: MembershipFunction

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        soft = self.membership_function.memberships(
            self.subspace.squared_residuals(block)
        )
        return soft if self.region is None else soft * self.region.admits(block)

    def groups(self, block: Array) -> Array:
        """Return the number of the refused group that each row lies in, or -1."""
        if self.region is None:
            return np.full(len(block), -1)
        return self.region.groups(block)

    def verdicts(self, block: Array) -> Array:
        """Return the share of each row that counts, which is its membership."""
        return self.memberships(block)

    def in_units(self, scale: Array) -> RobustModel:
        """Return the model of rows that have not yet been divided by ``scale``."""
        region = self.region and self.region.in_units(scale)
        return replace(self, subspace=self.subspace.in_units(scale), region=region)

    def with_subspace(self, subspace: Subspace) -> RobustModel:
        """Return the same model around other components."""
        return replace(self, subspace=subspace)
