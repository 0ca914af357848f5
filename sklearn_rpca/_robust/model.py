"""A fitted RF-PCA2 model, and the region in which its screen admits rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._linear.subspace import Subspace
from .._numerics.arrays import Array, squared_norms
from .._numerics.records import record
from .._numerics.units import UnitChange
from .._statistics.evidence import Evidence
from .._statistics.quantiles import column_quantiles, quantile
from .descent import MembershipFunction

# A group reaches this many times the distance that holds three quarters of it.
_REACH = 3


@record
class InlierRegion:
    """Admits rows near a subspace, not too far along it, and short of every hyperplane.

    A hyperplane is a row (normal, offset), which refuses ``x @ normal > offset``. Its
    row of ``balls`` is the centre and squared radius of the group behind it, in the
    subspace's units. ``left_in`` is the share of a far group that was too large to be
    refused.
    """

    subspace: Subspace
    typical_error: float
    error_limit: float
    distance_limit: float
    hyperplanes: Array
    balls: Array | None = None
    left_in: float = 0.0

    def is_near(self, block: Array, slack: float = 1.0) -> Array:
        """Mark the rows that are within ``slack`` times both limits."""
        distances, errors = self.subspace.distances(block).T
        return (errors <= slack * self.error_limit) & (
            distances <= slack * self.distance_limit
        )

    def groups(self, block: Array) -> Array:
        """Return the number of each row's group, or -1. A stray row is in none."""
        block = self.subspace.imputed(block)
        inside = beyond_hyperplanes(self.hyperplanes, block)
        if self.balls is not None:
            block = block / self.subspace.units
            for number, ball in enumerate(self.balls):
                inside[:, number] &= squared_norms(block - ball[:-1]) <= ball[-1]
        return np.argmax(np.column_stack([~inside.any(axis=1), inside]), axis=1) - 1

    def in_units(self, scale: Array) -> InlierRegion:
        """Return the region for rows that have not yet been divided by ``scale``."""
        hyperplanes = self.hyperplanes / np.append(scale, 1)
        return replace(
            self, subspace=self.subspace.in_units(scale), hyperplanes=hyperplanes
        )

    def moved(self, change: UnitChange) -> InlierRegion:
        """Return the region of the same rows in other units."""
        subspace = self.subspace.moved(change)
        normals = self.hyperplanes[:, :-1] / change.gain
        offsets = self.hyperplanes[:, -1] + normals @ change.shift
        balls = self.balls
        if balls is not None:
            balls = balls + np.append(change.shift / subspace.units, 0)
        hyperplanes = np.column_stack([normals, offsets])
        return replace(self, subspace=subspace, hyperplanes=hyperplanes, balls=balls)

    def admits(self, block: Array) -> Array:
        """Mark the rows that pass."""
        block = self.subspace.imputed(block)
        return self.is_near(block) & ~beyond_hyperplanes(self.hyperplanes, block).any(
            axis=1
        )


def beyond_hyperplanes(hyperplanes: Array, block: Array) -> Array:
    """Mark, in a column for each hyperplane, the rows that lie beyond it."""
    return block @ hyperplanes[:, :-1].T > hyperplanes[:, -1]


def balls_around(hyperplanes: Array, sample: Array, weights: Array) -> Array:
    """Return the centre and squared radius of the rows behind each hyperplane."""
    balls = []
    left = np.ones(len(sample), dtype=bool)
    for beyond in beyond_hyperplanes(hyperplanes, sample).T:
        own = beyond & left if (beyond & left).any() else left
        centre = column_quantiles(sample[own], weights[own])
        squares = squared_norms(sample[own] - centre)
        balls.append([*centre, _REACH**2 * quantile(squares, weights[own], 0.75)])
        left &= ~beyond
    return np.reshape(balls, (-1, sample.shape[1] + 1))


@record
class RobustModel:
    """A subspace, with what it takes to give any row a membership.

    If the screen does not read the columns as they are, ``evidence`` says what it sees.
    The region lies in that space, as does the ``descent``'s own subspace.
    """

    subspace: Subspace
    region: InlierRegion | None
    membership_function: MembershipFunction
    evidence: Evidence | None = None
    descent: Subspace | None = None

    def screened_columns(self, block: Array) -> Array:
        """Return rows as the screen and the descent see them."""
        return block if self.evidence is None else self.evidence.columns(block)

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        seen = self.screened_columns(block)
        errors = (self.descent or self.subspace).squared_residuals(seen)
        memberships = self.membership_function.memberships(errors)
        if self.region is not None:
            memberships *= self.region.admits(seen)
        if self.evidence is not None:
            memberships *= self.evidence.admits(block)
        return memberships

    def groups(self, block: Array) -> Array:
        """Return the number of the refused group that each row lies in, or -1."""
        if self.region is None:
            return np.full(len(block), -1)
        return self.region.groups(self.screened_columns(block))

    # The share of a row that counts is its membership.
    verdicts = memberships

    def in_units(self, scale: Array) -> RobustModel:
        """Return the model of rows that have not yet been divided by ``scale``."""
        region = self.region and self.region.in_units(scale)
        return replace(self, subspace=self.subspace.in_units(scale), region=region)

    def moved(self, change: UnitChange) -> RobustModel:
        """Return the model that gives the same verdicts on rows in other units."""
        evidence = self.evidence
        seen = change if evidence is None else evidence.change_of_columns(change)
        return RobustModel(
            self.subspace.moved(change),
            self.region and self.region.moved(seen),
            self.membership_function,
            evidence and evidence.moved(change),
            (self.descent or self.subspace).moved(seen),
        )

    def with_subspace(self, subspace: Subspace) -> RobustModel:
        """Return the same model around other components."""
        return replace(self, subspace=subspace)
