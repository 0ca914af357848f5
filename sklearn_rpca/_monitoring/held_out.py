"""The statistics of normal rows, under chains that were fitted without them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.notices import quietly
from .._base.transformer import StreamTransformer
from .._numerics.arrays import Array
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .adapters import adapter_for
from .chain import Chain
from .fitting import fitted_behind, front_of
from .limits import STRONG, correlation
from .rules import Rules

# The number of contiguous blocks, which is also the fewest rows that give limits.
N_BLOCKS = 10
# A regression on the past fits its own rows closely, so it is tried on longer blocks.
_N_LONG_BLOCKS = 5
# The forward run starts after at least this many rows, and covers at most this many,
# in steps of about the gate's delay; a model that is slow to refit takes this many.
_LEAST_START, _MOST_FORWARD, _STEP, _MOST_REFITS = 50, 2000, 30, 20
# A history has drifted if a stream's mean statistic is under this share of the blocks'.
_DRIFTED = 0.75


@dataclass(slots=True)
class HeldOut:
    """The ``statistics`` of the last rows, or of all, and which are ``trusted``.

    ``dependent`` rows resemble their neighbours; ``drifted`` ones were judged in turn.
    """

    statistics: Array
    trusted: Array
    dependent: bool
    drifted: bool


def _blocked(
    front: Chain, rules: Rules, rows: Rows, trusted: Array, refit: bool
) -> Array:
    """Judge each contiguous block under a model that was fitted without that block.

    With ``refit``, so are the scales and the regression in ``front`` of it.
    """
    whole, parts = rows.whole(), []
    count = _N_LONG_BLOCKS if rules.lags else N_BLOCKS
    folds = np.arange(len(whole)) * count // len(whole)
    for fold in range(count):
        others = folds != fold
        normal = others & trusted if (others & trusted).any() else others
        with quietly():
            if refit:
                front = front_of(front.model, rules, rows, 1.0 * normal)
            chain = fitted_behind(front, rows, 1.0 * others, verbose=0)
        parts.append(_of_complete(chain, whole[~others], fold))
    return np.concatenate(parts)


def _of_complete(chain: Chain, rows: Array, seed: int) -> Array:
    # Limits must hold for complete rows, whose statistics are the largest.
    return LocalRows(rows, WITH_GAPS).collect(
        lambda block: chain.measure(chain.drawn(block, seed))
    )


def _forward(
    model: StreamTransformer[Any], rules: Rules, rows: Rows, trusted: Array
) -> Array:
    """Judge the last rows as a stream would; none if the model forgets too little."""
    whole, adapter = rows.whole(), adapter_for(model)
    half_life = adapter.half_life
    start = int(
        max(len(whole) - _MOST_FORWARD, min(half_life, len(whole) / 2), _LEAST_START)
    )
    if len(whole) < max(half_life, 2 * _LEAST_START) or not trusted[:start].any():
        return np.empty((0, 2))
    first, parts = LocalRows(whole[:start], rows.reading), []
    step = max(_STEP, adapter.is_robust * (len(whole) - start) // _MOST_REFITS)
    with quietly():
        front = front_of(model, rules, first, adapter.aged(1.0 * trusted[:start]))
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
    dependent = rules.lags > 0
    if not dependent:
        prepared = np.nan_to_num(front.prepared(rows.whole()[trusted]))
        dependent = correlation(prepared) > STRONG
    statistics = _blocked(front, rules, rows, trusted, dependent)
    latest = _forward(front.model, rules, rows, trusted)
    if (kept := trusted[len(trusted) - len(latest) :]).any():
        means = statistics[trusted].mean(axis=0)
        lower = latest[kept].mean(axis=0) < _DRIFTED * means
        if (lower & (means > 1e-9 * means.max())).any():
            return HeldOut(latest, kept, dependent, True)
    return HeldOut(statistics, trusted, dependent, False)
