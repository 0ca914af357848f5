"""The membership of each cell of a row, under a fitted factor model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._gaps.filler import NARROW, Filler, keyed_errors
from .._linear.factors import FactorModel, unpacked
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows
from .._numerics.units import UnitChange
from .._statistics.kinds import SAME_VALUE, is_off_grid

# The least noise variance in standard units. Less would leave a cell's leverage no
# digits, and exact data would flag its own rounding.
LEAST_NOISE = 1e-10
# Standard values are clipped here, so that their squares stay finite.
_WILDEST = 1e30
# A row has settled when no membership moves by this much; most take two steps.
_TOL = 0.1
_MOST_STEPS = 12
# The first step eases only a row that is far out in all but this share of its cells.
_FIRST_SHARE = 0.25
# A row is unsound if its median residual is this many times the normal one, plus this
# many over the root of its cells. Two fifths of bad cells, however bad, stay within it.
_UNSOUND = 2.5
_BY_CHANCE = 6.0
_NORMAL_MEDIAN = 0.6745
# Chance takes cells past the cutoff, but hardly past this many times it.
_PLAINLY = 1.5
# Lost cells are taken to err together once the factors add this share to their noise.
_SHARED_VARIANCE = 0.25


def trust(residuals: Array, cutoff: float) -> Array:
    """Return the membership of each standardised residual: one half at the cutoff."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp((residuals * residuals - cutoff**2) / 2))


def has_moved(earlier: Array, later: Array) -> Array:
    """Mark the rows in which a cell's membership has changed much, or has run out."""
    gone = (later == 0) & (earlier > 0)
    return (gone | (np.abs(later - earlier) > _TOL)).any(axis=1)


def is_unlisted(block: Array, values: Array, reach: Array | float = 0.0) -> Array:
    """Mark the cells that are none of the ``values`` of a column which has a list."""
    unlisted = ~np.isnan(block) & ~np.isnan(values[0])
    for listed in values:
        unlisted &= ~(np.abs(block - listed) <= reach)
    return unlisted


def _size(residuals: Array, seen: Array, share: float) -> Array:
    """Return a quantile of the sizes of each row's residuals."""
    ranked = np.sort(np.where(seen, np.abs(residuals), np.inf), axis=1)
    places = (np.maximum(seen.sum(axis=1) - 1, 0) * share).astype(int)
    return np.where(seen.any(axis=1), ranked[np.arange(len(ranked)), places], 0)


@dataclass(slots=True)
class Findings:
    """What the other cells of its row say about each cell.

    ``residuals`` are standardised, and 0 at a gap. Only the seen cells of measured
    columns are ``checked`` as a row's evidence. ``covariances`` are the factors',
    packed.
    """

    seen: Array
    checked: Array
    residuals: Array
    bad: Array
    repaired: Array
    covariances: Array

    @property
    def lost(self) -> Array:
        """The cells that have been replaced by their predictions."""
        return self.bad | ~self.seen

    def is_sound(self) -> Array:
        """Mark the rows that are not wrong all over, which no mending would save."""
        chance = _BY_CHANCE / np.sqrt(np.maximum(self.checked.sum(axis=1), 1))
        limits = _NORMAL_MEDIAN * (_UNSOUND + chance)
        return _size(self.residuals, self.checked, 0.5) <= limits


@record
class CellModel:
    """A factor model of ``(rows - centre) / scale``, which judges and mends cells.

    A residual's variance is multiplied by ``widening``, for a column that has had few
    values, and then has ``slack`` added, for one that has few levels. That is for
    rounding, so a value off the ``grid`` of an origin and a step gets none. Negative
    and positive residuals are divided by the two rows of ``stretches``, for a column
    with a long tail. A cell outside the two rows of ``bounds`` is bad in any case,
    as is one that the ``values`` of its column, if it has any, do not list.
    One on the grid and within those of ``ordinary``, which only flags and sparse
    columns have, is never bad. A flag's ``scale`` has the sign that makes its rarer
    value high. ``tails`` holds the fences of the skewed columns' long sides. ``split``
    marks the columns that hold two groups, and ``crowded`` those whose many bad cells
    may be a second group. The ``filler`` has the whole covariance of the mended rows,
    which predicts a gap better than a few factors do.
    """

    centre: Array
    scale: Array
    law: FactorModel
    widening: Array
    slack: Array
    known: Array
    cutoff: float
    stretches: Array | None = None
    bounds: Array | None = None
    split: Array | None = None
    filler: Filler | None = None
    grid: Array | None = None
    crowded: Array | bool = False
    ordinary: Array | None = None
    values: Array | None = None
    tails: Array | None = None

    @classmethod
    def trusting(cls, n_features: int, cutoff: float) -> CellModel:
        """Return the model of no rows, which doubts no cell."""
        zeros = np.zeros(n_features)
        ones = np.ones(n_features)
        law = FactorModel(np.empty((n_features, 0)), ones)
        return cls(zeros, ones, law, ones, np.inf * ones, zeros > 0, cutoff)

    @property
    def holds_groups(self) -> Array:
        """The columns that hold two groups."""
        return np.zeros(len(self.scale), bool) if self.split is None else self.split

    def moved(self, change: UnitChange) -> CellModel:
        """Return the model of the same cells in other units."""
        grid = self.grid
        return replace(
            self,
            centre=change(self.centre),
            scale=self.scale * change.gain,
            bounds=change(self.bounds),
            filler=self.filler and self.filler.moved(change),
            grid=None
            if grid is None
            else np.stack([change(grid[0]), grid[1] * change.gain]),
            ordinary=change(self.ordinary),
            values=change(self.values),
            tails=change(self.tails),
        )

    def standard(self, block: Array) -> tuple[Array, Array]:
        """Return the cells in standard units, with 0 at a gap, and which are seen."""
        with np.errstate(over="ignore"):
            values = np.clip((block - self.centre) / self.scale, -_WILDEST, _WILDEST)
        seen = values == values
        values[~seen] = 0
        return values, seen

    def slack_of(self, block: Array) -> Array:
        """Return each cell's slack, in shape (rows, features)."""
        slack = np.broadcast_to(self.slack, block.shape)
        if self.ordinary is not None:
            low, high = self.ordinary
            reach = SAME_VALUE * (high - low)
            inside = (block >= low - reach) & (block <= high + reach)
            slack = np.where(inside, np.inf, slack)
        if self.grid is not None:
            slack = np.where(is_off_grid(block, self.grid), 0, slack)
        return slack

    def left_out(
        self, values: Array, memberships: Array, slack: Array
    ) -> tuple[Array, ...]:
        """Predict each cell from the others of its row, as far as they are trusted.

        Returns the predictions, the standardised residuals, and the factors' means and
        covariances.
        """
        law = self.law
        factors, covariances = law.posterior(values, memberships)
        fitted = factors @ law.loadings.T
        reach = law.uncertainty(covariances)
        # One over one minus the leverage turns a residual into a left-out one.
        gain = 1 / np.maximum(1 - memberships * reach / law.noise, LEAST_NOISE)
        misfits = values - fitted
        spread = np.sqrt((law.noise + np.abs(reach) * gain) * self.widening + slack)
        return (
            fitted - misfits * (gain - 1),
            self._stretched(misfits * gain / spread),
            factors,
            covariances,
        )

    def marginal(self, values: Array, slack: Array) -> Array:
        """Return the residuals of cells that are predicted from nothing."""
        variances = (self.law.loadings**2).sum(axis=1) + self.law.noise
        return self._stretched(values / np.sqrt(variances * self.widening + slack))

    def _stretched(self, residuals: Array) -> Array:
        if self.stretches is None:
            return residuals
        return residuals / np.where(residuals < 0, *self.stretches)

    def gross(self, block: Array) -> Array:
        """Mark the cells that are bad whatever the rest of their row says."""
        if self.bounds is None:
            return np.zeros(block.shape, dtype=bool)
        gross = (block < self.bounds[0]) | (block > self.bounds[1])
        if self.values is None:
            return gross
        return gross | is_unlisted(block, self.values, SAME_VALUE * np.abs(self.scale))

    def _eased(
        self, residuals: Array, seen: Array, checked: Array, share: float = 0.5
    ) -> Array:
        # A bad cell that is still trusted makes all of its row look bad. Judging by the
        # row's own spread drops the worst cells first.
        small = (np.abs(residuals) <= 1) & checked
        wide = small.sum(axis=1) < share * checked.sum(axis=1)
        if wide.any():
            residuals = residuals.copy()
            residuals[wide] /= _size(residuals[wide], checked[wide], share)[:, None]
        return seen * trust(residuals, self.cutoff)

    def examine(self, block: Array) -> Findings:
        """Judge each row on its own, so that no other row changes the result."""
        values, present = self.standard(block)
        gross = self.gross(block)
        seen = present & ~gross
        slack = self.slack_of(block)
        measured = True if self.ordinary is None else np.isnan(self.ordinary[0])
        checked = seen & measured
        marginal = self.marginal(values, slack)
        memberships = self._eased(marginal, seen, checked, _FIRST_SHARE)
        predicted, residuals, _, covariances = self.left_out(values, memberships, slack)
        rows = np.arange(len(block))
        before = residuals
        for step in range(_MOST_STEPS):
            fresh = self._eased(residuals[rows], seen[rows], checked[rows])
            moving = has_moved(memberships[rows], fresh)
            if not moving.any():
                break
            rows = rows[moving]
            fresh = fresh[moving]
            before = before[moving]
            latest = residuals[rows]
            last = step == _MOST_STEPS - 1
            memberships[rows] = np.minimum(fresh, memberships[rows]) if last else fresh
            predicted[rows], residuals[rows], _, covariances[rows] = self.left_out(
                values[rows], memberships[rows], slack[rows]
            )
            if last:
                # Two cells that contradict each other take turns for ever: doubt both.
                residuals[rows] = np.where(
                    np.abs(before) > np.abs(latest), before, latest
                )
            before = latest
        residuals *= present
        if gross.any():
            sizes = np.maximum(np.abs(residuals[gross]), 2 * self.cutoff)
            residuals[gross] = np.copysign(sizes, values[gross])
        bad = np.abs(residuals) > self.cutoff
        repaired = np.where(bad | ~seen, self.centre + self.scale * predicted, block)
        residuals *= np.sign(self.scale)
        return Findings(
            present, present & measured, residuals, bad, repaired, covariances
        )

    @property
    def width(self) -> int:
        """The numbers that one row takes up while it is examined."""
        return max(4 * len(self.centre), self.law.loadings.shape[1] ** 2)

    def fill(self, block: Array) -> Array:
        """Return rows with each gap and each bad cell at its prediction."""
        return LocalRows(block, WITH_GAPS).collect(self._repaired, width=self.width)

    def for_scores(self, block: Array) -> Array:
        """Return mended rows, but with a bad cell in a long tail drawn in to its fence.

        Such a cell may be real, and then its row should keep its place in the scores.
        """
        repaired = self.fill(block)
        if self.tails is None:
            return repaired
        low, high = self.tails
        is_low = (block < repaired) & ~np.isnan(low)
        is_high = (block > repaired) & ~np.isnan(high)
        in_tail = (is_low | is_high) & ~self.gross(block)
        return np.where(in_tail, np.fmax(np.fmin(block, high), low), repaired)

    def for_filler(self, block: Array, found: Findings) -> Array:
        """Return rows with NaN for the bad cells, but for those of a possible group."""
        kept = self.crowded & ~self.gross(block)
        return np.where(found.bad & ~kept, np.nan, block)

    def _repaired(self, block: Array) -> Array:
        found = self.examine(block)
        if self.filler is None or found.seen.all():
            return found.repaired
        filled = self.filler.fill(self.for_filler(block, found))
        return np.where(found.seen, found.repaired, filled)

    def draw(self, block: Array, seed: int | None) -> Array:
        """Return rows with gaps and plainly bad cells drawn, to vary as usual."""
        found = self.examine(block)
        usual = found.seen & (np.abs(found.residuals) < _PLAINLY * self.cutoff)
        return np.where(usual, block, self.drawn(block, found, seed or 0))

    def drawn(self, block: Array, found: Findings, seed: int = 0) -> Array:
        """Return the mended rows, with an error of prediction in each lost cell."""
        law = self.law
        lost = found.lost
        # Draws that follow a row's contents are the same in any order and any units.
        keys = np.round(self.standard(block)[0] * 64) + (seed + 0.5)
        errors = keyed_errors(law, keys, lost, found.covariances)
        return found.repaired + lost * errors * self.scale * (law.noise > LEAST_NOISE)

    def lost_scatter(self, found: Findings, weights: Array) -> Array:
        """Return what the scatter of mended rows lacks, or only its diagonal."""
        law = self.law
        lost = found.lost
        if not lost.any():
            return np.zeros(len(self.scale))
        conditional = lost * law.uncertainty(found.covariances)
        own = (weights @ lost) * (law.noise - LEAST_NOISE) * self.known
        shared = (conditional > _SHARED_VARIANCE * law.noise).any(axis=1) & (
            len(own) <= NARROW
        )
        own = (own + np.maximum((weights * ~shared) @ conditional, 0)) * self.scale**2
        if not shared.any():
            return own
        parts = lost[shared, :, None] * (self.scale[:, None] * law.loadings)
        pulled = parts @ unpacked(found.covariances[shared] * weights[shared, None])
        return np.diag(own) + np.tensordot(pulled, parts, ([0, 2], [0, 2]))
