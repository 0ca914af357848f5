"""Recursive and robust PCA for scikit-learn."""

from . import datasets, linalg, metrics, pipeline, plot
from ._monitor import PCAMonitor
from ._recursive_pca import ModifiedRecursivePCA, RecursivePCA
from ._robust_fuzzy_pca import RobustFuzzyPCA
from ._robust_kernel_fuzzy_pca import RobustKernelFuzzyPCA
from ._streaming_pca import StreamingPCA

__version__ = "0.1.0"

RPCA = RecursivePCA
MRPCA = ModifiedRecursivePCA
RFPCA2 = RobustFuzzyPCA
RKFPCA2 = RobustKernelFuzzyPCA

__all__ = [
    "MRPCA",
    "RFPCA2",
    "RKFPCA2",
    "RPCA",
    "ModifiedRecursivePCA",
    "PCAMonitor",
    "RecursivePCA",
    "RobustFuzzyPCA",
    "RobustKernelFuzzyPCA",
    "StreamingPCA",
    "datasets",
    "linalg",
    "metrics",
    "pipeline",
    "plot",
]
