"""How a pipeline or a column transformer finds, addresses and guards its learners."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from ..exceptions import warn
from .estimator import StreamEstimator

_PLAIN = {bool, int, float, str, type(None), np.float64, np.int64}


def learns(step: Any) -> bool:
    """Tell whether a step can take chunks."""
    # A frozen step hands every unknown attribute on to the estimator inside it.
    return hasattr(step, "partial_fit") and not isinstance(step, FrozenEstimator)


def is_fitted(step: Any) -> bool:
    """Tell whether a step is fitted, or needs no fit."""
    try:
        check_is_fitted(step)
    except NotFittedError:
        return False
    return True


def parts_of(step: Any) -> dict[str, Any]:
    """Return by name the estimators in a pipeline, union or column transformer."""
    for listing in "steps", "transformer_list", "transformers_", "transformers":
        if parts := getattr(step, "__dict__", {}).get(listing):
            return {name: part for name, part, *_ in parts if hasattr(part, "fit")}
    return {}


def _learners(step: Any) -> list[Any]:
    """List the estimators, at any depth, that have ``partial_fit`` of their own."""
    within = [one for part in parts_of(step).values() for one in _learners(part)]
    return within or [step] * learns(step)


@lru_cache
def _arguments(cls: Any) -> frozenset[str]:
    return frozenset(signature(cls.partial_fit).parameters)


def takes(step: Any, argument: str) -> bool:
    """Tell whether some learner within a step takes an argument with its chunks."""
    if getattr(step, "_hands_on", False):
        return takes(step.estimator, argument)
    if not learns(step):
        return False
    if parts := parts_of(step):
        return any(takes(part, argument) for part in parts.values())
    cls: type = type(step)
    return argument in _arguments(cls)


def _attributes(learner: Any) -> dict[str, Any]:
    """Return a copy of a learner's attributes, which its next chunk cannot change."""
    attributes = dict(vars(learner))
    if isinstance(learner, StreamEstimator):
        return attributes
    # Leaving out the plain values saves most of the time.
    mutable = {name: one for name, one in attributes.items() if type(one) not in _PLAIN}
    return attributes | deepcopy(mutable)


def _snapshots(step: Any) -> list[tuple[Any, dict[str, Any]]]:
    """List a step and all that can change within it, each with its attributes."""
    if not learns(step):
        return []
    if not hasattr(step, "transformers") and not hasattr(step, "steps"):
        return [(step, _attributes(step))]
    within = [one for part in parts_of(step).values() for one in _snapshots(part)]
    attributes = {
        name: [*value] if type(value) is list else value
        for name, value in vars(step).items()
    }
    return [(step, attributes), *within]


def routed(whole: Any, params: dict[str, Any]) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the arguments for each method of each part."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(whole, "partial_fit", **params)
    parts = parts_of(whole)
    arguments: dict[str, Any] = {
        name: {"partial_fit": {}, "transform": {}} for name in parts
    }
    # An argument addressed to one part overrides the one given to all.
    for key in sorted(params, key=lambda key: "__" in key):
        address, _, argument = key.partition("__")
        if argument:
            takers = [address] if learns(parts.get(address)) else []
        else:
            takers = [name for name, part in parts.items() if takes(part, key)]
            # The predictor must not train without the weights. It raises if it has to.
            if key == "sample_weight" and hasattr(whole, "predict"):
                takers += [name for name in [*parts][-1:] if learns(parts[name])]
        if not takers:
            raise TypeError(f"No step's partial_fit takes the argument {key!r}.")
        for name in takers:
            arguments[name]["partial_fit"][argument or key] = params[key]
    return arguments


@contextmanager
def all_or_nothing(whole: Any) -> Iterator[None]:
    """Put every learner back as it was, if one of them fails."""
    for name, part in parts_of(whole).items():
        if not learns(part) and _learners(part):
            warn(
                f"{name!r} is a {type(part).__name__}, so the estimators within it "
                "learn nothing from these rows. Use StreamingPipeline or "
                "StreamingColumnTransformer, or say so with FrozenEstimator.",
                UserWarning,
            )
    snapshots = _snapshots(whole)
    try:
        yield
    except BaseException:
        for learner, attributes in snapshots:
            learner.__dict__ = attributes
        raise


def with_streaming_routes(router: Any) -> Any:
    """Add the routes of ``partial_fit`` to a container's own."""
    for _, route in router:
        route.mapping.add(caller="partial_fit", callee="partial_fit")
        route.mapping.add(caller="partial_fit", callee="transform")
    return router
