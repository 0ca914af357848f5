"""The validated parameters that each kind of estimator works under.

They are plain dictionaries at run time and in a saved model. Their fields let a type
checker catch a key that is misspelt, or that the estimator does not have.
"""

from typing import Any, TypedDict


class Settings(TypedDict):
    """What every estimator has."""

    verbose: int


class TransformerSettings(Settings):
    """What every transformer has."""

    n_components: Any
    half_life: float | None


class LinearSettings(TransformerSettings):
    """What every linear transformer has."""

    whiten: bool


class ExactSettings(LinearSettings):
    """What the estimators have that decompose running moments."""

    center: bool
    missing: str


class StreamingSettings(ExactSettings):
    """Those of ``StreamingPCA``."""

    solver: str
    standardize: bool
    max_rank: Any
    random_state: Any


class IncrementalSettings(StreamingSettings):
    """Those of ``IncrementalPCA``."""

    batch_size: int | None


class RecursiveSettings(ExactSettings):
    """Those of RPCA and MRPCA."""

    tol: float | None


class FuzzySettings(TransformerSettings):
    """What every fuzzy descent has."""

    fuzziness: float
    tol: float
    max_iter: int


class PaperSettings(FuzzySettings):
    """What selects a method as it is printed."""

    error_scale: float | str
    membership_power: int
    screen: bool


class RobustLinearSettings(FuzzySettings, LinearSettings):
    """What the robust linear estimators have."""

    support_fraction: float
    standardize: bool


class RobustSettings(RobustLinearSettings, PaperSettings):
    """Those of RF-PCA2."""

    missing: str


class CellwiseSettings(RobustLinearSettings):
    """Those of ``RobustCellwisePCA``."""

    cutoff: float


class KernelSettings(PaperSettings):
    """Those of RKF-PCA2."""

    kernel: Any
    gamma: float | None
    kernel_width: Any
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None
    n_landmarks: int | str | None
    n_jobs: int | None
    random_state: Any


class MonitorSettings(Settings):
    """Those of ``PCAMonitor``."""

    estimator: Any
    alpha: float
    scale: bool
    delay: int
    lags: int
    smoothing: float | None
    on_delay: int
    off_delay: int
    inputs: Any
    keep_history: bool
    missing: str


class WrapperSettings(Settings):
    """What every estimator has that is built around another. It is never verbose."""

    estimator: Any


class RollingSettings(WrapperSettings):
    """Those of ``RollingPCA``."""

    window: int


class RotatedSettings(WrapperSettings):
    """Those of ``RotatedPCA``."""

    normalize: bool


class SIMCASettings(WrapperSettings):
    """Those of ``SIMCAClassifier``."""

    alpha: float
    scale: bool
