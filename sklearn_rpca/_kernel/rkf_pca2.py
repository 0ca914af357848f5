"""RKF-PCA2 on a whole table: the screen, then the descent in feature space."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._numerics.arrays import TINY, Array, affordable_rows, check_memory
from .._numerics.records import record
from .._numerics.rows import LocalRows, Report, Rows
from .._numerics.weights import Discounts, Weights, effective_count
from .._robust.descent import Descent, FuzzyRule
from .._statistics.sampling import representative_sample
from .distances import Distances
from .functions import Kernel
from .model import KernelModel
from .neighbours import Neighbours, constant_level
from .pilot import SPARE_AXES, pilot_descent
from .solvers import (
    ExactSolver,
    LandmarkSolver,
    choose_landmarks,
    draw_landmarks,
    iterates,
)
from .span import InnerFit, Span, sharpened, span_size
from .subspace import KernelSubspace

# The automatic error scale, in total variances of feature space.
# Behind the screen it is wider, or the descent would discount every loose cluster.
_SCALE_IN_VARIANCES = 2
_SCREENED_SCALE = 16
# From this fuzziness on, memberships behind the screen stay near 1; past the second
# they are 1, and the fit is plain kernel PCA, to all its digits.
_GENTLE = 0.5, 100
# Fewer scores than this are quickly found to all their digits.
_LEAST_SCORES = 1500
# Only the scores of these kernels are sure to have lengths.
_DEFINITE = "rbf", "laplacian", "linear", "poly", "cosine"
# A stricter tol asks for more than one span can give.
_LEAST_TOL = 1e-4
# The least and most rows in a sample; the cost of its kernel matrix sets the most.
_SAMPLE_ROWS = 256, 1024
# A pilot fit takes this many samples' rows, from a table at least this much longer.
_PILOT = 4
_LONG = 3


def sample_size(n_features: int, n_landmarks: int | None) -> int:
    """Return how many rows stand for a table or a stream."""
    return max(affordable_rows(n_features, *_SAMPLE_ROWS), 2 * (n_landmarks or 0))


def _checked_gram(rows: Rows) -> Array:
    if rows.shape[0] != rows.n_columns:
        raise ValueError(f"A precomputed kernel must be square, not {rows.shape}.")
    gram = rows.whole()
    probe = np.random.default_rng(0).random(rows.n_columns)
    forward = gram @ probe
    backward = probe @ gram
    if np.abs(forward - backward).max() > 1e-5 * np.abs(forward).max():
        raise ValueError("A precomputed kernel must be symmetric.")
    return gram


@dataclass(slots=True)
class KernelFit:
    """A model, each row's prior times its membership, and how the descent ended.

    The rows' ``scores`` are there if they came at no cost.
    """

    model: KernelModel
    memberships: Array
    objectives: Array
    converged: bool
    scores: Array | None = None


@record
class KernelMethod:
    """The settings of a robust kernel fit."""

    kernel: Kernel
    n_components: int | None
    rule: FuzzyRule
    screened: bool
    seed: int

    def scale_for(self, mean_square: float, variance: float) -> float:
        """Return the automatic error scale, given the squared mean and the variance."""
        factor = _SCREENED_SCALE if self.screened else _SCALE_IN_VARIANCES
        return float(max(factor * variance, 1e-9 * abs(mean_square), TINY))

    @property
    def _is_gentle(self) -> bool:
        """Whether the descent changes the weights so little that one span serves."""
        rule = self.rule
        kernel = self.kernel
        is_definite = kernel.function in _DEFINITE and not kernel.is_indefinite
        is_automatic = is_definite and self.screened and rule.error_scale is None
        return (
            is_automatic
            and _GENTLE[0] <= rule.fuzziness <= _GENTLE[1]
            and rule.tol >= _LEAST_TOL
        )

    def _shares(
        self, discounts: Discounts, memberships: Array
    ) -> tuple[Discounts, Discounts]:
        """Return the discounts of the rows in the mean, and in the scatter."""
        centring = discounts * memberships
        power = self.rule.power
        return centring, centring if power == 1 else centring * memberships ** (
            power - 1
        )

    def _screen(
        self, kernel: Kernel, rows: Array, counted: Array
    ) -> tuple[Kernel, Neighbours | None, Array, Distances | None]:
        """Return the tuned kernel, the screen, the priors and any distances."""
        prior = np.ones(len(rows), dtype=bool)
        if kernel.function != "rbf" or not self.screened:
            return kernel.tuned(rows, counted), None, prior, None
        distances = Distances.of(kernel.scaled(rows))
        screen, prior = Neighbours.of(kernel, rows, counted, distances)
        return kernel.tuned(rows, counted * prior), screen, prior, distances

    def _descend(
        self,
        solver: ExactSolver | LandmarkSolver,
        weights: Weights,
        discounts: Discounts,
        n_axes: int | None,
        report: Report | None,
        start: Array | None = None,
    ) -> Descent[KernelSubspace]:
        """Alternate a weighted kernel PCA with the memberships exp(-error / scale)."""
        counted = weights * discounts

        def fit(memberships: Array) -> tuple[KernelSubspace, Array]:
            centring, trust = self._shares(discounts, memberships)
            model, errors = solver.fit(weights, centring, trust)
            return replace(model, residual=float(weights * trust @ errors)), errors

        def automatic_scale(model: KernelSubspace, errors: Array) -> float:
            variance = (model.values.sum() + model.residual) / counted.sum()
            return self.scale_for(model.projections[-1], variance)

        descent = self.rule.descend(fit, counted, automatic_scale, report, start)
        if n_axes != self.n_components:
            solver = replace(solver, count=n_axes)
            descent.model, _ = fit(descent.memberships)
        return descent

    def _descend_in_span(
        self, span: Span, weights: Weights, discounts: Discounts, report: Report | None
    ) -> Descent[InnerFit]:
        """Do the same within one span."""
        counted = weights * discounts

        def automatic_scale(inner: InnerFit, errors: Array) -> float:
            total = inner.values[: span.count].sum() + inner.residual
            return self.scale_for(0.0, total / counted.sum())

        def fit(memberships: Array) -> tuple[InnerFit, Array]:
            return span.fit(weights, *self._shares(discounts, memberships))

        return self.rule.descend(fit, counted, automatic_scale, report)

    def _exact(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        n_axes: int | None,
        report: Report | None,
    ) -> KernelFit:
        """Run RKF-PCA2 (Heo, Seo and Lee 2011) on the rows that the screen admits."""
        n_rows = rows.shape[0]
        count = self.n_components
        counted = weights * discounts
        is_small = n_rows * (count or 0) < _LEAST_SCORES
        spans = self._is_gentle and iterates(n_rows, count) and not is_small
        span = screen = gram = None
        rounding = 0.0

        # The screen gives the priors, and the trusted rows give gamma.
        if self.kernel.function == "precomputed":
            if rows.dtype.kind == "f":
                rounding = float(np.finfo(rows.dtype).eps)
            basis = np.empty((n_rows, 0))
            gram = _checked_gram(rows)
            kernel = replace(self.kernel, level=constant_level(gram.diagonal()))
            prior = np.ones(n_rows, dtype=bool)
        else:
            # A dense decomposition needs working copies.
            check_memory(
                n_rows**2 * (1 if iterates(n_rows, count) else 5),
                f"An exact fit of {n_rows} rows, with its kernel matrix,",
                "Set n_landmarks to 'auto' or a number.",
            )
            basis = rows.whole().copy()
            kernel = self.kernel.centred(basis[counted > 0], counted[counted > 0])
            kernel, screen, prior, distances = self._screen(kernel, basis, counted)
            if spans and distances and count and kernel.gamma:
                # Single precision finds the span in under half the time.
                span = Span.of(
                    distances.into_kernel(kernel.gamma),
                    counted * prior,
                    count,
                    self.seed,
                )
            del distances
        if span is None:
            if gram is None:
                gram = rows.collect(kernel.against(basis), width=n_rows)
            if self.screened and screen is None:
                screen, prior = Neighbours.of(kernel, basis, counted, gram)
            if spans and count:
                span = Span.of(gram, counted * prior, count, self.seed)
        discounts = discounts * prior

        # The descent gives the memberships and the components.
        if span is None:
            assert gram is not None
            solver = ExactSolver(kernel, basis, gram, count, self.seed, rounding)
            descent = self._descend(solver, weights, discounts, n_axes, report)
            model = KernelModel(descent.model, screen, descent.membership_function)
            return KernelFit(
                model,
                prior * descent.memberships,
                descent.objectives,
                descent.converged,
            )
        inner = self._descend_in_span(span, weights, discounts, report)
        centring, trust = self._shares(discounts, inner.memberships)
        subspace, products = sharpened(
            inner.model.scores[:, :n_axes],
            kernel,
            basis,
            gram,
            weights,
            centring,
            trust,
        )
        diagonal = kernel.diagonal(basis) if gram is None else gram.diagonal()
        scores, errors = subspace.split(products, diagonal)
        subspace.residual = float(weights * trust @ errors)
        model = KernelModel(subspace, screen, inner.membership_function)
        memberships = prior * inner.membership_function.memberships(errors)
        return KernelFit(model, memberships, inner.objectives, inner.converged, scores)

    def _on_landmarks(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        n_landmarks: int,
        n_axes: int | None,
        report: Report | None,
    ) -> KernelFit:
        size = sample_size(rows.n_columns, n_landmarks)
        counted = weights * discounts
        check_memory(
            2 * min(size, rows.shape[0]) ** 2,
            f"A fit on {n_landmarks} landmarks",
            "Lower n_landmarks.",
        )
        sample, trust = representative_sample(rows, counted, size)
        kernel, screen, own, _ = self._screen(
            self.kernel.centred(sample, trust), sample, trust
        )
        gram = LocalRows(sample).collect(kernel.against(sample))
        if self.screened and screen is None:
            screen, own = Neighbours.of(kernel, sample, trust, gram)
        prior = np.ones(rows.shape[0], dtype=bool)
        if screen is not None:
            prior = rows.collect(partial(screen.prior, kernel), width=len(sample))
        choose = draw_landmarks if kernel.is_indefinite else choose_landmarks
        chosen, whitening = choose(gram, trust * own, n_landmarks, self.seed)
        solver = LandmarkSolver(
            kernel, sample[chosen], whitening, rows, self.n_components
        )
        discounts = discounts * prior
        method = self
        start = None
        reducible = len(chosen) > (self.n_components or np.inf) + 2 * SPARE_AXES
        if (
            self.screened
            and reducible
            and effective_count(counted) > _LONG * _PILOT * size
        ):
            pilot = pilot_descent(
                self.rule, solver, counted * prior, _PILOT * size, self.scale_for
            )
            function = pilot.membership_function
            if self._is_gentle and self.rule.power == 1 and n_axes == self.n_components:
                subspace, errors = solver.sharpened(
                    pilot.model, function, weights, discounts
                )
                model = KernelModel(subspace, screen, function, chosen)
                memberships = prior * function.memberships(errors)
                if report is not None:
                    report(f"objective {pilot.objectives[-1]:.6g}")
                return KernelFit(model, memberships, pilot.objectives, pilot.converged)
            start = function.memberships(
                rows.collect(pilot.model.errors, width=len(chosen))
            )
            scale = function.scale / self.rule.fuzziness
            method = replace(self, rule=replace(self.rule, error_scale=scale))
        descent = method._descend(solver, weights, discounts, n_axes, report, start)
        model = KernelModel(descent.model, screen, descent.membership_function, chosen)
        return KernelFit(
            model, prior * descent.memberships, descent.objectives, descent.converged
        )

    def fit(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        n_landmarks: int | None,
        report: Report | None = None,
        is_wide: bool = False,
    ) -> KernelFit:
        """Fit a table. A model that ``is_wide`` has spare axes for a stream."""
        n_axes = self.n_components
        if is_wide and n_axes:
            n_axes = span_size(n_axes)
        if n_landmarks is None:
            return self._exact(rows, weights, discounts, n_axes, report)
        return self._on_landmarks(rows, weights, discounts, n_landmarks, n_axes, report)
