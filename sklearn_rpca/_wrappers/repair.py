"""A cautious repair: only far cells are touched, and only dirt is erased.

Dirt says nothing about the target. So where the far cells on one side of a column do,
or where that cannot be told, they are drawn in to the fence and keep their rank.
"""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any

import numpy as np

from .._base.inner import Inner, given
from .._linear.moments import Observed
from .._numerics.arrays import Array, reciprocal
from .._numerics.eigen import thin_svd
from .._numerics.records import LastResult, record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._robust.sample import Sample, sample_size
from .._statistics.kinds import ColumnKinds
from .._statistics.quantiles import RankedColumns
from .targets import indicators, is_significant, numbered, target_columns

# With fewer far cells than this on a side, the test has no power.
_LEAST_CELLS = 4
# A tail is real to its end if its cells agree this well on that, so it holds no dirt.
_AGREEMENT = 0.9
_OUTWARDS = np.array([[-1.0], [1.0]])


def _repaired(model: Inner, block: Array) -> Array:
    return np.asarray(model.repair(given(model, LocalRows(block, WITH_GAPS))))


@record("repair_rule")
class RepairRule:
    """The ``fences``, the sides beyond them that hold ``dirt``, and the fills' ``span``.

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


def _residuals(table: Array, targets: Array, weights: Array) -> Array:
    """Return what a linear model of a table leaves of centred targets."""
    observed = Observed.of_block(table, weights)
    design = (table - observed.means) * reciprocal(np.sqrt(observed.variances))
    roots = np.sqrt(weights)[:, None]
    left, singular, _ = thin_svd(roots * design)
    # A slight ridge leaves a residual, also in a table that is wider than it is long.
    shrunk = left * (singular**2 / (singular**2 + design.shape[1]))
    return targets - shrunk @ (left.T @ (roots * targets)) / roots


def _score_test(
    rows: Array, mended: Array, targets: Array, weights: Array
) -> tuple[Array, Array]:
    """Test whether what mending has taken from the rows predicts the targets.

    It is Rao's score test for one more term in a linear model. Returns the statistic in
    deviations, and how far the cells agree on its sign, from -1 to 1. Both have shape
    (sides, features, targets).
    """
    residuals = _residuals(mended, targets, weights)
    taken = np.nan_to_num(rows - mended).T
    sides = np.stack([np.minimum(taken, 0), np.maximum(taken, 0)])
    sides *= reciprocal(np.abs(sides).max(axis=2, keepdims=True))
    scores = sides * weights @ residuals
    # A few cells cannot show their own variance, and a pooled one ignores rare classes.
    squares = sides**2 * weights
    own = squares @ residuals**2
    pooled = squares.sum(axis=2, keepdims=True) * (weights @ residuals**2) / weights.sum()
    sizes = np.abs(sides) * weights @ np.abs(residuals)
    return scores * reciprocal(own**0.25 * pooled**0.25), scores * reciprocal(sizes)


def fitted_rule(
    model: Inner, rows: Array, targets: Array, weights: Array
) -> RepairRule:
    """Set the rule from a sample. ``targets`` has NaN in a row that came without."""
    kinds = ColumnKinds.of(rows, weights)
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
    statistics, _ = _score_test(rows, erased, targets, weights)
    predicts = is_significant(statistics)
    counts = np.stack([weights @ (rows < erased), weights @ (rows > erased)])
    rule.dirt = ~predicts.any(axis=2) & (counts >= _LEAST_CELLS)

    if predicts.any():
        # A target may go on growing with a long tail, which then stays as it is.
        beyond, agreement = _score_test(rows, rule.mended(rows, repaired), targets, weights)
        goes_on = is_significant(beyond) & (agreement * np.sign(statistics) > _AGREEMENT)
        whole = (predicts & goes_on).any(axis=2)
        rule.fences = np.where(whole, columns.extremes(), fences)
    return rule


@record("repairing")
class Repairing:
    """A model, a sample of the rows with their targets, and the rule last set on it.

    The targets are the sample's last columns. A text there is its place in ``labels``.
    """

    model: Inner
    sample: Sample
    labels: tuple[str, ...] = ()
    last: LastResult[RepairRule] = field(default_factory=LastResult)

    def followed_by(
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
        sample = sample.followed_by(take, weights, decay, first, size)
        return Repairing(self.model, sample, labels)

    def rule(self, n_features: int) -> RepairRule:
        """Return the rule of the rows so far."""

        def fitted(_: RepairRule | None) -> RepairRule:
            weights = self.sample.weights * self.sample.fitting_discounts()
            if not weights.any():
                everything = _OUTWARDS * np.full(n_features, np.inf)
                return RepairRule(everything, np.isnan(everything), everything)
            rows, targets = np.hsplit(self.sample.rows[weights > 0], [n_features])
            return fitted_rule(self.model, rows.copy(), targets, weights[weights > 0])

        return self.last.read(fitted)
