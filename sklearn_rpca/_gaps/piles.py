"""Moments of rows that lack the same columns, and EM across them.

A scattered gap is filled once. A column that many rows lack together is never filled
for good, or early guesses would outvote a sensor that is fitted late or read seldom.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._numerics.rows import useful_rows
from .._numerics.weights import Discounts, Weights
from .._statistics.sampling import row_keys
from .filler import NARROW, Gaussian, Predictor
from .iteration import Settled, settle

# A step of EM costs this many matrix products at most.
_MOST_PILES = 8
# Rows get a pile of their own from this share of a block, and this number, on.
_PILE_SHARE = 0.1
_PILE_ROWS = 16
# The most steps of EM across piles. None of them reads a row.
_MOST_STEPS = 300


@record("pile")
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


Piles = tuple[Pile, ...]


def _completed(seen: Array, moments: Moments, predictor: Predictor) -> Moments:
    """Return what moments over the ``seen`` columns lead one to expect over all."""
    if seen.all():
        return moments
    assert isinstance(predictor.law, Gaussian)
    precision = predictor.law.precision
    deviation = predictor.deviation
    absent = np.ix_(~seen, ~seen)
    doubt = np.zeros_like(precision)
    doubt[absent] = np.linalg.inv(precision[absent])
    doubt *= deviation[:, None]
    slopes = (np.eye(len(seen)) - doubt @ precision * reciprocal(deviation))[:, seen]
    mean = predictor.mean + slopes @ (moments.mean - predictor.mean[seen])
    mean[seen] = moments.mean
    filled = np.ones(len(seen))
    filled[seen] = moments.filled
    matrix = slopes @ moments.scatter.whole() @ slopes.T
    matrix += moments.weight * doubt * deviation
    scatter = ScatterMatrix((matrix + matrix.T) / 2)
    return replace(moments, mean=mean, scatter=scatter, filled=filled)


def seen_columns(block: Array) -> Array:
    """Mark the columns that have a value in some row."""
    return np.asarray(~np.isnan(block).all(axis=0))


def can_pile(pattern: Moments) -> bool:
    """Tell whether moments of this form may be kept over some of their columns."""
    return isinstance(pattern.scatter, ScatterMatrix) and len(pattern.mean) <= NARROW


def _groups(gaps: Array) -> list[Array]:
    """List the rows of each common pattern of gaps, and then the rest."""
    groups = []
    rest = np.arange(len(gaps))
    least = max(_PILE_SHARE * len(gaps), _PILE_ROWS)
    # Scattered gaps make every pattern rare; the second round looks past them.
    for share in (_PILE_SHARE, 1 / 2):
        if len(rest) < least or not (absent := gaps[rest].mean(axis=0) > share).any():
            break
        keys = row_keys(1.0 * gaps[rest][:, absent])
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
    block, weights, discounts = useful_rows(block, weights, discounts)
    if not len(block):
        return ()
    piles = []
    narrow = can_pile(pattern)
    for rows in _groups(np.isnan(block)) if narrow else [np.arange(len(block))]:
        seen = seen_columns(block[rows])
        counts = weights[rows]
        factors = discounts[rows]
        columns = seen | (not narrow)
        part = block[rows].compress(columns, axis=1)
        filled, extra = predictor.only(columns).expect(part, counts * factors)
        moments = pattern.of_block(filled, counts, factors)
        moments.scatter = moments.scatter.widened(extra)
        moments.filled = counts * factors @ np.isnan(part) / moments.weight
        piles.append(Pile(seen, moments))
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
        lightest = piles.pop(min(partial, key=lambda key: piles[key].moments.weight))
        seen = lightest.seen[known]
        put(Pile(known, _completed(seen, lightest.moments, predictor.only(known))))
    return tuple(piles.values())


def known_columns(piles: Piles, n_features: int) -> Array:
    """Mark the columns that have had a value."""
    return reduce(
        np.logical_or, [pile.seen for pile in piles], np.zeros(n_features, bool)
    )


def across(piles: Piles, estimate: Moments, tol: float) -> Settled:
    """Run EM across the piles, from ``estimate``."""
    if not piles or (len(piles) == 1 and piles[0].is_whole):
        return Settled(piles[0].moments if piles else estimate, True, 0.0)

    def step(_: Moments, predictor: Predictor) -> Moments:
        parts = [_completed(pile.seen, pile.moments, predictor) for pile in piles]
        return reduce(Moments.merged, parts)

    return settle(step, estimate, tol, _MOST_STEPS)
