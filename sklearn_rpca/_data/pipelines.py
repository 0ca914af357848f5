"""The rows as they reach the end of a pipeline."""

from typing import Any, TypeVar

from sklearn.pipeline import Pipeline

Step = TypeVar("Step")


def last_step(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the estimator that ends a pipeline, and X as that one receives it."""
    while isinstance(estimator, Pipeline):
        if X is not None and len(estimator) > 1:
            X = estimator[:-1].transform(X)
        estimator = estimator[-1]
    return estimator, X


def last_step_of(kind: type[Step], estimator: Any, X: Any = None) -> tuple[Step, Any]:
    """Return the same as :func:`last_step`, and refuse a step of another kind."""
    step, X = last_step(estimator, X)
    if not isinstance(step, kind):
        raise TypeError(
            f"This needs a {kind.__name__} of sklearn_rpca, or a Pipeline that ends in "
            f"one, not a {type(step).__name__}."
        )
    return step, X
