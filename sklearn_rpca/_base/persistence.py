"""The saved form of a model: arrays and plain values under a format version."""

from dataclasses import fields
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._numerics.records import RECORD_NAMES, RECORDS, record
from .migrations import TAG, upgraded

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
        packed = {name: _pack(getattr(value, name)) for name in names}
        return {TAG: RECORD_NAMES[type(value)], **packed}
    if type(value) in (list, tuple):
        return type(value)(map(_pack, value))
    if type(value) is SimpleNamespace:
        value = vars(value)
    if type(value) is dict:
        return {key: _pack(part) for key, part in value.items()}
    return packed_label(value)


def _unpack(value: Any) -> Any:
    if isinstance(value, dict) and TAG in value:
        parts = {name: _unpack(part) for name, part in value.items() if name != TAG}
        return RECORDS[value[TAG]](**parts)
    if type(value) in (list, tuple):
        return type(value)(map(_unpack, value))
    if type(value) is dict:
        return {key: _unpack(part) for key, part in value.items()}
    return np.asarray(value) if isinstance(value, np.memmap) else value


def save(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the saved form of an estimator's attributes."""
    packed = {name: _pack(value) for name, value in attributes.items()}
    return {"_format_version": FORMAT_VERSION, **packed}


def restore(cls: type, saved: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that a saved form of ``cls`` stands for."""
    attributes = dict(saved)
    version = attributes.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format version {version} by a newer sklearn_rpca;"
            f" this release reads up to version {FORMAT_VERSION}. Upgrade sklearn_rpca."
        )
    attributes = upgraded(cls, attributes, version)
    return {name: _unpack(value) for name, value in attributes.items()}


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
