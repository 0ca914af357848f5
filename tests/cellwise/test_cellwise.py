"""Bad cells, gaps and bad rows at once."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from support import (
    clean,
    expects_refusals,
    feed,
    real_tables,
    reloaded,
    structured,
    sweep,
    with_gaps,
)

from sklearn_rpca import (
    RobustCellwisePCA,
)
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle
from sklearn_rpca.pipeline import CellRepairer

# The shares of gaps, bad cells and bad rows, and the bad cells' size in deviations;
# then MacroPCA's angles at 100 x 200 and at 600 x 40 (R's cellWise 2.5.3).
SETTINGS = [
    ((0, 0, 0, 0), 10.1, 1.59),
    ((0.2, 0, 0, 0), 12.3, 1.82),
    ((0, 0.01, 0, 20), 16.9, 1.94),
    ((0, 0.2, 0, 10), 14.4, 2.20),
    ((0.2, 0.2, 0, 5), 34, 2.72),
    ((0.2, 0.1, 0.1, 10), 63, 37.9),
]


def table(n_rows, size, dirt=(0, 0, 0, 0), seed=0):
    gaps, cells, rows, deviations = dirt
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(np.random.default_rng(99).normal(size=(size, size)))[0]
    variances = np.r_[30, 25, 20, 15, 10, 5, np.linspace(0.098, 0.0015, size - 6)]
    truth = random.normal(size=(n_rows, size)) * variances**0.5 @ axes
    bad_rows = random.permutation(n_rows) < rows * n_rows
    missing, bad = random.random((2, n_rows, size)) < [[[gaps]], [[cells]]]
    X = truth + 15 * bad_rows[:, None] * axes[6]
    X = np.where(bad, deviations * (variances @ axes**2) ** 0.5, X)
    X[missing] = np.nan
    return SimpleNamespace(
        X=X, truth=truth, axes=axes[:6], bad=bad & ~missing, bad_rows=bad_rows
    )


@pytest.mark.parametrize("shape", [(100, 200), (600, 40)])
@pytest.mark.parametrize("setting", SETTINGS)
def test_near_the_clean_rows_answer(shape, setting):
    angles = []
    for seed in range(3):
        made = table(*shape, setting[0], seed)
        models = (
            RobustCellwisePCA(6).fit(made.X),
            PCA(6).fit(made.truth[~made.bad_rows]),
        )
        angles.append([subspace_angle(one.components_, made.axes) for one in models])
        assert (models[0].memberships_[made.bad_rows] < 0.1).all()
    ours, best = np.mean(angles, axis=0)
    assert ours < 1.5 * best
    if setting[0][1]:
        assert ours < setting[1 + (shape[0] == 600)]


@pytest.mark.parametrize("n_components", [6, 0.8, None])
def test_cells_of_new_rows(n_components):
    model = RobustCellwisePCA(n_components).fit(table(600, 40, SETTINGS[4][0]).X)
    new = table(1000, 40, SETTINGS[4][0], seed=1)
    memberships, residuals = model.cell_membership(new.X), model.cell_residuals(new.X)
    gaps = np.isnan(new.X)
    assert_array_equal(np.isnan([memberships, residuals]), [gaps, gaps])
    assert_array_equal(memberships < 0.5, np.abs(residuals) > 3)
    assert (residuals[new.bad] > 3).mean() > 0.97
    assert (memberships[~new.bad & ~gaps] < 0.5).mean() < 0.01
    assert (model.membership(new.X) < 0.1).mean() < 0.03
    errors = (model.transform(new.X) - model.transform(new.truth))[:, :4]
    assert np.median(np.abs(errors)) < 0.2


def test_a_residual_is_the_gaussian_one_given_the_other_cells():
    X = structured(20_000, deviations=[3, 2, 0.5, 0.5, 0.5, 0.5])
    precision, centred = np.linalg.inv(np.cov(X.T)), X - X.mean(axis=0)
    expected = centred @ precision / np.sqrt(precision.diagonal())
    calm = np.abs(expected).max(axis=1) < 2
    residuals = RobustCellwisePCA(2).fit(X).cell_residuals(X)
    assert np.std((residuals - expected)[calm]) < 0.12


def test_impute_and_repair_change_only_their_cells():
    made = table(600, 40, SETTINGS[4][0])
    frame = pd.DataFrame(made.X, index=np.arange(600) + 7).add_prefix("sensor ")
    model, gaps = RobustCellwisePCA(6).fit(frame), np.isnan(made.X)
    methods = model.impute, model.repair, model.cell_membership, model.cell_residuals
    filled, repaired, memberships, _ = results = [method(frame) for method in methods]
    for result in results:
        assert result.index.equals(frame.index)
        assert result.columns.equals(frame.columns)
    assert_array_equal(filled != frame, gaps)
    assert_array_equal(repaired != frame, gaps | (memberships < 0.5))
    assert np.std((repaired - made.truth).to_numpy()[made.bad | gaps]) < 0.35


@pytest.mark.parametrize("n_components", [4, 0.8])
@pytest.mark.parametrize("spikes", [(-50, 50), (10, 30)])
def test_a_low_rank_and_sparse_split(n_components, spikes, random):
    low = random.normal(size=(250, 4)) @ random.normal(size=(4, 150))
    X = low + (random.random(low.shape) < 0.1) * random.uniform(*spikes, low.shape)
    repaired = RobustCellwisePCA(n_components).fit(X).repair(X)
    assert np.linalg.norm(repaired - low) < 1e-6 * np.linalg.norm(low)


@sweep("setting", SETTINGS[3:])
def test_a_stream_is_near_the_truth_and_bounded(setting):
    made = table(4000, 30, setting[0])
    model = feed(RobustCellwisePCA(6), made.X, 25)
    assert subspace_angle(model.components_, made.axes) < 2
    size = len(pickle.dumps(model))
    model = reloaded(model).partial_fit(table(20_000, 30, setting[0], seed=1).X)
    assert subspace_angle(model.components_, made.axes) < 0.7
    assert len(pickle.dumps(model)) < 1.2 * size


@pytest.mark.slow
def test_half_life_follows_a_new_regime():
    made = table(3000, 30, SETTINGS[3][0])
    X = np.vstack([made.X[:, ::-1], made.X])
    model = feed(RobustCellwisePCA(6, half_life=400), X, 500)
    assert subspace_angle(model.components_, made.axes) < 2


@pytest.mark.parametrize("kind", ["random", "fitted late", "laboratory"])
def test_gaps_do_not_shrink_the_variances(kind):
    X = clean(4000)
    model, complete = RobustCellwisePCA(3).fit(with_gaps(X, kind)), PCA(3).fit(X)
    assert_allclose(model.explained_variance_, complete.explained_variance_, rtol=0.08)
    assert_allclose(model.noise_variance_, complete.noise_variance_, rtol=0.15)
    assert (model.membership(X) < 0.1).mean() < 0.015


def test_the_units_of_a_column_change_no_verdict():
    X, units = table(300, 20, SETTINGS[5][0]).X, np.logspace(-40, 40, 20)
    plain, moved = (
        RobustCellwisePCA(6, standardize=True).fit(rows) for rows in (X, X * units)
    )
    assert_allclose(moved.cell_residuals(X * units), plain.cell_residuals(X), atol=1e-6)
    assert_allclose(moved.memberships_, plain.memberships_, atol=1e-6)


def test_a_wild_cell_costs_only_itself():
    X = clean(500)
    model, expected = RobustCellwisePCA(3), RobustCellwisePCA(3).fit_transform(X)
    X[np.arange(10), np.arange(10)] = 1e100
    assert_allclose(model.fit_transform(X), expected, atol=1.5)
    assert (model.memberships_[:10] > 0.1).all()


def test_a_row_that_is_wrong_all_over_is_refused(random):
    made = table(300, 100)
    model, new = RobustCellwisePCA(6).fit(made.X), table(50, 100, seed=1).X
    assert (model.membership(new + random.normal(size=new.shape)) < 0.1).all()


def test_constant_discrete_and_mostly_missing_columns(random):
    X = clean(1000)
    rare, rain = random.random(1000) < [[0.05], [0.3]]
    seldom = np.where(np.arange(1000) % 40, np.nan, X[:, 0] + random.normal(size=1000))
    odd = [np.full(1000, 0.3), rare, X[:, 1] > 0, rain * random.random(1000), seldom]
    X = np.column_stack([X, *odd])
    X[0, 11:14] = 50
    model = RobustCellwisePCA(3).fit(X)
    bad = model.cell_membership(X)[:, 10:] < 0.5
    assert bad[0, 1:4].all()
    assert bad[1:].mean(axis=0).max() < 0.005
    X[0, 10] = 50
    assert_array_equal(model.repair(X)[:, 10], 0.3)


def test_warnings_name_the_columns_that_cannot_be_judged(X):
    frame = pd.DataFrame(X, columns=[*"abcdef"])
    with pytest.warns(UserWarning, match="fewer than 10 values.*'a', 'b'.* and 1 more"):
        model = RobustCellwisePCA(2).fit(frame[:7])
    assert_allclose(
        model.explained_variance_, PCA(2).fit(X[:7]).explained_variance_, rtol=0.3
    )
    with pytest.warns(UserWarning, match="all are trusted in 'c'"):
        RobustCellwisePCA(2).fit(frame.assign(c=frame.c[:3]))
    with pytest.raises(ValueError, match="Every cell of X is missing"):
        RobustCellwisePCA(2).fit(frame * np.nan)
    with pytest.raises(ValueError, match="infinity"):
        RobustCellwisePCA(2).fit(frame.assign(a=np.inf))


def test_the_score_finds_the_number_of_components():
    X = table(400, 30, SETTINGS[3][0]).X
    search = GridSearchCV(RobustCellwisePCA(), {"n_components": [2, 4, 6]}, cv=2)
    assert search.fit(X).best_params_ == {"n_components": 6}


@expects_refusals
def test_spiked_octane_spectra(data_folder, random):
    X = pd.read_csv(data_folder / "octane.csv").drop(columns="y").to_numpy()
    spiked = X + (random.random(X.shape) < 0.03) * 10 * X.std(axis=0)
    untouched, model = (RobustCellwisePCA(2).fit(rows) for rows in (X, spiked))
    assert subspace_angle(model.components_, untouched.components_) < 3
    assert_array_equal(
        np.flatnonzero(model.memberships_ < 0.1) + 1, [25, 26, 36, 37, 38, 39]
    )


@pytest.mark.parametrize("column", range(0, 30, 6))
def test_a_sensor_that_is_off_for_a_while_costs_no_rows(column):
    made = table(2000, 30)
    made.X[400:700, column] -= 2 * made.X[:, column].std()
    model = RobustCellwisePCA(6).fit(made.X)
    assert (model.cell_membership(made.X)[400:700, column] < 0.5).mean() > 0.97
    assert (model.memberships_ < 0.1).mean() < 0.01


def test_two_sensors_that_contradict_each_other_are_both_doubted():
    X = clean(500)
    model = RobustCellwisePCA(3).fit(np.column_stack([X, X[:, 0]]))
    bad = model.cell_membership(np.column_stack([X, X[:, 0] + 0.3])) < 0.5
    assert bad[:, [0, -1]].any(axis=1).all()
    assert bad[:, 1:-1].mean() < 0.02


@pytest.mark.parametrize(("spread", "code"), [(2, 9999), (0.6, -999), (30, 65535)])
def test_a_repeated_code_among_whole_numbers(spread, code, random):
    X = np.round(100 + spread * random.normal(size=(1000, 8)))
    bad = random.random(X.shape) < 0.2
    model = RobustCellwisePCA(2).fit(np.where(bad, code, X))
    flagged = model.cell_membership(np.where(bad, code, X)) < 0.5
    assert flagged[bad].all()
    assert flagged[~bad].mean() < 0.01
    assert_allclose(model.mean_, 100, atol=0.2 * spread)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_a_second_class_is_kept(n_columns, random):
    X = random.normal(size=(200, 30))
    X[105:, :n_columns] += 10
    with pytest.warns(UserWarning, match="apart from the rest in 'x0'.*NaN"):
        repaired = RobustCellwisePCA(2).fit(X).repair(X)[:, :n_columns]
    assert_allclose(repaired[105:].mean(0) - repaired[:105].mean(0), 10, atol=0.5)


@pytest.mark.filterwarnings("ignore:Cells cannot be judged")
@pytest.mark.parametrize("n_values", [2, 3, 9, 10, 11])
@expects_refusals
def test_a_fill_value_in_a_short_column(n_values):
    for seed in range(3):
        X = structured(300, seed)
        X[n_values:, 0], X[1, 0] = np.nan, 9.97e36
        model = RobustCellwisePCA(2).fit(X)
        assert np.isfinite(model.transform(X)).all()
        assert n_values < 4 or model.cell_membership(X)[1, 0] < 0.5


def test_a_long_tail_widens_its_own_side(random):
    X = np.column_stack([clean(2000), random.exponential(size=2000)])
    X[:20, -1], X[20:40, -1] = 30, -4
    bad = RobustCellwisePCA(3).fit(X).cell_membership(X)[:, -1] < 0.5
    assert bad[:40].all()
    assert bad[40:].mean() < 0.01


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_tables_keep_their_cells_and_lose_a_code(data_folder, random):
    refused = []
    for name, normal in real_tables(data_folder):
        bad = random.random(normal.shape) < 0.2
        X = np.where(bad, 999, normal)
        flagged = RobustCellwisePCA(3).fit(X).cell_membership(X) < 0.5
        assert flagged[bad].mean() > 0.95, name
        refused.append(flagged[~bad].mean())
    assert np.mean(refused) < 0.035


def test_a_code_that_flags_share_is_dirt_in_a_sparse_column_too(random):
    counts = random.poisson(8, 1000) * (random.random(1000) < 0.25)
    flags = random.random((1000, 6)) < 0.3
    table = np.column_stack([counts, flags, random.normal(size=(1000, 2))])
    bad = random.random(table.shape) < 0.2
    X = np.where(bad, 999, table)
    model = RobustCellwisePCA(3).fit(X)
    assert (model.cell_membership(X)[bad] < 0.5).all()
    assert_allclose(model.mean_, table.mean(axis=0), atol=0.3)


@pytest.mark.parametrize("n_set", [0, 1])
@pytest.mark.parametrize("with_target", [False, True])
def test_a_shared_code_is_mended_in_a_very_rare_flag(n_set, with_target, random):
    table = np.column_stack([20.0 * (np.arange(1000) < n_set), clean(1000)])
    bad = random.random(table.shape) < 0.03
    bad[0] = False
    y = table[:, 1] if with_target else None
    mended = CellRepairer().fit_transform(np.where(bad, 999, table), y)
    assert abs(mended[:, 0]).max() == 20 * n_set


def test_a_group_that_the_cellwise_fit_refuses_is_not_regular():
    X, _, bad = make_contaminated(500, 30, contamination=0.1, random_state=0)
    found = RobustCellwisePCA(3).fit(X).diagnostics(X)
    assert (found.kind[bad] != "regular").all()
    assert (found.reason[bad] != "").all()


def test_bad_cells_are_listed_worst_first():
    X = clean(400)
    X[5, 2], X[300, 7], X[9, 9] = X[5, 2] + 20, X[300, 7] - 60, np.nan
    frame = pd.DataFrame(X, pd.date_range("2026-01-01", periods=400), [*"abcdefghij"])
    model = RobustCellwisePCA(3).fit(frame)
    cells = model.bad_cells(frame, as_frame=True)
    assert list(cells.row[:2]) == list(frame.index[[300, 5]])
    assert list(cells.column[:2]) == ["h", "c"]
    assert len(cells) == (model.cell_membership(frame) < 0.5).sum(axis=None).sum()
    plain = RobustCellwisePCA(3).fit(X)
    found = plain.bad_cells(X)
    for name, table in [
        ("observed", X),
        ("expected", plain.repair(X)),
        ("residual", plain.cell_residuals(X)),
    ]:
        assert_allclose(found[name], table[found.row, found.column])
    assert (np.diff(np.abs(found.residual)) <= 0).all()
    assert len(plain.bad_cells(plain.mean_[None], as_frame=True)) == 0
