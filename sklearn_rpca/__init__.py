"""Recursive and robust PCA for scikit-learn."""

from . import datasets, linalg, metrics
from ._recursive_pca import ModifiedRecursivePCA, RecursivePCA
from ._robust_fuzzy_pca import RobustFuzzyPCA
from ._streaming_pca import StreamingPCA

__version__ = "0.1.0"

RPCA = RecursivePCA
MRPCA = ModifiedRecursivePCA
RFPCA2 = RobustFuzzyPCA

__all__ = [
    "MRPCA",
    "RFPCA2",
    "RPCA",
    "ModifiedRecursivePCA",
    "RecursivePCA",
    "RobustFuzzyPCA",
    "StreamingPCA",
    "datasets",
    "linalg",
    "metrics",
]
