"""Tied values, few rows, bounded fills, and warnings that are true."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import (
    LINEAR,
    clean,
    each,
    expects_refusals,
    feed,
    low_rank,
    messages,
    real_tables,
)

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA, StreamingPCA
from sklearn_rpca.exceptions import DataWarning
from sklearn_rpca.plot import CellMapDisplay, OutlierMapDisplay


def hard_table(folder, name):
    X = np.load(folder / "hard_tables" / f"{name}.npz")["normal"].astype(float)
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize(
    ("spread", "code", "share"),
    [(2, 150, 0.2), (1, 120, 0.25), (5, 200, 0.1), (2, 70, 0.3), (0.6, 110, 0.2)],
)
def test_a_code_in_a_rounded_column_is_found(spread, code, share, random):
    bad = random.random((900, 8)) < share
    X = np.where(bad, code, np.round(100 + spread * random.normal(size=bad.shape)))
    found = RobustCellwisePCA(2).fit(X).cell_membership(X) < 0.5
    assert found[bad].all() and found[~bad].mean() < 0.005


@pytest.mark.parametrize(
    ("levels", "shares"),
    [([0, 1, 2, 5], [0.7, 0.2, 0.05, 0.05]), ([0, 1, 10], [0.7, 0.2, 0.1])],
    ids=["five steps out", "ten steps out"],
)
@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_the_units_of_whole_numbers_change_no_verdict(levels, shares, random):
    X = random.choice(levels, size=(400, 12), p=shares).astype(float)
    units = random.uniform(0.1, 10, 12)
    plain, moved = (
        RobustCellwisePCA(2, standardize=True).fit(rows).cell_residuals(rows)
        for rows in (X, (X + 17.3) * units)
    )
    assert_allclose(moved, plain, atol=1e-6)


@expects_refusals
@pytest.mark.parametrize("rare", [0.01, 0.03])
def test_a_spike_in_a_nearly_constant_column_is_found(rare, random):
    X = (random.random((1500, 10)) < rare) / rare**0.5
    bad = random.random(X.shape) < 0.05
    X += bad * random.uniform(8, 16, X.shape)
    found = RobustCellwisePCA(2).fit(X).cell_membership(X) < 0.5
    assert found[bad].mean() > 0.95 and found[~bad].mean() < 0.005


@expects_refusals
@pytest.mark.parametrize("seed", range(4))
def test_a_mended_cell_does_not_become_a_scale(seed):
    random = np.random.default_rng(seed)
    X = low_rank(60, 80, random)
    X[:6] += 8 * random.normal(size=80)
    expected = (
        StreamingPCA(3, standardize=True).fit(X[6:].round()).explained_variance_[0]
    )
    for table in (X.round(), X.round()[:, ::-1]):
        found = RobustCellwisePCA(3, standardize=True).fit(table).explained_variance_
        assert_allclose(found[0], expected, rtol=0.25)


@pytest.mark.parametrize("count", [50, 70, 76])
def test_a_group_in_a_few_columns_is_kept_or_named(count, random):
    X = random.normal(size=(200, 30))
    X[-count:, :3] += 10
    with pytest.warns(DataWarning, match="'x0'"):
        RobustCellwisePCA(3).fit(X)


@each([RFPCA2, RKFPCA2, RobustCellwisePCA])
def test_every_robust_fit_says_that_it_refused_a_fifth(make, random):
    X = clean(500)
    X[:100] = 60 * random.normal(size=(100, 10))
    with pytest.warns(
        DataWarning, match="kept (79|80)% of the rows. If the others"
    ) as caught:
        make(3).fit(X)
    assert caught[0].filename == __file__
    assert not messages(lambda: make(3).fit(X[80:]))


def test_skew_is_not_blamed_for_scatter(data_folder, random):
    for name, X in real_tables(data_folder):
        scatter = 5 * random.normal(size=(len(X) // 5, X.shape[1]))
        said = messages(lambda X=X, more=scatter: RFPCA2(3).fit(np.vstack([X, more])))
        assert "The screen kept" in said and "skewed" not in said, name


def test_clean_short_tables_lose_no_group():
    tables = (low_rank(60, 300, np.random.default_rng(seed)) for seed in range(40))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert (
            sum(RFPCA2(3).fit(X).diagnostics(X).group.max() >= 0 for X in tables) <= 1
        )


@each([*LINEAR, RobustCellwisePCA])
@pytest.mark.parametrize("chunk", [None, 100])
def test_one_wild_cell_throws_no_fill_far_but_a_drift_is_followed(make, chunk, random):
    X = random.normal(size=(600, 1)) + 0.1 * random.normal(size=(600, 5))
    X[random.random(X.shape) < 0.05] = np.nan
    model = make(1) if make is RobustCellwisePCA else make(1, missing="impute")
    feed(model, X, chunk) if chunk else model.fit(X)
    rows = [[np.nan, 500, 0, 0, 0], [np.nan, 8, 8, 8, 8], [np.nan] * 5]
    wild, drifted, _ = model.impute(rows)[:, 0]
    assert abs(wild) < 3.5
    assert drifted > 5 or make is RobustCellwisePCA
    assert model.diagnostics(rows).kind[2] == "missing"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [1, 2, 3, 8])
def test_fills_of_two_hard_tables(seed, data_folder):
    for name, model, most in [
        ("chem_yield", StreamingPCA(3, missing="impute"), 1.0),
        ("mash_nir", RobustCellwisePCA(3), 0.15),
    ]:
        X = hard_table(data_folder, name)
        gaps = np.random.default_rng(seed).random(X.shape) < 0.1
        holed = np.where(gaps, np.nan, X)
        errors = [
            np.std((fill - X)[gaps])
            for fill in (model.fit(holed).impute(holed), np.nanmean(holed, 0))
        ]
        assert errors[0] < most * errors[1], name


def test_the_charts_show_the_worst_cells_and_say_why_a_row_is_red(random):
    X = low_rank(400, 40, random)
    X[:30] += 3 * random.normal(size=40)
    worst = np.arange(100, 300, 10)
    X[worst, worst % 40] += 500
    frame = pd.DataFrame(X, [f"lot {at}" for at in range(400)]).add_prefix("assay ")
    model = RobustCellwisePCA(3).fit(frame)
    shown = CellMapDisplay.from_estimator(model, frame)
    assert set(frame.index[worst]) <= set(shown.labels)
    assert [text.get_text() for text in shown.ax_.get_xticklabels()] == list(frame)
    legend = (
        OutlierMapDisplay([1, 1], [1, 1], 2, 2, flagged=[True, False])
        .plot()
        .ax_.get_legend()
    )
    assert "refused by the model" in legend.get_texts()[0].get_text()
