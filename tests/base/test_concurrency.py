"""Threads, forks and parallel backends."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn import clone
from support import (
    EXACT,
    every_estimator,
    reloaded,
    structured,
)

from sklearn_rpca import MRPCA, RKFPCA2
from sklearn_rpca._base.calls import in_turn


@every_estimator
def test_threads_take_turns(make):
    X, model = structured(1200), make(2)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(model.partial_fit, np.split(X, 120)))
    finally:
        sys.setswitchinterval(interval)
    assert reloaded(model).n_samples_seen_ == len(X)
    assert clone(model).fit(X[:50]).n_samples_seen_ == 50
    if make in EXACT:
        assert_allclose(model.mean_, X.mean(axis=0))


@every_estimator
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_set_params_during_an_update_is_kept(make, method):
    model = make(2).fit(structured(100))

    class Meddling:
        shape = 100, 6

        def __getitem__(self, span):
            thread = threading.Thread(target=model.set_params, kwargs={"verbose": 0.0})
            if span.stop > 1:
                thread.start()
                thread.join()
            return structured(100)[span]

    getattr(model, method)(Meddling())
    assert type(model.verbose) is float


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_learns(X):
    model, inside, done = MRPCA(2).fit(X), threading.Event(), threading.Event()
    hold = in_turn(lambda _: (inside.set(), done.wait()))
    thread = threading.Thread(target=hold, args=(model,))
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        threading.Timer(20, os._exit, (1,)).start()
        os._exit(int(model.partial_fit(X[:1]).n_samples_seen_ != 301))
    done.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_n_jobs_where_processes_are_preferred(X):
    with parallel_config(prefer="processes"):
        assert_allclose(
            RKFPCA2(2, n_jobs=2).fit_transform(X), RKFPCA2(2).fit_transform(X)
        )
