"""Steps from each older saved format to the next, for each class.

A step sees the saved form: an estimator's attributes, with records as tagged
dictionaries. A new parameter needs no step, nor does a new field with a default.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.eigen import leading_eigenpairs
from .._numerics.records import record

TAG = "__record__"
Saved = dict[str, Any]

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


def each_part(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the parts of a list, tuple or dictionary; leave all else."""
    if type(value) in (list, tuple):
        return type(value)(map(function, value))
    if type(value) is dict:
        return {key: function(part) for key, part in value.items()}
    return value


def each_record(step: Callable[[Saved], Any], value: Any) -> Any:
    """Pass every record within a saved value through ``step``, the inner ones first.

    A memory map becomes a plain view on the way.
    """
    value = each_part(partial(each_record, step), value)
    if isinstance(value, dict) and TAG in value:
        return step(value)
    return np.asarray(value) if isinstance(value, np.memmap) else value


def _record_of_format_1(old: Saved) -> Saved:
    parts = {_RENAMED_FIELDS.get(name, name): part for name, part in old.items()}
    parts[TAG] = _RENAMED_RECORDS.get(old[TAG], old[TAG])
    if parts[TAG] == "moments":
        parts["correction"] = parts.pop("squared_weight") / (parts["weight"] or 1.0)
    return parts


def _record_of_format_2(parts: Saved) -> Saved:
    if "mender" in parts:
        parts["imputer"] = parts.pop("mender")
    if parts[TAG] == "cell_model":
        parts["least_trust"] = 0.1
    return parts


def _record_of_format_3(parts: Saved) -> Saved:
    if parts[TAG] == "kernel_stream":
        parts["scores_background"] = True
    if parts[TAG] == "limits":
        parts.pop("saturates", None)
    if parts[TAG] == "monitor_state":
        parts.pop("left_out", None)
        chain = parts["chain"]
        model = chain["model"]
        if chain.get("regression"):
            # Its limits hold for the scales of the residuals, so those stay.
            chain["first_scale"] = None
        elif model._takes_moments() and model._settings.center:
            moments = model._state.moments.expected().rescaled(1 / chain["scale"])
            chain["regression"] = {
                TAG: "lag_regression",
                "moments": replace(moments, mean=moments.mean + chain["center"]),
                "n_features": len(moments.mean),
            }
    return parts


def _hold(state: Saved, result: Any) -> None:
    state["last"] = {TAG: "last_result", "value": result, "stale": state.pop("stale")}


def _linear(saved: Saved) -> None:
    """Leave the two regimes of a robust stream to ``_robust/migration.py``."""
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
            "trims": False,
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


# For each format, the step that takes any of its records to the next format.
_RECORD_STEPS = {1: _record_of_format_1, 2: _record_of_format_2, 3: _record_of_format_3}
# For each format, and each class that needs one, the step for a whole fitted model.
_MODEL_STEPS: dict[tuple[int, str], Callable[[Saved], None]] = {
    (1, "StreamingPCA"): _linear,
    (1, "RecursivePCA"): _recursive,
    (1, "ModifiedRecursivePCA"): _recursive,
    (1, "RobustFuzzyPCA"): _linear,
    (1, "RobustKernelFuzzyPCA"): _kernel,
    (1, "PCAMonitor"): _monitor,
}


def upgraded(name: str, saved: Saved, version: int) -> Saved:
    """Return a saved model of the public class ``name`` in the present format."""
    for older, step in _RECORD_STEPS.items():
        if older >= version:
            saved = each_record(step, saved)
            if "_state" in saved and (older, name) in _MODEL_STEPS:
                _MODEL_STEPS[older, name](saved)
    return saved


@record("rare_tags")
class RareTags:
    """Columns that a monitor of format 3 ignores within their range."""

    places: Array
    usual: Array
    lows: Array
    highs: Array

    def stilled(self, rows: Array) -> Array:
        """Return rows in which a value within its range has become the usual one."""
        rows, values = rows.copy(), rows[:, self.places]
        excess = values - np.clip(values, self.lows, self.highs)
        rows[:, self.places] = self.usual + excess
        return rows


def with_added_floors(model: Subspace, floors: Array) -> Subspace:
    """Add a sum of squares for each column, as the T² of a monitor of format 3 does."""
    if not len(axes := model.axes):
        return model
    values, turn = leading_eigenpairs(np.diag(model.values) + axes * floors @ axes.T)
    return replace(model, axes=turn @ axes, values=values)
