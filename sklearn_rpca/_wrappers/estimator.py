"""What the transformers share that wrap another one."""

from operator import attrgetter
from typing import Any, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from .._base.calls import in_turn
from .._base.estimator import State, StreamEstimator
from .._base.settings import WrapperSettings
from .._base.transformer import refuse_eager_output
from .._data.frames import as_frame, configured_library, input_names, share_labels
from .._data.validation import Table, check_rows, check_scores
from .._numerics.arrays import Array
from .._numerics.rows import Reading
from .._streaming.estimator import StreamingPCA

Self = TypeVar("Self", bound="Wrapper[Any]")


def offered(name: str) -> Any:
    """Return a decorator that hides a method if the inner estimator lacks ``name``."""
    return available_if(lambda self: hasattr(self._template(), name))


def inner_method(name: str) -> Any:
    """Return a method that hands its arguments to the fitted inner estimator."""

    def method(self: Any, X: Table, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.estimator_, name)(X, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Call ``{name}`` of the fitted inner estimator, if it has one."
    return offered(name)(method)


def inner_attribute(name: str) -> Any:
    """Return a property that reads the fitted inner estimator."""
    return property(attrgetter(f"estimator_.{name}"), doc="That of ``estimator_``.")


class Wrapper(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StreamEstimator[State]
):
    """Validates the table, and maps the scores of the fitted ``estimator_``."""

    _settings: WrapperSettings
    estimator: Any
    # Whether the scores have unit variance, whatever the inner estimator does.
    _unit_scores = False

    def _default(self, name: str) -> Any:
        return StreamingPCA()

    def _template(self) -> Any:
        return self._default("estimator") if self.estimator is None else self.estimator

    def _fresh_inner(self) -> Any:
        return clone(self._template()).set_output(transform="default")

    def _labelled(self, inner: Any) -> Any:
        """Give a fitted inner estimator our column labels, so that it takes frames."""
        share_labels(self, inner)
        return inner

    def _reading(self) -> Reading:
        inner = self._settings["estimator"] or StreamingPCA()
        probe = inner._copy()
        probe._settings = inner._checked_parameters()
        return probe._reading()

    @property
    def estimator_(self) -> Any:
        """The fitted inner estimator."""
        raise NotImplementedError

    def _maps(self) -> tuple[Array, Array]:
        """Return the matrices from the inner scores to ours, and back."""
        raise NotImplementedError

    @in_turn
    def fit(
        self: Self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Forget everything, and learn from X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights for the inner estimator.

        Returns
        -------
        self : object
            The fitted estimator. A call that fails leaves it as it was.
        """
        return self._commit(*self._fitted_draft(X, y, sample_weight))

    @in_turn
    def partial_fit(
        self: Self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more chunk, of any size.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        return self._commit(*self._updated_draft(X, sample_weight))

    def transform(self, X: Table) -> Any:
        """Project rows, without learning from them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores: float32 for float32 rows, otherwise float64.
        """
        refuse_eager_output(self, X)
        scores = self.estimator_.transform(check_rows(self, X))
        return scores @ self._maps()[0].astype(scores.dtype)

    def inverse_transform(self, X: Table) -> Any:
        """Map scores back to the rows that the inner estimator would give.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Scores, as :meth:`transform` returns them.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            The reconstruction, in the container chosen with ``set_output``.
        """
        back = self._maps()[1]
        scores = check_scores(self, X).output(lambda block: block @ back)
        rows = self.estimator_.inverse_transform(scores)
        return as_frame(configured_library(self), rows, input_names(self), X)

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
        return float(self.estimator_.score(check_rows(self, X)))

    diagnostics = inner_method("diagnostics")
    reconstruction_error = inner_method("reconstruction_error")
    impute = inner_method("impute")
    membership = inner_method("membership")
    repair = inner_method("repair")
    bad_cells = inner_method("bad_cells")
    mean_ = inner_attribute("mean_")
    scale_ = inner_attribute("scale_")
    n_components_ = inner_attribute("n_components_")
    _n_features_out = inner_attribute("n_components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if isinstance(inner := self._template(), StreamEstimator):
            tags.input_tags.allow_nan = get_tags(inner).input_tags.allow_nan
        return tags


def has_unit_scores(estimator: Any) -> bool:
    """Tell whether a transformer's scores have been scaled to unit variance."""
    if isinstance(estimator, Wrapper):
        return estimator._unit_scores or has_unit_scores(estimator.estimator_)
    return bool(getattr(estimator, "whiten", False))
