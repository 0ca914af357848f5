"""What the past and the inputs predict of a row, and the rest."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import AnyMoments, filler_of, updated_with_gaps
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record, unsaved
from .._numerics.rows import WITH_GAPS, LocalRows
from .._numerics.units import UnitChange

# The ridge in rows' worth, which keeps twin columns apart; and in correlation, for each
# time over that the rows fall short of two per regressor.
_RIDGE_ROWS = 1e-3
_SHORT_RIDGE = 0.1


@record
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

    def updated(self, rows: Array) -> Inputs:
        """Widen the ranges to hold more rows."""
        levels = self._levels(rows)
        least = np.fmin(self.least, np.fmin.reduce(levels))
        return replace(
            self, least=least, most=np.fmax(self.most, np.fmax.reduce(levels))
        )


@record
class Regression:
    """The ``moments`` of expanded rows, and so the regression of a row on the rest.

    An expanded row is a stacked one with the squares of the ``inputs`` on its left.
    ``past_floor`` is a ridge on the past of the watched columns, in correlation.
    """

    moments: AnyMoments
    n_features: int
    inputs: Inputs | None = None
    past_floor: float = 0.0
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
            ridge = _RIDGE_ROWS / n_rows + _SHORT_RIDGE * shortfall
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

    def moved(self, change: UnitChange) -> Regression:
        """Return the regression of the same rows in other units."""
        if inputs := self.inputs:
            own = change.only(inputs.places)
            inputs = replace(inputs, lows=own(inputs.lows), highs=own(inputs.highs))
        n_rows = self.width // (self.n_features + self.given.sum())
        expanded = change.tiled(n_rows).padded(n_rows * self.given.sum(), 0)
        return replace(self, moments=self.moments.moved(expanded), inputs=inputs)

    def updated(self, rows: Array, decay: float) -> Regression:
        """Return the regression after more stacked rows."""
        inputs = self.inputs and self.inputs.updated(rows[:, -self.n_features :])
        later = replace(self, inputs=inputs)
        table = LocalRows(later.expanded(rows), WITH_GAPS)
        later.moments = updated_with_gaps(self.moments, table, None, decay)
        return later
