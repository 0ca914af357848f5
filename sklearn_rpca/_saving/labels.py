"""The saved form of the labels of pandas, whose own pickles do not last."""

import re
from importlib import import_module
from typing import Any

from .records import TAG, Saved

# pandas writes an offset with seconds, as zones had before 1900, but cannot read it.
_OFFSET = re.compile(r"([+-])(\d\d:\d\d:\d\d)$")


def packed_label(label: Any) -> Any:
    """Return the record of a pandas label or index, and any other value as it is."""
    kind = "Index" if hasattr(label, "tolist") else type(label).__name__
    if kind == "Index":
        parts = [label.tolist()]
    elif kind in ("Timestamp", "Timedelta"):
        parts = [label.isoformat()]
    elif kind == "Period":
        parts = [str(label.start_time), label.freqstr]
    elif kind == "Interval":
        parts = [label.left, label.right, label.closed]
    else:
        return label
    saved: Saved = {TAG: "pandas_label", "kind": kind, "parts": parts}
    if kind == "Timestamp":
        saved["zone"] = getattr(label.tz, "key", getattr(label.tz, "zone", None))
    return saved


def pandas_label(kind: str, parts: list[Any], zone: str | None = None) -> Any:
    """Build a label from its saved form."""
    if kind not in ("Timestamp", "Timedelta", "Period", "Interval", "Index"):
        raise ValueError(f"A saved model holds an unknown kind of label, {kind!r}.")
    pandas = import_module("pandas")
    if kind == "Timestamp" and (offset := _OFFSET.search(parts[0])):
        label = pandas.Timestamp(parts[0][: offset.start()], tz="UTC")
        label -= pandas.Timedelta(offset[0])
    else:
        label = getattr(pandas, kind)(*parts)
    return label if zone is None else label.tz_convert(zone)
