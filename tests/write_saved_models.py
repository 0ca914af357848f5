"""Write the reference models of the present format, until that format is released."""

import pickle
from pathlib import Path

import numpy as np
from support import PUBLIC, go_on, output, structured, with_gaps

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RPCA,
    IncrementalPCA,
    OutlierDetector,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca._saving.format import FORMAT_VERSION
from sklearn_rpca.pipeline import CellRepairer, Screened, StreamingPipeline

X = structured(330, deviations=[5, 3, 1])
LONG = structured(2600, deviations=[5, 3, 1])
GAPPY = with_gaps(structured(700, deviations=[5, 3, 1, 1]))
GAPPY[:200, 3] = np.nan
# Its rows from 300 on raise an alarm, which is on when the monitor is saved.
FAULTY = (
    structured(600, deviations=[5, 3, 1]) + 30 * (np.arange(600) // 20 == 15)[:, None]
)
# A plant with an input, a rare tag, and from row 280 on a second mode.
MODES = np.column_stack(
    [structured(600, deviations=[5, 3, 1, 1]), np.arange(600) // 9 == 4]
)
MODES[280:, :3] += 30
OUTAGE = np.where(np.arange(330)[:, None] * [0, 0, 1] < 100, X, np.nan)
# A long tail, a flag and a column that is mostly zero.
MIXED = np.column_stack(
    [
        X,
        np.exp(X[:, 0] / 4),
        np.arange(330) % 7 == 0,
        X[:, 1] * (np.arange(330) % 5 == 0),
    ]
)

# Each model with its rows, and how many of them it has fitted and then streamed.
SHORT = X, 60, 65
MODELS = {
    "streaming": (StreamingPCA(2, standardize=True, half_life=90), *SHORT),
    "streaming_sketch": (StreamingPCA(1, solver="svd", max_rank=2), *SHORT),
    "streaming_gaps": (StreamingPCA(2, missing="impute"), GAPPY, 60, 400),
    "streaming_short": (StreamingPCA(2), np.tile(X[:24], 90), 8, 12),
    "incremental": (IncrementalPCA(2), *SHORT),
    "recursive": (RPCA(2, whiten=True), *SHORT),
    "modified_recursive": (MRPCA(2, half_life=90), *SHORT),
    "robust": (RFPCA2(2), *SHORT),
    "robust_pooled": (RFPCA2(2, standardize=True), LONG, 60, 2300),
    "robust_gaps": (RFPCA2(2, missing="impute"), GAPPY, 60, 400),
    "cellwise": (RobustCellwisePCA(2), GAPPY, 300, 400),
    "kernel": (RKFPCA2(2), *SHORT),
    "kernel_landmarks": (RKFPCA2(2, n_landmarks=8), *SHORT),
    "monitor": (PCAMonitor(MRPCA(2, half_life=90)), *SHORT),
    "monitor_lags": (PCAMonitor(lags=1, smoothing=0.2), FAULTY, 250, 310),
    "monitor_normals": (
        PCAMonitor(
            MRPCA(2, half_life=90), smoothing=0.5, inputs=[3], keep_history=True
        ),
        MODES,
        250,
        310,
    ),
    "robust_outage": (RFPCA2(2, half_life=30, missing="impute"), OUTAGE, 60, 250),
    "kernel_waiting": (RKFPCA2(2, n_landmarks=8), LONG[:1200], 60, 1100),
    "rolling": (RollingPCA(StreamingPCA(2), window=40), *SHORT),
    "rotated": (RotatedPCA(StreamingPCA(2)), *SHORT),
    "rolling_anchored": (
        RollingPCA(StreamingPCA(2), window=40, signs="anchored"),
        *SHORT,
    ),
    "rotated_promax": (RotatedPCA(StreamingPCA(2), rotation="promax"), *SHORT),
    "cellwise_levels": (RobustCellwisePCA(2), np.round(X), 200, 210),
    "steady": (MRPCA(2), *SHORT),
    "detector_around": (OutlierDetector(RFPCA2(2), contamination=0.1), *SHORT),
    "detector": (OutlierDetector(), *SHORT),
    "repairer": (CellRepairer(), GAPPY, 300, 400),
    "screened": (Screened(StreamingPCA(2)), *SHORT),
    "simca": (SIMCAClassifier(StreamingPCA(1)), *SHORT),
    "robust_kinds": (RFPCA2(2, standardize=True), MIXED, 200, 210),
    "robust_ranks": (RFPCA2(2, screen="ranks"), MIXED, 200, 210),
    "cellwise_kinds": (RobustCellwisePCA(2), MIXED, 200, 210),
    "kernel_kinds": (RKFPCA2(2), MIXED, 60, 65),
    "simca_kinds": (SIMCAClassifier(), MIXED, 200, 210),
    "robust_fitted": (RFPCA2(2), MIXED, 200, 200),
    "cellwise_fitted": (RobustCellwisePCA(2), MIXED, 200, 200),
    "repairer_fitted": (CellRepairer(), MIXED, 200, 200),
    "screened_fitted": (Screened(StreamingPCA(2)), MIXED, 200, 200),
}
# The other public classes need an argument.
MODELS |= {
    f"default_{cls.__name__}": (cls(), *SHORT)
    for cls in PUBLIC
    if cls.__module__ != "sklearn_rpca.pipeline" and cls is not Screened
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "saved_models" / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, (model, rows, fitted, seen) in MODELS.items():
        model.fit(rows[:fitted], np.arange(fitted) % 2)
        if name == "monitor_normals":
            model.accept_new_normal(X=rows[400:], keep=True)
        if name == "steady":
            steps = [("pca", model), ("next", StreamingPCA(1))]
            StreamingPipeline(steps).partial_fit(rows[200:] * [1, 3, 1])
        if seen > fitted:
            go_on(model, rows[fitted:seen])
        now = output(model, rows[:5])
        saved = pickle.dumps(model, protocol=4)
        (folder / f"{name}.pickle").write_bytes(saved)
        model = pickle.loads(saved)
        go_on(model, rows[seen:])
        later = output(model, rows[:5])
        np.savez(folder / f"{name}.npz", X=rows, now=now, later=later, seen=seen)
