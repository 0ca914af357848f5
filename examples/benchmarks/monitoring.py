"""PCAMonitor on Tennessee Eastman and SKAB: alarm rates and speed."""

import warnings
from copy import deepcopy
from importlib.util import find_spec

import numpy as np
from harness import best_times, eigh_loop, public_data, report
from scipy.signal import lfilter
from sklearn.decomposition import KernelPCA

from sklearn_rpca import MRPCA, RFPCA2, RKFPCA2, PCAMonitor, StreamingPCA
from sklearn_rpca.datasets import make_contaminated

path = public_data("tennessee_eastman.npz")
if path is None:
    raise SystemExit
plant = dict(np.load(path))
normal, runs = plant["d00"], [plant[f"d{fault:02}_te"] for fault in range(22)]
ONSET = 160
warnings.simplefilter("ignore", UserWarning)


def rates(monitor, method=PCAMonitor.predict):
    """The false-alarm rate, then the detection rate of each fault."""
    alarms = [method(deepcopy(monitor), run) == -1 for run in runs]
    return np.array([alarms[0].mean(), *(run[ONSET:].mean() for run in alarms[1:])])


static = PCAMonitor(StreamingPCA(11), alpha=0.02).fit(normal)
published = np.loadtxt(
    public_data("tennessee_eastman_published.csv"), delimiter=",", skiprows=1
)
limits = np.sort(static.statistics(runs[0]))[:, [-10]]
detected = [(static.statistics(run[ONSET:]) > limits).mean(axis=1) for run in runs[1:]]
gap = np.abs(detected - published[:, 1:]).max()
report("Largest gap from the published detection rates", gap, at_most=0.03)

found = rates(static)
report("Static: false alarms", found[0], at_most=0.04)
report("  mean detection", found[1:].mean(), 0.66)
blame = static.contributions(runs[4][ONSET:])[1].mean(axis=0)
print("  fault 4 is blamed on", plant["columns"][blame.argmax()])

for monitor, targets in [
    (PCAMonitor(), (None, None)),
    (PCAMonitor(StreamingPCA()), (None, None)),
    (PCAMonitor(lags=1, smoothing=0.2), (0.01, 0.79)),
    (PCAMonitor(lags=2, smoothing=0.2), (None, None)),
]:
    found = rates(monitor.fit(normal))
    report(f"{monitor}: false alarms", found[0], at_most=targets[0])
    report("  mean detection", found[1:].mean(), targets[1])

print("Lag-one correlation 0.95, 600 rows of history: false alarms over 30 seeds")
for lags, most in [(0, 0.025), (1, 0.02)]:
    alarms = []
    for seed in range(30):
        X = make_contaminated(3800, contamination=0, random_state=seed)[0]
        X = lfilter([1], [1, -0.95], X, axis=0)[200:]
        alarms.append(PCAMonitor(lags=lags).fit(X[:600]).predict(X[600:]) == -1)
    report(f"  lags={lags}", np.mean(alarms), at_most=most)

adaptive = PCAMonitor(MRPCA(11, half_life=350), alpha=0.02).fit(normal)
found = rates(adaptive, PCAMonitor.partial_fit_predict)
report("MRPCA, half_life=350: false alarms", found[0], at_most=0.04)
report("  mean detection", found[1:].mean(), 0.60)
report("  fault 4", found[4], 0.95)
report("  fault 21, a slow one", found[21])

for fault in (1, 4, 7, 14):
    dirty = np.vstack([normal, plant[f"d{fault:02}"][100:150]])
    ours, plain = (
        rates(PCAMonitor(make(11), alpha=0.02).fit(dirty))[fault]
        for make in (RFPCA2, StreamingPCA)
    )
    report(
        f"RF-PCA2 fitted with 50 rows of fault {fault} (PCA {plain:.2f})", ours, 0.95
    )

pump = np.load(public_data("skab_normal.npz"))["X"]
monitor = PCAMonitor(MRPCA(4, half_life=350), alpha=0.02).fit(pump[:500])
report("SKAB: alarms of a static monitor", (monitor.predict(pump[500:]) == -1).mean())
alarms = monitor.partial_fit_predict(pump[500:]) == -1
report("  of one that learns", alarms.mean(), at_most=0.1)

first, rest = ((rows - static.center_) / static.scale_ for rows in (normal, runs[0]))
jobs = [
    lambda: deepcopy(adaptive).partial_fit_predict(runs[0]),
    lambda: eigh_loop(first, rest, 11),
]
if find_spec("process_improve"):
    import pandas as pd
    from process_improve.multivariate import AdaptivePCA

    peer = AdaptivePCA(n_components=11).fit(pd.DataFrame(normal))
    jobs.append(lambda: deepcopy(peer).partial_fit(pd.DataFrame(runs[0])))
else:
    print("skipped AdaptivePCA: process-improve is not installed")
ours, loop, *others = best_times(*jobs)
report("partial_fit_predict: microseconds per row", 1e6 * ours / len(rest))
report("  times faster than a loop of eigh", loop / ours, 4)
for theirs in others:
    report("  times faster than AdaptivePCA", theirs / ours)

kernel = PCAMonitor(RKFPCA2(4)).fit(normal)
plain = KernelPCA(4, kernel="rbf").fit(first)
ours, theirs = best_times(
    lambda: list(map(deepcopy(kernel).partial_fit_predict, runs[0][:, None])),
    lambda: list(map(plain.transform, rest[:, None])),
    repeat=3,
)
report("Around RKF-PCA2, one row a call: time over KernelPCA", ours / theirs, at_most=2)

if find_spec("dask"):
    import dask.array

    def counted(block):
        n_read.append(len(block))
        return block

    X, n_read = make_contaminated(200_000, random_state=0)[0], []
    lazy = dask.array.from_array(X, chunks=(20_000, -1)).map_blocks(counted, meta=X[:0])
    PCAMonitor(RFPCA2(3)).fit(lazy)
    report("Around RF-PCA2: reads of a Dask history", sum(n_read) / len(X), at_most=25)
