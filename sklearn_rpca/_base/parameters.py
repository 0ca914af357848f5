"""The one declaration of each parameter, and the one reading of their values."""

from collections.abc import Mapping
from functools import lru_cache
from inspect import Parameter, signature
from numbers import Integral, Real
from operator import is_
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data.constraints import (
    COUNT,
    FRACTION,
    POSITIVE,
    WHOLE,
    HasMethods,
    Interval,
    StrOptions,
)
from .persistence import is_public

_NON_NEGATIVE = Interval(Real, 0, None, closed="left")
_SWITCHES = "center copy keep_history normalize scale screen standardize whiten"
# What a parameter may be, in every estimator that has it.
CONSTRAINTS: dict[str, list[Any]] = {
    **{name: ["boolean"] for name in _SWITCHES.split()},
    "alpha": [FRACTION],
    "batch_size": [COUNT, None],
    "coef0": [Interval(Real, None, None, closed="neither")],
    "cutoff": [Interval(Real, 2, None, closed="left")],
    "degree": [_NON_NEGATIVE],
    "delay": [WHOLE],
    "error_scale": [POSITIVE, StrOptions({"auto"})],
    "estimator": [HasMethods(["fit", "transform"]), None],
    "fuzziness": [POSITIVE],
    "gamma": [POSITIVE, StrOptions({"scale"}), None],
    "half_life": [Interval(Real, 0, np.inf, closed="right"), None],
    "inputs": ["array-like", None],
    "kernel_params": [dict, None],
    "kernel_width": [POSITIVE, "array-like", None],
    "lags": [WHOLE],
    "max_iter": [COUNT],
    "max_rank": [COUNT, StrOptions({"auto"}), None],
    "membership_power": [Interval(Integral, 1, 2, closed="both")],
    "min_periods": [COUNT, None],
    "missing": [StrOptions({"raise", "impute"})],
    "n_components": [COUNT, FRACTION, StrOptions({"mle"}), None],
    "n_jobs": [Integral, None],
    "n_landmarks": [COUNT, StrOptions({"auto"}), None],
    "off_delay": [COUNT],
    "on_delay": [COUNT],
    "random_state": ["random_state"],
    "rotation": [StrOptions({"varimax", "promax"})],
    "signs": [StrOptions({"continuous", "anchored"})],
    "smoothing": [Interval(Real, 0, 1, closed="right"), None],
    "solver": [StrOptions({"auto", "eigh", "svd", "power"})],
    "support_fraction": [Interval(Real, 0.5, 1, closed="both")],
    "tol": [_NON_NEGATIVE],
    "verbose": ["verbose"],
    "window": [COUNT],
}


@lru_cache
def defaults(cls: Any) -> dict[str, Any]:
    """Return the default parameters of the public classes behind ``cls``."""
    classes = filter(is_public, reversed(cls.__mro__))
    listed = [one for base in classes for one in signature(base).parameters.values()]
    return {
        one.name: one.default for one in listed if one.default is not Parameter.empty
    }


def parameters_of(estimator: BaseEstimator) -> Any:
    """Return every parameter, also those that a subclass's constructor leaves out."""
    cls: type = type(estimator)
    inherited = {
        name: getattr(estimator, name, default)
        for name, default in defaults(cls).items()
    }
    return SimpleNamespace(**inherited | estimator.get_params(deep=False))


def is_unchanged(estimator: BaseEstimator, settings: Mapping[str, object]) -> bool:
    """Tell quickly that the parameters are the very objects in ``settings``."""
    values = settings.values()
    return all(map(is_, map(estimator.__dict__.get, settings, values), values))


def same_setting(old: Any, new: Any) -> bool:
    """Tell whether two values of a parameter mean the same."""
    if isinstance(old, BaseEstimator):
        return type(old) is type(new)
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(
            same_setting(old[name], new[name]) for name in old
        )
    return bool(np.array_equal(old, new))
