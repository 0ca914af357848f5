"""Control limits for Hotelling's T² and the squared residual Q."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtr, chdtri

from .._numerics.arrays import Array
from .._numerics.records import record

# A value counts as at most this many limits, so that a spike cannot lift the limit.
_CEILING = 1.5
# With this many values expected above it, the empirical quantile beats a fitted one.
_ENOUGH_IN_TAIL = 25
# The chi-square is fitted within this skewness: from normal to half a degree's.
_LEAST_SKEWNESS, _MOST_SKEWNESS = 0.01, 4.0


def censoring(n_axes: int, rate: float) -> float:
    """Return the share of Gaussian variance in the rows under the T² limit."""
    return (
        float(chdtr(n_axes + 2, chdtri(n_axes, rate)) / (1 - rate)) if n_axes else 1.0
    )


@record("running_limit")
@dataclass(slots=True)
class RunningLimit:
    """A limit that follows the distribution of a statistic on unseen rows.

    It is the quantile of the shifted, scaled chi-square with the same three moments,
    times a ``correction`` found at the start. ``square`` and ``cube`` are the mean
    powers of the statistic over its mean.
    """

    rate: float
    weight: float = 0.0
    mean: float = 0.0
    square: float = 1.0
    cube: float = 1.0
    correction: float = 1.0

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

    @property
    def value(self) -> float:
        """The limit; infinite until there is something to set it by."""
        if self.weight == 0:
            return np.inf
        spread = max(self.square - 1, 1e-12) ** 0.5
        seen = (self.cube - 3 * self.square + 2) / spread**3
        # No sum of squared normals is less skewed than a chi-square of its spread, so a
        # shortfall within two standard errors is put down to chance.
        by_chance = 0 < 2 * spread - seen < 2 * (6 / self.weight) ** 0.5
        skewness = 2 * spread if by_chance else seen
        freedom = 8 / min(max(skewness, _LEAST_SKEWNESS), _MOST_SKEWNESS) ** 2
        excess = (float(chdtri(freedom, self.rate)) - freedom) / (2 * freedom) ** 0.5
        return self.correction * self.mean * max(1 + spread * excess, 1e-3)

    def including(self, values: Array, decay: float) -> RunningLimit:
        """Add values, each of which ages the earlier ones by ``decay``."""
        if not len(values):
            return self
        values = np.minimum(values, _CEILING * self.value or np.inf)
        before = self.weight * decay ** len(values)
        weight = before + len(values)
        mean = (before * self.mean + float(values.sum())) / weight
        old, ratios = self.mean / (mean or 1.0), values / (mean or 1.0)
        square = (before * self.square * old**2 + float(ratios @ ratios)) / weight
        cube = (before * self.cube * old**3 + float(ratios**2 @ ratios)) / weight
        return RunningLimit(self.rate, weight, mean, square, cube, self.correction)
