"""What every estimator shares: all-or-nothing updates, settings and saving."""

from __future__ import annotations

from copy import deepcopy
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, SupportsIndex

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._data.constraints import check_parameters
from .._data.validation import Table, check_rows, check_weights
from .._numerics.rows import WITH_GAPS, Reading, Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Weights
from .calls import CallbackSupportMixin, announce, in_turn, reporting, with_callbacks
from .parameters import defaults, is_public, is_unchanged, parameters_of, same_setting

if TYPE_CHECKING:
    from typing_extensions import Self

_NO_GAPS = Reading(remedy='To work with gaps, set missing="impute".')


def _format() -> Any:
    """Return the module of the saved format, which imports every estimator's state."""
    return import_module(".._saving.format", __package__)


class StreamEstimator(CallbackSupportMixin, BaseEstimator):
    """Learns on a shallow copy, and commits it in one assignment when all went well.

    Subclasses replace ``_state`` and never write into its arrays. They read their
    parameters from ``_settings``, the validated values that the state was built with.
    """

    _state: Any
    # At run time a namespace. Its type lets a checker catch a misspelt parameter.
    _settings: Self
    # Parameters that may change between two calls of partial_fit.
    _adjustable: tuple[str, ...] = ("half_life", "verbose")
    _parameter_constraints: dict[str, list[Any]] = {}
    # Parameters whose None equals their default estimator, so that may be adjusted.
    _stands_for_default: tuple[str, ...] = ()
    # Whether y is read, by _learn_targets.
    _takes_targets = False
    # Whether the output has the input's columns and units, or is an inner estimator's.
    _keeps_units = False
    _hands_on = False
    # The columns that have always come as float32, or False if there is none.
    _single_: Any
    n_features_in_: int
    n_samples_seen_: int

    def _start(self) -> None:
        """Set the state of a model that has seen no rows."""
        raise NotImplementedError

    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        """Learn a whole table, from the empty state."""
        self._update(rows, weights)

    def _learn_targets(
        self, rows: Rows, y: Any, weights: Weights | None, whole: bool
    ) -> None:
        """Learn the targets of rows just learnt, which may be a ``whole`` table."""

    def _check_table(self, rows: Rows) -> None:
        """Raise if ``fit`` cannot serve this table, though a stream might grow to."""

    def _n_steps(self, rows: Rows) -> int | None:
        """Return the most steps that ``_fit_batch`` will report, if that is known."""
        return None

    def _checked_parameters(self) -> Any:
        settings = parameters_of(self)
        check_parameters(
            self._parameter_constraints, vars(settings), type(self).__name__
        )
        return settings

    def _reading(self) -> Reading:
        """Return whether gaps pass, and the way out where they do not."""
        imputes = getattr(self._settings, "missing", None) == "impute"
        return WITH_GAPS if imputes else _NO_GAPS

    def _makes_passes(self) -> bool:
        """Tell whether ``_fit_batch`` may read the rows more than once."""
        return True

    def _copy(self) -> Self:
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        return draft

    def _begin(self, n_features: int, settings: Any = None) -> None:
        """Become a model of no rows, in place."""
        self._settings = settings or self._checked_parameters()
        self.n_features_in_ = n_features
        self.n_samples_seen_ = 0
        self._start()

    def _blank(self) -> Self:
        """Return a copy without anything that was learnt."""
        draft = self._copy()
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        return draft

    def _fresh_draft(self, X: Table) -> tuple[Self, Rows]:
        draft = self._blank()
        draft._settings = self._checked_parameters()
        rows = check_rows(draft, X, reset=True)
        draft._single_ = rows.reading.single
        draft._begin(rows.n_columns, draft._settings)
        return draft, rows

    def _next_draft(self, X: Table) -> tuple[Self, Rows]:
        if "_state" not in self.__dict__:
            return self._fresh_draft(X)
        draft = self._copy()
        if not is_unchanged(self, vars(self._settings)):
            draft._settings = self._compatible_settings()
        rows = check_rows(draft, X)
        draft._single_ = rows.reading.single
        return draft, rows

    def _update(self, rows: Rows, weights: Weights | None) -> None:
        """Learn one chunk."""
        raise NotImplementedError

    def _move(self, change: UnitChange) -> None:
        """Turn what has been learnt into what the same rows teach in other units."""
        self._state = self._state.moved(change)

    def _compatible_settings(self) -> Any:
        """Return the parameters, if they can follow the earlier ones in a stream."""
        current = self._checked_parameters()
        for name, old in vars(self._settings).items():
            new = getattr(current, name)
            if old is None and name in self._stands_for_default:
                old = None if new is None else self._default(name)
            if name not in self._adjustable and not same_setting(old, new):
                raise ValueError(
                    f"{name} changed from {old!r} to {new!r} in mid-stream. "
                    "Set it back, or call fit to start afresh."
                )
        return current

    def _commit(self, draft: Self, n_rows: int) -> Self:
        draft.n_samples_seen_ += n_rows
        announce(draft, f"{draft.n_samples_seen_} rows seen")
        # Only what was learnt is taken over, so a set_params in the meantime holds.
        learnt = {name: value for name, value in vars(draft).items() if name[-1] == "_"}
        vars(self).update(learnt, _state=draft._state, _settings=draft._settings)
        for name in vars(self).keys() - vars(draft).keys():
            if name[-1] == "_":
                delattr(self, name)
        return self

    @with_callbacks
    def _fitted_draft(
        self, X: Table, y: object, sample_weight: ArrayLike | None
    ) -> tuple[Self, int]:
        started, rows = self._fresh_draft(X)

        def learn(rows: Rows, weights: Any, targets: Any) -> tuple[Self, int]:
            draft = started._copy()
            weights = check_weights(weights, rows)
            draft._check_table(rows)
            if weights is not None and not weights.any():
                raise ValueError(
                    "Every sample_weight is zero, so there is nothing to fit."
                )
            with reporting(self, draft, draft._n_steps(rows), X, y) as report:

                def job(rows: Rows) -> tuple[Self, int]:
                    draft._fit_batch(rows, weights, report)
                    draft._learn_targets(rows, targets, weights, whole=True)
                    return draft, rows.shape[0]

                return rows.repeatably(job) if draft._makes_passes() else job(rows)

        return rows.together(learn, sample_weight, y if self._takes_targets else None)

    def _learnt_directly(self, X: Table) -> bool:
        """Learn X without a draft, if the method has a shorter way for it."""
        return False

    @in_turn
    def fit(
        self,
        X: Table,
        y: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Forget everything, and learn from X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first. Memory maps and Dask collections are read in blocks.
        y : array-like, default=None
            Ignored, except by ``CellRepairer``.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals that many repeated rows,
            except that a row ages the others once under ``half_life``.

        Returns
        -------
        self : object
            The fitted estimator. A call that fails leaves it as it was.
        """
        return self._commit(*self._fitted_draft(X, y, sample_weight))

    @in_turn
    def partial_fit(
        self,
        X: Table,
        y: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more chunk, of any size.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first.
        y : array-like, default=None
            Ignored, except by ``CellRepairer``.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals that many repeated rows,
            except that a row ages the others once under ``half_life``.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        if sample_weight is None and self._learnt_directly(X):
            return self
        started, rows = self._next_draft(X)

        def learn(rows: Rows, weights: Any, targets: Any) -> tuple[Self, int]:
            draft = started._copy()
            weights = check_weights(weights, rows)
            draft._update(rows, weights)
            draft._learn_targets(rows, targets, weights, whole=False)
            return draft, rows.shape[0]

        targets = y if self._takes_targets else None
        return self._commit(*rows.together(learn, sample_weight, targets))

    def _default(self, name: str) -> Any:
        """Return the inner estimator that None stands for in a parameter."""

    def _template(self, name: str = "estimator") -> Any:
        """Return the inner estimator that a parameter holds or stands for."""
        return (
            self._default(name)
            if (given := getattr(self, name, None)) is None
            else given
        )

    def _offering(self) -> Any:
        """Return the inner estimator whose methods a wrapper offers as its own."""
        return self._template()

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of an inner estimator that is left at None.

        Parameters
        ----------
        **params : dict
            As for any scikit-learn estimator.

        Returns
        -------
        self : object
            The estimator.
        """
        for name in {key.split("__")[0] for key in params if "__" in key}:
            if params.get(name, getattr(self, name, "")) is None:
                params[name] = self._default(name)
        return super().set_params(**params)

    @property
    def _fitted(self) -> Self:
        """The estimator itself, if it has been fitted."""
        if "_state" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' or "
                "'partial_fit' before using this estimator."
            )
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        probe = self._copy()
        probe._settings = parameters_of(self)
        tags.input_tags.allow_nan = probe._reading().gaps
        return tags

    def _saved_state(self) -> Any:
        """Return the state as a file is to hold it."""
        return self._state

    # A copy keeps the rows that a file leaves out.
    __copy__ = _copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self._copy()
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not is_public(type(self)):
            return super().__reduce_ex__(protocol)
        return _format().empty_estimator, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = {"_state": self._saved_state()} if "_state" in vars(self) else {}
        return _format().save(vars(self) | state)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        cls: type = type(self)
        # A parameter that is newer than the saved model takes its default.
        attributes = defaults(cls) | _format().restore(cls, saved)
        if "_settings" in saved:
            added = {name: attributes[name] for name in defaults(cls)}
            attributes["_settings"] = SimpleNamespace(**added | attributes["_settings"])
        vars(self).update(attributes)
