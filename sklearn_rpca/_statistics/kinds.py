"""What kind each column is, and which values are far or absurd for it.

Every robust method reads a column through :class:`ColumnKinds`. A column is

- a *flag* if it has two values, however they are coded. Neither is ever unusual.
- *sparse* if one value fills over half of it. It is judged among its other values.
- *measured* otherwise. Each side of its median has a spread of its own.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import exprel, ndtri

from .._linear.scatter import rounding_of
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._numerics.units import UnitChange
from .quantiles import RankedColumns, quantile

# A value within this share of a step from a level is at that level.
ON_GRID = 0.01
# Values within this share of their column's span are the same, though units have moved.
SAME_VALUE = 1e-6
# A value with this share of a column, and this many rows, is one of its levels.
_LEVEL_SHARE = 0.002
_LEVEL_ROWS = 3
# A column has a resolution if its levels hold this share of it.
_LEVELLED = 0.75
# Beside values that never repeat, this share of a sparse column's others will do.
_LEAST_LEVELLED = 0.05
# A value is gross past this many times the distance of every nearer one from the
# median. Levels lie at whole multiples, so without the margin rounding would decide.
_GROSS = 10 + ON_GRID
# At most this share of a column can be bad. If there is more, it holds two groups.
_MOST_BAD = 1 / 3
# A side's spread is the distance from the median to its decile, and at least this share
# of the distance between the deciles.
_DECILES = np.array([0.1, 0.5, 0.9])
_LEAST_SPREAD = 0.2
# A fence lies this many spreads out: 3.8 deviations of a normal column.
_FENCE = 3 + ON_GRID
NORMAL_FENCE = _FENCE * ndtri(_DECILES[-1])
# A side is long at this many times the other, and this many over the root of the rows.
_LOPSIDED = 1.3
_LOPSIDED_BY_CHANCE = 6.0
# A value is absurd at this many times the distance that one value in 2,000 reaches,
# under a log-normal tail whose sides differ as the column's do, up to this ratio.
_ABSURD = 4
_RARE = 1 / 2000
_MOST_LOPSIDED = 50


def most_bad(counts: Array) -> Array:
    """Return the bad cells that columns may have, with two standard errors to spare."""
    return _MOST_BAD * counts + 2 * np.sqrt(_MOST_BAD * (1 - _MOST_BAD) * counts)


def may_be_tied(rows: Array, weights: Array) -> bool:
    """Tell quickly whether some column can be a flag or sparse."""
    if weights.min() < weights.max() or len(rows) < 2 * _LEVEL_ROWS:
        return True
    ranked = np.sort(np.ascontiguousarray(rows.T), axis=1)
    steps = np.diff(ranked, axis=1)
    counts = (~np.isnan(ranked)).sum(axis=1)
    # Half of what is left without the gross values would be one value.
    repeats = 4 * ((steps == 0).sum(axis=1) + 1) >= counts
    if (counts[repeats] < len(rows)).any():
        return True
    ranked = ranked[repeats]
    has_mode = (_shortest_halves(ranked) == 0) | ((steps[repeats] > 0).sum(axis=1) <= 2)
    return bool((has_mode | _may_have_void(ranked)).any())


def _shortest_halves(ranked: Array) -> Array:
    """Return the least span of half of each line of sorted values."""
    half = (ranked.shape[1] - 1) // 2
    return (ranked[:, half:] - ranked[:, : ranked.shape[1] - half]).min(axis=1)


def _may_have_void(ranked: Array) -> Array:
    """Mark the lines of sorted, complete values whose steps are not all too short."""
    steps = np.diff(ranked, axis=1)
    least = steps.min(axis=1, where=steps > 0, initial=np.inf)
    inner = np.maximum(least, _shortest_halves(ranked) / 2)
    return steps.max(axis=1, initial=0) >= (_GROSS - 2) * inner


def _gross_reach(columns: RankedColumns, medians: Array) -> Array:
    """Return the distance from each median past which a void parts off a minority."""
    if columns.is_plain and not _may_have_void(columns.values).any():
        return np.full(len(medians), np.inf)
    distances = np.abs(columns.values - medians[:, None])
    # A stable sort merges the two ordered halves in one pass.
    order = np.argsort(distances, axis=1, kind="stable")
    distances = np.take_along_axis(distances, order, axis=1)
    masses = np.take_along_axis(columns.masses, order, axis=1)
    totals = masses.sum(axis=1, keepdims=True)
    others = masses.sum(axis=1, keepdims=True, where=distances > 0)
    # In place, since each of these arrays is as large as the sample.
    reached = np.cumsum(masses, axis=1, out=masses)
    beyond = np.subtract(totals, reached, out=reached)[:, :-1]
    inner = distances[:, :-1]
    outer = distances[:, 1:]
    voids = (outer > _GROSS * inner) & (inner > rounding_of(medians[:, None]))
    voids &= beyond < np.minimum(most_bad(totals), totals / 2) - 1e-9
    is_sparse = others < totals / 2
    if (voids & is_sparse).any():
        # A sparse column's real values may lie far beyond a few small ones. There a
        # void counts if it is vast, or if most columns have one before the same code.
        is_code = outer == np.fmax.reduce(distances, axis=1, keepdims=True)
        is_minority = beyond < others / 2
        vast = (outer > _GROSS**2 * inner) & (is_code | is_minority)
        lines, places = np.nonzero(voids)
        values = columns.values[lines, order[lines, places + 1]]
        codes, counts = np.unique(values, return_counts=True)
        shared = np.isin(values, codes[counts > max(len(voids) / 2, 1)])
        voids[lines, places] = (~is_sparse | vast)[lines, places] | shared
    return _GROSS * inner.min(axis=1, where=voids, initial=np.inf)


def _is_flag(columns: RankedColumns, among: Array) -> Array:
    """Mark the columns with two values, besides any gaps filled with their mean."""
    low, high = columns.extremes(among)
    between = among & (columns.values > low[:, None]) & (columns.values < high[:, None])
    fill, other_fill = columns.extremes(between)
    masses = columns.masses * among
    offsets = np.where(masses > 0, columns.values - low[:, None], 0)
    mean = low + (masses * offsets).sum(axis=1) * reciprocal(masses.sum(axis=1))
    # The mean may have been taken over other rows than these.
    is_mean = np.abs(fill - mean) < np.minimum(mean - low, high - mean) / 2
    is_filled = (
        is_mean & (fill == other_fill) & (np.abs(fill - mean) < (high - low) / 20)
    )
    return (low < high) & (is_filled | ~between.any(axis=1))


def _rare_reach(spreads: Array, sides: Array) -> Array:
    """Carry spreads on to a rare value, along Tukey's g-distribution (Hoaglin 1985)."""
    ratios = sides * reciprocal(np.maximum(sides[::-1], sides / _MOST_LOPSIDED))
    decile = ndtri(_DECILES[-1])
    rare = ndtri(1 - _RARE)
    skew = np.log(np.maximum(ratios, 1)) / decile
    return spreads * rare * exprel(skew * rare) / (decile * exprel(skew * decile))


def _outside(block: Array, limits: Array) -> Array:
    return (block < limits[0]) | (block > limits[1])


@record
class ColumnKinds:
    """The masks of the ``flags`` and of the ``sparse`` columns, and three intervals.

    ``usual`` is each column's median, which is the commonest value of those two kinds.
    A value outside the ``fences`` is far. One outside the ``bounds`` is absurd, and one
    outside ``gross`` is parted from the others by a void. Each has shape (2, features).
    """

    flags: Array
    sparse: Array
    usual: Array
    fences: Array
    bounds: Array
    gross: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> ColumnKinds:
        """Read the columns of rows that all have weight, and that may have gaps."""
        columns = RankedColumns(rows, weights)
        values = columns.values
        seen = columns.masses > 0
        # Gross values go first, so that a code such as 9999 is not taken for a level.
        medians = columns.at(_DECILES[1:2])[0]
        reach = np.where(
            _is_flag(columns, seen), np.inf, _gross_reach(columns, medians)
        )
        gross = np.stack([medians - reach, medians + reach])
        inside = seen & ~_outside(values, gross[:, :, None])

        usual = columns.at(_DECILES[1:2], inside)[0]
        others = inside & (values != usual[:, None])
        least, greatest = levels = columns.extremes(inside)
        varies = greatest - least > 2 * rounding_of(usual)
        flags = varies & _is_flag(columns, inside)
        shares = [(columns.masses * part).sum(axis=1) for part in (others, inside)]
        sparse = varies & ~flags & (2 * shares[0] < shares[1] * (1 - 1e-9))

        low, middle, high = columns.at(
            _DECILES, np.where(sparse[:, None], others, inside)
        )
        sides = np.stack([middle - low, high - middle])
        spreads = np.maximum(sides, _LEAST_SPREAD * (high - low))
        # Away from the usual value, the step to it is a spread too.
        spreads = np.maximum(spreads, [usual - middle, middle - usual])
        outwards = np.array([[-1.0], [1.0]])
        fences = middle + outwards * _FENCE * spreads
        fences = np.stack([np.minimum(fences[0], usual), np.maximum(fences[1], usual)])
        reach = np.maximum(_rare_reach(spreads, sides), np.abs(fences - middle))
        bounds = middle + outwards * _ABSURD * reach

        fences = np.where(flags, levels, fences)
        bounds = np.where(flags, levels + outwards * (greatest - least), bounds)
        # A column without spread gives no measure of what is absurd.
        bounds = np.where(varies, bounds, outwards * np.inf)
        bounds = np.clip(bounds, *gross)
        return cls(flags, sparse, usual, np.clip(fences, *bounds), bounds, gross)

    def moved(self, change: UnitChange) -> ColumnKinds:
        """Return the kinds of the same columns in other units."""
        intervals = map(change, (self.usual, self.fences, self.bounds, self.gross))
        return ColumnKinds(self.flags, self.sparse, *intervals)

    def departs(self, block: Array) -> Array:
        """Mark the cells that are not their column's usual value, rounding apart."""
        return np.abs(block - self.usual) > SAME_VALUE * np.diff(self.fences, axis=0)[0]

    def with_rare_values(self, varying: Array) -> ColumnKinds:
        """Take for flags the columns that were constant here, but are ``varying``."""
        constant = (self.fences[0] == self.fences[1]) & ~self.sparse
        return replace(self, flags=self.flags | (constant & varying))

    def without_sparse(self) -> ColumnKinds:
        """Take the sparse columns for measured ones."""
        return replace(self, sparse=np.zeros_like(self.sparse))

    @property
    def tied(self) -> Array:
        """The mask of the flags and the sparse columns."""
        return self.flags | self.sparse

    @property
    def measured(self) -> Array:
        """The mask of the other columns, but for the constant ones."""
        return ~self.tied & (self.fences[0] < self.fences[1])

    def long_sides(self, n_rows: float) -> Array:
        """Mark the sides, in shape (2, features), that reach clearly the further."""
        reaches = np.abs(self.fences - self.usual)
        ratio = _LOPSIDED + _LOPSIDED_BY_CHANCE / n_rows**0.5
        return (reaches > ratio * reaches[::-1]) & ~self.flags

    def is_far(self, block: Array) -> Array:
        """Mark the cells outside the fences."""
        return _outside(block, self.fences)

    def is_absurd(self, block: Array) -> Array:
        """Mark the cells outside the bounds."""
        return _outside(block, self.bounds)

    def is_gross(self, block: Array) -> Array:
        """Mark the cells beyond a void."""
        return _outside(block, self.gross)

    def is_shared_code(self, rows: Array) -> Array:
        """Mark the cells that hold a value which is gross in most of the columns."""
        gross = self.is_gross(rows)
        values, counts = np.unique(rows[gross], return_counts=True)
        if not len(values):
            return gross
        is_code = rows == values[counts.argmax()]
        return is_code & ((is_code & gross).any(axis=0).mean() > 0.5)


def levels_of(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the values that a column repeats, and their shares of it.

    Both are empty unless there are several, and they hold most of the column.
    """
    distinct, places = np.unique(values, return_inverse=True)
    shares = np.bincount(places, weights) / weights.sum()
    repeats = np.bincount(places, np.maximum(weights, 1))
    is_level = (shares >= _LEVEL_SHARE) & (repeats >= _LEVEL_ROWS)
    is_level &= is_level.sum() > 1 and shares @ is_level > _LEVELLED
    return distinct[is_level], shares[is_level]


def _holds_the_others(values: Array, weights: Array, usual: float) -> bool:
    """Tell whether a sparse column's other values are levels, but for some dirt.

    A few equal amounts come about by chance, and then other amounts come in pairs too.
    """
    levels, _ = levels_of(values, weights)
    others = weights * (values != usual)
    stray = ~np.isin(values, levels)
    share = 1 - others @ stray / others.sum()
    n_stray = np.maximum(weights[stray], 1).sum()
    are_single = len(np.unique(values[stray])) >= n_stray
    return bool(share > (_LEAST_LEVELLED if are_single else 0.5))


def resolution(rows: Array, weights: Array, kinds: ColumnKinds) -> Array:
    """Return each column's grid: an origin and a step, as two rows.

    The step is the usual one between its levels, or 0 if it has none. The origin is a
    level if they are evenly spaced, since only then do they tell which other values the
    column can take. Otherwise it is NaN.
    """
    grid = np.tile([[np.nan], [0.0]], rows.shape[1])
    ranked = np.sort(rows, axis=0)
    has_ties = (ranked[1:] == ranked[:-1]).any(axis=0) | (weights.max() > 1)
    for column in np.flatnonzero(has_ties & ~np.isnan(ranked[0]) & ~kinds.flags):
        seen = ~np.isnan(rows[:, column])
        values = rows[seen, column]
        levels, shares = levels_of(values, weights[seen])
        if not len(levels) or (
            kinds.sparse[column]
            and not _holds_the_others(values, weights[seen], kinds.usual[column])
        ):
            continue
        gaps = np.diff(levels)
        step = np.median(gaps)
        is_even = np.abs(gaps / step - np.round(gaps / step)).max() < ON_GRID
        grid[:, column] = quantile(levels, shares) if is_even else np.nan, step
    return grid


def is_off_grid(block: Array, grid: Array) -> Array:
    """Mark the cells that lie between evenly spaced levels."""
    steps = (block - grid[0]) / np.where(grid[1] > 0, grid[1], np.nan)
    return np.abs(steps - np.round(steps)) > ON_GRID
