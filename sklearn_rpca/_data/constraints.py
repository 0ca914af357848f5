"""Checks of parameters. Holds the only private scikit-learn imports."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)
from sklearn.utils._param_validation import (
    validate_parameter_constraints as check_parameters,
)

from .._linear.dimension import Count

__all__ = [
    "HasMethods",
    "Interval",
    "StrOptions",
    "check_parameters",
    "validate_params",
]

COUNT = Interval(Integral, 1, None, closed="left")
REAL = Interval(Real, None, None, closed="neither")
WHOLE = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(RealNotInt, 0, 1, closed="neither")
MISSING = [StrOptions({"raise", "impute"})]
HALF_LIFE = [Interval(Real, 0, np.inf, closed="right"), None]


def check_component_count(n_components: Any, n_features: int) -> Count:
    """Return ``n_components`` as a plain int, float, "mle" or None."""
    if n_components is None or isinstance(n_components, str):
        return n_components
    if not isinstance(n_components, Integral):
        return float(n_components)
    if int(n_components) > n_features:
        raise ValueError(
            f"n_components={n_components} must be at most n_features={n_features}."
        )
    return int(n_components)
