"""Moments of rows that lack the same columns, and EM across them.

A scattered gap is filled once. A column that many rows lack together is never filled
for good, or early guesses would outvote a sensor that is fitted late or read seldom.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._numerics.weights import Discounts, Weights
from .filler import NARROW, Gaussian, Predictor

# A step of EM costs this many matrix products at most.
_MOST_PILES = 8
# Rows get a pile of their own from this share of a block, and this number, on.
_PILE_SHARE, _PILE_ROWS = 0.1, 16
# The change of an estimate is measured on this many probes, to spare a wide matrix.
_N_PROBES = 4


@record("pile")
@dataclass(slots=True)
class Pile:
    """The moments of some rows over the columns ``seen`` in them.

    Wide rows make one pile over all columns, as a step across piles costs too much.
    """

    seen: Array
    moments: Moments

    @property
    def is_whole(self) -> bool:
        """Whether the moments cover every column."""
        return len(self.moments.mean) == len(self.seen)

    def imputed(self, predictor: Predictor) -> Moments:
        """Return the moments that the rows are expected to have over all columns."""
        law, seen, absent, moments = predictor.law, self.seen, ~self.seen, self.moments
        if self.is_whole or not isinstance(law, Gaussian):
            return moments
        deviation, precision = predictor.deviation, law.precision[absent]
        doubt = np.linalg.inv(precision[:, absent]) * deviation[absent, None]
        slopes = np.eye(len(seen))[:, seen]
        slopes[absent] = -doubt @ precision[:, seen] * reciprocal(deviation[seen])
        matrix = slopes @ moments.scatter.whole() @ slopes.T
        matrix[np.ix_(absent, absent)] += moments.weight * doubt * deviation[absent]
        mean = predictor.mean + slopes @ (moments.mean - predictor.mean[seen])
        mean[seen] = moments.mean
        return replace(moments, mean=mean, scatter=ScatterMatrix(matrix))


Piles = tuple[Pile, ...]


def seen_columns(block: Array) -> Array:
    """Mark the columns that have a value in some row."""
    return np.asarray(~np.isnan(block).all(axis=0))


def can_pile(pattern: Moments) -> bool:
    """Tell whether moments of this form may be kept over some of their columns."""
    return isinstance(pattern.scatter, ScatterMatrix) and len(pattern.mean) <= NARROW


def _groups(gaps: Array) -> list[Array]:
    """List the rows of each common pattern of gaps, and then the rest."""
    groups, rest = [], np.arange(len(gaps))
    least = max(_PILE_SHARE * len(gaps), _PILE_ROWS)
    # Scattered gaps make every pattern rare; the second round looks past them.
    for share in (_PILE_SHARE, 1 / 2):
        if len(rest) < least or not (absent := gaps[rest].mean(axis=0) > share).any():
            break
        packed = np.ascontiguousarray(np.packbits(gaps[rest][:, absent], axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, patterns, counts = np.unique(keys, return_inverse=True, return_counts=True)
        groups += [
            rest[patterns == common] for common in np.flatnonzero(counts >= least)
        ]
        rest = rest[counts[patterns] < least]
    return [*groups, rest] if len(rest) else groups


def piles_of(
    pattern: Moments,
    predictor: Predictor,
    block: Array,
    weights: Weights,
    discounts: Discounts,
) -> Piles:
    """Return the piles of a block's rows that are not empty, held as ``pattern``."""
    gaps = np.isnan(block)
    useful = np.flatnonzero(~gaps.all(axis=1) & (weights * discounts > 0))
    if not len(useful):
        return ()
    piles, narrow = [], can_pile(pattern)
    for group in _groups(gaps[useful]) if narrow else [np.arange(len(useful))]:
        rows = useful[group]
        seen, counts, factors = (
            seen_columns(block[rows]),
            weights[rows],
            discounts[rows],
        )
        columns = seen if narrow else np.ones(len(seen), dtype=bool)
        part = block[rows] if columns.all() else block[np.ix_(rows, columns)]
        filled, extra = predictor.only(columns).expect(part, counts * factors)
        moments = pattern.of_block(filled, counts, factors)
        piles.append(
            Pile(seen, replace(moments, scatter=moments.scatter.widened(extra)))
        )
    return tuple(piles)


def stacked(predictor: Predictor, first: Piles, second: Piles) -> Piles:
    """Merge piles over the same columns; complete the lightest of too many."""
    piles: dict[bytes, Pile] = {}

    def put(pile: Pile) -> None:
        key = b"" if pile.is_whole else pile.seen.tobytes()
        if old := piles.get(key):
            pile = Pile(old.seen | pile.seen, old.moments.merged(pile.moments))
        piles[key] = pile

    for pile in (*first, *second):
        put(pile)
    known = known_columns(tuple(piles.values()), len(predictor.mean))
    while len(piles) > _MOST_PILES:
        partial = [key for key, pile in piles.items() if (pile.seen != known).any()]
        moments = piles.pop(
            min(partial, key=lambda key: piles[key].moments.weight)
        ).imputed(predictor)
        matrix = ScatterMatrix(moments.scatter.whole()[np.ix_(known, known)])
        put(Pile(known, replace(moments, mean=moments.mean[known], scatter=matrix)))
    return tuple(piles.values())


def known_columns(piles: Piles, n_features: int) -> Array:
    """Mark the columns that have had a value."""
    return reduce(
        np.logical_or, [pile.seen for pile in piles], np.zeros(n_features, bool)
    )


def change(old: Moments, new: Moments) -> float:
    """Return about the largest change of a mean or covariance, in standard units."""
    units = reciprocal(new.deviations())
    probes = np.cos(np.arange(1, _N_PROBES + 1)[:, None] * np.arange(len(units)) ** 2)
    before, after = (
        each.scatter.multiply(probes * units) * units / (each.weight or 1.0)
        for each in (old, new)
    )
    shift = np.abs((new.mean - old.mean) * units).max()
    return float(max(np.abs(after - before).max() / np.sqrt(len(units)), shift))


def settled(piles: Piles, estimate: Moments, tol: float, most_steps: int) -> Moments:
    """Run EM across the piles, from ``estimate``; each step costs no pass over rows."""
    if len(piles) == 1 and piles[0].is_whole:
        return piles[0].moments
    for _ in range(most_steps if piles else 0):
        earlier, predictor = estimate, Predictor.of(estimate)
        estimate = reduce(Moments.merged, [pile.imputed(predictor) for pile in piles])
        if change(earlier, estimate) < tol:
            break
    return estimate
