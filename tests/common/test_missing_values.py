"""Gaps, in batch and in one pass."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from support import (
    EXACT,
    LINEAR,
    IterativeImputer,
    assert_same_up_to_sign,
    each,
    expects_refusals,
    feed,
    monitor,
    output,
    reloaded,
    rolling,
    structured,
    sweep,
    with_gaps,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RobustCellwisePCA,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle
from sklearn_rpca.pipeline import StreamingPipeline

IMPUTE = {"missing": "impute"}
KINDS = ["random", "outages", "fitted late", "when high", "laboratory"]


@pytest.fixture(scope="module")
def table():
    return make_contaminated(8000, 24, 4, contamination=0, random_state=0)[0] + 50


def assert_near(model, X, degrees, rtol=0.05):
    complete = PCA(model.n_components_).fit(X)
    assert subspace_angle(model.components_, complete.components_) < degrees
    assert_allclose(model.explained_variance_, complete.explained_variance_, rtol=rtol)
    assert_allclose(model.noise_variance_, complete.noise_variance_, rtol=rtol)


@each([StreamingPCA, RFPCA2])
@pytest.mark.parametrize("kind", KINDS)
def test_near_the_complete_tables_answer(make, kind, table):
    X = with_gaps(table, kind)
    assert_near(make(4, **IMPUTE).fit(X), table, 1.5)
    assert_near(feed(make(4, **IMPUTE), X, 500), table, 2)


def test_one_row_a_call(table):
    assert_near(feed(MRPCA(4, **IMPUTE), with_gaps(table), 1), table, 2)


def textbook_em(X):
    mean, covariance = np.nanmean(X, axis=0), np.diag(np.nanvar(X, axis=0))
    for _ in range(60):
        filled, extra = X.copy(), np.zeros_like(covariance)
        for row, gaps in zip(filled, np.isnan(X)):
            slopes = covariance[gaps][:, ~gaps] @ np.linalg.inv(
                covariance[~gaps][:, ~gaps]
            )
            row[gaps] = mean[gaps] + slopes @ (row[~gaps] - mean[~gaps])
            extra[np.ix_(gaps, gaps)] += (
                covariance[gaps] - slopes @ covariance[~gaps]
            )[:, gaps]
        mean = filled.mean(axis=0)
        covariance = np.cov(filled.T, ddof=0) + extra / len(X)
    return covariance, filled


def test_fit_is_textbook_em():
    X = with_gaps(structured(600, deviations=[3, 2, 1]))
    X = X[~np.isnan(X).all(axis=1)]
    (covariance, filled), model = textbook_em(X), StreamingPCA(**IMPUTE).fit(X)
    assert_allclose(model.get_covariance() * (1 - 1 / len(X)), covariance, atol=2e-3)
    assert_allclose(model.impute(X), filled, atol=2e-3)


@each(LINEAR)
@pytest.mark.parametrize("chunk", [1, 300])
def test_complete_rows_give_the_exact_answer(make, chunk, X):
    imputing, plain = (feed(make(2, **params), X, chunk) for params in (IMPUTE, {}))
    assert_array_equal(imputing.transform(X), plain.transform(X))
    assert_array_equal(imputing.fit_transform(X), plain.fit_transform(X))


@each(LINEAR)
def test_every_method_takes_gaps(make, X):
    holed = with_gaps(X)
    holed[0] = np.nan
    model, seen = make(2, **IMPUTE).fit(holed), ~np.isnan(holed)
    filled, scores = model.impute(holed), model.transform(holed)
    assert_array_equal(filled[seen], X[seen])
    assert_allclose(scores, model.transform(filled), atol=1e-12)
    assert_allclose(scores[0], 0, atol=1e-12)
    errors = np.nansum((holed - model.inverse_transform(scores)) ** 2, axis=1)
    assert_allclose(model.reconstruction_error(holed), errors, atol=1e-12)
    covariance = model.get_covariance()
    for row, own, density in zip(X[1:9], seen[1:9], model.score_samples(holed)[1:]):
        law = stats.multivariate_normal(model.mean_[own], covariance[own][:, own])
        assert_allclose(density, law.logpdf(row[own]))


@each(LINEAR)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_empty_rows_teach_nothing(make, method, X):
    holed = with_gaps(X)
    padded = np.insert(holed, np.arange(0, 300, 3), np.nan, axis=0)
    first, second = (
        getattr(make(2, **IMPUTE), method)(rows) for rows in (holed, padded)
    )
    assert_allclose(first.explained_variance_, second.explained_variance_, rtol=1e-3)


@each(LINEAR)
def test_nothing_but_gaps(make, X):
    with pytest.raises(ValueError, match="Every cell of X is missing"):
        make(2, **IMPUTE).fit(X * np.nan)
    model = make(2, **IMPUTE).partial_fit(X * np.nan)
    assert_array_equal(model.explained_variance_, 0)
    assert_allclose(model.partial_fit(X).mean_, make(2).fit(X).mean_)


@each(LINEAR)
def test_a_column_not_yet_seen(make):
    frame = pd.DataFrame(structured(900) + 1000, columns=[*"abcdef"])
    model = make(2, **IMPUTE).fit(frame[:600].assign(c=np.nan))
    assert_allclose(model.components_[:, 2], 0, atol=1e-12)
    with pytest.warns(UserWarning, match=r"No value has been seen yet in \['c'\]"):
        model.impute(frame)
    assert_near(model.partial_fit(frame[600:]), frame, 4, 0.1)


@each(LINEAR)
def test_columns_never_seen_together(make, table):
    X = table[:3000].copy()
    X[::2, 0] = X[1::2, 1] = np.nan
    assert_near(feed(make(4, **IMPUTE), X, 700), table[:3000], 2)


@each([StreamingPCA, RFPCA2])
@pytest.mark.parametrize("shape", [(40, 100), (300, 400), (100, 2500)])
def test_fewer_rows_than_columns(make, shape):
    X = make_contaminated(*shape, 3, contamination=0, random_state=0)[0] + 50
    holed = with_gaps(X)
    errors = [
        np.std((fill - X)[np.isnan(holed)])
        for fill in (
            feed(make(3, **IMPUTE), holed, 70).impute(holed),
            make(3, **IMPUTE).fit(holed).impute(holed),
        )
    ]
    # The noise, which nothing can predict, has a deviation of 0.5.
    assert max(errors) < 0.58


@each(LINEAR)
@sweep("kind", ["random", "outages"])
@pytest.mark.slow
def test_chunking_and_saving_change_nothing_and_the_state_is_bounded(make, kind):
    X = with_gaps(structured(5000), kind)
    whole = make(2, half_life=900, **IMPUTE).partial_fit(X)
    model = feed(make(2, half_life=900, **IMPUTE), X[:2777], 7)
    model.transform(X[:3])
    size = len(pickle.dumps(model))
    assert_same_up_to_sign(
        feed(reloaded(model), X[2777:], 130).transform(X), whole.transform(X), 1e-6
    )
    assert len(pickle.dumps(model.partial_fit(np.tile(X, (4, 1))))) < size + 100_000


@pytest.mark.parametrize(
    "params", [{}, {"solver": "svd"}, {"center": False}, {"standardize": True}]
)
def test_weights_and_merging(params, random):
    X, weights = with_gaps(structured(3000), "fitted late"), random.integers(0, 3, 3000)
    whole = StreamingPCA(2, **params, **IMPUTE).fit(np.repeat(X, weights, axis=0))
    merged = StreamingPCA(2, **params, **IMPUTE)
    for rows in np.split(np.arange(3000), [1000, 2400]):
        merged.merge(
            StreamingPCA(2, **params, **IMPUTE).fit(X[rows], None, weights[rows])
        )
    assert subspace_angle(merged.components_, whole.components_) < 0.1
    assert_allclose(merged.explained_variance_, whole.explained_variance_, rtol=3e-3)


@each(EXACT)
def test_half_life_forgets_rows_with_gaps(make, table):
    new = make_contaminated(4000, 24, 4, contamination=0, random_state=1)[0] + 45
    model = feed(
        make(4, half_life=300, **IMPUTE), with_gaps(np.vstack([table, new])), 900
    )
    assert subspace_angle(model.components_, PCA(4).fit(new).components_) < 4


def test_partial_fit_transform_scores_before_it_learns(X):
    X, model, expected = with_gaps(X[:60]), MRPCA(2, **IMPUTE).fit(X[60:]), []
    fused = reloaded(model).partial_fit_transform(X)
    for row in X[:, None]:
        expected.append(model.transform(row)[0])
        model.partial_fit(row)
    assert_allclose(fused, expected)


@pytest.mark.parametrize("kind", ["scatter", "cluster", "point_mass", "bad_leverage"])
@expects_refusals
def test_gaps_and_bad_rows_together(kind):
    X, _, bad = make_contaminated(
        8000, 24, 4, kind=kind, contamination=0.14, random_state=0
    )
    holed = with_gaps(X)
    holed[0, 0], bad[0] = 1e30, True
    model = RFPCA2(4, **IMPUTE).fit(holed)
    assert_near(model, X[~bad], 1.5)
    assert ((model.membership(holed) < 0.1) == bad).mean() > 0.99
    assert (model.diagnostics(X[~bad]).kind != "regular").mean() < 0.075


def test_complete_rows_among_gappy_ones_are_not_flagged(table):
    model = RFPCA2(4, standardize=True, **IMPUTE).fit(with_gaps(table, "laboratory"))
    assert (model.memberships_[::10] < 0.1).mean() < 0.015


def test_every_kind_of_gap_is_the_same(X):
    holed, names = with_gaps(X), [*"abcdef"]
    expected = StreamingPCA(2, **IMPUTE).fit(holed).impute(holed)
    frame = pd.DataFrame(holed, columns=names, index=np.arange(300) + 9)
    masked = np.ma.array(np.nan_to_num(holed, nan=1e20), mask=np.isnan(holed))
    polars = pl.DataFrame(holed, schema=names).fill_nan(None)
    for table in (
        frame.astype("Float64"),
        frame.astype("Float64").astype(object),
        polars,
        masked,
    ):
        filled = StreamingPCA(2, **IMPUTE).fit(table).impute(table)
        assert_allclose(np.asarray(filled), expected)
        assert list(getattr(filled, "columns", names)) == names
    assert StreamingPCA(2, **IMPUTE).fit(frame).impute(frame).index.equals(frame.index)


def test_a_pipeline_streams_gaps(X):
    pipe = StreamingPipeline(
        [("scale", StandardScaler()), ("pca", StreamingPCA(2, **IMPUTE))]
    )
    assert np.isfinite(feed(pipe, with_gaps(X), 100).transform(with_gaps(X))).all()


def test_refusals_name_the_way_out(X):
    holed = with_gaps(X)
    for model, rows, cause in [
        (StreamingPCA(), holed, 'set missing="impute"'),
        (RKFPCA2(), holed, "fill them first"),
        (RFPCA2(**IMPUTE), np.nan_to_num(holed, nan=np.inf), "infinity"),
        (RFPCA2(membership_power=2, **IMPUTE), holed, "membership_power=1"),
        (MRPCA(tol=None, **IMPUTE), holed, "Set tol"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_hidden_cells_of_air_quality(data_folder, random):
    X = StandardScaler().fit_transform(
        pd.read_csv(data_folder / "air_quality.csv", index_col=0)
    )
    hidden = (random.random(X.shape) < 0.1) & ~np.isnan(X)
    holed = np.where(hidden, np.nan, X)
    ours = feed(StreamingPCA(4, **IMPUTE), holed, 100).impute(holed)
    assert np.std((ours - X)[hidden]) < np.std(
        (IterativeImputer().fit_transform(holed) - X)[hidden]
    )


@each(LINEAR)
def test_kamyr_as_it_is_read(make, data_folder):
    frame = pd.read_csv(data_folder / "kamyr.csv")
    filled = make(3, **IMPUTE).fit(frame).impute(frame)
    assert (((filled - frame.mean()) / frame.std()).abs() < 6).all(axis=None)


@each([*LINEAR, rolling])
def test_a_masked_cell_in_a_list_of_rows_is_a_gap(make, X):
    row = np.ma.masked_greater(np.append(X[0, :5], 1e20), 1e19)
    with pytest.raises(ValueError, match="NaN at row 0, column 5"):
        make(2).fit(X).partial_fit([row])
    model = make(2, missing="impute").fit(X).partial_fit([row])
    assert model.explained_variance_[0] < 50


@each([*LINEAR, RobustCellwisePCA, monitor, rolling])
def test_a_signalling_nan_is_a_gap(make, X):
    holed = with_gaps(X)
    from_r = holed.copy()
    from_r.view(np.uint64)[np.isnan(holed)] = 0x7FF00000000007A2
    params = {} if make is RobustCellwisePCA else {"missing": "impute"}
    for method in ("fit", "partial_fit"):
        first, second = (
            output(getattr(make(2, **params), method)(rows), rows)
            for rows in (holed, from_r)
        )
        assert_allclose(second, first)
