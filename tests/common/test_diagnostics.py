"""The distances, cut-offs and verdicts that diagnostics reports."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from support import TRANSFORMERS, clean, each, feed, rolling, rotated

from sklearn_rpca import RKFPCA2, StreamingPCA
from sklearn_rpca.datasets import make_contaminated


def beyond(found):
    return (
        np.mean(found.score_distance > found.score_cutoff),
        np.mean(found.orthogonal_distance > found.orthogonal_cutoff),
    )


@each(TRANSFORMERS)
@pytest.mark.parametrize("shape", [(600, 10), (200, 40), (60, 100)])
def test_new_clean_rows_lie_beyond_each_cutoff_at_alpha(make, shape):
    rates = []
    for seed in range(6):
        X = make_contaminated(
            shape[0] + 1500, shape[1], contamination=0, random_state=seed
        )[0]
        rates.append(
            beyond(make(3).fit(X[: shape[0]]).diagnostics(X[shape[0] :], 0.05))
        )
    # A kernel has few rows for a quantile here, and its cut-offs follow no law.
    few = make is RKFPCA2 and shape[0] < 100
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.045 if few else 0.022)


@pytest.mark.parametrize(
    "params",
    [{"standardize": True}, {"solver": "svd"}, {"max_rank": 8}, {"half_life": 200}],
)
def test_the_cutoffs_of_a_stream_with_uneven_noise(params, random):
    X = random.normal(size=(9000, 30)) * np.r_[9, 8, 7, np.geomspace(2, 0.1, 27)]
    X[:, 3:] += X[:, :3] @ random.normal(size=(3, 27)) / 5
    model = feed(StreamingPCA(3, **params), X[:3000], 250)
    assert_allclose(beyond(model.diagnostics(X[3000:])), 0.025, atol=0.013)


@pytest.mark.parametrize("params", [{}, {"gamma": 0.5}, {"n_landmarks": 100}])
def test_the_cutoffs_of_a_kernel_with_outliers(params, random):
    X = make_blobs(4000, 4, centers=3, random_state=0)[0]
    X[:60] = random.uniform(-25, 25, (60, 4))
    model = RKFPCA2(**params).fit(X[:1000])
    assert_allclose(beyond(model.diagnostics(X[1000:], 0.05)), 0.05, atol=0.025)
    assert (model.diagnostics(X[:60]).kind != "regular").all()


def test_a_precomputed_kernel_has_no_cutoffs(X):
    found = (
        RKFPCA2(kernel="precomputed").fit(gram := rbf_kernel(X / 9)).diagnostics(gram)
    )
    assert found.score_cutoff == found.orthogonal_cutoff == np.inf


@each([*TRANSFORMERS, rolling, rotated])
def test_diagnostics_as_a_frame(make):
    frame = pd.DataFrame(clean(300), [f"lot {row}" for row in range(300)])
    frame = frame.add_prefix("tag ")
    model, new = make(3).fit(frame), frame.copy()
    new.iloc[7] += 40 * np.cos(np.arange(10) ** 2)
    found, table = model.diagnostics(new), model.diagnostics(new, as_frame=True)
    assert table.index.equals(frame.index)
    for name, values in found.items():
        assert_array_equal(table[name], values)
    assert table.kind["lot 7"] in ("orthogonal", "bad leverage")
    assert (table.reason["lot 7"] == "distance") == hasattr(model, "membership")
    assert_allclose(found.orthogonal_distance**2, model.reconstruction_error(new))
    polars = pl.DataFrame(new.to_dict("list"))
    assert model.diagnostics(polars, as_frame=True).shape == table.shape
