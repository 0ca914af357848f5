"""The centre, scale and resolution of each column, which bad cells cannot steer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._linear.scatter import is_varying
from .._numerics.arrays import Array
from .._statistics.quantiles import quantile
from .._statistics.scales import shorth_scaling

# A level counts within this many typical distances of the commonest one.
_LEVEL_REACH = 5
# A value with this share of a column, and this many rows, is one of its levels.
_LEVEL_SHARE, _LEVEL_ROWS = 0.01, 3
# A column is discrete if its levels hold this share, and constant if one level does.
_MAJORITY = 0.75


def _levels(values: Array, weights: Array) -> tuple[float, float, float] | None:
    """Return the centre, scale and step of a column in which many values are tied."""
    distinct, places = np.unique(values, return_inverse=True)
    masses, total = np.bincount(places, weights), weights.sum()
    rows = np.bincount(places, np.maximum(weights, 1))
    common = (masses >= _LEVEL_SHARE * total) & (rows >= _LEVEL_ROWS)
    if np.count_nonzero(common) > 1 and masses @ common > _MAJORITY * total:
        levels, masses = distinct[common], masses[common]
        mode, step = levels[masses.argmax()], float(np.median(np.diff(levels)))
        # One bad value that is repeated, such as -999, is far from the true levels.
        typical = quantile(np.abs(levels - mode), masses, _MAJORITY)
        near = np.abs(levels - mode) <= _LEVEL_REACH * max(typical, step)
        centre = np.average(levels[near], weights=masses[near])
        variance = np.average((levels[near] - centre) ** 2, weights=masses[near])
        return float(centre), float(variance**0.5), step
    mode, share = distinct[masses.argmax()], masses.max() / total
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
        seen, step = ~np.isnan(rows), np.zeros(rows.shape[1])
        centre, scale = shorth_scaling(rows, weights)
        ranked = np.sort(rows, axis=0)
        tied = (ranked[1:] == ranked[:-1]).any(axis=0) | (weights.max() > 1)
        for column in np.flatnonzero(tied & seen.any(axis=0)):
            own = seen[:, column]
            if found := _levels(rows[own, column], weights[own]):
                centre[column], scale[column], step[column] = found
        return cls(centre, scale * is_varying(scale**2, centre), step)
