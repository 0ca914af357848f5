"""The saved form of a model: arrays and plain values under a format version."""

from dataclasses import fields
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from .._numerics.records import RECORD_NAMES, RECORDS, reader
from .migrations import TAG, Saved, each_part, each_record, upgraded

FORMAT_VERSION = 4
PACKAGE = "sklearn_rpca"


def _public_class(name: str) -> Any:
    package = import_module(PACKAGE)
    return getattr(package, name, None) or getattr(package.pipeline, name, None)


def empty_estimator(name: str) -> Any:
    """Return an instance of a public class, for a saved state to be put into."""
    return object.__new__(_public_class(name))


# Pickles name this function and a public class, so every module is free to move.
empty_estimator.__module__ = PACKAGE


def is_public(cls: type) -> bool:
    """Tell whether a class is one that the package exports."""
    return _public_class(cls.__name__) is cls


def _pack(value: Any) -> Any:
    if type(value) in RECORD_NAMES:
        names = [item.name for item in fields(value) if item.init]
        parts = {name: getattr(value, name) for name in names}
        value = {TAG: RECORD_NAMES[type(value)], **parts}
    elif type(value) is SimpleNamespace:
        value = vars(value)
    elif type(value).__module__.startswith("pandas"):
        value = _packed_label(value)
    return each_part(_pack, value)


def _built(parts: Saved) -> Any:
    return RECORDS[parts.pop(TAG)](**parts)


def save(attributes: dict[str, Any]) -> Saved:
    """Return the saved form of an estimator's attributes."""
    return {"_format_version": FORMAT_VERSION, **_pack(attributes)}


def restore(cls: type, saved: Saved) -> dict[str, Any]:
    """Return the attributes that a saved form of ``cls`` stands for."""
    attributes = dict(saved)
    version = attributes.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format version {version} by a newer sklearn_rpca;"
            f" this release reads up to version {FORMAT_VERSION}. Upgrade sklearn_rpca."
        )
    public = next(filter(is_public, cls.__mro__), cls)
    return each_record(_built, upgraded(public.__name__, attributes, version))


def _packed_label(label: Any) -> Any:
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


@reader("pandas_label")
def pandas_label(kind: str, parts: list[Any], zone: str | None = None) -> Any:
    """Build a label from its saved form."""
    if kind not in ("Timestamp", "Timedelta", "Period", "Interval", "Index"):
        raise ValueError(f"A saved model holds an unknown kind of label, {kind!r}.")
    label = getattr(import_module("pandas"), kind)(*parts)
    return label if zone is None else label.tz_convert(zone)
