"""Speed at the sizes that a grid search and a streaming pipeline bring."""

import warnings
from functools import partial

import numpy as np
from harness import best_times, class_tables, report
from sklearn import clone
from sklearn.decomposition import FactorAnalysis, KernelPCA
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import FunctionTransformer, scale

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA
from sklearn_rpca.pipeline import StreamingPipeline

warnings.simplefilter("ignore")
kernel_ratios = []
cellwise_ratios = []
for name, X, _ in class_tables():
    X = scale(X[np.random.default_rng(0).permutation(len(X))[:800]])
    gamma = 1 / X.shape[1]
    k = min(10, X.shape[1] // 2)
    kernel, kernel_peer, cellwise, cellwise_peer = best_times(
        partial(RKFPCA2(20, gamma=gamma).fit_transform, X),
        partial(KernelPCA(20, kernel="rbf", gamma=gamma).fit_transform, X),
        partial(RobustCellwisePCA(k).fit, X),
        partial(FactorAnalysis(k).fit, X),
    )
    kernel_ratios.append(kernel / kernel_peer)
    cellwise_ratios.append(cellwise / cellwise_peer)
    print(f"{name}, {X.shape[0]} x {X.shape[1]}")
    report(f"  RKFPCA2 over KernelPCA ({1e3 * kernel:.0f} ms)", kernel_ratios[-1])
    label = f"  RobustCellwisePCA over FactorAnalysis ({1e3 * cellwise:.0f} ms)"
    report(label, cellwise_ratios[-1])
if kernel_ratios:
    report("RKFPCA2: mean", np.mean(kernel_ratios), at_most=1.5)
    report("RobustCellwisePCA: median", np.median(cellwise_ratios))


def stream(step, X, y):
    pipe = StreamingPipeline(
        [("step", clone(step)), ("classify", SGDClassifier(random_state=0))]
    )
    for start in range(0, len(X), 200):
        rows = slice(start, start + 200)
        pipe.partial_fit(X[rows], y[rows], classes=np.unique(y))
    pipe.predict(X[:1])


random = np.random.default_rng(0)
X = random.normal(size=(4000, 5)) @ random.normal(size=(5, 16))
X += 0.5 * random.normal(size=X.shape)
y = X[:, 0] > 0
print("StreamingPipeline, 4,000 x 16 in chunks of 200: a step's share over its fit")
nothing = FunctionTransformer(lambda X: X[:, :5])
for step in (RFPCA2(5), RobustCellwisePCA(5), RKFPCA2(5)):
    whole, rest, fit = best_times(
        partial(stream, step, X, y),
        partial(stream, nothing, X, y),
        partial(step.fit, X),
        repeat=3,
    )
    report(f"  {type(step).__name__}", (whole - rest) / fit, at_most=6)
