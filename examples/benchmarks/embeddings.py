"""Float32 embeddings and narrow chunks, against every PCA that is installed."""

from importlib.util import find_spec

import numpy as np
from harness import N_JOBS, best_times, feed, limit_threads, peak_megabytes, report
from sklearn.decomposition import PCA

from sklearn_rpca import StreamingPCA

random = np.random.default_rng(0)
rotation = np.linalg.qr(random.normal(size=(768, 768)))[0] / np.sqrt(np.c_[1:769])
X = random.standard_normal((100_000, 768), np.float32) @ rotation.astype(np.float32)
X += 0.05 * random.standard_normal(768, np.float32)

peers = {"scikit-learn's PCA": lambda: PCA(64).fit(X)}
if find_spec("faiss"):
    import faiss

    def by_faiss():
        matrix = faiss.PCAMatrix(768, 64)
        matrix.max_points_per_d = len(X)
        matrix.train(X)

    peers["faiss"] = by_faiss
if find_spec("sklearnex"):
    from sklearnex.decomposition import PCA as IntelPCA
    from sklearnex.preview.decomposition import IncrementalPCA as IntelIncrementalPCA

    peers["Intel's PCA"] = lambda: IntelPCA(64, n_jobs=N_JOBS).fit(X)
limit_threads()
whole, chunked, *theirs = best_times(
    lambda: StreamingPCA(64).fit(X),
    lambda: feed(StreamingPCA(64), X, 5000),
    *peers.values(),
)
for name, seconds in zip(peers, theirs):
    report(f"100,000 x 768, float32, k = 64: seconds of {name}", seconds)
report("  fit: time over the fastest", whole / min(theirs), at_most=1.05)
report(
    "  in chunks of 5,000: time over scikit-learn's", chunked / theirs[0], at_most=1.15
)
if find_spec("sklearnex"):
    (seconds,) = best_times(
        lambda: feed(IntelIncrementalPCA(64, n_jobs=N_JOBS), X, 5000)
    )
    report("  the same for Intel's IncrementalPCA", seconds / theirs[0])
report("  fit: megabytes", peak_megabytes(lambda: StreamingPCA(64).fit(X)))
exact = StreamingPCA(64).fit(X.astype(float)).explained_variance_
for name, make in [("ours", StreamingPCA), ("scikit-learn's", PCA)]:
    errors = make(64).fit(X).explained_variance_ / exact - 1
    report(f"  largest relative error of a variance, {name}", np.abs(errors).max())

X = random.normal(size=(1_000_000, 10)) * np.arange(1, 11) + 20
ours, theirs = best_times(
    lambda: feed(StreamingPCA(3), X, 1000), lambda: PCA(3).fit(X), repeat=9
)
report(
    f"1,000,000 x 10 in chunks of 1,000: time over PCA ({theirs:.2g} s)",
    ours / theirs,
    at_most=1.5,
)
