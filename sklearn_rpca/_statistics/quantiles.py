"""Order statistics for which a weight equals repeated rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._numerics.arrays import Array, reciprocal


class Ranked:
    """Values of shape (n,) in rising order, with the weight reached at each."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.order = np.argsort(values)
        self.values = values[self.order]
        self.reached = np.cumsum(weights[self.order])

    def places(self, shares: Array | float, count: int = 0) -> Array:
        """Return where shares are reached of all values, or of the least ``count``."""
        # The margin keeps rounding in the sum from moving an exact hit to the next row.
        return self.reached.searchsorted(shares * self.reached[count - 1] * (1 - 1e-11))

    def at(self, share: float, count: int = 0) -> float:
        """Return a quantile of all values, or of the least ``count``."""
        return float(self.values[self.places(share, count)])

    def grown(self, limit: float, rule: Callable[[int], float]) -> tuple[float, int]:
        """Raise a limit to ``rule(count within it)``, until no further value enters."""
        count = 0
        while count < (
            count := int(self.values.searchsorted(limit * (1 + 1e-9), "right"))
        ):
            limit = max(limit, rule(count))
        return limit, count


def quantile(values: Array, weights: Array, share: float = 0.5) -> float:
    """Return a weighted quantile, by default the median."""
    return Ranked(values, weights).at(share)


def column_quantiles(rows: Array, weights: Array, share: Array | float = 0.5) -> Array:
    """Return a weighted quantile of each column's observed cells, or a row of them."""
    return np.array([_observed_quantile(column, weights, share) for column in rows.T])


def _observed_quantile(values: Array, weights: Array, share: Array | float) -> Any:
    if not (seen := ~np.isnan(values)).any():
        return 0 * share
    ranked = Ranked(values[seen], weights[seen])
    return ranked.values[ranked.places(share)]


def lowest(values: Array, weights: Array, share: float) -> Array:
    """Mark the rows with the smallest non-negative values, and any tied with them."""
    return values <= quantile(values, weights, share) * (1 + 1e-9)


def shortest_intervals(
    lines: Array, weights: Array, share: float
) -> tuple[Array, Array]:
    """Return the middle and width of the shortest interval with a share of the weight.

    There is one interval, as a row of its own, for each line. NaN has no weight.
    """
    wanted = min(share * (1 + 1e-9), 1 - 1e-9)
    if weights.min() == weights.max() > 0 and not np.isnan(lines).any():
        # Every interval then holds the same number of values, and sorting is enough.
        ranked = np.sort(lines, axis=1)
        others = int(np.ceil(wanted * len(weights))) - 1
        widths = ranked[:, others:] - ranked[:, : len(weights) - others]
    else:
        order = np.argsort(lines, axis=1)
        ranked = np.take_along_axis(lines, order, axis=1)
        shares = weights[order] * ~np.isnan(ranked)
        shares *= reciprocal(shares.sum(axis=1, keepdims=True))
        reached = np.cumsum(shares, axis=1)
        goals = reached - shares + wanted
        ends = np.array([line.searchsorted(goal) for line, goal in zip(reached, goals)])
        padded = np.pad(ranked, ((0, 0), (0, 1)), constant_values=np.inf)
        widths = np.fmin(np.take_along_axis(padded, ends, axis=1) - ranked, np.inf)
    shortest = widths.min(axis=1, keepdims=True)
    first = np.argmax(widths <= shortest * (1 + 1e-9), axis=1)[:, None]
    return np.take_along_axis(ranked, first, axis=1) + shortest / 2, shortest
