"""A process model and its limits from a history, and the warnings about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from .._base.inner import Inner, half_life_of, setting
from .._base.training import started, variant
from .._gaps.patterns import seen_columns
from .._linear.moments import Observed
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import (
    LARGEST,
    WITH_GAPS,
    ConvertedRows,
    LocalRows,
    Rows,
    has_gaps,
)
from .._numerics.weights import decay_per_row
from .._robust import refusals
from .._statistics.sampling import N_FOLDS, Fold, folds_by_value, stretches
from ..exceptions import quietly, warn
from .episodes import ranked, summed
from .far_stretches import FarRule, runs_of
from .limits import (
    ORDERED,
    Limits,
    RunningLimit,
    correlation,
    independent_rows,
    is_short,
)
from .process_model import FLOOR, ProcessModel, Rules
from .references import alarms_of

# Limits come from an excerpt of this many cells, or of this many rows per column within
# the larger number of cells; and of at least and at most so many rows.
_CELLS = 2**19
_ROWS_PER_COLUMN = 20
_MOST_CELLS = 2**23
_EXCERPT_ROWS = 500, 50_000
# A model that forgets is judged on this many half-lives of rows, and at least so many.
_HALF_LIVES = 4
_LEAST_FORWARD = 1000
# Refused rows within this many limits are a heavy tail, not a fault, if they are under
# this share of the history and of their neighbourhood, which has this many rows.
_TAIL_LIMITS = 6.0
_TAIL_SHARE = 0.1
_LONE_SHARE = 0.3
_NEIGHBOURS = 21
# A block's blame comes from this share of its rows, those with the highest values.
_BLAMED = 0.02
# A block keeps the statistics of at most this many rows.
_MOST_KEPT = 100
# One block has lifted a limit that is over this many times the median block's.
_LIFTED = 5
# A robust model leaves out about this share of normal rows, besides a few alphas.
_USUAL_TAIL = 0.01
# A warning names this many stretches.
_MOST_NAMED = 5
# Fewer rows than this are not held out at all.
LEAST_HELD_OUT = 5
# The blocks of a shorter history give no limits that are worth comparing.
LEAST_ROWS = 200


@record
class Block:
    """A stretch of the history, the ``limits`` that it alone would set, and its blame.

    ``blame``, of shape (2, features), is each sensor's part in its highest T² and Q.
    ``statistics``, of shape (rows, 2), are those of some of its trusted rows.
    ``left_out`` holds the first and the last row of each far stretch that starts in it.
    """

    start: Any
    end: Any
    limits: Array
    blame: Array
    statistics: Array | None = None
    left_out: tuple[tuple[Any, Any], ...] = ()


def lifts(
    blocks: Sequence[Block], limits: Limits, names: Sequence[object]
) -> list[str]:
    """Describe each block that has lifted a limit far above that of the others."""
    messages = []
    for at, (name, limit) in enumerate([("T²", limits.t2), ("Q", limits.q)]):
        usual = limits.usual[at]
        block = max(blocks, key=lambda block: block.limits[at])
        if min(limit.value, block.limits[at]) > usual:
            culprits = ranked(block.blame[at], names)
            cause = f", mostly in {culprits[0]!r}," if culprits else ""
            messages.append(
                f"Rows {block.start} to {block.end} of the history differ from the "
                f"rest{cause} and lift the limit of {name} to "
                f"{_LIFTED * limit.value / usual:.3g} times the median block's. "
                "Smaller faults will be missed. See calibration_, and drop those "
                "rows if they are not normal."
            )
    return messages


def _warn_if_short(process: ProcessModel, limits: Limits, rows: Array) -> None:
    n_rows = len(rows)
    if not np.isfinite(limits.in_force(process)).any():
        warn(
            f"A history of {n_rows} rows is too short to set limits, so faults "
            "will pass until the monitor has learnt more rows."
        )
    elif n_rows <= _EXCERPT_ROWS[0]:
        worth = independent_rows(process.prepared(rows))
        if worth < N_FOLDS:
            warn(
                f"{n_rows} rows are too few for signals this slow: they are worth about"
                f" {worth:.0f} independent ones, so normal rows will often alarm. Give "
                "more rows, or set lags=1."
            )


def _warn_of_minority(history: History, limits: Limits, alpha: float) -> None:
    """Warn if a robust model's limits raise alarms on many rows of its own history."""
    n_rows = len(history.rows)
    if history.trusted.all() or n_rows < refusals.LEAST_ROWS:
        return
    statistics = LocalRows(history.rows[~history.trusted], WITH_GAPS).collect(
        history.process.statistics
    )
    in_force = np.maximum(
        limits.in_force(history.process), (limits.t2.value, limits.q.value)
    )
    # A model that forgets is meant to leave its old rows behind.
    ages = history.places[-1] - history.places
    weights = decay_per_row(half_life_of(history.process.model)) ** ages
    share = weights[~history.trusted] @ alarms_of(statistics, in_force) / weights.sum()
    if share > 2 * alpha + _USUAL_TAIL + 3 * (alpha / weights.sum()) ** 0.5:
        warn(
            f"The robust model left out {share:.0%} of the history, and the monitor "
            "will alarm on rows like those. If they are normal, use a model that is "
            "not robust, or add them with accept_new_normal(X=rows, keep=True)."
        )


def left_out_message(blocks: Sequence[Block], n_rows: int, n_all: int) -> str | None:
    """Describe the far stretches, which hold ``n_rows`` of a history's ``n_all``."""
    if not (runs := [run for block in blocks for run in block.left_out]):
        return None
    names = [
        f"{first} to {last}" if first != last else f"{first}" for first, last in runs
    ]
    more = f" and {len(runs) - _MOST_NAMED} more" * (len(runs) > _MOST_NAMED)
    return (
        f"The fit left out {100 * n_rows / n_all:.2g}% of the history, {n_rows} in "
        "all, as rows that lie far from the rest: "
        f"{', '.join(names[:_MOST_NAMED])}{more}. The monitor will alarm on rows like "
        "those; see calibration_. If they are normal, add them with "
        "accept_new_normal(X=rows, keep=True)."
    )


def _excerpt(rows: Rows, n_features: int, forgets: bool) -> tuple[Array, Array]:
    """Return all rows, the latest ones, or spaced stretches, with their places."""
    n_rows, width = rows.shape
    size = max(_CELLS // width, min(_ROWS_PER_COLUMN * width, _MOST_CELLS // width))
    size = int(np.clip(size, *_EXCERPT_ROWS))
    if n_rows <= size:
        places = np.arange(n_rows)
        part = rows.whole()
    else:
        places = stretches(n_rows, size, 1 if forgets else N_FOLDS)
        part = rows.take(places)
        if (np.abs(part) > LARGEST).any() or (has_gaps(part) and not rows.reading.gaps):
            rows.check()
    useful = ~np.isnan(part[:, -n_features:]).all(axis=1)
    return (part[useful], places[useful]) if useful.any() else (part, places)


def trusted_rows(model: Inner, rules: Rules, rows: Array) -> Array:
    """Mark the stacked rows that a robust model takes for normal operation."""
    trusted = np.ones(len(rows), dtype=bool)
    if not hasattr(model, "membership"):
        return trusted
    if lags := rules.lags:
        # A regression would learn to predict a lasting fault, which would then pass.
        present = rows[:, -rows.shape[1] // (lags + 1) :]
        alone = trusted_rows(model, replace(rules, lags=0), present)
        after = np.convolve(~alone, np.ones(lags + 1))[: len(alone)] > 0
        trusted = alone if after.all() else ~after
    normal = rows[trusted]
    blank = ProcessModel.blank(model, rules, normal)
    trial = blank.fitted(LocalRows(normal, WITH_GAPS), normal, rules, robustly=True)
    kept = trusted & trial.trusted(rows)
    return kept if kept.any() else trusted


def _folds(rows: Array, half_life: float, ordered: bool) -> Iterator[Fold]:
    """Yield masks of the rows to fit, and of the rows to judge."""
    n_rows = len(rows)
    places = np.arange(n_rows)
    start = 0
    if forward := n_rows > max(2 * half_life, LEAST_ROWS):
        # As on a stream, each block meets the model of the rows before it.
        span = max(_HALF_LIVES * half_life, _LEAST_FORWARD)
        start = int(max(n_rows - span, half_life, LEAST_ROWS / 4))
    folds = (places - start) * N_FOLDS // (n_rows - start)
    if not (ordered or forward):
        folds = folds_by_value(rows)
    for fold in np.unique(folds[start:]):
        yield folds < fold if forward else folds != fold, folds == fold


def _by_folds(
    process: ProcessModel, rows: Array, trusted: Array, ordered: bool
) -> tuple[Array, Array]:
    """Check each fold by a model that was fitted without it, under the same scales.

    Returns T² and Q in shape (rows, 2), with NaN for a row in no fold, and the blame.
    """
    size = len(process.center)
    statistics = np.full((len(rows), 2), np.nan)
    blame = np.empty((len(rows), size))
    if process.regression and has_gaps(rows):
        # Drawn once, the gaps need no EM in each fold.
        drawn = process.regression.filler.draw(process.expanded(rows), 0)
        rows = drawn[:, -rows.shape[1] :]
    variances = Observed.of_block(rows, 1.0 * trusted).variances
    # A fold that screened its rows anew could refuse a group that the model has kept.
    model = started(process.model, size, verbose=0, support_fraction=1.0)
    blank = replace(process, model=model)
    for seed, (train, test) in enumerate(
        _folds(rows, half_life_of(process.model), ordered)
    ):
        normal = train & trusted if (train & trusted).any() else train
        fold = blank.fitted(LocalRows(rows[normal], WITH_GAPS), rows[normal])
        judged = rows[test]
        if ordered:
            # A column that hardly moves far from this block, such as a valve that
            # opened once, does not set the limits.
            near = maximum_filter1d(test, test.sum() + 1)
            rest = Observed.of_block(rows, 1.0 * (normal & ~near))
            still = (rest.variances < FLOOR**2 * variances) & (rest.totals > 0)
            judged = np.where(still, rest.means, judged)
        statistics[test] = fold.statistics(judged, seed)
        blame[test] = fold.blame(judged)[0]
    return statistics, blame


def _with_heavy_tail(statistics: Array, trusted: Array, rate: float) -> Array:
    """Add the refused rows that are a long tail of normal operation."""
    if trusted.all() or not trusted.any():
        return trusted
    limits = [RunningLimit.of(part, rate).value for part in statistics[trusted].T]
    excess = (statistics / np.maximum(limits, 1e-9 * max(limits) + 1e-300)).max(axis=1)
    window = np.ones(min(_NEIGHBOURS, len(trusted)))
    lone = np.convolve(~trusted, window / len(window), "same") < _LONE_SHARE
    tail = ~trusted & lone & (excess < _TAIL_LIMITS)
    # A tail thins out, where a group of outliers has a centre of its own.
    thins = 2 * (tail & (excess < _TAIL_LIMITS**0.5)).sum() >= tail.sum()
    return trusted | tail if thins and tail.mean() < _TAIL_SHARE else trusted


def _blocks(
    statistics: Array, blame: Array, places: Array, trusted: Array, rate: float
) -> Iterator[Block]:
    """Sum up contiguous blocks of the held-out rows, which lie at ``places``."""
    for span in np.array_split(np.arange(len(places)), min(N_FOLDS, len(places))):
        own = span[trusted[span]] if trusted[span].any() else span
        limits = [RunningLimit.of(part, rate).value for part in statistics[own].T]
        worst = np.argsort(statistics[own], axis=0)[-max(int(_BLAMED * len(own)), 1) :]
        parts = summed(blame[own[worst]])
        yield Block(
            int(places[span[0]]),
            int(places[span[-1]]),
            np.array(limits),
            parts,
            statistics[own[:: 1 + len(own) // _MOST_KEPT]],
        )


@dataclass(slots=True)
class History:
    """A fitted model, and an excerpt of its stacked ``rows`` with their ``places``.

    The rows at the places that are ``left_out`` have no part in either.
    """

    process: ProcessModel
    rows: Array
    places: Array
    trusted: Array
    left_out: Array = field(default_factory=lambda: np.empty(0, int))


@dataclass(slots=True)
class HeldOut:
    """The statistics and the blame of the rows that were ``judged`` as if new.

    The limits rest on those that are ``kept``, and each has its share ``rate`` of
    alpha.
    """

    statistics: Array
    blame: Array
    judged: Array
    kept: Array
    rate: float


def held_out(history: History, rules: Rules) -> HeldOut:
    """Judge the rows of a history, each by a process model that has not seen it."""
    rows = history.rows
    trusted = history.trusted
    memory = correlation(rows[trusted])
    ordered = (
        memory > ORDERED or rules.lags > 0 or not is_short(len(rows), rules.alpha / 2)
    )
    with quietly():
        statistics, blame = _by_folds(history.process, rows, trusted, ordered)
    judged = ~np.isnan(statistics[:, 0])
    statistics = statistics[judged]
    has_q = statistics[:, 1].max() > history.process.rounding()
    rate = rules.alpha / (2 if has_q else 1)
    kept = _with_heavy_tail(statistics, trusted[judged], rate)
    return HeldOut(
        statistics, blame[judged], judged, kept if kept.any() else ~kept, rate
    )


def limits_of(history: History, rules: Rules) -> tuple[Limits, tuple[Block, ...]]:
    """Set the limits, and sum up the held-out blocks."""
    process = history.process
    rows = history.rows
    trusted = history.trusted
    if len(rows) < LEAST_HELD_OUT:
        return Limits.unset(rules.alpha), ()
    found = held_out(history, rules)
    kept = found.kept
    limits = Limits.of(
        found.statistics[kept], process, rules, found.rate, rows[trusted]
    )
    if len(rows) < N_FOLDS:
        limits = Limits.unset(rules.alpha)
    elif not process.is_linear:
        limits.admit(
            LocalRows(rows[trusted]).collect(process.statistics), rules.smoothing
        )
    places = history.places[found.judged] + rules.lags
    blocks = tuple(_blocks(found.statistics, found.blame, places, kept, found.rate))
    for run in runs_of(history.left_out + rules.lags):
        block = next((one for one in blocks[::-1] if one.start <= run[0]), blocks[0])
        block.left_out += ((int(run[0]), int(run[-1])),)
    # Under a limit that one block has lifted, a live monitor would learn any fault.
    if limits.q.weight:
        limits.usual = tuple(usual_limits(blocks, process).tolist())
    return limits, blocks


def usual_limits(blocks: Sequence[Block], process: ProcessModel) -> Array:
    """Return the most that the limits of T² and Q are if no block has lifted them."""
    medians = np.median([block.limits for block in blocks], axis=0)
    return np.maximum(_LIFTED * medians, process.rounding())


def _kept(rule: FarRule, rows: Rows, places: Array, forgets: bool) -> Array | None:
    """Mark the rows of a whole history that are not far, or return None for all."""
    kept = rows.collect(rule.keeps)
    # The rule knows only the latest rows then, and the earlier ones have faded anyway.
    kept[: places[0]] |= forgets
    return None if kept.all() else kept


def fitted_history(
    template: Inner, rules: Rules, rows: Rows, in_time: bool = False
) -> History:
    """Fit the regression, the scales and the model to stacked rows.

    If they are ``in_time``, their far stretches are left out.
    """
    size = rows.n_columns // (rules.lags + 1)
    model = started(template, size, n_components=rules.n_components)
    excerpt, places = _excerpt(rows, size, half_life_of(model) < np.inf)
    if len(excerpt) == rows.shape[0]:
        rows = LocalRows(excerpt, WITH_GAPS)
    elif hasattr(model, "membership"):
        # An array then takes the same single pass as a Dask collection does.
        rows = ConvertedRows(rows, np.asarray, rows.n_columns)
    with quietly():
        trusted = trusted_rows(variant(model, verbose=0), rules, excerpt)
    kept = None
    # A kernel model is there to hold several modes.
    is_robust = hasattr(model, "membership") and not setting(model, "kernel")
    forgets = half_life_of(model) < np.inf
    if in_time and (
        rule := FarRule.of(
            excerpt[:, -size:].copy(), rules, trusted, is_robust, forgets
        )
    ):
        kept = _kept(rule, rows, places, forgets)
    if kept is not None and (kept[places] & trusted).any():
        own = kept[places]
        excerpt = excerpt[own]
        trusted = trusted[own]
        places = places[own]
    else:
        kept = None
    normal = excerpt[trusted]
    # The monitor warns of refused rows itself, in its own terms.
    with quietly(trusted.mean() < 1 - _USUAL_TAIL):
        process = ProcessModel.blank(model, rules, normal)
        process = process.fitted(rows, normal, rules, kept=kept)
        process = process.with_a_count(rules, rows, normal, kept)
    if (unseen := ~seen_columns(process.newest(excerpt))).any():
        process.unseen = unseen
    history = History(process, excerpt, places, trusted)
    return history if kept is None else replace(history, left_out=np.flatnonzero(~kept))


def calibrate(
    template: Inner, rules: Rules, rows: Rows
) -> tuple[History, Limits, tuple[Block, ...]]:
    """Fit a process model and its limits to stacked rows, with the held-out blocks."""
    history = fitted_history(template, rules, rows, in_time=True)
    limits, blocks = limits_of(history, rules)
    _warn_if_short(history.process, limits, history.rows)
    _warn_of_minority(history, limits, rules.alpha)
    return history, limits, blocks
