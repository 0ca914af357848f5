"""Save models with all the results that they hold. Run it under release 0.3.0."""

import pickle
from pathlib import Path

import numpy as np

from sklearn_rpca import (
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    SIMCAClassifier,
    StreamingPCA,
    __version__,
)

FOLDER = Path(__file__).parent / "saved_models" / "held_by_format_3"
METHODS = [
    "accepts",
    "cell_membership",
    "decision_function",
    "membership",
    "predict",
    "reconstruction_error",
    "repair",
    "score",
    "score_samples",
    "statistics",
    "transform",
]
ATTRIBUTES = ["components_", "correlation_loadings_", "q_limit_", "t2_limit_"]
MODELS = {
    "kernel": RKFPCA2(3),
    "kernel_landmarks": RKFPCA2(3, n_landmarks=20),
    "kernel_poly": RKFPCA2(3, kernel="poly"),
    "robust": RFPCA2(2, standardize=True),
    "cellwise": RobustCellwisePCA(2),
    "monitor_floored": PCAMonitor(StreamingPCA(), lags=1),
    "monitor_robust": PCAMonitor(RFPCA2(2)),
    "simca": SIMCAClassifier(StreamingPCA(1)),
}


def results(model, X):
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    for name in METHODS:
        if hasattr(model, name):
            labels = [np.arange(len(X)) % 2] * (name == "score")
            found[name] = getattr(model, name)(X, *labels)
    return {name: np.asarray(value, float) for name, value in found.items()}


def tables():
    """Return a history whose twin columns part now and then, and dirty new rows."""
    random = np.random.default_rng(0)
    X = random.normal(size=(340, 2)) @ random.normal(size=(2, 5))
    X += random.normal(scale=0.3, size=X.shape)
    X[:, 4] = X[:, 3] + random.normal(scale=1e-3, size=len(X))
    X[100:106, 4] += random.normal(scale=0.1, size=6)
    X[300::4] += random.normal(size=(10, 5)) * np.geomspace(0.1, 10, 10)[:, None]
    return X[:300], X[300:]


if __name__ == "__main__":
    assert __version__ == "0.3.0"
    FOLDER.mkdir(exist_ok=True)
    history, X = tables()
    for name, model in MODELS.items():
        model.fit(history, np.arange(len(history)) % 2)
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        np.savez(FOLDER / f"{name}.npz", X=X, **results(model, X))
