"""What a screen may hold against a row, given the kinds of its columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.loops import interpolate
from .._numerics.records import record
from .._numerics.units import UnitChange
from .kinds import ColumnKinds, may_be_tied
from .limits import tail_limit
from .quantiles import Ranked, RankedColumns, quantile

# Normal scores are interpolated between the quantiles at these deviations.
_KNOTS = np.linspace(-3.5, 3.5, 57)
# A row leaves the usual value of the sparse columns too often at this many deviations,
# and too far at this many. Sizes have the longer tail.
_COUNT_DEVIATIONS = 3.0
_SIZE_DEVIATIONS = 4.0
# Where the median row has this many departures, one more is nothing unusual.
_SEVERAL = 3


@record
class NormalScores:
    """Takes each column's ``knots`` to their ``scores``, those of van der Waerden."""

    knots: Array
    scores: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> NormalScores:
        """Rank the columns of a sample; tied values share their middle rank."""
        columns = RankedColumns(rows, weights)
        knots = columns.at(ndtr(_KNOTS)).T
        reached = np.pad(np.cumsum(columns.masses, axis=1), ((0, 0), (1, 0)))
        reached *= reciprocal(reached[:, -1:])
        middles = np.array(
            [
                shares[values.searchsorted(own)]
                + shares[values.searchsorted(own, "right")]
                for values, shares, own in zip(columns.values, reached, knots)
            ]
        )
        return cls(knots, ndtri(np.where(middles > 0, middles / 2, 0.5)))

    def __call__(self, block: Array) -> Array:
        """Return the scores of rows. A gap stays one."""
        parts = block, self.knots, self.scores
        return interpolate(*(np.ascontiguousarray(part, float) for part in parts))


def _count_limit(counts: Array, weights: Array, most: int) -> float:
    """Return the limit on counts of up to ``most``, which vary at least by chance."""
    ranked = Ranked(counts, weights)
    masses = weights[ranked.order]

    def rule(count: int) -> float:
        mean = np.average(ranked.values[:count], weights=masses[:count])
        squares = (ranked.values[:count] - mean) ** 2
        variance = np.average(squares, weights=masses[:count])
        binomial = mean * (1 - mean / most)
        return float(mean + _COUNT_DEVIATIONS * max(variance, binomial, 1) ** 0.5)

    return ranked.grown(ranked.at(0.5), rule)[0]


@record
class Evidence:
    """Leaves the ``measured`` columns to a screen, and checks the others by itself.

    A row fails that check if it has an absurd value in a ``bounded`` column, or if its
    :meth:`departures` pass the two ``limits``, in ``units``. With ``ranks`` the screen
    sees normal scores.
    """

    kinds: ColumnKinds
    measured: Array
    bounded: Array
    limits: Array
    ranks: NormalScores | None = None
    units: Array | float = 1.0

    @classmethod
    def of(
        cls,
        kinds: ColumnKinds,
        sample: Array,
        weights: Array,
        support: float,
        *,
        one_unit: bool = False,
        by_ranks: bool = False,
    ) -> Evidence:
        """Set the check from a sample, so that ``support`` of it passes.

        The sizes of departures count only if the columns share ``one_unit``.
        """
        measured = ~kinds.tied & ~np.isnan(sample).all(axis=0)
        # Ranks hide how far a value lies, so there every column needs its bounds.
        evidence = cls(kinds, measured, kinds.tied | by_ranks, np.full(2, np.inf))
        departures = evidence.departures(sample)
        # Real departures come together, as rain does at several stations. So the rows
        # that have any set the limits.
        if (some := departures[:, 0] > 0).any():
            counts, squares = departures[some].T
            evidence.limits[0] = _count_limit(counts, weights[some], kinds.sparse.sum())
            if one_unit:
                typical, limit = tail_limit(
                    squares, weights[some], support, _SIZE_DEVIATIONS
                )
                evidence.limits[1] = max(limit, _SIZE_DEVIATIONS**2 * typical)

        def passes_enough() -> bool:
            share = np.average(evidence.admits(sample), weights=weights)
            return bool(share >= support * (1 - 1e-9))

        if not passes_enough():
            # So many absurd values are the table's cells to mend, not its rows to drop.
            evidence.bounded = np.zeros(len(measured), dtype=bool)
        for place in (1, 0):
            if not passes_enough():
                evidence.limits[place] = np.inf
        if by_ranks and measured.any():
            admitted = evidence.admits(sample)
            rows = sample[np.ix_(admitted, measured)]
            evidence.ranks = NormalScores.of(rows, weights[admitted])
        return evidence

    def departures(self, block: Array) -> Array:
        """Return two columns on each row's sparse cells that lack the usual value.

        They are the number of those cells, and their squared distance from it.
        """
        sparse = self.kinds.sparse
        if not sparse.any():
            return np.zeros((len(block), 2))
        departs = self.kinds.departs(block)[:, sparse]
        offsets = np.where(
            departs, ((block - self.kinds.usual) / self.units)[:, sparse], 0
        )
        return np.column_stack([departs.sum(axis=1), squared_norms(offsets)])

    def admits(self, block: Array) -> Array:
        """Mark the rows that pass the check."""
        absurd = (self.kinds.is_absurd(block) & self.bounded).any(axis=1)
        within = (self.departures(block) <= self.limits).all(axis=1)
        return np.asarray(within & ~absurd)

    def moved(self, change: UnitChange) -> Evidence:
        """Return the check of the same rows in other units."""
        ranks = self.ranks
        if ranks is not None:
            ranks = replace(ranks, knots=change.only(self.measured)(ranks.knots.T).T)
        kinds = self.kinds.moved(change)
        return replace(self, kinds=kinds, ranks=ranks, units=self.units * change.gain)

    def change_of_columns(self, change: UnitChange) -> UnitChange:
        """Return what a change of units does to the :meth:`columns`."""
        if self.ranks is None and self.measured.any():
            return change.only(self.measured)
        return change.only(slice(0)).padded(0, self.width)

    def admitting(self, block: Array) -> Evidence:
        """Return the check with bounds that hold these rows too."""
        stacked = np.vstack([self.kinds.bounds, block])
        bounds = np.stack([np.nanmin(stacked, axis=0), np.nanmax(stacked, axis=0)])
        return replace(self, kinds=replace(self.kinds, bounds=bounds))

    @property
    def width(self) -> int:
        """The number of columns that :meth:`columns` returns."""
        return max(int(self.measured.sum()), 1)

    def columns(self, block: Array) -> Array:
        """Return what the screen sees: a column of zeros if nothing is measured."""
        if not self.measured.any():
            return np.zeros((len(block), 1))
        block = block.compress(self.measured, axis=1)
        return block if self.ranks is None else self.ranks(block)

    def levelled(self, block: Array) -> Array:
        """Return whole rows, with the usual value in each flag and sparse column."""
        return np.where(self.kinds.tied, self.kinds.usual, block)


def has_spread(kinds: ColumnKinds, sample: Array, weights: Array) -> bool:
    """Tell whether the sparse columns together vary in the majority, as pixels do."""
    counts = (np.abs(sample - kinds.usual)[:, kinds.sparse] > 0).sum(axis=1)
    return quantile(counts, weights) >= _SEVERAL


def beside_distances(rows: Array, weights: Array, support: float) -> Evidence | None:
    """Return the check of the columns that a distance between rows must leave out.

    Sparse columns stay in the distance if they outnumber the measured ones. They are
    then what tells rows apart, as symptoms or counts of words do.
    """
    if not (rows.size and may_be_tied(rows, weights)):
        return None
    kinds = ColumnKinds.of(rows, weights)
    if kinds.sparse.sum() > kinds.measured.sum():
        kinds = kinds.without_sparse()
    return Evidence.of(kinds, rows, weights, support) if kinds.tied.any() else None
