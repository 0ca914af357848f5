"""Screened and CellRepairer do no harm to data that is fine, and still remove dirt."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    SGDRegressor,
)
from sklearn.metrics import recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import low_rank, messages, reloaded

from sklearn_rpca.pipeline import CellRepairer, Screened, StreamingPipeline

SEEDS = pytest.mark.parametrize("seed", range(3))


def repaired(last):
    return make_pipeline(CellRepairer(), StandardScaler(), last)


def cleaners(last):
    return Screened(last), repaired(last), Screened(repaired(last))


def spiked(X, share, random):
    bad = random.random(X.shape) < share
    sizes = random.uniform(8, 16, X.shape) * random.choice([-1, 1], X.shape)
    return X + bad * sizes * X.std(axis=0), bad


@pytest.mark.parametrize("codes", [(0, 1), (1, 0), (1, 2), (-1, 1), (-0.33, 3.0)])
@pytest.mark.parametrize("shift", [0, 6])
def test_a_flag_that_drives_the_target_stays_in_any_coding(codes, shift, random):
    flag, X = random.random(600) < 0.1, random.normal(size=(600, 4))
    X = np.column_stack([X + shift * flag[:, None], np.take(codes, 1 * flag)])
    y = X[:, 0] + 10 * flag
    model = Screened(LinearRegression()).fit(X, y)
    assert model.trusted_[flag].mean() > 0.95
    assert model.score(X, y) > 1 - 1e-9


@SEEDS
@pytest.mark.parametrize("kind", ["amounts", "count", "lognormal"])
def test_sparse_columns_and_long_tails_that_drive_the_target_stay(seed, kind):
    random = np.random.default_rng(seed)
    X = random.normal(size=(1500, 5))
    if kind == "lognormal":
        X = np.exp(X)
    elif kind == "amounts":
        X[:, 0] = (random.random(1500) < 0.15) * random.gamma(3, 10, 1500)
    else:
        X[:, 0] = (random.random(1500) < 0.05) * (1 + random.poisson(3, 1500)) * 5
    y = X.sum(axis=1)
    for model in cleaners(LinearRegression()):
        assert model.fit(X, y).score(X, y) > 0.97
    assert model.trusted_[y > np.quantile(y, 0.95)].mean() > 0.95


@SEEDS
def test_a_rare_class_that_one_column_marks_is_still_found(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(2000, 6)), random.random(2000) < 0.02
    X[y, 0] += 12
    for model in cleaners(LogisticRegression()):
        assert recall_score(y, model.fit(X, y).predict(X)) > 0.95


@pytest.mark.parametrize("n_columns", [1, 2, 8])
def test_an_absurd_value_costs_its_row_unless_it_predicts_the_target(n_columns, random):
    X = random.lognormal(sigma=0.5, size=(800, n_columns))
    y = X.sum(axis=1) + random.normal(size=800)
    X[:12, 0] = random.uniform(1e5, 1e6, 12)
    assert not Screened(Ridge()).fit(X, y).trusted_[:12].any()
    y[:12] -= 20
    assert Screened(Ridge()).fit(X, y).trusted_[:12].mean() > 0.8


@pytest.mark.parametrize("shape", ["column", "two columns", "one-hot"])
def test_a_small_class_is_kept_for_any_shape_of_y(shape, random):
    X, rare = low_rank(1000, 8, random), random.random(1000) < 0.02
    X[rare] += 10 * random.normal(size=8)
    other = {"column": [], "two columns": [X[:, 0] > 0], "one-hot": [~rare]}[shape]
    y = 1 * np.column_stack([rare, *other]).squeeze()
    model = Screened(RandomForestClassifier(5)).fit(X, y)
    assert model.trusted_[rare].mean() > 0.9


@SEEDS
@pytest.mark.parametrize("chunk", [1000, 250])
@pytest.mark.filterwarnings("ignore:The screen refused")
def test_the_second_look_lets_no_wild_row_back_in(seed, chunk):
    random = np.random.default_rng(seed)
    X, y = low_rank(1000, 8, random), np.arange(1000) % 2
    noise = 50 * random.normal(size=X.shape)
    in_one_class = (y == 1) & (random.random(1000) < 0.3)
    anywhere = random.random(1000) < 0.1
    one_hot = np.eye(300)[random.integers(300, size=1000)]
    for bad, extra in (in_one_class, one_hot[:, :0]), (anywhere, one_hot):
        table, model = (
            np.hstack([X + noise * bad[:, None], extra]),
            Screened(GaussianNB()),
        )
        for part in np.split(np.arange(1000), 1000 // chunk):
            model.partial_fit(table[part], y[part], [0, 1])
            assert not model.trusted_[bad[part]].any()
            assert model.trusted_[~bad[part]].mean() > 0.95


def test_a_new_value_in_a_sparse_column_gives_an_ordinary_prediction(random):
    X = random.normal(size=(2000, 6))
    X[:, 5] = (random.random(2000) < 0.1) * random.normal(200, 10, 2000)
    model = repaired(Ridge()).fit(X, X[:, 0] + random.normal(size=2000))
    assert_array_equal(model[0].transform(X)[:, 5], X[:, 5])
    assert abs(model.predict([[0, 0, 0, 0, 0, 5]])[0]) < 0.2


def test_the_rows_with_almost_no_free_swap_stay_apart(data_folder):
    table = np.load(data_folder / "mixed" / "computer.npz")
    X, y = table["X"], table["y"]
    swap = CellRepairer().fit_transform(X, y)[:, -1]
    assert np.median(swap[y < 5]) < swap[y >= 5].min()


@SEEDS
def test_rain_stays_and_no_fill_is_negative(seed):
    random = np.random.default_rng(seed)
    weather = 0.8 * random.normal(size=(1500, 1)) + 0.6 * random.normal(size=(1500, 6))
    rain = 10 * np.maximum(weather - 0.52, 0) ** 1.5
    gaps = random.random(rain.shape) < 0.1
    mended = CellRepairer().fit_transform(np.where(gaps, np.nan, rain))
    assert mended.min() == 0
    assert mended[~gaps].sum() > 0.98 * rain[~gaps].sum()
    assert np.std((mended - rain)[gaps]) < 0.9 * rain.std()


@pytest.mark.parametrize("targets", ["numbers", "text", "two columns", None])
@pytest.mark.parametrize("chunks", [1, 10])
def test_dirt_is_replaced_with_targets_and_drawn_in_without(targets, chunks, random):
    truth = low_rank(3000, 10, random)
    X, bad = spiked(truth, 0.03, random)
    y = {
        "numbers": truth[:, 0] + random.normal(size=3000),
        "text": np.where(truth[:, 0] > 0, "high", "low"),
        "two columns": truth[:, :2] + random.normal(size=(3000, 2)),
    }.get(targets)
    step = CellRepairer()
    for part in np.split(np.arange(3000), chunks):
        step = reloaded(step.partial_fit(X[part], None if y is None else y[part]))
    mended = step.transform(X)
    assert (mended != X)[~bad].mean() < 1e-3
    if y is None:
        assert_array_equal(mended[bad], np.clip(X, *step.fences_)[bad])
    else:
        assert np.median(np.abs(mended - truth)[bad]) < 0.4
        assert step.is_dirt_.mean() >= 0.9


def test_a_few_far_cells_are_only_drawn_in(random):
    X = low_rank(500, 6, random)
    X[:2, 3] = 100
    step = CellRepairer().fit(X, random.normal(size=500))
    assert_array_equal(step.transform(X)[:2, 3], step.fences_[1, 3])
    assert step.fences_[1, 3] > X[2:, 3].max()


def test_the_repairers_weights_are_repeated_rows(random):
    truth = low_rank(500, 6, random)
    X, _ = spiked(truth, 0.03, random)
    y, weights = truth[:, 0] + random.normal(size=500), random.integers(0, 3, 500)
    expected = CellRepairer().fit(X.repeat(weights, 0), y.repeat(weights)).transform(X)
    assert_allclose(CellRepairer().fit(X, y, weights).transform(X), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"y has shape \(499,\), but X has 500 rows"):
        CellRepairer().fit(X, y[1:])


@pytest.mark.parametrize("size", [12, 1e4])
@pytest.mark.parametrize("streams", [False, True])
def test_both_together_need_no_argument(size, streams, random):
    truth = low_rank(2000, 20, random)
    y = truth[:, :3].sum(axis=1)
    X = truth + size * (random.random(truth.shape) < 0.03) * truth.std(axis=0)
    X[::10] = 5 * truth.std(axis=0) * random.normal(size=(200, 20))
    X[random.random(X.shape) < 0.05] = np.nan
    if streams:
        last = SGDRegressor(random_state=0)
        model = Screened(StreamingPipeline(repaired(last).steps))
        for part in np.split(np.arange(2000), 8):
            model.partial_fit(X[part], y[part])
    else:
        model = Screened(repaired(Ridge())).fit(X, y)
    assert model.trusted_.mean() > 0.75
    assert model.score(truth, y) > 0.9


def test_warnings_use_the_frames_names_and_give_advice_that_can_be_followed(random):
    frame = pd.DataFrame(random.normal(size=(400, 6)), columns=[*"abcdef"])
    frame.loc[:80, "f"] += 1000
    said = messages(lambda: Screened(repaired(Ridge())).fit(frame, frame.a))
    said += messages(lambda: CellRepairer().fit(frame))
    assert "mended in 'f'" in said and "x5" not in said and "diagnostics" not in said


def test_a_count_just_past_its_fence_in_a_clean_table_is_only_drawn_in(random):
    X = random.normal(size=(2000, 5))
    X[:, 4] = random.choice(4, 2000, p=[0.33, 0.6, 0.05, 0.02])
    X[::100, 4] = 5
    repaired = CellRepairer().fit(X, X[:, 0]).transform(X)
    assert repaired[::100, 4].min() >= 2
