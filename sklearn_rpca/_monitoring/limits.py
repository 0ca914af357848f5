"""Control limits for Hotelling's T² and the squared residual Q."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._statistics.limits import pearson_limit
from .chain import Chain
from .dynamics import smoothed

# A value counts as at most this many limits, so that a spike cannot lift the limit.
_CEILING = 1.5
# With this many values expected above it, the empirical quantile beats a fitted one.
_ENOUGH_IN_TAIL = 25
# A limit from dependent values is raised by this many times the relative error that
# they add to a mean.
_STANDARD_ERRORS = 1.8
# From this correlation on, a history holds far fewer facts than rows.
STRONG = 0.6
# A correlation counts from this many standard errors.
_SIGNIFICANT = 3


def correlation(series: Array) -> float:
    """Return the columns' mean correlation from row to row, unless it may be chance."""
    centred = series - series.mean(axis=0)
    centred *= reciprocal(np.abs(centred).max(axis=0))
    squares = (centred**2).sum(axis=0)
    each = (centred[1:] * centred[:-1]).sum(axis=0) * reciprocal(squares)
    mean = float(each.sum()) / max(int(np.count_nonzero(squares)), 1)
    return mean if mean > _SIGNIFICANT / np.sqrt(series.size) else 0.0


@record("running_limit")
@dataclass(slots=True)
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
    def of(cls, values: Array, rate: float, empirical: bool) -> RunningLimit:
        """Start from held-out values; ``empirical`` forces their own quantile."""
        if not len(values):
            return cls(rate)
        seen = float(np.quantile(values, 1 - rate, method="weibull"))
        limit = cls(rate).including(np.minimum(values, _CEILING * seen), 1.0)
        if limit.value and (empirical or len(values) * rate >= _ENOUGH_IN_TAIL):
            limit.correction = seen / limit.value
        return limit

    def widened(self, correlation: float) -> RunningLimit:
        """Allow for the error of a limit whose values each resemble the last."""
        if correlation < STRONG or not self.mean:
            return self
        # Values in the tail are less alike than values in general.
        extra = 2 * correlation**3 / (1 - correlation**3) / self.weight
        excess = max(1 - self.mean / self.value, 0)
        factor = 1 + _STANDARD_ERRORS * excess * extra**0.5
        return replace(self, correction=self.correction * factor)

    def for_averages(self, values: Array, share: float) -> RunningLimit:
        """Return the limit for moving averages of these values."""
        capped = np.minimum(values, _CEILING * self.value)
        averages = smoothed(capped, share, self.mean)
        limit = RunningLimit.of(averages, self.rate, empirical=False)
        limit = limit.widened(max(correlation(averages[:, None]), 1 - share))
        return replace(self, ratio=limit.value / self.mean)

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

    def including(self, values: Array, decay: float) -> RunningLimit:
        """Add values, each of which ages the earlier ones by ``decay``."""
        if not len(values):
            return self
        values = np.minimum(values, _CEILING * self.value or np.inf)
        before = self.weight * decay ** len(values)
        weight = before + len(values)
        mean = (before * self.mean + float(values.sum())) / weight
        old = self.mean / (mean or 1.0)
        ratios = values / (mean or 1.0)
        square = (before * self.square * old**2 + float(ratios @ ratios)) / weight
        cube = (before * self.cube * old**3 + float(ratios**2 @ ratios)) / weight
        return replace(self, weight=weight, mean=mean, square=square, cube=cube)


@record("limits")
@dataclass(slots=True)
class Limits:
    """The running limits of both statistics.

    T² has the F limit if the history ``follows_theory``, and never a lower one, nor one
    under ``least_t2``. ``gated`` is the share of the model's weight that came through
    the gate. Where a kernel's Q ``saturates``, its limit stays within reach.
    """

    t2: RunningLimit
    q: RunningLimit
    follows_theory: bool = False
    least_t2: float = 1e-300
    gated: float = 0.0
    saturates: bool = False

    @classmethod
    def unset(cls, alpha: float) -> Limits:
        """Return limits that no row passes."""
        return cls(RunningLimit(alpha / 2), RunningLimit(alpha / 2))

    @property
    def means(self) -> Array:
        """The mean of each statistic in normal operation."""
        return np.array([self.t2.mean, self.q.mean])

    def including(self, statistics: Array, decay: float) -> Limits:
        """Add the statistics of rows in a quiet period, once the limits are set."""
        if not self.q.weight:
            return self
        t2 = self.t2.including(statistics[:, 0], decay)
        return replace(self, t2=t2, q=self.q.including(statistics[:, 1], decay))

    def in_force(self, chain: Chain) -> tuple[float, float]:
        """Return the limits of T² and Q."""
        t2 = max(self.t2.in_force, self.least_t2)
        q = self.q.in_force
        adapter = chain.adapter
        if self.t2.weight and not self.t2.ratio:
            theory = adapter.hotelling_limit(self.t2.rate, self.gated)
            t2 = theory if self.follows_theory else max(t2, theory)
        if self.saturates:
            q = min(q, adapter.highest_q_limit(chain.reach))
        return t2, max(q, adapter.rounding_floor())
