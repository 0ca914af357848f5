"""Control limits for Hotelling's T² and the squared residual Q."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._linear.moments import Observed
from .._numerics.arrays import Array, decayed_sums, ones, reciprocal
from .._numerics.records import record
from .._statistics.limits import LimitPair, pearson_limit, robust_limit
from .process_model import ProcessModel, Rules

# In a moving average a value counts as at most this many limits, so that an alarm ends
# soon after a spike.
MOST_LIMITS = 5
# The F limit stands unless held-out rows pass it this many standard errors too often.
_BY_CHANCE = 2.5
# Relations that hold more tightly than the floor slip as a plant drifts. Among rows
# that resemble their neighbours, a Q that holds only such relations gets this margin.
_SLIP = 1.4
# A value counts as at most this many limits, so that a spike cannot lift the limit.
_CEILING = 1.5
# With this many values expected above it, the empirical quantile beats a fitted one.
_ENOUGH_IN_TAIL = 25
# A limit from dependent values is raised by this many times the relative error that
# they add to a mean.
_STANDARD_ERRORS = 1.8
# From this correlation from row to row on, a history holds far fewer facts than rows.
_STRONG = 0.6
# From this one on, the order of the rows matters.
ORDERED = 0.3
# A correlation counts from this many standard errors.
_SIGNIFICANT = 3


def correlation(series: Array) -> float:
    """Return the columns' mean correlation from row to row, unless it may be chance."""
    means = Observed.of_block(series, ones(len(series))).means
    centred = np.nan_to_num(series - means)
    centred *= reciprocal(np.abs(centred).max(axis=0))
    # A cell before a gap adds no product, so it must add no square either.
    paired = ~np.isnan(np.roll(series, -1, axis=0))
    squares = (centred**2 * paired).sum(axis=0)
    each = (centred[1:] * centred[:-1]).sum(axis=0) * reciprocal(squares)
    mean = float(np.clip(each, -1, 1).sum()) / max(int(np.count_nonzero(squares)), 1)
    return mean if mean > _SIGNIFICANT / np.sqrt(series.size) else 0.0


def independent_rows(series: Array) -> float:
    """Return how many independent rows some rows in order of time are worth."""
    memory = correlation(series)
    return len(series) * (1 - memory) / (1 + memory)


def is_short(n_values: int, rate: float) -> bool:
    """Tell whether fewer than two values are expected above the limit."""
    return n_values * rate < 2


@record
class RunningLimit:
    """A limit that follows the distribution of a statistic on unseen rows.

    It is the quantile of the shifted, scaled chi-square with the same three moments,
    times a ``correction`` found at the start. ``square`` and ``cube`` are the mean
    powers of the statistic over its mean. For a moving average the limit is ``ratio``
    times the mean instead: the gate would hide the long runs that make up its tail.
    """

    rate: float
    weight: float = 0.0
    mean: float = 0.0
    square: float = 1.0
    cube: float = 1.0
    correction: float = 1.0
    ratio: float = 0.0

    @classmethod
    def of(cls, values: Array, rate: float, empirical: bool = False) -> RunningLimit:
        """Start from held-out values; ``empirical`` forces their own quantile."""
        seen = float(np.quantile(values, 1 - rate, method="weibull"))
        limit = cls(rate).updated(np.minimum(values, _CEILING * seen), 1.0)
        if limit.value and (empirical or len(values) * rate >= _ENOUGH_IN_TAIL):
            limit.correction = seen / limit.value
        elif is_short(len(values), rate) and (bound := robust_limit(values, rate)):
            limit = cls(rate).updated(np.minimum(values, bound), 1.0)
        return limit

    def widened(self, correlation: float) -> RunningLimit:
        """Allow for the error of a limit whose values each resemble the last."""
        if correlation < _STRONG or not self.mean:
            return self
        # Values in the tail are less alike than values in general.
        extra = 2 * correlation**3 / (1 - correlation**3) / self.weight
        excess = max(1 - self.mean / self.value, 0)
        factor = 1 + _STANDARD_ERRORS * excess * extra**0.5
        return replace(self, correction=self.correction * factor)

    def for_averages(
        self, values: Array, share: float, observed: float, memory: float
    ) -> RunningLimit:
        """Return the limit for moving averages of these values.

        Only a share of their cells was ``observed``, and the others were drawn without
        regard to the row before. The values of complete rows are more alike, up to the
        square of the rows' ``memory``, so their averages stray further.
        """
        capped = np.minimum(values, _CEILING * self.value)
        averages = smoothed(capped, share, self.mean)
        limit = RunningLimit.of(averages, self.rate)
        limit = limit.widened(max(correlation(averages[:, None]), 1 - share))
        seen = correlation(capped[:, None])
        gapless = np.clip(memory**2, seen, seen / observed**4)
        memories = (1 - share) * np.array([seen, gapless])
        drawn, complete = np.sqrt((1 + memories) / (1 - memories))
        excess = (limit.value / self.mean - 1) * float(complete / drawn)
        return replace(self, ratio=1 + excess)

    @property
    def in_force(self) -> float:
        """The limit for the statistic as it is reported, smoothed or not."""
        return self.ratio * self.mean if self.ratio else self.value

    @property
    def value(self) -> float:
        """The limit for single values; infinite until something has set it."""
        if self.weight == 0:
            return np.inf
        factor = pearson_limit(self.square, self.cube, self.weight, self.rate)
        return self.correction * self.mean * factor

    def updated(self, values: Array, decay: float) -> RunningLimit:
        """Add values, each of which ages the earlier ones by ``decay``."""
        values = np.minimum(values, _CEILING * self.value or np.inf)
        before = self.weight * decay ** len(values)
        weight = before + len(values)
        mean = (before * self.mean + float(values.sum())) / weight
        old = self.mean / (mean or 1.0)
        ratios = values / (mean or 1.0)
        square = (before * self.square * old**2 + float(ratios @ ratios)) / weight
        cube = (before * self.cube * old**3 + float(ratios**2 @ ratios)) / weight
        return replace(self, weight=weight, mean=mean, square=square, cube=cube)


@record
class Limits:
    """The running limits of both statistics.

    T² has the F limit if the history ``follows_theory``, and never a lower one. No
    limit falls under ``least_t2`` or ``least_q``. ``gated`` is the share of the model's
    weight that came through the gate, which admits no row beyond the ``usual`` limits.
    """

    t2: RunningLimit
    q: RunningLimit
    follows_theory: bool = False
    least_t2: float = 0.0
    least_q: float = 0.0
    gated: float = 0.0
    usual: LimitPair = (np.inf, np.inf)

    @classmethod
    def unset(cls, alpha: float) -> Limits:
        """Return limits that no row passes."""
        return cls(RunningLimit(alpha / 2), RunningLimit(alpha / 2))

    @classmethod
    def of(
        cls,
        statistics: Array,
        process: ProcessModel,
        rules: Rules,
        rate: float,
        rows: Array,
    ) -> Limits:
        """Set the limits from held-out statistics, of shape (rows, 2).

        ``rows`` are the trusted stacked rows, in their order.
        """
        memory = correlation(rows)
        observed = float(np.isfinite(rows).mean()) or 1.0

        def limit_of(values: Array) -> RunningLimit:
            limit = RunningLimit.of(values, rate, empirical=not process.is_linear)
            limit = limit.widened(correlation(values[:, None]))
            if rules.smoothing == 1 or not limit.mean:
                return limit
            return limit.for_averages(values, rules.smoothing, observed, memory)

        limits = cls(limit_of(statistics[:, 0]), limit_of(statistics[:, 1]))
        q = limits.q
        if memory > ORDERED and q.mean < process.floor_of_q():
            limits.q = replace(
                q, correction=_SLIP * q.correction, ratio=_SLIP * q.ratio
            )
        if memory < _STRONG and rules.smoothing == 1 and not rules.lags:
            theory = process.textbook_limit(rate)
            expected = rate * len(statistics)
            beyond = np.count_nonzero(statistics[:, 0] > theory)
            limits.follows_theory = bool(
                theory and beyond <= expected + _BY_CHANCE * expected**0.5 + 1
            )
        return limits

    def admit(self, own: Array, smoothing: float) -> None:
        """Let the fitted rows pass, which under a kernel can top held-out ones."""
        shown = smoothed(own, smoothing, own.mean(axis=0))
        # The margin keeps rounding from splitting rows that repeat one another.
        least = 1.000001 * np.quantile(shown, 1 - self.t2.rate, axis=0)
        self.least_t2, self.least_q = least.tolist()

    @property
    def means(self) -> Array:
        """The mean of each statistic in normal operation."""
        return np.array([self.t2.mean, self.q.mean])

    def updated(self, statistics: Array, decay: float) -> Limits:
        """Add the statistics of rows in a quiet period."""
        t2 = self.t2.updated(statistics[:, 0], decay)
        return replace(self, t2=t2, q=self.q.updated(statistics[:, 1], decay))

    def in_force(self, process: ProcessModel) -> LimitPair:
        """Return the limits of T² and Q."""
        t2 = max(self.t2.in_force, self.least_t2, 1e-300)
        if self.t2.weight and not self.t2.ratio:
            theory = process.textbook_limit(self.t2.rate, self.gated)
            t2 = theory if self.follows_theory and theory else max(t2, theory)
        return t2, max(self.q.in_force, self.least_q, process.rounding())


def smoothed(values: Array, share: float, before: Array | float) -> Array:
    """Return moving averages down the rows, in which the newest has this ``share``."""
    return values if share == 1 else decayed_sums(share * values, 1 - share, before)
