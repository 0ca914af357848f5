import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, make_circles, make_moons
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from support import each, equidistant_clusters, expects_refusals, structured

from sklearn_rpca import (
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import neighborhood_score, prequential_score


@pytest.fixture
def circles():
    return make_circles(300, factor=0.3, noise=0.05, random_state=0)


@pytest.mark.slow
def test_supervised_search_in_two_processes(circles):
    pipe = Pipeline([("pca", RKFPCA2()), ("classify", LogisticRegression())])
    grid = {
        "pca__gamma": [0.01, 3],
        "pca__kernel_width": [1, 30],
        "pca__fuzziness": [1, 3],
        "pca__n_components": [1, 3],
    }
    search = GridSearchCV(pipe, grid, cv=3, n_jobs=2, error_score="raise").fit(*circles)
    assert search.best_score_ > 0.98
    assert (
        search.best_params_["pca__gamma"],
        search.best_params_["pca__kernel_width"],
    ) == (3, 1)


@pytest.mark.parametrize("kind", ["scatter", "cluster", "point_mass"])
@pytest.mark.parametrize("rank", [2, 4])
@expects_refusals
def test_score_finds_the_true_rank_of_dirty_data(kind, rank):
    X = make_contaminated(600, 15, rank, kind=kind, random_state=0)[0]
    search = GridSearchCV(RFPCA2(), {"n_components": range(1, 9)}).fit(X)
    assert search.best_params_ == {"n_components": rank}


def test_score_does_not_run_to_either_end_of_gamma(circles):
    search = GridSearchCV(RKFPCA2(), {"gamma": np.logspace(-3, 4, 8)}).fit(circles[0])
    assert 0.1 <= search.best_params_["gamma"] <= 100


def test_every_transformer_can_be_searched_without_a_scorer(transformer, X):
    search = GridSearchCV(transformer(), {"n_components": [1, 3]}, error_score="raise")
    assert np.isfinite(search.fit(X).cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize(("drift", "best"), [(0, None), (30, 100)])
def test_prequential_score_chooses_the_half_life(drift, best):
    X = structured(4000) + np.linspace(0, drift, 4000)[:, None] * np.eye(6)[0]
    X[:, 1] += drift / 10 * np.sin(np.arange(4000) / 300)
    grid = {"half_life": [3, 100, None]}
    search = GridSearchCV(
        StreamingPCA(3), grid, scoring=prequential_score, cv=TimeSeriesSplit(2)
    )
    assert search.fit(X).best_params_ == {"half_life": best}


def test_prequential_score_scores_first_and_leaves_the_model(X):
    model = StreamingPCA(2).fit(X[:200])
    parts = model.score(X[200:260]), StreamingPCA(2).fit(X[:260]).score(X[260:])
    expected = np.average(parts, weights=[60, 40])
    assert_allclose(prequential_score(model, X[200:], chunk_size=60), expected)
    assert model.n_samples_seen_ == 200


@pytest.mark.parametrize(
    "load",
    [
        lambda: make_moons(500, noise=0.2, random_state=0),
        lambda: load_digits(return_X_y=True),
        lambda: load_breast_cancer(return_X_y=True),
    ],
    ids=["moons", "digits", "breast cancer"],
)
def test_neighborhood_score_picks_a_gamma_that_classifies(load):
    X, y = load()
    X, y, scores, accuracies = scale(X[:750]), y[:750], [], []
    for gamma in np.logspace(-3, 3, 7) / X.shape[1]:
        features = RKFPCA2(10, gamma=gamma).fit(X[::2])
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        classifier.fit(features.transform(X[::2]), y[::2])
        scores.append(neighborhood_score(features, X[1::2]))
        accuracies.append(classifier.score(features.transform(X[1::2]), y[1::2]))
    assert accuracies[np.argmax(scores)] > max(accuracies) - 0.05


@pytest.mark.parametrize("count", [1, 4, 9])
def test_neighborhood_score_of_ten_planted_neighbourhoods(count, random):
    # Each cluster is a nearest tenth, and nine equal components tell them apart.
    X = equidistant_clusters(10, 100, random)
    # This column decides the neighbours, unless they are sought behind the scaler.
    X = np.column_stack([X, 100 * random.normal(size=1000)])
    scaler = make_column_transformer((StandardScaler(), slice(10)))
    pipe = make_pipeline(scaler, KernelPCA(count, kernel="rbf", eigen_solver="dense"))
    # A row is not its own neighbour, so one in a hundred lies in another cluster.
    assert_allclose(neighborhood_score(pipe.fit(X), X), (count / 9) ** 0.5, rtol=0.02)


def test_neighborhood_score_of_a_long_table_is_that_of_a_short_one(X):
    pipe = make_pipeline(StandardScaler(), KernelPCA(3, kernel="rbf")).fit(X)
    assert_allclose(
        neighborhood_score(pipe, structured(50_000)),
        neighborhood_score(pipe, X),
        atol=0.05,
    )


@each([RollingPCA, RotatedPCA, SIMCAClassifier, PCAMonitor])
def test_a_grid_over_the_default_inner_estimator(make, X):
    search = GridSearchCV(make(), {"estimator__n_components": [1, 3]}, cv=2)
    search.set_params(scoring=lambda model, *_: model.estimator.n_components)
    best = search.fit(X, np.arange(300) % 2).best_estimator_
    assert best.estimator.n_components == 3
    assert search.estimator.estimator is None
