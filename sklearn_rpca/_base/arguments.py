"""How the further arguments of a fit reach the estimator within a wrapper."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    get_routing_for_object,
)
from sklearn.utils.validation import has_fit_parameter

from .._data.tables import rows_at
from .._numerics.arrays import Array
from .containers import parts_of, takes

# The arguments that may be as long as the table, and yet do not belong to its rows.
_NOT_OF_ROWS = "_val", "_init", "classes", "eval_set", "eval_sample_weight", "callbacks"
_METHODS = "fit", "partial_fit", "score", "transform", "inverse_transform", "predict"


def at_rows(params: dict[str, Any], chosen: Array) -> dict[str, Any]:
    """Cut the arguments that have an entry for each row to those that a mask marks."""

    def is_of_rows(name: str, value: Any) -> bool:
        shape = (
            (len(value),)
            if isinstance(value, list | tuple)
            else getattr(value, "shape", ())
        )
        return shape[:1] == chosen.shape and not name.endswith(_NOT_OF_ROWS)

    return {
        name: rows_at(value, chosen) if is_of_rows(name, value) else value
        for name, value in params.items()
    }


def with_folds_at(estimator: Any, chosen: Array) -> Any:
    """Renumber an estimator's fixed folds, in place, for the rows that are marked."""
    places = np.cumsum(chosen) - 1

    def renumbered(fold: Any) -> Array:
        rows = np.arange(len(chosen))[np.asarray(fold)]
        return places[rows[chosen[rows]]]

    for name, cv in estimator.get_params().items():
        if name.rpartition("__")[2] != "cv":
            continue
        if isinstance(cv, PredefinedSplit):
            estimator.set_params(**{name: PredefinedSplit(cv.test_fold[chosen])})
        elif isinstance(cv, list | tuple):
            folds = [tuple(map(renumbered, split)) for split in cv]
            estimator.set_params(**{name: folds})
    return estimator


def weight_names(estimator: Any, method: str, insists: bool) -> list[str]:
    """Name the arguments that give weights to an estimator, or to each of its steps.

    A caller that ``insists`` names the final predictor whether or not it is known to
    take them. A search or an ensemble then hands them on, and any other raises.
    """
    if method == "partial_fit" and parts_of(estimator):
        return ["sample_weight"] * (insists or takes(estimator, "sample_weight"))
    if not isinstance(estimator, Pipeline):
        return ["sample_weight"] * (
            insists or has_fit_parameter(estimator, "sample_weight")
        )
    if get_config()["enable_metadata_routing"]:
        return ["sample_weight"]
    last = estimator.steps[-1][1]
    # A plain transformer that takes no weights leaves them to the other steps.
    insists &= not hasattr(last, "transform") or any(
        hasattr(last, name) for name in ("predict", "estimator", "estimators")
    )
    return [
        f"{name}__{key}"
        for name, step in parts_of(estimator).items()
        for key in weight_names(step, method, insists and step is last)
    ]


def _request_in(routing: MetadataRequest | MetadataRouter) -> MetadataRequest:
    """Return what an estimator asks for itself, and not for its parts or callbacks."""
    if not isinstance(routing, MetadataRouter):
        return routing
    own = dict(routing).get("$self_request")
    return own.router if own else MetadataRequest(owner=routing.owner)


def handed_on(own: MetadataRequest | MetadataRouter, estimator: Any) -> Any:
    """Return the routing of a wrapper that gives its estimator each argument as it is.

    What the wrapper itself has asked for counts where the estimator has not said.
    """
    routing = get_routing_for_object(estimator)
    merged = _request_in(routing)
    wanted = _request_in(own)
    for method in _METHODS:
        requests = getattr(merged, method)
        for name, alias in getattr(wanted, method).requests.items():
            if alias is not None and requests.requests.get(name) is None:
                requests.add_request(param=name, alias=alias)
    return merged if merged is routing else routing.add_self_request(merged)
