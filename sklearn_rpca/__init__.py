"""Recursive and robust PCA for scikit-learn."""

from . import datasets, exceptions, inspection, linalg, metrics, pipeline, plot
from ._cellwise.estimator import RobustCellwisePCA
from ._kernel.estimator import RobustKernelFuzzyPCA
from ._monitoring.estimator import PCAMonitor
from ._recursive.estimator import ModifiedRecursivePCA, RecursivePCA
from ._robust.estimator import RobustFuzzyPCA
from ._saving.format import empty_estimator as empty_estimator
from ._streaming.estimator import StreamingPCA
from ._streaming.incremental_estimator import IncrementalPCA
from ._wrappers.rolling_estimator import RollingPCA
from ._wrappers.rotated_estimator import RotatedPCA
from ._wrappers.simca_estimator import SIMCAClassifier
from ._wrappers.verdict_estimator import OutlierDetector

__version__ = "0.5.0"

RPCA = RecursivePCA
MRPCA = ModifiedRecursivePCA
RFPCA2 = RobustFuzzyPCA
RKFPCA2 = RobustKernelFuzzyPCA

__all__ = [
    "MRPCA",
    "RFPCA2",
    "RKFPCA2",
    "RPCA",
    "IncrementalPCA",
    "ModifiedRecursivePCA",
    "OutlierDetector",
    "PCAMonitor",
    "RecursivePCA",
    "RobustCellwisePCA",
    "RobustFuzzyPCA",
    "RobustKernelFuzzyPCA",
    "RollingPCA",
    "RotatedPCA",
    "SIMCAClassifier",
    "StreamingPCA",
    "datasets",
    "exceptions",
    "inspection",
    "linalg",
    "metrics",
    "pipeline",
    "plot",
]
