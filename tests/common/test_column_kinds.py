"""Flags, counts, long tails and columns that are mostly zero are data, not dirt."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from support import each, expects_refusals, feed, low_rank, reloaded

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA, SIMCAClassifier
from sklearn_rpca._statistics.evidence import NormalScores
from sklearn_rpca._statistics.kinds import ColumnKinds

ROBUST = [RFPCA2, RKFPCA2, RobustCellwisePCA]
CODES = [(0, 1), (1, 0), (1, 2), (-1, 1), (-0.33, 3.0), (7e5, 0.5)]
SEEDS = pytest.mark.parametrize("seed", range(3))


def kinds_of(*columns):
    return ColumnKinds.of(np.column_stack(columns), np.ones(len(columns[0])))


def test_the_kinds_and_their_fences(random):
    rare = random.random(20_000) < 0.05
    filled = np.where(random.random(20_000) < 0.1, rare.mean(), rare)
    normal = random.normal(size=20_000)
    amounts = rare * (200 + 20 * normal)
    kinds = kinds_of(rare, filled, amounts, normal, np.exp(normal), 0 * normal)
    assert_array_equal(kinds.flags, [1, 1, 0, 0, 0, 0])
    assert_array_equal(kinds.sparse, [0, 0, 1, 0, 0, 0])
    decile = stats.norm.ppf(0.9)
    assert_allclose(kinds.fences[:, 3], [-3 * decile, 3 * decile], rtol=0.03)
    assert_allclose(kinds.fences[1, 4], 1 + 3 * np.expm1(decile), rtol=0.05)
    assert not kinds.is_far(np.array([[1, 1, 260, 0, 1, 0], [0, 0, 5, 0, 1, 0]])).any()


@pytest.mark.parametrize("spread", [0.5, 1, 2])
def test_no_lognormal_value_is_absurd_but_a_million_hours_are(spread, random):
    hours = np.exp(spread * random.normal(size=1000))
    kinds = kinds_of(np.append(hours, 1e6))
    assert not kinds.is_absurd(hours[:, None]).any()
    assert kinds.is_absurd(np.array([[1e6]])).all()


def test_normal_scores_are_van_der_waerdens(random):
    X = np.column_stack([random.lognormal(size=2000), random.poisson(4, 2000)])
    expected = stats.norm.ppf((stats.rankdata(X, axis=0) - 0.5) / 2000)
    errors = NormalScores.of(X, np.ones(2000))(X) - expected
    assert np.abs(errors).mean() < 0.01


@each([RFPCA2, RobustCellwisePCA])
@pytest.mark.parametrize("share", [0.004, 0.1, 0.4])
@pytest.mark.parametrize("standardize", [False, True])
def test_no_verdict_depends_on_how_two_values_are_coded(
    make, share, standardize, random
):
    X, flag = low_rank(500, 6, random), random.permutation(500) < 500 * share
    X[:10, 2] += 40
    X[10:30] += 10 * random.normal(size=(20, 6))
    verdicts = []
    for codes in CODES:
        table = np.column_stack([X, np.take(codes, 1 * flag)])
        model = make(3, standardize=standardize).fit(table)
        verdicts.append(model.memberships_)
        assert_allclose(reloaded(model).membership(table), verdicts[-1], atol=1e-9)
        if make is RobustCellwisePCA:
            assert_array_equal(model.repair(table)[:, -1], table[:, -1])
    assert_allclose(verdicts, np.tile(verdicts[0], (len(CODES), 1)), atol=1e-6)
    assert (verdicts[0][30:][flag[30:]] > 0.1).mean() > 0.95


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_kernel_refuses_the_same_rows_beside_any_flag(kernel, random):
    X, flag = random.standard_t(3, size=(400, 3)), np.arange(400) < 4
    expected = RKFPCA2(3, kernel=kernel).fit(X).memberships_ == 0
    for codes in CODES:
        table = np.column_stack([X, np.take(codes, 1 * flag)])
        model = RKFPCA2(3, kernel=kernel).fit(table)
        assert_array_equal(model.memberships_ == 0, expected)
        assert_array_equal(model.membership(table) == 0, expected)


@each(ROBUST)
@pytest.mark.parametrize("share", [0.02, 0.15, 0.3])
@pytest.mark.parametrize("chunk", [None, 1000])
def test_a_sparse_column_is_judged_among_its_other_values(make, share, chunk, random):
    other = random.random(3000) < share
    X = np.column_stack(
        [low_rank(3000, 6, random), other * random.normal(200, 20, 3000)]
    )
    model = feed(make(3), X, chunk) if chunk else make(3).fit(X)
    assert (model.membership(X[other]) > 0.1).mean() > 0.95
    X[0, -1] = 1e6
    if make is RobustCellwisePCA:
        assert_array_equal(model.repair(X)[1:, -1], X[1:, -1])
        assert model.repair(X)[0, -1] < 300
    else:
        assert model.membership(X[:1]) == 0


def test_the_components_of_a_table_with_flags_are_those_of_its_good_rows(random):
    X = np.column_stack([low_rank(1000, 6, random), 9 * (random.random(1000) < 0.2)])
    X[:50, :6] += 30 * random.normal(size=(50, 6))
    assert_allclose(
        RFPCA2(4).fit(X).explained_variance_,
        PCA(4).fit(X[50:]).explained_variance_,
        rtol=0.04,
    )


@SEEDS
@pytest.mark.filterwarnings("ignore:Every column has two values")
def test_counts_and_rounded_values_are_kept(seed):
    random = np.random.default_rng(seed)
    for X in random.poisson(0.3, (1000, 6)), random.normal(size=(1000, 2)).round():
        for make in ROBUST:
            assert (make(2).fit(X).memberships_ < 0.1).mean() < 0.04, make


@SEEDS
@expects_refusals
@pytest.mark.parametrize("n_wild", [60, 80, 200])
def test_wild_rows_go_before_a_group(seed, n_wild):
    random = np.random.default_rng(seed)
    X = low_rank(1000, 8, random)
    X[:200] += 8 * X.std(axis=0) * np.eye(8)[0]
    X[-n_wild:] = 1000 * random.normal(size=(n_wild, 8))
    model = RFPCA2(3).fit(X)
    assert not model.memberships_[-n_wild:].any()
    assert model.explained_variance_[0] < 100


def test_a_screen_by_ranks_keeps_long_tails_and_finds_rows_that_disagree(random):
    X = np.exp(scale(low_rank(1000, 8, random)))
    X[:50] = np.column_stack([random.permutation(column)[:50] for column in X.T])
    refused = RFPCA2(3, screen="ranks").fit(X).memberships_ < 0.1
    assert refused[:50].mean() > 0.9 and refused[50:].mean() < 0.02


def test_a_real_extreme_keeps_its_place_in_the_cellwise_scores(random):
    X = np.column_stack([random.normal(size=(1000, 3)), random.lognormal(size=1000)])
    X[:10, 3] = np.linspace(60, 100, 10)
    model = RobustCellwisePCA(4).fit(X)
    restored = model.inverse_transform(model.transform(X))[:, 3]
    assert (
        restored[:10].min() > np.quantile(X[:, 3], 0.95) > model.repair(X)[:10, 3].max()
    )


@SEEDS
@pytest.mark.parametrize("extra", ["one-hot", "flag", "sparse"])
@pytest.mark.parametrize("chunks", [1, 12])
def test_an_irrelevant_column_does_not_open_a_class(seed, extra, chunks):
    random = np.random.default_rng(seed)
    X = np.stack([low_rank(400, 8, random) for _ in range(3)], axis=1).reshape(-1, 8)
    X += np.tile(4 * random.normal(size=(3, 8)), (400, 1))
    y, rare = np.tile(range(3), 400), random.random(1200) < 0.08
    columns = {
        "one-hot": np.eye(5)[random.integers(5, size=1200)],
        "flag": rare,
        "sparse": rare * random.uniform(5, 10, 1200),
    }
    rates = []
    for table in X, np.column_stack([X, columns[extra]]):
        model = SIMCAClassifier()
        for part in np.split(np.arange(600), chunks):
            model.partial_fit(table[part], y[part])
        accepted, own = model.accepts(table[600:]), y[600:, None] == range(3)
        rates.append([accepted[own].mean(), accepted[~own].mean()])
    assert_allclose(rates[1], rates[0], atol=0.02)


def test_a_flag_still_tells_classes_apart(random):
    y = np.arange(600) % 2
    flag = (random.random(600) < 0.05) != y
    X = np.column_stack([random.normal(size=(600, 3)), flag])
    assert SIMCAClassifier().fit(X, y).score(X, y) > 0.9
