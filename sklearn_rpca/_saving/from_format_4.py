"""From format 4, which release 0.4.0 wrote, also for the older models that it opened.

What rested on a rule that is gone is worked out again from the rows in the file.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.inner import LOCAL_WIDTH, local_kernel, setting
from .._base.training import started
from .._kernel.coreset import Coreset
from .._kernel.estimator import RobustKernelFuzzyPCA
from .._kernel.model import KernelModel
from .._kernel.neighbours import Neighbours
from .._kernel.stream import KernelStream
from .._monitoring.calibration import (
    LEAST_HELD_OUT,
    History,
    held_out,
    limits_of,
    trusted_rows,
)
from .._monitoring.process_model import FLOOR, ProcessModel
from .._monitoring.steps import MonitorState
from .._numerics.arrays import Array
from .._numerics.records import LastResult
from .._numerics.rows import LocalRows
from .._robust.sample import Sample
from .._robust.schedule import YOUNG_ROWS, Schedule
from .._robust.stream import RobustStream
from .._statistics.sampling import N_FOLDS
from .._wrappers.class_model import ClassModel
from .._wrappers.repair import Repairing
from ..exceptions import quietly
from .records import TAG, Builders, Saved

_RENAMED_FIELDS = {
    "chain": "process",
    "density": "screen",
    "judge": "screening",
    "piles": "patterns",
    "recipe": "method",
    "walls": "hyperplanes",
}
_DROPPED_FIELDS = {
    "cell_model": ["least_trust"],
    "delay_buffer": ["statistics", "n_refused"],
    "kernel_stream": ["scores_background"],
    "robust_recipe": ["slack"],
    "screened": ["classes"],
}


def _keep_local(model: Any) -> None:
    """Keep a narrow kernel, as the one under which the limits were set."""
    if isinstance(model, RobustKernelFuzzyPCA) and (changes := local_kernel(model)):
        vars(model).update(changes)
        if model.__sklearn_is_fitted__():
            vars(model._settings).update(changes)
            method = model._state.method
            method.kernel = replace(
                method.kernel, scales=True, width=np.array([LOCAL_WIDTH])
            )


def _episode(parts: Saved) -> None:
    """Take the blame of the statistic that was further over; no offsets were kept."""
    blame = parts["blame"][parts["excess"].argmax()]
    parts["blame"] = blame / (np.fmax.reduce(blame) or 1.0)
    parts["offsets"] = np.full(len(blame), np.nan)
    # The next alarm then gives the offsets, and the blame.
    parts["heights"] = np.zeros(len(blame))


def _process_model(parts: Saved) -> None:
    """Drop the rules of format 3, and note whether the limits rested on one."""
    _keep_local(parts["model"])
    regression = parts.get("regression") or {}
    regression.pop("origin", None)
    ridge = regression.pop("floor", 0.0)
    floors = parts.pop("floors", None)
    rare = parts.pop("rare", None)
    parts.pop("trims", None)
    parts["outdated"] = bool(ridge or rare or floors is not None)
    if ridge:
        regression["past_floor"] = FLOOR
    if floors is not None:
        parts["floor"] = floors / parts["scale"] ** 2
    if rare:
        # The model took these columns for constant. Their range is now one deviation.
        own = rare["places"] % len(parts["scale"])
        ranges = np.zeros(len(parts["scale"]))
        ranges[own] = rare["highs"] - rare["lows"]
        parts["scale"] = np.maximum(parts["scale"], ranges)
        parts["first_scale"] = None


def record_step(old: Saved) -> Saved:
    """Return a record with today's fields."""
    parts = {_RENAMED_FIELDS.get(name, name): part for name, part in old.items()}
    for name in _DROPPED_FIELDS.get(parts[TAG], []):
        parts.pop(name, None)
    if parts[TAG] == "monitor_state":
        parts["is_self_started"] = parts.get("adopts", False)
    if parts[TAG] == "episode":
        _episode(parts)
    elif parts[TAG] == "chain":
        _process_model(parts)
    elif "process" in parts:
        is_outdated = parts["process"].pop("outdated")
        if is_outdated and parts[TAG] == "monitor_state":
            parts[TAG] = "outdated_monitor_state"
    return parts


def _history(state: MonitorState) -> History:
    """Return the rows that a monitor remembers, but for those that alarmed."""
    buffer = state.buffer
    alarms = np.zeros(len(buffer.recent), dtype=bool)
    alarms[len(alarms) - len(buffer.recent_alarms) :] = buffer.recent_alarms
    rows = buffer.recent[~alarms]
    process = state.process
    trusted = np.ones(len(rows), dtype=bool)
    if len(rows) >= LEAST_HELD_OUT:
        model = started(process.model, len(process.center), verbose=0)
        trusted = trusted_rows(model, state.rules, rows)
    return History(process, rows, np.arange(len(rows)), trusted)


def _monitor_with_new_limits(**parts: Any) -> MonitorState:
    state = MonitorState(**parts)
    with quietly():
        history = _history(state)
        if len(history.rows) >= N_FOLDS:
            state.limits, _ = limits_of(history, state.rules)
            state.in_force = state.limits.in_force(state.process)
            state.levels = state.limits.means
    return state


def _kernel_model(screen: Any, **parts: Any) -> KernelModel:
    """Screen by neighbours the rows whose density was kept."""
    model = KernelModel(screen=screen, **parts)
    if isinstance(screen, SimpleNamespace):
        # A precomputed kernel has left no rows, and so gets no screen.
        model.screen = None
        if (rows := screen.reference).size:
            kernel = model.subspace.kernel
            gram = LocalRows(rows).collect(kernel.against(rows))
            model.screen, _ = Neighbours.of(kernel, rows, screen.weights, gram)
    return model


def _kernel_stream(
    coreset: Coreset, waiting: Any = None, due: Any = None, **parts: Any
) -> KernelStream:
    """Let the rows that waited into the coreset."""
    if waiting is not None and len(waiting.rows):
        coreset = coreset.extended(
            waiting.rows, waiting.weights, waiting.discounts, waiting.fade
        )
    state = KernelStream(coreset=coreset, **parts)
    state.n_rows = max(state.n_rows, len(coreset.rows))
    return state


def with_column_squares(state: RobustStream[Any]) -> RobustStream[Any]:
    """Give a model of format 1 or 2 the sums of squares that its sample shows."""
    model = state.last.value
    if model is None or state.last.stale or model.subspace.diagonal is not None:
        return state
    subspace = model.subspace
    rows, weights, _ = state.trusted_rows()
    off_axes: Array = weights @ subspace.split(rows)[1] ** 2
    off_axes *= subspace.residual / (off_axes.sum() or 1.0)
    diagonal = subspace.values @ subspace.axes**2 + off_axes
    state.last.value = model.with_subspace(replace(subspace, diagonal=diagonal))
    return state


def _robust_stream(renew_at: int, **parts: Any) -> RobustStream[Any]:
    """Open an epoch after a fit's, and fit the screen again before the next row."""
    state = RobustStream(schedule=Schedule(renew_at), **parts)
    if (
        state.screening is not None
        and renew_at == state.n_rows
        and len(state.epochs) == 1
    ):
        state.epochs += (state.method.no_moments(state.n_features),)
    # A file does not tell whether its sample began with the stand-ins of format 1.
    state.has_stand_ins = bool(state.epochs)
    state.schedule.due = max(state.n_rows, min(YOUNG_ROWS, renew_at))
    return with_column_squares(state)


BUILDERS: Builders = {
    "arrivals": SimpleNamespace,
    "kernel_stream": _kernel_stream,
    "density": SimpleNamespace,
    "kernel_model": _kernel_model,
    "outdated_monitor_state": _monitor_with_new_limits,
    "sampled_stream": _robust_stream,
}


def _class_model(monitor: Any, attributes: Saved) -> ClassModel:
    size = attributes["n_features_in_"]
    single = attributes.get("_single_", False)
    empty = ClassModel.empty(
        monitor._template(), size, monitor.alpha, monitor.scale, single
    )
    if not monitor.__sklearn_is_fitted__():
        return empty
    state = monitor._state
    kept = [block.statistics for block in state.blocks if block.statistics is not None]
    statistics = np.concatenate([empty.held_out, *kept])
    if not kept:
        with quietly():
            history = _history(state)
        if len(history.rows) >= LEAST_HELD_OUT:
            found = held_out(history, state.rules)
            statistics = found.statistics[found.kept]
    process: ProcessModel = state.process
    return ClassModel(
        state.rules,
        process,
        statistics,
        empty.counts,
        state.first_rows,
        state.n_calibrated,
    )


def _simca(attributes: Saved) -> None:
    monitors = attributes["_state"]
    attributes["_state"] = tuple(_class_model(one, attributes) for one in monitors)


def _repairer(attributes: Saved) -> None:
    """Let the model's own sample set the fences."""
    model = attributes["_state"].model
    stream = getattr(getattr(model, "estimator_", model), "_state", None)
    sample = Sample.empty(attributes["n_features_in_"])
    if isinstance(stream, RobustStream):
        sample = stream.sample()
    attributes["_state"] = Repairing(model, sample)


def _detector(attributes: Saved) -> None:
    """Name the kernel that was the default, and have the offset set anew."""
    state = attributes["_state"]
    if attributes["_settings"]["estimator"] is None:
        attributes["estimator"] = attributes["_settings"]["estimator"] = clone(
            state.model
        )
    _keep_local(state.model)
    state.last = LastResult()


def _screened(attributes: Saved) -> None:
    """Make a default screen read ranks, from its next fit on."""
    screen = attributes["_state"].screen
    if attributes["_settings"]["screen"] is None and setting(screen, "screen") is True:
        screen.screen = screen._settings.screen = "ranks"
        screen._state.method.by_ranks = True


MODEL_STEPS = {
    "CellRepairer": _repairer,
    "OutlierDetector": _detector,
    "Screened": _screened,
    "SIMCAClassifier": _simca,
}
