"""The attributes, likelihood and export that the linear estimators share."""

from dataclasses import replace
from functools import partial
from itertools import compress
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .._data.frames import input_names, labelled_like
from .._data.validation import Table, check_rows
from .._linear.dimension import Count
from .._linear.likelihood import log_likelihood, model_covariance
from .._linear.subspace import Subspace
from .._numerics.arrays import WIDE, Array, RowMap, check_memory, reciprocal
from .._numerics.records import override
from .._numerics.rows import Rows
from .._statistics.limits import LimitPair, hotelling_limit
from ..exceptions import warn
from .export import with_steady
from .transformer import StreamTransformer

# A mean of this many deviations costs a score four of its digits.
_MOST_CANCELLED = 1e4


def warn_of_short_em() -> None:
    """Say that the filling of the gaps had not settled."""
    warn(
        "EM for the missing cells ran out of passes before it settled, so the weaker "
        "components are uncertain. Drop the columns or rows that are nearly empty.",
        ConvergenceWarning,
    )


class LinearTransformer(StreamTransformer):
    """A transformer whose model is a ``Subspace``."""

    whiten: bool

    if TYPE_CHECKING:

        def _model(self) -> Subspace: ...

    def _projecting(self) -> Subspace:
        """Return the model that gives the scores, which for a learner may lag."""
        steady = self._steady() if "_steady_" in self.__dict__ else None
        return (steady and steady.subspace) or self._model()

    @override
    def _probe_scores(self, block: Array) -> Array:
        return replace(self._model(), imputer=None).scores(block, self._settings.whiten)

    @override
    def _transformed(self, X: Table) -> Any:
        model = self._projecting()
        whiten = self._settings.whiten
        rows = check_rows(self, X)
        if rows.dtype.char == "f" or rows.is_sparse:
            scores = model.stored_scores(rows, whiten)
            if scores is not None:
                return scores
        return rows.output(partial(model.scores, whiten=whiten))

    @override
    def _restoration(self) -> RowMap:
        return partial(self._projecting().restore, whiten=self._settings.whiten)

    def _requested_components(self) -> Count:
        count = self._settings.n_components
        size = self.n_features_in_
        if count == "mle" and size > WIDE:
            raise ValueError(
                f'n_components="mle" needs the whole spectrum, which is kept for up to '
                f"{WIDE} features; X has {size}. Give a count."
            )
        if count is None or isinstance(count, str):
            return count
        if not isinstance(count, Integral):
            return float(count)
        count = int(count)
        if count > size:
            raise ValueError(f"n_components={count} must be at most n_features={size}.")
        check_memory(
            4 * count * size,
            f"Finding {count} components of {size} columns",
            "Lower n_components.",
        )
        return count

    @override
    def _check_table(self, rows: Rows) -> None:
        if self._settings.n_components == "mle" and rows.shape[0] < rows.n_columns:
            raise ValueError(
                'n_components="mle" needs the whole spectrum, so n_samples >= '
                f"n_features; X has shape {rows.shape}."
            )

    def _per_cell(self, X: Table, function: RowMap) -> Any:
        return labelled_like(X, self._per_row(X, function))

    def impute(self, X: Table) -> Any:
        """Fill each gap with its expected value, given the rest of its row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Their gaps are an error unless ``missing="impute"``.

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            A copy with the observed cells unchanged; a DataFrame if X is one.
        """
        model = self._model()
        if model.imputer is not None and not model.imputer.known.all():
            unknown = list(compress(input_names(self), ~model.imputer.known))
            warn(f"No value has been seen yet in {unknown}, so their gaps become 0.")
        return self._per_cell(X, model.filled)

    def get_covariance(self) -> Array:
        """Return the covariance of the rows under probabilistic PCA.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            As ``PCA.get_covariance``, in the units of X whatever ``whiten`` is.
        """
        return model_covariance(self._model())

    def get_precision(self) -> Array:
        """Return the inverse of :meth:`get_covariance`.

        Returns
        -------
        precision : ndarray of shape (n_features, n_features)
            As ``PCA.get_precision``. A singular covariance raises ``LinAlgError``.
        """
        return model_covariance(self._model(), -1)

    def _q_cutoff(self, alpha: float) -> float:
        return self._state.q_limit(alpha)

    @override
    def _cutoffs(self, alpha: float) -> LimitPair:
        model = self._model()
        n_axes = int(np.count_nonzero(model.values))
        return hotelling_limit(n_axes, model.n_effective, alpha), self._q_cutoff(alpha)

    def _column_squares(self) -> Array:
        """Return each column's sum of squares, in the units of the components."""
        return self._state.column_squares()

    def to_sklearn(self) -> Pipeline:
        """Return a fitted Pipeline of scikit-learn's own classes with this transform.

        It can be pickled, logged or converted to ONNX without this package. It neither
        fills gaps nor mends cells, and it does not follow later learning.

        Returns
        -------
        pipeline : Pipeline
            A ``StandardScaler`` named "scale", then a ``PCA`` named "pca". The steps
            "turn" and "shift" follow if the features are kept steady for a learner.
        """
        model = self._projecting()
        whiten = bool(self._settings.whiten)
        size = len(model.mean)
        n_rows = int(self.n_samples_seen_)
        scale = model.units.copy()
        varying = model.values > 0
        offset = model.mean / scale
        # PCA centres after its product, which suits sparse rows but cancels digits.
        cancelled = (
            np.abs(model.axes) @ np.abs(offset) * reciprocal(np.sqrt(model.variances))
        )
        far = bool(cancelled.max() > _MOST_CANCELLED)
        scaler = StandardScaler(with_mean=far, with_std=model.scale is not None)
        vars(scaler).update(
            mean_=model.mean.copy(),
            scale_=scale if scaler.with_std else None,
            var_=scale**2 if scaler.with_std else None,
            n_samples_seen_=n_rows,
            n_features_in_=size,
        )
        if hasattr(self, "feature_names_in_"):
            vars(scaler)["feature_names_in_"] = self.feature_names_in_.copy()
        pca = PCA(len(model.axes), whiten=whiten)
        vars(pca).update(
            # Whitened, an axis without variance scores zero, and is not divided by it.
            components_=model.axes * (varying | (not whiten))[:, None],
            explained_variance_=model.variances + (~varying & whiten),
            explained_variance_ratio_=model.shares,
            singular_values_=np.sqrt(model.values),
            noise_variance_=float(model.noise_variance),
            mean_=offset * (not far),
            n_components_=len(model.axes),
            n_samples_=n_rows,
            n_features_in_=size,
        )
        return with_steady(Pipeline([("scale", scaler), ("pca", pca)]), self._steady())

    def _likelihood(self) -> RowMap:
        return partial(log_likelihood, self._model())

    def score_samples(self, X: Table) -> Any:
        """Return each row's log-likelihood under probabilistic PCA.

        A model with no variance left outside its components has no density. Its
        weakest component is then counted as noise.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            As ``PCA.score_samples``.
        """
        return self._per_row(X, self._likelihood())

    def score(self, X: Table, y: object = None) -> float:
        """Return the mean log-likelihood under probabilistic PCA.

        A robust estimator takes the best ``support_fraction`` of the rows, so held-out
        rows may hold outliers too. Compare only models of one ``support_fraction``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Held-out rows.
        y : None
            Ignored.

        Returns
        -------
        score : float
            As ``PCA.score``. Higher is better.
        """
        likelihood = self._likelihood()
        values = np.sort(check_rows(self, X).collect(likelihood))
        support = getattr(self._settings, "support_fraction", 1)
        return float(values[int((1 - support) * len(values) + 1e-9) :].mean())

    @property
    def n_samples_(self) -> int:
        """``PCA``'s name for ``n_samples_seen_``."""
        return self._fitted.n_samples_seen_

    @property
    def components_(self) -> Array:
        """The principal axes as rows, by falling variance."""
        return self._model().axes.copy()

    @property
    def correlation_loadings_(self) -> Array:
        """Each column's correlation with each score, shaped as ``components_``."""
        model = self._model()
        units = reciprocal(np.sqrt(self._column_squares()))
        return np.clip(model.axes * np.sqrt(model.values)[:, None] * units, -1, 1)

    @property
    def mean_(self) -> Array:
        """The weighted mean of each feature; zero with ``center=False``."""
        return self._model().mean.copy()

    @property
    def singular_values_(self) -> Array:
        """The singular values of the centred, weighted rows."""
        return np.sqrt(self._model().values)

    @property
    def noise_variance_(self) -> float:
        """The mean variance of the directions left out."""
        return self._model().noise_variance

    @property
    def scale_(self) -> Array:
        """What each feature is divided by: all ones unless ``standardize``."""
        return self._model().units.copy()
