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
_MOST_PATTERNS = 8
# Rows get a pattern of their own from this share of a block, and this number, on.
_PATTERN_SHARE = 0.1
_PATTERN_ROWS = 16
# The most steps of EM across patterns. None of them reads a row.
_MOST_STEPS = 300


@record
class MissingnessPattern:
    """The moments of some rows over the columns ``seen`` in them.

    Wide rows make one pattern over all columns, as a step across patterns costs too
    much.
    """

    seen: Array
    moments: Moments

    @property
    def is_whole(self) -> bool:
        """Whether the moments cover every column."""
        return len(self.moments.mean) == len(self.seen)


Patterns = tuple[MissingnessPattern, ...]


def _completed(seen: Array, moments: Moments, predictor: Predictor) -> Moments:
    """Return what moments over the ``seen`` columns lead one to expect over all."""
    if seen.all():
        return moments
    assert isinstance(predictor.law, Gaussian)
    precision = predictor.law.precision
    deviation = predictor.deviation
    absent = np.ix_(~seen, ~seen)
    conditional = np.zeros_like(precision)
    conditional[absent] = np.linalg.inv(precision[absent])
    conditional *= deviation[:, None]
    slopes = (np.eye(len(seen)) - conditional @ precision * reciprocal(deviation))[
        :, seen
    ]
    mean = predictor.mean + slopes @ (moments.mean - predictor.mean[seen])
    mean[seen] = moments.mean
    filled = np.ones(len(seen))
    filled[seen] = moments.filled
    matrix = slopes @ moments.scatter.whole() @ slopes.T
    matrix += moments.weight * conditional * deviation
    scatter = ScatterMatrix((matrix + matrix.T) / 2)
    offset = (
        0.0 if moments.center else slopes @ np.broadcast_to(moments.offset, seen.sum())
    )
    return replace(moments, mean=mean, scatter=scatter, filled=filled, offset=offset)


def seen_columns(block: Array) -> Array:
    """Mark the columns that have a value in some row."""
    return np.asarray(~np.isnan(block).all(axis=0))


def keeps_patterns(form: Moments) -> bool:
    """Tell whether moments of this form may be kept over some of their columns."""
    return isinstance(form.scatter, ScatterMatrix) and len(form.mean) <= NARROW


def _rows_by_pattern(gaps: Array) -> list[Array]:
    """List the rows of each common pattern of gaps, and then the rest."""
    groups = []
    rest = np.arange(len(gaps))
    least = max(_PATTERN_SHARE * len(gaps), _PATTERN_ROWS)
    # Scattered gaps make every pattern rare; the second round looks past them.
    for share in (_PATTERN_SHARE, 1 / 2):
        if len(rest) < least or not (absent := gaps[rest].mean(axis=0) > share).any():
            break
        keys = row_keys(1.0 * gaps[rest][:, absent])
        _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
        groups += [
            rest[numbers == common] for common in np.flatnonzero(counts >= least)
        ]
        rest = rest[counts[numbers] < least]
    return [*groups, rest] if len(rest) else groups


def patterns_of(
    form: Moments,
    predictor: Predictor,
    block: Array,
    weights: Weights,
    discounts: Discounts,
) -> Patterns:
    """Return the patterns of a block's rows that are not empty, held as ``form``."""
    block, weights, discounts = useful_rows(block, weights, discounts)
    if not len(block):
        return ()
    patterns = []
    narrow = keeps_patterns(form)
    for rows in (
        _rows_by_pattern(np.isnan(block)) if narrow else [np.arange(len(block))]
    ):
        seen = seen_columns(block[rows])
        counts = weights[rows]
        factors = discounts[rows]
        columns = seen | (not narrow)
        part = block[rows].compress(columns, axis=1)
        filled, extra = predictor.only(columns).expect(part, counts * factors)
        moments = form.of_block(filled, counts, factors)
        moments.scatter = moments.scatter.widened(extra)
        moments.filled = counts * factors @ np.isnan(part) / moments.weight
        patterns.append(MissingnessPattern(seen, moments))
    return tuple(patterns)


def stacked(predictor: Predictor, first: Patterns, second: Patterns) -> Patterns:
    """Merge patterns over the same columns; complete the lightest of too many."""
    patterns: dict[bytes, MissingnessPattern] = {}

    def put(pattern: MissingnessPattern) -> None:
        key = b"" if pattern.is_whole else pattern.seen.tobytes()
        if old := patterns.get(key):
            pattern = MissingnessPattern(
                old.seen | pattern.seen, old.moments.merged(pattern.moments)
            )
        patterns[key] = pattern

    for pattern in (*first, *second):
        put(pattern)
    known = known_columns(tuple(patterns.values()), len(predictor.mean))
    while len(patterns) > _MOST_PATTERNS:
        partial = [
            key for key, pattern in patterns.items() if (pattern.seen != known).any()
        ]
        lightest = patterns.pop(
            min(partial, key=lambda key: patterns[key].moments.weight)
        )
        seen = lightest.seen[known]
        put(
            MissingnessPattern(
                known, _completed(seen, lightest.moments, predictor.only(known))
            )
        )
    return tuple(patterns.values())


def known_columns(patterns: Patterns, n_features: int) -> Array:
    """Mark the columns that have had a value."""
    return reduce(
        np.logical_or,
        [pattern.seen for pattern in patterns],
        np.zeros(n_features, bool),
    )


def across(patterns: Patterns, estimate: Moments, tol: float) -> Settled:
    """Run EM across the patterns, from ``estimate``."""
    if not patterns or (len(patterns) == 1 and patterns[0].is_whole):
        return Settled(patterns[0].moments if patterns else estimate, True, 0.0)

    def step(_: Moments, predictor: Predictor) -> Moments:
        parts = [
            _completed(pattern.seen, pattern.moments, predictor) for pattern in patterns
        ]
        return reduce(Moments.merged, parts)

    return settle(step, estimate, tol, _MOST_STEPS)
