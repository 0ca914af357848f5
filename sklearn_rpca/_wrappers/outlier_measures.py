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
from .._numerics.units import UnitChange
from .._numerics.weights import effective_count
from .._statistics.kinds import NORMAL_FENCE, SAME_VALUE, ColumnKinds

# A row's neighbours are this share of the rows, so no smaller group can hide itself.
_NEIGHBOURHOOD = 0.1
# In a short table they are this many, or else the second share.
_LEAST_NEIGHBOURS = 20
_WIDEST = 0.3
# A column that is mostly gaps needs this many values to judge others by.
_LEAST_VALUES = 10
# Any change in a constant column counts, beyond this share of its value. The rounding
# of float32 stays under it.
_LEAST_SCALE = 1e-6
# Scaled values are clipped here, so that their squares stay finite.
_WILDEST = 1e100
_OUTWARDS = np.array([[-1.0], [1.0]])


def tamed(rows: Array, kinds: ColumnKinds) -> Array:
    """Return rows with their absurd values drawn in, and their gross ones left out."""
    return np.where(kinds.is_gross(rows), np.nan, np.clip(rows, *kinds.bounds))


@record
class Extremes:
    """Each column's least and greatest ``values``, and the ``weights`` that have them.

    Both have shape (2, features). They show the rare flags that a sample has missed.
    """

    values: Array
    weights: Array

    @classmethod
    def among(cls, candidates: Array, weights: Array) -> Extremes:
        """Find them among candidates and weights of shape (2, rows, features)."""
        candidates = np.where(weights > 0, candidates, np.nan)
        values = np.stack(
            [np.fmin.reduce(candidates[0]), np.fmax.reduce(candidates[1])]
        )
        margin = SAME_VALUE * (values[1] - values[0])
        has_them = np.abs(candidates - values[:, None]) <= margin
        return cls(values, (weights * has_them).sum(axis=1))

    @classmethod
    def of_block(cls, block: Array, weights: Array) -> Extremes:
        """Sum up one block."""
        return cls.among(np.stack([block, block]), weights[:, None])

    def merged(self, other: Extremes | None) -> Extremes:
        """Return the extremes of both sets of rows together."""
        if other is None:
            return self
        return self.among(
            np.stack([self.values, other.values], axis=1),
            np.stack([self.weights, other.weights], axis=1),
        )

    def moved(self, change: UnitChange) -> Extremes:
        """Return the extremes in other units."""
        return Extremes(change(self.values), self.weights)


@record
class Scaler:
    """Divides by ``scale`` how far each value lies outside its column's ``ordinary``.

    That is one point for a measured column, and all the values of a flag.
    """

    ordinary: Array
    scale: Array

    @classmethod
    def of(
        cls, rows: Array, weights: Array, kinds: ColumnKinds, extremes: Extremes
    ) -> Scaler:
        """Take each column's deviation in a sample, but for its absurd values."""
        observed = Observed.of_block(tamed(rows, kinds), weights)
        scale = np.sqrt(
            observed.variances * is_varying(observed.variances, kinds.usual)
        )
        spans = np.diff(kinds.fences, axis=0)[0]
        scale = np.where(kinds.tied, np.maximum(scale, spans / 2 / NORMAL_FENCE), scale)
        least = _LEAST_SCALE * np.where(kinds.usual != 0, np.abs(kinds.usual), 1.0)
        ordinary = kinds.usual + _OUTWARDS * least * (scale == 0)

        # A value that only one row has is as odd there as it would be in a new row.
        is_single = extremes.weights <= 1
        is_level = np.abs(extremes.values - kinds.fences) <= SAME_VALUE * spans
        levels = np.where(is_single & is_level, kinds.usual, kinds.fences)
        levels = np.where((scale == 0) & ~is_single, extremes.values, levels)
        spans = levels[1] - levels[0]
        # A rare category is no outlier, unless flags are all that tells rows apart.
        is_quiet = (kinds.flags | (scale == 0)) & (spans > least)
        is_quiet &= (kinds.measured | kinds.sparse).any()
        ordinary = np.where(is_quiet, levels + _OUTWARDS * SAME_VALUE * spans, ordinary)
        scale = np.where(scale > 0, scale, np.where(is_quiet, spans / 2, least))

        is_unknown = observed.totals * effective_count(weights) < weights.sum() * min(
            _LEAST_VALUES, effective_count(weights) / 2
        )
        return cls(np.where(is_unknown, _OUTWARDS * np.inf, ordinary), scale)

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
        least = min(_LEAST_NEIGHBOURS, _WIDEST * len(self.rows))
        return max(round(max(_NEIGHBOURHOOD * len(self.rows), least)), 1)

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
