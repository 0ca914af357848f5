"""Speed on single precision, sparse and wide tables, against scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd
from harness import best_times, peak_megabytes, report
from scipy import sparse
from sklearn.decomposition import PCA, KernelPCA

from sklearn_rpca import RFPCA2, RKFPCA2, StreamingPCA
from sklearn_rpca.datasets import make_contaminated

random = np.random.default_rng(0)


def compare(label, ours, theirs, target, repeat=3):
    ours, theirs = best_times(ours, theirs, repeat=repeat)
    report(f"{label} ({theirs:.3g} s)", ours / theirs, at_most=target)


def sparse_table(n_rows, n_columns, per_row, skew):
    """Columns are used as often as words are, or with no skew all alike."""
    chances = np.arange(1, n_columns + 1.0) ** -skew
    columns = random.choice(n_columns, n_rows * per_row, p=chances / chances.sum())
    places = np.repeat(np.arange(n_rows), per_row), columns
    return sparse.csr_array((random.random(len(columns)), places), (n_rows, n_columns))


X = make_contaminated(8000, 1000, 10, contamination=0, random_state=0)[0]
X = X.astype(np.float32)
ours, theirs = StreamingPCA(10).fit(X), PCA(10).fit(X)
compare(
    "float32 transform, 8,000 x 1,000: time over PCA",
    lambda: ours.transform(X),
    lambda: theirs.transform(X),
    1.15,
    repeat=9,
)

for kind, skew in [("even", 0), ("skewed", 0.8)]:
    X = sparse_table(100_000, 800, 8, skew)
    ours, theirs = StreamingPCA(10), PCA(10, svd_solver="covariance_eigh")
    label = f"Sparse fit, 100,000 x 800, {kind} columns: time over PCA"
    compare(label, lambda X=X, m=ours: m.fit(X), lambda X=X, m=theirs: m.fit(X), 1.1)
    compare(
        "  transform",
        lambda X=X, m=ours: m.transform(X),
        lambda X=X, m=theirs: m.transform(X),
        None,
    )

    X, theirs = sparse_table(6000, 12_000, 40, skew), PCA(10, random_state=0)
    label = f"Sparse fit, 6,000 x 12,000, {kind} columns: time over PCA"
    compare(label, lambda X=X, m=ours: m.fit(X), lambda X=X, m=theirs: m.fit(X), 1.5)
    errors = np.abs(ours.explained_variance_ / theirs.explained_variance_ - 1)
    report("  largest relative error of a variance", errors.max(), at_most=0.01)

levels = np.append(np.repeat(np.arange(8), 700), random.integers(8, 3000, 14_400))
X = sparse.csr_array((np.ones(20_000), (np.arange(20_000), levels)))
compare(
    "One-hot, 20,000 x 3,000, eight levels tied: time over PCA",
    lambda: StreamingPCA(8).fit(X),
    lambda: PCA(8).fit(X),
    1.5,
)

plain = pd.DataFrame(random.normal(size=(50_000, 30))).add_prefix("x")
for kind, frame in {
    "a bool column": plain.assign(flag=plain.x0 > 0),
    "nullable columns": plain.astype("Float64"),
    "sparse columns": pd.get_dummies(levels % 300, "is", sparse=True, dtype=float),
}.items():
    jobs = [
        partial(make(3).fit(frame).transform, frame) for make in (StreamingPCA, PCA)
    ]
    compare(f"transform of a frame with {kind}: time over PCA", *jobs, 1.5, repeat=9)
    report("  memory", peak_megabytes(jobs[0]) / peak_megabytes(jobs[1]), at_most=1.5)

X = make_contaminated(4000, 1800, 10, random_state=0)[0]
compare(
    "RFPCA2(10).fit, 4,000 x 1,800: time over PCA(10)",
    lambda: RFPCA2(10).fit(X),
    lambda: PCA(10).fit(X),
    5,
)

X = random.normal(size=(2000, 20))
compare(
    "RKFPCA2(100).fit, 2,000 x 20: time over KernelPCA(100)",
    lambda: RKFPCA2(100, gamma=0.005).fit(X),
    lambda: KernelPCA(100, kernel="rbf", gamma=0.005).fit(X),
    3,
)
