"""Wide data, a 4 GB memory map, Dask, and how time grows with the rows."""

import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import best_times, feed, peak_megabytes, report
from sklearn import clone
from sklearn.decomposition import PCA, IncrementalPCA

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RPCA,
    OutlierDetector,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle
from sklearn_rpca.pipeline import CellRepairer, Screened

warnings.simplefilter("ignore", UserWarning)
random = np.random.default_rng(0)

# Variances fall as 1 / rank, so no drop marks the fifteenth component.
X = random.normal(size=(3000, 10_000)) / np.sqrt(np.arange(1, 10_001))
batch = PCA(15, svd_solver="arpack").fit(X).components_
models = {}
ours, theirs = best_times(
    lambda: models.update(ours=feed(StreamingPCA(15), X, 200)),
    lambda: models.update(theirs=feed(IncrementalPCA(15), X, 200)),
    repeat=3,
)
angles = [subspace_angle(model.components_, batch) for model in models.values()]
report("3,000 x 10,000: times faster than IncrementalPCA", theirs / ours, 5)
report(f"  angle to batch PCA (IncrementalPCA {angles[1]:.1f})", angles[0], at_most=5)

X = make_contaminated(1_000_000, 100, 5, random_state=0)[0]
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "rows.bin")
    with path.open("wb") as file:
        for _ in range(5):
            X.tofile(file)
    mapped = np.memmap(path, dtype=np.float64, mode="r", shape=(5_000_000, 100))
    for make in (StreamingPCA, RFPCA2):
        peak = peak_megabytes(partial(make(5).fit, mapped))
        report(f"4 GB memory map, {make.__name__}: megabytes", peak, at_most=300)
    del mapped
    if find_spec("h5py"):
        import h5py

        with h5py.File(Path(folder, "rows.h5"), "w") as file:
            dataset = file.create_dataset("rows", data=X[:500_000, :40])
            for make in (StreamingPCA, RFPCA2, RobustCellwisePCA):
                peak = peak_megabytes(partial(make(5).fit, dataset))
                label = f"500,000 x 40 in HDF5, {make.__name__}: share of its size"
                report(label, 1e6 * peak / dataset.nbytes, at_most=0.35)

if find_spec("dask_ml"):
    import dask.array
    from dask_ml.decomposition import PCA as DaskPCA

    lazy = dask.array.from_array(X, chunks=(50_000, -1)).persist()
    ours, theirs = best_times(
        lambda: StreamingPCA(5).fit(lazy), lambda: DaskPCA(5).fit(lazy), repeat=2
    )
    report("Dask, 1,000,000 x 100: times faster than dask-ml's PCA", theirs / ours)
else:
    print("skipped dask-ml: it is not installed")

X = np.ascontiguousarray(X[:, :30])
gappy = np.where(random.random((300_000, 30)) < 0.2, np.nan, X[:300_000])
labels = np.arange(len(X)) % 3
print("Time for ten times the rows, and the memory then")
for model, method, n_rows in [
    (StreamingPCA(5), "fit", 100_000),
    (RPCA(5), "partial_fit_transform", 10_000),
    (MRPCA(5), "partial_fit_transform", 10_000),
    (RFPCA2(5), "fit", 100_000),
    (RFPCA2(5), "partial_fit", 5000),
    (RKFPCA2(5, n_landmarks=256), "fit", 30_000),
    (RKFPCA2(5), "partial_fit", 10_000),
    (PCAMonitor(MRPCA(5)), "fit", 30_000),
    (PCAMonitor(lags=1, smoothing=0.2), "fit", 30_000),
    (RobustCellwisePCA(5), "fit", 30_000),
    (RobustCellwisePCA(5), "partial_fit", 30_000),
    (StreamingPCA(5, missing="impute"), "fit", 30_000),
    (StreamingPCA(5, missing="impute"), "partial_fit", 30_000),
    (RFPCA2(5, missing="impute"), "fit", 30_000),
    (RollingPCA(StreamingPCA(5)), "partial_fit_transform", 3000),
    (RotatedPCA(StreamingPCA(5)), "fit", 100_000),
    (SIMCAClassifier(StreamingPCA(5)), "fit", 30_000),
    (OutlierDetector(), "fit", 30_000),
    (CellRepairer(), "fit", 30_000),
    (Screened(StreamingPCA(5)), "fit", 30_000),
]:

    def run(count, model=model, method=method):
        fresh = clone(model)
        rows = gappy if getattr(model, "missing", None) == "impute" else X
        getattr(fresh, method)(rows[:count], labels[:count])
        (fresh.predict if hasattr(fresh, "predict") else fresh.transform)(X[:2])

    short, long = best_times(
        lambda n=n_rows: run(n), lambda n=n_rows: run(10 * n), repeat=3
    )
    peak, name = (
        peak_megabytes(partial(run, 10 * n_rows)),
        " ".join(repr(model).split()),
    )
    label = f"{name}.{method}, {n_rows:,} rows ({peak:.0f} MB)"
    report(label, long / short, at_most=12)
