"""What a wrapper, a monitor or a chart may ask of the estimator within it.

That is the protocol :class:`Inner`, which names public members only, so an estimator of
another library serves too. The functions here give ours a shorter way where there is
one. No other module asks what kind of estimator it has been given.
"""

from __future__ import annotations

from contextlib import suppress
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from .._data.frames import input_names
from .._linear.moments import Moments
from .._linear.subspace import Projection, Subspace
from .._numerics.arrays import Array
from .._numerics.rows import WITH_GAPS, Reading, Rows
from .estimator import StreamEstimator
from .parameters import parameters_of, same_setting
from .transformer import StreamTransformer

if TYPE_CHECKING:
    from typing_extensions import Self

# Each place at which a pipeline reads a robust step is this many times the last.
_WIDER = 2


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


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that do something, also those of pipelines within a pipeline."""
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in steps_of(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def last_step(estimator: Any, X: Any = None, needs: str = "fit") -> tuple[Any, Any]:
    """Return the estimator that ends a pipeline, and X as that one receives it."""
    *front, last = steps_of(estimator) or [estimator]
    if not hasattr(last, needs):
        raise TypeError(
            f"This needs an estimator with the method {needs}, or a Pipeline that ends "
            f"in one, not a {type(last).__name__}."
        )
    for step in front if X is not None else []:
        X = step.transform(X)
    return last, X


def core_of(estimator: Any) -> Any:
    """Return the unfitted estimator at the heart of any wrappers."""
    if isinstance(estimator, StreamTransformer) and hasattr(estimator, "estimator"):
        return core_of(estimator._template())
    return estimator


def setting(estimator: Any, name: str, default: Any = None) -> Any:
    """Return a parameter of an estimator, or of the one that it wraps."""
    if hasattr(estimator, name) or core_of(estimator) is estimator:
        return getattr(estimator, name, default)
    return setting(estimator._template(), name, default)


def reading_of(estimator: Any) -> Reading:
    """Return whether an estimator takes gaps, and the way out if it does not."""
    tagged = hasattr(estimator, "__sklearn_tags__")
    if tagged and get_tags(estimator).input_tags.allow_nan:
        return WITH_GAPS
    return Reading(remedy='To work with gaps, use an estimator with missing="impute".')


def variant(estimator: Any, **changes: Any) -> Any:
    """Return an unfitted twin that gives arrays, with the ``changes`` that it knows."""
    twin = clone(estimator)
    if changes and core_of(twin) is not twin:
        twin.estimator = variant(twin._template(), **changes)
    elif isinstance(twin, StreamEstimator):
        # A subclass's constructor may leave out a parameter that has been set since.
        values = vars(parameters_of(estimator)) | twin.get_params(deep=False) | changes
        vars(twin).update({k: values[k] for k in twin._parameter_constraints})
    else:
        twin.set_params(**{k: changes[k] for k in changes.keys() & twin.get_params()})
    return twin.set_output(transform="default")


def started(estimator: Any, n_features: int, **changes: Any) -> Any:
    """Return a twin that has checked its parameters for this width, but has no rows."""
    twin = variant(estimator, **changes)
    if isinstance(twin, StreamEstimator):
        twin._begin(n_features)
    return twin


def copied(estimator: Any) -> Any:
    """Return a copy that can learn without changing the original."""
    if isinstance(estimator, Pipeline):
        twin = copy(estimator)
        twin.steps = [(name, copied(step)) for name, step in estimator.steps]
        return twin
    # Ours never write into their arrays; others may.
    ours = isinstance(estimator, StreamEstimator)
    return estimator._copy() if ours else deepcopy(estimator)


def adjusted(inner: Any, template: Any, earlier: Any = None) -> Any:
    """Hand on what has changed in a template, or raise if a stream cannot follow it.

    ``earlier`` are the template's former parameters, if not those of ``inner``.
    """
    earlier = earlier or inner.get_params()
    present = template.get_params().items()
    changes = {k: v for k, v in present if not same_setting(earlier.get(k, v), v)}
    if changes:
        inner = deepcopy(inner).set_params(**deepcopy(changes))
    if changes and hasattr(inner, "_settings"):
        inner._settings = inner._compatible_settings()
    return inner


def given(estimator: Any, rows: Rows) -> Any:
    """Return checked rows in the form that an estimator takes."""
    return rows if isinstance(estimator, StreamEstimator) else rows.whole()


def taught(
    estimator: Any, method: str, rows: Rows, weights: Array | None = None
) -> Any:
    """Return a copy after ``fit`` or ``partial_fit`` on some rows."""
    learn = getattr(copied(estimator), method)
    if weights is None or (weights == 1).all():
        return learn(given(estimator, rows))
    if has_fit_parameter(estimator, "sample_weight"):
        return learn(given(estimator, rows), sample_weight=weights)
    if np.isin(weights, (0, 1)).all():
        return learn(rows.whole()[weights > 0])
    raise TypeError(f"{type(estimator).__name__} takes no sample_weight.")


def takes_moments(estimator: Any) -> bool:
    """Tell whether a started estimator's model follows from a scatter matrix alone."""
    return isinstance(estimator, StreamTransformer) and estimator._takes_moments()


def of_moments(
    estimator: Any, moments: Moments, n_rows: int, single: Any = False
) -> Any:
    """Return a copy that has learnt only the rows with these moments."""
    return estimator._of_moments(moments, n_rows, single)


def model_of(estimator: Inner) -> Projection:
    """Return the subspace of a fitted estimator."""
    if isinstance(estimator, StreamTransformer):
        return estimator._model()
    values = estimator.explained_variance_
    rest = values.sum() * max(1 / estimator.explained_variance_ratio_.sum() - 1, 0)
    n_rows = getattr(estimator, "n_samples_seen_", 0) or estimator.n_samples_
    return Subspace(estimator.mean_, estimator.components_, values, rest, 1.0, n_rows)


def labelled(inner: Any, outer: Any) -> Any:
    """Give one of ours the labels of the estimator that validates for it."""
    if isinstance(inner, StreamEstimator):
        names = vars(outer).keys() & {"feature_names_in_", "_column_labels_"}
        vars(inner).update({name: vars(outer)[name] for name in names})
    return inner


def half_life_of(model: Inner) -> float:
    """Return the model's half-life, or that of rows as old as those in its window."""
    window = setting(model, "window", np.inf)
    return float(setting(model, "half_life") or window * np.log(2) / 2)


def column_labels(estimator: Any) -> list[Any]:
    """Return the names of the columns that the last step receives."""
    *front, last = steps_of(estimator)
    names = None
    # A step in front may be unable to name its output.
    with suppress(AttributeError):
        for step in front:
            names = step.get_feature_names_out(names)
        if names is not None:
            return list(names)
    return input_names(last)


def for_training(step: Any, n_before: int) -> Any:
    """Return the model whose features later steps learn from, after one more chunk.

    A robust model is slow to refit. Unless it forgets, it is read only when its stream
    has passed one of some fixed, ever wider places.
    """
    model = getattr(step, "estimator_", step)
    if not hasattr(model, "membership") or half_life_of(model) < np.inf:
        vars(step).pop("_for_training_", None)
        return step
    before, now = np.log([n_before + 1, step.n_samples_seen_ + 1]) // np.log(_WIDER)
    if now > before or "_for_training_" not in vars(step):
        # The read comes first, so that the step's later signs follow these.
        model_of(model)
        vars(step).pop("_for_training_", None)
        step._for_training_ = copied(step)
    return step._for_training_


def last_trained_on(step: Any) -> Any:
    """Return what :func:`for_training` last gave for a step."""
    return getattr(step, "__dict__", {}).get("_for_training_", step)
