"""What surrounds a call that learns: a lock, and reports of its progress."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import finalize

from .._numerics.rows import Report

Method = TypeVar("Method", bound=Callable[..., Any])

# Kept outside the models, so that pickling, cloning and copying never meet a lock.
_LOCKS: dict[int, RLock] = {}
if hasattr(os, "register_at_fork"):
    # The threads that held them do not exist in a child, and had committed nothing.
    os.register_at_fork(after_in_child=_LOCKS.clear)
try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn before 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Stands in for the callback interface where there is none."""

    def with_callbacks(method: Any) -> Any:
        """Return the method as it is."""
        return method


__all__ = ["CallbackSupportMixin", "with_callbacks"]


def in_turn(method: Method) -> Method:
    """Make a method wait while another thread changes the same model."""

    @wraps(method)
    def waiting(self: Any, *args: Any, **kwargs: Any) -> Any:
        lock = _LOCKS.get(id(self))
        if lock is None:
            lock = _LOCKS.setdefault(id(self), RLock())
            finalize(self, _LOCKS.pop, id(self), None)
        with lock:
            return method(self, *args, **kwargs)

    return cast(Method, waiting)


def announce(estimator: Any, message: str) -> None:
    """Print a line if the estimator is verbose."""
    if getattr(estimator._settings, "verbose", 0):
        print(f"[{type(estimator).__name__}] {message}", flush=True)


@contextmanager
def reporting(
    estimator: Any, draft: Any, n_steps: int | None, X: object, y: object
) -> Iterator[Report]:
    """Yield a function that reports one step, and returns whether to stop early."""
    root = None
    if getattr(estimator, "_skl_callbacks", None):
        root = estimator._init_callback_context(max_subtasks=n_steps)
        root.call_on_fit_task_begin(estimator=estimator, X=X, y=y)

    def report(message: str) -> bool:
        announce(draft, message)
        if root is None:
            return False
        step = root.subcontext(task_name="step")
        step.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
        return step.call_on_fit_task_end(estimator=estimator, X=X, y=y)

    yield report
    if root is not None:
        root.call_on_fit_task_end(
            estimator=estimator, X=X, y=y, reconstruction_attributes=vars(draft)
        )
