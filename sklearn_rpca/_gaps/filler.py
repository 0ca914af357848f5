"""The missing cells of a row, as a Gaussian with given moments expects them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._linear.dimension import rank_to_predict
from .._linear.factors import FactorModel
from .._linear.moments import Moments
from .._linear.scatter import Scatter
from .._numerics.arrays import DENSE_ENTRIES, Array, reciprocal
from .._numerics.loops import expect
from .._numerics.records import record, unsaved
from .._numerics.rows import has_gaps
from .draws import drawn_around

# Up to this many columns a row's gaps are solved for directly, at a cost of their cube.
NARROW = 256
# With fewer rows per column than this, a covariance predicts worse than its factors.
_ROWS_PER_COLUMN = 2
# The least and most factors that may be used, within a third of the rows.
_FACTORS, _ROWS_PER_FACTOR = (10, 40), 3
# A column keeps this share of the mean noise, or it could come to predict itself.
_LEAST_NOISE = 0.2
# Added to the correlations, so that twin columns leave them invertible.
_RIDGE = 1e-9


def _factors_of(correlations: Scatter, n_rows: float) -> FactorModel:
    """Keep the axes that stand clear of the Marchenko-Pastur edge of the others."""
    diagonal = correlations.diagonal
    size = np.count_nonzero(diagonal)
    most = np.clip(int(np.sqrt(DENSE_ENTRIES / len(diagonal))), *_FACTORS)
    values, axes = correlations.spectrum(int(most))
    most = min(most, len(axes), size - 1, int(n_rows / _ROWS_PER_FACTOR + 1e-9))
    count, noise = rank_to_predict(values[: max(most, 0)], int(size), n_rows)
    loadings = axes[:count].T * np.sqrt(values[:count] - noise)
    own = np.maximum(diagonal - (loadings**2).sum(axis=1), _LEAST_NOISE * noise)
    return FactorModel(loadings, own + _RIDGE)


@dataclass(slots=True)
class Gaussian:
    """A Gaussian in standard units, with any correlations."""

    correlations: Array
    precision: Array

    @classmethod
    def of(cls, correlations: Array) -> Gaussian:
        """Invert the correlations once."""
        return cls(correlations, np.linalg.inv(correlations))

    def expect(self, centred: Array, weights: Array) -> Array:
        """Fill the gaps in place; return their summed covariance."""
        return expect(centred, np.ascontiguousarray(weights), self.precision)

    def draw(self, count: int, random: np.random.RandomState) -> Array:
        """Return random centred rows."""
        root = np.linalg.cholesky(self.correlations)
        return random.standard_normal((count, len(root))) @ root.T


@dataclass(slots=True)
class Predictor:
    """A law in standard units, with the mean and deviation of each column."""

    mean: Array
    deviation: Array
    law: Gaussian | FactorModel

    @classmethod
    def of(cls, moments: Moments) -> Predictor:
        """Lean on the factors as far as the rows are few."""
        deviation, n_rows = moments.deviations(), moments.n_effective
        scale = np.where(deviation > 0, deviation * np.sqrt(moments.weight), np.inf)
        correlations = moments.scatter.rescaled(scale)
        factors = _factors_of(correlations, n_rows)
        if len(scale) > NARROW:
            return cls(moments.mean, deviation, factors)
        share = min(_ROWS_PER_COLUMN * len(scale) / max(n_rows, 1), 1) ** 2
        blend = (
            1 - share
        ) * correlations.whole() + share * factors.loadings @ factors.loadings.T
        blend += np.diag(share * factors.noise + _RIDGE)
        return cls(moments.mean, deviation, Gaussian.of(blend))

    def only(self, columns: Array) -> Predictor:
        """Return the predictor for tables of some of the columns."""
        law = self.law
        if columns.all() or not isinstance(law, Gaussian):
            return self
        marginal = Gaussian.of(law.correlations[np.ix_(columns, columns)])
        return Predictor(self.mean[columns], self.deviation[columns], marginal)

    def expect(self, block: Array, weights: Array) -> tuple[Array, Array]:
        """Return filled rows, and what their scatter lacks, or its diagonal."""
        standard = np.multiply(block - self.mean, reciprocal(self.deviation), order="C")
        extra = self.law.expect(standard, weights)
        filled = np.where(np.isnan(block), self.mean + standard * self.deviation, block)
        sides = self.deviation[:, None] if extra.ndim == 2 else self.deviation
        return np.ascontiguousarray(filled), extra * self.deviation * sides


@record("filler")
@dataclass(slots=True)
class Filler:
    """Moments that turn into a predictor when the first gap is met.

    ``known`` marks the columns that have had a value.
    """

    moments: Moments
    known: Array
    _predictor: Predictor | None = unsaved()

    def predictor(self) -> Predictor:
        """Return the predictor, which is made once."""
        if self._predictor is None:
            self._predictor = Predictor.of(self.moments)
        return self._predictor

    def fill(self, block: Array) -> Array:
        """Return rows with each gap at its conditional mean."""
        if not has_gaps(block):
            return block
        return self.predictor().expect(block, np.zeros(len(block)))[0]

    def draw(self, block: Array, seed: int) -> Array:
        """Return rows with gaps drawn at random, so that they vary as complete ones."""
        if not has_gaps(block):
            return block
        predictor, random = self.predictor(), np.random.RandomState(seed)
        twins = predictor.law.draw(len(block), random) * predictor.deviation
        return drawn_around(block, twins, self.fill)

    def in_units(self, scale: Array) -> Filler:
        """Return the filler of rows that have not yet been divided by ``scale``."""
        return Filler(self.moments.rescaled(1 / scale), self.known)
