"""Timing, memory and reporting helpers that the benchmarks share.

Each benchmark uses one BLAS thread, or the default number if it is given --threads.
"""

import os
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits  # installed with scikit-learn

import sklearn_rpca  # noqa: F401  (loads both BLAS libraries before they are limited)

try:
    from sklearn.impute import IterativeImputer as IterativeImputer
except ImportError:  # It is experimental before scikit-learn 1.10.
    from sklearn.experimental.enable_iterative_imputer import (
        IterativeImputer as IterativeImputer,
    )

N_JOBS = None if "--threads" in sys.argv else 1


def limit_threads():
    """Limit the libraries that have been loaded so far."""
    threadpool_limits(N_JOBS)


limit_threads()


def best_times(*jobs, repeat=5):
    """Run the jobs in turn, so that all meet the same machine, and keep the best."""
    times = np.empty((repeat, len(jobs)))
    for row in times:
        for column, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            row[column] = time.perf_counter() - start
    return times.min(axis=0)


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(label, value, at_least=None, at_most=None):
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{label:<76}{value:>10.3g}  {verdict}", flush=True)


def print_means(title, columns, results):
    """Print the mean of each line's figures, as percentages."""
    print(f"{title + ', in %':<28}", *(f"{column:>10}" for column in columns))
    for name, figures in results.items():
        means = 100 * np.mean(figures, axis=0)
        print(f"{name:<28}", *(f"{mean:10.1f}" for mean in means), flush=True)


def public_data(name):
    """Return the path of a public data file, or None after saying why not."""
    if "SKLEARN_RPCA_DATA" not in os.environ:
        print(f"skipped {name}: SKLEARN_RPCA_DATA is not set")
        return None
    return Path(os.environ["SKLEARN_RPCA_DATA"]) / name


def real_tables(name="tables"):
    """Yield each table's name, normal rows and outliers, autoscaled as the former."""
    folder = public_data(name)
    for path in sorted(folder.glob("*.npz")) if folder else []:
        table = np.load(path)
        normal, outliers = (
            table[part].astype(float) for part in ("normal", "outliers")
        )
        mean, scale = normal.mean(axis=0), normal.std(axis=0)
        yield path.stem, (normal - mean) / scale, (outliers - mean) / scale


def tables_with_targets(name):
    """Yield the rows and the targets of each table in a folder."""
    folder = public_data(name)
    for path in sorted(folder.glob("*.npz")) if folder else []:
        table = np.load(path)
        y = table["y"]
        yield table["X"].astype(float), y.astype(float) if y.dtype.kind == "f" else y


def class_splits(seeds=(1, 2, 3)):
    """Yield a seed and a split of each such table, with 70% or 800 rows to train on."""
    for X, y in tables_with_targets("classes"):
        size = min(800, int(0.7 * len(X)))
        for seed in seeds:
            split = train_test_split(
                X, y, train_size=size, stratify=y, random_state=seed
            )
            yield seed, *split


def planted_rows(normal, outliers, k, random):
    """Return the rows to add to a table, for each kind of dirt."""
    (n_rows, size), added = normal.shape, {"none": normal[:0], "own outliers": outliers}
    variances, vectors = np.linalg.eigh(np.cov(normal, rowvar=False))
    # A step of one deviation of the first component, at right angles to the first k.
    step = vectors[:, : size - k] @ random.normal(size=size - k)
    step *= np.sqrt(variances.max() / (step @ step))
    count = n_rows // 9
    for kind, spread, distance in [("near", 1, 5), ("tight", 0.1, 5), ("far", 1, 20)]:
        drawn = normal[random.integers(n_rows, size=count)]
        added[f"{kind} group"] = spread * drawn + distance * step
    noise = 4 * random.normal(size=(count, size))
    added["scatter"] = noise * np.exp(0.7 * random.normal(size=size))
    return added


def feed(model, X, chunk):
    """Stream X, then read a result, so that work put off until then is counted."""
    for start in range(0, X.shape[0], chunk):
        model.partial_fit(X[start : start + chunk])
    model.transform(X[:1])
    return model


def eigh_loop(first, rest, n_components):
    """The NumPy peer: score a row, update the covariance, decompose it again."""
    count, mean = len(first), first.mean(axis=0)
    scatter = (first - mean).T @ (first - mean)
    scores = np.empty((len(rest), n_components))
    for index, row in enumerate(rest):
        vectors = np.linalg.eigh(scatter)[1]
        deviation = row - mean
        scores[index] = deviation @ vectors[:, -n_components:]
        count += 1
        mean += deviation / count
        scatter += deviation[:, None] * (row - mean)
    return scores
