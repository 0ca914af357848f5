"""Features that stay steady for a learner, while the axes behind them turn."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._linear.subspace import Subspace
from .._numerics.arrays import Array, RowMap, reciprocal
from .._numerics.eigen import thin_svd
from .._numerics.records import record
from .._numerics.units import UnitChange
from .._statistics.sampling import WeightedRows

# The last turn counts this share, which settles the directions without variance.
_TIE_BREAK = 1e-9
# A column's scale that changes by this share at once calls for new features.
_LEAP = 0.05


@record
class Steady:
    """The ``matrix`` and ``offset`` from a model's scores to a learner's features.

    Those were ``features`` for the weighted ``rows``, when the model had seen
    ``n_rows``. With ``spreads`` a scaler follows, so the scores are whitened before
    they are turned, and the features then get those deviations. An exact model
    leaves its ``subspace`` here, which serves until a few more rows have come. The
    map ``is_stale`` once its units have moved; with a subspace, only if they leap.
    """

    matrix: Array
    offset: Array
    rows: Array
    weights: Array
    features: Array
    spreads: Array | None
    n_rows: int
    subspace: Subspace | None = None
    is_stale: bool = False

    def features_of(self, scores: Array) -> Array:
        """Return the features of some scores, in their type."""
        features = scores @ self.matrix.astype(scores.dtype, copy=False)
        return features + self.offset.astype(scores.dtype, copy=False)

    def scores_of(self, features: Array) -> Array:
        """Return the scores that come nearest to some features."""
        return (features - self.offset) @ np.linalg.pinv(self.matrix)

    def moved(self, change: UnitChange) -> Steady:
        """Return the same features of the same rows, which come in other units."""
        if self.subspace is None:
            return replace(self, rows=change(self.rows), is_stale=True)
        # In its old units, the row that has moved a scale far would be enormous.
        has_leapt = bool(np.abs(change.gain - 1).max() > _LEAP)
        return replace(
            self,
            rows=change(self.rows),
            subspace=self.subspace.moved(change),
            is_stale=self.is_stale or has_leapt,
        )

    def _rotation(self, products: Array) -> Array:
        """Solve the orthogonal Procrustes problem (Schönemann 1966)."""
        count, width = products.shape
        earlier = np.eye(count, width)
        earlier[: len(self.matrix)] = self.matrix[:count] / (
            np.abs(self.matrix).max() or 1.0
        )
        products = products + _TIE_BREAK * (np.abs(products).max() or 1.0) * earlier
        # The weakest components give way, if there are more than the learner takes.
        left, _, right = thin_svd(products[:width])
        rotation = np.zeros((count, width))
        rotation[:width] = left @ right
        return rotation

    def renewed(
        self,
        project: RowMap,
        deviations: Array,
        probes: WeightedRows,
        n_rows: int,
        forgets: bool,
    ) -> Steady:
        """Turn and shift a newer model's scores to match the features so far.

        The ``probes`` stand for that model's rows. One that ``forgets`` is there to
        follow the drift of its mean, so its scores are not shifted.
        """
        scores = project(np.vstack([self.rows, probes[0]]))
        known = scores[: len(self.rows)]
        shares = self.weights / self.weights.sum()
        centre = shares @ self.features
        units: Array | float = 1.0
        if self.spreads is not None:
            units = reciprocal(deviations)[:, None]
        spreads = 1.0 if self.spreads is None else self.spreads
        products = known.T * shares @ (self.features - centre) * units / spreads
        matrix = self._rotation(products) * units * spreads
        # The first few rows cause most of the shift. It fades as the error of their
        # mean does, or a learner would get features far from zero for good.
        faded = self.offset * (1 - np.sqrt(self.n_rows / n_rows))
        offset = (centre - faded - shares @ known @ matrix) * (not forgets)
        features = scores[len(known) :] @ matrix + offset
        return Steady(matrix, offset, *probes, features, self.spreads, n_rows)
