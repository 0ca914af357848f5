"""What a file keeps of a robust fit in place of its rows, and stand-ins for them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from .._gaps.moments import filler_of
from .._linear.moments import Moments
from .._linear.scatter import Sketch
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._numerics.units import UnitChange
from .._numerics.weights import effective_count
from .._statistics.kinds import ColumnKinds
from .._statistics.limits import BoxLaw
from .._statistics.quantiles import column_quantiles
from .sample import Sample, sample_size

# A file keeps this many directions for each component, and at least this many.
_DIRECTIONS_PER_COMPONENT = 3
_LEAST_DIRECTIONS = 50
# A column's shape is its quantiles at these normal deviations.
_KNOTS = np.linspace(-3, 3, 25)


@record
class Summary:
    """The ``law`` of Q among the trusted rows, their ``moments`` and ``shapes``."""

    law: BoxLaw
    moments: Moments
    shapes: Array | None

    def moved(self, change: UnitChange) -> Summary:
        """Return the summary in other units, in which Q grows as a typical square."""
        law = replace(self.law, mean=self.law.mean * float(np.mean(change.gain**2)))
        return Summary(law, self.moments.moved(change), change(self.shapes))


def compressed(moments: Moments, n_components: int) -> Moments:
    """Return the leading directions of some moments, if that is the shorter form."""
    size = len(moments.mean)
    rank = max(_DIRECTIONS_PER_COMPONENT * n_components, _LEAST_DIRECTIONS)
    rank = min(rank, int(np.ceil(moments.n_effective)))
    if rank >= size:
        return moments
    scale = np.where(moments.deviations() > 0, moments.deviations(), 1.0)
    values, axes = moments.scatter.rescaled(scale).spectrum(rank)
    count = min(rank, len(axes))
    factor = np.sqrt(values[:count, None]) * axes[:count] * scale
    sketch = Sketch(factor, moments.scatter.diagonal.copy(), rank, exact=False)
    return replace(moments, scatter=sketch)


def shapes_of(rows: Array, weights: Array) -> Array:
    """Return the quantiles of each column that is far from normal, or else NaN."""
    kinds = ColumnKinds.of(rows, weights)
    is_odd = kinds.tied | kinds.long_sides(effective_count(weights)).any(axis=0)
    return np.where(is_odd, column_quantiles(rows, weights, ndtr(_KNOTS)).T, np.nan)


def _shaped(rows: Array, moments: Moments, shapes: Array) -> Array:
    """Give some columns of Gaussian rows their quantiles, as a Gaussian copula does."""
    scores = (rows - moments.mean) * reciprocal(moments.deviations())
    for column in np.flatnonzero(~np.isnan(shapes[0])):
        knots = shapes[:, column]
        if len(np.unique(knots)) <= 2:
            # A flag has no values in between.
            rows[:, column] = knots[np.abs(scores[:, [column]] - _KNOTS).argmin(axis=1)]
        else:
            rows[:, column] = np.interp(scores[:, column], _KNOTS, knots)
    return rows


def stand_ins(moments: Moments, shapes: Array | None, first: int = 0) -> Sample:
    """Return Gaussian rows with these moments, as a sample of those that are gone."""
    size = len(moments.mean)
    count = min(round(moments.n_effective), sample_size(size))
    if not count:
        return Sample.empty(size)
    rows = filler_of(moments).draw(np.full((count, size), np.nan), 0)
    rows = rows if shapes is None else _shaped(rows, moments, shapes)
    return Sample.of(
        rows, np.full(count, moments.weight / count), np.zeros(count), first
    )
