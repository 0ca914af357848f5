"""A chain and its limits, from a history of normal operation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._base.inner import started as started_twin
from .._base.transformer import StreamTransformer
from .._gaps.piles import seen_columns
from .._numerics.arrays import Array, ones
from .._numerics.rows import LARGEST, LocalRows, Rows, has_gaps
from .._statistics.sampling import stretches
from ..exceptions import quietly
from . import fitting, held_out
from .adapters import adapter_for
from .chain import Chain
from .held_out import Block, HeldOut
from .limits import Limits, RunningLimit, correlation
from .rules import Rules

# Limits come from an excerpt of this many cells, or of this many rows per column within
# the larger number of cells; and of at least and at most so many rows.
_CELLS = 2**19
_ROWS_PER_COLUMN = 20
_MOST_CELLS = 2**23
_EXCERPT_ROWS = (500, 50_000)
# The F limit stands unless held-out rows pass it this many standard errors too often.
_BY_CHANCE = 2.5
# A kernel's limit is lowered to within reach at the price of up to this many rates.
_MOST_RATES = 4
# Refused rows within this many limits are a heavy tail, not a fault, if they are under
# this share of the history and of their neighbourhood, which has this many rows.
_TAIL_LIMITS = 6.0
_TAIL_SHARE = 0.1
_LONE_SHARE = 0.3
_NEIGHBOURS = 21
# A robust model that refuses more of a history than this may have met a real minority.
MINORITY = 0.12


@dataclass(slots=True)
class Calibration:
    """What a history gave, with the ``excerpt`` of it that the limits rest on.

    ``left_out`` is the share of the history that a robust model refused.
    """

    chain: Chain
    limits: Limits
    excerpt: Array
    left_out: float
    blocks: tuple[Block, ...] = ()


def _excerpt(rows: Rows, n_features: int, forgets: bool) -> tuple[Rows, Array]:
    """Return all rows, the latest ones, or spaced stretches, with their places."""
    n_rows, width = rows.shape
    size = max(_CELLS // width, min(_ROWS_PER_COLUMN * width, _MOST_CELLS // width))
    size = int(np.clip(size, *_EXCERPT_ROWS))
    if n_rows <= size:
        part = rows.whole()
        places = np.arange(n_rows)
    else:
        count = 1 if forgets else held_out.N_BLOCKS
        part = rows.take(places := stretches(n_rows, size, count))
        if (np.abs(part) > LARGEST).any() or (has_gaps(part) and not rows.reading.gaps):
            # A whole pass names a bad value by its place in the table.
            rows.reduce(len, max)
    useful = ~np.isnan(part[:, -n_features:]).all(axis=1)
    if useful.any() and not useful.all():
        part = part[useful]
        places = places[useful]
    return LocalRows(part, rows.reading), places


def _with_heavy_tail(statistics: Array, trusted: Array, rate: float) -> Array:
    """Add the refused rows that are a long tail of normal operation."""
    if trusted.all() or not trusted.any():
        return trusted
    limits = [
        RunningLimit.of(part, rate, False).value for part in statistics[trusted].T
    ]
    excess = (statistics / np.maximum(limits, 1e-9 * max(limits) + 1e-300)).max(axis=1)
    window = np.ones(min(_NEIGHBOURS, len(trusted)))
    lone = np.convolve(~trusted, window / len(window), "same") < _LONE_SHARE
    tail = ~trusted & lone & (excess < _TAIL_LIMITS)
    # A tail thins out, where a group of outliers has a centre of its own.
    thins = 2 * (tail & (excess < _TAIL_LIMITS**0.5)).sum() >= tail.sum()
    return trusted | tail if thins and tail.mean() < _TAIL_SHARE else trusted


def _bears_out_theory(chain: Chain, t2: Array, rate: float) -> bool:
    """Tell whether held-out rows pass the F limit no more often than chance allows."""
    theory = chain.adapter.hotelling_limit(rate)
    expected = rate * len(t2)
    return theory > 0 and bool(
        np.count_nonzero(t2 > theory) <= expected + _BY_CHANCE * expected**0.5 + 1
    )


def _running_limit(
    values: Array, rate: float, smoothing: float, empirical: bool
) -> RunningLimit:
    limit = RunningLimit.of(values, rate, empirical)
    limit = limit.widened(correlation(values[:, None]))
    return (
        limit.for_averages(values, smoothing) if smoothing < 1 and limit.mean else limit
    )


def _limits(chain: Chain, rules: Rules, found: HeldOut, normal: Array) -> Limits:
    """Set the limits from held-out statistics, a kernel's from ``normal`` rows too."""
    adapter = chain.adapter
    statistics = found.statistics
    # A rare tag that leaves its range shows in Q, and so takes a share of the alarms.
    shared = adapter.leaves_residual(statistics[:, 1]) or chain.rare is not None
    rate = rules.alpha / (2 if shared else 1)
    t2, q = statistics[_with_heavy_tail(statistics, found.trusted, rate)].T
    limits = Limits(
        _running_limit(t2, rate, rules.smoothing, adapter.has_empirical_limits),
        _running_limit(q, rate, rules.smoothing, adapter.has_empirical_limits),
    )
    if not (found.dependent or rules.smoothing < 1):
        limits.follows_theory = _bears_out_theory(chain, t2, rate)
    beyond = np.mean(q >= adapter.highest_q_limit(chain.reach))
    limits.saturates = bool(beyond < _MOST_RATES * rate)
    limits.least_t2 = adapter.least_t2_limit(normal, rules.smoothing, rate)
    return limits


def _with_a_count(front: Chain, rules: Rules, rows: Rows) -> Chain:
    """Turn a share of the variance into a count that leaves a residual."""
    if not isinstance(rules.n_components, float):
        return front
    with quietly():
        trial = fitting.fitted_behind(front, rows, None, verbose=0)
    size = len(front.center)
    count = min(trial.adapter.n_components, max(size - len(rules.inputs) - 1, 1))
    return replace(front, model=started_twin(front.model, size, n_components=count))


def calibrate(template: StreamTransformer, rules: Rules, rows: Rows) -> Calibration:
    """Fit the regression, the scales, the model and the limits to stacked rows."""
    size = rows.n_columns // (rules.lags + 1)
    model = started_twin(template, size, n_components=rules.n_components)
    adapter = adapter_for(model)
    some, places = _excerpt(rows, size, adapter.half_life < np.inf)
    whole = some.whole()
    is_all = some.shape == rows.shape
    trusted = fitting.trusted_rows(model, rules, some)
    blank = fitting.blank_chain(model, rules, whole[trusted])
    front = _with_a_count(
        fitting.front_of(blank, rules, some, 1.0 * trusted), rules, some
    )
    found = held_out.statistics_of(front, rules, some, trusted)
    front = front if found is None else found.front
    left_out = float(np.average(~trusted, weights=adapter.aged(ones(len(trusted)))))
    # A robust model's scales come from the rows that have been judged.
    table, weights = (
        (some, 1.0 * trusted) if adapter.is_robust else (rows, ones(rows.shape[0]))
    )
    if found is not None and found.drifted:
        front = fitting.front_of(front, rules, table, adapter.aged(weights))
    elif table.shape != some.shape:
        front = fitting.front_of(front, rules, table, weights)
    if is_all or not adapter.streams_history:
        # The monitor warns of a large minority itself, in its own terms.
        with quietly(left_out > MINORITY):
            chain = fitting.fitted_behind(front, some if is_all else rows, None)
    else:
        # The stream gives a robust fit's answer in one pass; a descent takes many.
        chain = fitting.streamed_behind(front, rows)
    normal = chain.prepared(whole[trusted])
    chain.reach = adapter.reach(normal)
    if (unseen := ~seen_columns(whole[:, -size:])).any():
        chain = replace(chain, unseen=unseen)
    if found is None:
        return Calibration(chain, Limits.unset(rules.alpha), whole, left_out)
    limits = _limits(chain, rules, found, normal)
    blocks = found.blocks(whole, places + rules.lags, trusted, limits.q.rate)
    return Calibration(chain, limits, whole, left_out, blocks)
