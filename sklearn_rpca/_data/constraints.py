"""Checks of parameters. Holds the only private scikit-learn imports."""

from numbers import Integral, Real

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
NON_NEGATIVE = Interval(Real, 0, None, closed="left")

# What several estimators share.
N_COMPONENTS = [COUNT, FRACTION, StrOptions({"mle"}), None]
HALF_LIFE = [Interval(Real, 0, np.inf, closed="right"), None]
MISSING = [StrOptions({"raise", "impute"})]
TRANSFORMER = [HasMethods(["fit", "transform"]), None]
SUPPORT_FRACTION = [Interval(Real, 0.5, 1, closed="both")]
ERROR_SCALE = [POSITIVE, StrOptions({"auto"})]
MEMBERSHIP_POWER = [Interval(Integral, 1, 2, closed="both")]
