"""The last rows of a stream, and their moments without any subtraction.

A row that leaves is never subtracted, since a spike would leave its rounding behind.
Instead the *core* of rows that will stay for a while is summed once, and the few rows
at either edge are added to it.
"""

from __future__ import annotations

from dataclasses import replace
from math import isqrt

import numpy as np

from .._linear.moments import Moments
from .._linear.scatter import column_scales, is_varying, without_single_rounding
from .._numerics.arrays import DENSE_ENTRIES, EPSILON, Array, ones, reciprocal
from .._numerics.records import record, unsaved


def _moments(rows: Array, weights: Array, center: bool) -> Moments:
    nothing = Moments.empty(rows.shape[1], center=center)
    return (
        nothing.of_block(rows, weights, ones(len(rows))) if weights.any() else nothing
    )


def _running_sums(deviations: Array, weights: Array) -> Array:
    """Return the weighted products of the first 0, 1, 2 and more rows.

    A row with a 1 appended is multiplied by itself with ``min(weight, 1)`` appended as
    well. So the shape is (rows + 1, features + 1, features + 2), and the last row of
    each table ends in the total weight and in that which a mean uses up.
    """
    terms = np.column_stack([deviations, ones(len(weights)), np.minimum(weights, 1)])
    terms = np.vstack([np.zeros(terms.shape[1]), terms])
    weighted = terms * np.append(0, weights)[:, None]
    return np.cumsum(terms[:, :-1, None] * weighted[:, None], axis=0)


@record
class Window:
    """Up to ``size`` rows with their weights. ``n_seen`` rows have come in all."""

    size: int
    rows: Array
    weights: Array
    n_seen: int = 0
    # What changes of units may have done to the rows.
    rounding: float = 0.0
    _core: tuple[int, Moments] | None = unsaved()

    def updated(self, rows: Array, weights: Array) -> Window:
        """Return the window after more rows."""
        first = max(len(rows) - self.room, 0)
        window = replace(
            self,
            rows=np.concatenate([self.rows[first:], rows[-self.size :]]),
            weights=np.concatenate([self.weights[first:], weights[-self.size :]]),
            n_seen=self.n_seen + len(rows),
        )
        window._core = self._core
        return window

    def moments(self, center: bool) -> Moments:
        """Return the moments of complete rows, with a core for each stride."""
        stride = isqrt(self.size)
        end = self.n_seen - self.n_seen % stride
        first = self.n_seen - len(self.rows)
        core = slice(max(end + stride - self.size, 0) - first, end - first)
        if self._core is None or self._core[0] != end:
            self._core = end, _moments(self.rows[core], self.weights[core], center)
        edges = np.r_[: core.start, core.stop : len(self.rows)]
        return self._core[1].merged(
            _moments(self.rows[edges], self.weights[edges], center)
        )

    @property
    def is_empty(self) -> bool:
        """Whether no row has both a weight and a value."""
        return not self.weights @ ~np.isnan(self.rows).all(axis=1)

    @property
    def room(self) -> int:
        """The number of rows that may come before one leaves."""
        return self.size - len(self.rows)

    @property
    def stride(self) -> int:
        """The most rows for :meth:`decompositions`; they end where it becomes full."""
        held, width = self.rows.shape
        return min(held // 4, DENSE_ENTRIES // 16 // width**2, self.room or held)

    def decompositions(
        self,
        rows: Array,
        weights: Array,
        center: bool,
        standardize: bool,
        single: Array | bool,
        lacking: Array,
    ) -> tuple[Array, Array, Array, Array] | None:
        """Decompose the window as it stands before each of a few further rows.

        Returns each row's centred and scaled values, the scales and the variances, in
        shape (rows, features), and the axes in shape (rows, features, features).
        None if the core has too little of the weight to centre on, or nothing varies.
        Each scatter matrix gains what is ``lacking`` because gaps were filled.
        """
        count, size = rows.shape
        starts = np.maximum(np.arange(count) - self.room, 0)
        n_leaving = starts[-1]
        core = _moments(self.rows[n_leaving:], self.weights[n_leaving:], center)
        if core.weight <= (self.weights[:n_leaving].sum() + weights.sum()) / 4:
            return None
        leaving = _running_sums(
            self.rows[:n_leaving][::-1] - core.mean, self.weights[:n_leaving][::-1]
        )
        coming = _running_sums(rows - core.mean, weights)
        sums = leaving[n_leaving - starts] + coming[:-1]
        totals = core.weight + sums[:, -1:, -2]
        shifts = center * sums[:, :-1, -2] / totals
        scatters = core.scatter.whole() + lacking + sums[:, :-1, :-2]
        scatters -= shifts[:, :, None] * (shifts * totals)[:, None]
        if (
            not is_varying(scatters.diagonal(0, 1, 2) / totals, core.mean)
            .any(axis=1)
            .all()
        ):
            return None
        deviations = rows - core.mean - shifts
        scales = np.ones_like(deviations)
        if standardize:
            variances = scatters.diagonal(0, 1, 2) / totals
            scales = column_scales(
                without_single_rounding(variances, core.mean, single), core.mean
            )
            scatters /= scales[:, :, None] * scales[:, None]
            deviations /= scales
        values, vectors = np.linalg.eigh(scatters)
        values = values[:, ::-1] * (values > size * EPSILON * values[:, -1:])[:, ::-1]
        used = core.weight * core.correction + sums[:, -1:, -1]
        divisors = totals - center * used / totals
        axes = vectors.transpose(0, 2, 1)[:, ::-1]
        return deviations, scales, values * reciprocal(divisors), axes
