"""What a monitor's first scales and limits are taken from."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from .._numerics.arrays import Array
from .._numerics.rows import ConvertedRows, Rows
from .._numerics.scaling import plain_scaling, robust_scaling
from .._robust.fuzzy_estimator import FuzzyMixin

# Rows with a lower membership are outliers, and say nothing about normal operation.
TRUSTED = 1e-3
_N_BLOCKS = 10


def _fitted_quietly(model: Any, rows: Rows, weights: Array | None = None) -> Any:
    with warnings.catch_warnings():
        # The monitor's own fit to all rows says whatever there is to say.
        warnings.simplefilter("ignore", UserWarning)
        return clone(model).set_params(verbose=0).fit(rows, sample_weight=weights)


def autoscaling(model: Any, rows: Rows) -> tuple[Array, Array]:
    """Return the centre and scale of each column, over the trusted rows."""
    if not isinstance(model, FuzzyMixin):
        return plain_scaling(rows)
    centre, scale = robust_scaling(rows, np.ones(rows.shape[0]))
    trial = _fitted_quietly(
        model, ConvertedRows(rows, lambda block: (block - centre) / scale)
    )
    return plain_scaling(
        rows, 1.0 * (trial.memberships_ >= min(TRUSTED, trial.memberships_.max()))
    )


def held_out_statistics(fitted: Any, rows: Rows) -> Array:
    """Return T² and Q of each trusted row, under a model fitted without its block.

    The blocks are contiguous, because neighbours in time resemble each other. Too few
    rows to judge by give no statistics.
    """
    n_rows = rows.shape[0]
    if n_rows < _N_BLOCKS:
        return np.empty((0, 2))
    folds = np.arange(n_rows) * _N_BLOCKS // n_rows
    models = [
        _fitted_quietly(fitted, rows, folds != fold)._model()
        for fold in range(_N_BLOCKS)
    ]

    def judge(block: Array, owners: Array) -> Array:
        return np.concatenate(
            [
                models[fold].distances(block[owners == fold])
                for fold in np.unique(owners)
            ]
        )

    statistics = rows.collect(judge, folds)
    return statistics[getattr(fitted, "memberships_", np.ones(n_rows)) >= TRUSTED]
