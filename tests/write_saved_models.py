"""Write the reference models of the present format, until that format is released."""

import pickle
from pathlib import Path

import numpy as np
from support import output, structured

from sklearn_rpca import MRPCA, RFPCA2, RKFPCA2, RPCA, PCAMonitor, StreamingPCA
from sklearn_rpca._base.persistence import FORMAT_VERSION

X = structured(330, deviations=[5, 3, 1])
MODELS = {
    "streaming": StreamingPCA(2, standardize=True, half_life=90),
    "streaming_sketch": StreamingPCA(1, solver="svd", max_rank=2),
    "recursive": RPCA(2, whiten=True),
    "modified_recursive": MRPCA(2, half_life=90),
    "robust": RFPCA2(2),
    "kernel": RKFPCA2(2),
    "kernel_landmarks": RKFPCA2(2, n_landmarks=8),
    "monitor": PCAMonitor(MRPCA(2, half_life=90)),
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "saved_models" / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, model in MODELS.items():
        method = "partial_fit_predict" if name == "monitor" else "partial_fit"
        getattr(model.fit(X[:60]), method)(X[60:65])
        now = output(model, X[:5])
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        getattr(model, method)(X[65:])
        np.savez(folder / f"{name}.npz", X=X, now=now, later=output(model, X[:5]))
