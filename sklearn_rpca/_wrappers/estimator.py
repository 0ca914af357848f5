"""What the transformers share that wrap another one."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from sklearn.utils.metaestimators import available_if

from .._base.inner import Inner, given, model_of, reading_of
from .._base.transformer import StreamTransformer
from .._data.validation import Table, check_rows
from .._linear.subspace import Projection
from .._numerics.arrays import Array
from .._numerics.records import override
from .._numerics.rows import Reading
from .._streaming.estimator import StreamingPCA


def offered(name: str) -> Any:
    """Return a decorator that hides a method if the inner estimator lacks ``name``."""
    return available_if(lambda self: hasattr(self._template(), name))


def inner_method(name: str) -> Any:
    """Return a method that hands its arguments to the fitted inner estimator."""

    def method(self: Any, X: Table, *args: Any, **kwargs: Any) -> Any:
        inner = self.estimator_
        # Ours read the table themselves, so that their results carry its labels.
        if not isinstance(inner, StreamTransformer):
            X = check_rows(self, X).whole()
        return getattr(inner, name)(X, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Call ``{name}`` of the fitted inner estimator, if it has one."
    return offered(name)(method)


def inner_attribute(name: str) -> Any:
    """Return a property that reads the fitted inner estimator."""
    return property(attrgetter(f"estimator_.{name}"), doc="That of ``estimator_``.")


class Wrapper(StreamTransformer):
    """Validates the table, and maps the scores of the fitted ``estimator_``."""

    estimator: Any

    @override
    def _default(self, name: str) -> Any:
        return StreamingPCA()

    @override
    def _reading(self) -> Reading:
        return reading_of(self._settings.estimator)

    @override
    def _makes_passes(self) -> bool:
        return False

    @property
    def estimator_(self) -> Inner:
        """The fitted inner estimator."""
        raise NotImplementedError

    def _maps(self) -> tuple[Array, Array]:
        """Return the matrices from the inner scores to ours, and back."""
        raise NotImplementedError

    @override
    def _model(self) -> Projection:
        return model_of(self.estimator_)

    @override
    def _transformed(self, X: Table) -> Any:
        inner = self.estimator_
        scores = inner.transform(given(inner, check_rows(self, X)))
        return scores @ self._maps()[0].astype(scores.dtype)

    @override
    def _restoration(self) -> Callable[[Array], Array]:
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
        inner = self.estimator_
        return float(inner.score(given(inner, check_rows(self, X))))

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
