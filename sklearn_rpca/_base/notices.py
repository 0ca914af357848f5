"""Warnings that a trial fit can hold back, without touching Python's global filters."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_QUIET = ContextVar("sklearn_rpca_quiet", default=False)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Raise a warning, unless this thread is within :func:`quietly`."""
    if not _QUIET.get():
        warnings.warn(message, category, stacklevel=3)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hold back the package's warnings: the final fit says what there is to say."""
    token = _QUIET.set(quiet or _QUIET.get())
    try:
        yield
    finally:
        _QUIET.reset(token)
