"""RobustCellwisePCA: accuracy with bad cells, gaps and bad rows, and speed."""

import warnings

import numpy as np
from harness import best_times, feed, public_data, report
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer

from sklearn_rpca import RFPCA2, RobustCellwisePCA
from sklearn_rpca.metrics import subspace_angle

# The shares of gaps, bad cells and bad rows, and the bad cells' size in deviations.
SETTINGS = {
    "nothing wrong": (0, 0, 0, 0),
    "20% missing": (0.2, 0, 0, 0),
    "1% of cells at 20": (0, 0.01, 0, 20),
    "20% of cells at 10": (0, 0.2, 0, 10),
    "20% missing, 20% at 5": (0.2, 0.2, 0, 5),
    "20% missing, 10% at 10, 10% of rows": (0.2, 0.1, 0.1, 10),
}


def table(n_rows, size, dirt, seed=0):
    """Return the dirty table, its clean rows, the true axes, and the bad cells."""
    (gaps, cells, rows, deviations), random = dirt, np.random.default_rng(seed)
    axes = np.linalg.qr(np.random.default_rng(99).normal(size=(size, size)))[0]
    variances = np.r_[30, 25, 20, 15, 10, 5, np.linspace(0.098, 0.0015, size - 6)]
    truth = random.normal(size=(n_rows, size)) * variances**0.5 @ axes
    bad_rows = random.permutation(n_rows) < rows * n_rows
    missing, bad = random.random((2, n_rows, size)) < [[[gaps]], [[cells]]]
    X = truth + 15 * bad_rows[:, None] * axes[6]
    X = np.where(bad, deviations * (variances @ axes**2) ** 0.5, X)
    return np.where(missing, np.nan, X), truth[~bad_rows], axes[:6], bad & ~missing


warnings.simplefilter("ignore", UserWarning)
for shape in [(100, 200), (600, 40)]:
    print(f"{shape[0]} x {shape[1]}: mean angle to the true axes over 20 seeds")
    for name, dirt in SETTINGS.items():
        angles = []
        for seed in range(20):
            X, clean, axes, _ = table(*shape, dirt, seed)
            filled = SimpleImputer(strategy="median").fit_transform(X)
            fits = RobustCellwisePCA(6).fit(X), PCA(6).fit(clean), RFPCA2(6).fit(filled)
            angles.append([subspace_angle(fit.components_, axes) for fit in fits])
        ours, best, by_rows = np.mean(angles, axis=0)
        label = f"  {name} (clean rows {best:.2f}, RF-PCA2 {by_rows:.1f})"
        report(label, ours, at_most=round(1.5 * best, 2))

dirt = SETTINGS["20% missing, 20% at 5"]
model = RobustCellwisePCA(6).fit(table(600, 40, dirt)[0])
new, _, _, bad = table(2000, 40, dirt, seed=1)
flagged = model.cell_membership(new) < 0.5
report("New rows: bad cells found", flagged[bad].mean(), 0.97)
report("  good cells flagged", flagged[~bad & ~np.isnan(new)].mean(), at_most=0.01)
X, _, axes, _ = table(4000, 30, dirt)
angle = subspace_angle(feed(RobustCellwisePCA(6), X, 25).components_, axes)
report("4,000 x 30 in chunks of 25: angle", angle, at_most=2)

random = np.random.default_rng(0)
low = random.normal(size=(250, 4)) @ random.normal(size=(4, 150))
X = low + (random.random(low.shape) < 0.1) * random.uniform(-50, 50, low.shape)
error = np.linalg.norm(RobustCellwisePCA(4).fit(X).repair(X) - low) / np.linalg.norm(
    low
)
report("Rank 4 with 10% spikes: relative error of repair", error, at_most=1e-4)

if path := public_data("octane.csv"):
    X = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
    for k in (2, 3):
        untouched = RobustCellwisePCA(k).fit(X).components_
        spiked = X + (random.random((10, *X.shape)) < 0.03) * 10 * X.std(axis=0)
        fits = (RobustCellwisePCA(k).fit(rows).components_ for rows in spiked)
        angle = np.median([subspace_angle(fit, untouched) for fit in fits])
        report(f"Octane with 3% spikes, k = {k}: median angle", angle)

X, clean, _, _ = table(200_000, 100, SETTINGS["20% missing, 10% at 10, 10% of rows"])
ours, theirs, longer = best_times(
    lambda: RobustCellwisePCA(6).fit(X[:20_000]),
    lambda: PCA(6, svd_solver="full").fit(clean[:20_000]),
    lambda: RobustCellwisePCA(6).fit(X),
    repeat=2,
)
report("20,000 x 100: time over PCA(svd_solver='full')", ours / theirs, at_most=15)
report("  time for ten times the rows", longer / ours, at_most=12)
