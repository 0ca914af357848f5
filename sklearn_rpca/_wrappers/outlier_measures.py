"""How far a row lies from a linear model, and from its neighbours."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._kernel.functions import squared_distances
from .._linear.likelihood import reconstruction
from .._linear.moments import Observed
from .._linear.scatter import is_varying
from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.records import record
from .._statistics.kinds import NORMAL_FENCE, SAME_VALUE, ColumnKinds

# A row's neighbours are this share of the rows, so no smaller group can hide itself.
_NEIGHBOURHOOD = 0.1
# Any change in a constant column counts, beyond this share of its value.
_LEAST_SCALE = 1e-6
# Scaled values are clipped here, so that their squares stay finite.
_WILDEST = 1e100


def tamed(rows: Array, kinds: ColumnKinds) -> Array:
    """Return rows with their absurd values drawn in, and their gross ones left out."""
    return np.where(kinds.is_gross(rows), np.nan, np.clip(rows, *kinds.bounds))


@record
class Scaler:
    """Divides by ``scale`` how far each value lies outside its column's ``ordinary``.

    That is one point for a measured column, and all the values of a flag.
    """

    ordinary: Array
    scale: Array

    @classmethod
    def of(cls, rows: Array, weights: Array, kinds: ColumnKinds) -> Scaler:
        """Take each column's deviation, but for its absurd values."""
        variances = Observed.of_block(tamed(rows, kinds), weights).variances
        scale = np.sqrt(variances * is_varying(variances, kinds.usual))
        spans = np.diff(kinds.fences, axis=0)[0]
        scale = np.where(kinds.tied, np.maximum(scale, spans / 2 / NORMAL_FENCE), scale)
        # A rare category is no outlier, unless flags are all that tells rows apart.
        is_quiet = kinds.flags & (kinds.measured | kinds.sparse).any()
        # The margin keeps rounding from making an ordinary value stand out.
        fences = kinds.fences + SAME_VALUE * spans * np.array([[-1], [1]])
        constant = _LEAST_SCALE * np.where(kinds.usual != 0, np.abs(kinds.usual), 1.0)
        return cls(
            np.where(is_quiet, fences, kinds.usual),
            np.where(scale > 0, scale, constant),
        )

    def __call__(self, block: Array) -> Array:
        """Return scaled rows."""
        with np.errstate(over="ignore"):
            scaled = (block - np.clip(block, *self.ordinary)) / self.scale
        return np.clip(scaled, -_WILDEST, _WILDEST)


def linear_parts(subspace: Subspace, complete: Array) -> Array:
    """Return two columns, T² and Q, of complete rows whose cells are not mended."""
    return replace(subspace.trimmed(), imputer=None).distances(complete)


def linear_shares(subspace: Subspace, noise: float, complete: Array) -> Array:
    """Return how much mending each cell would lower its row's distance."""
    return np.log(reconstruction(subspace.trimmed(), complete, noise)[0])


@record
class Peers:
    """Rows of equal weight, among which any row has its neighbours."""

    rows: Array

    @property
    def _count(self) -> int:
        return max(round(_NEIGHBOURHOOD * len(self.rows)), 1)

    def squares(self, complete: Array) -> Array:
        """Return the square of each row's mean distance to its neighbours."""
        count = self._count
        squares = np.partition(
            squared_distances(complete, self.rows), count - 1, axis=1
        )
        return np.sqrt(np.maximum(squares[:, :count], 0)).mean(axis=1) ** 2

    def shares(self, complete: Array) -> Array:
        """Return each cell's squared distance from the mean of its row's neighbours."""
        count = self._count
        squares = squared_distances(complete, self.rows)
        is_near = np.zeros(squares.shape)
        places = np.argpartition(squares, count - 1, axis=1)[:, :count]
        np.put_along_axis(is_near, places, 1 / count, axis=1)
        return (complete - is_near @ self.rows) ** 2
