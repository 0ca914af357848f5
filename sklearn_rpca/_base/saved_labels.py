"""Times and intervals of pandas as plain values, which skops can load too."""

from importlib import import_module
from typing import Any

from .._numerics.records import record
from .migrations import TAG


def packed_label(value: Any) -> Any:
    """Return the saved form of a pandas label, and any other value as it is."""
    kind = type(value).__name__
    if not type(value).__module__.startswith("pandas"):
        return value
    if hasattr(value, "tolist"):
        labels = [packed_label(label) for label in value.tolist()]
        return {TAG: "pandas_label", "kind": "Index", "parts": [labels]}
    if kind == "Timestamp":
        zone = getattr(value.tz, "key", getattr(value.tz, "zone", None))
        return {
            TAG: "pandas_label",
            "kind": kind,
            "parts": [value.isoformat()],
            "zone": zone,
        }
    if kind in ("Timedelta", "Period"):
        parts = (
            [value.isoformat()]
            if kind == "Timedelta"
            else [str(value.start_time), value.freqstr]
        )
        return {TAG: "pandas_label", "kind": kind, "parts": parts}
    if kind == "Interval":
        parts = [packed_label(value.left), packed_label(value.right), value.closed]
        return {TAG: "pandas_label", "kind": kind, "parts": parts}
    return value


@record("pandas_label")
def pandas_label(kind: str, parts: list[Any], zone: str | None = None) -> Any:
    """Build a label from its saved form."""
    if kind not in ("Timestamp", "Timedelta", "Period", "Interval", "Index"):
        raise ValueError(f"A saved model holds an unknown kind of label, {kind!r}.")
    label = getattr(import_module("pandas"), kind)(*parts)
    return label if zone is None else label.tz_convert(zone)
