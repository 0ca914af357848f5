"""The outlier detector: right on new rows, in any units, and with its reasons."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from support import feed, low_rank, rate, sweep

from sklearn_rpca import RFPCA2, RKFPCA2, OutlierDetector, StreamingPCA

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
MODELS = [None, RFPCA2(0.9), StreamingPCA(5, standardize=True), PCA(5), RKFPCA2()]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@sweep("shape", [(50, 200), (500, 50), (5000, 5), (100, 20)])
def test_contamination_holds_for_fitted_rows_and_new_ones(model, shape):
    shares = []
    for seed in range(6 if shape[0] <= 100 else 1):
        random = np.random.default_rng(seed)
        X = random.normal(size=shape)
        detector = OutlierDetector(model, contamination=0.05).fit(X)
        assert abs(rate(detector.predict(X)) - 0.05) <= 0.011
        shares.append(rate(detector.predict(random.normal(size=(2000, shape[1])))))
    assert 0.02 < np.mean(shares) < 0.1


@pytest.mark.parametrize("model", [None, RFPCA2(0.9)], ids=repr)
@pytest.mark.parametrize("shape", [(100, 20), (500, 50), (60, 200)])
def test_auto_flags_few_new_normal_rows(model, shape, random):
    detector = OutlierDetector(model).fit(random.normal(size=shape))
    assert rate(detector.predict(random.normal(size=(2000, shape[1])))) < 0.08


def test_a_far_tight_group_ranks_first_in_any_units(random):
    X = random.normal(size=(1000, 5))
    X[:40] = 6 + 0.05 * X[:40]
    X[:, 4] = random.random(1000) < 0.03
    scores = OutlierDetector().fit(X).score_samples(X)
    assert roc_auc_score(np.arange(1000) < 40, -scores) == 1
    other = X * [1e-3, 1, -50, 1e6, 7] + [0, 1e3, 0, 0, 2]
    assert_allclose(
        OutlierDetector().fit(other).score_samples(other), scores, atol=1e-5
    )
    assert rate(OutlierDetector().fit_predict(X)[40:][X[40:, 4] > 0]) < 0.1


def test_a_row_between_clusters_is_flagged(random):
    centres = 8 * np.array([[0, 0], [2, 0], [1, 2]])
    X = random.normal(size=(600, 2)) + np.repeat(centres, 200, axis=0)
    assert_array_equal(OutlierDetector().fit(X).predict([[8, 5], [16, 0]]), [-1, 1])


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_a_row_has_one_label_alone_and_among_others(model, contamination, random):
    X = random.normal(size=(200, 3))
    detector = OutlierDetector(model, contamination=contamination)
    labels = detector.fit_predict(X)
    assert_array_equal(labels, [detector.predict([row])[0] for row in X])


@pytest.mark.parametrize("model", [None, RFPCA2(3, missing="impute")], ids=repr)
def test_gaps_neither_hide_nor_flag_a_row(model, random):
    X = low_rank(1000, 20, random)
    X[:50][random.random((50, 20)) < 0.4] = np.nan
    X[:3] += 3 * random.normal(size=(3, 20))
    for factor in 1, 0.001:
        labels = OutlierDetector(model, contamination=0.05).fit_predict(factor * X)
        assert (labels[:3] == -1).all()
        assert rate(labels[3:50]) < 0.15


def test_auto_around_a_model_that_refuses_nothing_raises_at_once(X):
    detector = OutlierDetector(StreamingPCA(2), contamination=0.1).partial_fit(X)
    with pytest.raises(ValueError, match="refuses no rows"):
        detector.set_params(contamination="auto").partial_fit(X)


@pytest.mark.parametrize("model", [None, RFPCA2(3), RKFPCA2()], ids=repr)
@pytest.mark.parametrize("size", [4, 20])
def test_the_largest_contribution_is_the_bad_cell(model, size, random):
    frame = pd.DataFrame(low_rank(600, size, random)).add_prefix("tag ")
    for column in range(size):
        frame.iloc[column, column] += 12 * frame.iloc[:, column].std()
    shares = OutlierDetector(model).fit(frame).contributions(frame)
    assert list(shares[:size].idxmax(axis=1)) == list(frame)
    assert_allclose(shares.sum(axis=1), 1)


def test_a_cell_that_only_breaks_a_relation_is_named(random):
    X = random.normal(size=(500, 1)) + 0.1 * random.normal(size=(500, 6))
    row = [[1, 1, -1, 1, 1, 1]]
    detector = OutlierDetector().fit(X)
    assert detector.predict(row) == -1
    assert detector.contributions(row)[0, 2] > 0.8


def test_a_stream_gives_the_fit(random):
    X = low_rank(3000, 6, random)
    detector = OutlierDetector()
    assert_allclose(
        feed(clone(detector), X, 70).score_samples(X), detector.fit(X).score_samples(X)
    )


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_one_code_in_a_flag_costs_only_its_row(share, random):
    X = np.column_stack([random.normal(size=(500, 5)), random.random(500) < share])
    before = OutlierDetector().fit_predict(X)
    X[7, 5] = 999
    after = OutlierDetector().fit_predict(X)
    assert after[7] == -1 and (after != before).sum() <= 3


def test_contamination_holds_within_a_common_code(random):
    X = low_rank(6000, 8, random)
    X[random.random(6000) < 0.11, 3] = 9999
    detector = OutlierDetector(contamination=0.05).fit(X[:1200])
    assert 0.03 < rate(detector.predict(X[1200:])) < 0.08


@pytest.mark.parametrize("chunk", [3000, 50_000])
def test_what_the_sample_has_missed_is_no_outlier(chunk, random):
    X = random.normal(size=(50_000, 6))
    X[:, 0] = np.arange(50_000) % 6007 == 5
    X[np.arange(50_000) % 4001 != 9, 1] = np.nan
    labels = feed(OutlierDetector(), X, chunk).predict(X)
    assert rate(labels[(X[:, 0] == 1) | ~np.isnan(X[:, 1])]) < 0.15


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_a_single_other_value_in_a_constant_column_is_flagged(n_rows, random):
    X = np.column_stack([random.normal(size=(n_rows, 4)), np.full(n_rows, 20.0)])
    X[11, 4] = 1e9
    detector = OutlierDetector()
    assert detector.fit_predict(X)[11] == -1
    assert detector.contributions(X[11:12]).argmax() == 4


def test_a_group_in_a_short_table_is_flagged(random):
    X = random.normal(size=(45, 2))
    X[:5] = 7 + 0.1 * X[:5]
    assert (OutlierDetector().fit_predict(X)[:5] == -1).all()


def test_a_row_that_differs_from_a_constant_table_has_a_finite_score():
    detector = OutlierDetector().fit(np.ones((30, 3)))
    assert -np.inf < detector.decision_function([[2, 1, 1]])[0] < 0
