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
    Extremes,
    Peers,
    Scaler,
    linear_parts,
    linear_shares,
    tamed,
)

# A standard score counts from the median root, in steps to this quantile.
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

    def roots(self, measures: Array) -> Array:
        """Return the powers of two columns of squared distances that are near normal.

        In under three dimensions, the distance to neighbours has the longer tail.
        """
        return measures ** (np.array([3, min(self.reference.rows.shape[1], 3)]) / 9)

    def standard(self, measures: Array) -> Array:
        """Return the standard scores of two columns of squared distances."""
        assert self.levels is not None
        return (self.roots(measures) - self.levels[0]) / self.levels[1]

    def measures(self, block: Array) -> Array:
        """Return the distances of prepared rows from the model, and any neighbours."""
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
            scores[is_new] = self.combined(self.measures(self.prepared(block[is_new])))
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
                is_lone = (
                    self.standard(self.measures(self.prepared(block))).argmax(axis=1)
                    == 1
                )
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


def _levels(table: Array, weights: Array) -> Array:
    """Return the origin and the step of each column's standard score, as two rows."""
    levels = []
    for roots in table.T:
        middle = quantile(roots, weights)
        step = quantile(roots, weights, _UPPER) - middle
        # Where most rows are alike, the others must give the step.
        if not step > 1e-6 * middle:
            step = np.average(np.abs(roots - middle), weights=weights) + 1e-6 * middle
        levels.append([middle, step or 1.0])
    return np.transpose(levels)


def _distinct(sample: Sample) -> tuple[Array, Array, Array]:
    """Return the keys of a sample's distinct rows, those rows, and their weights."""
    keys, firsts, places = np.unique(row_keys(sample.rows + 0.0), True, True)
    weights = np.bincount(places, sample.weights * sample.fitting_discounts())
    if not (present := weights > 0).any():
        raise ValueError("No row with a positive sample_weight has been seen yet.")
    return keys[present], sample.tied_rows()[firsts[present]], weights[present]


def _linear_measures(
    scorer: Scorer, folds: _Folds, trust: Array, tame: Array | None, holds_out: bool
) -> Array:
    """Set a linear scorer's ``noise``, and return the measures of its own rows."""
    subspace: Any = _subspace_of(scorer.model)
    is_default = scorer.scaling is not None
    if holds_out:
        parts = _held_out_parts(subspace, folds, trust, tame, is_default)
    else:
        complete = subspace.filled(folds.rows)
        squares = scorer.reference.squares(complete)
        parts = np.column_stack([linear_parts(subspace, complete), squares])
    n_left = max(folds.rows.shape[1] - np.count_nonzero(subspace.values), 1)
    noise = np.average(parts[:, 1], weights=folds.weights * (trust + 1e-300)) / n_left
    scorer.noise = max(float(noise), rounding_error(subspace), 1e-12 * is_default)
    distances = scorer.distances(parts[:, :2], folds.rows)
    return np.column_stack([distances, parts[:, 2]])[:, : 1 + is_default]


def default_scorer(
    model: Inner, sample: Sample, extremes: Extremes, share: float | str
) -> Scorer:
    """Fit the scales and the model to a sample, and set the scores and the offset."""
    keys, raw, weights = _distinct(sample)
    kinds = ColumnKinds.of(raw, weights)
    scaling = Scaler.of(raw, weights, kinds, extremes)
    rows = scaling(raw)
    # Where a flag is scaled to nothing, the model would take a code for its value.
    is_flag = kinds.flags & (kinds.measured | kinds.sparse).any()
    mild = np.where(is_flag, 0 * rows, rows)
    model = trained_copy(model, "fit", LocalRows(mild, WITH_GAPS), weights)
    subspace: Any = _subspace_of(model)
    scorer = Scorer(model, _reference(subspace.filled(rows), weights), scaling)

    folds = _Folds(mild, weights, folds_by_value(rows, N_FOLDS))
    trust = _memberships(model, mild)
    holds_out = len(rows) >= _LEAST_ROWS
    measures = _linear_measures(scorer, folds, trust, tamed(raw, kinds), holds_out)
    # A code's distance is so long that the folds' own differences would rule it.
    has_code = (kinds.is_gross(raw) | (np.abs(rows - mild) > 0)).any(axis=1)
    if has_code.any():
        measures[has_code] = scorer.measures(rows[has_code])

    scorer.levels = _levels(scorer.roots(measures), weights)
    scores = scorer.combined(measures)
    scorer.offset = -_AUTOMATIC
    if share != "auto":
        scorer.offset = offset_of(scores, weights, float(share))
    return replace(scorer, keys=keys, known=scores) if holds_out else scorer


def scorer_around(
    model: Inner, sample: Sample, share: float | str, is_long: bool
) -> Scorer:
    """Set the scores and the offset of a fitted model on a sample.

    A model that ``is_long`` rests on other rows than these, so none is held out.
    """
    keys, rows, weights = _distinct(sample)
    subspace = _subspace_of(model)
    complete = np.nan_to_num(rows) if subspace is None else subspace.filled(rows)
    scorer = Scorer(model, _reference(complete, weights))
    trust = _memberships(model, rows)
    n_folds = max(N_FOLDS, _FOLD_ROWS // len(rows)) if subspace is None else N_FOLDS
    folds = _Folds(rows, weights, folds_by_value(rows, n_folds))
    holds_out = len(rows) >= _LEAST_ROWS and not is_long
    if subspace is not None:
        tame = None
        if setting(model, "standardize"):
            tame = tamed(rows, ColumnKinds.of(rows, weights))
        scores = -_linear_measures(scorer, folds, trust, tame, holds_out)[:, 0]
    elif holds_out:
        scores = -_held_out_measures(model, folds)
    else:
        scores = -_own_measure(model, rows)
    if share == "auto":
        share = np.average(trust < REFUSED, weights=weights)
    scorer.offset = offset_of(scores, weights, float(share))
    return replace(scorer, keys=keys, known=scores) if holds_out else scorer


@record
class Detection:
    """A model, a sample of the rows, and the scorer last set on them.

    The model of the default has no rows: each scorer fits a copy to the sample, and
    reads the ``extremes`` of all rows.
    """

    model: Inner
    sample: Sample
    last: LastResult[Scorer] = field(default_factory=LastResult)
    is_default: bool = False
    is_frozen: bool = False
    extremes: Extremes | None = None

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
                if self.extremes is not None:
                    return default_scorer(self.model, self.sample, self.extremes, share)
                return scorer_around(
                    self.model, self.sample, share, self.is_long(n_rows)
                )

        return self.last.read(fitted)
