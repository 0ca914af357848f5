"""What cleaning and robust features cost and gain on real tables with mixed columns."""

import warnings
from collections import defaultdict
from importlib.util import find_spec

import numpy as np
from harness import print_means, tables_with_targets
from sklearn.decomposition import PCA, KernelPCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA
from sklearn_rpca.pipeline import CellRepairer, Screened

HARM = 0.03


def spoilt(X, y, random):
    """Return a training set as it is, with noisy rows, and with spikes."""
    is_measured = [len(np.unique(column)) > 10 for column in X.T]
    deviations = X.std(axis=0) * is_measured
    rows = random.random(len(X)) < 0.1
    noisy = X + rows[:, None] * 5 * deviations * random.normal(size=X.shape)
    guessed = np.where(rows, random.permutation(y), y)
    cells = random.random(X.shape) < 0.03
    sizes = random.uniform(8, 16, X.shape) * random.choice([-1, 1], X.shape)
    return [(X, y), (noisy, guessed), (X + cells * sizes * deviations, y)]


def skill(model, X, y):
    """Return R² from 0 for a number, and twice the ROC AUC less 1 for classes."""
    if y.dtype.kind == "f":
        return max(r2_score(y, model.predict(X)), 0)
    chances = dict(zip(model.classes_, model.predict_proba(X).T))
    shared = np.intersect1d(model.classes_, y)
    return np.mean([2 * roc_auc_score(y == one, chances[one]) - 1 for one in shared])


def then_predict(y, *steps):
    last = Ridge() if y.dtype.kind == "f" else LogisticRegression(max_iter=200)
    return make_pipeline(*steps, StandardScaler(), last)


def cleaners(X, y):
    low, high = np.percentile(X, [1, 99], axis=0)
    clip = FunctionTransformer(lambda rows: np.clip(rows, low, high))
    models = {"nothing": then_predict(y), "clipping": then_predict(y, clip)}
    if find_spec("skrub"):
        from skrub import SquashingScaler

        models["SquashingScaler"] = then_predict(y, SquashingScaler())
    return models | {
        "Screened": Screened(then_predict(y)),
        "CellRepairer": then_predict(y, CellRepairer()),
        "both": Screened(then_predict(y, CellRepairer())),
    }


def features(X, y):
    k = int(np.clip(X.shape[1] // 2, 3, 10))
    return {
        "PCA": then_predict(y, StandardScaler(), PCA(k)),
        "RFPCA2": then_predict(y, RFPCA2(k, standardize=True)),
        "cellwise": then_predict(y, RobustCellwisePCA(k, standardize=True)),
    }


def kernels(X, y):
    return {
        "KernelPCA": then_predict(y, StandardScaler(), KernelPCA(20, kernel="rbf")),
        "RKFPCA2": then_predict(y, StandardScaler(), RKFPCA2(20)),
    }


def compare(candidates):
    """Print each line's skill, and how often it harms a table that is fine."""
    results = defaultdict(list)
    for X, y in tables_with_targets("mixed"):
        for seed in (1, 2, 3):
            random = np.random.default_rng(seed)
            test = random.random(len(X)) < 1 / 3
            skills = defaultdict(list)
            for own in spoilt(X[~test], y[~test], random):
                for name, model in candidates(*own).items():
                    skills[name].append(skill(model.fit(*own), X[test], y[test]))
            plain = next(iter(skills.values()))[0]
            for name, figures in skills.items():
                results[name].append([*figures, plain - figures[0] > HARM])
    print_means("Skill", ["as it is", "noisy", "spikes", "harmed"], results)


warnings.simplefilter("ignore")
for candidates in (cleaners, features, kernels):
    compare(candidates)
