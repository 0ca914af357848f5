"""The records of the present format. Their tags and their fields are that format."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.steady import Steady
from .._cellwise.cells import CellModel
from .._cellwise.model import CellwiseMethod, CellwiseModel
from .._gaps.filler import Filler
from .._gaps.moments import GapMoments
from .._gaps.patterns import MissingnessPattern
from .._kernel.coreset import Coreset
from .._kernel.functions import Kernel
from .._kernel.model import KernelModel
from .._kernel.neighbours import Neighbours
from .._kernel.rkf_pca2 import KernelMethod
from .._kernel.stream import KernelStream, PooledSpan
from .._kernel.subspace import KernelSubspace
from .._linear.factors import FactorModel
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix, ShortScatter, Sketch
from .._linear.subspace import Subspace
from .._monitoring.calibration import Block
from .._monitoring.episodes import Episode, Tracker
from .._monitoring.gate import DelayBuffer
from .._monitoring.limits import Limits, RunningLimit
from .._monitoring.process_model import ProcessModel, Rules
from .._monitoring.references import Reference
from .._monitoring.regression import Inputs, Regression
from .._monitoring.steps import MonitorState
from .._monitoring.stuck_sensors import StuckSensors
from .._numerics.records import LastResult
from .._recursive.recursion import Recursion
from .._robust.descent import FuzzyRule, MembershipFunction
from .._robust.model import InlierRegion, RobustModel
from .._robust.outages import Outages
from .._robust.rf_pca2 import RowwiseMethod
from .._robust.sample import Sample
from .._robust.schedule import Schedule
from .._robust.stream import RobustStream, SettledSample
from .._robust.summary import Summary
from .._statistics.evidence import Evidence, NormalScores
from .._statistics.kinds import ColumnKinds
from .._statistics.limits import BoxLaw
from .._streaming.running import RunningPCA
from .._wrappers.class_model import ClassModel
from .._wrappers.outlier_measures import Extremes, Peers, Scaler
from .._wrappers.outlier_scores import Detection, Scorer
from .._wrappers.repair import Repairing, RepairRule
from .._wrappers.rolling_estimator import Rolling
from .._wrappers.rotated_estimator import Rotated
from .._wrappers.screening import ScreenedRows, Screening
from .._wrappers.window import Window

TAG = "__record__"
Saved = dict[str, Any]
Builders = dict[str, Callable[..., Any]]

RECORDS: dict[str, type] = {
    "box_law": BoxLaw,
    "cell_model": CellModel,
    "cellwise_model": CellwiseModel,
    "cellwise_recipe": CellwiseMethod,
    "chain": ProcessModel,
    "class_model": ClassModel,
    "column_kinds": ColumnKinds,
    "coreset": Coreset,
    "delay_buffer": DelayBuffer,
    "episode": Episode,
    "episode_tracker": Tracker,
    "evidence": Evidence,
    "extremes": Extremes,
    "factor_model": FactorModel,
    "filler": Filler,
    "fuzzy_rule": FuzzyRule,
    "gap_moments": GapMoments,
    "given_inputs": Inputs,
    "held_out_block": Block,
    "holder": Detection,
    "inlier_region": InlierRegion,
    "kernel": Kernel,
    "kernel_model": KernelModel,
    "kernel_recipe": KernelMethod,
    "kernel_span": PooledSpan,
    "kernel_stream": KernelStream,
    "kernel_subspace": KernelSubspace,
    "lag_regression": Regression,
    "last_result": LastResult,
    "limits": Limits,
    "membership_function": MembershipFunction,
    "moments": Moments,
    "monitor_rules": Rules,
    "monitor_state": MonitorState,
    "neighbours": Neighbours,
    "normal_scores": NormalScores,
    "outages": Outages,
    "peers": Peers,
    "scaler": Scaler,
    "scorer": Scorer,
    "pile": MissingnessPattern,
    "recursion": Recursion,
    "reference": Reference,
    "repair_rule": RepairRule,
    "repairing": Repairing,
    "robust_model": RobustModel,
    "robust_recipe": RowwiseMethod,
    "rolling": Rolling,
    "rotated": Rotated,
    "running": RunningPCA,
    "running_limit": RunningLimit,
    "sample": Sample,
    "sampled_stream": RobustStream,
    "schedule": Schedule,
    "steady": Steady,
    "scatter": ScatterMatrix,
    "screened": Screening,
    "screened_rows": ScreenedRows,
    "settled_sample": SettledSample,
    "short_scatter": ShortScatter,
    "sketch": Sketch,
    "stuck_sensors": StuckSensors,
    "subspace": Subspace,
    "summary": Summary,
    "window": Window,
}


def each_part(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the parts of a list, tuple or dictionary; leave all else."""
    if type(value) in (list, tuple):
        return type(value)(map(function, value))
    if type(value) is dict:
        return {key: function(part) for key, part in value.items()}
    return value


def each_record(step: Callable[[Saved], Any], value: Any) -> Any:
    """Pass every record within a saved value through ``step``, the inner ones first.

    A memory map becomes a plain view on the way.
    """
    value = each_part(partial(each_record, step), value)
    if isinstance(value, dict) and TAG in value:
        return step(value)
    return np.asarray(value) if isinstance(value, np.memmap) else value


def built(builders: Builders, value: Any) -> Any:
    """Replace every record within a saved value by what its fields make."""
    return each_record(lambda parts: builders[parts.pop(TAG)](**parts), value)
