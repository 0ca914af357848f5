"""The rows that a screen trusts, and a second look at the groups that it has hit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._base.arguments import at_rows, weight_names, with_folds_at
from .._base.carrying import carry, moved_copy
from .._base.inner import thawed
from .._base.steps import last_step, steps_of
from .._base.training import adjusted, copied
from .._data.tables import interleaved, rows_at
from .._data.validation import check_table
from .._numerics.arrays import WIDE, Array, affordable_rows, ones, reciprocal
from .._numerics.records import record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows, dense
from .._numerics.units import UnitChange, with_ties
from .._robust.refusals import LEAST_ROWS
from .._robust.sample import sample_size
from .._statistics.kinds import NORMAL_FENCE, ColumnKinds
from .._statistics.limits import REFUSED
from .._statistics.quantiles import column_quantiles
from .._statistics.sampling import representative_sample
from ..exceptions import quietly, warn
from .targets import indicators, is_significant, numbered, target_columns

# A group that keeps less than this share of its rows is screened by itself too.
_LEAST_KEPT = 0.75
# Fewer rows of a category cannot show that they belong together.
_LEAST_CATEGORY = 10
# A group's own spread comes from this share of its rows, since the others may be wild.
_CORE = 0.25
# Refusing more than this share is worth a warning.
_MOST_REFUSED = 0.2
# The least and most rows that a stream remembers for the second look.
_RECENT_ROWS = 100, 1000
# The default screen takes a few seconds for this many cells of a wide table.
_MOST_CELLS = 20_000_000


def check_width(X: Any) -> None:
    """Raise if the default screen, which reads every cell, would take minutes."""
    if sparse.issparse(X) and X.shape[1] > WIDE and np.prod(X.shape) > _MOST_CELLS:
        raise ValueError(
            f"The default screen reads every cell, so a sparse table of over {WIDE} "
            f"columns may have {_MOST_CELLS:,} cells, and X has {np.prod(X.shape):,}. "
            "Give a screen that reduces it first, such as "
            "make_pipeline(TruncatedSVD(20), RFPCA2(0.8))."
        )


def _is_frozen(estimator: Any) -> bool:
    return all(isinstance(step, FrozenEstimator) for step in steps_of(estimator))


def _opened(screen: Any) -> Any:
    """Freeze each step of a frozen pipeline instead, so that its last can be read."""
    if not (
        isinstance(screen, FrozenEstimator) and isinstance(screen.estimator, Pipeline)
    ):
        return screen
    steps = enumerate(steps_of(screen.estimator))
    return Pipeline([(str(at), FrozenEstimator(step)) for at, step in steps])


def trusted_by(
    screen: Any, method: str, X: Any, weights: Array | None
) -> tuple[Any, Array]:
    """Return a copy of a screen that has learnt some rows, and those that it trusts."""
    screen = copied(screen)
    names = [] if weights is None else weight_names(screen, method, insists=False)
    arguments = dict.fromkeys(names, weights)
    with quietly():
        if method == "fit" and hasattr(screen, "fit_predict"):
            return screen, np.asarray(screen.fit_predict(X, **arguments) == 1)
        if not _is_frozen(screen):
            getattr(screen, method)(X, **arguments)
        last, rows = last_step(screen, X)
        if hasattr(last, "membership"):
            return screen, np.asarray(last.membership(rows) >= REFUSED)
        return screen, np.asarray(last.predict(rows) == 1)


@record
class ScreenedRows:
    """Rows as a screen's last step saw them, with their targets and its verdicts."""

    cells: Any
    targets: Array
    weights: Array
    trusted: Array
    rounding: float = 0.0

    @classmethod
    def of(
        cls, screen: Any, X: Any, y: Any, weights: Array, trusted: Array
    ) -> ScreenedRows:
        """Take a table that a fitted screen has given its verdicts on."""
        cells = check_table(last_step(screen, X)[1]).stored()
        return cls(cells, target_columns(y, len(trusted)), weights, trusted)

    def after(self, earlier: ScreenedRows | None) -> ScreenedRows:
        """Return these rows with some earlier ones in front of them."""
        if earlier is None or earlier.targets.shape[1] != self.targets.shape[1]:
            return self
        stack = sparse.vstack if sparse.issparse(self.cells) else np.vstack
        cells: Any = stack([earlier.cells, self.cells])
        return ScreenedRows(
            cells.tocsr()
            if sparse.issparse(cells)
            else with_ties(cells, earlier.rounding),
            np.concatenate([earlier.targets, self.targets]),
            np.concatenate([earlier.weights, self.weights]),
            np.concatenate([earlier.trusted, self.trusted]),
        )

    def latest(self) -> ScreenedRows:
        """Return a copy of as many rows as a stream remembers."""
        keep = slice(-affordable_rows(self.cells.shape[1], *_RECENT_ROWS), None)
        parts = dense(self.cells[keep]), self.targets, self.weights, self.trusted
        cells, targets, weights, trusted = (part[keep].copy() for part in parts)
        return ScreenedRows(cells, targets, weights, trusted)

    def _classes(self) -> Iterator[Array]:
        for output in self.targets.T:
            for label in np.unique(output[~self.trusted]):
                yield output == label

    def _categories(self, rows: Rows, kinds: ColumnKinds) -> Iterator[Array]:
        """Yield the rows with the rarer value of each flag."""
        low, high = kinds.fences[:, kinds.flags]
        rarer = np.where(kinds.usual[kinds.flags] == high, low, high)
        for own in rows.collect(lambda block: block[:, kinds.flags] == rarer).T:
            if self.weights @ own >= _LEAST_CATEGORY:
                yield own

    def _is_hit(self, own: Array) -> bool:
        weights = self.weights * own
        return bool(weights @ self.trusted < _LEAST_KEPT * weights.sum())

    def _real_extremes(self, rows: Rows, kinds: ColumnKinds) -> Iterator[Array]:
        """Yield the rows with an absurd value in a column, if that predicts y."""
        targets, _ = numbered(self.targets, ())
        weights = self.weights * ~np.isnan(targets).any(axis=1)
        places = np.flatnonzero(~self.trusted & (weights > 0))
        if not (targets.size and len(places)):
            return
        targets = indicators(np.nan_to_num(targets), weights)
        targets *= reciprocal(np.sqrt(np.average(targets**2, axis=0, weights=weights)))
        cells = rows.take(places)
        sides = np.hstack([cells < kinds.bounds[0], cells > kinds.bounds[1]]).T
        sides &= ~_is_far_all_over(cells, kinds)
        masses = sides * weights[places]
        roots = np.sqrt(masses.sum(axis=1, keepdims=True))
        predicts = is_significant(masses @ targets[places] * reciprocal(roots))
        for side in sides[predicts.any(axis=1)]:
            yield np.isin(np.arange(len(weights)), places[side])

    def _mendable(self, screen: Any, rows: Rows, kinds: ColumnKinds) -> Array:
        """Return the places of the rows that only some absurd cells have cost."""
        places = np.flatnonzero(~self.trusted)
        cells = rows.take(places)
        drawn_in = np.where(
            kinds.is_absurd(cells), np.clip(cells, *kinds.fences), cells
        )
        passes = screen.membership(LocalRows(drawn_in, WITH_GAPS)) >= REFUSED
        return places[passes & ~_is_far_all_over(cells, kinds)]

    def second_look(
        self, screen: Any, by_class: bool, by_kind: bool, mends: bool
    ) -> Array:
        """Mark the trusted rows, and those that their own class or category trusts.

        A screen of the whole table takes a small group that lies apart for outliers.
        One that reads the columns ``by_kind`` refuses a row for an absurd cell, which
        is needless if the estimator ``mends`` cells.
        """
        groups = list(filter(self._is_hit, self._classes())) if by_class else []
        trusted = self.trusted.copy()
        if not (groups or by_kind) or not self.weights.any():
            return trusted
        rows = LocalRows(self.cells, WITH_GAPS)
        size = sample_size(rows.n_columns)
        kinds = ColumnKinds.of(*representative_sample(rows, self.weights, size))
        if by_kind and mends:
            trusted[self._mendable(screen, rows, kinds)] = True
        elif by_kind:
            groups += self._real_extremes(rows, kinds)
        if by_kind and not rows.is_sparse:
            groups += filter(self._is_hit, self._categories(rows, kinds))
        for own in groups:
            cells = rows.take(np.flatnonzero(own))
            tame = ~_is_wild(cells, self.weights[own], kinds)
            own[own] = tame
            if self._is_hit(own):
                trusted[own] |= _trusted_alone(screen, cells[tame], self.weights[own])
        return trusted


def _is_far_all_over(cells: Array, kinds: ColumnKinds) -> Array:
    """Mark the rows that are far in most of their cells, and so wrong as a whole."""
    return kinds.is_far(cells).sum(axis=1) > max((~kinds.flags).sum() / 2, 1)


def _is_wild(cells: Array, weights: Array, kinds: ColumnKinds) -> Array:
    """Mark the rows that lie far from their group, by its spread and by the table's."""
    if weights.sum() < 3:
        # Of two rows that differ, either may be the wild one.
        return np.zeros(len(cells), dtype=bool)
    cells = cells[:, ~kinds.tied]
    offsets = np.abs(cells - column_quantiles(cells, weights))
    deviations = column_quantiles(offsets, weights, _CORE) / ndtri(0.5 + _CORE / 2)
    low, high = kinds.fences[:, ~kinds.tied]
    units = reciprocal(np.maximum((high - low) / 2, NORMAL_FENCE * deviations))
    squares = np.minimum(offsets * units, 1e30) ** 2
    return np.nansum(squares, axis=1) > (~np.isnan(cells) & (units > 0)).sum(axis=1)


def _trusted_alone(screen: Any, cells: Array, weights: Array) -> Array:
    """Screen a group by itself. A class is never lost whole."""
    trusted = np.zeros(len(cells), dtype=bool)
    last = clone(last_step(screen)[0])
    # Another library's detector may raise on so few rows.
    with suppress(ValueError):
        _, trusted = trusted_by(
            last, "fit", cells, None if all(weights == 1) else weights
        )
    return trusted | ~trusted.any()


@record
class Screening:
    """The two parts and, on a stream, the ``recent`` rows for the second look."""

    estimator: Any
    screen: Any
    recent: ScreenedRows | None = None

    @classmethod
    def of(cls, estimator: Any, screen: Any) -> Screening:
        """Return the state without rows, or raise if the parts cannot serve."""
        screen = _opened(clone(screen))
        last = thawed(last_step(screen)[0])
        if not (hasattr(last, "membership") or hasattr(last, "fit_predict")):
            raise TypeError(
                "screen must be a robust estimator or an outlier detector, not a "
                f"{type(last).__name__}."
            )
        if any(get_tags(part).input_tags.pairwise for part in (estimator, screen)):
            raise ValueError(
                "Screened needs the rows, not a precomputed kernel or distances. Let "
                "the estimator compute those."
            )
        return cls(clone(estimator), screen)

    def following(self, estimator: Any, screen: Any) -> Screening:
        """Return the state with what has changed in the two templates, or raise."""
        return Screening(
            adjusted(self.estimator, estimator),
            adjusted(self.screen, _opened(screen)),
            self.recent,
        )

    def moved(self, change: UnitChange) -> tuple[Screening, UnitChange | None]:
        """Return the state for rows in other units, and the change of its output."""
        estimator = copied(self.estimator)
        passed = carry(estimator, change)
        recent = self.recent
        if recent is not None and not isinstance(self.screen, Pipeline):
            recent = replace(
                recent, cells=change(recent.cells), rounding=change.rounding
            )
        return Screening(estimator, moved_copy(self.screen, change), recent), passed

    def reviewed(
        self,
        method: str,
        X: Any,
        y: Any,
        weights: Array | None,
        trusted: Array,
        mends: bool,
    ) -> tuple[Screening, Array]:
        """Take a second look at the screen's verdicts, and return those that hold."""
        if method == "fit" and not trusted.any():
            raise ValueError(
                "The screen refused every row, so there is nothing to train on."
            )
        counts = ones(len(trusted)) if weights is None else weights.astype(float)
        by_class = is_classifier(self.estimator)
        # A frozen screen is not fitted to a group either.
        by_kind = vars(self.screen).get("screen") == "ranks"
        recent = None
        if by_class or by_kind:
            seen = ScreenedRows.of(self.screen, X, y, counts, trusted).after(
                self.recent
            )
            if not trusted.all():
                trusted = seen.second_look(self.screen, by_class, by_kind, mends)
                trusted = trusted[-len(counts) :]
            recent = None if method == "fit" else seen.latest()
        refused = counts @ ~trusted / (counts.sum() or 1)
        if refused > _MOST_REFUSED and (method == "fit" or len(trusted) >= LEAST_ROWS):
            warn(
                f"The screen refused {refused:.0%} of the rows; see trusted_. If they "
                "are good, choose another screen, or mend bad cells with CellRepairer."
            )
        return replace(self, recent=recent), trusted

    def trained(
        self,
        method: str,
        X: Any,
        y: Any,
        weights: Array | None,
        trusted: Array,
        params: dict[str, Any],
    ) -> tuple[Screening, Any]:
        """Return the state after a method has learnt the trusted rows, and its result.

        That of ``fit_transform`` has the other rows too.
        """
        if _is_frozen(self.estimator):
            return self, None
        estimator = (
            copied(self.estimator) if method == "partial_fit" else self.estimator
        )
        if weights is not None:
            if not (names := weight_names(estimator, method, insists=True)):
                raise TypeError(f"{type(estimator).__name__} takes no sample_weight.")
            params = dict.fromkeys(names, weights) | params
        if method != "partial_fit" and not trusted.all():
            with_folds_at(estimator, trusted)
        result = None
        if trusted.any():
            learn = getattr(estimator, method)
            params = at_rows(params, trusted)
            result = learn(rows_at(X, trusted), rows_at(y, trusted), **params)
        if method == "fit_transform" and not trusted.all():
            refused = rows_at(X, ~trusted)
            if isinstance(result, tuple):
                # A cross decomposition transforms the targets too.
                others = estimator.transform(refused, rows_at(y, ~trusted))
                result = tuple(map(partial(interleaved, trusted), result, others))
            else:
                result = interleaved(trusted, result, estimator.transform(refused))
        return replace(self, estimator=estimator), result
