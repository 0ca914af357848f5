"""Timing, memory and reporting helpers that the benchmarks share.

Each benchmark uses one BLAS thread, or the default number if it is given --threads.
"""

import os
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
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


def public_data(name):
    """Return the path of a public data file, or None after saying why not."""
    if "SKLEARN_RPCA_DATA" not in os.environ:
        print(f"skipped {name}: SKLEARN_RPCA_DATA is not set")
        return None
    return Path(os.environ["SKLEARN_RPCA_DATA"]) / name


def real_tables():
    """Yield each table's name, normal rows and outliers, autoscaled as the former."""
    folder = public_data("tables")
    for path in sorted(folder.glob("*.npz")) if folder else []:
        table = np.load(path)
        normal, outliers = (
            table[part].astype(float) for part in ("normal", "outliers")
        )
        mean, scale = normal.mean(axis=0), normal.std(axis=0)
        yield path.stem, (normal - mean) / scale, (outliers - mean) / scale


def class_tables():
    """Yield each labelled table's name, rows and classes."""
    folder = public_data("classes")
    for path in sorted(folder.glob("*.npz")) if folder else []:
        table = np.load(path)
        yield path.stem, table["X"].astype(float), table["y"]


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
