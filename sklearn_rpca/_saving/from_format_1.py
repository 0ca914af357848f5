"""From format 1, which release 0.1.0 wrote, to the records of format 2."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._linear.moments import Moments
from .._linear.tables import with_rows
from .._numerics.arrays import Array
from .._numerics.rows import LocalRows
from .._numerics.weights import Discounts, Weights
from .._robust.descent import FuzzyRule
from .._robust.model import RobustModel
from .._robust.rf_pca2 import RowwiseMethod
from .._robust.sample import Sample
from .._robust.stream import RobustStream, SettledSample
from .._robust.summary import stand_ins
from .from_format_4 import with_column_squares
from .records import TAG, Builders, Saved

_RENAMED_RECORDS = {
    "expansion": "kernel_subspace",
    "gate": "inlier_region",
    "reservoir": "coreset",
    "softness": "membership_function",
    "waiting_room": "delay_buffer",
    "watch": "monitor_state",
}
_RENAMED_FIELDS = {
    "expansion": "subspace",
    "gate": "region",
    "reservoir": "coreset",
    "room": "buffer",
    "softness": "membership_function",
    "spread": "scatter",
}


def record_step(old: Saved) -> Saved:
    """Return a record under its names in format 2."""
    parts = {_RENAMED_FIELDS.get(name, name): part for name, part in old.items()}
    parts[TAG] = _RENAMED_RECORDS.get(old[TAG], old[TAG])
    if parts[TAG] == "moments":
        parts["correction"] = parts.pop("squared_weight") / (parts["weight"] or 1.0)
    return parts


def _hold(state: Saved, result: Any) -> None:
    state["last"] = {TAG: "last_result", "value": result, "stale": state.pop("stale")}


def _linear(saved: Saved) -> None:
    _hold(saved["_state"], saved["_state"]["last"])


def _recursive(saved: Saved) -> None:
    state = saved["_state"]
    values = state.pop("values")
    basis = state.pop("basis")
    _hold(state, None if basis is None else (values, basis))


def _kernel(saved: Saved) -> None:
    state = saved["_state"]
    _hold(state, state["last"])
    if (model := state["last"]["value"]) and model["density"]:
        basis = model["subspace"]["basis"]
        reference = model["density"]["reference"]
        if not np.array_equal(basis, reference):
            model["landmarks"] = np.array(
                [(reference == row).all(axis=1).argmax() for row in basis]
            )
    state["weight"] = float(state["coreset"]["weights"] @ state["coreset"]["discounts"])


def _monitor(saved: Saved) -> None:
    """Move the model, the scales and the limits from the attributes into the state."""
    old = saved["_state"]
    settings = saved["_settings"]
    model = saved.pop("estimator_")
    buffer = old["buffer"]
    center = saved.pop("center_")
    buffer["recent_alarms"] = np.ones(
        min(buffer["n_refused"], len(buffer["recent"])), bool
    )
    saved["_state"] = {
        TAG: "monitor_state",
        "rules": {
            TAG: "monitor_rules",
            "n_components": saved["_template_settings_"]["n_components"],
            "alpha": settings["alpha"],
            "scale": settings["scale"],
        },
        "chain": {
            TAG: "chain",
            "model": model,
            "center": center,
            "scale": saved.pop("scale_"),
            "first_scale": old["first_scale"] if settings["scale"] else None,
        },
        "limits": {
            TAG: "limits",
            "t2": old["t2_limit"],
            "q": old["q_limit"],
            "follows_theory": True,
            "gated": old["gated"],
        },
        "in_force": (saved.pop("t2_limit_"), saved.pop("q_limit_")),
        "buffer": buffer,
        "past": np.empty((0, len(center))),
        "levels": np.zeros(2),
        "pending": np.empty((0, len(center))),
        "first_rows": old["first_rows"],
        "n_calibrated": old["n_calibrated"],
    }


MODEL_STEPS = {
    "StreamingPCA": _linear,
    "RecursivePCA": _recursive,
    "ModifiedRecursivePCA": _recursive,
    "RobustFuzzyPCA": _linear,
    "RobustKernelFuzzyPCA": _kernel,
    "PCAMonitor": _monitor,
}


def _robust_stream(
    n_components: float | None,
    rule: FuzzyRule,
    support: float,
    screened: bool,
    rows: Array,
    weights: Weights,
    discounts: Discounts,
    fade: float,
    regimes: tuple[tuple[Moments, RobustModel], ...],
    **outcome: Any,
) -> RobustStream[RobustModel]:
    """Make the heavier regime an epoch, and the rows that waited a sample."""
    method = RowwiseMethod(n_components, rule, support, screened)
    present = weights * discounts > 0
    sample = Sample.of(rows[present], weights[present], np.log(discounts[present]), 0)
    if regimes:
        moments, model = regimes[0]
        moments = moments.decayed(fade)
        sample = sample.joined(stand_ins(moments, None, len(sample)))
        if len(rows):
            trust = discounts * model.memberships(rows) ** rule.power
            moments = with_rows(moments, LocalRows(rows), weights, trust)
    empty = RobustStream.empty(method, rows.shape[1])
    state = replace(empty, settled=SettledSample(sample), n_rows=len(sample), **outcome)
    if regimes and len(sample):
        state.has_stand_ins = True
        state.pool_as(moments, model)
    return with_column_squares(state)


BUILDERS: Builders = {
    "regime": lambda moments, model: (moments, model),
    "robust_stream": _robust_stream,
}
