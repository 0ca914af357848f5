"""A bounded set of weighted rows that stands for an unbounded stream."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve

from .._numerics.arrays import TINY, Array, ones
from .._numerics.records import record
from .._numerics.rows import Rows
from .._numerics.weights import Discounts, Weights, ageing
from .._statistics.sampling import representative_sample
from .functions import SHARPNESS, gaussian, median_distance, squared_distances

# Rows whose kernel value is within this of 1 are as good as one row.
_COINCIDENT = 2e-3
# Keeps the calibration from trading large weights between near neighbours.
_RIDGE = 1e-5
# Between the kernel's first power, for its mean, and second, for its covariance.
_CALIBRATION_POWER = 1.5
# Masses stay positive: each of these steps may divide one by this at most.
_N_CALIBRATIONS = 3
_MOST_SHRINKAGE = 5
# A fitted table keeps this many sizes of rows, as it may never need thinning.
_SIZES_AFTER_FIT = 4


def _cheapest_pairs(costs: Array, count: int) -> Array:
    """Pick disjoint pairs greedily from a matrix of costs, which is overwritten."""
    np.fill_diagonal(costs, np.inf)
    partners = costs.argmin(axis=1)
    best = costs[np.arange(len(costs)), partners]
    taken = np.zeros(len(costs))
    pairs: list[list[int]] = []
    while len(pairs) < count:
        row = int(best.argmin())
        if taken[partners[row]]:
            partners[row] = (costs[row] + taken).argmin()
            best[row] = costs[row, partners[row]]
        else:
            pair = [row, partners[row]]
            taken[pair] = best[pair] = np.inf
            pairs.append(pair)
    return np.array(pairs)


def _calibration(
    points: Array, masses: Array, originals: Array, original_masses: Array
) -> Array:
    """Return factors for ``masses`` that match the originals' mean in feature space."""
    gram = gaussian(points, points, _CALIBRATION_POWER)
    target = gaussian(points, originals, _CALIBRATION_POWER) @ original_masses
    # Without a floor, the factorisation would crawl through denormal numbers.
    np.maximum(gram, 1e-20, out=gram)
    # NumPy factors an order of 1,024 half as fast: its strides collide in the cache.
    # Rows of the identity change the order, and leave the solution as it is.
    size = len(masses)
    padding = 8
    padded = np.eye(size + padding)
    system = padded[:size, :size]
    current = masses
    for _ in range(_N_CALIBRATIONS):
        # Steps shrink with a row's mass, so those that near zero pass their part on.
        roots = np.sqrt(current / current.mean())
        np.multiply(gram, roots, out=system)
        system *= roots[:, None]
        system.flat[:: size + 1] += _RIDGE
        # SciPy's own threads would contend with NumPy's, which made the matrix.
        factor = np.linalg.cholesky(padded.T).T, False
        misfit = np.pad(roots * (target - gram @ current), (0, padding))
        step = roots * cho_solve(factor, misfit, check_finite=False)[:size]
        current = np.maximum(current + step, current / _MOST_SHRINKAGE)
    return current / masses * (masses.sum() / current.sum())


@record
class Arrivals:
    """Rows that wait to enter a coreset, whose own rows they have aged by ``fade``."""

    rows: Array
    weights: Weights
    discounts: Discounts
    fade: float = 1.0

    @classmethod
    def empty(cls, n_features: int) -> Arrivals:
        """Return no rows."""
        return cls(np.empty((0, n_features)), ones(0), ones(0))

    def updated(self, block: Array, weights: Array, decay: float) -> Arrivals:
        """Add the rows that have weight; all of them age the earlier ones."""
        present = weights > 0
        fade = decay ** len(block)
        return Arrivals(
            np.vstack([self.rows, block[present]]),
            np.concatenate([self.weights, weights[present]]),
            np.concatenate([fade * self.discounts, ageing(len(block), decay)[present]]),
            fade * self.fade,
        )


@record
class Coreset:
    """Rows with weights and discounts, thinned to ``size`` when a quarter over it.

    Thinning joins light rows that lie close, measured in units of ``width``. So a new
    or rare cluster keeps its rows, and a lone outlier keeps its small weight. The
    weights are then tuned to undo what the joins did to the moments.
    """

    rows: Array
    weights: Weights
    discounts: Discounts
    size: int
    width: Array | None
    seed: int
    n_thinnings: int = 0

    def standing_for(
        self, rows: Rows, weights: Weights, discounts: Discounts
    ) -> Coreset:
        """Return a coreset of a fitted table, to be thinned if more rows follow."""
        counted = weights * discounts
        if np.count_nonzero(counted) <= _SIZES_AFTER_FIT * self.size:
            kept = np.flatnonzero(counted)
            return replace(
                self,
                rows=rows.take(kept),
                weights=weights[kept],
                discounts=discounts[kept],
            )
        sample, counts = representative_sample(
            rows, counted, _SIZES_AFTER_FIT * self.size
        )
        counts = counts * (counted.sum() / counts.sum())
        return replace(self, rows=sample, weights=counts, discounts=ones(len(sample)))

    def extended(self, arrivals: Arrivals) -> Coreset:
        """Return the coreset after more rows."""
        state = replace(
            self,
            rows=np.vstack([self.rows, arrivals.rows]),
            weights=np.concatenate([self.weights, arrivals.weights]),
            discounts=np.concatenate(
                [arrivals.fade * self.discounts, arrivals.discounts]
            ),
        )
        while len(state.rows) >= self.size + self.size // 4:
            state = state._thinned(self.size // 4)
        return state

    def _thinned(self, count: int) -> Coreset:
        """Remove ``count`` of the earliest rows, whatever has arrived after them."""
        span = slice(self.size + count)
        masses = self.weights[span] * self.discounts[span]
        digits, powers = np.frexp(np.maximum(masses / max(masses.max(), TINY), 1e-100))
        # The last digits depend on the chunking, and calibration would magnify them.
        masses = np.ldexp(digits.astype(np.float32).astype(np.float64), powers)
        points = self.rows[span] - np.median(self.rows[span], axis=0)
        points = points if self.width is None else points / self.width
        points *= np.sqrt(SHARPNESS) / np.sqrt(median_distance(points, masses))
        np.clip(points, -1e15, 1e15, out=points)
        gaps = squared_distances(points, points)
        # This distance levels off, so that far outliers cannot fill the store.
        np.maximum(gaps, 0, out=gaps)
        gaps /= 1 + gaps
        first, second = _cheapest_pairs(gaps * masses * masses[:, None], count).T
        # A survivor drawn in proportion to its mass leaves every moment unbiased.
        random = np.random.default_rng([self.seed, self.n_thinnings])
        swap = random.random(count) * (masses[first] + masses[second]) > masses[first]
        first, second = np.where(swap, second, first), np.where(swap, first, second)
        weights: Array = self.weights.copy()
        counted = self.weights * self.discounts
        weights[first] += weights[second]
        counted[first] += counted[second]
        # For rows that nearly coincide, their centroid loses less than a draw does.
        rows = self.rows.copy()
        pull = masses[second] / (masses[first] + masses[second])
        pull *= gaps[first, second] < _COINCIDENT
        moved = points.copy()
        joined = masses.copy()
        for values in (rows, moved):
            values[first] += pull[:, None] * (values[second] - values[first])
        joined[first] += joined[second]
        discounts = np.delete(counted / weights, second)
        weights = np.delete(weights, second)
        factors = np.ones(len(weights))
        factors[: self.size] = _calibration(
            np.delete(moved, second, axis=0), np.delete(joined, second), points, masses
        )
        # A gain first undoes a row's ageing, or its weight could grow without bound.
        newest = self.discounts[span].max()
        renewal = np.clip(
            newest / np.maximum(discounts, TINY), 1, np.maximum(factors, 1)
        )
        return replace(
            self,
            rows=np.delete(rows, second, axis=0),
            weights=weights * factors / renewal,
            discounts=discounts * renewal,
            n_thinnings=self.n_thinnings + 1,
        )
