"""The fuzzy descent of RF-PCA2, for any weighted fit that can report its errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array


@dataclass(slots=True)
class Softness:
    """Turns errors into memberships: exp(-(error - offset) / scale), at most 1."""

    scale: float
    offset: float = 0.0

    def memberships(self, errors: Array) -> Array:
        """Return the membership that goes with each error."""
        with np.errstate(over="ignore"):
            return np.exp(-np.maximum(errors - self.offset, 0) / self.scale)


@dataclass(slots=True)
class Descent:
    """Where a descent ended, and the objective after each iteration."""

    model: Any
    memberships: Array
    softness: Softness
    objectives: Array
    converged: bool


@dataclass(slots=True)
class FuzzyRule:
    """The settings of a descent. An ``error_scale`` of None is found from the data."""

    error_scale: float | None
    fuzziness: float
    power: int
    tol: float
    max_iter: int

    def descend(
        self,
        fit: Callable[[Array], tuple[Any, Array]],
        weights: Array,
        automatic_scale: Callable[[Any, Array], float],
        report: Callable[[str], bool] | None = None,
        start: Array | None = None,
    ) -> Descent:
        """Alternate ``fit``, from memberships to a model and errors, with its inverse.

        ``weights`` are the fixed factors of the objective. ``automatic_scale`` sees the
        first model and its errors. ``report`` may ask to stop.
        """
        counted = weights > 0
        memberships = np.ones(len(weights)) if start is None else start
        objectives: list[float] = []
        for iteration in range(1, self.max_iter + 1):
            model, errors = fit(memberships)
            if iteration == 1:
                scale = self.fuzziness * (
                    self.error_scale or automatic_scale(model, errors)
                )
            # Scaling all memberships changes no fit. The paper's values are kept until
            # they vanish; under an automatic scale the best row always reads as a member.
            best = float(errors[counted].min())
            shift = best > scale * (30 if self.error_scale else 0.5)
            softness = Softness(scale, best if shift else 0.0)
            previous, memberships = memberships, softness.memberships(errors)
            level = scale * np.exp(-softness.offset / scale)
            objectives.append(-level * float(weights @ memberships))
            moved = float(np.abs(memberships - previous)[counted].max())
            if memberships[counted].max() < self.tol:
                moved /= memberships[counted].max()
            message = f"iteration {iteration}: objective {objectives[-1]:.6g}"
            done = (report is not None and report(message)) or moved < self.tol
            if done:
                break
        return Descent(model, memberships, softness, np.array(objectives), done)
