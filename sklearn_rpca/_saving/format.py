"""The saved form of a model: arrays and plain values under a format version."""

from dataclasses import fields
from types import SimpleNamespace
from typing import Any

from .._base.parameters import PACKAGE, is_public, public_class
from .._linear.scatter import Factored
from .labels import packed_label, pandas_label
from .migrations import upgraded
from .records import RECORDS, TAG, Builders, Saved, built, each_part

FORMAT_VERSION = 5
_TAGS = {cls: tag for tag, cls in RECORDS.items()}


def empty_estimator(name: str) -> Any:
    """Return an instance of a public class, for a saved state to be put into."""
    return object.__new__(public_class(name))


# Pickles name this function and a public class, so every module is free to move.
empty_estimator.__module__ = PACKAGE


def _mapping(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, values))


_BUILDERS: Builders = {**RECORDS, "pandas_label": pandas_label, "mapping": _mapping}


def _packed(value: Any) -> Any:
    if isinstance(value, Factored):
        value = value.rotated()
    if type(value) in _TAGS:
        names = [item.name for item in fields(value) if item.init]
        parts = {name: getattr(value, name) for name in names}
        value = {TAG: _TAGS[type(value)], **parts}
    elif type(value) is SimpleNamespace:
        value = vars(value)
    elif type(value) is dict and not all(type(key) is str for key in value):
        # skops writes a key as text, and reads "False" back as True.
        value = {TAG: "mapping", "keys": [*value], "values": [*value.values()]}
    elif type(value).__module__.startswith("pandas"):
        value = packed_label(value)
    return each_part(_packed, value)


def save(attributes: dict[str, Any]) -> Saved:
    """Return the saved form of an estimator's attributes."""
    return {"_format_version": FORMAT_VERSION, **_packed(attributes)}


def restore(cls: type, saved: Saved) -> dict[str, Any]:
    """Return the attributes that a saved form of ``cls`` stands for."""
    attributes = dict(saved)
    version = attributes.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format version {version} by a newer sklearn_rpca;"
            f" this release reads up to version {FORMAT_VERSION}. Upgrade sklearn_rpca."
        )
    if version == FORMAT_VERSION:
        return built(_BUILDERS, attributes)
    public = next(filter(is_public, cls.__mro__), cls)
    return upgraded(public.__name__, attributes, version, _BUILDERS)
