"""Recursive and robust PCA for scikit-learn."""

from . import datasets, linalg, metrics
from ._recursive_pca import ModifiedRecursivePCA, RecursivePCA
from ._streaming_pca import StreamingPCA

__version__ = "0.1.0"

RPCA = RecursivePCA
MRPCA = ModifiedRecursivePCA

__all__ = [
    "MRPCA",
    "RPCA",
    "ModifiedRecursivePCA",
    "RecursivePCA",
    "StreamingPCA",
    "datasets",
    "linalg",
    "metrics",
]
