"""Speed of the streaming estimators, against IncrementalPCA and NumPy."""

import numpy as np
import pandas as pd
from harness import best_times, eigh_loop, feed, public_data, report
from sklearn.decomposition import IncrementalPCA
from sklearn.preprocessing import scale

from sklearn_rpca import MRPCA, StreamingPCA


def score_then_learn(model, first, chunks):
    model.partial_fit(first)
    for chunk in chunks:
        model.transform(chunk)
        model.partial_fit(chunk)


def one_row_a_call(label, first, rows, k, target):
    ours, theirs = best_times(
        lambda: score_then_learn(MRPCA(k), first, rows),
        lambda: score_then_learn(IncrementalPCA(k), first, rows),
    )
    report(f"{label}, microseconds", 1e6 * ours / len(rows))
    report("  times faster than IncrementalPCA", theirs / ours, target)


def a_basis_per_row(label, first, rest, k):
    ours, loop = best_times(
        lambda: MRPCA(k).fit(first).partial_fit_transform(rest),
        lambda: eigh_loop(first, rest, k),
    )
    report(f"{label}: partial_fit_transform, microseconds", 1e6 * ours / len(rest))
    report("  times faster than a loop of eigh", loop / ours)


random = np.random.default_rng(0)
X = random.normal(size=(3500, 8)) * [5, 4, 3, 1, 1, 1, 1, 1]
X = X @ np.linalg.qr(random.normal(size=(8, 8)))[0]
one_row_a_call("8 features: one row a call", X[:500], X[500:, None], 3, 40)
frame = pd.DataFrame(X, columns=[*"abcdefgh"])
rows = [frame.iloc[[row]] for row in range(500, 1500)]
one_row_a_call("8 features: a one-row frame a call", frame[:500], rows, 3, 15)
a_basis_per_row("8 features", X[:500], X[500:], 3)

if path := public_data("tennessee_eastman.npz"):
    plant = np.load(path)
    X = scale(np.vstack([plant["d00"], plant["d00_te"]]))
    one_row_a_call("52 features: one row a call", X[:500], X[500:, None], 11, 4)
    a_basis_per_row("52 features", X[:500], X[500:], 11)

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
report("  StreamingPCA: time over one X.T @ X", streaming / product)

rotation = np.linalg.qr(random.normal(size=(1000, 1000)))[0]
for spectrum, deviations in [
    ("variances as 1 / rank", np.arange(1, 1001) ** -0.5),
    ("pure noise", np.ones(1000)),
]:
    first, *chunks = random.normal(size=(16, 500, 1000)) * deviations @ rotation
    ours, theirs = best_times(
        lambda a=first, b=chunks: score_then_learn(StreamingPCA(10), a, b),
        lambda a=first, b=chunks: score_then_learn(IncrementalPCA(10), a, b),
        repeat=2,
    )
    label = f"A read after each 500 x 1,000, {spectrum}: times faster"
    report(label, theirs / ours)
