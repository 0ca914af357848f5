"""RKF-PCA2: robustness, outlier ranking, speed and memory."""

import warnings
from itertools import product

import numpy as np
from harness import best_times, feed, peak_megabytes, public_data, report
from sklearn import clone
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import IsolationForest
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from sklearn_rpca import RKFPCA2
from sklearn_rpca.datasets import make_three_clusters
from sklearn_rpca.metrics import subspace_angle


def span_angle(first, second):
    return subspace_angle((first - first.mean(0)).T, (second - second.mean(0)).T)


def three_clusters(clump_deviation=None):
    """Mean angles of KernelPCA, the paper's method and ours; then iterations."""
    results = []
    for seed in range(100):
        X, noise = make_three_clusters(random_state=seed)
        clean, plain = X[~noise], KernelPCA(8, kernel="rbf", gamma=10)
        if clump_deviation:
            random = np.random.default_rng(seed)
            X = np.vstack([clean, random.normal([-0.9, 0.9], clump_deviation, (10, 2))])
        truth = plain.fit_transform(clean)
        models = (
            plain,
            RKFPCA2(gamma=10, screen=False, error_scale=0.6),
            RKFPCA2(gamma=10),
        )
        angles = [span_angle(model.fit(X).transform(clean), truth) for model in models]
        results.append([*angles, models[1].n_iter_])
    return np.mean(results, axis=0)


warnings.simplefilter("ignore", UserWarning)
plain, paper, default, n_iter = three_clusters()
report("Three clusters: KernelPCA's angle to the clean fit, degrees", plain)
report("  the paper's method, as a share of that", paper / plain, at_most=0.3)
report("  the defaults, as a share of that", default / plain, at_most=0.15)
report("  iterations of the paper's method", n_iter, at_most=9)
for deviation in (0.01, 0.02, 0.03, 0.05):
    plain, _, default, _ = three_clusters(deviation)
    report(f"  clump of deviation {deviation}: angle (KernelPCA {plain:.0f})", default)

if folder := public_data("odds"):
    areas = []
    for path in sorted(folder.glob("*.npz")):
        X, y = scale(np.load(path)["X"].astype(float)), np.load(path)["y"]
        ours = RKFPCA2().fit(X).reconstruction_error(X)
        theirs = -IsolationForest(random_state=0).fit(X).score_samples(X)
        areas.append([roc_auc_score(y, ours), roc_auc_score(y, theirs)])
        report(
            f"{path.stem}: ROC AUC (IsolationForest {areas[-1][1]:.3f})", areas[-1][0]
        )
    ours, theirs = np.mean(areas, axis=0)
    report("mean ROC AUC, against IsolationForest's", ours, round(theirs, 3))

print("Six blobs in 7-row chunks: angle to the exact fit, median of 5 sets")
for n_features, k in product((2, 10), (5, 8, 10)):
    angles = []
    for seed in range(5):
        X = make_blobs(2000, n_features, centers=6, random_state=seed)[0]
        streamed = feed(RKFPCA2(k), X, 7).transform(X)
        angles.append(span_angle(streamed, RKFPCA2(k).fit_transform(X)))
    label = f"  {n_features} features, k = {k} (worst {max(angles):.1f})"
    report(label, np.median(angles), at_most=5)

X = make_blobs(1_000_000, 10, centers=6, random_state=0)[0]

gamma = RKFPCA2().fit(X[:1000]).gamma_
exact, few = RKFPCA2(10, gamma=gamma), RKFPCA2(10, gamma=gamma, n_landmarks=256)
arpack = KernelPCA(10, kernel="rbf", gamma=gamma, eigen_solver="arpack")
nystroem = make_pipeline(Nystroem(gamma=gamma, n_components=256), PCA(10))
ours, theirs = best_times(
    lambda: exact.fit(X[:5000]), lambda: arpack.fit(X[:5000]), repeat=3
)
report("Exact, 5,000 rows: time over KernelPCA with ARPACK", ours / theirs, at_most=3)
report("  memory, in n x n arrays", peak_megabytes(lambda: exact.fit(X[:5000])) / 200)
for scale_of_kernel in (gamma, 0.01, 0.001):
    few.set_params(gamma=scale_of_kernel)
    nystroem.set_params(nystroem__gamma=scale_of_kernel)
    batch, theirs, stream, longer = best_times(
        lambda: few.fit(X[:100_000]),
        lambda: nystroem.fit(X[:100_000]),
        lambda: feed(clone(few), X[:200_000], 1000),
        lambda: nystroem.fit(X[:200_000]),
        repeat=3,
    )
    print(f"256 landmarks, gamma={scale_of_kernel:.2g}: time over Nystroem + PCA")
    report("  fit of 100,000 rows", batch / theirs, at_most=3)
    report("  stream of 200,000 rows", stream / longer, at_most=4)

few.set_params(gamma=gamma)
blobs, cluster = make_blobs(100_000, 10, centers=6, random_state=0)
five = RKFPCA2(5, n_landmarks=256)
expected = five.fit(blobs).transform(blobs[:5000])
for order, rows, most in [
    ("shuffled", blobs, 3),
    ("sorted by cluster", blobs[np.argsort(cluster)], 4),
]:
    streamed = feed(clone(five), rows, 1000).transform(blobs[:5000])
    label = f"100,000 rows, {order}, k = 5: stream's angle to fit"
    report(label, span_angle(streamed, expected), at_most=most)
report(
    "1,000,000 rows: megabytes allocated",
    peak_megabytes(lambda: few.fit(X)),
    None,
    1000,
)
