"""RKF-PCA2 on a whole table: density prior, then the descent in feature space."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._numerics.arrays import TINY, Array, affordable_rows
from .._numerics.records import record
from .._numerics.rows import LocalRows, Rows
from .._numerics.weighted import representative_sample
from .._robust.descent import Descent, FuzzyRule, MembershipFunction
from .density import Density, constant_level
from .functions import Kernel
from .solvers import (
    ExactSolver,
    LandmarkSolver,
    choose_landmarks,
    iterates,
)
from .subspace import KernelSubspace

# The automatic error scale, in total variances of feature space.
_SCALE_IN_VARIANCES = 2
# The least and most rows in a sample; the cost of its kernel matrix sets the most.
_SAMPLE_ROWS = 256, 1024
# The share of the machine's memory that a kernel matrix may ask for.
_MEMORY_SHARE = 0.8


def sample_size(n_features: int, n_landmarks: int | None) -> int:
    """Return how many rows stand for a table or a stream."""
    return max(affordable_rows(n_features, *_SAMPLE_ROWS), 2 * (n_landmarks or 0))


def _refuse_if_too_large(n_rows: int, n_copies: int) -> None:
    # Windows has no sysconf, and there an allocation that is too large fails cleanly.
    if not hasattr(os, "sysconf"):
        return
    needed = 8 * n_copies * n_rows**2
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > _MEMORY_SHARE * installed:
        raise MemoryError(
            f"An exact fit of {n_rows} rows needs {needed / 1e9:.1f} GB for its kernel "
            f"matrix, and this machine has {installed / 1e9:.1f} GB. Set n_landmarks "
            "to 'auto' or a number."
        )


def _checked_gram(rows: Rows) -> Array:
    if rows.shape[0] != rows.n_columns:
        raise ValueError(f"A precomputed kernel must be square, not {rows.shape}.")
    gram, probe = rows.whole(), np.random.default_rng(0).random(rows.n_columns)
    forward, backward = gram @ probe, probe @ gram
    if np.abs(forward - backward).max() > 1e-5 * np.abs(forward).max():
        raise ValueError("A precomputed kernel must be symmetric.")
    return gram


@record("kernel_model")
@dataclass(slots=True)
class KernelModel:
    """A kernel subspace, with what it takes to give any row a membership."""

    subspace: KernelSubspace
    density: Density | None
    membership_function: MembershipFunction

    def memberships(self, block: Array) -> Array:
        """Return each row's prior times its membership."""
        soft = self.membership_function.memberships(self.subspace.errors(block))
        if self.density is None:
            return soft
        return soft * self.density.prior(self.subspace.kernel, block)


@record("kernel_recipe")
@dataclass(slots=True)
class KernelRecipe:
    """The settings of a robust kernel fit."""

    kernel: Kernel
    n_components: int | None
    rule: FuzzyRule
    screened: bool
    seed: int

    def _exact(
        self, rows: Rows, counted: Array
    ) -> tuple[ExactSolver, Density | None, Array]:
        n_rows = rows.shape[0]
        if self.kernel.function == "precomputed":
            basis, gram = np.empty((n_rows, 0)), _checked_gram(rows)
            kernel = replace(self.kernel, level=constant_level(gram.diagonal()))
        else:
            # A dense decomposition needs working copies.
            _refuse_if_too_large(
                n_rows, 1 if iterates(n_rows, self.n_components) else 5
            )
            basis, present = rows.whole().copy(), counted > 0
            kernel = self.kernel.tuned(basis[present], counted[present])
            gram = rows.collect(partial(kernel.matrix, basis), width=n_rows)
        density, prior = None, np.ones(n_rows)
        if self.screened:
            density, prior = Density.of(basis, counted, gram, gram.diagonal().copy())
        solver = ExactSolver(kernel, basis, gram, self.n_components, self.seed)
        return solver, density, prior

    def _on_landmarks(
        self, rows: Rows, counted: Array, n_landmarks: int
    ) -> tuple[LandmarkSolver, Density | None, Array]:
        size = sample_size(rows.n_columns, n_landmarks)
        sample, trust = representative_sample(rows, counted, size)
        kernel = self.kernel.tuned(sample, trust)
        gram = LocalRows(sample).collect(partial(kernel.matrix, sample))
        density, prior = None, np.ones(rows.shape[0])
        if self.screened:
            density, own = Density.of(sample, trust, gram, gram.diagonal().copy())
            prior = rows.collect(partial(density.prior, kernel), width=len(sample))
            trust = trust * own
        chosen, whitening = choose_landmarks(gram, trust, n_landmarks, self.seed)
        solver = LandmarkSolver(
            kernel, sample[chosen], whitening, rows, self.n_components
        )
        return solver, density, prior

    def fit(
        self,
        rows: Rows,
        weights: Array,
        discounts: Array,
        n_landmarks: int | None,
        report: Callable[[str], bool] | None = None,
    ) -> tuple[KernelModel, Array, Descent]:
        """Return the model, each row's prior, and the descent."""
        counted = weights * discounts
        solver, density, prior = (
            self._exact(rows, counted)
            if n_landmarks is None
            else self._on_landmarks(rows, counted, n_landmarks)
        )

        def fit(memberships: Array) -> tuple[KernelSubspace, Array]:
            trust = centring = discounts * prior * memberships
            if self.rule.power != 1:
                trust = centring * memberships ** (self.rule.power - 1)
            model, errors = solver.fit(weights, centring, trust)
            return replace(model, residual=float(weights * trust @ errors)), errors

        def automatic_scale(model: KernelSubspace, errors: Array) -> float:
            variance = (model.values.sum() + model.residual) / (counted @ prior)
            rounding = 1e-9 * abs(float(model.projections[-1]))
            return max(_SCALE_IN_VARIANCES * float(variance), rounding, TINY)

        descent = self.rule.descend(fit, counted * prior, automatic_scale, report)
        return (
            KernelModel(descent.model, density, descent.membership_function),
            prior,
            descent,
        )
