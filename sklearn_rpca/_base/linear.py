"""The attributes and likelihood that the linear estimators share with ``PCA``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data.validation import COUNT, FRACTION, Table, check_component_count, check_rows
from .._numerics.arrays import Array
from .._numerics.subspace import Subspace
from .estimator import State
from .transformer import StreamTransformer


class LinearTransformer(StreamTransformer[State]):
    """A transformer whose model is a ``Subspace``."""

    _parameter_constraints = {
        **StreamTransformer._parameter_constraints,
        "n_components": [COUNT, FRACTION, None],
        "whiten": ["boolean"],
    }

    def _model(self) -> Subspace:
        raise NotImplementedError

    def _projection(self) -> Callable[[Array], Array]:
        return partial(self._model().scores, whiten=self._settings["whiten"])

    def _restoration(self) -> Callable[[Array], Array]:
        return partial(self._model().restore, whiten=self._settings["whiten"])

    def _requested_components(self) -> float | None:
        return check_component_count(
            self._settings["n_components"], self.n_features_in_
        )

    def _log_likelihoods(self, X: Table) -> Array:
        likelihood = self._model().log_likelihood
        return check_rows(self, X).collect(likelihood)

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
        return self._per_row(X, self._model().log_likelihood)

    def score(self, X: Table, y: object = None) -> float:
        """Return the mean log-likelihood under probabilistic PCA.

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
        return float(self._log_likelihoods(X).mean())

    @property
    def components_(self) -> Array:
        """The principal axes as rows, by falling variance."""
        return self._model().axes.copy()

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
        scale = self._model().scale
        return np.ones(self.n_features_in_) if scale is None else scale.copy()
