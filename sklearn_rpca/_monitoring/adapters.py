"""What a monitor asks of its model, answered once for each kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._base.linear import LinearTransformer
from .._base.transformer import StreamTransformer
from .._cellwise.estimator import RobustCellwisePCA
from .._kernel.estimator import RobustKernelFuzzyPCA
from .._linear.subspace import Subspace
from .._numerics.arrays import Array, ones, reciprocal, squared_norms
from .._numerics.eigen import leading_eigenpairs
from .._numerics.rows import WITH_GAPS, LocalRows, Rows, has_gaps
from .._numerics.weights import ageing, decay_per_row
from .._robust.fuzzy_estimator import FuzzyTransformer
from .._statistics.limits import censoring, hotelling_limit
from .._statistics.scales import plain_scaling, robust_scaling
from .._streaming.exact_estimator import ExactTransformer
from .dynamics import smoothed

# Rows with a lower membership are outliers, and say nothing about normal operation.
TRUSTED = 1e-3
# Cells beyond this many robust deviations are kept out of a robust model's regression.
_WILD = 4.5
# A kernel cannot tell far rows apart, so its Q grows again beyond this many times the
# largest squared radius that it has learnt.
_REACH = 4.0
# No kernel value is left at this many times that radius.
_FAR = 100.0
# A limit stays this far below the Q of far rows, which moves a little with each refit.
_BELOW_SATURATION = 0.995


class Adapter(ABC):
    """Wraps one transformer. The rows that it is given have been scaled for it."""

    estimator: StreamTransformer
    # Whether it resists bad rows, at the price of a refit for each read.
    is_robust = False
    # Whether a long history is given to it as a stream, to be read only once.
    streams_history = False
    # Whether its statistics follow no known law, so that limits are plain quantiles.
    has_empirical_limits = False

    @property
    def half_life(self) -> float:
        """The model's half-life; infinite if it forgets nothing."""
        return float(self.estimator._settings.half_life or np.inf)

    @property
    def n_components(self) -> int:
        """The number of components."""
        return self.estimator.n_components_

    def aged(self, weights: Array) -> Array:
        """Return weights as the model will have discounted them."""
        return weights * ageing(len(weights), decay_per_row(self.half_life))

    def rounding_floor(self) -> float:
        """Return the Q of mere rounding, which is all there is without a residual."""
        return 1e-10 * float(self.estimator.explained_variance_.sum()) or 1e-300

    @abstractmethod
    def distances(self, rows: Array) -> Array:
        """Return two columns: T² and Q."""

    @abstractmethod
    def subspace(self) -> Subspace:
        """Return the axes among the columns, or raise if there are none."""

    @abstractmethod
    def hotelling_limit(self, rate: float, gated: float = 0.0) -> float:
        """Return the limit of T² in theory, or 0 if there is no theory.

        ``gated`` is the share of the model's weight that came through the gate.
        """

    @abstractmethod
    def leaves_residual(self, errors: Array) -> bool:
        """Tell whether these values of Q are more than rounding."""

    @abstractmethod
    def gains(self, rows: Array, offsets: Array | None) -> Array:
        """Return how far mending each sensor would lower T² and Q, or NaN.

        A sensor is mended in its row alone, or along its row of ``offsets``, whichever
        does more.
        """

    def imputed(self, rows: Array) -> Array:
        """Return rows with their gaps, and any bad cells, at their predictions."""
        return rows

    def drawn(self, rows: Array, seed: int) -> Array:
        """Return rows that vary as complete, clean ones do."""
        return rows

    def replaces_cells(self, rows: Array) -> bool:
        """Tell whether :meth:`drawn` may change these rows."""
        return has_gaps(rows)

    def memberships(self, rows: Array) -> Array:
        """Return how far each row is trusted."""
        return ones(len(rows))

    def scaling(self, rows: Rows, weights: Array) -> tuple[Array, Array]:
        """Return the centre and scale of trusted rows; 0 for a constant column."""
        return plain_scaling(rows, weights, 0.0)

    def for_regression(self, rows: Rows, weights: Array) -> Rows:
        """Return the unscaled rows from which to fit the regression on the past."""
        return rows

    def rescale(self, limit: Callable[[Array], Array]) -> Array | float:
        """Divide the rows seen by ``limit(deviations)`` if it can; return that."""
        return 1.0

    def reach(self, rows: Array) -> float:
        """Return the squared radius within which its own Q is believed."""
        return np.inf

    def highest_q_limit(self, reach: float) -> float:
        """Return the highest limit that lets Q alarm on far rows."""
        return np.inf

    def least_t2_limit(self, rows: Array, smoothing: float, rate: float) -> float:
        """Return the lowest limit of T² that lets its own rows pass."""
        return 1e-300


class _Linear(Adapter):
    """With ``trims``, an axis that has had no variance counts towards Q.

    ``floors`` holds a variance for each column, which is added within the components.
    """

    estimator: LinearTransformer

    def __init__(
        self, estimator: LinearTransformer, trims: bool, floors: Array | None
    ) -> None:
        self.estimator = estimator
        self.trims = trims
        self.floors = floors
        self._subspace: Subspace | None = None

    def subspace(self) -> Subspace:
        if self._subspace is None:
            subspace = self.estimator._model()
            subspace = subspace.trimmed() if self.trims else subspace
            if self.floors is not None and len(axes := subspace.axes):
                floors = self.floors * subspace.divisor
                floors = (
                    floors if subspace.scale is None else floors / subspace.scale**2
                )
                within = np.diag(subspace.values) + axes * floors @ axes.T
                values, turn = leading_eigenpairs(within)
                subspace = replace(subspace, axes=turn @ axes, values=values)
            self._subspace = subspace
        return self._subspace

    def distances(self, rows: Array) -> Array:
        return self.subspace().distances(rows)

    def hotelling_limit(self, rate: float, gated: float = 0.0) -> float:
        subspace = self.subspace()
        n_axes = int(np.count_nonzero(subspace.values))
        # The gate hides the largest scores, which shrinks the model's variances.
        shrinkage = 1 - gated * (1 - censoring(n_axes, rate))
        return hotelling_limit(n_axes, subspace.n_effective, rate) / shrinkage

    def leaves_residual(self, errors: Array) -> bool:
        return bool(errors.max() > self.rounding_floor())

    def gains(self, rows: Array, offsets: Array | None) -> Array:
        subspace = self.subspace()
        scores, residuals = subspace.split(rows)
        axes = subspace.axes
        precisions = reciprocal(subspace.variances)
        pulls = np.stack([scores * precisions @ axes, residuals], axis=1)

        def gains(pulls: Array, along: Array, lengths: Array | float) -> Array:
            off = lengths - (along**2).sum(axis=0)
            sizes = np.stack([precisions @ along**2, off * (off > 1e-9 * lengths)])
            return pulls**2 * reciprocal(sizes)

        best = gains(pulls, axes, 1.0)
        if offsets is not None:
            ways = offsets if subspace.scale is None else offsets / subspace.scale
            lasting = gains(pulls @ ways.T, axes @ ways.T, squared_norms(ways))
            best = np.maximum(best, lasting)
        return np.where(np.isnan(rows)[:, None], np.nan, best)

    def imputed(self, rows: Array) -> Array:
        return self.subspace().imputed(rows)

    def drawn(self, rows: Array, seed: int) -> Array:
        imputer = self.subspace().imputer
        return rows if imputer is None else imputer.draw(rows, seed)


class _Exact(_Linear):
    estimator: ExactTransformer

    def rescale(self, limit: Callable[[Array], Array]) -> Array:
        return self.estimator._standardised(limit)


class _Fuzzy(Adapter):
    estimator: FuzzyTransformer
    is_robust = True

    def memberships(self, rows: Array) -> Array:
        judge = self.estimator._robust_model()
        return LocalRows(rows, WITH_GAPS).collect(judge.memberships)

    def for_regression(self, rows: Rows, weights: Array) -> Rows:
        centre, scale = robust_scaling(rows, weights)
        whole = rows.whole()
        wild = np.abs(whole - centre) > _WILD * scale
        return LocalRows(np.where(wild, np.nan, whole), WITH_GAPS)


class _Robust(_Linear, _Fuzzy):
    estimator: FuzzyTransformer
    streams_history = True


class _Cellwise(_Robust):
    def replaces_cells(self, rows: Array) -> bool:
        return True

    def scaling(self, rows: Rows, weights: Array) -> tuple[Array, Array]:
        # A trusted row may still hold bad cells.
        return robust_scaling(rows, weights, 0.0)


class _Kernel(_Fuzzy):
    estimator: RobustKernelFuzzyPCA
    has_empirical_limits = True

    def __init__(self, estimator: RobustKernelFuzzyPCA) -> None:
        self.estimator = estimator

    def distances(self, rows: Array) -> Array:
        return self.estimator._model().distances(rows)

    def subspace(self) -> Subspace:
        raise ValueError(
            "A kernel model's T² and Q are not sums over variables, so there are "
            "no contributions. Use a linear estimator to find what is to blame."
        )

    def hotelling_limit(self, rate: float, gated: float = 0.0) -> float:
        return 0.0

    def leaves_residual(self, errors: Array) -> bool:
        return True

    def gains(self, rows: Array, offsets: Array | None) -> Array:
        return np.full((len(rows), 2, rows.shape[1]), np.nan)

    def reach(self, rows: Array) -> float:
        return _REACH * float(squared_norms(rows).max(initial=0))

    def highest_q_limit(self, reach: float) -> float:
        far = np.full((1, self.estimator.n_features_in_), _FAR * reach**0.5)
        with np.errstate(over="ignore", invalid="ignore"):
            return _BELOW_SATURATION * float(self.estimator._model().errors(far)[0])

    def least_t2_limit(self, rows: Array, smoothing: float, rate: float) -> float:
        # In many dimensions a kernel's own rows score far higher than new ones.
        own = LocalRows(rows).collect(self.distances)[:, 0]
        return float(np.quantile(smoothed(own, smoothing, own.mean()), 1 - rate))


def adapter_for(
    estimator: StreamTransformer, trims: bool = True, floors: Array | None = None
) -> Adapter:
    """Return the adapter that suits a transformer. This is the only place that asks."""
    if isinstance(estimator, RobustKernelFuzzyPCA):
        return _Kernel(estimator)
    if isinstance(estimator, RobustCellwisePCA):
        return _Cellwise(estimator, trims, floors)
    if isinstance(estimator, FuzzyTransformer):
        return _Robust(estimator, trims, floors)
    if isinstance(estimator, ExactTransformer):
        return _Exact(estimator, trims, floors)
    raise TypeError(f"PCAMonitor cannot watch a {type(estimator).__name__}.")
