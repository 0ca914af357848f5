"""EM for gaps: its start, its end, and columns that are out for long."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from support import each, feed, real_tables, reloaded

from sklearn_rpca import MRPCA, RFPCA2, RobustCellwisePCA, StreamingPCA
from sklearn_rpca._gaps import iteration, moments
from sklearn_rpca.metrics import subspace_angle


def imputing(make, *args, **params):
    extra = {} if make is RobustCellwisePCA else {"missing": "impute"}
    return make(*args, **params, **extra)


def factors(n_rows, size, random, lead=1.0):
    axes = np.linalg.qr(random.normal(size=(size, 3)))[0].T
    scores = random.normal(size=(n_rows, 3)) * [5 * lead, 3.75, 2.5]
    return scores @ axes + 0.3 * random.normal(size=(n_rows, size))


def holed(X, random, share=0.1):
    return np.where(random.random(X.shape) < share, np.nan, X)


def angles(make, count, X, gappy):
    truth = PCA(count, svd_solver="full").fit(X).components_
    models = imputing(make, count).fit(gappy), feed(imputing(make, count), gappy, 170)
    return [subspace_angle(model.components_, truth) for model in models]


@pytest.mark.parametrize("seed", range(12))
def test_a_dominant_component_hides_no_other(seed):
    random = np.random.default_rng(seed)
    X = factors(2000, random.integers(8, 30), random, 10 ** (4 * (seed + 1) / 12))
    assert max(angles(StreamingPCA, 3, X, holed(X, random))) < 1


@each([StreamingPCA, MRPCA, RFPCA2])
def test_a_common_signal_ten_thousand_times_as_large(make, random):
    X = factors(4000, 10, random) + 1e4 * random.normal(size=(4000, 1))
    assert max(angles(make, 4, X, holed(X, random))) < 1


@pytest.mark.parametrize("place", [2000, 2046, 2047])
def test_a_step_anywhere_in_a_block(place, random):
    X = factors(4000, 10, random)
    X[place:] += 300 * random.normal(size=10)
    assert max(angles(StreamingPCA, 4, X, holed(X, random))) < 1


@pytest.mark.parametrize("seed", range(8))
def test_octane_spectra(seed, data_folder):
    X = pd.read_csv(data_folder / "octane.csv").drop(columns="y").to_numpy()
    assert max(angles(StreamingPCA, 3, X, holed(X, np.random.default_rng(seed)))) < 1.5


@pytest.mark.parametrize("shape", [(200, 6), (60, 20), (30, 100), (50, 400)])
def test_a_stream_that_holds_its_rows_gives_the_batch_answer(shape, random):
    X = holed(factors(*shape, random, 100), random)
    batch, stream = (
        imputing(StreamingPCA, 3).fit(X),
        feed(imputing(StreamingPCA, 3), X, 7),
    )
    assert subspace_angle(batch.components_, stream.components_) < 0.01
    assert_allclose(stream.explained_variance_, batch.explained_variance_, rtol=1e-3)


@each([StreamingPCA, MRPCA, RFPCA2])
def test_running_out_of_passes_is_warned_of(make, random, monkeypatch):
    def hurried(step, estimate, tol, most_steps):
        return iteration.settle(step, estimate, tol, min(most_steps, 2))

    monkeypatch.setattr(moments, "settle", hurried)
    X = holed(factors(200, 10, random, 100), random, 0.3)
    with pytest.warns(ConvergenceWarning, match="ran out of passes"):
        imputing(make, 3).fit(X)
    with pytest.warns(ConvergenceWarning, match="ran out of passes"):
        feed(imputing(make, 3), X, 50).transform(X)


@each([StreamingPCA, MRPCA])
def test_mle_allows_for_the_gaps(make):
    for seed in range(10):
        random = np.random.default_rng(seed)
        X = random.normal(size=(150, 4)) @ random.normal(size=(4, 15))
        X = holed(X + 0.3 * random.normal(size=X.shape), random, 0.3)
        assert imputing(make, "mle").fit(X).n_components_ == 4


@each([StreamingPCA, RFPCA2, RobustCellwisePCA])
def test_a_column_that_is_out_for_long_is_remembered(make, random):
    X = factors(4500, 10, random) + 50
    gappy = X[:4000].copy()
    gappy[1000:, 2] = np.nan
    first = feed(imputing(make, 3, half_life=100), gappy[:2300], 130)
    models = [
        feed(reloaded(first), gappy[2300:], 900),
        imputing(make, 3, half_life=100).fit(gappy),
    ]
    for model in models:
        assert_allclose(model.mean_, 50, atol=1)
        if make is not StreamingPCA:
            assert (model.membership(X[4000:]) < 0.1).mean() < 0.03
    assert subspace_angle(*(model.components_ for model in models)) < 3


@pytest.mark.filterwarnings("ignore:The screen kept")
@pytest.mark.parametrize("seed", range(10))
def test_a_few_heavy_rows_are_those_rows_repeated(seed):
    X = factors(4, 5, np.random.default_rng(seed))
    np.fill_diagonal(X, np.nan)
    heavy = imputing(RFPCA2, 2).fit(X, sample_weight=np.full(4, 3))
    repeated = imputing(RFPCA2, 2).fit(np.repeat(X, 3, axis=0))
    assert heavy.explained_variance_[0] > 0.1
    assert_allclose(heavy.explained_variance_, repeated.explained_variance_, 1e-3, 1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@each([RFPCA2, RobustCellwisePCA])
@pytest.mark.parametrize("name", ["donors", "glass", "spambase"])
def test_no_fill_is_blown_up(make, name, data_folder, random):
    X = dict(real_tables(data_folder))[name]
    gaps = np.isnan(gappy := holed(X, random))
    filled = imputing(make, 3).fit(gappy).impute(gappy)
    assert np.std((filled - X)[gaps]) < 1.1 * np.std(X[gaps])


def test_far_rows_of_a_short_table_do_not_confirm_their_own_filling(random):
    X = random.normal(size=(60, 3)) * [5, 3, 2] @ random.normal(size=(3, 600))
    X += random.normal(size=X.shape)
    X[:3] *= 10
    gaps = np.isnan(gappy := holed(X, random))
    filled = imputing(StreamingPCA, 3).fit(gappy).impute(gappy)
    assert np.std((filled - X)[gaps]) < 0.4 * np.std(X[gaps])
