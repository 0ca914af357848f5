"""The one reading of the values of parameters, and of their defaults."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from inspect import Parameter, signature
from operator import is_
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

PACKAGE = "sklearn_rpca"


def public_class(name: str) -> Any:
    """Return the class that the package exports under a name, or None."""
    package = import_module(PACKAGE)
    return getattr(package, name, None) or getattr(package.pipeline, name, None)


def is_public(cls: type) -> bool:
    """Tell whether a class is one that the package exports."""
    return public_class(cls.__name__) is cls


@lru_cache
def defaults(cls: Any) -> dict[str, Any]:
    """Return the default parameters of the public classes behind ``cls``."""
    classes = filter(is_public, reversed(cls.__mro__))
    listed = [one for base in classes for one in signature(base).parameters.values()]
    return {
        one.name: one.default for one in listed if one.default is not Parameter.empty
    }


@lru_cache
def _names(cls: Any) -> list[str]:
    return cls._get_param_names()


def parameters_of(estimator: BaseEstimator) -> Any:
    """Return every parameter, also those that a subclass's constructor leaves out."""
    cls: type = type(estimator)
    inherited = {
        name: getattr(estimator, name, default)
        for name, default in defaults(cls).items()
    }
    # get_params reads the constructor's signature anew, which takes as long as a small
    # fit.
    return SimpleNamespace(
        **inherited | {name: getattr(estimator, name) for name in _names(cls)}
    )


def is_unchanged(estimator: BaseEstimator, settings: Mapping[str, object]) -> bool:
    """Tell quickly that the parameters are the very objects in ``settings``."""
    values = settings.values()
    return all(map(is_, map(estimator.__dict__.get, settings, values), values))


def same_setting(old: Any, new: Any) -> bool:
    """Tell whether two values of a parameter mean the same."""
    if old is new:
        return True
    if isinstance(old, FrozenEstimator) and isinstance(new, FrozenEstimator):
        return old.estimator is new.estimator
    # A generator moves on as it is used.
    if isinstance(old, BaseEstimator | np.random.RandomState | np.random.Generator):
        return type(old) is type(new)
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(
            same_setting(old[name], new[name]) for name in old
        )
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(same_setting, old, new))
    return bool(np.array_equal(old, new)) or repr(old) == repr(new) == "nan"
