"""A cautious repair: only far cells are touched, and only dirt is erased.

Dirt says nothing about the target. So where the far cells on one side of a column do,
or where that cannot be told, they are drawn in to the fence and keep their rank.
"""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any

import numpy as np

from .._base.inner import Inner
from .._base.training import given
from .._data.frames import listed
from .._linear.moments import Observed
from .._numerics.arrays import Array, reciprocal
from .._numerics.eigen import thin_svd
from .._numerics.records import LastResult, record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import effective_count
from .._robust.refusals import LEAST_ROWS
from .._robust.sample import Sample, sample_size
from .._statistics.kinds import ColumnKinds, resolution
from .._statistics.quantiles import RankedColumns
from ..exceptions import warn
from .targets import indicators, is_significant, numbered, target_columns

# With fewer far cells than this on a side, the test has no power.
_LEAST_CELLS = 4
# A table is dirty if over this share of its short sides are.
_DIRTY_SIDES = 1 / 3
# A long tail is real if its cells lean this far towards their column's slope. It is
# real to its end, and holds no dirt, if they agree this well.
_LEANING = 0.3
_AGREEMENT = 0.85
# In a clean table most of a side's dirt lies this many times as far out as its fence.
_PLAINLY = 2
# Mending more than this share of one column is worth a warning.
_MOST_CHANGED = 0.15
_OUTWARDS = np.array([[-1.0], [1.0]])


def _repaired(model: Inner, block: Array) -> Array:
    return np.asarray(model.repair(given(model, LocalRows(block, WITH_GAPS))))


@record
class RepairRule:
    """The ``fences``, the sides that hold ``dirt``, and the ``span`` of the fills.

    Each has a row for the low side of the columns, and one for the high side.
    """

    fences: Array
    dirt: Array
    span: Array

    def mended(self, block: Array, repaired: Array) -> Array:
        """Mend the far cells that a model has ``repaired``, and fill the gaps."""
        drawn_in = np.clip(block, *self.fences)
        erased = np.where(block < drawn_in, *self.dirt) | np.isnan(block)
        mended = np.where(erased, np.clip(repaired, *self.span), drawn_in)
        return np.where((drawn_in != block) & (repaired != block), mended, block)

    def applied(self, model: Inner, block: Array) -> Array:
        """Mend rows, of which the model sees only those with a gap or a far cell."""
        odd = (np.clip(block, *self.fences) != block).any(axis=1)
        mended = block.copy()
        if odd.any():
            mended[odd] = self.mended(block[odd], _repaired(model, block[odd]))
        return mended


def _linear_fit(table: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """Return the slopes of centred targets on standard columns, and the residuals."""
    observed = Observed.of_block(table, weights)
    design = (table - observed.means) * reciprocal(np.sqrt(observed.variances))
    roots = np.sqrt(weights)[:, None]
    left, singular, right = thin_svd(roots * design)
    # A slight ridge leaves a residual, also in a table that is wider than it is long.
    shrunk = singular / (singular**2 + design.shape[1])
    slopes = right.T * shrunk @ (left.T @ (roots * targets))
    return slopes, targets - design @ slopes


def _score_test(
    rows: Array, mended: Array, targets: Array, weights: Array
) -> tuple[Array, Array]:
    """Test whether what mending has taken from the rows predicts the targets.

    It is Rao's score test for one more term in a linear model. Returns whether it does,
    and how far the cells agree that their column's slope goes on, from -1 to 1. Both
    have shape (sides, features, targets).
    """
    slopes, residuals = _linear_fit(mended, targets, weights)
    taken = np.nan_to_num(rows - mended).T
    sides = np.stack([np.minimum(taken, 0), np.maximum(taken, 0)])
    sides *= reciprocal(np.abs(sides).max(axis=2, keepdims=True))
    scores = sides * weights @ residuals
    # A few cells cannot show their own variance, and a pooled one ignores rare classes.
    squares = sides**2 * weights
    own = squares @ residuals**2
    variances = np.average(residuals**2, axis=0, weights=weights)
    pooled = squares.sum(axis=2, keepdims=True) * variances
    deviations = scores * reciprocal(own**0.25 * pooled**0.25)
    sizes = np.abs(sides) * weights @ np.abs(residuals)
    return is_significant(deviations), scores * np.sign(slopes) * reciprocal(sizes)


def fitted_rule(
    model: Inner, rows: Array, targets: Array, weights: Array
) -> RepairRule:
    """Set the rule from a sample. ``targets`` has NaN in a row that came without."""
    kinds = ColumnKinds.of(rows, weights)
    # Beside one usual value, a code passes for the other value of a flag.
    coded = kinds.is_shared_code(rows) & kinds.flags & (rows != kinds.usual)
    if (has_code := (coded & ~kinds.is_far(rows)).any(axis=0)).any():
        real = RankedColumns(np.where(coded, np.nan, rows), weights).extremes()
        kinds = replace(kinds, fences=np.where(has_code, real, kinds.fences))
    # A column without spread gives no measure of what is far.
    fences = np.where(np.isinf(kinds.bounds), kinds.bounds, kinds.fences)
    columns = RankedColumns(rows, weights)
    span = columns.extremes(~kinds.is_far(columns.values.T).T)
    rule = RepairRule(fences, np.zeros(fences.shape, dtype=bool), span)
    known = ~np.isnan(targets).any(axis=1)
    if not (targets.size and known.any()):
        return rule

    rows = rows[known]
    weights = weights[known]
    targets = indicators(targets[known], weights)
    repaired = _repaired(model, rows)
    erased = replace(rule, dirt=~rule.dirt).mended(rows, repaired)
    predicts, agreement = _score_test(rows, erased, targets, weights)
    counts = np.stack([weights @ (rows < erased), weights @ (rows > erased)])
    rule.dirt = ~predicts.any(axis=2) & (counts >= _LEAST_CELLS)
    is_long = kinds.long_sides(effective_count(weights))
    others = rule.dirt[~is_long & kinds.measured]
    if others.sum() > _DIRTY_SIDES * len(others):
        return rule

    # In a clean table far cells are to be expected in a long tail, so less evidence
    # will do.
    rule.dirt &= ~(is_long & (agreement.mean(axis=2) > _LEANING))
    # Nor is there reason to erase values that lie only just beyond a fence.
    steps = resolution(rows, weights, kinds)[1]
    beyond = kinds.usual + _OUTWARDS * _PLAINLY * (np.abs(fences - kinds.usual) + steps)
    plain = np.stack([weights @ (rows < beyond[0]), weights @ (rows > beyond[1])])
    rule.dirt &= 2 * plain > counts

    # A target may go on growing with a long tail, which then stays as it is.
    clipped = np.where(np.isnan(rows), erased, np.clip(rows, *fences))
    predicts, agreement = _score_test(rows, clipped, targets, weights)
    goes_on = (predicts.any(axis=2) | is_long) & (agreement.mean(axis=2) > _AGREEMENT)
    furthest = np.maximum(_OUTWARDS * columns.extremes(), _OUTWARDS * kinds.bounds)
    rule.fences = np.where(goes_on, _OUTWARDS * furthest, fences)
    rule.dirt &= ~goes_on
    return rule


@record
class Repairing:
    """A model, a sample of the rows with their targets, and the rule last set on it.

    The targets are the sample's last columns. A text there is its place in ``labels``.
    A ``fit`` has sampled ``n_fitted`` rows, if nothing has been learnt since. A file
    leaves those out, and their ``saved`` rule holds until the sample is as long again.
    """

    model: Inner
    sample: Sample
    labels: tuple[str, ...] = ()
    last: LastResult[RepairRule] = field(default_factory=LastResult)
    n_fitted: int = 0
    saved: RepairRule | None = None

    def updated(
        self, rows: Rows, y: Any, weights: Array, decay: float, first: int
    ) -> Repairing:
        """Offer rows to the sample; ``first`` others came before them."""
        targets, labels = numbered(target_columns(y, len(weights)), self.labels)
        sample = self.sample
        width = max(sample.rows.shape[1], rows.n_columns + targets.shape[1])

        def padded(cells: Array) -> Array:
            missing = width - cells.shape[1]
            return np.pad(cells, ((0, 0), (0, missing)), constant_values=np.nan)

        def take(places: Array) -> Array:
            return padded(np.hstack([rows.take(places), targets[places]]))

        sample = replace(sample, rows=padded(sample.rows))
        size = sample_size(rows.n_columns)
        sample = sample.updated(take, weights, decay, first, size)
        state = Repairing(self.model, sample, labels)
        if self.saved is not None and len(sample) < self.n_fitted:
            return replace(state, n_fitted=self.n_fitted, saved=self.saved)
        return state

    def moved(self, change: UnitChange) -> Repairing:
        """Return the sample and any saved rule in other units."""
        n_targets = self.sample.rows.shape[1] - len(change.gain)
        sample = self.sample.moved(change.padded(0, n_targets))
        if (rule := self.saved) is not None:
            rule = RepairRule(change(rule.fences), rule.dirt, change(rule.span))
        return replace(self, sample=sample, saved=rule)

    def without_rows(self, n_features: int) -> Repairing:
        """Return what a file must hold."""
        if not self.n_fitted or self.saved is not None:
            return self
        rule = self.rule(n_features)
        nothing = Sample.empty(n_features)
        return Repairing(self.model, nothing, n_fitted=self.n_fitted, saved=rule)

    def warn_of_changes(self, names: list[Any]) -> None:
        """Name the columns in which so much is mended that it may be a real group."""
        rows = self.sample.rows[:, : len(names)]
        mended = self.rule(len(names)).applied(self.model, rows)
        shares = (np.abs(mended - rows) > 0).mean(axis=0)
        often = shares > max(_MOST_CHANGED, 2 * np.median(shares))
        if len(rows) >= LEAST_ROWS and often.any():
            warn(
                f"Far more cells are mended in {listed(names, often)} than in the "
                "other columns; see fences_. If they are real, let those columns "
                "bypass CellRepairer in a ColumnTransformer."
            )

    def rule(self, n_features: int) -> RepairRule:
        """Return the rule of the rows so far."""

        def fitted(_: RepairRule | None) -> RepairRule:
            weights = self.sample.weights * self.sample.fitting_discounts()
            if not weights.any():
                everything = _OUTWARDS * np.full(n_features, np.inf)
                return RepairRule(everything, np.isnan(everything), everything)
            rows, targets = np.hsplit(
                self.sample.tied_rows()[weights > 0], [n_features]
            )
            return fitted_rule(self.model, rows.copy(), targets, weights[weights > 0])

        return self.saved or self.last.read(fitted)
