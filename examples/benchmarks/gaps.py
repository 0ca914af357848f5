"""Missing values: accuracy beside imputers, and speed."""

import warnings

import numpy as np
import pandas as pd
from harness import IterativeImputer, best_times, feed, public_data, real_tables, report
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from sklearn_rpca import RFPCA2, RobustCellwisePCA, StreamingPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle


def filling(model):
    return lambda X: model.fit(X).impute(X)


def iterative_fill(X):
    # With every column as a predictor, a table of 2,000 columns exhausts the memory.
    most = 100 if X.shape[1] > 100 else None
    return IterativeImputer(n_nearest_features=most, random_state=0).fit_transform(X)


warnings.simplefilter("ignore", UserWarning)
random = np.random.default_rng(0)
X = make_contaminated(8000, 24, 4, contamination=0, random_state=0)[0]
complete = PCA(4).fit(X).components_
rows, columns = np.ogrid[:8000, :24]
starts = random.integers(8000, size=(3, 1, 24))
KINDS = {
    "30% at random": random.random(X.shape) < 0.3,
    "long outages": ((rows >= starts) & (rows < starts + 800)).any(axis=0),
    "half fitted late": (rows < 6000) & (columns >= 12),
    "when another is high": (X[:, :1] > np.median(X[:, 0])) & (columns // 12 == 1),
    "every tenth row": (rows % 10 > 0) & (columns >= 16),
}

print("8,000 x 24: angle to PCA of the complete table")
for kind, gaps in KINDS.items():
    holed, model = np.where(gaps, np.nan, X), StreamingPCA(4, missing="impute")
    streamed = subspace_angle(feed(model, holed, 100).components_, complete)
    by_mean = PCA(4).fit(SimpleImputer().fit_transform(holed)).components_
    label = (
        f"  {kind}: fit (the mean in each gap {subspace_angle(by_mean, complete):.0f})"
    )
    report(label, subspace_angle(model.fit(holed).components_, complete), at_most=1.5)
    report("    one pass", streamed, at_most=2)

dirty, _, bad = make_contaminated(8000, 24, 4, contamination=0.14, random_state=0)
model = RFPCA2(4, missing="impute").fit(np.where(KINDS["30% at random"], np.nan, dirty))
angle = subspace_angle(model.components_, PCA(4).fit(dirty[~bad]).components_)
report("RF-PCA2 with 30% gaps and 14% bad rows", angle, at_most=1.5)

long = np.tile(X, (10, 1))
imputing, plain = best_times(
    lambda: feed(StreamingPCA(4, missing="impute"), long, 1000),
    lambda: feed(StreamingPCA(4), long, 1000),
)
report('Complete rows: time with missing="impute" over that without', imputing / plain)

if path := public_data("air_quality.csv"):
    X = StandardScaler().fit_transform(pd.read_csv(path, index_col=0))
    hidden = (random.random(X.shape) < 0.1) & ~np.isnan(X)
    holed = np.where(hidden, np.nan, X)
    jobs = {
        "one pass": lambda: feed(StreamingPCA(4, missing="impute"), holed, 100).impute(
            holed
        ),
        "IterativeImputer": lambda: IterativeImputer().fit_transform(holed),
    }
    for (name, job), seconds in zip(jobs.items(), best_times(*jobs.values())):
        error = np.sqrt(np.mean((job() - X)[hidden] ** 2))
        report(f"Air quality, hidden cells: error of {name} ({seconds:.2f} s)", error)

FILLERS = {
    "the column's mean": lambda k: SimpleImputer().fit_transform,
    "IterativeImputer": lambda k: iterative_fill,
    "StreamingPCA": lambda k: filling(StreamingPCA(k, missing="impute")),
    "RF-PCA2": lambda k: filling(RFPCA2(k, missing="impute")),
    "RobustCellwisePCA": lambda k: filling(RobustCellwisePCA(k)),
}
for source in ("tables", "hard_tables"):
    errors = []
    for _, X, _ in real_tables(source):
        hidden = np.random.default_rng(0).random(X.shape) < 0.1
        holed, k = np.where(hidden, np.nan, X), min(3, X.shape[1] // 2)
        misses = [(make(k)(holed) - X)[hidden] for make in FILLERS.values()]
        errors.append(np.sqrt(np.mean(np.square(misses), axis=1)))
    for name, own in zip(FILLERS, np.transpose(errors)):
        worst = max(own / np.transpose(errors)[0])
        report(f"{source}, {name} (at worst {worst:.2f} of the mean's)", own.mean())
