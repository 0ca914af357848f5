"""The steps that turn a saved model of an older format into today's state, once.

A step sees the saved form: an estimator's attributes, with records as tagged
dictionaries. An inner estimator is today's already. A new parameter needs no step, nor
does a new field with a default.
"""

from dataclasses import replace

from . import from_format_1, from_format_4
from .records import TAG, Builders, Saved, built, each_record


def _record_of_format_2(parts: Saved) -> Saved:
    if "mender" in parts:
        parts["imputer"] = parts.pop("mender")
    return parts


def _record_of_format_3(parts: Saved) -> Saved:
    if parts[TAG] == "limits":
        parts.pop("saturates", None)
    if parts[TAG] == "monitor_state":
        parts.pop("left_out", None)
        process = parts["chain"]
        model = process["model"]
        if process.get("regression"):
            # Its scales are those of the residuals, which the moments cannot renew.
            process["first_scale"] = None
        elif model._takes_moments() and model._settings.center:
            moments = model._state.moments.expected().rescaled(1 / process["scale"])
            process["regression"] = {
                TAG: "lag_regression",
                "moments": replace(moments, mean=moments.mean + process["center"]),
                "n_features": len(moments.mean),
            }
    return parts


# For each format, the step that takes any of its records to the next format.
_RECORD_STEPS = {
    1: from_format_1.record_step,
    2: _record_of_format_2,
    3: _record_of_format_3,
    4: from_format_4.record_step,
}


def upgraded(name: str, saved: Saved, version: int, builders: Builders) -> Saved:
    """Return today's attributes for a saved model of the public class ``name``."""
    fitted = "_state" in saved
    for older in range(version, len(_RECORD_STEPS) + 1):
        saved = each_record(_RECORD_STEPS[older], saved)
        if fitted and older == 1:
            from_format_1.MODEL_STEPS[name](saved)
    attributes = built(
        builders | from_format_1.BUILDERS | from_format_4.BUILDERS, saved
    )
    if fitted and name in from_format_4.MODEL_STEPS:
        from_format_4.MODEL_STEPS[name](attributes)
    if (known := attributes.pop("_for_training_", None)) is not None:
        # A learner has been trained on that earlier model's features.
        known._hold_steady(is_scaled=False, is_new=False)
        attributes["_steady_"] = replace(known._steady_, is_stale=True)
    return attributes
