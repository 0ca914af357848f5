"""Pipelines that learn chunk by chunk, and steps that keep dirt out of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ._base.calls import in_turn
from ._base.estimator import StreamEstimator
from ._base.training import copied, for_training, last_trained_on
from ._data.frames import library_of
from ._data.validation import loaded
from ._wrappers.verdict_estimator import CellRepairer, Screened
from .exceptions import quietly, warn

__all__ = [
    "CellRepairer",
    "Screened",
    "StreamingColumnTransformer",
    "StreamingPipeline",
]


def _learns(step: Any) -> bool:
    # A frozen step hands every unknown attribute on to the estimator inside it.
    return hasattr(step, "partial_fit") and not isinstance(step, FrozenEstimator)


def _is_fitted(step: Any) -> bool:
    try:
        check_is_fitted(step)
    except NotFittedError:
        return False
    return True


def _parts(step: Any) -> dict[str, Any]:
    """Return by name the estimators in a pipeline, union or column transformer."""
    for listing in "steps", "transformer_list", "transformers_", "transformers":
        if parts := getattr(step, "__dict__", {}).get(listing):
            return {name: part for name, part, *_ in parts if hasattr(part, "fit")}
    return {}


def _learners(step: Any) -> list[Any]:
    """List the estimators, at any depth, that have ``partial_fit`` of their own."""
    within = [one for part in _parts(step).values() for one in _learners(part)]
    return within or [step] * _learns(step)


def _takes(step: Any, argument: str) -> bool:
    return _learns(step) and any(
        argument in signature(one.partial_fit).parameters for one in _learners(step)
    )


def _routed(whole: Any, params: dict[str, Any]) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the arguments for each method of each part."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(whole, "partial_fit", **params)
    parts = _parts(whole)
    routed: dict[str, Any] = {
        name: {"partial_fit": {}, "transform": {}} for name in parts
    }
    # An argument addressed to one part overrides the one given to all.
    for key in sorted(params, key=lambda key: "__" in key):
        address, _, argument = key.partition("__")
        if argument:
            takers = [address] if _learns(parts.get(address)) else []
        else:
            takers = [name for name, part in parts.items() if _takes(part, key)]
        if not takers:
            raise TypeError(f"No step's partial_fit takes the argument {key!r}.")
        for name in takers:
            routed[name]["partial_fit"][argument or key] = params[key]
    return routed


@contextmanager
def _all_or_nothing(whole: Any) -> Iterator[None]:
    """Put every learner back as it was, if one of them fails."""
    for name, part in _parts(whole).items():
        if not _learns(part) and _learners(part):
            warn(
                f"{name!r} is a {type(part).__name__}, so the estimators within it "
                "learn nothing from these rows. Use StreamingPipeline or "
                "StreamingColumnTransformer, or say so with FrozenEstimator.",
                UserWarning,
            )
    learners = [whole, *_learners(whole)]
    snapshots = [dict(vars(whole)), *(vars(copied(one)) for one in learners[1:])]
    try:
        yield
    except BaseException:
        for learner, attributes in zip(learners, snapshots):
            learner.__dict__ = attributes
        raise


def _with_streaming_routes(router: Any) -> Any:
    for _, route in router:
        route.mapping.add(caller="partial_fit", callee="partial_fit")
        route.mapping.add(caller="partial_fit", callee="transform")
    return router


def _as_trained(name: str) -> Any:
    """Return a method of ``Pipeline`` that gives the last step the features it knows.

    Newer axes may have turned or changed places, and would mislead it.
    """

    @wraps(getattr(Pipeline, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        steps = self.steps
        if _learns(self[-1]):
            known = [(key, last_trained_on(step)) for key, step in steps[:-1]]
            steps = known + steps[-1:]
        return getattr(Pipeline(steps), name)(*args, **kwargs)

    return available_if(lambda self: hasattr(self[-1], name))(method)


class StreamingPipeline(Pipeline):
    """A ``Pipeline`` with ``partial_fit``.

    Each step learns a chunk, then transforms it for the next. A step without
    ``partial_fit`` must be stateless or already fitted, and is only applied, as is a
    ``FrozenEstimator``.

    Read more in :doc:`/model_selection`.

    Parameters
    ----------
    steps : list of (str, estimator) pairs
        As for ``Pipeline``, like the other parameters.
    transform_input : list of str, default=None
        Used by ``fit`` only.
    memory : str or joblib.Memory, default=None
        Used by ``fit`` only.
    verbose : bool, default=False
        Used by ``fit`` only.

    See Also
    --------
    StreamingColumnTransformer : The same for tables of mixed types.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import SGDClassifier
    >>> from sklearn_rpca import StreamingPCA
    >>> from sklearn_rpca.pipeline import StreamingPipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> pipe = StreamingPipeline([("pca", StreamingPCA(2)), ("sgd", SGDClassifier())])
    >>> pipe.partial_fit(X, y, classes=[0, 1, 2]).predict(X).shape
    (150,)
    """

    @in_turn
    def partial_fit(self, X: Any, y: Any = None, **params: Any) -> "StreamingPipeline":
        """Pass one chunk through the steps. If one fails, all stay as they were.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The chunk.
        y : array-like of shape (n_samples,), default=None
            Its targets.
        **params : dict
            An argument such as ``classes`` or ``sample_weight`` goes to every step that
            takes it, and ``step__argument`` to one. With metadata routing enabled, the
            steps' requests decide.

        Returns
        -------
        self : object
            The updated pipeline.
        """
        self._validate_steps()
        routed = _routed(self, params)
        with _all_or_nothing(self):
            for name, step in _parts(self).items():
                if _learns(step):
                    n_before = getattr(step, "n_samples_seen_", 0)
                    step.partial_fit(X, y, **routed[name]["partial_fit"])
                    if name != self.steps[-1][0] and isinstance(step, StreamEstimator):
                        step = for_training(step, n_before)
                elif not _is_fitted(step):
                    raise TypeError(
                        f"Step {name!r} ({type(step).__name__}) has no partial_fit. "
                        "Replace it, or fit it before it goes into the pipeline."
                    )
                if name != self.steps[-1][0]:
                    X = step.transform(X, **routed[name]["transform"])
        return self

    predict = _as_trained("predict")
    predict_proba = _as_trained("predict_proba")
    predict_log_proba = _as_trained("predict_log_proba")
    decision_function = _as_trained("decision_function")
    score = _as_trained("score")
    score_samples = _as_trained("score_samples")

    def get_metadata_routing(self) -> Any:
        """Return ``Pipeline``'s routing, with the routes of :meth:`partial_fit`.

        Returns
        -------
        routing : MetadataRouter
            Which step's methods each method of the pipeline calls.
        """
        return _with_streaming_routes(super().get_metadata_routing())


def _selectable(X: Any, *columns: Any) -> tuple[Any, ...]:
    """Load a table. ``ColumnTransformer`` cannot pass on the columns of Arrow's."""
    X, *rest = loaded(X, *columns)
    return X.to_pandas() if library_of(X) == "pyarrow" else X, *rest


class StreamingColumnTransformer(ColumnTransformer):
    """A ``ColumnTransformer`` with ``partial_fit``, for tables of mixed types.

    A part without ``partial_fit`` is fitted to the first chunk, and a warning says so
    unless it is stateless, frozen, or an encoder that was given its ``categories``. The
    parameters are those of ``ColumnTransformer``.

    Read more in :doc:`/dirty_training_data`.

    See Also
    --------
    StreamingPipeline : A pipeline that can hold this as a step.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import StreamingPCA
    >>> from sklearn_rpca.pipeline import StreamingColumnTransformer
    >>> X = load_iris().data
    >>> parts = [("pca", StreamingPCA(1), [0, 1, 2]), ("rest", "passthrough", [3])]
    >>> columns = StreamingColumnTransformer(parts)
    >>> columns.partial_fit(X[:50]).partial_fit(X[50:]).transform(X).shape
    (150, 2)
    """

    def _start(self, X: Any, y: Any) -> None:
        """Settle the columns on a first chunk, and leave the learners without rows."""
        with quietly():
            self.fit(X, y)
        for at, (name, part, columns) in enumerate(self.transformers_):
            if _learns(part):
                self.transformers_[at] = name, clone(part), columns
            elif (
                hasattr(part, "fit")
                and not _is_fitted(clone(part))
                and _is_fitted(part)
                and isinstance(getattr(part, "categories", ""), str)
            ):
                warn(
                    f"{name!r} has no partial_fit, so it keeps what the first chunk "
                    "taught it. Fit it beforehand, and wrap it in FrozenEstimator.",
                    UserWarning,
                )

    @in_turn
    def partial_fit(
        self, X: Any, y: Any = None, **params: Any
    ) -> "StreamingColumnTransformer":
        """Give each part its columns of a chunk. If one fails, all stay as they were.

        Parameters
        ----------
        X, y, **params
            As for :meth:`StreamingPipeline.partial_fit`.

        Returns
        -------
        self : object
            The updated transformer.
        """
        X, y = _selectable(X, y)
        with _all_or_nothing(self):
            if not _is_fitted(self):
                self._start(X, y)
            validate_data(self, X, reset=False, skip_check_array=True)
            routed = _routed(self, params)
            for name, part, columns in self.transformers_:
                span = self.output_indices_[name]
                if _learns(part) and span.stop > span.start:
                    own = _safe_indexing(X, columns, axis=1)
                    part.partial_fit(own, y, **routed[name]["partial_fit"])
        return self

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Call that of ``ColumnTransformer``, on any table that this package takes."""
        return super().fit_transform(*_selectable(X, y), **params)

    def transform(self, X: Any, **params: Any) -> Any:
        """Call that of ``ColumnTransformer``, on any table that this package takes."""
        return super().transform(*_selectable(X), **params)

    def get_metadata_routing(self) -> Any:
        """Return ``ColumnTransformer``'s routing, with that of :meth:`partial_fit`."""
        return _with_streaming_routes(super().get_metadata_routing())
