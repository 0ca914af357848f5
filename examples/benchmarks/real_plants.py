"""PCAMonitor on real plants: the percentages of normal and of faulty rows that alarm.

Each test run starts from the monitor as it was fitted, and each row counts by itself.
"""

import warnings
from copy import deepcopy

import numpy as np
from harness import public_data
from sklearn.preprocessing import StandardScaler

from sklearn_rpca import MRPCA, PCAMonitor, StreamingPCA

folder = public_data("plants")
if folder is None:
    raise SystemExit


def records(name):
    """Yield a name, a history, the given columns, and each run with its labels."""
    for path in sorted(public_data(name).glob("*.npz")):
        plant = dict(np.load(path))
        masks = plant["test_run"] == np.unique(plant["test_run"])[:, None]
        runs = [
            (plant["test"][own].astype(float), plant["labels"][own]) for own in masks
        ]
        yield path.stem, plant["history"].astype(float), list(plant["inputs"]), runs


def plants():
    yield from records("plants")
    plant = np.load(public_data("tennessee_eastman.npz"))
    # A fault starts at row 160, and the rows before it are not scored.
    faulty = np.where(np.arange(960) < 160, -1, 1)
    runs = [(plant[f"d{at:02}_te"], faulty * (at > 0)) for at in range(22)]
    yield "tennessee_eastman", plant["d00"], [], runs


def dirty_plants():
    """Put three stretches of each plant's own faults into its history, 3% in all."""
    random = np.random.default_rng(0)
    for name, history, inputs, runs in plants():
        faults = np.vstack([X[labels == 1] for X, labels in runs])
        length = min(max(len(history) // 100, 3), len(faults))
        for start in random.integers(len(history) - length, size=3):
            first = random.integers(len(faults) - length + 1)
            history[start : start + length] = faults[first : first + length]
        yield name, history, inputs, runs


def monitors(inputs):
    return {
        "default": PCAMonitor(),
        "lags": PCAMonitor(lags=1, smoothing=0.2),
        "inputs": PCAMonitor(lags=1, smoothing=0.2, inputs=inputs),
        "adaptive": PCAMonitor(MRPCA(0.85, half_life=500)),
        "keep_history": PCAMonitor(MRPCA(0.85, half_life=500), keep_history=True),
    }


def column_limits(history, X):
    """The peer: alarm on a largest z-score that 99% of the history stays under."""
    scaler = StandardScaler().fit(history)
    usual, new = (abs(scaler.transform(rows)).max(axis=1) for rows in (history, X))
    return new > np.quantile(usual, 0.99)


def print_rates(name, rates):
    print(f"{name:<18}", *(f"{false:7.1f} {found:5.1f}" for false, found in rates))


def compare(title, cases):
    print(f"{title:<18}", *(f"{name:>13}" for name in ["z-scores", *monitors([])]))
    lines = []
    for name, history, inputs, runs in cases:
        labels = np.concatenate([own for _, own in runs])
        raised = [column_limits(history, np.vstack([X for X, _ in runs]))]
        for monitor in monitors(inputs).values():
            monitor.fit(history)
            found = [deepcopy(monitor).partial_fit_predict(X) for X, _ in runs]
            raised.append(np.concatenate(found) == -1)
        rates = [np.array(raised)[:, labels == own].mean(axis=1) for own in (0, 1)]
        lines.append(100 * np.transpose(rates))
        print_rates(name, lines[-1])
    print_rates("mean", np.mean(lines, axis=0))


warnings.simplefilter("ignore", UserWarning)
compare("Plants", plants())
compare("Dirty histories", dirty_plants())
compare("Slow faults", records("machines"))

etcher = np.load(folder / "etcher.npz")
history, wafers, faulty = (
    np.array([etcher[part][runs == run].mean(axis=0) for run in np.unique(runs)])
    for part, runs in [
        ("history", etcher["history_run"]),
        ("test", etcher["test_run"]),
        ("labels", etcher["test_run"]),
    ]
)
raised = PCAMonitor(StreamingPCA(), alpha=0.02).fit(history).predict(wafers) == -1
for name, own in [("faulty", faulty > 0), ("normal", faulty == 0)]:
    print(
        f"One row of means a wafer: {raised[own].sum()} of {own.sum()} {name} ones "
        "alarm"
    )
