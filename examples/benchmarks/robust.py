"""RF-PCA2: accuracy under contamination beside PCA and rrcov, speed and scaling."""

import pickle
import shutil
import subprocess
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from harness import best_times, feed, peak_megabytes, public_data, report
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

KINDS = ["scatter", "cluster", "point_mass", "bad_leverage", "inside", "heavy_tails"]
SHAPES = [(500, 10, 3), (2000, 50, 5), (300, 30, 10), (60, 300, 3)]
# Rows, variances, components, and the group's share and distance along the next axis.
GROUPS = [
    (100, [8, 4, 2, 1], 3, 0.1, 6),
    (100, [8, 4, 2, 1], 3, 0.2, 6),
    (250, [9, 2.5, 1, 1, 1], 2, 0.2, 5),
    (200, [10, 6, 3, 1, 1, 1, 1], 3, 0.15, 5),
    (500, [12, 8, 4, 1, 1, 1, 1, 1, 1], 3, 0.1, 5),
    (500, [12, 8, 4, 1, 1, 1, 1, 1, 1], 3, 0.2, 6),
]
PCA_HUBERT = """
suppressMessages(library(rrcov)); set.seed(0); given <- as.numeric(commandArgs(TRUE))
fit <- PcaHubert(as.matrix(read.table("rows.txt")), k = given[1], alpha = given[2])
write.table(t(fit@loadings), "axes.txt", row.names = FALSE, col.names = FALSE)
write(1 - fit@flag, "flags.txt", ncolumns = 1)
"""


def has_rrcov():
    check = ["Rscript", "-e", "library(rrcov)"]
    return (
        shutil.which("Rscript")
        and not subprocess.run(check, capture_output=True).returncode
    )


def rrcov(X, k, support, result="axes.txt"):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "rows.txt"), X)
        Path(folder, "fit.R").write_text(PCA_HUBERT)
        command = ["Rscript", "fit.R", str(k), str(support)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return np.loadtxt(Path(folder, result))


def pca(X, k, support=None):
    return PCA(k, svd_solver="full").fit(X).components_


def paper(X, k, support):
    first = RFPCA2(k, screen=False, error_scale=1e300).fit(X)
    scale = np.median(first.reconstruction_error(X))
    return RFPCA2(k, screen=False, error_scale=scale).fit(X).components_


def screened(X, k, support):
    return RFPCA2(k, support_fraction=support).fit(X).components_


warnings.simplefilter("ignore", UserWarning)
methods = {"PCA": pca, "paper": paper, "RF-PCA2": screened}
if has_rrcov():
    methods["PcaHubert"] = rrcov
else:
    print("skipped PcaHubert: R with rrcov is not installed")

for support, shares in [(0.75, [0.05, 0.1, 0.2]), (0.5, [0.1, 0.2, 0.3, 0.4])]:
    print(f"support_fraction={support}, up to {shares[-1]:.0%}: settings passed")
    print(f"{'':<14}", *(f"{name:>10}" for name in methods))
    passed = {kind: [] for kind in KINDS}
    for seed, (kind, shape, share) in enumerate(product(KINDS, SHAPES, shares)):
        X, axes, bad = make_contaminated(
            *shape, kind=kind, contamination=share, random_state=seed
        )
        limit = 1.25 * subspace_angle(pca(X[~bad], len(axes)), axes) + 0.5
        fits = (method(X, len(axes), support) for method in methods.values())
        passed[kind].append([subspace_angle(fit, axes) <= limit for fit in fits])
    passed["all"] = np.vstack(list(passed.values()))
    for kind, rows in passed.items():
        print(
            f"{kind:<14}", *(f"{f'{n}/{len(rows)}':>10}" for n in np.sum(rows, axis=0))
        )
    report("RF-PCA2, share of settings passed", passed["all"][:, 2].mean(), 0.95)

print("A group 5 to 6 deviations off the subspace: mean angle over 10 seeds")
print(f"{'':<26}", *(f"{name:>10}" for name in ["clean rows", *methods]))
means = []
for n_rows, variances, k, share, shift in GROUPS:
    angles = []
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(n_rows, len(variances)))
        count = int(share * n_rows)
        X[:count, k] += shift
        X *= np.sqrt(variances)
        fits = [pca(X[count:], k), *(method(X, k, 0.75) for method in methods.values())]
        angles.append([subspace_angle(fit, np.eye(len(variances))[:k]) for fit in fits])
    means.append(np.mean(angles, axis=0))
    label = f"{n_rows} x {len(variances)}, {share:.0%} at {shift}"
    print(f"{label:<26}", *(f"{angle:>10.1f}" for angle in means[-1]))
means = np.mean(means, axis=0)
print(f"{'mean':<26}", *(f"{angle:>10.1f}" for angle in means))
yardstick = means[-1] if "PcaHubert" in methods else means[0]
report("RF-PCA2, mean angle", means[3], at_most=round(1.1 * yardstick + 1.5, 1))


def real_tables(folder):
    for name, skipped, k, rows in [
        ("philips", 0, 3, range(490, 565)),
        ("octane", 1, 2, [24, 25, 35, 36, 37, 38]),
        ("hbk", 0, 2, range(14)),
    ]:
        X = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)[:, skipped:]
        yield name, X, k, np.isin(np.arange(len(X)), rows)
    for path in sorted(folder.glob("odds/*.npz")):
        table = np.load(path)
        yield path.stem, scale(table["X"].astype(float)), 3, table["y"] == 1


if folder := public_data("."):
    print("Real tables: the known outliers found, and the share of other rows flagged")
    for name, X, k, bad in real_tables(folder):
        flags = {"RF-PCA2": RFPCA2(k).fit(X).memberships_ < 0.1}
        if "PcaHubert" in methods:
            flags["PcaHubert"] = rrcov(X, k, 0.75, "flags.txt") == 1
        results = (
            f"{method} {found[bad].sum()}/{bad.sum()}, {found[~bad].mean():.0%}"
            for method, found in flags.items()
        )
        print(f"  {name:<12}", *(f"{result:<28}" for result in results))
    for name, X in [
        ("SKAB", np.load(folder / "skab_normal.npz")["X"]),
        ("philips", next(real_tables(folder))[1]),
        (
            "Tennessee Eastman",
            np.vstack(
                [
                    np.load(folder / "tennessee_eastman.npz")[f"d{run:02}_te"]
                    for run in (0, 3, 9, 1)
                ]
            ),
        ),
    ]:
        X = scale(X)
        models = feed(RFPCA2(3), X, 100), RFPCA2(3).fit(X)
        angle = subspace_angle(*(model.components_ for model in models))
        report(f"{name} in file order: stream's angle to fit", angle)

X = make_contaminated(400_000, 20, random_state=0)[0]
stream, batch = best_times(lambda: feed(RFPCA2(3), X, 1000), lambda: RFPCA2(3).fit(X))
report("400,000 x 20 in chunks of 1,000: time over fit", stream / batch, at_most=5)
small, large = (
    len(pickle.dumps(feed(RFPCA2(3), part, 1000))) for part in (X[:20_000], X)
)
report("  state over that at 20,000 rows", large / small, at_most=1.5)

X = make_contaminated(1_000_000, 100, 5, random_state=0)[0]
ours, theirs = best_times(
    lambda: RFPCA2(5).fit(X[:20_000]), lambda: PCA(5, svd_solver="full").fit(X[:20_000])
)
report("20,000 x 100: time over PCA(svd_solver='full')", ours / theirs, at_most=2)
jobs = lambda: RFPCA2(5).fit(X[:100_000]), lambda: RFPCA2(5).fit(X)
(short, long), (small, large) = best_times(*jobs, repeat=2), map(peak_megabytes, jobs)
report("1,000,000 rows: seconds", long)
report("  time over 100,000 rows", long / short, at_most=12)
report("  megabytes allocated", large)
report("  memory over 100,000 rows", large / small, at_most=12)
