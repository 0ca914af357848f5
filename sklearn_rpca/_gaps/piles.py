"""Moments of rows that lack the same columns, and EM across them.

A scattered gap is filled once. A column that many rows lack together is never filled
for good, or early guesses would outvote a sensor that is fitted late or read seldom.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record
from .._numerics.rows import useful_rows
from .._numerics.weights import Discounts, Weights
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


Piles = tuple[Pile, ...]


def _completion(piles: Piles) -> Callable[[Predictor], Moments]:
    """Return the step from a predictor to the expected moments over all columns.

    The piles are padded to one size, so that a step costs a few batched products.
    """
    count = len(piles)
    size = len(piles[0].seen)
    seen = np.array([pile.seen | pile.is_whole for pile in piles])
    means = np.zeros((count, size))
    filled = np.ones((count, size))
    scatters = np.zeros((count, size, size))
    for number, (own, pile) in enumerate(zip(seen, piles)):
        means[number, own] = pile.moments.mean
        filled[number, own] = pile.moments.filled
        scatters[number][np.ix_(own, own)] = pile.moments.scatter.whole()
    weights = np.array([pile.moments.weight for pile in piles])
    shares = weights / (weights.sum() or 1.0)
    pattern = replace(
        piles[0].moments,
        weight=float(weights.sum()),
        correction=float(shares @ [pile.moments.correction for pile in piles]),
        filled=shares @ filled,
    )
    absent = ~seen[:, :, None] & ~seen[:, None]
    kept = np.eye(size) * seen[:, None]
    heaviest = np.argmax(seen * shares[:, None], axis=0), np.arange(size)

    def step(predictor: Predictor) -> Moments:
        assert isinstance(predictor.law, Gaussian)
        deviation = predictor.deviation
        precision = predictor.law.precision
        doubts = np.linalg.inv(precision * absent + kept) * absent * deviation[:, None]
        slopes = kept - doubts @ precision * (seen * reciprocal(deviation))[:, None]
        pulls = np.einsum("kij,kj->ki", slopes, means - predictor.mean)
        centres = np.where(seen, means, predictor.mean + pulls)
        # Summing around one of its own means keeps a constant column exactly constant.
        offsets = centres - centres[heaviest]
        shift = shares @ offsets
        matrix = (slopes @ scatters @ slopes.transpose(0, 2, 1)).sum(axis=0)
        matrix += np.tensordot(weights, doubts, 1) * deviation
        matrix += (offsets - shift).T * weights @ (offsets - shift)
        scatter = ScatterMatrix((matrix + matrix.T) / 2)
        return replace(pattern, mean=centres[heaviest] + shift, scatter=scatter)

    return step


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
        moments = _completion((lightest,))(predictor)
        matrix = ScatterMatrix(moments.scatter.whole()[np.ix_(known, known)])
        mean = moments.mean[known]
        filled = (moments.filled * known)[known]
        put(Pile(known, replace(moments, mean=mean, scatter=matrix, filled=filled)))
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
    step = _completion(piles)
    return settle(lambda _, predictor: step(predictor), estimate, tol, _MOST_STEPS)
