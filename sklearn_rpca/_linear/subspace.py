"""A fitted linear model: projection and errors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from .._numerics.arrays import EPSILON, Array, reciprocal, squared_norms
from .._numerics.eigen import Eigenpairs, extended_basis, orientation
from .._numerics.records import record
from .._numerics.rows import Rows
from .._numerics.shortcuts import projected
from .._numerics.units import UnitChange
from .dimension import Count, component_count
from .moments import Moments

# From this width on, a residual with this share of its row is found by subtraction.
_MANY_FEATURES = 500
_LEAST_SHARE = 1e-3


class Projection(Protocol):
    """A fitted subspace, linear or in a kernel's feature space."""

    values: Array

    @property
    def variances(self) -> Array:
        """The variance along each axis."""

    @property
    def shares(self) -> Array:
        """The share of the total variance along each axis."""

    def scores(self, block: Array) -> Array:
        """Project rows."""

    def errors(self, block: Array) -> Array:
        """Return squared distances from the subspace."""

    def distances(self, block: Array) -> Array:
        """Return two columns: Hotelling's T² and the squared residual Q."""


class Imputer(Protocol):
    """Turns rows as they come into rows that can be projected."""

    @property
    def known(self) -> Array:
        """The columns that have had a value."""

    def fill(self, block: Array) -> Array:
        """Return rows with each gap, and any cell judged bad, at its prediction."""

    def draw(self, block: Array, seed: int | None) -> Array:
        """Return rows with such cells drawn at random, so that they vary as usual."""

    def moved(self, change: UnitChange) -> Imputer:
        """Return the same imputer for rows in other units."""


class Spectrum:
    """Sums of squares: ``values`` along some axes, and ``residual`` off them."""

    __slots__ = ()
    values: Array
    residual: float
    divisor: float

    @property
    def variances(self) -> Array:
        """The variance along each axis."""
        return self.values / self.divisor

    @property
    def shares(self) -> Array:
        """The share of the total variance along each axis."""
        return self.values / (self.values.sum() + self.residual or 1.0)


@record
class Subspace(Spectrum):
    """Principal axes through a mean, in units of ``scale`` if there is one.

    With an ``imputer`` rows may have gaps. Their scores are those of the filled rows,
    and their errors count the observed cells. ``diagonal`` holds each column's sum of
    squares, where that is known.
    """

    mean: Array
    axes: Array
    values: Array
    residual: float
    divisor: float
    n_effective: float
    scale: Array | None = None
    imputer: Imputer | None = None
    diagonal: Array | None = None

    @classmethod
    def of(
        cls,
        moments: Moments,
        n_components: Count,
        reference: Array | None = None,
        spectrum: Eigenpairs | None = None,
    ) -> Subspace:
        """Decompose moments, or use their ``spectrum``; sign like ``reference``."""
        wanted = n_components if isinstance(n_components, int) else None
        values, axes = spectrum or moments.scatter.spectrum(wanted)
        n_features = axes.shape[1]
        total = float(moments.scatter.diagonal.sum())
        rank = int(np.count_nonzero(values))
        unlisted = total - float(values.sum())
        if len(values) == n_features or unlisted <= 4 * n_features * EPSILON * total:
            unlisted = 0.0
        listed = values if len(values) == n_features else values[: max(rank, 1)]
        count = component_count(n_components, listed, total, moments.n_complete)
        axes = extended_basis(axes[:rank], count)
        return cls(
            moments.mean,
            axes * orientation(axes, reference)[:, None],
            np.concatenate([values[:count], np.zeros(max(count - len(values), 0))]),
            float(values[count:].sum()) + unlisted,
            moments.divisor,
            moments.n_effective,
            diagonal=moments.scatter.diagonal.copy(),
        )

    def in_units(self, scale: Array) -> Subspace:
        """Return the model of rows that have not yet been divided by ``scale``."""
        # Only a filler is fitted to scaled rows; a model of cells has its own scales.
        filler: Any = self.imputer
        imputer = filler and filler.in_units(scale)
        return replace(self, mean=self.mean * scale, scale=scale, imputer=imputer)

    def moved(self, change: UnitChange) -> Subspace:
        """Return the model that gives the same scores to rows in other units."""
        return replace(
            self,
            mean=change(self.mean),
            scale=self.units * change.gain,
            imputer=self.imputer and self.imputer.moved(change),
        )

    def probes(self) -> tuple[Array, Array]:
        """Return a few weighted rows that have this mean, and these components."""
        steps = (
            np.sqrt(self.variances * len(self.axes))[:, None] * self.axes * self.units
        )
        return self.mean + np.vstack([steps, -steps]), np.ones(2 * len(steps))

    def trimmed(self) -> Subspace:
        """Drop the axes that have no variance."""
        rank = np.count_nonzero(self.values)
        return replace(self, axes=self.axes[:rank], values=self.values[:rank])

    def signed_like(self, earlier: Subspace) -> Subspace:
        """Flip the axes that point away from those of an earlier subspace."""
        return replace(
            self, axes=self.axes * orientation(self.axes, earlier.axes)[:, None]
        )

    @property
    def units(self) -> Array:
        """What each column is divided by: all ones without a ``scale``."""
        return np.ones(len(self.mean)) if self.scale is None else self.scale

    @property
    def noise_variance(self) -> float:
        """The mean of the eigenvalues left out, counted as ``PCA`` counts them."""
        return self.noise_beyond(len(self.axes))

    def noise_beyond(self, count: int) -> float:
        """Return the mean variance of the directions after the first ``count``."""
        left_out = min(self.n_effective, len(self.mean)) - count
        rest = self.residual + float(self.values[count:].sum())
        return rest / self.divisor / max(left_out, 1)

    def imputed(self, block: Array) -> Array:
        """Return rows that can be projected."""
        return block if self.imputer is None else self.imputer.fill(block)

    def filled(self, block: Array) -> Array:
        """Return rows with their gaps filled, and every other cell as it is."""
        gaps = np.isnan(block)
        return np.where(gaps, self.imputed(block), block) if gaps.any() else block

    def deviations(self, block: Array) -> Array:
        """Centre and scale rows."""
        centred = block - self.mean
        return centred if self.scale is None else centred / self.scale

    def scores(self, block: Array, whiten: bool = False) -> Array:
        """Project rows. Whitened, an axis without variance scores zero."""
        scores = self.deviations(self.imputed(block)) @ self.axes.T
        return scores * np.sqrt(reciprocal(self.variances)) if whiten else scores

    def stored_scores(self, rows: Rows, whiten: bool) -> Array | None:
        """Project a sparse or float32 table as it is stored, where that is safe."""
        axes = self.axes / self.units
        spreads = np.sqrt(self.variances)
        if whiten:
            axes = axes * reciprocal(spreads)[:, None]
            spreads = np.sign(spreads)
        return projected(rows, self.mean, axes, float(np.linalg.norm(spreads)))

    def restore(self, scores: Array, whiten: bool = False) -> Array:
        """Map scores back to rows."""
        scores = scores * np.sqrt(self.variances) if whiten else scores
        return scores @ (self.axes * self.units) + self.mean

    def split(self, block: Array) -> tuple[Array, Array]:
        """Return the scores, and the part of each row that lies off the axes."""
        imputed = self.imputed(block)
        residuals = self.deviations(imputed)
        scores = residuals @ self.axes.T
        if len(self.axes) == len(self.mean):
            residuals[:] = 0
        else:
            residuals -= scores @ self.axes
        if imputed is not block:
            residuals += (block - imputed) / self.units
            residuals[np.isnan(block)] = 0
        return scores, residuals

    def _scores_and_squares(self, block: Array) -> tuple[Array, Array]:
        """Return the scores, and the squared length of what is left of each row."""
        if self.imputer is None and block.shape[1] >= _MANY_FEATURES:
            # Pythagoras spares a product, but only a long residual keeps its digits.
            deviations = self.deviations(block)
            scores = deviations @ self.axes.T
            radii = squared_norms(deviations)
            squares = radii - squared_norms(scores)
            if (squares > _LEAST_SHARE * radii).all():
                return scores, squares
        scores, residuals = self.split(block)
        return scores, squared_norms(residuals)

    def errors(self, block: Array) -> Array:
        """Return squared distances from the subspace, in the units of the rows."""
        if self.scale is None:
            return self.squared_residuals(block)
        return squared_norms(self.split(block)[1] * self.scale)

    def squared_residuals(self, block: Array) -> Array:
        """Return squared distances from the subspace, in its own units."""
        return self._scores_and_squares(block)[1]

    def distances(self, block: Array) -> Array:
        """Return two columns: Hotelling's T² and the squared residual Q."""
        scores, squares = self._scores_and_squares(block)
        with np.errstate(over="ignore"):
            inside = scores**2 @ reciprocal(self.variances)
        return np.column_stack([inside, squares])

    def contributions(self, block: Array) -> Array:
        """Return each variable's part of T² and Q, in shape (rows, 2, features).

        T² is the sum of each deviation times its pull on the scores. The variables
        whose terms are positive share it, and a missing cell has no part.
        """
        scores, residuals = self.split(block)
        pulls = scores * reciprocal(self.variances) @ self.axes
        terms = self.deviations(self.imputed(block)) * pulls
        parts = np.maximum(terms, 0) * ~np.isnan(block)
        parts *= (terms.sum(axis=1) * reciprocal(parts.sum(axis=1)))[:, None]
        return np.stack([parts, residuals**2], axis=1)
