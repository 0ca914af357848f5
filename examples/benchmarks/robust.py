"""RF-PCA2: accuracy under contamination beside PCA and rrcov, speed and scaling."""

import shutil
import subprocess
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from harness import best_times, peak_megabytes, report
from sklearn.decomposition import PCA

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

KINDS = ["scatter", "cluster", "point_mass", "bad_leverage", "inside", "heavy_tails"]
SHAPES = [(500, 10, 3), (2000, 50, 5), (300, 30, 10), (60, 300, 3)]
PCA_HUBERT = """
suppressMessages(library(rrcov)); set.seed(0); given <- as.numeric(commandArgs(TRUE))
fit <- PcaHubert(as.matrix(read.table("rows.txt")), k = given[1], alpha = given[2])
write.table(t(fit@loadings), "axes.txt", row.names = FALSE, col.names = FALSE)
"""


def has_rrcov():
    check = ["Rscript", "-e", "library(rrcov)"]
    return (
        shutil.which("Rscript")
        and not subprocess.run(check, capture_output=True).returncode
    )


def rrcov(X, k, support):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "rows.txt"), X)
        Path(folder, "fit.R").write_text(PCA_HUBERT)
        command = ["Rscript", "fit.R", str(k), str(support)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return np.loadtxt(Path(folder, "axes.txt"))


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
