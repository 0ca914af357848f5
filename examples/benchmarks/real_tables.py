"""The robust estimators on 26 real tables, to which bad rows or bad cells are added.

Usage: real_tables.py [k [seed]]. The normal rows of each table are autoscaled first.
"""

import sys
import warnings
from collections import defaultdict
from itertools import product

import numpy as np
from harness import feed, planted_rows, public_data, real_tables

from sklearn_rpca import RFPCA2, RobustCellwisePCA

given = [int(word) for word in sys.argv[1:] if word.isdigit()]
K, SEED = [*given, *(3, 1)[len(given) :]]


def lost_variance(axes, normal):
    """The share of the variance in the normal rows' leading axes that these miss."""
    covariance = np.cov(normal, rowvar=False)
    best = np.linalg.eigvalsh(covariance)[::-1][: len(axes)].sum()
    return 1 - np.einsum("ij,jk,ik->", axes, covariance, axes) / best


def judged_rows(normal, outliers, k, random):
    """Yield each kind of dirt with a fit's axes, its flags, and the truth."""
    for kind, rows in planted_rows(normal, outliers, k, random).items():
        model = RFPCA2(k).fit(np.concatenate([normal, rows]))
        bad = np.repeat([False, True], [len(normal), len(rows)])
        yield kind, model.components_, model.memberships_ < 0.1, bad


def judged_cells(normal, outliers, k, random):
    """Yield the same for cells."""
    chance = random.random(normal.shape)
    signs = random.choice([-1, 1, 1], normal.shape)
    spiked = normal + signs * random.uniform(8, 16, normal.shape)
    for kind, share, values in [
        ("none", 0, 0),
        ("5% spikes", 0.05, spiked),
        ("20% one code", 0.2, 999),
    ]:
        bad = chance < share
        X = np.where(bad, values, normal)
        model = RobustCellwisePCA(k).fit(X)
        yield kind, model.components_, model.cell_membership(X) < 0.5, bad


warnings.simplefilter("ignore")
JOBS = [("Bad rows", judged_rows), ("Bad cells", judged_cells)]
for source, (title, judged) in product(["tables", "hard_tables"], JOBS):
    results = defaultdict(list)
    for _, normal, outliers in real_tables(source):
        k, random = min(K, normal.shape[1] // 2), np.random.default_rng(SEED)
        for kind, axes, flagged, bad in judged(normal, outliers, k, random):
            found = flagged[bad].mean() if bad.any() else np.nan
            loss = lost_variance(axes, normal)
            results[kind].append([loss, flagged[~bad].mean(), found])
    print(f"{title} in {source}, in %\n{'':<16}    loss  refused    found  least found")
    for kind, figures in results.items():
        line = 100 * np.append(np.nanmean(figures, 0), np.nanmin(figures, 0)[2])
        print(f"{kind:<15}", *(f"{figure:8.1f}" for figure in line))

folder, differences = public_data("."), {}
for path in (
    sorted([*folder.glob("plants/*.npz"), *folder.glob("odds/*.npz")]) if folder else []
):
    table = np.load(path)
    if len(X := table["history" if "history" in table else "X"].astype(float)) > 2000:
        batch = RFPCA2(K, standardize=True).fit(X).memberships_
        stream = feed(RFPCA2(K, standardize=True), X, 500).membership(X)
        differences[path.stem] = 100 * np.mean((batch < 0.1) != (stream < 0.1))
print("Long tables, standardised: verdicts on which a stream and fit differ, in %")
for name, share in differences.items():
    print(f"{name:<15}{share:8.1f}")
