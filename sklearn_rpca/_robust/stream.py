"""A robust fit on a stream: a bounded sample decides, and pooled moments count."""

from __future__ import annotations

from copy import copy
from dataclasses import field, replace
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
from .._numerics.units import UnitChange
from .._numerics.weights import Weights, ageing, half_life_of
from .._statistics.kinds import SAME_VALUE, ColumnKinds, may_be_tied
from .._statistics.limits import REFUSED, BoxLaw, optimism, rounding_error
from .._statistics.sampling import WeightedRows
from .descent import LinearModel, RobustFit, RobustMethod
from .outages import Outages, ends_in_outage, patience
from .sample import UNPOOLED, Sample, sample_size
from .schedule import YOUNG_ROWS, Schedule
from .summary import Summary, compressed, shapes_of, stand_ins

# A sample that spans this many half-lives holds all the weight, so nothing is pooled.
_HALF_LIVES_SPANNED = 8
# It is then fitted on reading, as it stood when it last settled. It settles once this
# share of it is new, or this share of a half-life has passed.
_NEW_SHARE = 1 / 24
_HALF_LIFE_SHARE = 1 / 8
# A flag's third value counts as this many refused rows.
_THIRD_VALUE = 10.0
# A row moves the mean that is watched by at most this many deviations.
_FURTHEST = 6.0
# The screen is fitted again once the scales of the columns have moved by this share.
_MOST_DRIFT = 0.1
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
                LocalRows(sample.tied_rows(), Reading(gaps=True, single=single)),
                sample.weights,
                sample.fitting_discounts(),
            )
        return self._fit


def _signed_like(earlier: LinearModel | None, model: LinearModel) -> LinearModel:
    if earlier is None:
        return model
    return model.with_subspace(model.subspace.signed_like(earlier.subspace))


def refused_share(verdicts: Array, sample: Sample) -> float:
    """Return the share of a stream's weight that the verdicts on its sample take."""
    discounts = sample.fitting_discounts()
    return float(discounts @ (1 - verdicts) / (discounts.sum() or 1.0))


def _is_inflated(moments: AnyMoments, kinds: ColumnKinds) -> bool:
    """Tell whether an epoch must have pooled values that are now seen to be absurd."""
    reach = np.abs(kinds.bounds - kinds.usual).max(axis=0)
    return bool((moments.expected().variances > reach**2).any())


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
    since. ``n_rows`` counts the rows of positive weight. The last epoch is open, and
    takes rows as far as ``screening`` trusts them. ``single`` marks the float32
    columns. A fit that was saved without its rows has a ``summary``, and keeps its
    limits until as many real rows have come.
    """

    method: RobustMethod[LinearModel]
    settled: SettledSample[LinearModel]
    newcomers: Sample
    schedule: Schedule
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
    has_stand_ins: bool = False
    # Those of the sample that the screen was fitted to.
    kinds: ColumnKinds | None = None
    # The moments of the rows before the open epoch, as the screen sees them, at a
    # clock.
    reviewed: tuple[AnyMoments, float] | None = None
    # Whether EM for the gaps settled in the last fit.
    filled: bool | None = unsaved()

    @classmethod
    def empty(
        cls, method: RobustMethod[LinearModel], n_features: int
    ) -> RobustStream[LinearModel]:
        """Return a stream without rows."""
        nothing = Sample.empty(n_features)
        schedule = Schedule(min(YOUNG_ROWS, sample_size(n_features)))
        return cls(method, SettledSample(nothing), nothing, schedule)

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
            state.pool_as(fit.moments, fit.model, half_life_of(decay))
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

    def moved(self, change: UnitChange) -> RobustStream[LinearModel]:
        """Return the stream of the same rows in other units."""
        state = replace(
            self,
            settled=SettledSample(self.settled.sample.moved(change)),
            newcomers=self.newcomers.moved(change),
            epochs=tuple(moments.moved(change) for moments in self.epochs),
            last=self.last.outdated(),
            reviewed=None,
            kinds=self.kinds and self.kinds.moved(change),
            outages=self.outages and self.outages.moved(change),
            summary=self.summary and self.summary.moved(change),
        )
        if self.summary is not None and not self.epochs:
            state.screening = self.model().moved(change)
        elif self.screening is not None:
            state.screening = self.screening.moved(change)
            state.schedule = self.schedule.moved(change, _MOST_DRIFT)
            if self.reviewed is not None:
                state.reviewed = self.reviewed[0].moved(change), self.reviewed[1]
        state.filled = self.filled
        return state

    def sampled_rows(self) -> WeightedRows:
        """Return the sample, drawn to vary as complete rows do, and its weights."""
        sample = self.sample()
        rows = sample.tied_rows()
        if len(rows) and (imputer := self.model().subspace.imputer):
            rows = imputer.draw(rows, 0)
        return rows, sample.weights * sample.fitting_discounts()

    def trusted_rows(self) -> tuple[Array, Array, Array]:
        """Return the sampled rows that count, their weights and their memberships."""
        rows, weights = self.sampled_rows()
        memberships = self.model().memberships(rows)
        kept = weights * (memberships >= REFUSED) > 0
        return rows[kept], weights[kept], memberships[kept]

    def _law_of_q(self, rows: Array, weights: Array, memberships: Array) -> BoxLaw:
        model = self.model().subspace
        floor = rounding_error(model)
        if not len(rows):
            return BoxLaw(floor)
        distances, errors = model.distances(rows).T
        errors = errors * optimism(model, distances, weights * memberships)
        return BoxLaw.of(errors, weights, floor)

    def q_limit(self, rate: float) -> float:
        """Return the Q that a share ``rate`` of new, clean rows exceed."""
        if self.summary is not None:
            return self.summary.law.limit(rate)
        return self._law_of_q(*self.trusted_rows()).limit(rate)

    def without_rows(self) -> RobustStream[LinearModel]:
        """Return the state of a whole table's fit, with a summary for its sample."""
        model = self.model()
        sample = self.sample()
        if not len(sample):
            return self
        moments = copy(self)._pooled_moments(self.screening or model).expected()
        rows, weights, memberships = self.trusted_rows()
        summary = Summary(
            self._law_of_q(rows, weights, memberships),
            compressed(moments, len(model.subspace.axes)),
            shapes_of(rows, weights) if len(rows) else None,
        )
        return replace(
            self.empty(self.method, self.n_features),
            schedule=Schedule(0, refused_share(model.verdicts(sample.rows), sample)),
            n_rows=self.n_rows,
            last=self.last,
            objectives=self.objectives,
            converged=self.converged,
            single=self.single,
            summary=summary,
        )

    def column_squares(self) -> Array:
        """Return each column's sum of squares, in the units of the components."""
        squares = self.model().subspace.diagonal
        assert squares is not None
        return squares

    # The steps below work in place, on a copy that no estimator holds yet.

    def pool_as(
        self, moments: AnyMoments, screening: LinearModel, half_life: float = np.inf
    ) -> None:
        """Make the rows so far one epoch of known moments, and open the next."""
        nothing = self.method.no_moments(self.n_features)
        self.screening = screening
        self._open(screening, merged_moments(nothing, moments), half_life)

    def _resume(self, summary: Summary, half_life: float) -> None:
        """Go on from stand-ins for the rows that a file has left out."""
        usual = self.schedule.usual
        self.has_stand_ins = True
        self.settled = SettledSample(stand_ins(summary.moments, summary.shapes))
        self.pool_as(summary.moments, self.screening or self.model())
        due = self.n_rows + max(round(min(summary.moments.n_effective, half_life)), 1)
        self.schedule = replace(self.schedule, due=due, usual=usual)

    def _open(
        self, screening: LinearModel, moments: AnyMoments | None, half_life: float
    ) -> None:
        """Open an epoch. The sampled rows that have none get one with these moments."""
        sample = self.settled.sample
        unpooled = sample.epochs == UNPOOLED
        verdicts = LocalRows(sample.rows, WITH_GAPS).collect(screening.verdicts)
        self.settled = SettledSample(
            replace(
                sample,
                epochs=np.where(unpooled, len(self.epochs), sample.epochs),
                verdicts=np.where(unpooled, verdicts, sample.verdicts),
            )
        )
        nothing = self.method.no_moments(self.n_features)
        self.epochs += (nothing,) if moments is None else (moments, nothing)
        self.reviewed = None
        self.kinds = None
        rows = sample.tied_rows()
        counted = sample.weights * sample.fitting_discounts()
        if counted.all() and len(rows) and may_be_tied(rows, counted):
            self.kinds = ColumnKinds.of(rows, counted)
        usual = refused_share(verdicts - self._news(rows), sample)
        schedule = self.schedule.renewed(self.n_rows, half_life, usual)
        growth = self.method.growth_to_refuse(
            screening, float(np.mean(verdicts < REFUSED))
        )
        self.schedule = schedule.brought_forward(self.n_rows, growth)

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
        counts = np.cumsum(weights > 0) + self.n_rows
        start = 0
        while start < len(block):
            if counts[start] > self.schedule.due:
                self._renew(half_life_of(decay))
            stop = int(np.searchsorted(counts, self.schedule.due, side="right"))
            start += self._pool(block[start:stop], weights[start:stop], decay)

    def _pool(self, block: Array, weights: Array, decay: float) -> int:
        """Add rows until the screen is due for a fit, and return how many that were."""
        rate = -np.log(max(decay, TINY))
        places = np.flatnonzero(weights)
        ages = rate * (places + 1.0 - len(block))
        elapsed = rate * len(block)
        epochs = [moments.decayed(np.exp(-elapsed)) for moments in self.epochs]
        rows = block if len(places) == len(block) else block[places]
        offered = Sample.of(
            rows, weights[places], ages + self.clock + elapsed, self.n_rows
        )
        if self.screening is not None and len(rows):
            epochs[-1], offered.verdicts = self.method.pooled(
                self.screening, epochs[-1], rows, offered.weights, np.exp(ages)
            )
            offered.epochs[:] = len(epochs) - 1
            subspace = replace(self.screening.subspace, imputer=None)
            scores = subspace.scores(
                np.where(np.isnan(rows), subspace.mean, rows), whiten=True
            )
            scores = np.clip(scores, -_FURTHEST, _FURTHEST) * offered.verdicts[:, None]
            schedule, count = self.schedule.watched(
                1 - offered.verdicts + self._news(rows), self.n_rows, scores
            )
            if count < len(rows):
                stop = places[count]
                return self._pool(block[:stop], weights[:stop], decay)
            self.schedule = schedule
        self.clock += elapsed
        self.epochs = tuple(epochs)
        self.n_rows += len(rows)
        self._offer(offered, half_life_of(decay))
        return len(block)

    def _news(self, rows: Array) -> Array | float:
        """Return the surprise at a third value in a column that seemed a flag."""
        if (kinds := self.kinds) is None:
            return 0.0
        low, high = kinds.fences[:, kinds.flags]
        margin = SAME_VALUE * (high - low)
        values = rows[:, kinds.flags]
        is_new = (np.abs(values - low) > margin) & (np.abs(values - high) > margin)
        return _THIRD_VALUE * (is_new & ~kinds.is_absurd(rows)[:, kinds.flags]).any(
            axis=1
        )

    def _offer(self, offered: Sample, half_life: float) -> None:
        """Let rows into the sample, which settles at fixed places."""
        size = sample_size(self.n_features)
        most = max(int(min(_NEW_SHARE * size, _HALF_LIFE_SHARE * half_life)), 1)
        while len(
            entering := np.flatnonzero(offered.keys < self.settled.sample.threshold)
        ):
            room = max(most - len(self.newcomers), 1)
            self.newcomers = self.newcomers.joined(offered.only(entering[:room]))
            if len(self.newcomers) < most:
                return
            age = float(self.newcomers.ages[-1])
            offered = offered.only(entering[room:]).decayed_by(age)
            self._settle(age)

    def _settle(self, age: float) -> None:
        if self.screening is None:
            self.reviewed = None
        else:
            # The review needs the sample that the screen was fitted to.
            moments, clock = self._reviewed(self.screening)
            self.reviewed = moments, clock - age
        sample = self.settled.sample.joined(self.newcomers).decayed_by(age)
        self.settled = SettledSample(sample.trimmed(sample_size(self.n_features)))
        self.newcomers = Sample.empty(self.n_features)
        self.clock -= age

    def _fit_of(self, settled: SettledSample[LinearModel]) -> LinearModel:
        """Return the model of a sample, and note how its descent ended."""
        fit = settled.fitted(self.method, self.single)
        self.objectives = fit.objectives
        self.converged = fit.converged
        self.filled = has_converged(fit.moments)
        return fit.model

    def _renew(self, half_life: float) -> None:
        """Fit the sample, and open an epoch with that fit to screen its rows."""
        self.summary = None
        size = sample_size(self.n_features)
        self._settle(self.clock)
        if half_life * _HALF_LIVES_SPANNED < size:
            self.screening = self.reviewed = None
            self.schedule = Schedule(self.n_rows + size)
            return
        self.screening = screening = self._fit_of(self.settled)
        sample = self.settled.sample
        if sample.threshold == np.inf and not self.has_stand_ins:
            # The sample holds every row, so the earlier verdicts need not stand.
            self.epochs = ()
            sample.epochs = np.full(len(sample), UNPOOLED)
        most = np.clip(DENSE_ENTRIES // self.n_features**2, _LEAST_EPOCHS, _MOST_EPOCHS)
        while len(self.epochs) >= most:
            self.epochs = merged_moments(*self.epochs[:2]), *self.epochs[2:]
            sample.epochs = sample.epochs - (sample.epochs > 0)
        unpooled = sample.only(sample.epochs == UNPOOLED)
        moments = self._stood_for(screening, unpooled) if len(unpooled) else None
        self._open(screening, moments, half_life)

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
            moments = reduce(merged_moments, self.epochs or [self.summary.moments])
            return _signed_like(
                earlier, self.method.model_from(self.screening, moments)
            )
        screening = self.screening
        is_young = self.n_rows <= YOUNG_ROWS and self.settled.sample.threshold == np.inf
        if screening is None and (
            (is_young and not self.epochs) or not len(self.settled.sample)
        ):
            sample = self.sample()
            if not (len(sample) and sample.fitting_discounts().any()):
                nothing = self.method.no_moments(self.n_features)
                return self.method.model_from(None, nothing)
            return _signed_like(earlier, self._fit_of(SettledSample(sample)))
        screening = screening or self._fit_of(self.settled)
        model = self.method.model_from(screening, self._pooled_moments(screening))
        return _signed_like(earlier, model)

    def _upheld(
        self, screening: LinearModel, moments: AnyMoments, own: Sample, now: Array
    ) -> AnyMoments | None:
        """Return an epoch revised or as it stands, or None if it is disputed."""
        counted = own.weights * np.exp(own.ages + own.shortfall())
        then = own.verdicts
        if self.kinds is not None and _is_inflated(moments, self.kinds):
            return None
        revised = self.method.revised(
            screening, moments, own.rows, counted * then, counted * now
        )
        if revised is not None:
            return revised
        return moments if _stands(then, now, counted) else None

    def _review(self, screening: LinearModel) -> AnyMoments:
        """Pool each closed epoch: upheld, or replaced by its sampled rows."""
        sample = self.settled.sample.decayed_by(self.clock)
        closed = self.epochs if self.screening is None else self.epochs[:-1]
        parts = {}
        if closed and len(sample):
            now = screening.verdicts(sample.rows)
            for number, moments in enumerate(closed):
                own = sample.epochs == number
                if upheld := self._upheld(
                    screening, moments, sample.only(own), now[own]
                ):
                    parts[number] = upheld
        rest = sample.only(~np.isin(sample.epochs, [*parts, len(closed)]))
        return reduce(merged_moments, parts.values(), self._stood_for(screening, rest))

    def _reviewed(self, screening: LinearModel) -> tuple[AnyMoments, float]:
        self.reviewed = self.reviewed or (self._review(screening), self.clock)
        return self.reviewed

    def _pooled_moments(self, screening: LinearModel) -> AnyMoments:
        """Return the moments of the settled rows, and of those that have come since."""
        settled, clock = self._reviewed(screening)
        settled = settled.decayed(float(np.exp(clock - self.clock)))
        if self.screening is not None:
            return merged_moments(settled, self.epochs[-1])
        new = replace(self.newcomers, threshold=self.settled.sample.threshold)
        return merged_moments(
            settled, self._stood_for(screening, new.decayed_by(self.clock))
        )
