"""RKF-PCA2 on a whole table: the screen, then the descent in feature space."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._linear.subspace import Subspace
from .._linear.weighted_pca import weighted_pca
from .._numerics.arrays import TINY, Array, affordable_rows, check_memory, ones
from .._numerics.records import record
from .._numerics.rows import LocalRows, Report, Rows
from .._numerics.weights import Discounts, Weights, effective_count
from .._robust.descent import Descent, FuzzyRule
from .._statistics.sampling import representative_sample
from .functions import Kernel
from .model import KernelModel
from .neighbours import Neighbours, constant_level
from .solvers import ExactSolver, LandmarkSolver, choose_landmarks, iterates
from .subspace import KernelSubspace

# The automatic error scale, in total variances of feature space.
# Behind the screen it is wider, or the descent would discount every loose cluster.
_SCALE_IN_VARIANCES = 2
_SCREENED_SCALE = 16
# The least and most rows in a sample; the cost of its kernel matrix sets the most.
_SAMPLE_ROWS = 256, 1024
# A pilot fit takes this many samples' rows, from a table at least this much longer.
_PILOT = 4
_LONG = 3
# The final axes lie almost wholly within the pilot's and this many more.
_SPARE_AXES = 60
# The pilot descent holds at most this many numbers, in single precision: 32 MB.
_PILOT_ENTRIES = 2**23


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


KernelFit = tuple[KernelModel, Array, Descent[KernelSubspace]]


def _descend(
    method: "KernelMethod",
    solver: ExactSolver | LandmarkSolver,
    weights: Weights,
    discounts: Discounts,
    report: Report | None,
    start: Array | None = None,
) -> Descent[KernelSubspace]:
    rule = method.rule
    counted = weights * discounts

    def fit(memberships: Array) -> tuple[KernelSubspace, Array]:
        trust = centring = discounts * memberships
        if rule.power != 1:
            trust = centring * memberships ** (rule.power - 1)
        model, errors = solver.fit(weights, centring, trust)
        return replace(model, residual=float(weights * trust @ errors)), errors

    def automatic_scale(model: KernelSubspace, errors: Array) -> float:
        return method.scale_for(
            model, (model.values.sum() + model.residual) / counted.sum()
        )

    return rule.descend(fit, counted, automatic_scale, report, start)


@record
class KernelMethod:
    """The settings of a robust kernel fit."""

    kernel: Kernel
    n_components: int | None
    rule: FuzzyRule
    screened: bool
    seed: int

    def scale_for(self, model: KernelSubspace, variance: float) -> float:
        """Return the automatic error scale, given the total variance."""
        factor = _SCREENED_SCALE if self.screened else _SCALE_IN_VARIANCES
        rounding = 1e-9 * abs(model.projections[-1])
        return float(max(factor * variance, rounding, TINY))

    def _exact(
        self, rows: Rows, weights: Weights, discounts: Discounts, report: Report | None
    ) -> KernelFit:
        """Run RKF-PCA2 (Heo, Seo and Lee 2011) on the rows that the screen admits.

        The descent alternates a weighted kernel PCA with the memberships
        exp(-error / scale), where an error is a squared distance in feature space.
        """
        n_rows = rows.shape[0]
        counted = weights * discounts
        rounding = 0.0
        if self.kernel.function == "precomputed":
            if rows.dtype.kind == "f":
                rounding = float(np.finfo(rows.dtype).eps)
            basis = np.empty((n_rows, 0))
            gram = _checked_gram(rows)
            kernel = replace(self.kernel, level=constant_level(gram.diagonal()))
        else:
            # A dense decomposition needs working copies.
            check_memory(
                n_rows**2 * (1 if iterates(n_rows, self.n_components) else 5),
                f"An exact fit of {n_rows} rows, with its kernel matrix,",
                "Set n_landmarks to 'auto' or a number.",
            )
            basis = rows.whole().copy()
            present = counted > 0
            kernel = self.kernel.tuned(basis[present], counted[present])
            gram = rows.collect(partial(kernel.matrix, basis), width=n_rows)
        screen = None
        prior = np.ones(n_rows)
        if self.screened:
            screen, prior = Neighbours.of(kernel, basis, counted, gram)
        solver = ExactSolver(
            kernel, basis, gram, self.n_components, self.seed, rounding
        )
        descent = _descend(self, solver, weights, discounts * prior, report)
        model = KernelModel(descent.model, screen, descent.membership_function)
        return model, prior, descent

    def _on_landmarks(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        n_landmarks: int,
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
        kernel = self.kernel.tuned(sample, trust)
        gram = LocalRows(sample).collect(partial(kernel.matrix, sample))
        screen = None
        prior = np.ones(rows.shape[0])
        if self.screened:
            screen, own = Neighbours.of(kernel, sample, trust, gram)
            prior = rows.collect(partial(screen.prior, kernel), width=len(sample))
            trust = trust * own
        chosen, whitening = choose_landmarks(gram, trust, n_landmarks, self.seed)
        solver = LandmarkSolver(
            kernel, sample[chosen], whitening, rows, self.n_components
        )
        rule = self.rule
        start = None
        reducible = len(chosen) > (self.n_components or np.inf) + 2 * _SPARE_AXES
        long = effective_count(counted) > _LONG * _PILOT * size
        if self.screened and reducible and long:
            rule, start = self._pilot_descent(solver, counted * prior, _PILOT * size)
        descent = _descend(
            replace(self, rule=rule), solver, weights, discounts * prior, report, start
        )
        model = KernelModel(descent.model, screen, descent.membership_function, chosen)
        return model, prior, descent

    def _pilot_descent(
        self, solver: LandmarkSolver, counted: Array, size: int
    ) -> tuple[FuzzyRule, Array]:
        """Descend within a pilot fit's axes; return a rule and memberships.

        There an iteration needs no kernel values, and costs a fraction of a pass.
        """
        rows = solver.rows
        count = solver.count
        sample, counts = representative_sample(rows, counted, size)
        wide = replace(
            solver, rows=LocalRows(sample), count=count and count + _SPARE_AXES
        )
        pilot, _ = wide.fit(counts, *[ones(len(counts))] * 2)
        unit = float(pilot.variances[0]) or 1.0

        def reduced(block: Array) -> Array:
            scores, errors = pilot.scores_and_errors(block)
            both = np.column_stack([scores / unit**0.5, errors / unit])
            return np.clip(both, -1e15, 1e15).astype(np.float32)

        def errors_of(inner: Subspace, both: Array) -> Array:
            return unit * (inner.errors(both[:, :-1].astype(float)) + both[:, -1])

        def fit(memberships: Array) -> tuple[Subspace, Array]:
            trust = memberships**self.rule.power
            inner = weighted_pca(LocalRows(held[:, :-1]), counted, trust, count)[1]
            return inner, LocalRows(held).collect(partial(errors_of, inner))

        def automatic_scale(inner: Subspace, errors: Array) -> float:
            total = unit * inner.values.sum() + counted @ errors
            return self.scale_for(pilot, total / counted.sum())

        if len(counted) * len(pilot.values) > _PILOT_ENTRIES:
            most = _PILOT_ENTRIES // (2 * rows.n_columns + len(pilot.values))
            sample, counted = representative_sample(rows, counted, most)
            rows = LocalRows(sample)
        held = rows.collect(reduced, width=len(solver.basis))
        descent = self.rule.descend(fit, counted, automatic_scale)
        errors = solver.rows.collect(
            lambda block: errors_of(descent.model, reduced(block)),
            width=len(solver.basis),
        )
        function = descent.membership_function
        rule = replace(self.rule, error_scale=function.scale / self.rule.fuzziness)
        return rule, function.memberships(errors)

    def fit(
        self,
        rows: Rows,
        weights: Weights,
        discounts: Discounts,
        n_landmarks: int | None,
        report: Report | None = None,
    ) -> KernelFit:
        """Return the model, each row's prior, and the descent."""
        if n_landmarks is None:
            return self._exact(rows, weights, discounts, report)
        return self._on_landmarks(rows, weights, discounts, n_landmarks, report)
