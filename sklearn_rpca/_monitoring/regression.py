"""Rows beside their past, what that past and the inputs predict, and the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import AnyMoments, filler_of, followed_with_gaps
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record, unsaved
from .._numerics.rows import WITH_GAPS, LocalRows, Reading, Result, Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._numerics.rows import PerRow
# The ridge in rows' worth, which keeps twin columns apart; and in correlation, for each
# time over that the rows fall short of two per regressor.
_RIDGE_ROWS = 1e-3
_SHORT_RIDGE = 0.1


def stacked(rows: Array, lags: int) -> Array:
    """Return each row from the ``lags``-th on, with those before it on its left."""
    count = max(len(rows) - lags, 0)
    return (
        np.hstack([rows[lag : lag + count] for lag in range(lags + 1)])
        if lags
        else rows
    )


class LaggedRows(Rows):
    """The ``stacked`` form of a table, whose passes run here and in order."""

    def __init__(self, source: Rows, lags: int) -> None:
        self.source = source
        self.lags = lags
        self.dtype = np.dtype(np.float64)
        self.reading = Reading(source.reading.gaps)
        self.n_columns = (lags + 1) * source.n_columns
        self.shape = source.shape[0] - lags, self.n_columns

    def reduce(
        self,
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""
        past = np.empty((0, self.source.n_columns))
        start = 0

        def step(results: list[Result], block: Array, weights: Array) -> list[Result]:
            nonlocal past, start
            joined = np.concatenate([past, block])
            rows = stacked(joined, self.lags)
            past = joined[-self.lags :]
            if not len(rows):
                return results
            arrays: Any = per_row
            pieces: Any = [values[start : start + len(rows)] for values in arrays]
            start += len(rows)
            result = LocalRows(rows, self.reading).reduce(
                function, combine, *pieces, width=width
            )
            return [combine(results[0], result) if results else result]

        nothing: list[Result] = []
        return self.source.fold(step, nothing, None)[0]

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        wanted = indices[:, None] + np.arange(self.lags + 1)
        distinct = np.unique(wanted)
        rows = self.source.take(distinct)[np.searchsorted(distinct, wanted)]
        return rows.reshape(len(indices), self.n_columns)


def lagged(rows: Rows, lags: int) -> Rows:
    """Return the ``stacked`` form of a table."""
    return LaggedRows(rows, lags) if lags else rows


@record("given_inputs")
class Inputs:
    """The ``places`` of the given columns, and their ranges in the history.

    The squares in the moments are in units in which that range is -1 to 1. In those
    units, the rows learnt so far lie between ``least`` and ``most``.
    """

    places: Array
    lows: Array
    highs: Array
    least: Array | float = -1.0
    most: Array | float = 1.0

    @classmethod
    def of(cls, places: tuple[int, ...], present: Array) -> Inputs:
        """Take the ranges from the newest part of stacked rows."""
        values = present[:, places]
        lows, highs = (
            np.nan_to_num(extreme.reduce(values, axis=0, initial=np.nan))
            for extreme in (np.fmin, np.fmax)
        )
        return cls(np.array(places), lows, highs)

    def _levels(self, rows: Array) -> Array:
        offsets = 2 * rows[:, self.places] - self.lows - self.highs
        return offsets * reciprocal(self.highs - self.lows)

    def squares(self, rows: Array) -> Array:
        """Return the inputs' squares, which follow their chords beyond the range."""
        levels = self._levels(rows)
        inside = np.clip(levels, self.least, self.most)
        return inside**2 + (levels - inside) * (self.least + self.most)

    def including(self, rows: Array) -> Inputs:
        """Widen the ranges to hold more rows."""
        levels = self._levels(rows)
        least = np.fmin(self.least, np.fmin.reduce(levels))
        return replace(
            self, least=least, most=np.fmax(self.most, np.fmax.reduce(levels))
        )


@record("lag_regression")
class Regression:
    """The ``moments`` of expanded rows, and so the regression of a row on the rest.

    An expanded row is a stacked one with the squares of the ``inputs`` on its left.
    ``past_floor`` is a ridge on the past of the watched columns, in correlation.
    ``floor``, a ridge on all, and ``origin`` serve models of format 3.
    """

    moments: AnyMoments
    n_features: int
    inputs: Inputs | None = None
    past_floor: float = 0.0
    floor: float = 0.0
    origin: Array | None = None
    _slopes: Array | None = unsaved()
    _filler: Filler | None = unsaved()

    def expanded(self, rows: Array) -> Array:
        """Return stacked rows with the squares of their inputs."""
        if self.inputs is None:
            return rows
        squares = self.inputs.squares(rows.reshape(-1, self.n_features))
        return np.hstack([squares.reshape(len(rows), -1), rows])

    @property
    def width(self) -> int:
        """The number of cells in an expanded row."""
        moments = self.moments
        return len((moments if isinstance(moments, Moments) else moments.estimate).mean)

    @property
    def given(self) -> Array:
        """Marks the inputs among the features."""
        places = np.empty(0) if self.inputs is None else self.inputs.places
        return np.isin(np.arange(self.n_features), places)

    @property
    def filler(self) -> Filler:
        """What fills the gaps of a row and of its past together."""
        if self._filler is None:
            self._filler = filler_of(self.moments)
        return self._filler

    @property
    def slopes(self) -> Array:
        """The coefficients, with a row for each cell of an expanded row."""
        if self._slopes is None:
            moments = self.moments.expected()
            size = self.n_features
            given = self.given
            deviations = moments.deviations()
            known = np.append(np.ones(len(deviations) - size, dtype=bool), given)
            units = reciprocal(deviations * np.sqrt(moments.weight))[known]
            n_rows = max(moments.n_effective, 1)
            shortfall = max(2 * len(units) / n_rows - 1, 0)
            ridge = _RIDGE_ROWS / n_rows + _SHORT_RIDGE * shortfall + self.floor
            n_lags = len(known) // (size + given.sum())
            is_past = np.append(np.zeros(n_lags * given.sum()), np.tile(~given, n_lags))
            pulls = units[:, None] * moments.scatter.whole()[known]
            among = pulls[:, known] * units + np.diag(
                ridge + self.past_floor * is_past[known]
            )
            predicted = (deviations[-size:] > 0) & ~given
            slopes = np.zeros((len(known), size))
            slopes[known] = np.linalg.solve(among, pulls[:, -size:]) * predicted
            slopes[known] *= units[:, None]
            self._slopes = slopes
        return self._slopes

    def residuals(self, expanded: Array) -> Array:
        """Take from each complete row what the rest predicts. An input becomes 0."""
        mean = self.moments.expected().mean
        size = self.n_features
        residuals = expanded[:, -size:] - (expanded - mean) @ self.slopes
        if self.origin is not None:
            residuals += self.origin - mean[-size:]
        if self.inputs is not None:
            residuals[:, self.inputs.places] = 0
        return residuals

    def residual_moments(self, centre: Array) -> Moments:
        """Return the moments of the residuals of the rows so far, less ``centre``."""
        moments = self.moments.expected()
        size = self.n_features
        if self.width == size:
            return replace(moments, mean=moments.mean - centre)
        watched = ~self.given
        mapping = (np.eye(self.width, size, size - self.width) - self.slopes) * watched
        return replace(
            moments,
            mean=moments.mean[-size:] * watched - centre,
            scatter=ScatterMatrix(mapping.T @ moments.scatter.whole() @ mapping),
            filled=0.0,
        )

    def followed_by(self, rows: Array, decay: float) -> Regression:
        """Return the regression after more stacked rows."""
        inputs = self.inputs and self.inputs.including(rows[:, -self.n_features :])
        later = replace(self, inputs=inputs, origin=None)
        table = LocalRows(later.expanded(rows), WITH_GAPS)
        later.moments = followed_with_gaps(self.moments, table, None, decay)
        return later
