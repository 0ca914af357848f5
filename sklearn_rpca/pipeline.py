"""Pipelines that learn chunk by chunk, and steps that keep dirt out of them."""

from copy import deepcopy
from functools import wraps
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ._base.calls import in_turn
from ._base.carrying import (
    SCALERS,
    carry,
    change_between,
    fitted_parts,
    hold_steady,
    output_scaling,
)
from ._base.containers import (
    all_or_nothing,
    is_fitted,
    learns,
    parts_of,
    routed,
    with_streaming_routes,
)
from ._base.export import with_names
from ._base.steps import steps_of
from ._base.training import adjusted
from ._data.frames import configured_library, library_of, row_labels
from ._data.tables import single_columns
from ._data.validation import loaded
from ._numerics.units import DOUBLE_ROUNDING, SINGLE_ROUNDING, UnitChange
from ._statistics.scales import Scaling
from ._wrappers.verdict_estimator import CellRepairer, Screened
from .exceptions import quietly, warn

__all__ = [
    "CellRepairer",
    "Screened",
    "StreamingColumnTransformer",
    "StreamingPipeline",
]


def _rounding(X: Any) -> float:
    """Return how far rounding may part equal values of a scaler's output."""
    is_single = single_columns(X).any()
    return SINGLE_ROUNDING if is_single else DOUBLE_ROUNDING


def _learn(name: str, step: Any, X: Any, y: Any, arguments: dict[str, Any]) -> None:
    if learns(step):
        step.partial_fit(X, y, **arguments["partial_fit"])
    elif not is_fitted(step):
        raise TypeError(
            f"Step {name!r} ({type(step).__name__}) has no partial_fit. "
            "Replace it, or fit it before it goes into the pipeline."
        )


def _applied(
    step: Any, X: Any, scaling: Scaling | None, arguments: dict[str, Any]
) -> Any:
    """Transform a chunk that a step has just learnt."""
    is_plain = type(X) is np.ndarray and X.dtype == np.float64 and not arguments
    if (
        scaling
        and is_plain
        and type(step) is StandardScaler
        and configured_library(step) == "default"
    ):
        # A second check of the chunk would cost a tenth of a row's whole way.
        return (X - scaling[0]) / scaling[1]
    return step.transform(X, **arguments)


def _exported(step: Any) -> Any:
    """Return a copy of a fitted step, in scikit-learn's classes where it has them."""
    if isinstance(step, Screened):
        return _exported(step.estimator_)
    if isinstance(step, Pipeline):
        return Pipeline([(name, _exported(one)) for name, one in step.steps])
    if isinstance(step, ColumnTransformer):
        twin = object.__new__(ColumnTransformer)
        vars(twin).update(deepcopy(vars(step)))
        twin.transformers_ = [
            (name, _exported(part), own) for name, part, own in twin.transformers_
        ]
        parts = {name: part for name, part, _ in twin.transformers_}
        twin.transformers = [
            (name, parts[name], own) for name, _, own in twin.transformers
        ]
        if not isinstance(twin.remainder, str):
            twin.remainder = parts.get("remainder", "drop")
            twin._remainder = "remainder", twin.remainder, twin._remainder[2]
        return twin
    # An export would not mend cells, so its predictions would differ.
    if not hasattr(step, "to_sklearn") or hasattr(step, "repair"):
        return deepcopy(step)
    pipeline = step.to_sklearn()
    if (library := configured_library(step)) != "default":
        # The next step knows its columns by our names.
        return with_names(pipeline, step.get_feature_names_out(), library)
    return pipeline


def _labelled(X: Any) -> Any:
    """Give an Arrow table its pandas index back, which a scaler takes for a column."""
    is_indexed = library_of(X) == "pyarrow" and row_labels(X) is not None
    return X.to_pandas() if is_indexed else X


def _inherited(name: str) -> Any:
    """Return a method of ``Pipeline`` that reads its table as this package does."""

    @wraps(getattr(Pipeline, name), assigned=["__name__"], updated=[])
    def method(self: Any, X: Any, *args: Any, **params: Any) -> Any:
        parent = super(StreamingPipeline, self)
        return getattr(parent, name)(_labelled(X), *args, **params)

    method.__doc__ = f"Call ``Pipeline.{name}``, on any table that this package takes."
    return available_if(lambda self: getattr(super(StreamingPipeline, self), name))(
        method
    )


class StreamingPipeline(Pipeline):
    """A ``Pipeline`` with ``partial_fit``.

    Each step learns a chunk, then transforms it for the next. A step without
    ``partial_fit`` must be stateless or already fitted, and is only applied, as is a
    ``FrozenEstimator``. When a scaler's units move, this package's next step moves with
    them, and a PCA's features stay steady for the steps behind it.

    Read more in :doc:`/chunks`.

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
        X = _labelled(X)
        self._validate_steps()
        arguments = routed(self, params)
        steps = [*parts_of(self).items()]
        change: UnitChange | None = None
        with all_or_nothing(self):
            for (name, step), (_, follower) in pairwise(steps):
                is_scaled = isinstance(next(iter(steps_of(follower)), None), SCALERS)
                passed = carry(step, change)
                before = output_scaling(step)
                if learns(step):
                    hold_steady(step, is_scaled, is_new=False)
                _learn(name, step, X, y, arguments[name])
                if learns(step):
                    hold_steady(step, is_scaled, is_new=True)
                after = output_scaling(step)
                X = _applied(step, X, after, arguments[name]["transform"])
                own = change_between(before, after, _rounding(X))
                change = own if passed is None else passed.then(own)
            for name, step in steps[-1:]:
                carry(step, change)
                _learn(name, step, X, y, arguments[name])
        return self

    decision_function = _inherited("decision_function")
    fit = _inherited("fit")
    fit_predict = _inherited("fit_predict")
    fit_transform = _inherited("fit_transform")
    predict = _inherited("predict")
    predict_log_proba = _inherited("predict_log_proba")
    predict_proba = _inherited("predict_proba")
    score = _inherited("score")
    score_samples = _inherited("score_samples")
    transform = _inherited("transform")

    def to_sklearn(self) -> Pipeline:
        """Return a fitted ``Pipeline`` with the same predictions.

        Each step that has ``to_sklearn`` is replaced by its result, which takes no
        gaps, and ``Screened`` by its estimator. The others are copied, as is a model
        that mends cells.

        Returns
        -------
        pipeline : Pipeline
            It does not follow later learning.
        """
        check_is_fitted(self)
        return _exported(self)

    def get_metadata_routing(self) -> Any:
        """Return ``Pipeline``'s routing, with the routes of :meth:`partial_fit`.

        Returns
        -------
        routing : MetadataRouter
            Which step's methods each method of the pipeline calls.
        """
        return with_streaming_routes(super().get_metadata_routing())


def _selectable(X: Any, *columns: Any) -> tuple[Any, ...]:
    """Load a table. ``ColumnTransformer`` cannot pass on the columns of Arrow's."""
    return loaded(X.to_pandas() if library_of(X) == "pyarrow" else X, *columns)


class StreamingColumnTransformer(ColumnTransformer):
    """A ``ColumnTransformer`` with ``partial_fit``, for tables of mixed types.

    A part without ``partial_fit`` is fitted to the first chunk, and a warning says so
    unless it is stateless, frozen, or an encoder that was given its ``categories``. The
    parameters are those of ``ColumnTransformer``.

    Read more in :doc:`/chunks`.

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
            if learns(part):
                self.transformers_[at] = name, clone(part), columns
            elif (
                hasattr(part, "fit")
                and not is_fitted(clone(part))
                and is_fitted(part)
                and isinstance(getattr(part, "categories", ""), str)
            ):
                warn(
                    f"{name!r} has no partial_fit, so it keeps what the first chunk "
                    "taught it. Fit it beforehand, and wrap it in FrozenEstimator.",
                    UserWarning,
                )

    def _follow_templates(self) -> None:
        """Hand any ``set_params`` on to the fitted parts, or raise."""
        templates = {name: part for name, part, _ in self.transformers}
        templates["remainder"] = self.remainder
        fitted = {name for name, _, _ in self.transformers_}
        if fitted | {"remainder"} != templates.keys():
            raise ValueError(
                "The parts changed in mid-stream. Call fit to start afresh."
            )
        for at, (name, part, columns) in enumerate(self.transformers_):
            if learns(part) or learns(templates[name]):
                self.transformers_[at] = name, adjusted(part, templates[name]), columns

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
        with all_or_nothing(self):
            if not is_fitted(self):
                self._start(X, y)
            validate_data(self, X, reset=False, skip_check_array=True)
            self._follow_templates()
            arguments = routed(self, params)
            for name, part, columns, _ in fitted_parts(self):
                if learns(part):
                    own = _safe_indexing(X, columns, axis=1)
                    part.partial_fit(own, y, **arguments[name]["partial_fit"])
        return self

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Call that of ``ColumnTransformer``, on any table that this package takes."""
        return super().fit_transform(*_selectable(X, y), **params)

    def transform(self, X: Any, **params: Any) -> Any:
        """Call that of ``ColumnTransformer``, on any table that this package takes."""
        return super().transform(*_selectable(X), **params)

    def get_metadata_routing(self) -> Any:
        """Return ``ColumnTransformer``'s routing, with that of :meth:`partial_fit`."""
        return with_streaming_routes(super().get_metadata_routing())
