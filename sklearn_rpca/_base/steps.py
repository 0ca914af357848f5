"""The steps of a pipeline, and what its last step receives."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from sklearn.pipeline import Pipeline

from .._data.frames import input_names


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
