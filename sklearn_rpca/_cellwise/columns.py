"""The centre, scale, resolution and tails of each column, unmoved by bad cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._linear.scatter import is_varying, rounding_of
from .._numerics.arrays import Array
from .._numerics.weights import effective_count
from .._statistics.quantiles import Ranked, column_quantiles, quantile
from .._statistics.scales import shorth_scaling
from .cells import ON_GRID

# A level counts within this many typical distances of the median. Levels lie at whole
# multiples, so without the margin rounding would decide on those at the limit.
_LEVEL_REACH = 5 + ON_GRID
# A value with this share of a column, and this many rows, is one of its levels.
_LEVEL_SHARE = 0.002
_LEVEL_ROWS = 3
# A column has a resolution if its levels hold this share, and is constant if one does.
_MAJORITY = 0.75
# A value is gross past this many times the distance of every nearer one from the
# median, with the same margin.
_GROSS = 10 + ON_GRID
# At most this share of a column can be bad. If there is more, it holds two groups.
_MOST_BAD = 1 / 3
# A tail is measured at this quantile of the sizes within the limit. For n normal values
# that has a standard error of the second number over the root of n.
_UPPER = 0.95
_STANDARD_ERROR = 1.9
# The limit moves by this many times the excess of that quantile over the normal one.
_GROWTH = 3.0


def _most_bad(counts: Array) -> Array:
    """Return the bad cells that columns may have, with two standard errors to spare."""
    return _MOST_BAD * counts + 2 * np.sqrt(_MOST_BAD * (1 - _MOST_BAD) * counts)


def is_second_group(bad: Array, seen: Array, weights: Array) -> Array:
    """Mark the columns with too many bad cells; masks have shape (rows, features)."""
    return weights @ bad > _most_bad(weights @ seen)


def gross_bounds(rows: Array, weights: Array) -> Array:
    """Return the least and the greatest value in each column that is not gross.

    This comes first, so that a repeated code such as 9999 is never taken for a level.
    """
    medians = column_quantiles(rows, weights)
    distances = np.abs(rows - medians)
    order = np.argsort(distances, axis=0)
    ranked = np.take_along_axis(distances, order, axis=0)
    masses = weights[order] * ~np.isnan(ranked)
    totals = masses.sum(axis=0)
    beyond = totals - np.cumsum(masses, axis=0)
    edges = (ranked[1:] > _GROSS * ranked[:-1]) & (ranked[:-1] > rounding_of(medians))
    edges &= beyond[:-1] < np.minimum(_most_bad(totals), totals / 2) - 1e-9
    reach = _GROSS * ranked[:-1].min(axis=0, where=edges, initial=np.inf)
    return np.stack([medians - reach, medians + reach])


def _levels(
    values: Array, weights: Array, shorth: tuple[float, float]
) -> tuple[float, float, float, float] | None:
    """Return the centre, scale, step and origin of a column with many tied values."""
    distinct, places = np.unique(values, return_inverse=True)
    shares = np.bincount(places, weights) / weights.sum()
    repeats = np.bincount(places, np.maximum(weights, 1))
    is_level = (shares >= _LEVEL_SHARE) & (repeats >= _LEVEL_ROWS)
    # Not the commonest value, which a code for missing values may be.
    middle = quantile(distinct, shares)
    offsets = np.abs(distinct - middle)
    if is_level.sum() > 1 and shares @ is_level > _MAJORITY:
        gaps = np.diff(distinct[is_level])
        step = float(np.median(gaps))
        # Only evenly spaced levels tell which other values the column can take.
        even = np.abs(gaps / step - np.round(gaps / step)).max() < ON_GRID
        origin = middle if even else np.nan
        if even and shorth[1] > step / 2:
            # Rounding this fine leaves the shorth as it is without any.
            return *shorth, step, origin
        # A repeated bad value need not be gross, but is still far from the true levels.
        typical = quantile(offsets, shares * is_level, _MAJORITY)
        near = shares * (offsets <= _LEVEL_REACH * max(typical, step)) * is_level
        centre = np.average(distinct, weights=near)
        variance = np.average((distinct - centre) ** 2, weights=near)
        return float(centre), float(variance**0.5), step, origin
    if shares.max() <= 0.5:
        return None
    # The other values lie one step away or, if they are few, are exceptions.
    apart = quantile(offsets, shares * (offsets > 0)) * (shares.max() <= _MAJORITY)
    return middle, apart, 2 * apart, np.nan


@dataclass(slots=True)
class Columns:
    """Each column's ``centre``, its ``scale``, and the ``step`` between its levels.

    A constant column has a scale of 0, and a continuous one a step of 0. The levels
    lie whole steps from ``origin``. All have shape (features,).
    """

    centre: Array
    scale: Array
    step: Array
    origin: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> Columns:
        """Take the shorth of a continuous column, and the levels of a tied one."""
        seen = ~np.isnan(rows)
        origin = np.full(rows.shape[1], np.nan)
        step = np.zeros(rows.shape[1])
        centre, scale = shorth_scaling(rows, weights)
        ranked = np.sort(rows, axis=0)
        tied = (ranked[1:] == ranked[:-1]).any(axis=0) | (weights.max() > 1)
        for column in np.flatnonzero(tied & seen.any(axis=0)):
            own = seen[:, column]
            if found := _levels(
                rows[own, column], weights[own], (centre[column], scale[column])
            ):
                centre[column], scale[column], step[column], origin[column] = found
        return cls(centre, scale * is_varying(scale**2, centre), step, origin)

    def holds_two_groups(self, rows: Array, weights: Array, cutoff: float) -> Array:
        """Mark the columns in which too many values lie far from the centre."""
        far = np.abs(rows - self.centre) > cutoff * np.hypot(self.scale, self.step / 2)
        return is_second_group(far, ~np.isnan(rows), weights) & (self.scale > 0)


def _limit(sizes: Array, weights: Array, cutoff: float) -> float:
    """Let the limit on one side grow from the cutoff."""
    ranked = Ranked(sizes, weights)
    usual = ndtri(0.5 + _UPPER / 2) + _STANDARD_ERROR / effective_count(weights) ** 0.5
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
    split = np.zeros(residuals.shape[1], dtype=bool)
    for column, values in enumerate(residuals.T):
        for side, sizes in enumerate((-values, values)):
            if (own := sizes > 0).any():
                limits[side, column] = _limit(sizes[own], weights[own], cutoff)
        bad = (values < -limits[0, column]) | (values > limits[1, column])
        if is_second_group(bad, ~np.isnan(values), weights):
            split[column] = True
            extremes = np.array([-np.nanmin(values), np.nanmax(values)])
            limits[:, column] = np.maximum(limits[:, column], 1.5 * extremes)
    return limits / cutoff, split
