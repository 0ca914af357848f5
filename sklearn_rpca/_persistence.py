"""The saved form of a model: arrays and plain values under a format version."""

from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from ._core.density import Density
from ._core.expansion import Expansion
from ._core.fuzzy import FuzzyRule, Softness
from ._core.kernel import Kernel
from ._core.kernel_stream import KernelStream
from ._core.limits import RunningLimit
from ._core.moments import Moments
from ._core.recursion import Recursion
from ._core.reservoir import Reservoir
from ._core.robust import RobustModel
from ._core.robust_kernel import KernelModel, KernelRecipe
from ._core.robust_stream import Regime, RobustStream
from ._core.running import RunningPCA
from ._core.screen import Gate
from ._core.spread import Scatter, Sketch
from ._core.subspace import Subspace
from ._core.waiting import WaitingRoom
from ._core.watch import Watch

FORMAT_VERSION = 1

# These names and the records' field names are the format. Changing one needs a new
# version, and a step in `restore` that upgrades the older form.
_RECORDS: dict[str, Any] = {
    "density": Density,
    "expansion": Expansion,
    "fuzzy_rule": FuzzyRule,
    "gate": Gate,
    "kernel": Kernel,
    "kernel_model": KernelModel,
    "kernel_recipe": KernelRecipe,
    "kernel_stream": KernelStream,
    "moments": Moments,
    "recursion": Recursion,
    "regime": Regime,
    "reservoir": Reservoir,
    "robust_model": RobustModel,
    "robust_stream": RobustStream,
    "running": RunningPCA,
    "running_limit": RunningLimit,
    "scatter": Scatter,
    "sketch": Sketch,
    "softness": Softness,
    "subspace": Subspace,
    "waiting_room": WaitingRoom,
    "watch": Watch,
}
_NAMES = {record: name for name, record in _RECORDS.items()}
_TAG = "__record__"

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Make pickles name a class by its public path, so that its module can move."""
    cls.__module__ = "sklearn_rpca"
    return cls


def _pack(value: Any) -> Any:
    if type(value) in _NAMES:
        packed = {item.name: _pack(getattr(value, item.name)) for item in fields(value)}
        return {_TAG: _NAMES[type(value)], **packed}
    if type(value) in (list, tuple):
        return type(value)(map(_pack, value))
    return value


def _unpack(value: Any) -> Any:
    if isinstance(value, dict) and _TAG in value:
        parts = {name: _unpack(part) for name, part in value.items() if name != _TAG}
        return _RECORDS[value[_TAG]](**parts)
    if type(value) in (list, tuple):
        return type(value)(map(_unpack, value))
    return np.asarray(value) if isinstance(value, np.memmap) else value


def save(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the saved form of an estimator's attributes."""
    packed = {name: _pack(value) for name, value in attributes.items()}
    return {"_format_version": FORMAT_VERSION, **packed}


def restore(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that a saved form stands for."""
    attributes = dict(saved)
    version = attributes.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format version {version} by a newer sklearn_rpca;"
            f" this release reads up to version {FORMAT_VERSION}. Upgrade sklearn_rpca."
        )
    return {name: _unpack(value) for name, value in attributes.items()}
