"""How normal each row is under a model, and the score under which it is flagged.

A model fits its own rows better than new ones. So each sampled row is scored by a model
that was fitted without it, and keeps that score whenever it comes again.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._base.inner import Inner, model_of, setting
from .._base.training import given, trained_copy, variant
from .._linear.moments import Observed
from .._linear.subspace import Subspace
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import Array, ones, reciprocal, squared_norms
from .._numerics.records import LastResult, record
from .._numerics.rows import WITH_GAPS, LocalRows
from .._numerics.weights import effective_count
from .._robust.sample import Sample
from .._statistics.kinds import ColumnKinds
from .._statistics.limits import REFUSED, rounding_error
from .._statistics.quantiles import Ranked, quantile
from .._statistics.sampling import N_FOLDS, folds_by_value, row_keys, spaced_rows
from ..exceptions import quietly
from .outlier_measures import (
    Peers,
    Scaler,
    linear_parts,
    linear_shares,
    tamed,
)

# A standard score counts from the median cube root, in steps to this quantile.
_UPPER = 0.8
# "auto" flags a row from this standard score on: three deviations of a normal one.
_AUTOMATIC = 3.7
# Neighbours are sought among at most this many rows.
_MOST_REFERENCE = 1000
# With this many rows for each column, a model fits its own rows no better than new
# ones.
_ROWS_PER_COLUMN = 10
# A kernel misses each of a few rows, so it gets this many folds over their number.
_FOLD_ROWS = 2000
# Fewer rows than this are not held out.
_LEAST_ROWS = 5


def _subspace_of(model: Inner) -> Subspace | None:
    """Return the subspace of a linear model, or None."""
    if not hasattr(model, "explained_variance_"):
        return None
    subspace = model_of(model)
    return subspace if isinstance(subspace, Subspace) else None


def _own_measure(model: Inner, block: Array) -> Array:
    """Return minus a model's likelihoods, or its errors under a kernel."""
    if hasattr(model, "score_samples"):
        return -model.score_samples(given(model, LocalRows(block, WITH_GAPS)))
    subspace: Any = model_of(model)
    return subspace.remoteness(block)


def _memberships(model: Inner, rows: Array) -> Array:
    if not hasattr(model, "membership"):
        return ones(len(rows))
    return np.asarray(model.membership(given(model, LocalRows(rows, WITH_GAPS))))


def offset_of(scores: Array, weights: Array, share: float) -> float:
    """Return a score with that share under it, and clear of every one of these."""
    ranked = Ranked(scores, weights)
    lowest_kept = ranked.at(share + 1e-9)
    flagged = scores[scores < lowest_kept - 1e-9 * abs(lowest_kept)]
    if len(flagged):
        return float(flagged.max() + lowest_kept) / 2
    return lowest_kept - 1e-6 * (ranked.at(0.5) - lowest_kept) - 1e-9 * abs(lowest_kept)


@record
class Scorer:
    """A fitted ``model``, and what turns its distances into scores.

    The default has a ``scaling`` in front, and takes the larger of two standard scores:
    under the model, with ``noise`` for the variance in Q, and among the ``reference``.
    ``levels`` holds the origin and the step of each. ``known`` has the scores of the
    rows with these ``keys``.
    """

    model: Inner
    reference: Peers
    scaling: Scaler | None = None
    noise: float = 1.0
    levels: Array | None = None
    keys: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    known: Array = field(default_factory=lambda: np.empty(0))
    offset: float = 0.0

    def prepared(self, block: Array) -> Array:
        """Return rows as the model takes them."""
        return block if self.scaling is None else self.scaling(block)

    def distances(self, parts: Array, block: Array) -> Array:
        """Return T² plus Q over its variance. A gap counts as a usual cell would."""
        with np.errstate(over="ignore"):
            return parts @ [1, 1 / self.noise] + np.isnan(block).sum(axis=1)

    def standard(self, measures: Array) -> Array:
        """Return the standard scores of two columns of squared distances."""
        assert self.levels is not None
        return (np.cbrt(measures) - self.levels[0]) / self.levels[1]

    def _measures(self, block: Array) -> Array:
        """Return a column of distances from the model, and any among the neighbours."""
        block = self.prepared(block)
        if (subspace := _subspace_of(self.model)) is None:
            return _own_measure(self.model, block)[:, None]
        complete = subspace.filled(block)
        measures = [self.distances(linear_parts(subspace, complete), block)]
        if self.scaling is not None:
            measures.append(self.reference.squares(complete))
        return np.column_stack(measures)

    def combined(self, measures: Array) -> Array:
        """Return the scores that go with some measures."""
        return -(measures if self.levels is None else self.standard(measures)).max(
            axis=1
        )

    def scores(self, block: Array) -> Array:
        """Return how normal each row is."""
        scores = np.empty(len(block))
        is_new = np.ones(len(block), dtype=bool)
        if len(self.keys):
            keys = row_keys(block + 0.0)
            places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
            is_new = self.keys[places] != keys
            scores = self.known[places]
        if is_new.any():
            scores[is_new] = self.combined(self._measures(block[is_new]))
        return scores

    def contributions(self, block: Array) -> Array:
        """Return each cell's share of its row's score."""
        complete = self.prepared(block)
        if (subspace := _subspace_of(self.model)) is None:
            shares = self.reference.shares(np.nan_to_num(complete))
        else:
            complete = subspace.filled(complete)
            shares = linear_shares(subspace, self.noise, complete)
            if self.levels is not None:
                is_lone = self.standard(self._measures(block)).argmax(axis=1) == 1
                shares[is_lone] = self.reference.shares(complete[is_lone])
        shares = np.where(np.isnan(block), 0, np.maximum(shares, 0))
        return shares * reciprocal(shares.sum(axis=1, keepdims=True))


@dataclass(slots=True)
class _Folds:
    """Distinct rows as a model takes them, with their ``weights`` and ``numbers``.

    A fold holds out one copy of each of its rows, so a common row stays common.
    """

    rows: Array
    weights: Array
    numbers: Array

    def __iter__(self) -> Any:
        for number in np.unique(self.numbers):
            is_held = self.numbers == number
            yield (
                is_held,
                np.maximum(self.weights - is_held * max(self.weights.min(), 1), 0),
            )


def _reference(complete: Array, weights: Array) -> Peers:
    count = min(round(max(effective_count(weights), 1)), _MOST_REFERENCE)
    return Peers(complete[spaced_rows(squared_norms(complete), weights, count)])


def _held_out_parts(
    subspace: Subspace,
    folds: _Folds,
    trust: Array,
    tame: Array | None,
    with_neighbours: bool,
) -> Array:
    """Return T², Q and any distance among neighbours, each from the other folds.

    The scales are found anew too, if they came from the ``tame`` rows.
    """
    complete = subspace.filled(folds.rows) / subspace.units
    mended = subspace.imputed(folds.rows) / subspace.units
    count = max(int(np.count_nonzero(subspace.values)), 1)
    parts = np.zeros((len(complete), 3))
    if tame is not None:
        variances = Observed.of_block(tame, folds.weights).variances
    for is_held, weights in folds:
        scale: Array | float = 1.0
        if tame is not None:
            ratios = Observed.of_block(tame, weights).variances * reciprocal(variances)
            # A column that varies in this fold alone keeps most of its scale.
            scale = np.sqrt(np.maximum(ratios, 0.5))
        counted = trust * (weights > 0) if weights @ trust else 1.0 * (weights > 0)
        own = sample_pca(mended / scale, weights, counted, count)
        parts[is_held, :2] = own.distances(complete[is_held] / scale)
        if with_neighbours:
            others = _reference(complete / scale, weights)
            parts[is_held, 2] = others.squares(complete[is_held] / scale)
    return parts


def _held_out_measures(model: Inner, folds: _Folds) -> Array:
    """Return each row's measure under a twin of a model, fitted to the other folds."""
    measures = np.empty(len(folds.rows))
    for is_held, weights in folds:
        kept = weights > 0
        rows = LocalRows(folds.rows[kept], WITH_GAPS)
        twin = trained_copy(variant(model, verbose=0), "fit", rows, weights[kept])
        measures[is_held] = _own_measure(twin, folds.rows[is_held])
    return measures


def _levels(measures: Array, weights: Array) -> Array:
    """Return the origin and the step of each column's standard score, as two rows."""
    levels = []
    for roots in np.cbrt(measures).T:
        middle = quantile(roots, weights)
        step = quantile(roots, weights, _UPPER) - middle
        # Where most rows are alike, the others must give the step.
        if not step > 1e-6 * middle:
            step = np.average(np.abs(roots - middle), weights=weights) + 1e-6 * middle
        levels.append([middle, step or 1.0])
    return np.transpose(levels)


def fitted_scorer(
    model: Inner, sample: Sample, is_default: bool, share: float | str, is_long: bool
) -> Scorer:
    """Set the scores and the offset on a sample. The default model is fitted to it too.

    A model that ``is_long`` rests on other rows than these, and is used as it is.
    """
    keys, firsts, places = np.unique(row_keys(sample.rows + 0.0), True, True)
    weights = np.bincount(places, sample.weights * sample.fitting_discounts())
    if not (present := weights > 0).any():
        raise ValueError("No row with a positive sample_weight has been seen yet.")
    keys = keys[present]
    weights = weights[present]
    rows = sample.tied_rows()[firsts[present]]
    scaling = tame = None
    if is_default or setting(model, "standardize"):
        kinds = ColumnKinds.of(rows, weights)
        tame = tamed(rows, kinds)
    if is_default:
        scaling = Scaler.of(rows, weights, kinds)
        rows = scaling(rows)
        model = trained_copy(model, "fit", LocalRows(rows, WITH_GAPS), weights)
    subspace = _subspace_of(model)
    complete = np.nan_to_num(rows) if subspace is None else subspace.filled(rows)
    scorer = Scorer(model, _reference(complete, weights), scaling)
    trust = _memberships(model, rows)
    n_folds = max(N_FOLDS, _FOLD_ROWS // len(rows)) if subspace is None else N_FOLDS
    folds = _Folds(rows, weights, folds_by_value(rows, n_folds))
    holds_out = len(rows) >= _LEAST_ROWS and not is_long

    if subspace is not None:
        if holds_out:
            parts = _held_out_parts(subspace, folds, trust, tame, is_default)
        else:
            parts = np.column_stack(
                [linear_parts(subspace, complete), scorer.reference.squares(complete)]
            )
        n_left = max(rows.shape[1] - np.count_nonzero(subspace.values), 1)
        noise = np.average(parts[:, 1], weights=weights * (trust + 1e-300)) / n_left
        scorer.noise = max(float(noise), rounding_error(subspace))
        measures = np.column_stack([scorer.distances(parts[:, :2], rows), parts[:, 2]])
        measures = measures[:, : 1 + is_default]
    else:
        measures = (
            _held_out_measures(model, folds) if holds_out else _own_measure(model, rows)
        )
        measures = measures[:, None]

    if is_default:
        scorer.levels = _levels(measures, weights)
    scores = scorer.combined(measures)
    if share != "auto":
        scorer.offset = offset_of(scores, weights, float(share))
    elif is_default:
        scorer.offset = -_AUTOMATIC
    else:
        refused = np.average(trust < REFUSED, weights=weights)
        scorer.offset = offset_of(scores, weights, refused)
    return replace(scorer, keys=keys, known=scores) if holds_out else scorer


@record
class Detection:
    """A model, a sample of the rows, and the scorer last set on them.

    The model of the default has no rows: each scorer fits a copy to the sample.
    """

    model: Inner
    sample: Sample
    last: LastResult[Scorer] = field(default_factory=LastResult)
    is_default: bool = False
    is_frozen: bool = False

    def is_long(self, n_rows: int) -> bool:
        """Tell whether the sampled rows are as good as new to the model."""
        if self.is_frozen:
            return True
        size = self.sample.rows.shape[1]
        is_sampled = self.sample.threshold < np.inf
        return is_sampled and not self.is_default and n_rows >= _ROWS_PER_COLUMN * size

    def scorer(self, share: float | str, n_rows: int) -> Scorer:
        """Return the scorer of the rows so far."""

        def fitted(_: Scorer | None) -> Scorer:
            with quietly():
                return fitted_scorer(
                    self.model,
                    self.sample,
                    self.is_default,
                    share,
                    self.is_long(n_rows),
                )

        return self.last.read(fitted)
