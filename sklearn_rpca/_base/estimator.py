"""What every estimator shares: all-or-nothing updates, settings and saving."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, SupportsIndex, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._data.constraints import check_parameters
from .._data.validation import Table, check_rows
from .._data.weights import RowsMoved, paired
from .._numerics.rows import WITH_GAPS, Reading, Report, Rows
from .._numerics.weights import Weights
from . import persistence
from .parameters import defaults, is_unchanged, parameters_of, same_setting
from .progress import CallbackSupportMixin, announce, reporting, with_callbacks
from .settings import Settings

Learner = TypeVar("Learner", bound="StreamEstimator[Any]")
State = TypeVar("State")

_NO_GAPS = Reading(remedy='To work with gaps, set missing="impute".')


def reading_for(missing: str) -> Reading:
    """Return how rows are read under the parameter ``missing``."""
    return WITH_GAPS if missing == "impute" else _NO_GAPS


class StreamEstimator(CallbackSupportMixin, BaseEstimator, Generic[State]):
    """Learns on a shallow copy, and commits it in one assignment when all went well.

    Subclasses replace ``_state`` and never write into its arrays. They read their
    parameters from ``_settings``, the validated values that the state was built with.
    """

    _state: State
    _settings: Settings
    # Parameters that may change between two calls of partial_fit.
    _adjustable: tuple[str, ...] = ("half_life", "verbose")
    _parameter_constraints: dict[str, list[Any]]
    n_features_in_: int
    n_samples_seen_: int

    def _start(self) -> None:
        """Set the state of a model that has seen no rows."""
        raise NotImplementedError

    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        """Learn a whole table, from the empty state."""
        raise NotImplementedError

    def _refuse_unfit(self, rows: Rows) -> None:
        """Raise if ``fit`` cannot serve this table, though a stream might grow to."""

    def _n_steps(self, rows: Rows) -> int | None:
        """Return the most steps that ``_fit_batch`` will report, if that is known."""
        return None

    def _checked_parameters(self) -> Any:
        settings = parameters_of(self)
        check_parameters(self._parameter_constraints, settings, type(self).__name__)
        return settings

    def _reading(self) -> Reading:
        """Return whether gaps pass, and the way out where they do not."""
        raise NotImplementedError

    def _makes_passes(self) -> bool:
        """Tell whether ``_fit_batch`` may read the rows more than once."""
        return True

    def _copy(self: Learner) -> Learner:
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        return draft

    def _fresh_draft(self: Learner, X: Table) -> tuple[Learner, Rows]:
        draft = self._copy()
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        draft._settings = self._checked_parameters()
        rows = check_rows(draft, X, reset=True)
        draft.n_samples_seen_ = 0
        draft._start()
        return draft, rows

    def _next_draft(self: Learner, X: Table) -> tuple[Learner, Rows]:
        if "_state" not in self.__dict__:
            return self._fresh_draft(X)
        draft = self._copy()
        if not is_unchanged(self, self._settings):
            draft._settings = self._compatible_settings(self._settings)
        return draft, check_rows(draft, X)

    def _learnt(
        self: Learner,
        drafted: Callable[[Table], tuple[Learner, Rows]],
        X: Table,
        sample_weight: Any,
        learn: Callable[[Learner, Rows, Weights | None], int],
    ) -> tuple[Learner, int]:
        """Let a draft learn the rows of X, each with its weight, and count them."""

        def attempt(hold: bool) -> tuple[Learner, int]:
            draft, rows = drafted(X)
            return draft, learn(draft, *paired(rows, X, sample_weight, hold))

        try:
            return attempt(hold=False)
        except RowsMoved:
            return attempt(hold=True)

    def _update(self, rows: Rows, weights: Weights | None) -> None:
        """Learn one chunk."""
        raise NotImplementedError

    def _updated_draft(
        self: Learner, X: Table, sample_weight: Any
    ) -> tuple[Learner, int]:
        def learn(draft: Learner, rows: Rows, weights: Weights | None) -> int:
            draft._update(rows, weights)
            return rows.shape[0]

        return self._learnt(self._next_draft, X, sample_weight, learn)

    def _compatible_settings(self, earlier: Mapping[str, object]) -> Any:
        """Return the parameters, if they can follow ``earlier`` ones in a stream."""
        current = self._checked_parameters()
        for name, old in earlier.items():
            if name not in self._adjustable and not same_setting(old, current[name]):
                raise ValueError(
                    f"{name} changed from {old!r} to {current[name]!r} in mid-stream. "
                    "Set it back, or call fit to start afresh."
                )
        return current

    def _commit(self: Learner, draft: Learner, n_rows: int) -> Learner:
        draft.n_samples_seen_ += n_rows
        announce(draft, f"{draft.n_samples_seen_} rows seen")
        self.__dict__ = draft.__dict__
        return self

    @with_callbacks
    def _fitted_draft(
        self: Learner, X: Table, y: object, sample_weight: ArrayLike | None
    ) -> tuple[Learner, int]:
        def learn(draft: Learner, rows: Rows, weights: Weights | None) -> int:
            draft._refuse_unfit(rows)
            if weights is not None and not weights.any():
                raise ValueError(
                    "Every sample_weight is zero, so there is nothing to fit."
                )
            with reporting(self, draft, draft._n_steps(rows), X, y) as report:

                def job(rows: Rows) -> int:
                    draft._fit_batch(rows, weights, report)
                    return rows.shape[0]

                return rows.repeatably(job) if draft._makes_passes() else job(rows)

        return self._learnt(self._fresh_draft, X, sample_weight, learn)

    def _fitted_state(self) -> State:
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
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "impute"
        return tags

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not persistence.is_public(type(self)):
            return super().__reduce_ex__(protocol)
        return persistence.empty_estimator, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return persistence.save(self.__dict__)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        # A parameter that is newer than the saved model takes its default.
        newer = defaults(type(self))
        self.__dict__.update({**newer, **persistence.restore(type(self), saved)})
        if "_settings" in saved:
            added = {name: self.__dict__[name] for name in newer}
            self.__dict__["_settings"] = added | self.__dict__["_settings"]
