"""What a robust stream asks of a method and of its models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from .._gaps.moments import AnyMoments
from .._linear.moments import Moments
from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.rows import Report, Rows
from .._numerics.weights import Discounts, Weights
from .descent import Judge


class LinearJudge(Judge, Protocol):
    """A robust model whose components are a ``Subspace``."""

    @property
    def subspace(self) -> Subspace:
        """The components."""

    def with_subspace(self: LinearModel, subspace: Subspace) -> LinearModel:
        """Return the same model around other components."""

    def verdicts(self, block: Array) -> Array:
        """Return the share of each row that counts, from 0 to 1."""


LinearModel = TypeVar("LinearModel", bound=LinearJudge)


@dataclass(slots=True)
class RobustFit(Generic[LinearModel]):
    """A model of a table."""

    model: LinearModel
    moments: AnyMoments
    memberships: Array
    objectives: Array
    converged: bool


class Recipe(Protocol[LinearModel]):
    """What a stream needs of a robust method."""

    @property
    def support(self) -> float:
        """The share of rows assumed clean."""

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
        judge: LinearModel,
        moments: AnyMoments,
        block: Array,
        weights: Weights,
        discounts: Discounts,
    ) -> tuple[AnyMoments, Array]:
        """Add rows as far as ``judge`` trusts them; also return its verdicts."""

    def revised(
        self,
        judge: LinearModel,
        moments: AnyMoments,
        rows: Array,
        then: Array,
        now: Array,
    ) -> Moments | None:
        """Change the weight of some pooled rows, or return None if that is unsafe."""

    def model_from(self, judge: LinearModel | None, moments: AnyMoments) -> LinearModel:
        """Return a model that judges as ``judge``, with the subspace of ``moments``."""
