"""The statistics of normal rows, under chains that were fitted without them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._linear.moments import Observed
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from ..exceptions import quietly
from .chain import Chain
from .episodes import summed
from .fitting import fitted_behind, front_of, regressed
from .limits import STRONG, RunningLimit, correlation
from .rules import Rules

# The number of contiguous blocks, which is also the fewest rows that give limits.
N_BLOCKS = 10
# The forward run starts after at least this many rows, and covers at most this many,
# in steps of about the gate's delay; a model that is slow to refit takes this many.
_LEAST_START = 50
_MOST_FORWARD = 2000
_STEP = 30
_MOST_REFITS = 20
# A history has drifted if a stream's mean statistic is under this share of the blocks'.
_DRIFTED = 0.75
# The floor is this share of each column's variance. It is laid only if it shortens the
# tail of T² by the second factor, or it would hide a fault in sensors that always
# agree.
_FLOOR = 1e-3
_SHORTER = 1.5
# A block's blame comes from this share of its rows, those with the highest values.
_BLAMED = 0.02


@record("held_out_block")
@dataclass(slots=True)
class Block:
    """A stretch of the history, the ``limits`` that it alone would set, and its blame.

    ``blame`` holds, for T² and for Q, each sensor's part in the block's highest values.
    """

    start: Any
    end: Any
    limits: Array
    blame: Array


@dataclass(slots=True)
class HeldOut:
    """The ``statistics`` of the last rows, or of all, and which are ``trusted``.

    ``dependent`` rows resemble their neighbours; ``drifted`` ones were judged in turn.
    ``front`` has the floor if that is needed. ``folds`` pair each block with its chain.
    """

    statistics: Array
    trusted: Array
    dependent: bool
    drifted: bool
    front: Chain
    folds: list[tuple[slice, Chain, Array]]

    def blocks(
        self, rows: Array, places: Array, trusted: Array, rate: float
    ) -> tuple[Block, ...]:
        """Sum up each block of the stacked ``rows``, which lie at ``places``."""
        blocks = []
        for span, chain, statistics in self.folds:
            own = trusted[span] if trusted[span].any() else ~trusted[span]
            values = statistics[own]
            normal = rows[span][own]
            limits = [RunningLimit.of(part, rate, False).value for part in values.T]
            worst = np.argsort(values, axis=0)[-max(int(_BLAMED * len(values)), 1) :]
            blame = [
                summed(chain.reconstructions(normal[worst[:, at]]))[at] for at in (0, 1)
            ]
            first, last = (int(place) for place in places[span][[0, -1]])
            blocks.append(Block(first, last, np.array(limits), np.array(blame)))
        return tuple(blocks)


def _fold_chains(
    front: Chain, rows: Rows, trusted: Array
) -> Iterator[tuple[slice, Chain]]:
    """Yield each contiguous block with a chain that was fitted without it.

    All keep the scales of the whole history. A column that hardly moved outside one
    block would otherwise make that block's values enormous.
    """
    n_rows = rows.shape[0]
    for start, stop in pairwise(-(-np.arange(N_BLOCKS + 1) * n_rows // N_BLOCKS)):
        others: Array = np.ones(n_rows)
        others[start:stop] = 0
        normal = others * trusted if (others * trusted).any() else others
        with quietly():
            chain = fitted_behind(
                regressed(front, rows, normal), rows, others, verbose=0
            )
        yield slice(start, stop), chain


def with_floor(chain: Chain, variances: Array) -> Chain:
    """Return the chain with a floor, given the variances of the raw columns."""
    regression = chain.regression and replace(chain.regression, floor=_FLOOR)
    return replace(chain, regression=regression, floors=_FLOOR * variances)


def _tail(folds: list[tuple[slice, Chain, Array]], trusted: Array) -> float:
    """Return how many times its median the highest hundredth of T² begins at."""
    t2 = np.concatenate([statistics[:, 0] for *_, statistics in folds])[trusted]
    middle, high = np.quantile(t2, [0.5, 0.99])
    return float(high / middle) if middle else 1.0


def _of_complete(chain: Chain, rows: Array, seed: int) -> Array:
    # Limits must hold for complete rows, whose statistics are the largest.
    return LocalRows(rows, WITH_GAPS).collect(
        lambda block: chain.measure(chain.drawn(block, seed))
    )


def _forward(front: Chain, rules: Rules, rows: Rows, trusted: Array) -> Array:
    """Judge the last rows as a stream would; none if the model forgets too little."""
    whole = rows.whole()
    adapter = front.adapter
    half_life = adapter.half_life
    start = int(
        max(len(whole) - _MOST_FORWARD, min(half_life, len(whole) / 2), _LEAST_START)
    )
    if len(whole) < max(half_life, 2 * _LEAST_START) or not trusted[:start].any():
        return np.empty((0, 2))
    first = LocalRows(whole[:start], rows.reading)
    parts = []
    step = max(_STEP, adapter.is_robust * (len(whole) - start) // _MOST_REFITS)
    with quietly():
        front = front_of(front, rules, first, adapter.aged(1.0 * trusted[:start]))
        chain = fitted_behind(front, first, None, verbose=0)
        for begin in range(start, len(whole), step):
            parts.append(_of_complete(chain, whole[begin : begin + step], begin))
            chain = chain.learnt(whole[begin : begin + step])
    return np.concatenate(parts)


def statistics_of(
    front: Chain, rules: Rules, rows: Rows, trusted: Array
) -> HeldOut | None:
    """Hold out blocks or, if the history drifts, its future; None for too few rows."""
    if rows.shape[0] < N_BLOCKS:
        return None
    whole = rows.whole()
    dependent = rules.lags > 0
    if not dependent:
        dependent = correlation(np.nan_to_num(front.prepared(whole[trusted]))) > STRONG
    folds = [
        (span, chain, _of_complete(chain, whole[span], number))
        for number, (span, chain) in enumerate(_fold_chains(front, rows, trusted))
    ]
    size = len(front.center)
    present = front.expanded(whole[trusted])[:, -size:]
    variances = Observed.of_block(present, np.ones(len(present))).variances
    floored = []
    for number, (span, chain, _) in enumerate(folds):
        chain = with_floor(chain, variances)
        floored.append((span, chain, _of_complete(chain, whole[span], number)))
    if _SHORTER * _tail(floored, trusted) < _tail(folds, trusted):
        front = with_floor(front, variances)
        folds = floored
    statistics = np.concatenate([values for *_, values in folds])
    latest = _forward(front, rules, rows, trusted)
    if (kept := trusted[len(trusted) - len(latest) :]).any():
        means = statistics[trusted].mean(axis=0)
        lower = latest[kept].mean(axis=0) < _DRIFTED * means
        if (lower & (means > 1e-9 * means.max())).any():
            return HeldOut(latest, kept, dependent, True, front, folds)
    return HeldOut(statistics, trusted, dependent, False, front, folds)
