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

# A level counts within this many typical distances of the commonest one.
_LEVEL_REACH = 5
# A value with this share of a column, and this many rows, is one of its levels.
_LEVEL_SHARE = 0.002
_LEVEL_ROWS = 3
# A column is discrete if its levels hold this share, and constant if one level does.
_MAJORITY = 0.75
# A value is gross at this many times the distance of every nearer one from the median.
_GROSS = 10
# At most this share of a column can be bad. If there is more, it holds two groups.
_MOST_BAD = 1 / 3
# A tail is measured at this quantile of the sizes within the limit. For n normal values
# that has a standard error of the second number over the root of n.
_UPPER = 0.95
_STANDARD_ERROR = 1.9
# The limit moves by this many times the excess of that quantile over the normal one.
_GROWTH = 3.0


def is_second_group(bad: Array, seen: Array, weights: Array) -> Array:
    """Mark the columns with too many bad cells, by more than two standard errors."""
    counts = weights @ seen
    chance = 2 * np.sqrt(_MOST_BAD * (1 - _MOST_BAD) * counts)
    return np.asarray(weights @ bad > _MOST_BAD * counts + chance)


def gross_bounds(rows: Array, weights: Array) -> Array:
    """Return the least and the greatest value in each column that is not gross.

    This comes first, so that a repeated code such as 9999 is never taken for a level.
    """
    medians = column_quantiles(rows, weights)
    distances = np.abs(rows - medians)
    order = np.argsort(distances, axis=0)
    ranked = np.take_along_axis(distances, order, axis=0)
    masses = weights[order] * ~np.isnan(ranked)
    beyond = masses.sum(axis=0) - np.cumsum(masses, axis=0)
    edges = (ranked[1:] > _GROSS * ranked[:-1]) & (ranked[:-1] > rounding_of(medians))
    edges &= beyond[:-1] < (_MOST_BAD - 1e-9) * masses.sum(axis=0)
    reach = _GROSS * ranked[:-1].min(axis=0, where=edges, initial=np.inf)
    return np.stack([medians - reach, medians + reach])


def _levels(values: Array, weights: Array) -> tuple[float, float, float] | None:
    """Return the centre, scale and step of a column in which many values are tied."""
    distinct, places = np.unique(values, return_inverse=True)
    masses = np.bincount(places, weights)
    total = weights.sum()
    rows = np.bincount(places, np.maximum(weights, 1))
    common = (masses >= _LEVEL_SHARE * total) & (rows >= _LEVEL_ROWS)
    if np.count_nonzero(common) > 1 and masses @ common > _MAJORITY * total:
        levels = distinct[common]
        masses = masses[common]
        mode = levels[masses.argmax()]
        step = float(np.median(np.diff(levels)))
        # A repeated bad value need not be gross, but is still far from the true levels.
        typical = quantile(np.abs(levels - mode), masses, _MAJORITY)
        near = np.abs(levels - mode) <= _LEVEL_REACH * max(typical, step)
        centre = np.average(levels[near], weights=masses[near])
        variance = np.average((levels[near] - centre) ** 2, weights=masses[near])
        return float(centre), float(variance**0.5), step
    mode = distinct[masses.argmax()]
    share = masses.max() / total
    if share <= 0.5:
        return None
    if share > _MAJORITY:
        return float(mode), 0.0, 0.0
    step = quantile(np.abs(values - mode)[values != mode], weights[values != mode])
    return float(mode), step, 2 * step


@dataclass(slots=True)
class Columns:
    """Each column's ``centre``, its ``scale``, and the ``step`` between its levels.

    A constant column has a scale of 0, and a continuous one a step of 0.
    """

    centre: Array
    scale: Array
    step: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> Columns:
        """Take the shorth of a continuous column, and the levels of a tied one."""
        seen = ~np.isnan(rows)
        step = np.zeros(rows.shape[1])
        centre, scale = shorth_scaling(rows, weights)
        ranked = np.sort(rows, axis=0)
        tied = (ranked[1:] == ranked[:-1]).any(axis=0) | (weights.max() > 1)
        for column in np.flatnonzero(tied & seen.any(axis=0)):
            own = seen[:, column]
            if found := _levels(rows[own, column], weights[own]):
                centre[column], scale[column], step[column] = found
        return cls(centre, scale * is_varying(scale**2, centre), step)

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
