"""Robust models that are read after every row, and what the default threads cost."""

import copy
import sys
import warnings

import numpy as np
from harness import best_times, feed, report
from sklearn.base import clone
from sklearn.decomposition import IncrementalPCA
from threadpoolctl import ThreadpoolController

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated

warnings.simplefilter("ignore", UserWarning)
X = make_contaminated(12_000, 20, 5, contamination=0.05, random_state=0)[0]


def live(model):
    model = copy.deepcopy(model)
    for row in X[10_000:, None]:
        model.partial_fit(row).transform(row)


def streamed(model, table):
    for chunk in np.split(table, 20):
        model.partial_fit(chunk)
    if hasattr(model, "transform"):
        model.transform(table[:1])


peer = feed(IncrementalPCA(5), X[:10_000], 1000)
for make, target in [(RFPCA2, 2), (RobustCellwisePCA, 5), (RKFPCA2, 10)]:
    model = feed(make(5), X[:10_000], 1000)
    ours, theirs = best_times(
        lambda model=model: live(model), lambda: live(peer), repeat=2
    )
    label = f"{make.__name__}, live ({ours / 2:.2f} ms a row): over IncrementalPCA"
    report(label, ours / theirs, at_most=target)

if "--threads" in sys.argv:
    X = make_contaminated(5000, 40, 5, random_state=0)[0]
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    controller = ThreadpoolController()
    for model, table in [
        *(
            (make(5), X)
            for make in (StreamingPCA, MRPCA, RFPCA2, RobustCellwisePCA, RKFPCA2)
        ),
        *((make(5, missing="impute"), holed) for make in (StreamingPCA, RFPCA2)),
        (PCAMonitor(lags=1), X),
    ]:
        for name, job in {
            "fit": lambda model=model, table=table: model.fit(table),
            "stream": lambda model=model, table=table: streamed(clone(model), table),
        }.items():
            default, single = best_times(job, controller.wrap(limits=1)(job), repeat=3)
            report(
                f"{model}, {name}: default threads over one",
                default / single,
                at_most=1.2,
            )
