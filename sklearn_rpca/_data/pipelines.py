"""The rows as they reach the end of a pipeline."""

from typing import Any, TypeVar

from sklearn.pipeline import Pipeline

Step = TypeVar("Step")


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that do something, also those of pipelines within a pipeline."""
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in steps_of(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def last_step(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the estimator that ends a pipeline, and X as that one receives it."""
    *front, last = steps_of(estimator) or [estimator]
    for step in front if X is not None else []:
        X = step.transform(X)
    return last, X


def last_step_of(kind: type[Step], estimator: Any, X: Any = None) -> tuple[Step, Any]:
    """Return the same as :func:`last_step`, and refuse a step of another kind."""
    step, X = last_step(estimator, X)
    if not isinstance(step, kind):
        raise TypeError(
            f"This needs a {kind.__name__} of sklearn_rpca, or a Pipeline that ends in "
            f"one, not a {type(step).__name__}."
        )
    return step, X
