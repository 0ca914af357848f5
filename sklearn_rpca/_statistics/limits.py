"""Limits on Hotelling's T² and on the squared residual Q.

T² has one limit in theory, :func:`hotelling_limit`. Q has none, so its limit is fitted
to sampled values, in the way that they allow:

- :func:`tail_limit` takes values among which there may be outliers.
- :class:`BoxLaw` takes a few clean values, which settle two moments.
  :func:`gaussian_limit` takes those moments from a scatter, where no row was kept.
- :func:`pearson_limit` takes three moments of many clean values, for a far tail.
- :func:`robust_limit` takes too few values for a quantile, some of which may be wild.
"""

import numpy as np
from scipy.special import chdtr, chdtri, fdtri, ndtri

from .._linear.scatter import Scatter
from .._linear.subspace import Subspace
from .._numerics.arrays import Array, squared_norms
from .._numerics.records import record
from .._numerics.weights import effective_count
from .quantiles import Ranked

# A limit of T², and one of Q.
LimitPair = tuple[float, float]

# A row with a lower membership is refused.
REFUSED = 0.1
# The chi-square is fitted within this skewness: from normal to half a degree's.
_LEAST_SKEWNESS = 0.01
_MOST_SKEWNESS = 4.0
# A higher quantile would let a tenth of outliers lift the limit over themselves.
_UPPER = 0.9
# The degrees of freedom that are tried, in steps of 3%.
_DEGREES = np.geomspace(1, 250, 200)


def hotelling_limit(n_axes: int, n_rows: float, rate: float) -> float:
    """Return the T² that a new Gaussian row exceeds with probability ``rate``."""
    if n_axes == 0 or n_rows <= n_axes + 1:
        return np.inf
    inflation = n_axes * (n_rows**2 - 1) / (n_rows * (n_rows - n_axes))
    return float(inflation * fdtri(n_axes, n_rows - n_axes, 1 - rate))


def censoring(n_axes: int, rate: float) -> float:
    """Return the share of Gaussian variance in the rows under the T² limit."""
    return (
        float(chdtr(n_axes + 2, chdtri(n_axes, rate)) / (1 - rate)) if n_axes else 1.0
    )


def rounding_error(subspace: Subspace) -> float:
    """Return the squared residual below which a row lies in the subspace."""
    offset = float(squared_norms(1e-14 * subspace.mean[None])[0])
    return max(1e-12 * subspace.variances.sum(), offset, 1e-300)


def optimism(subspace: Subspace, distances: Array, fitted: Array) -> Array:
    """Return how much larger each row's error would be, had it not been ``fitted``."""
    leverage = 1 / fitted.sum() + distances / subspace.divisor
    return 1 / (1 - np.minimum(np.minimum(fitted, 1) * leverage, 0.5)) ** 2


@record
class BoxLaw:
    """A scaled chi-square with two moments fitted to ``count`` values (Box 1954).

    Values that are mere rounding have no ``freedom``, and their ``mean`` is their
    limit.
    """

    mean: float
    freedom: float = 0.0
    count: float = 0.0

    @classmethod
    def of(cls, values: Array, weights: Array, floor: float) -> "BoxLaw":
        """Fit values, whose mean is rounding up to ``floor``."""
        mean = float(np.average(values, weights=weights))
        if mean <= floor:
            return cls(floor)
        variance = np.average((values / mean - 1) ** 2, weights=weights)
        return cls(mean, 2 / max(float(variance), 1e-6), effective_count(weights))

    def limit(self, rate: float) -> float:
        """Return a quantile of the F distribution, because the scale is an estimate."""
        if not self.freedom:
            return self.mean
        freedom = self.freedom
        return self.mean * float(fdtri(freedom, freedom * self.count / 2, 1 - rate))


def gaussian_limit(subspace: Subspace, scatter: Scatter, rate: float) -> float:
    """Return Box's limit for new Gaussian rows, from the scatter of the fitted ones.

    The scatter is in the subspace's units. Both moments are corrected for the rows that
    the axes have used up, and the leverage of a new row is added.
    """
    count = int(np.count_nonzero(subspace.values))
    n_rows = subspace.n_effective
    left = n_rows - 1 - count
    floor = rounding_error(subspace)
    if not subspace.residual > floor * subspace.divisor:
        return floor if left > 1 or count == len(subspace.mean) else np.inf
    if left < 2:
        return np.inf
    evenness = scatter.squares_off(subspace.axes, subspace.residual)
    # Even noise gives the squares one part in `left` by chance alone.
    evenness = max((evenness - 1 / left) * left / (left - 1), 1 / len(subspace.mean))
    mean = subspace.residual / subspace.divisor * (n_rows - 1) / left
    freedom = 1 / (evenness + count / (left + count + 1) ** 2)
    quantile = float(fdtri(freedom, left / evenness, 1 - rate))
    return mean * (1 + (count + 1) / left) * quantile


def pearson_limit(square: float, cube: float, count: float, rate: float) -> float:
    """Return the limit of Pearson (1959): a shifted chi-square with three moments.

    The limit is in units of the mean. ``square`` and ``cube`` are the mean powers of
    ``count`` values in those units.
    """
    spread = max(square - 1, 1e-12) ** 0.5
    seen = (cube - 3 * square + 2) / spread**3
    # No sum of squared normals is less skewed than a chi-square of its spread, so a
    # shortfall within two standard errors is put down to chance.
    by_chance = 0 < 2 * spread - seen < 2 * (6 / count) ** 0.5
    skewness = 2 * spread if by_chance else seen
    freedom = 8 / min(max(skewness, _LEAST_SKEWNESS), _MOST_SKEWNESS) ** 2
    excess = (float(chdtri(freedom, rate)) - freedom) / (2 * freedom) ** 0.5
    return max(1 + spread * excess, 1e-3)


def tail_limit(
    values: Array, weights: Array, support: float, deviations: float
) -> tuple[float, float]:
    """Return the median of the inliers among squared distances, and their limit.

    Cube roots of such values are nearly normal (Wilson and Hilferty 1931). Their
    deviation is read from the median to the upper decile, so a long tail widens the
    limit. The lower half is inside at first, and the limit grows until no further value
    enters. It always holds ``support`` of the weight.
    """
    roots = Ranked(np.cbrt(values), weights)

    def rule(count: int) -> float:
        middle = roots.at(0.5, count)
        return middle + deviations * (roots.at(_UPPER, count) - middle) / ndtri(_UPPER)

    limit, count = roots.grown(roots.at(0.5), rule)
    limit = max(limit, roots.at(min(support, 1.0)))
    return roots.at(0.5, count) ** 3, limit**3 * (1 + 1e-6)


def scaled_chi_square(values: Array, low: float, high: float) -> tuple[float, float]:
    """Return the degrees of freedom and the unit of a chi-square, fitted robustly.

    They match the median of values of shape (n,), and the span between two of their
    quantiles, so a few wild values move neither (Pomerantsev 2008).
    """
    shares = np.array([low, 0.5, high])
    first, middle, last = np.quantile(values, shares, method="weibull")
    quantiles = chdtri(_DEGREES, 1 - shares[:, None])
    spans = (quantiles[2] - quantiles[0]) / quantiles[1]
    best = np.abs(spans * middle - (last - first)).argmin()
    return float(_DEGREES[best]), float(middle / quantiles[1, best])


def robust_limit(values: Array, rate: float) -> float:
    """Return the limit that a few values give, though one or two of them are wild."""
    degrees, unit = scaled_chi_square(values, 0.5, _UPPER)
    # As an F distribution, since quantiles carry about a quarter of the information.
    return unit * degrees * float(fdtri(degrees, degrees * len(values) / 4, 1 - rate))
