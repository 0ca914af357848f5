"""The centre, scale, resolution and tails of each column, unmoved by bad cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._linear.moments import Observed
from .._linear.scatter import is_varying
from .._numerics.arrays import Array, reciprocal
from .._numerics.weights import effective_count
from .._statistics.kinds import (
    ON_GRID,
    ColumnKinds,
    is_off_grid,
    levels_of,
    most_bad,
    resolution,
)
from .._statistics.quantiles import Ranked, quantile
from .._statistics.scales import shorth_scaling

# A level counts within this many typical distances of the median. Levels lie at whole
# multiples, so without the margin rounding would decide on those at the limit.
_LEVEL_REACH = 5 + ON_GRID
# A table is dirty if nearly every column has this many odd cells. A column's own number
# stays within this many standard errors of that of the cleaner columns.
_LEAST_DIRT = 5
_BY_CHANCE = 4
# A column with more real values than this is likely to have yet others.
_MOST_LISTED = 10
# A tail is measured at this quantile of the sizes within the limit. For n normal values
# that has a standard error of the second number over the root of n.
_UPPER = 0.95
_NORMAL_UPPER = float(ndtri(0.5 + _UPPER / 2))
_STANDARD_ERROR = 1.9
# The limit moves by this many times the excess of that quantile over the normal one.
_GROWTH = 3.0


def is_second_group(bad: Array, seen: Array, weights: Array) -> Array:
    """Mark the columns with too many bad cells; masks have shape (rows, features)."""
    return weights @ bad > most_bad(weights @ seen)


def _is_stray(rows: Array, weights: Array, kinds: ColumnKinds) -> Array:
    """Mark a sparse column's unrepeated values, if dirt elsewhere accounts for them."""
    grid = resolution(rows, weights, kinds)
    seen = weights @ ~np.isnan(rows)
    odd = weights @ (kinds.is_far(rows) | is_off_grid(rows, grid)) * reciprocal(seen)
    unknown = kinds.sparse & np.isnan(grid[0])
    stray = np.zeros(rows.shape, dtype=bool)
    if not (witnesses := ~unknown & ~kinds.flags).any():
        return stray
    # Some columns have long tails, but dirt is in nearly all of them.
    low, middle = np.quantile(odd[witnesses], [0.1, 0.5])
    expected = min(middle, 2 * low) * seen
    for column in np.flatnonzero(unknown & (expected > _LEAST_DIRT)):
        _, places = np.unique(rows[:, column], return_inverse=True)
        repeats = np.bincount(places, np.maximum(weights, 1))[places]
        single = (repeats < 2) & ~np.isnan(rows[:, column])
        if weights @ single <= expected[column] + _BY_CHANCE * expected[column] ** 0.5:
            stray[:, column] = single
    return stray


def only_values(rows: Array, weights: Array, kinds: ColumnKinds) -> Array | None:
    """List the values of each flag or sparse column that holds nothing else but dirt.

    Such a column cannot tell dirt from its real values, but the other columns may show
    what the dirt is like. The list has shape (values, features), with NaN to spare.
    """
    if not kinds.tied.any():
        return None
    stray = _is_stray(rows, weights, kinds)
    dirt = stray | (kinds.is_shared_code(rows) & kinds.flags)
    dirt &= rows != kinds.usual
    listed = np.full((_MOST_LISTED, rows.shape[1]), np.nan)
    for column in np.flatnonzero(dirt.any(axis=0)):
        values = np.unique(rows[~dirt[:, column] & ~np.isnan(rows[:, column]), column])
        if len(values) <= _MOST_LISTED:
            listed[: len(values), column] = values
    used = ~np.isnan(listed).all(axis=1)
    return listed[used] if used.any() else None


def _scaling_of_levels(
    values: Array, weights: Array, step: float
) -> tuple[float, float]:
    """Return the mean and the deviation of the levels near the median."""
    levels, shares = levels_of(values, weights)
    offsets = np.abs(levels - quantile(values, weights))
    # A repeated bad value need not be gross, but is still far from the true levels.
    typical = quantile(offsets, shares, 0.75)
    near = shares * (offsets <= _LEVEL_REACH * max(typical, step))
    centre = np.average(levels, weights=near)
    return centre, np.average((levels - centre) ** 2, weights=near) ** 0.5


@dataclass(slots=True)
class Columns:
    """Each column's ``centre`` and ``scale``, and the ``grid`` of its resolution.

    A constant column has a scale of 0. ``tied`` marks the flags and sparse columns.
    """

    centre: Array
    scale: Array
    grid: Array
    tied: Array

    @classmethod
    def of(cls, rows: Array, weights: Array, kinds: ColumnKinds) -> Columns:
        """Take the shorth of a column, unless its levels are coarse or it is tied."""
        centre, scale = shorth_scaling(rows, weights)
        grid = resolution(rows, weights, kinds)
        origin, step = grid
        # Fine rounding leaves the shorth as it is without any.
        is_fine = ~np.isnan(origin) & (scale > step / 2)
        for column in np.flatnonzero((step > 0) & ~is_fine & ~kinds.tied):
            seen = ~np.isnan(rows[:, column])
            centre[column], scale[column] = _scaling_of_levels(
                rows[seen, column], weights[seen], step[column]
            )
        if kinds.tied.any():
            odd = kinds.is_far(rows) | is_off_grid(rows, grid)
            ordinary = Observed.of_block(np.where(odd, np.nan, rows), weights)
            centre = np.where(kinds.tied, ordinary.means, centre)
            scale = np.where(kinds.tied, np.sqrt(ordinary.variances), scale)
        return cls(centre, scale * is_varying(scale**2, centre), grid, kinds.tied)

    def holds_two_groups(self, rows: Array, weights: Array, cutoff: float) -> Array:
        """Mark the measured columns with too many values far from the centre."""
        reach = cutoff * np.hypot(self.scale, self.grid[1] / 2)
        far = np.abs(rows - self.centre) > reach
        judged = (self.scale > 0) & ~self.tied
        return is_second_group(far, ~np.isnan(rows), weights) & judged


def long_tails(rows: Array, bad: Array, weights: Array) -> Array | None:
    """Return the fence of each column's long side, in the row of that side, or NaN."""
    # Bad cells on one side must not pass for a skew.
    kinds = ColumnKinds.of(np.where(bad, np.nan, rows), weights)
    is_long = kinds.long_sides(effective_count(weights)) & kinds.measured
    if not is_long.any():
        return None
    return np.where(is_long, ColumnKinds.of(rows, weights).fences, np.nan)


def _limit(sizes: Array, weights: Array, cutoff: float) -> float:
    """Let the limit on one side grow from the cutoff."""
    ranked = Ranked(sizes, weights)
    usual = _NORMAL_UPPER + _STANDARD_ERROR / effective_count(weights) ** 0.5
    return ranked.grown(
        cutoff, lambda count: cutoff + _GROWTH * (ranked.at(_UPPER, count) - usual)
    )[0]


def tail_stretches(
    residuals: Array, weights: Array, cutoff: float
) -> tuple[Array, Array]:
    """Return what divides each column's negative residuals, and its positive ones.

    A gap is NaN. Also marks the columns that hold two groups, whose limits then admit
    every residual.
    """
    limits = np.full((2, residuals.shape[1]), float(cutoff))
    for side, sizes in enumerate((-residuals, residuals)):
        # A limit grows only if the upper quantile of the sizes within it is too high.
        within = (sizes > 0) & (sizes <= cutoff * (1 + 1e-9))
        high = weights @ (within & (sizes > _NORMAL_UPPER))
        for column in np.flatnonzero(high > (1 - _UPPER) * (weights @ within) - 1e-9):
            if (own := sizes[:, column] > 0).any():
                limits[side, column] = _limit(sizes[own, column], weights[own], cutoff)
    bad = (residuals < -limits[0]) | (residuals > limits[1])
    split = is_second_group(bad, ~np.isnan(residuals), weights)
    extremes = np.stack([-np.fmin.reduce(residuals), np.fmax.reduce(residuals)])
    limits = np.where(split, np.maximum(limits, 1.5 * extremes), limits)
    return limits / cutoff, split
