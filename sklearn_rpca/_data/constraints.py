"""Checks of parameters. Holds the only private scikit-learn imports."""

from numbers import Integral, Real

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

__all__ = [
    "HasMethods",
    "Interval",
    "StrOptions",
    "check_parameters",
    "validate_params",
]

COUNT = Interval(Integral, 1, None, closed="left")
WHOLE = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(RealNotInt, 0, 1, closed="neither")
