"""The warning that the estimators raise about data."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

__all__ = ["DataWarning"]

_QUIET = ContextVar("sklearn_rpca_quiet", default=False)
# A warning points at the first line outside these packages.
_LIBRARIES = {"sklearn_rpca", "sklearn", "joblib", "contextlib"}


class DataWarning(UserWarning):
    """The data may make a result misleading, as when many rows are refused.

    The message names what was seen and a remedy. Filter this class to silence such
    warnings, or to turn them into errors.

    See Also
    --------
    sklearn.exceptions.ConvergenceWarning : Raised when an iteration has not settled.
    """


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the caller's line, unless this thread is within :func:`quietly`."""
    if _QUIET.get():
        return
    frame = sys._getframe()
    level = 1
    while (
        frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES
    ):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hold back a trial fit's warnings, without touching Python's global filters."""
    token = _QUIET.set(quiet or _QUIET.get())
    try:
        yield
    finally:
        _QUIET.reset(token)
