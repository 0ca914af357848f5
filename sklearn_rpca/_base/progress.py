"""Progress reports, to standard output and to scikit-learn's callbacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._numerics.rows import Report

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn before 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Stands in for the callback interface where there is none."""

    def with_callbacks(method: Any) -> Any:
        """Return the method as it is."""
        return method


__all__ = ["CallbackSupportMixin", "announce", "reporting", "with_callbacks"]


def announce(estimator: Any, message: str) -> None:
    """Print a line if the estimator is verbose."""
    if estimator._settings.get("verbose"):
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
