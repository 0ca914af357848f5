"""A robust fit on a stream: a bounded sample decides, and pooled moments count."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Generic

import numpy as np

from .._gaps.moments import AnyMoments, has_converged, merged_moments
from .._numerics.arrays import (
    DENSE_ENTRIES,
    TINY,
    Array,
)
from .._numerics.records import LastResult, record, unsaved
from .._numerics.rows import (
    WITH_GAPS,
    LocalRows,
    Reading,
    Report,
    Rows,
    has_gaps,
    refuse_large_rows,
)
from .._numerics.weights import Weights, ageing, half_life_of
from .._statistics.limits import REFUSED, box_limit, optimism, rounding_error
from .._statistics.sampling import WeightedRows
from .descent import LinearModel, Recipe, RobustFit
from .sample import UNPOOLED, Outages, Sample, ends_in_outage, patience, sample_size

# The sample is fitted again once this share of it is new, or of a half-life has passed.
_NEW_SHARE = 1 / 24
_HALF_LIFE_SHARE = 1 / 8
# A sample that spans this many half-lives holds all the weight, so nothing is pooled.
_HALF_LIVES_SPANNED = 8
# An epoch is this share of the stream before it, so n rows need log(n) judges.
_GROWTH = 0.5
# Older epochs are merged beyond this many; fewer are kept of wide rows.
_LEAST_EPOCHS = 3
_MOST_EPOCHS = 6
# A row with a lower verdict has as good as no part in the moments.
_WEIGHTLESS = 1e-3
# An epoch is disputed past these shares of its weight: pooled but now refused, refused
# but now trusted, or trusted more or less. Two fits of clean rows stay within them.
_INTRUDERS = 0.01
_LOST = 0.02
_CHANGED = 0.03


@dataclass(slots=True)
class Review:
    """What a settled sample's fit makes of its rows, as it stood at ``clock``.

    ``closed`` pools all but the open epoch, whose sampled rows are ``open_rows``, with
    the verdicts ``now``. ``arrived`` holds the verdicts on the newcomers so far.
    """

    clock: float
    closed: AnyMoments
    open_rows: Sample
    now: Array
    arrived: Array
    stood_for: AnyMoments | None = None


@record("settled_sample")
class SettledSample(Generic[LinearModel]):
    """The sample as it stood at a fixed place in the stream, and its fit."""

    sample: Sample
    _fit: RobustFit[LinearModel] | None = unsaved()

    def fitted(
        self, recipe: Recipe[LinearModel], single: Array | bool
    ) -> RobustFit[LinearModel]:
        """Return the fit, which is made once."""
        if self._fit is None:
            sample = self.sample
            self._fit = recipe.fit(
                LocalRows(sample.rows, Reading(gaps=True, single=single)),
                sample.weights,
                sample.fitting_discounts(),
            )
        return self._fit


def _stands(then: Array, now: Array, counted: Array) -> bool:
    """Tell whether today's verdicts on an epoch's sampled rows are those it had."""
    pooled = counted @ then
    trusted = counted @ now
    return bool(
        counted @ (then * (now < _WEIGHTLESS)) <= _INTRUDERS * pooled
        and counted @ (now * (then < _WEIGHTLESS)) <= _LOST * trusted
        and counted @ np.abs(now - then) < _CHANGED * trusted
    )


@record("sampled_stream")
class RobustStream(Generic[LinearModel]):
    """A sample of the rows, and their moments, pooled in epochs under earlier fits.

    Ages count from the moment at which the sample settled; ``clock`` is the ageing
    since. ``n_rows`` counts the rows of positive weight, and the ``judge`` of the last
    epoch is renewed when it reaches ``renew_at``. ``single`` marks the float32 columns.
    """

    recipe: Recipe[LinearModel]
    settled: SettledSample[LinearModel]
    newcomers: Sample
    renew_at: int
    n_rows: int = 0
    clock: float = 0.0
    judge: LinearModel | None = None
    epochs: tuple[AnyMoments, ...] = ()
    last: LastResult[LinearModel] = field(default_factory=LastResult)
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    outages: Outages | None = None
    single: Array | bool = False
    _review: Review | None = unsaved()
    # Whether EM for the gaps settled in the fit that was last read.
    filled: bool | None = unsaved()

    @classmethod
    def empty(
        cls, recipe: Recipe[LinearModel], n_features: int
    ) -> RobustStream[LinearModel]:
        """Return a stream without rows."""
        nothing = Sample.empty(n_features)
        return cls(recipe, SettledSample(nothing), nothing, sample_size(n_features))

    @property
    def n_features(self) -> int:
        """The width of the rows."""
        return self.newcomers.rows.shape[1]

    def sample(self) -> Sample:
        """Return every sampled row, aged up to now."""
        return self.settled.sample.joined(self.newcomers).aged(self.clock)

    def fitted(
        self, rows: Rows, weights: Weights, decay: float, report: Report
    ) -> tuple[RobustStream[LinearModel], Array]:
        """Return the stream that continues a fit of a table, and its memberships."""
        if ends_in_outage(rows, patience(half_life_of(decay))):
            # Only a stream can bridge an outage.
            state = self.followed_by(rows, weights, decay)
            return state, rows.collect(state.model().memberships)
        discounts = ageing(len(weights), decay)
        fit = self.recipe.fit(rows, weights, discounts, report)
        size = sample_size(self.n_features)
        sample = self.newcomers.followed_by(rows.take, weights, decay, 0, size)
        n_rows = int(np.count_nonzero(weights * discounts))
        state = replace(
            self,
            settled=SettledSample(sample),
            single=rows.reading.single,
            n_rows=n_rows,
            last=LastResult(fit.model, stale=False),
            objectives=fit.objectives,
            converged=fit.converged,
        )
        if n_rows > size:
            state.pool_as(fit.moments, fit.model)
        state.filled = has_converged(fit.moments)
        return state, fit.memberships

    def followed_by(
        self, rows: Rows, weights: Weights | None, decay: float
    ) -> RobustStream[LinearModel]:
        """Return the stream after a table of further rows."""
        state = copy(self)
        state.last = self.last.outdated()
        state.single = rows.reading.single
        rows.fold(
            lambda _, block, counts: state._extend(block, counts, decay), None, weights
        )
        return state

    def sampled_rows(self) -> WeightedRows:
        """Return the sample, drawn to vary as complete rows do, and its weights."""
        sample = self.sample()
        rows = sample.rows
        if len(rows) and (imputer := self.model().subspace.imputer):
            rows = imputer.draw(rows, 0)
        return rows, sample.weights * sample.fitting_discounts()

    def _trusted_rows(self) -> tuple[Array, Array, Array]:
        """Return the sampled rows that count, their weights and their memberships."""
        rows, weights = self.sampled_rows()
        memberships = self.model().memberships(rows)
        kept = weights * (memberships >= REFUSED) > 0
        return rows[kept], weights[kept], memberships[kept]

    def q_limit(self, rate: float) -> float:
        """Return the Q that a share ``rate`` of new, clean rows exceed."""
        model = self.model().subspace
        floor = rounding_error(model)
        rows, weights, memberships = self._trusted_rows()
        if not len(rows):
            return floor
        distances, errors = model.distances(rows).T
        errors = errors * optimism(model, distances, weights * memberships)
        if np.average(errors, weights=weights) <= floor:
            return floor
        return box_limit(errors, weights, rate)

    def column_squares(self) -> Array:
        """Return each column's sum of squares, in the units of the components."""
        model = self.model().subspace
        if model.diagonal is not None:
            return model.diagonal
        # A model of an older format has only its sample to tell what lies off the axes.
        rows, weights, _ = self._trusted_rows()
        off = weights @ model.split(rows)[1] ** 2
        return model.values @ model.axes**2 + off * model.residual / (off.sum() or 1.0)

    # The steps below work in place, on a copy that no estimator holds yet.

    def pool_as(self, moments: AnyMoments, judge: LinearModel) -> None:
        """Make the rows so far one epoch, whose moments are known."""
        self.judge = judge
        self.renew_at = self.n_rows
        nothing = self.recipe.no_moments(self.n_features)
        self._close(judge, merged_moments(nothing, moments))

    def _close(self, judge: LinearModel, moments: AnyMoments) -> None:
        """Add the epoch of the sampled rows that have none, given its moments."""
        sample = self.settled.sample
        unpooled = sample.epochs == UNPOOLED
        verdicts = LocalRows(sample.rows, WITH_GAPS).collect(judge.verdicts)
        self.settled.sample = replace(
            sample,
            epochs=np.where(unpooled, len(self.epochs), sample.epochs),
            verdicts=np.where(unpooled, verdicts, sample.verdicts),
        )
        self.epochs += (moments,)

    def _extend(self, block: Array, weights: Array, decay: float) -> None:
        """Add rows, with the cells of any column that is out drawn at random."""
        if decay == 1 or not has_gaps(block):
            self._add(block, weights, decay)
            self.outages = None
            return
        most = patience(half_life_of(decay))
        outages = self.outages or Outages(np.zeros(self.n_features, int))
        begins = np.flatnonzero((outages.runs(block) == most).any(axis=1)) + 1
        for start, stop in pairwise(np.unique([0, *begins, len(block)])):
            outages, part = outages.bridged(block[start:stop], most)
            self._add(part, weights[start:stop], decay)
            if stop in begins:
                outages.imputer = self._refitted(None).subspace.imputer
        self.outages = outages

    def _add(self, block: Array, weights: Array, decay: float) -> None:
        refuse_large_rows(block, weights)
        if has_gaps(block):
            weights = weights * ~np.isnan(block).all(axis=1)
        rate = -np.log(max(decay, TINY))
        half_life = half_life_of(decay)
        counts = np.cumsum(weights > 0) + self.n_rows
        start = 0
        while start < len(block):
            if counts[start] > self.renew_at:
                self._renew(half_life)
            stop = int(np.searchsorted(counts, self.renew_at, side="right"))
            self._pool(block[start:stop], weights[start:stop], rate, half_life)
            start = stop

    def _pool(
        self, block: Array, weights: Array, rate: float, half_life: float
    ) -> None:
        ages = rate * np.arange(1.0 - len(block), 1)
        present = weights > 0
        elapsed = rate * len(block)
        self.clock += elapsed
        epochs = [moments.faded(np.exp(-elapsed)) for moments in self.epochs]
        if not present.all():
            block = block[present]
            weights = weights[present]
            ages = ages[present]
        offered = Sample.of(block, weights, ages + self.clock, self.n_rows)
        if self.judge is not None and len(block):
            epochs[-1], offered.verdicts = self.recipe.pooled(
                self.judge, epochs[-1], block, weights, np.exp(ages)
            )
            offered.epochs[:] = len(epochs) - 1
        self.epochs = tuple(epochs)
        self.n_rows += len(block)
        size = sample_size(self.n_features)
        most = max(int(min(_NEW_SHARE * size, _HALF_LIFE_SHARE * half_life)), 1)
        while True:
            entering = np.flatnonzero(offered.keys < self.settled.sample.threshold)
            if not len(entering):
                return
            room = max(most - len(self.newcomers), 1)
            self.newcomers = self.newcomers.joined(offered.only(entering[:room]))
            if len(self.newcomers) < most:
                return
            age = float(self.newcomers.ages[-1])
            offered = offered.only(entering[room:]).aged(age)
            self._settle(age)

    def _settle(self, age: float) -> None:
        sample = self.settled.sample.joined(self.newcomers).aged(age)
        self.settled = SettledSample(sample.trimmed(sample_size(self.n_features)))
        self.newcomers = Sample.empty(self.n_features)
        self.clock -= age
        self._review = None

    def _renew(self, half_life: float) -> None:
        """Fit the sample, and open an epoch with that fit as its judge."""
        size = sample_size(self.n_features)
        if half_life * _HALF_LIVES_SPANNED < size:
            self.judge = None
            self.renew_at = self.n_rows + size
            return
        self._settle(self.clock)
        self.judge = self.settled.fitted(self.recipe, self.single).model
        self.renew_at += max(int(min(_GROWTH * self.n_rows, half_life)), 1)
        unpooled = self.settled.sample.only(self.settled.sample.epochs == UNPOOLED)
        if len(unpooled):
            self._close(self.judge, self._stood_for(self.judge, unpooled))
        sample = self.settled.sample
        most = np.clip(DENSE_ENTRIES // self.n_features**2, _LEAST_EPOCHS, _MOST_EPOCHS)
        while len(self.epochs) >= most:
            self.epochs = merged_moments(*self.epochs[:2]), *self.epochs[2:]
            sample.epochs = sample.epochs - (sample.epochs > 0)
        self.epochs += (self.recipe.no_moments(self.n_features),)

    def _stood_for(self, judge: LinearModel, sample: Sample) -> AnyMoments:
        """Return the moments of the rows that some sampled ones stand for."""
        moments = self.recipe.no_moments(self.n_features)
        if not len(sample):
            return moments
        weights = sample.weights * np.exp(sample.shortfall())
        discounts = np.exp(sample.ages)
        return self.recipe.pooled(judge, moments, sample.rows, weights, discounts)[0]

    def model(self) -> LinearModel:
        """Return the model of the rows so far."""
        return self.last.read(self._refitted)

    def _refitted(self, earlier: LinearModel | None) -> LinearModel:
        settled: SettledSample[LinearModel] = self.settled
        whole = settled.sample.threshold == np.inf and not self.epochs
        if whole or not len(settled.sample):
            settled = SettledSample(sample := self.sample())
            if not (len(sample) and sample.fitting_discounts().any()):
                nothing = self.recipe.no_moments(self.n_features)
                return self.recipe.model_from(None, nothing)
        fit = settled.fitted(self.recipe, self.single)
        model = fit.model if whole else self._pooled_under(fit.model)
        self.objectives = fit.objectives
        self.converged = fit.converged
        self.filled = has_converged(fit.moments)
        if earlier is None:
            return model
        return model.with_subspace(model.subspace.signed_like(earlier.subspace))

    def _upheld(
        self, judge: LinearModel, moments: AnyMoments, own: Sample, now: Array
    ) -> AnyMoments | None:
        """Return an epoch revised or as it stands, or None if it is disputed."""
        counted = own.weights * np.exp(own.ages + own.shortfall())
        then = own.verdicts
        revised = self.recipe.revised(
            judge, moments, own.rows, counted * then, counted * now
        )
        if revised is not None:
            return revised
        return moments if _stands(then, now, counted) else None

    def _reviewed(self, judge: LinearModel) -> Review:
        """Pool each closed epoch: upheld, or replaced by its sampled rows."""
        sample = self.settled.sample.aged(self.clock)
        parts = {}
        now = judge.verdicts(sample.rows) if len(sample) else np.empty(0)
        for number, moments in enumerate(self.epochs[:-1]):
            own = sample.epochs == number
            if upheld := self._upheld(judge, moments, sample.only(own), now[own]):
                parts[number] = upheld
        last = (sample.epochs == len(self.epochs) - 1) & (sample.epochs != UNPOOLED)
        rest = self._stood_for(
            judge, sample.only(~last & ~np.isin(sample.epochs, list(parts)))
        )
        closed = reduce(merged_moments, parts.values(), rest)
        open_rows = self.settled.sample.only(last)
        return Review(self.clock, closed, open_rows, now[last], np.empty(0))

    def _pooled_under(self, judge: LinearModel) -> LinearModel:
        """Return the model of the closed epochs, the open one and the newcomers."""
        review = self._review or self._reviewed(judge)
        new = replace(self.newcomers, threshold=self.settled.sample.threshold)
        if len(new) > (known := len(review.arrived)):
            arrived = np.append(review.arrived, judge.verdicts(new.rows[known:]))
            review = replace(review, arrived=arrived)
        fade = float(np.exp(review.clock - self.clock))
        parts = [review.closed.faded(fade)]
        pooled = new.epochs != UNPOOLED
        if self.epochs:
            own = review.open_rows.joined(new.only(pooled)).aged(self.clock)
            now = np.append(review.now, review.arrived[pooled])
            if upheld := self._upheld(judge, self.epochs[-1], own, now):
                parts.append(upheld)
                new = new.only(~pooled)
            else:
                rows = review.open_rows.aged(review.clock)
                review.stood_for = review.stood_for or self._stood_for(judge, rows)
                parts.append(review.stood_for.faded(fade))
        if len(new):
            parts.append(self._stood_for(judge, new.aged(self.clock)))
        self._review = review
        return self.recipe.model_from(judge, reduce(merged_moments, parts))
