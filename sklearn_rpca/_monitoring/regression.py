"""What a row's past and the given inputs predict of it, and what is left over."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import AnyMoments, filler_of, followed_with_gaps
from .._numerics.arrays import Array, reciprocal
from .._numerics.records import record, unsaved
from .._numerics.rows import WITH_GAPS, LocalRows

# The ridge in rows' worth, which keeps twin columns apart; and in correlation, for each
# time over that the rows fall short of two per regressor.
_RIDGE_ROWS = 1e-3
_SHORT_RIDGE = 0.1


@record("given_inputs")
@dataclass(slots=True)
class Inputs:
    """The ``places`` of the given columns, and their ranges in the history."""

    places: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, places: tuple[int, ...], present: Array) -> Inputs:
        """Take the ranges from the newest part of stacked rows."""
        values = present[:, places]
        lows, highs = (
            np.nan_to_num(extreme.reduce(values, axis=0, initial=np.nan))
            for extreme in (np.fmin, np.fmax)
        )
        return cls(np.array(places), lows, highs)

    def squares(self, rows: Array, n_features: int) -> Array:
        """Return a square for each input and lag, which is level outside its range."""
        values = rows.reshape(len(rows), rows.shape[1] // n_features, n_features)
        offsets = values[:, :, self.places] - (self.lows + self.highs) / 2
        squares = (
            np.clip(offsets * reciprocal((self.highs - self.lows) / 2), -1, 1) ** 2
        )
        return squares.reshape(len(rows), values.shape[1] * len(self.places))


@record("lag_regression")
@dataclass(slots=True)
class Regression:
    """The ``moments`` of expanded rows, and so the regression of a row on the rest.

    An expanded row is a stacked one with the squares of the ``inputs`` on its left.
    ``floor`` is a further ridge, in correlation. With inputs, the residuals keep the
    mean of the history, which is the ``origin``.
    """

    moments: AnyMoments
    n_features: int
    inputs: Inputs | None = None
    floor: float = 0.0
    origin: Array | None = None
    _slopes: Array | None = unsaved()
    _filler: Filler | None = unsaved()

    def expanded(self, rows: Array) -> Array:
        """Return stacked rows with the squares of their inputs."""
        if self.inputs is None:
            return rows
        return np.hstack([self.inputs.squares(rows, self.n_features), rows])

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
            pulls = units[:, None] * moments.scatter.whole()[known]
            among = pulls[:, known] * units + ridge * np.eye(len(units))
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

    def followed_by(self, expanded: Array, decay: float) -> Regression:
        """Return the regression after more rows."""
        origin = self.origin
        if origin is None and self.inputs is not None:
            # Inputs may take the plant far from where it was, and the mean with it.
            origin = self.moments.expected().mean[-self.n_features :]
        rows = LocalRows(expanded, WITH_GAPS)
        moments = followed_with_gaps(self.moments, rows, None, decay)
        return replace(self, moments=moments, origin=origin)

    def bias_responses(self) -> Array:
        """Return how a lasting offset of 1 in each sensor shows in the residuals."""
        size = self.n_features
        n_cells = len(self.slopes) // (size + int(self.given.sum())) * size
        slopes = self.slopes[-n_cells:]
        return np.eye(size) - slopes.reshape(-1, size, size).sum(axis=0)
