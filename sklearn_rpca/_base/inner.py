"""What a wrapper, a monitor or a chart may ask of the estimator within it.

That is the protocol :class:`Inner`, which names public members only, so an estimator of
another library serves too. The functions here give ours a shorter way where there is
one. No other module asks what kind of estimator it has been given.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._linear.subspace import Projection, Subspace
from .._numerics.arrays import Array
from .._numerics.rows import WITH_GAPS, Reading
from .._statistics.sampling import WeightedRows
from .transformer import StreamTransformer

if TYPE_CHECKING:
    from typing_extensions import Self

# The default kernel makes good features. This share of its width tells rows from
# others.
LOCAL_WIDTH = 0.5


class Inner(Protocol):
    """A model with the interface of scikit-learn's ``PCA``.

    A wrapper offers what its estimator allows: without ``to_sklearn``, it has none.
    """

    components_: Array
    correlation_loadings_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    mean_: Array
    n_components_: int
    n_samples_: int
    n_samples_seen_: int
    noise_variance_: float

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters."""

    def set_params(self, **params: Any) -> Self:
        """Change some parameters."""

    def transform(self, X: Any) -> Any:
        """Project rows."""

    def inverse_transform(self, X: Any) -> Any:
        """Map scores back to rows."""

    def score(self, X: Any) -> float:
        """Tell how well some rows fit."""

    def impute(self, X: Any) -> Any:
        """Fill the gaps of rows, if the model takes any."""

    def membership(self, X: Any) -> Any:
        """Return how far each row is trusted, if the model is robust."""

    def reconstruction_error(self, X: Any) -> Any:
        """Return each row's squared distance from the model."""

    def repair(self, X: Any) -> Any:
        """Replace bad cells, if the model finds any."""

    def to_sklearn(self) -> Pipeline:
        """Return the model in scikit-learn's own classes."""


def thawed(estimator: Any) -> Any:
    """Return the model within a ``FrozenEstimator``, to be read and never changed."""
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def core_of(estimator: Any) -> Any:
    """Return the unfitted estimator at the heart of any wrappers."""
    if isinstance(estimator, StreamTransformer) and hasattr(estimator, "estimator"):
        return core_of(estimator._template())
    return estimator


def setting(estimator: Any, name: str, default: Any = None) -> Any:
    """Return a parameter of an estimator, or of the one that it wraps."""
    estimator = thawed(estimator)
    if hasattr(estimator, name) or core_of(estimator) is estimator:
        return getattr(estimator, name, default)
    return setting(estimator._template(), name, default)


def local_kernel(estimator: Any) -> dict[str, Any]:
    """Return the changes that narrow a default rbf kernel, to bound a region."""
    given = [setting(estimator, name) for name in ("kernel", "gamma", "kernel_width")]
    is_default = given[0] == "rbf" and given[1] is None and given[2] is None
    return {"gamma": "scale", "kernel_width": LOCAL_WIDTH} if is_default else {}


def reading_of(estimator: Any) -> Reading:
    """Return whether an estimator takes gaps, and the way out if it does not."""
    tagged = hasattr(estimator, "__sklearn_tags__")
    if tagged and get_tags(estimator).input_tags.allow_nan:
        return WITH_GAPS
    return Reading(remedy='To work with gaps, use an estimator with missing="impute".')


def takes_moments(estimator: Any) -> bool:
    """Tell whether a started estimator's model follows from a scatter matrix alone."""
    return isinstance(estimator, StreamTransformer) and estimator._takes_moments()


def _lacks_interface(estimator: Any) -> TypeError:
    return TypeError(
        f"A {type(estimator).__name__} lacks the interface of PCA, which is needed "
        "here. Put any other steps, or a search, outside of this estimator."
    )


def check_template(estimator: Any) -> Any:
    """Return an estimator that a wrapper can teach rows to, or raise."""
    if setting(estimator, "kernel") == "precomputed":
        raise ValueError("This estimator needs the rows, not a precomputed kernel.")
    if not hasattr(estimator, "set_output") or hasattr(estimator, "estimators"):
        raise _lacks_interface(estimator)
    return estimator


def check_interface(estimator: Any) -> Any:
    """Return a fitted estimator, or raise if it is not a PCA by itself."""
    needed = "components_", "explained_variance_", "mean_"
    if isinstance(estimator, StreamTransformer) or all(
        hasattr(estimator, name) for name in needed
    ):
        return estimator
    raise _lacks_interface(estimator)


def model_of(estimator: Inner) -> Projection:
    """Return the subspace of a fitted estimator."""
    if isinstance(estimator, StreamTransformer):
        return estimator._model()
    values = check_interface(estimator).explained_variance_
    rest = values.sum() * max(1 / estimator.explained_variance_ratio_.sum() - 1, 0)
    n_rows = getattr(estimator, "n_samples_seen_", 0) or estimator.n_samples_
    return Subspace(estimator.mean_, estimator.components_, values, rest, 1.0, n_rows)


def probes_of(estimator: Inner) -> WeightedRows:
    """Return a few rows that stand for those which a model has learnt."""
    if isinstance(estimator, StreamTransformer):
        return estimator._probes()
    subspace: Any = model_of(estimator)
    return subspace.probes()


def half_life_of(model: Any) -> float:
    """Return the model's half-life, or that of rows as old as those in its window."""
    window = setting(model, "window", np.inf)
    return float(setting(model, "half_life") or window * np.log(2) / 2)
