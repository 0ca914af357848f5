"""The fuzzy descent of RF-PCA2, and what it and a stream ask of a robust method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from .._gaps.moments import AnyMoments
from .._linear.moments import Moments
from .._linear.subspace import Projection, Subspace
from .._numerics.arrays import Array, ones
from .._numerics.records import record
from .._numerics.rows import Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Discounts, Weights

# Memberships are shifted once the best row's error passes this many scales: where they
# all but vanish under a given scale, and where it stops being a member under ours.
_VANISHING = 30
_NO_MEMBER = 0.5


@record
class MembershipFunction:
    """Turns errors into memberships: exp(-(error - offset) / scale), at most 1."""

    scale: float
    offset: float = 0.0

    def memberships(self, errors: Array) -> Array:
        """Return the membership that goes with each error."""
        # In place: there may be very many rows.
        exponents = self.offset - errors
        with np.errstate(over="ignore"):
            exponents /= self.scale
        return np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)


class FuzzyModel(Protocol):
    """A fitted model that gives any row a membership."""

    @property
    def subspace(self) -> Projection:
        """The components."""

    @property
    def membership_function(self) -> MembershipFunction:
        """What turns errors into memberships."""

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""

    def groups(self, block: Array) -> Array:
        """Return the number of the refused group that each row lies in, or -1."""


Fitted = TypeVar("Fitted")


@dataclass(slots=True)
class Descent(Generic[Fitted]):
    """Where a descent ended, and the objective after each iteration."""

    model: Fitted
    memberships: Array
    membership_function: MembershipFunction
    objectives: Array
    converged: bool


@record
class FuzzyRule:
    """The settings of a descent. An ``error_scale`` of None is found from the data."""

    error_scale: float | None
    fuzziness: float
    power: int
    tol: float
    max_iter: int

    def descend(
        self,
        fit: Callable[[Array], tuple[Fitted, Array]],
        weights: Array,
        automatic_scale: Callable[[Fitted, Array], float],
        report: Report | None = None,
        start: Array | None = None,
    ) -> Descent[Fitted]:
        """Alternate ``fit``, from memberships to a model and errors, with its inverse.

        ``weights`` are the fixed factors of the objective. ``automatic_scale`` sees the
        first model and its errors. ``report`` may ask to stop. The memberships begin at
        ``start``, or else at 1.
        """
        counted = weights > 0
        memberships = ones(len(weights)) if start is None else start
        objectives: list[float] = []
        for iteration in range(1, self.max_iter + 1):
            model, errors = fit(memberships)
            if iteration == 1:
                scale = self.fuzziness * (
                    self.error_scale or automatic_scale(model, errors)
                )
            # Scaling all memberships changes no fit. The paper's values are kept until
            # they vanish; under an automatic scale the best row stays a member.
            best = float(errors.min(where=counted, initial=np.inf))
            shift = best > scale * (_VANISHING if self.error_scale else _NO_MEMBER)
            membership_function = MembershipFunction(scale, best if shift else 0.0)
            previous = memberships
            memberships = membership_function.memberships(errors)
            del errors
            level = scale * np.exp(-membership_function.offset / scale)
            objectives.append(-level * float(weights @ memberships))
            previous = memberships - previous
            moved = np.abs(previous, out=previous).max(where=counted, initial=0)
            del previous
            largest = memberships.max(where=counted, initial=0)
            if largest < self.tol:
                moved /= largest
            message = f"iteration {iteration}: objective {objectives[-1]:.6g}"
            done = (report is not None and report(message)) or bool(moved < self.tol)
            if done:
                break
        return Descent(
            model, memberships, membership_function, np.array(objectives), done
        )


class LinearFuzzyModel(FuzzyModel, Protocol):
    """A robust model whose components are a ``Subspace``."""

    @property
    def subspace(self) -> Subspace:
        """The components."""

    def with_subspace(self: LinearModel, subspace: Subspace) -> LinearModel:
        """Return the same model around other components."""

    def moved(self: LinearModel, change: UnitChange) -> LinearModel:
        """Return the model that gives the same verdicts on rows in other units."""

    def verdicts(self, block: Array) -> Array:
        """Return the share of each row that counts, from 0 to 1."""


LinearModel = TypeVar("LinearModel", bound=LinearFuzzyModel)


@dataclass(slots=True)
class RobustFit(Generic[LinearModel]):
    """A model of a table."""

    model: LinearModel
    moments: AnyMoments
    memberships: Array
    objectives: Array
    converged: bool


class RobustMethod(Protocol[LinearModel]):
    """What a stream needs of a robust method."""

    def fit(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        report: Report | None = None,
    ) -> RobustFit[LinearModel]:
        """Fit a whole table."""

    def no_moments(self, n_features: int) -> Moments:
        """Return the moments of no rows, in the form that a stream pools."""

    def pooled(
        self,
        screening: LinearModel,
        moments: AnyMoments,
        block: Array,
        weights: Weights,
        discounts: Discounts,
    ) -> tuple[AnyMoments, Array]:
        """Add rows as far as ``screening`` trusts them; also return its verdicts."""

    def revised(
        self,
        screening: LinearModel,
        moments: AnyMoments,
        rows: Array,
        then: Array,
        now: Array,
    ) -> Moments | None:
        """Change the weight of some pooled rows, or return None if that is unsafe."""

    def growth_to_refuse(self, screening: LinearModel, refused: float) -> float:
        """Return by what factor a table must grow, to refuse a far group as well.

        That is infinite if no group was too large beside the ``refused`` share.
        """

    def model_from(
        self, screening: LinearModel | None, moments: AnyMoments
    ) -> LinearModel:
        """Return the ``screening`` model with the subspace of ``moments``."""
