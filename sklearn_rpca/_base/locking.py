"""Calls that change one model take turns."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import finalize

Method = TypeVar("Method", bound=Callable[..., Any])

# Kept outside the models, so that pickling, cloning and copying never meet a lock.
_LOCKS: dict[int, RLock] = {}
if hasattr(os, "register_at_fork"):
    # The threads that held them do not exist in a child, and had committed nothing.
    os.register_at_fork(after_in_child=_LOCKS.clear)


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
