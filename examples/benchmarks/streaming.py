"""Speed of the streaming estimators, against IncrementalPCA and NumPy."""

import numpy as np
from harness import best_times, eigh_loop, feed, public_data, report
from sklearn.decomposition import IncrementalPCA
from sklearn.preprocessing import scale

from sklearn_rpca import MRPCA, StreamingPCA


def row_by_row(model, first, rest):
    model.partial_fit(first)
    for row in rest[:, None]:
        model.transform(row)
        model.partial_fit(row)


def one_row_at_a_time(name, first, rest, k, call_target, loop_target):
    ours, theirs, compiled, loop = best_times(
        lambda: row_by_row(MRPCA(k), first, rest),
        lambda: row_by_row(IncrementalPCA(k), first, rest),
        lambda: MRPCA(k).fit(first).partial_fit_transform(rest),
        lambda: eigh_loop(first, rest, k),
    )
    report(f"{name}: one row a call, microseconds", 1e6 * ours / len(rest))
    report("  times faster than IncrementalPCA", theirs / ours, call_target)
    report(f"{name}: partial_fit_transform, microseconds", 1e6 * compiled / len(rest))
    report("  times faster than a loop of eigh", loop / compiled, loop_target)


random = np.random.default_rng(0)
X = random.normal(size=(3500, 8)) * [5, 4, 3, 1, 1, 1, 1, 1]
X = X @ np.linalg.qr(random.normal(size=(8, 8)))[0]
one_row_at_a_time("8 features, k = 3", X[:500], X[500:], 3, 20, 15)

if path := public_data("tennessee_eastman.npz"):
    plant = np.load(path)
    X = scale(np.vstack([plant["d00"], plant["d00_te"]]))
    one_row_at_a_time("Tennessee Eastman, k = 11", X[:500], X[500:], 11, 4, 5)

X = random.normal(size=(100_000, 100)) * np.linspace(10, 1, 100)
streaming, recursive, theirs, product = best_times(
    lambda: feed(StreamingPCA(10), X, 1000),
    lambda: feed(MRPCA(10), X, 1000),
    lambda: feed(IncrementalPCA(10), X, 1000),
    lambda: X.T @ X,
)
print("100,000 x 100 in chunks of 1,000")
report("  StreamingPCA: times faster than IncrementalPCA", theirs / streaming, 10)
report("  MRPCA: times faster than IncrementalPCA", theirs / recursive, 10)
report("  StreamingPCA: time over one X.T @ X", streaming / product, at_most=1.6)
