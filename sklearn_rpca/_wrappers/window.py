"""The last rows of a stream, and their moments without any subtraction.

A row that leaves is never subtracted, since a spike would leave its rounding behind.
Instead the *core* of rows that will stay for a while is summed once, and the few rows
at either edge are added to it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from .._linear.moments import Moments
from .._linear.scatter import column_scales, without_single_rounding
from .._numerics.arrays import DENSE_ENTRIES, EPSILON, Array, ones, reciprocal
from .._numerics.records import record, unsaved


def _moments(rows: Array, weights: Array, center: bool) -> Moments:
    nothing = Moments.empty(rows.shape[1], center=center)
    return (
        nothing.of_block(rows, weights, ones(len(rows))) if weights.any() else nothing
    )


@record("window")
@dataclass(slots=True)
class Window:
    """Up to ``size`` rows with their weights. ``n_seen`` rows have come in all."""

    size: int
    rows: Array
    weights: Array
    n_seen: int = 0
    _core: tuple[int, Moments] | None = unsaved()

    def followed_by(self, rows: Array, weights: Array) -> Window:
        """Return the window after more rows."""
        first = max(len(self.rows) + len(rows) - self.size, 0)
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
    def stride(self) -> int:
        """The most rows that :meth:`decompositions` takes at once."""
        return min(len(self.rows) // 4, DENSE_ENTRIES // 16 // self.rows.shape[1] ** 2)

    def decompositions(
        self,
        rows: Array,
        weights: Array,
        center: bool,
        standardize: bool,
        single: Array | bool,
    ) -> tuple[Array, Array, Array, Array] | None:
        """Decompose the window as it stands before each of a few further rows.

        Returns each row's centred and scaled values, the scales and the variances, in
        shape (rows, features), and the axes in shape (rows, features, features).
        None if the core has too little of the weight to centre on.
        """
        count, size = rows.shape
        held = len(self.rows)
        starts = np.maximum(held + np.arange(count) - self.size, 0)
        core = _moments(self.rows[starts[-1] :], self.weights[starts[-1] :], center)
        edges = [
            (
                self.rows[: starts[-1]][::-1],
                self.weights[: starts[-1]][::-1],
                starts[-1] - starts,
            ),
            (rows, weights, np.arange(count)),
        ]
        if core.weight <= sum(masses.sum() for _, masses, _ in edges) / 4:
            return None
        sums = np.zeros((count, size + 1, size + 1))
        used = np.full(count, core.weight * core.correction)
        for edge, masses, lengths in edges:
            terms = np.zeros((len(edge) + 1, size + 1))
            terms[1:, :-1] = edge - core.mean
            terms[1:, -1] = 1
            masses = np.append(0, masses)
            products = terms[:, :, None] * (terms * masses[:, None])[:, None]
            sums += np.cumsum(products, axis=0)[lengths]
            used = used + np.cumsum(masses * np.minimum(masses, 1))[lengths]
        totals = core.weight + sums[:, -1:, -1]
        shifts = center * sums[:, -1, :-1] / totals
        scatters = core.scatter.whole() + sums[:, :-1, :-1]
        scatters -= shifts[:, :, None] * (shifts * totals)[:, None]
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
        divisors = totals - center * used[:, None] / totals
        axes = vectors.transpose(0, 2, 1)[:, ::-1]
        return deviations, scales, values * reciprocal(divisors), axes
