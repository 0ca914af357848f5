"""The screen on real tables, and what it tells the user."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA
from support import clean, expects_refusals, feed, real_tables, reloaded

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

quiet = pytest.mark.filterwarnings("ignore:The screen kept")


@quiet
@pytest.mark.parametrize(("spread", "distance"), [(1, 5), (0.1, 5), (1, 20)])
@expects_refusals
def test_a_planted_group_is_found_in_every_table(spread, distance, data_folder, random):
    refused = []
    for name, normal in real_tables(data_folder):
        pca, count = PCA().fit(normal), len(normal) // 9
        aside = random.normal(size=normal.shape[1] - 3) @ pca.components_[3:]
        aside *= distance * pca.explained_variance_[0] ** 0.5 / np.linalg.norm(aside)
        group = spread * random.choice(normal, count) + aside
        flagged = RFPCA2(3).fit(np.vstack([normal, group])).memberships_ < 0.1
        assert flagged[-count:].mean() >= 0.9, name
        refused.append(flagged[:-count].mean())
    assert np.mean(refused) < 0.07


@pytest.mark.parametrize("name", ["letter", "cardio"])
def test_the_classes_of_a_table_are_kept(name, data_folder):
    X = dict(real_tables(data_folder))[name]
    assert (RFPCA2(3).fit(X).memberships_ < 0.1).mean() < 0.1


@quiet
@pytest.mark.parametrize("k", range(1, 9))
def test_the_verdict_on_a_clear_group_does_not_depend_on_k(k):
    peaks = np.exp(-(((np.arange(200) - np.c_[[30, 90, 140, 170]]) / 15) ** 2))
    for seed in range(5):
        random = np.random.default_rng(seed)
        amounts = random.normal([1, 1, 1, 0], [0.3, 0.2, 0.1, 0.02], (100, 4))
        amounts[:20, 3] += 0.5
        spectra = amounts @ peaks + random.normal(0, 0.01, (100, 200))
        refused = RFPCA2(k).fit(spectra).memberships_ < 0.1
        assert refused[:20].all()
        assert refused[20:].mean() < 0.04


@quiet
def test_wide_rows_with_much_scatter_over_many_seeds():
    passed = []
    for seed in range(20):
        X, axes, bad = make_contaminated(
            60, 300, kind="scatter", contamination=0.4, random_state=seed
        )
        fits = RFPCA2(3, support_fraction=0.5).fit(X), PCA(3).fit(X[~bad])
        ours, best = (subspace_angle(fit.components_, axes) for fit in fits)
        passed.append(ours < 1.25 * best + 0.5)
    assert np.mean(passed) >= 0.95


@pytest.mark.parametrize("standardize", [False, True])
@expects_refusals
def test_reasons_and_groups(standardize, random):
    X = clean(1000)
    X[:130] += 40 * np.eye(10)[0]
    X[130:170] -= 30 * np.eye(10)[1]
    X[170:200] = random.normal(0, 60, (30, 10))
    with pytest.warns(UserWarning, match="group 0, which holds 13%.*above 0.87"):
        model = RFPCA2(3, standardize=standardize).fit(X)
    found = reloaded(model).diagnostics(X)
    assert_array_equal(found.group, np.repeat([0, 1, -1], [130, 40, 830]))
    assert_array_equal(found.reason[:200], np.repeat(["group", "distance"], [170, 30]))
    assert_array_equal(found.reason == "", model.memberships_ >= 0.1)
    streamed = feed(RFPCA2(3, standardize=standardize), X, 100).diagnostics(X)
    assert_array_equal(streamed.group, found.group)


@expects_refusals
def test_the_remedy_for_a_real_class_works():
    X = make_contaminated(contamination=0.2, random_state=0)[0]
    with pytest.warns(UserWarning, match="raise support_fraction above 0.80"):
        RFPCA2(3).fit(X)
    assert (RFPCA2(4, support_fraction=1).fit(X).memberships_ > 0.1).all()


@pytest.mark.parametrize(
    ("kind", "cause"), [("scatter", "least that support"), ("cluster", "group of 35%")]
)
def test_the_cap_is_warned_of(kind, cause):
    X = make_contaminated(kind=kind, contamination=0.35, distance=40, random_state=0)[0]
    with pytest.warns(UserWarning, match=f"{cause}.*lower support_fraction"):
        RFPCA2(3).fit(X)


@quiet
def test_gross_rows_have_the_first_claim(random):
    X = clean(1000)
    X[:200, 0] += 12
    X[200:300] = random.normal(0, 50, (100, 10))
    assert (RFPCA2(3).fit(X).memberships_[200:300] < 0.1).all()


def test_a_binary_column_makes_no_group(random):
    X = np.column_stack([clean(1000), 4 * (random.random(1000) < 0.15)])
    assert (RFPCA2(4).fit(X).diagnostics(X).group == -1).all()
