"""What every estimator shares: all-or-nothing updates, settings and saving."""

from collections.abc import Callable
from operator import is_
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from . import _persistence
from ._core.arrays import Array
from ._core.rows import Rows
from ._progress import CallbackSupportMixin, announce, reporting, with_callbacks
from ._validation import check_rows, check_weights

Report = Callable[[str], bool]
Learner = TypeVar("Learner", bound="StreamEstimator")


def _same_setting(old: Any, new: Any) -> bool:
    if isinstance(old, BaseEstimator):
        return type(old) is type(new)
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(
            _same_setting(old[k], new[k]) for k in old
        )
    return bool(np.array_equal(old, new))


def is_unchanged(estimator: Any, settings: dict[str, Any]) -> bool:
    """Tell quickly that the parameters are the very objects in ``settings``."""
    return all(map(is_, map(estimator.__dict__.get, settings), settings.values()))


class StreamEstimator(CallbackSupportMixin, BaseEstimator):
    """Learns on a shallow copy, and adopts it in one assignment when all went well.

    Subclasses replace ``_state`` and never write into its arrays. They read their
    parameters from ``_settings``, the validated values that the state was built with.
    """

    _state: Any
    _settings: dict[str, Any]
    # Parameters that may change between two calls of partial_fit.
    _adjustable: tuple[str, ...] = ("half_life", "verbose")
    n_features_in_: int
    n_samples_seen_: int

    def _start(self) -> None:
        """Set the state of a model that has seen no rows."""
        raise NotImplementedError

    def _fit_batch(self, rows: Rows, weights: Array | None, report: Report) -> None:
        """Learn a whole table, from the empty state."""
        raise NotImplementedError

    def _n_steps(self, rows: Rows) -> int | None:
        """Return the most steps that ``_fit_batch`` will report, if that is known."""
        return None

    def _copy(self: Learner) -> Learner:
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        return draft

    def _fresh_draft(self: Learner, X: Any) -> tuple[Learner, Rows]:
        self._validate_params()
        draft = self._copy()
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        draft._settings = self.get_params(deep=False)
        rows = check_rows(draft, X, reset=True)
        draft.n_samples_seen_ = 0
        draft._start()
        return draft, rows

    def _next_draft(self: Learner, X: Any) -> tuple[Learner, Rows]:
        if "_state" not in self.__dict__:
            return self._fresh_draft(X)
        draft = self._copy()
        if not is_unchanged(self, self._settings):
            draft._settings = self._compatible_settings(self._settings)
        return draft, check_rows(draft, X)

    def _compatible_settings(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters, if they can follow ``earlier`` ones in a stream."""
        self._validate_params()
        current = self.get_params(deep=False)
        for name, old in earlier.items():
            if name not in self._adjustable and not _same_setting(old, current[name]):
                raise ValueError(
                    f"{name} changed from {old!r} to {current[name]!r} in mid-stream. "
                    "Set it back, or call fit to start afresh."
                )
        return current

    def _adopt(self: Learner, draft: Learner, n_rows: int) -> Learner:
        draft.n_samples_seen_ += n_rows
        announce(draft, f"{draft.n_samples_seen_} rows seen")
        self.__dict__ = draft.__dict__
        return self

    @with_callbacks
    def _fitted_draft(self: Learner, X: Any, sample_weight: Any) -> tuple[Learner, int]:
        draft, rows = self._fresh_draft(X)
        weights = check_weights(sample_weight, rows)
        if weights is not None and not weights.any():
            raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
        with reporting(self, draft, draft._n_steps(rows), X) as report:
            draft._fit_batch(rows, weights, report)
        return draft, rows.shape[0]

    def _fitted_state(self) -> Any:
        try:
            return self.__dict__["_state"]
        except KeyError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' or "
                "'partial_fit' before using this estimator."
            ) from None

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return _persistence.save(self.__dict__)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(_persistence.restore(saved))
