"""What the user must be told about a history."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._data.frames import listed
from .calibration import MINORITY
from .episodes import ranked
from .state import MonitorState

# One block has lifted a limit that is over this many times the median block's.
_LIFTED = 5
# Shorter blocks give no limit of their own that is worth comparing with.
_LEAST_ROWS = 200


def _lifted(state: MonitorState, names: Sequence[object]) -> Iterator[str]:
    limits = np.array([block.limits for block in state.blocks])
    floors = 0.0, state.chain.adapter.rounding_floor()
    medians = np.maximum(np.median(limits, axis=0), floors)
    for at, (name, limit) in enumerate(
        [("T²", state.limits.t2), ("Q", state.limits.q)]
    ):
        block = state.blocks[limits[:, at].argmax()]
        if min(limit.value, block.limits[at]) > _LIFTED * medians[at] > 0:
            culprits = ranked(block.blame[at])
            cause = f", mostly in {names[culprits[0]]!r}," if len(culprits) else ""
            yield (
                f"Rows {block.start} to {block.end} of the history differ from the rest"
                f"{cause} and lift the limit of {name} to "
                f"{limit.value / medians[at]:.3g} times the median block's. Smaller "
                "faults will be missed."
            )


def doubts(state: MonitorState, n_rows: int, names: Sequence[object]) -> Iterator[str]:
    """Yield a warning for each way in which a fitted monitor may mislead."""
    t2_limit, q_limit = state.in_force
    varies = state.chain.model.explained_variance_.any()
    if t2_limit == np.inf and (varies or q_limit == np.inf):
        yield (
            f"A history of {n_rows} rows is too short to set limits, so faults will "
            "pass until the monitor has learnt more rows."
        )
    if (unseen := state.chain.unseen) is not None:
        yield (
            f"The history has no value in {listed(names, unseen)}. Such columns are "
            "ignored until you fit again."
        )
    if state.left_out > MINORITY and n_rows >= _LEAST_ROWS / 4:
        yield (
            f"The robust model left out {state.left_out:.0%} of the history, and the "
            "monitor will alarm on rows like those. If they are normal, use a model "
            "that is not robust, or add them with accept_new_normal(X=rows, keep=True)."
        )
    if state.blocks and n_rows >= _LEAST_ROWS and (lifts := [*_lifted(state, names)]):
        remedy = "See calibration_, and drop those rows if they are not normal."
        yield " ".join([*lifts, remedy])
