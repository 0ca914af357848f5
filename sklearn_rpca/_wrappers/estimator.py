"""What the estimators share that wrap another one."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if

from .._base.carrying import moved_copy
from .._base.estimator import StreamEstimator
from .._base.inner import (
    Inner,
    check_template,
    half_life_of,
    model_of,
    probes_of,
    reading_of,
    setting,
)
from .._base.training import adjusted, adopted, given, labelled, trained_copy, variant
from .._base.transformer import StreamTransformer
from .._data.validation import Table, check_rows
from .._linear.subspace import Projection
from .._numerics.arrays import Array, RowMap
from .._numerics.records import LastResult, override
from .._numerics.rows import Reading, Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Weights
from .._statistics.sampling import WeightedRows
from .._streaming.estimator import StreamingPCA


def offered(name: str) -> Any:
    """Return a decorator that hides a method if the inner estimator lacks ``name``."""
    return available_if(lambda self: hasattr(self._offering(), name))


def inner_method(name: str) -> Any:
    """Return a method that hands its arguments to the fitted inner estimator."""

    def method(self: Any, X: Table, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.estimator_, name)(self._handed(X), *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Call ``{name}`` of the fitted inner estimator, if it has one."
    return offered(name)(method)


def inner_attribute(name: str) -> Any:
    """Return a property that reads the fitted inner estimator."""
    return property(attrgetter(f"estimator_.{name}"), doc="That of ``estimator_``.")


class Holder(StreamEstimator):
    """Validates the table, and teaches it to a clone of an unfrozen ``estimator``."""

    estimator: Any
    partial_fit = offered("partial_fit")(StreamEstimator.partial_fit)

    @override
    def _reading(self) -> Reading:
        return reading_of(self._template())

    def _wanted(self) -> Any:
        """Return an estimator with the parameters that the inner one is to have."""
        return self._template()

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self._settings.estimator, FrozenEstimator)

    def _new_inner(self) -> Inner:
        """Return the inner estimator of a state without rows."""
        check_template(self._template())
        if self._is_frozen:
            return adopted(self._settings.estimator, self)
        return variant(self._wanted())

    def _hold(self, inner: Inner) -> None:
        """Put an inner estimator that has learnt more into the state."""
        self._state = replace(self._state, model=inner, last=LastResult())

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        self._train("fit", rows, weights)

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._train("partial_fit", rows, weights)

    def _train(self, method: str, rows: Rows, weights: Weights | None) -> None:
        inner = self.estimator_
        if self._is_frozen:
            rows.check()
            return
        if method == "partial_fit":
            inner = adjusted(inner, self._wanted())
        self._hold(labelled(trained_copy(inner, method, rows, weights), self))

    @override
    def _move(self, change: UnitChange) -> None:
        if not self._is_frozen:
            self._hold(moved_copy(self.estimator_, change))

    def _given(self, X: Table) -> Any:
        """Return a checked table in the form that the inner estimator takes."""
        return given(self.estimator_, check_rows(self, X))

    @property
    def estimator_(self) -> Inner:
        """The fitted inner estimator."""
        return self._fitted._state.model


class Wrapper(StreamTransformer, Holder):
    """A transformer that maps the scores of the fitted ``estimator_``."""

    @override
    def _default(self, name: str) -> Any:
        return StreamingPCA()

    @override
    def _makes_passes(self) -> bool:
        return False

    def _handed(self, X: Table) -> Any:
        """Let ours read a table themselves, so that their results carry its labels."""
        return X if isinstance(self.estimator_, StreamTransformer) else self._given(X)

    def _maps(self) -> tuple[Array, Array]:
        """Return the matrices from the inner scores to ours, and back."""
        raise NotImplementedError

    @override
    def _model(self) -> Projection:
        return model_of(self.estimator_)

    @override
    def _probes(self) -> WeightedRows:
        return probes_of(self.estimator_)

    @override
    def _score_deviations(self) -> Array:
        deviations = np.sqrt(self.estimator_.explained_variance_)
        return np.sign(deviations) if has_unit_scores(self) else deviations

    @override
    def _forgets(self) -> bool:
        return half_life_of(self) < np.inf

    @override
    def _asked_components(self) -> Any:
        return setting(self._template(), "n_components")

    @override
    def _transformed(self, X: Table) -> Any:
        scores = self.estimator_.transform(self._given(X))
        return scores @ self._maps()[0].astype(scores.dtype)

    @override
    def _restoration(self) -> RowMap:
        inner = self.estimator_
        back = self._maps()[1]
        return lambda scores: inner.inverse_transform(scores @ back)

    @offered("score")
    def score(self, X: Table, y: object = None) -> float:
        """Return the inner estimator's score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Held-out rows.
        y : None
            Ignored.

        Returns
        -------
        score : float
            Higher is better.
        """
        return float(self.estimator_.score(self._given(X)))

    bad_cells = inner_method("bad_cells")
    cell_membership = inner_method("cell_membership")
    cell_residuals = inner_method("cell_residuals")
    diagnostics = inner_method("diagnostics")
    impute = inner_method("impute")
    membership = inner_method("membership")
    reconstruction_error = inner_method("reconstruction_error")
    repair = inner_method("repair")
    score_samples = inner_method("score_samples")
    mean_ = inner_attribute("mean_")
    noise_variance_ = inner_attribute("noise_variance_")
    scale_ = inner_attribute("scale_")


def has_unit_scores(estimator: Any) -> bool:
    """Tell whether a fitted transformer's scores have been scaled to unit variance."""
    if isinstance(estimator, Wrapper):
        return hasattr(estimator, "rotation_") or has_unit_scores(estimator.estimator_)
    return bool(getattr(estimator, "whiten", False))
