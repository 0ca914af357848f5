"""What the layers may assume of one another's models."""

from typing import Protocol

from .._numerics.arrays import Array


class Projection(Protocol):
    """A fitted subspace, linear or in a kernel's feature space."""

    values: Array

    @property
    def variances(self) -> Array:
        """The variance along each axis."""

    @property
    def shares(self) -> Array:
        """The share of the total variance along each axis."""

    def scores(self, block: Array) -> Array:
        """Project rows."""

    def errors(self, block: Array) -> Array:
        """Return squared distances from the subspace."""

    def distances(self, block: Array) -> Array:
        """Return two columns: Hotelling's T² and the squared residual Q."""
