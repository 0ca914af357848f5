"""Order statistics for which a weight equals repeated rows."""

from collections.abc import Callable

import numpy as np

from .._numerics.arrays import TINY, Array, reciprocal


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


class RankedColumns:
    """Each column's values in rising order, as a row, with the weight of each.

    Gaps come last, and have no weight.
    """

    def __init__(self, rows: Array, weights: Array) -> None:
        columns = np.ascontiguousarray(rows.T)
        if weights.min() == weights.max():
            self.values = np.sort(columns, axis=1)
        else:
            order = np.argsort(columns, axis=1)
            self.values = np.take_along_axis(columns, order, axis=1)
            weights = weights[order]
        self.masses = weights * ~np.isnan(self.values)
        # Whether every cell is there, and counts alike.
        self.is_plain = bool(
            0 < weights.min() == weights.max() and self.masses[:, -1].all()
        )

    def at(self, shares: Array, among: Array | bool = True) -> Array:
        """Return quantiles of the values that ``among`` marks, a row for each share.

        A column without such a value gets 0.
        """
        if self.is_plain and (among is True or np.all(among)):
            size = self.values.shape[1]
            return self.values.T[
                np.maximum(np.ceil(shares * size * (1 - 1e-11)), 1).astype(int) - 1
            ]
        reached = np.cumsum(self.masses * among, axis=1)
        totals = reached[:, -1:]
        goals = np.maximum(totals * shares * (1 - 1e-11), TINY)
        places = np.array([(reached < goal[:, None]).sum(axis=1) for goal in goals.T])
        places = np.minimum(places, reached.shape[1] - 1)
        found = self.values[np.arange(len(reached)), places]
        return np.where(totals.T > 0, found, 0.0)

    def extremes(self, among: Array | bool = True) -> Array:
        """Return the least and the greatest of the marked values, as two rows."""
        among = among & (self.masses > 0)
        least = self.values.min(axis=1, where=among, initial=np.inf)
        greatest = self.values.max(axis=1, where=among, initial=-np.inf)
        return np.where(among.any(axis=1), [least, greatest], 0.0)


def column_quantiles(rows: Array, weights: Array, share: Array | float = 0.5) -> Array:
    """Return a weighted quantile of each column's observed cells, or a row of them."""
    found = RankedColumns(rows, weights).at(np.atleast_1d(share))
    return found.T if np.ndim(share) else found[0]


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
