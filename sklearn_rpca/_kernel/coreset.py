"""A bounded set of weighted rows that stands for an unbounded stream."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve

from .._numerics.arrays import TINY, Array, ones, squared_norms
from .._numerics.records import record
from .._numerics.rows import Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Discounts, Weights
from .._statistics.sampling import WeightedRows, representative_sample, spaced_rows
from .functions import SHARPNESS, gaussian, median_distance

# Rows whose kernel value is within this of 1 are as good as one row.
_COINCIDENT = 2e-3
# A smaller squared distance is rounding, in single precision.
_SAME = 1e-6
# Keeps the calibration from trading large weights between near neighbours.
_RIDGE = 1e-5
# Between the kernel's first power, for its mean, and second, for its covariance.
_CALIBRATION_POWER = 1.5
# Masses stay positive: each of these steps may divide one by this at most.
_N_CALIBRATIONS = 2
_MOST_SHRINKAGE = 5
# A fitted table keeps this many sizes of rows, as it may never need thinning.
_SIZES_AFTER_FIT = 4


def _cheapest_pairs(points: Array, masses: Array, count: int) -> Array:
    """Pick up to ``count`` disjoint pairs of light, near rows, as two rows."""
    # Rough costs will do, in half the time.
    single = points.astype(np.float32)
    norms = squared_norms(single)
    costs = np.column_stack([single, norms]) @ np.vstack(
        [-2 * single.T, np.ones_like(norms)]
    )
    costs += norms
    # This distance levels off, so that far outliers cannot fill the store.
    np.clip(costs, _SAME, 1 / _SAME, out=costs)
    costs /= 1 + costs
    costs *= np.maximum(masses / masses.max(), 1e-30).astype(np.float32)
    np.fill_diagonal(costs, np.inf)
    partners = costs.argmin(axis=1)
    best = costs[np.arange(len(costs)), partners] * masses
    taken = set()
    pairs = []
    for row in np.argsort(best, kind="stable")[: 2 * count].tolist():
        partner = int(partners[row])
        if row not in taken and partner not in taken:
            taken |= {row, partner}
            pairs.append((row, partner))
    return np.array(pairs[:count]).T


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
class Coreset:
    """Rows with weights and discounts, which are thinned to ``size`` now and then.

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
    # What changes of units may have done to the rows.
    rounding: float = 0.0

    def moved(self, change: UnitChange) -> Coreset:
        """Return the same rows in other units."""
        rounding = max(self.rounding, change.rounding)
        return replace(self, rows=change(self.rows), rounding=rounding)

    def probes(self, count: int) -> WeightedRows:
        """Return up to so many rows, spread evenly over the weight."""
        counted = self.weights * self.discounts
        if not counted.any():
            return np.zeros((1, self.rows.shape[1])), ones(1)
        places = spaced_rows(np.arange(len(counted)), counted, count)
        places, repeats = np.unique(places, return_counts=True)
        return self.rows[places], 1.0 * repeats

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

    def extended(
        self, rows: Array, weights: Weights, discounts: Discounts, fade: float
    ) -> Coreset:
        """Return the coreset after more rows, which have aged its own by ``fade``."""
        return replace(
            self,
            rows=np.vstack([self.rows, rows]),
            weights=np.concatenate([self.weights, weights]),
            discounts=np.concatenate([fade * self.discounts, discounts]),
        )

    def within(self, n_sizes: float) -> Coreset:
        """Thin the earliest rows, as often as there are so many sizes of them."""
        state = self
        while len(state.rows) >= (most := int(n_sizes * self.size)):
            state = state.thinned(most)
        return state

    def thinned(self, n_rows: int) -> Coreset:
        """Thin the earliest ``n_rows`` to ``size``, whatever has arrived after them."""
        rows = self.rows.copy()
        weights: Array = self.weights.copy()
        counted = self.weights * self.discounts
        masses = counted[:n_rows] / max(counted[:n_rows].max(), TINY)
        digits, powers = np.frexp(np.maximum(masses, 1e-100))
        # The last digits depend on the chunking, and calibration would magnify them.
        masses = np.ldexp(digits.astype(np.float32).astype(np.float64), powers)
        points = rows[:n_rows] - np.median(rows[:n_rows], axis=0)
        points = points if self.width is None else points / self.width
        points *= np.sqrt(SHARPNESS) / np.sqrt(median_distance(points, masses))
        np.clip(points, -1e15, 1e15, out=points)

        moved = points.copy()
        joined = masses.copy()
        kept = np.arange(n_rows)
        random = np.random.default_rng([self.seed, self.n_thinnings])
        while (surplus := min(len(kept) - self.size, self.size // 4)) > 0:
            window = kept[: self.size + surplus]
            pairs = window[_cheapest_pairs(moved[window], joined[window], surplus)]
            coincide = squared_norms(moved[pairs[0]] - moved[pairs[1]]) < _COINCIDENT
            totals = joined[pairs].sum(axis=0)
            # A survivor drawn in proportion to its mass leaves every moment unbiased.
            swap = random.random(len(totals)) * totals > joined[pairs[0]]
            first, second = np.where(swap, pairs[::-1], pairs)
            # For rows that nearly coincide, their centroid loses less than a draw does.
            pull = (coincide * joined[second] / totals)[:, None]
            for values in rows, moved:
                values[first] += pull * (values[second] - values[first])
            for values in weights, counted, joined:
                values[first] += values[second]
            kept = np.setdiff1d(kept, second, assume_unique=True)

        factors = np.ones(len(rows) - n_rows + self.size)
        factors[: self.size] = _calibration(moved[kept], joined[kept], points, masses)
        kept = np.append(kept, np.arange(n_rows, len(rows)))
        discounts = counted[kept] / weights[kept]
        # A gain first undoes a row's ageing, or its weight could grow without bound.
        newest = self.discounts[:n_rows].max()
        renewal = np.clip(
            newest / np.maximum(discounts, TINY), 1, np.maximum(factors, 1)
        )
        return replace(
            self,
            rows=rows[kept],
            weights=weights[kept] * factors / renewal,
            discounts=discounts * renewal,
            n_thinnings=self.n_thinnings + 1,
        )
