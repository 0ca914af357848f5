"""RF-PCA2 on whole tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from support import assert_same_up_to_sign, expects_refusals

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

KINDS = ["scatter", "cluster", "point_mass", "bad_leverage", "inside", "heavy_tails"]


def transcription(X, k, s, power):
    u, objectives = np.ones(len(X)), []
    while True:
        centred = X - u @ X / u.sum()
        axes = np.linalg.eigh(centred.T * u**power @ centred)[1][:, ::-1][:, :k]
        e = ((centred - centred @ axes @ axes.T) ** 2).sum(axis=1)
        u, previous = np.exp(-e / s), u
        objectives.append((u * e + s * (u * np.log(u) - u)).sum())
        if np.abs(u - previous).max() < 1e-3:
            return axes, u, objectives


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("shape", [(200, 6), (30, 50)])
def test_without_the_screen_it_is_the_paper(power, shape):
    X = make_contaminated(*shape, 2, kind="scatter", distance=3, random_state=0)[0]
    axes, memberships, objectives = transcription(X, 2, 8.0, power)
    model = RFPCA2(
        2, screen=False, error_scale=4, fuzziness=2, membership_power=power
    ).fit(X)
    assert_same_up_to_sign(model.components_.T, axes)
    assert_allclose(model.memberships_, memberships)
    assert_allclose(model.objective_history_, objectives)
    assert (model.n_iter_, model.error_scale_) == (len(objectives), 4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("screen", [True, False])
@expects_refusals
def test_the_objective_never_rises(kind, screen):
    X = make_contaminated(kind=kind, random_state=0)[0]
    history = (
        RFPCA2(3, screen=screen, fuzziness=0.2, tol=1e-6).fit(X).objective_history_
    )
    assert len(history) > 2
    assert (np.diff(history) <= 1e-12 * np.abs(history[0])).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(500, 10, 3), (2500, 40, 5), (60, 300, 3)])
@pytest.mark.parametrize(("support", "share"), [(0.75, 0.2), (0.5, 0.4)])
@pytest.mark.filterwarnings("ignore:The screen kept")
def test_near_pca_of_the_clean_rows(kind, shape, support, share):
    X, axes, bad = make_contaminated(
        *shape, kind=kind, contamination=share, random_state=3
    )
    model = RFPCA2(len(axes), support_fraction=support).fit(X)
    best = subspace_angle(PCA(len(axes)).fit(X[~bad]).components_, axes)
    assert subspace_angle(model.components_, axes) <= 1.25 * best + 0.5
    assert_allclose(model.membership(X), model.memberships_)


@pytest.mark.parametrize(
    ("name", "first_column", "outliers"),
    [("hbk.csv", 0, range(1, 15)), ("octane.csv", 1, [25, 26, 36, 37, 38, 39])],
)
@expects_refusals
def test_known_outliers(name, first_column, outliers, data_folder):
    X = np.loadtxt(data_folder / name, delimiter=",", skiprows=1)[:, first_column:]
    assert_array_equal(
        np.flatnonzero(RFPCA2(2).fit(X).memberships_ < 0.1) + 1, outliers
    )


@pytest.mark.parametrize(
    ("load", "k"),
    [(load_iris, 2), (load_digits, 2), (load_digits, 5), (load_digits, 10)],
)
def test_clean_data_stays_near_pca(load, k):
    X = load().data
    assert subspace_angle(RFPCA2(k).fit(X).components_, PCA(k).fit(X).components_) < 8


@pytest.mark.parametrize("start", [0, 200, 430])
@pytest.mark.parametrize("n_scaling_rows", [500, 550])
def test_a_fault_in_one_variable_at_large_k(start, n_scaling_rows, plant):
    X = np.vstack([plant["d00"], plant["d04"][start : start + 50]])
    rejected = RFPCA2(11).fit(X / X[:n_scaling_rows].std(axis=0)).memberships_ < 0.1
    assert rejected[500:].all()
    assert rejected[:500].mean() < 0.02


def test_a_group_too_subtle_for_any_residual(random):
    X = random.normal(size=(1000, 50)) * np.linspace(2, 0.5, 50)
    X[:100, -1] += 6
    rejected = RFPCA2(10).fit(X).memberships_ < 0.1
    assert rejected[:100].all()
    assert rejected[100:].mean() < 0.02


@pytest.mark.parametrize("n_components", [5, 10, 0.95, None])
def test_more_components_than_the_true_rank(n_components):
    X, axes, bad = make_contaminated(kind="scatter", random_state=0)
    model = RFPCA2(n_components).fit(X)
    assert subspace_angle(model.components_[:3], axes) < 4
    assert model.memberships_[bad].max() < 0.1
    assert (model.memberships_[~bad] > 0.1).mean() > 0.97


def test_rows_that_lie_exactly_in_a_plane(random):
    X = random.normal(size=(300, 2)) @ random.normal(size=(2, 8))
    X[:20] += random.normal(size=(20, 8))
    model = RFPCA2(5).fit(X)
    assert_array_equal(model.explained_variance_[2:], 0)
    assert model.memberships_[:20].max() == 0
    assert model.memberships_[20:].mean() > 0.97


def test_constant_and_binary_columns(X, random):
    X = np.column_stack([X, np.ones(len(X)), random.random((len(X), 3)) < 0.1])
    model = RFPCA2(2).fit(X)
    assert subspace_angle(model.components_, PCA(2).fit(X).components_) < 3
    assert (model.memberships_ > 0.1).mean() > 0.97


@pytest.mark.parametrize("n_copies", [180, 260])
def test_mostly_duplicate_rows_are_warned_of_and_cost_no_others(n_copies, X):
    X[:n_copies] = X[0]
    with pytest.warns(UserWarning, match="duplicates"):
        model = RFPCA2(2).fit(X)
    assert subspace_angle(model.components_, PCA(2).fit(X).components_) < 1e-4


def test_one_wild_row(X):
    model = RFPCA2(2).fit(np.vstack([X, np.full(6, 1e100)]))
    assert model.memberships_[-1] == 0
    assert subspace_angle(model.components_, PCA(2).fit(X).components_) < 2


def test_a_scale_at_which_memberships_underflow(X):
    model = RFPCA2(2, screen=False, error_scale=1e-9).fit(X)
    assert model.memberships_.max() == 1
    assert np.isfinite(model.components_).all()


def test_warning_when_it_stops_short(X):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        RFPCA2(2, max_iter=1).fit(X)


def test_score_is_the_trimmed_likelihood(X):
    model = RFPCA2(2).fit(X)
    assert_allclose(model.score(X), np.sort(model.score_samples(X))[75:].mean())
