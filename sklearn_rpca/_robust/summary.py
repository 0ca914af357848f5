"""What a file keeps of a robust fit in place of its rows, and stand-ins for them."""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._gaps.moments import filler_of
from .._linear.moments import Moments
from .._linear.scatter import Sketch
from .._numerics.arrays import Array
from .._numerics.eigen import thin_svd
from .._numerics.records import record
from .._numerics.units import UnitChange
from .._statistics.kinds import ColumnKinds
from .._statistics.limits import BoxLaw
from .sample import Sample, sample_size

# A file keeps this many directions for each component, and at least this many.
_DIRECTIONS_PER_COMPONENT = 3
_LEAST_DIRECTIONS = 50


@record
class Summary:
    """The ``law`` of Q among the trusted rows, their ``moments`` and ``kinds``."""

    law: BoxLaw
    moments: Moments
    kinds: ColumnKinds

    def moved(self, change: UnitChange) -> Summary:
        """Return the summary in other units, in which Q grows as a typical square."""
        law = replace(self.law, mean=self.law.mean * float(np.mean(change.gain**2)))
        return Summary(law, self.moments.moved(change), self.kinds.moved(change))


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


def with_rotated_sketches(value: Any) -> Any:
    """Turn each sketch within a record to its axes: a short table's holds its rows."""
    if isinstance(value, Sketch) and value.factor.size:
        left, _, _ = thin_svd(value.factor)
        return replace(value, factor=left.T @ value.factor)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    names = [item.name for item in fields(value) if item.init]
    return replace(
        value, **{name: with_rotated_sketches(getattr(value, name)) for name in names}
    )


def _with_ties(rows: Array, moments: Moments, kinds: ColumnKinds) -> Array:
    """Give each flag its two values, and each sparse column its usual one."""
    low, high = kinds.fences[:, kinds.flags]
    means = moments.mean[kinds.flags]
    shares = np.clip(
        (means - low) / np.where(high > low, high - low, 1), 1e-9, 1 - 1e-9
    )
    edges = means + moments.deviations()[kinds.flags] * ndtri(1 - shares)
    rows[:, kinds.flags] = np.where(rows[:, kinds.flags] > edges, high, low)
    rows[:, kinds.sparse] = kinds.usual[kinds.sparse]
    return rows


def stand_ins(moments: Moments, kinds: ColumnKinds | None, first: int = 0) -> Sample:
    """Return Gaussian rows with these moments, as a sample of those that are gone."""
    size = len(moments.mean)
    count = min(round(moments.n_effective), sample_size(size))
    if not count:
        return Sample.empty(size)
    rows = filler_of(moments).draw(np.full((count, size), np.nan), 0)
    rows = rows if kinds is None else _with_ties(rows, moments, kinds)
    return Sample.of(
        rows, np.full(count, moments.weight / count), np.zeros(count), first
    )
