"""The missing cells of a row, as a Gaussian with given moments expects or draws them.

A draw adds to a prediction the error with which a random twin of the row would be
predicted, so that filled rows vary as complete ones do. A seeded generator gives the
twin quickly. A hash of the row gives the same twin in any order of the rows, which a
fit needs if its result is not to depend on that order.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._linear.dimension import noise_edges
from .._linear.factors import FactorModel, unpacked
from .._linear.moments import Moments
from .._linear.scatter import Scatter, Sketch
from .._numerics.arrays import DENSE_ENTRIES, Array, RowMap, reciprocal
from .._numerics.eigen import leading_eigenpairs
from .._numerics.loops import expect
from .._numerics.records import record, unsaved
from .._numerics.rows import has_gaps
from .._numerics.units import UnitChange
from .._statistics.sampling import keyed_normals

# Up to this many columns a row's gaps are solved for directly, at a cost of their cube.
NARROW = 256
# With fewer rows per column than this, a covariance predicts worse than its factors.
_ROWS_PER_COLUMN = 2
# The least and most factors that may be used, within a third of the rows.
_FACTORS = (10, 40)
ROWS_PER_FACTOR = 3
# A column keeps this share of the mean noise, or it could come to predict itself.
_LEAST_NOISE = 0.2
# Twin columns leave the correlations invertible, because every direction keeps this
# share of the median variance. That is tiny beside a dominant component, hence a least.
_RIDGE = 1e-6
_LEAST_RIDGE = 1e-12
# A direction is exact, and its changes count less, under this share of the median
# variance. Under the second number, a variance is mostly rounding.
_EXACT = 1e-3
_ROUNDING = 1e-10
# A row is implausible at this many times its usual squared Mahalanobis distance. It is
# then filled from cells clipped at this many deviations, with this much added noise.
_IMPLAUSIBLE = 4.0
_CLIP = 6.0
_ADDED_NOISE = 0.03
# A fill lies within this many deviations, as nearly all normal ones do. It may follow
# its row to this many times the size that two cells, and a quarter of them, reach.
_FURTHEST = 3.0
_FOLLOWS = 1.5
# Cells are rounded to this many steps for each deviation, so a draw ignores the units.
_KEY_STEPS = 2**12


def _factors_of(correlations: Scatter, n_rows: float) -> FactorModel:
    """Keep the axes that stand clear of the Marchenko-Pastur edge of the others."""
    diagonal = correlations.diagonal
    size = np.count_nonzero(diagonal)
    most = np.clip(int(np.sqrt(DENSE_ENTRIES / len(diagonal))), *_FACTORS)
    values, axes = correlations.spectrum(int(most))
    most = min(most, len(axes), size - 1, int(n_rows / ROWS_PER_FACTOR + 1e-9))
    values = values[: max(most, 0)]
    rest, edges = noise_edges(values, int(size), n_rows)
    count = np.argmin(np.append(values > edges, False))
    noise = rest[count - 1] if count else 1.0
    loadings = axes[:count].T * np.sqrt(values[:count] - noise)
    own = np.maximum(diagonal - (loadings**2).sum(axis=1), _LEAST_NOISE * noise)
    return FactorModel(loadings, own + _ROUNDING)


def _bound_fills(standard: Array, block: Array) -> None:
    """Clip in place the fills of standard rows that a few wild cells have set off.

    A row that has drifted is far out in many cells, and its fills may follow.
    """
    far = np.flatnonzero((np.abs(standard) > _FURTHEST).any(axis=1))
    if len(far) and block.shape[1] > 1:
        sizes = np.where(np.isnan(block[far]), 0, np.abs(standard[far]))
        rank = max(2, block.shape[1] // 4)
        drift = np.partition(sizes, -rank, axis=1)[:, [-rank]]
        reach = np.maximum(_FURTHEST, _FOLLOWS * drift)
        standard[far] = np.clip(standard[far], -reach, reach)


@dataclass(slots=True)
class Gaussian:
    """A Gaussian in standard units, with its eigenpairs and their ``middle`` value."""

    values: Array
    axes: Array
    precision: Array
    middle: float

    @classmethod
    def of(cls, correlations: Array) -> Gaussian:
        """Invert the correlations once."""
        values, axes = leading_eigenpairs(correlations)
        middle = values[np.count_nonzero(correlations.diagonal() > 1e-6) // 2]
        least = max(_RIDGE * middle, _LEAST_RIDGE)
        values = np.maximum(values, least)
        root = axes / np.sqrt(values)[:, None]
        return cls(values, axes, root.T @ root, middle)

    @property
    def correlations(self) -> Array:
        """The correlations, with their ridge."""
        return self.axes.T * self.values @ self.axes

    def noisier(self, variance: float) -> Gaussian:
        """Return the law with this much more noise in each column."""
        return Gaussian.of(self.correlations + variance * np.eye(len(self.values)))

    def squared_distances(self, centred: Array) -> Array:
        """Return the squared Mahalanobis distance of complete rows."""
        return (centred @ self.axes.T) ** 2 @ (1 / self.values)

    def expect(self, centred: Array, weights: Array) -> Array:
        """Fill the gaps in place; return their summed covariance."""
        return expect(centred, np.ascontiguousarray(weights), self.precision)

    @property
    def n_normals(self) -> int:
        """The number of standard normal values that make one row."""
        return len(self.values)

    def rows_from(self, normals: Array) -> Array:
        """Return centred rows, from standard normal values."""
        return normals @ (self.axes.T * np.sqrt(self.values) @ self.axes)

    def whitened(self, shift: Array, multiply: RowMap) -> tuple[Array, Array]:
        """Whiten a vector, and a symmetric matrix that is given by its products."""
        floor = _EXACT * self.middle + _ROUNDING
        whiten = self.axes / np.sqrt(self.values + floor)[:, None]
        return whiten @ shift, multiply(whiten) @ whiten.T


@dataclass(slots=True)
class Predictor:
    """A law in standard units, with the mean and deviation of each column."""

    mean: Array
    deviation: Array
    law: Gaussian | FactorModel

    @classmethod
    def of(cls, moments: Moments) -> Predictor:
        """Lean on the factors as far as the rows are few."""
        deviation = moments.deviations()
        n_rows = moments.n_effective
        scale = np.where(deviation > 0, deviation * np.sqrt(moments.weight), np.inf)
        correlations = moments.scatter.rescaled(scale)
        factors = _factors_of(correlations, moments.n_complete)
        size = len(scale)
        few = n_rows <= _ROWS_PER_COLUMN * size
        if size > NARROW or (few and isinstance(correlations, Sketch)):
            return cls(moments.mean, deviation, factors)
        # A column's relations rest on the rows in which it was seen with another.
        seen = 1 - moments.filled * np.ones(size)
        pairs = np.maximum(n_rows * seen * seen.mean(), 1)
        shares = np.minimum(_ROWS_PER_COLUMN * size / pairs, 1) ** 2
        common = factors.loadings @ factors.loadings.T
        kept = np.sqrt(1 - shares)
        blend = common + (correlations.whole() - common) * kept * kept[:, None]
        blend += np.diag(shares * factors.noise)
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
        _bound_fills(standard, block)
        filled = np.where(np.isnan(block), self.mean + standard * self.deviation, block)
        sides = self.deviation[:, None] if extra.ndim == 2 else self.deviation
        return np.ascontiguousarray(filled), extra * self.deviation * sides

    def filled(self, block: Array) -> Array:
        """Return rows with each gap at its conditional mean."""
        return self.expect(block, np.zeros(len(block)))[0]

    def warily_filled(self, block: Array) -> Array:
        """Fill the gaps, but do not carry a relation far past where it was seen.

        A row that breaks a tight relation would otherwise get a huge value to mend it.
        """
        gaps = np.isnan(block)
        units = reciprocal(self.deviation)
        filled = self.filled(block)
        n_seen = block.shape[1] - gaps.sum(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            distances = self.law.squared_distances((filled - self.mean) * units)
        wild = gaps.any(axis=1) & ~(distances <= _IMPLAUSIBLE * (n_seen + n_seen**0.5))
        if wild.any():
            reach = _CLIP * self.deviation
            clipped = np.clip(block[wild], self.mean - reach, self.mean + reach)
            loose = replace(self, law=self.law.noisier(_ADDED_NOISE))
            filled[wild] = loose.filled(clipped)
        return np.where(gaps, filled, block)


@record
class Filler:
    """Moments that turn into a predictor when the first gap is met.

    ``known`` marks the columns that have had a value. A ``wary`` filler has learnt
    from trusted rows alone, and must serve the others too.
    """

    moments: Moments
    known: Array
    wary: bool = False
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
        predictor = self.predictor()
        return predictor.warily_filled(block) if self.wary else predictor.filled(block)

    def draw(self, block: Array, seed: int | None) -> Array:
        """Return rows with gaps drawn at random, so that they vary as complete ones.

        Without a seed, each row's draw follows from its own contents.
        """
        if not has_gaps(block):
            return block
        predictor = self.predictor()
        count = predictor.law.n_normals
        if seed is None:
            with np.errstate(over="ignore"):
                standard = (block - predictor.mean) * reciprocal(predictor.deviation)
                keys = np.round(standard * _KEY_STEPS) + 0.5
            normals = keyed_normals(np.where(np.isnan(block), 0.0, keys), count)
        else:
            normals = np.random.RandomState(seed).standard_normal((len(block), count))
        twins = predictor.law.rows_from(normals) * predictor.deviation
        return np.where(np.isnan(block), predictor.filled(block - twins) + twins, block)

    def in_units(self, scale: Array) -> Filler:
        """Return the filler of rows that have not yet been divided by ``scale``."""
        return replace(self, moments=self.moments.rescaled(1 / scale))

    def moved(self, change: UnitChange) -> Filler:
        """Return the filler of the same rows in other units."""
        return replace(self, moments=self.moments.moved(change))


def keyed_errors(
    law: FactorModel, keys: Array, lost: Array, covariances: Array
) -> Array:
    """Draw the errors of predicting ``lost`` cells, from twins that ``keys`` select.

    ``covariances`` are those of each row's factors, given its other cells.
    """
    twins = law.rows_from(keyed_normals(keys, law.n_normals))
    pulls = (twins * ~lost / law.noise) @ law.loadings
    return (
        twins - np.einsum("iab,ib->ia", unpacked(covariances), pulls) @ law.loadings.T
    )
