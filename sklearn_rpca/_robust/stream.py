"""A robust fit on a stream: a bounded sample decides, and pooled moments count."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Generic

import numpy as np

from .._gaps.moments import AnyMoments, has_converged, merged_moments
from .._numerics.arrays import DENSE_ENTRIES, TINY, Array
from .._numerics.records import LastResult, record, unsaved
from .._numerics.rows import (
    WITH_GAPS,
    LocalRows,
    Reading,
    Report,
    Rows,
    check_row_sizes,
    has_gaps,
)
from .._numerics.weights import Weights, ageing, half_life_of
from .._statistics.kinds import ColumnKinds
from .._statistics.limits import REFUSED, BoxLaw, optimism, rounding_error
from .._statistics.sampling import WeightedRows
from .descent import LinearModel, RobustFit, RobustMethod
from .outages import Outages, ends_in_outage, patience
from .sample import UNPOOLED, Sample, sample_size
from .summary import Summary, compressed, stand_ins, with_rotated_sketches

# The sample is fitted again once this share of it is new, or of a half-life has passed.
_NEW_SHARE = 1 / 24
_HALF_LIFE_SHARE = 1 / 8
# A sample that spans this many half-lives holds all the weight, so nothing is pooled.
_HALF_LIVES_SPANNED = 8
# An epoch is this share of the stream before it, so n rows need log(n) fits.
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


@record
class SettledSample(Generic[LinearModel]):
    """The sample as it stood at a fixed place in the stream, and its fit."""

    sample: Sample
    _fit: RobustFit[LinearModel] | None = unsaved()

    def fitted(
        self, method: RobustMethod[LinearModel], single: Array | bool
    ) -> RobustFit[LinearModel]:
        """Return the fit, which is made once."""
        if self._fit is None:
            sample = self.sample
            self._fit = method.fit(
                LocalRows(sample.rows, Reading(gaps=True, single=single)),
                sample.weights,
                sample.fitting_discounts(),
            )
        return self._fit


def _signed_like(earlier: LinearModel | None, model: LinearModel) -> LinearModel:
    if earlier is None:
        return model
    return model.with_subspace(model.subspace.signed_like(earlier.subspace))


def _stands(then: Array, now: Array, counted: Array) -> bool:
    """Tell whether today's verdicts on an epoch's sampled rows are those it had."""
    pooled = counted @ then
    trusted = counted @ now
    return bool(
        counted @ (then * (now < _WEIGHTLESS)) <= _INTRUDERS * pooled
        and counted @ (now * (then < _WEIGHTLESS)) <= _LOST * trusted
        and counted @ np.abs(now - then) < _CHANGED * trusted
    )


@record
class RobustStream(Generic[LinearModel]):
    """A sample of the rows, and their moments, pooled in epochs under earlier fits.

    Ages count from the moment at which the sample settled; ``clock`` is the ageing
    since. ``n_rows`` counts the rows of positive weight, and the ``screening`` of the
    last epoch is renewed when it reaches ``renew_at``. ``single`` marks the float32
    columns. A fit that was saved without its rows has a ``summary``, and keeps its
    limits until as many real rows have come.
    """

    method: RobustMethod[LinearModel]
    settled: SettledSample[LinearModel]
    newcomers: Sample
    renew_at: int
    n_rows: int = 0
    clock: float = 0.0
    screening: LinearModel | None = None
    epochs: tuple[AnyMoments, ...] = ()
    last: LastResult[LinearModel] = field(default_factory=LastResult)
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    outages: Outages | None = None
    single: Array | bool = False
    summary: Summary | None = None
    _review: Review | None = unsaved()
    # Whether EM for the gaps settled in the fit that was last read.
    filled: bool | None = unsaved()

    @classmethod
    def empty(
        cls, method: RobustMethod[LinearModel], n_features: int
    ) -> RobustStream[LinearModel]:
        """Return a stream without rows."""
        nothing = Sample.empty(n_features)
        return cls(method, SettledSample(nothing), nothing, sample_size(n_features))

    @property
    def n_features(self) -> int:
        """The width of the rows."""
        return self.newcomers.rows.shape[1]

    def sample(self) -> Sample:
        """Return every sampled row, aged up to now."""
        return self.settled.sample.joined(self.newcomers).decayed_by(self.clock)

    def fitted(
        self, rows: Rows, weights: Weights, decay: float, report: Report
    ) -> tuple[RobustStream[LinearModel], Array]:
        """Return the stream that continues a fit of a table, and its memberships."""
        if ends_in_outage(rows, patience(half_life_of(decay))):
            # Only a stream can bridge an outage.
            state = self.updated(rows, weights, decay)
            return state, rows.collect(state.model().memberships)
        discounts = ageing(len(weights), decay)
        fit = self.method.fit(rows, weights, discounts, report)
        size = sample_size(self.n_features)
        sample = self.newcomers.updated(rows.take, weights, decay, 0, size)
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

    def updated(
        self, rows: Rows, weights: Weights | None, decay: float
    ) -> RobustStream[LinearModel]:
        """Return the stream after a table of further rows."""
        state = copy(self)
        if self.summary is not None and not self.epochs:
            state._resume(self.summary, half_life_of(decay))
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

    def trusted_rows(self) -> tuple[Array, Array, Array]:
        """Return the sampled rows that count, their weights and their memberships."""
        rows, weights = self.sampled_rows()
        memberships = self.model().memberships(rows)
        kept = weights * (memberships >= REFUSED) > 0
        return rows[kept], weights[kept], memberships[kept]

    def _law_of_q(self) -> BoxLaw:
        if self.summary is not None:
            return self.summary.law
        model = self.model().subspace
        floor = rounding_error(model)
        rows, weights, memberships = self.trusted_rows()
        if not len(rows):
            return BoxLaw(floor)
        distances, errors = model.distances(rows).T
        errors = errors * optimism(model, distances, weights * memberships)
        return BoxLaw.of(errors, weights, floor)

    def q_limit(self, rate: float) -> float:
        """Return the Q that a share ``rate`` of new, clean rows exceed."""
        return self._law_of_q().limit(rate)

    def without_rows(self) -> RobustStream[LinearModel]:
        """Return the state of a whole table's fit, with a summary for its sample."""
        model = self.model()
        sample = self.sample()
        if not len(sample):
            return self
        moments = copy(self)._pooled_moments(model).expected()
        kinds = ColumnKinds.of(sample.rows, sample.weights * sample.fitting_discounts())
        count = len(model.subspace.axes)
        return with_rotated_sketches(
            replace(
                self.empty(self.method, self.n_features),
                n_rows=self.n_rows,
                last=self.last,
                objectives=self.objectives,
                converged=self.converged,
                single=self.single,
                summary=Summary(self._law_of_q(), compressed(moments, count), kinds),
            )
        )

    def column_squares(self) -> Array:
        """Return each column's sum of squares, in the units of the components."""
        squares = self.model().subspace.diagonal
        assert squares is not None
        return squares

    # The steps below work in place, on a copy that no estimator holds yet.

    def pool_as(self, moments: AnyMoments, screening: LinearModel) -> None:
        """Make the rows so far one epoch, whose moments are known."""
        self.screening = screening
        self.renew_at = self.n_rows
        nothing = self.method.no_moments(self.n_features)
        self._close(screening, merged_moments(nothing, moments))

    def _resume(self, summary: Summary, half_life: float) -> None:
        """Go on from stand-ins for the rows that a file has left out."""
        sample = stand_ins(summary.moments, summary.kinds)
        self.settled = SettledSample(sample)
        self.pool_as(summary.moments, self.model())
        self.renew_at += max(round(min(summary.moments.n_effective, half_life)), 1)
        self.epochs += (self.method.no_moments(self.n_features),)

    def _close(self, screening: LinearModel, moments: AnyMoments) -> None:
        """Add the epoch of the sampled rows that have none, given its moments."""
        sample = self.settled.sample
        unpooled = sample.epochs == UNPOOLED
        verdicts = LocalRows(sample.rows, WITH_GAPS).collect(screening.verdicts)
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
        check_row_sizes(block, weights)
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
        epochs = [moments.decayed(np.exp(-elapsed)) for moments in self.epochs]
        if not present.all():
            block = block[present]
            weights = weights[present]
            ages = ages[present]
        offered = Sample.of(block, weights, ages + self.clock, self.n_rows)
        if self.screening is not None and len(block):
            epochs[-1], offered.verdicts = self.method.pooled(
                self.screening, epochs[-1], block, weights, np.exp(ages)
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
            offered = offered.only(entering[room:]).decayed_by(age)
            self._settle(age)

    def _settle(self, age: float) -> None:
        sample = self.settled.sample.joined(self.newcomers).decayed_by(age)
        self.settled = SettledSample(sample.trimmed(sample_size(self.n_features)))
        self.newcomers = Sample.empty(self.n_features)
        self.clock -= age
        self._review = None

    def _renew(self, half_life: float) -> None:
        """Fit the sample, and open an epoch with that fit to screen its rows."""
        self.summary = None
        size = sample_size(self.n_features)
        if half_life * _HALF_LIVES_SPANNED < size:
            self.screening = None
            self.renew_at = self.n_rows + size
            return
        self._settle(self.clock)
        self.screening = self.settled.fitted(self.method, self.single).model
        self.renew_at += max(int(min(_GROWTH * self.n_rows, half_life)), 1)
        unpooled = self.settled.sample.only(self.settled.sample.epochs == UNPOOLED)
        if len(unpooled):
            self._close(self.screening, self._stood_for(self.screening, unpooled))
        sample = self.settled.sample
        most = np.clip(DENSE_ENTRIES // self.n_features**2, _LEAST_EPOCHS, _MOST_EPOCHS)
        while len(self.epochs) >= most:
            self.epochs = merged_moments(*self.epochs[:2]), *self.epochs[2:]
            sample.epochs = sample.epochs - (sample.epochs > 0)
        self.epochs += (self.method.no_moments(self.n_features),)

    def _stood_for(self, screening: LinearModel, sample: Sample) -> AnyMoments:
        """Return the moments of the rows that some sampled ones stand for."""
        moments = self.method.no_moments(self.n_features)
        if not len(sample):
            return moments
        weights = sample.weights * np.exp(sample.shortfall())
        discounts = np.exp(sample.ages)
        return self.method.pooled(screening, moments, sample.rows, weights, discounts)[
            0
        ]

    def model(self) -> LinearModel:
        """Return the model of the rows so far."""
        return self.last.read(self._refitted)

    def _refitted(self, earlier: LinearModel | None) -> LinearModel:
        if self.summary is not None:
            moments = reduce(merged_moments, self.epochs)
            return _signed_like(
                earlier, self.method.model_from(self.screening, moments)
            )
        settled: SettledSample[LinearModel] = self.settled
        whole = settled.sample.threshold == np.inf and not self.epochs
        if whole or not len(settled.sample):
            settled = SettledSample(sample := self.sample())
            if not (len(sample) and sample.fitting_discounts().any()):
                nothing = self.method.no_moments(self.n_features)
                return self.method.model_from(None, nothing)
        fit = settled.fitted(self.method, self.single)
        model = fit.model
        if not whole:
            model = self.method.model_from(model, self._pooled_moments(model))
        self.objectives = fit.objectives
        self.converged = fit.converged
        self.filled = has_converged(fit.moments)
        return _signed_like(earlier, model)

    def _upheld(
        self, screening: LinearModel, moments: AnyMoments, own: Sample, now: Array
    ) -> AnyMoments | None:
        """Return an epoch revised or as it stands, or None if it is disputed."""
        counted = own.weights * np.exp(own.ages + own.shortfall())
        then = own.verdicts
        revised = self.method.revised(
            screening, moments, own.rows, counted * then, counted * now
        )
        if revised is not None:
            return revised
        return moments if _stands(then, now, counted) else None

    def _reviewed(self, screening: LinearModel) -> Review:
        """Pool each closed epoch: upheld, or replaced by its sampled rows."""
        sample = self.settled.sample.decayed_by(self.clock)
        parts = {}
        now = screening.verdicts(sample.rows) if len(sample) else np.empty(0)
        for number, moments in enumerate(self.epochs[:-1]):
            own = sample.epochs == number
            if upheld := self._upheld(screening, moments, sample.only(own), now[own]):
                parts[number] = upheld
        last = (sample.epochs == len(self.epochs) - 1) & (sample.epochs != UNPOOLED)
        rest = self._stood_for(
            screening, sample.only(~last & ~np.isin(sample.epochs, list(parts)))
        )
        closed = reduce(merged_moments, parts.values(), rest)
        open_rows = self.settled.sample.only(last)
        return Review(self.clock, closed, open_rows, now[last], np.empty(0))

    def _pooled_moments(self, screening: LinearModel) -> AnyMoments:
        """Return the moments of the closed epochs, the open one and the newcomers."""
        review = self._review or self._reviewed(screening)
        new = replace(self.newcomers, threshold=self.settled.sample.threshold)
        if len(new) > (known := len(review.arrived)):
            arrived = np.append(review.arrived, screening.verdicts(new.rows[known:]))
            review = replace(review, arrived=arrived)
        fade = float(np.exp(review.clock - self.clock))
        parts = [review.closed.decayed(fade)]
        pooled = new.epochs != UNPOOLED
        if self.epochs:
            own = review.open_rows.joined(new.only(pooled)).decayed_by(self.clock)
            now = np.append(review.now, review.arrived[pooled])
            if upheld := self._upheld(screening, self.epochs[-1], own, now):
                parts.append(upheld)
                new = new.only(~pooled)
            else:
                rows = review.open_rows.decayed_by(review.clock)
                review.stood_for = review.stood_for or self._stood_for(screening, rows)
                parts.append(review.stood_for.decayed(fade))
        if len(new):
            parts.append(self._stood_for(screening, new.decayed_by(self.clock)))
        self._review = review
        return reduce(merged_moments, parts)
