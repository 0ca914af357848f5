"""Choosing the number of components."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import each, structured

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)
from sklearn_rpca.exceptions import DataWarning
from sklearn_rpca.inspection import select_n_components


def planted(n_rows, size, count, random):
    axes = np.linalg.qr(random.normal(size=(size, count)))[0].T
    scores = random.normal(size=(n_rows, count)) * np.linspace(5, 3, count)
    return scores @ axes + 0.3 * random.normal(size=(n_rows, size)) + 10


@pytest.mark.parametrize("dirt", ["none", "gaps", "rows", "cells"])
@pytest.mark.parametrize("shape", [(300, 12, 3), (600, 40, 6), (80, 150, 2)])
@pytest.mark.parametrize("seed", range(2))
def test_the_planted_count(dirt, shape, seed):
    random = np.random.default_rng(seed)
    X, model = planted(*shape, random), StreamingPCA(missing="impute")
    draws, n_bad = random.random(X.shape), int(0.12 * len(X))
    if dirt == "gaps":
        X[draws < 0.25] = np.nan
    elif dirt == "rows":
        X[:n_bad] += 4 * random.normal(size=(1 if seed else n_bad, shape[1]))
        model = RFPCA2()
    elif dirt == "cells":
        X, model = X + 25 * (draws < 0.05), RobustCellwisePCA()
    assert select_n_components(model, X).n_components == shape[2]


@each([StreamingPCA, RFPCA2, RobustCellwisePCA])
@pytest.mark.parametrize("shape", [(40, 5), (300, 12), (50, 200)])
def test_noise_has_no_components(make, shape):
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=shape)
        assert select_n_components(make(), X).n_components == 0


def test_q2_is_that_of_each_cell_predicted_by_scikit_learns_pca(X):
    press = np.zeros(4)
    for train, test in KFold(3).split(X):
        for count in range(4):
            covariance = (
                PCA(count).fit(X[train]).get_covariance() if count else np.eye(6)
            )
            centred = X[test] - X[train].mean(axis=0)
            for cell in range(6):
                rest = np.arange(6) != cell
                slopes = np.linalg.solve(
                    covariance[rest][:, rest], covariance[rest, cell]
                )
                press[count] += (
                    (centred[:, cell] - centred[:, rest] @ slopes) ** 2
                ).sum()
    for table in (X, sparse.csr_array(X)):
        found = select_n_components(MRPCA(), table, max_components=3, cv=KFold(3))
        assert_allclose(found.q2, 1 - press / press[0], atol=1e-10)


def test_standardize_is_followed_like_a_scaler_in_front(random):
    X = planted(400, 12, 3, random) * np.geomspace(1, 1e6, 12)
    own = select_n_components(RotatedPCA(StreamingPCA(standardize=True)), X)
    piped = select_n_components(make_pipeline(StandardScaler(), StreamingPCA(20)), X)
    assert own.n_components == 3
    assert_allclose(own.q2, piped.q2, atol=1e-9)


def test_a_long_table_and_a_half_life(random):
    X = np.vstack([planted(30_000, 15, 2, random), planted(1000, 15, 5, random)])
    assert select_n_components(StreamingPCA(), X[:30_000]).n_components == 2
    assert select_n_components(StreamingPCA(half_life=100), X).n_components == 5


@each([StreamingPCA, RFPCA2, RobustCellwisePCA])
def test_octane(make, data_folder):
    X = pd.read_csv(data_folder / "octane.csv").drop(columns="y")
    assert 2 <= select_n_components(make(), X).n_components <= 4


def test_refusals():
    X = structured(50)
    for model, rows, error, cause in [
        (RKFPCA2(), X, ValueError, "neighborhood_score"),
        (PCA(), X, TypeError, "not a PCA"),
        (StreamingPCA(), X[:4], ValueError, "at least 6 usable rows"),
        (StreamingPCA(), np.where(X > 9, np.nan, X), ValueError, 'missing="impute"'),
    ]:
        with pytest.raises(error, match=cause):
            select_n_components(model, rows)


@pytest.mark.parametrize("period", [5, 10])
def test_no_period_in_the_rows_defeats_the_folds(period, random):
    centres = 5 * random.normal(size=(5, 20))
    X = centres[np.arange(300) % period % 5] + random.normal(size=(300, 20))
    assert select_n_components(StreamingPCA(), X).n_components == 4


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
@pytest.mark.parametrize("method", ["q2", "parallel"])
def test_repeats_of_a_sample_stay_together(cv, method, random):
    X = planted(40, 100, 3, random).repeat(3, axis=0) + 0.01 * random.normal(
        size=(120, 100)
    )
    found = select_n_components(
        StreamingPCA(), X, cv=cv, method=method, groups=np.arange(120) // 3
    )
    assert found.n_components == 3


def test_parallel_analysis_of_standardised_tables(plant):
    model = StreamingPCA(standardize=True)
    wine = select_n_components(model, load_wine().data)
    assert (wine.n_components, wine.method) == (3, "parallel")
    assert_allclose(
        wine.eigenvalues, np.linalg.eigvalsh(np.corrcoef(load_wine().data.T))[:0:-1]
    )
    older = select_n_components(model, load_wine().data, method="q2")
    assert older.n_components == wine.counts["q2"] > 3
    assert 9 <= select_n_components(model, plant["d00"]).n_components <= 12
    for seed in range(10):
        noise = np.random.default_rng(seed).lognormal(size=(50 * seed + 30, 12))
        assert select_n_components(model, noise).n_components == 0


@pytest.mark.parametrize("widest", [10, 30, 100])
def test_unequal_noise_gets_a_warning_to_standardise(widest, random):
    X = random.normal(size=(500, 10)) @ random.normal(size=(10, 40))
    X = X + random.normal(size=X.shape) * np.geomspace(0.1, widest, 40)
    with pytest.warns(UserWarning, match="standardise"):
        select_n_components(StreamingPCA(), X)


def test_a_window_is_followed(random):
    X = np.vstack([planted(2000, 15, 2, random), planted(300, 15, 5, random)])
    assert select_n_components(RotatedPCA(RollingPCA(window=300)), X).n_components == 5


def test_parallel_analysis_of_few_groups_warns():
    X = load_wine().data
    model = StreamingPCA(standardize=True)
    with pytest.warns(DataWarning, match="each of 6 groups"):
        select_n_components(model, X, groups=np.arange(len(X)) % 6)


@pytest.mark.parametrize("seed", range(3))
def test_parallel_analysis_takes_neither_ageing_nor_shared_gaps_for_structure(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(2000, 20))
    fading = StreamingPCA(standardize=True, half_life=200)
    assert select_n_components(fading, X).n_components == 0
    X[random.random(2000) < 0.9, 10:] = np.nan
    filling = StreamingPCA(standardize=True, missing="impute")
    assert select_n_components(filling, X).n_components == 0
