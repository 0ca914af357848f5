"""A pipeline that learns chunk by chunk."""

from collections.abc import Iterator
from copy import deepcopy
from inspect import signature
from typing import Any

from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from ._base.calls import in_turn
from ._base.estimator import StreamEstimator

__all__ = ["StreamingPipeline"]


def _learns(step: Any) -> bool:
    # A frozen step hands every unknown attribute on to the estimator inside it.
    return hasattr(step, "partial_fit") and not isinstance(step, FrozenEstimator)


def _takes(step: Any, argument: str) -> bool:
    if isinstance(step, StreamingPipeline):
        return any(_takes(inner, argument) for _, inner in step._real_steps())
    return _learns(step) and argument in signature(step.partial_fit).parameters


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

    def _real_steps(self) -> Iterator[tuple[str, Any]]:
        for name, step in self.steps:
            if step is not None and step != "passthrough":
                yield name, step

    def _check_steps_can_stream(self) -> None:
        self._validate_steps()
        for name, step in self._real_steps():
            if _learns(step):
                continue
            try:
                check_is_fitted(step)
            except NotFittedError:
                raise TypeError(
                    f"Step {name!r} ({type(step).__name__}) has no partial_fit. "
                    "Replace it, or fit it before it goes into the pipeline."
                ) from None

    def _route(self, params: dict[str, Any]) -> dict[str, dict[str, dict[str, Any]]]:
        """Return the arguments for each method of each step."""
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "partial_fit", **params)
        steps = dict(self._real_steps())
        routed: dict[str, Any] = {
            name: {"partial_fit": {}, "transform": {}} for name in steps
        }
        # An argument addressed to one step overrides the one given to all.
        for key in sorted(params, key=lambda key: "__" in key):
            address, _, argument = key.partition("__")
            if argument:
                takers = [address] if _learns(steps.get(address)) else []
            else:
                takers = [name for name, step in steps.items() if _takes(step, key)]
            if not takers:
                raise TypeError(f"No step's partial_fit takes the argument {key!r}.")
            for name in takers:
                routed[name]["partial_fit"][argument or key] = params[key]
        return routed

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
        self._check_steps_can_stream()
        routed = self._route(params)
        snapshots = []
        try:
            for name, step in self._real_steps():
                if _learns(step):
                    # Our estimators never write into their arrays; others may.
                    copy = dict if isinstance(step, StreamEstimator) else deepcopy
                    snapshots.append((step, copy(vars(step))))
                    step.partial_fit(X, y, **routed[name]["partial_fit"])
                if name != self.steps[-1][0]:
                    X = step.transform(X, **routed[name]["transform"])
        except BaseException:
            for step, attributes in snapshots:
                step.__dict__ = attributes
            raise
        return self

    def get_metadata_routing(self) -> Any:
        """Return ``Pipeline``'s routing, with the routes of :meth:`partial_fit`.

        Returns
        -------
        routing : MetadataRouter
            Which step's methods each method of the pipeline calls.
        """
        router = super().get_metadata_routing()
        for name, route in router:
            route.mapping.add(caller="partial_fit", callee="partial_fit")
            if name != self.steps[-1][0]:
                route.mapping.add(caller="partial_fit", callee="transform")
        return router
