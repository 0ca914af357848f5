"""Tables that peers accept, and inputs on which they go wrong."""

import _thread
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process.kernels import Matern
from support import (
    LINEAR,
    assert_same_up_to_sign,
    each,
    every_estimator,
    feed,
    output,
    peak_bytes,
    refusing_gaps,
    structured,
)

from sklearn_rpca import MRPCA, RFPCA2, RKFPCA2, PCAMonitor, StreamingPCA


class OnlySlices:
    def __init__(self, values):
        self.values, self.shape, self.longest = values, values.shape, 0

    def __getitem__(self, span):
        self.longest = max(self.longest, span.stop - span.start)
        return self.values[span]


def as_xarray(X):
    return pytest.importorskip("xarray").DataArray(X, dims=["time", "sensor"])


def as_lazy_xarray(X):
    pytest.importorskip("dask")
    return as_xarray(X).chunk(time=70)


def as_strict_array(X):
    return pytest.importorskip("array_api_strict").asarray(X)


def as_unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


def as_big_endian(X):
    return X.astype(">f8")


@every_estimator
@pytest.mark.parametrize(
    "convert",
    [
        OnlySlices,
        as_xarray,
        as_lazy_xarray,
        as_strict_array,
        as_unaligned,
        as_big_endian,
    ],
)
def test_other_tables_are_as_their_array(make, convert, X):
    table = convert(X)
    model, expected = (make(2).fit(rows).partial_fit(rows) for rows in (table, X))
    assert_allclose(np.asarray(output(model, table)), output(expected, X), atol=1e-7)


@each([StreamingPCA, RFPCA2, PCAMonitor])
def test_a_sliceable_table_is_never_read_whole(make):
    table = OnlySlices(structured(100_000))
    assert make().fit(table).n_samples_seen_ == 100_000
    assert table.longest < 25_000


@each([StreamingPCA, RFPCA2])
def test_an_hdf5_dataset_is_read_in_blocks(make, tmp_path, random):
    with pytest.importorskip("h5py").File(tmp_path / "rows.h5", "w") as file:
        X, model = random.normal(size=(500_000, 40)) * np.arange(1, 41), make(2)
        dataset = file.create_dataset("rows", data=X)
        assert peak_bytes(lambda: model.fit(dataset)) < 0.35 * X.nbytes
    assert_allclose(model.components_, make(2).fit(X).components_)


@refusing_gaps
def test_a_masked_cell_is_located(make):
    X = np.ma.array(structured(30_000))
    X[25_000, 2] = np.ma.masked
    with pytest.raises(ValueError, match="NaN at row 25000, column 2"):
        make(2).fit(X)


def test_a_column_that_varies_by_rounding_is_constant(X):
    exact, rounded = X.copy(), X.copy()
    exact[:, 1], rounded[:, 1] = 0.3, np.resize([0.3, 0.1 + 0.2], 300)
    for model in (
        StreamingPCA(3, standardize=True),
        RFPCA2(3, standardize=True),
        PCAMonitor(),
    ):
        expected, scale = output(model.fit(exact), exact), model.scale_
        assert_allclose(output(model.fit(rounded), rounded), expected, atol=1e-6)
        assert_allclose(model.scale_, scale)
        assert_allclose(feed(model, rounded, 50).scale_[1], scale[1])


def test_a_single_precision_gram_matrix_has_its_true_rank(random):
    X = random.normal(size=(40, 3)).astype(np.float32)
    assert RKFPCA2(None, kernel="precomputed").fit(X @ X.T).n_components_ == 3


def test_a_gaussian_process_kernel(X):
    model = RKFPCA2(3, kernel=Matern(5), screen=False, error_scale=1e30).fit(X)
    expected = KernelPCA(3, kernel=Matern(5), eigen_solver="dense").fit_transform(X)
    assert_same_up_to_sign(model.transform(X), expected, atol=1e-6)
    assert_allclose(model.membership(X), 1)
    assert_same_up_to_sign(
        model.set_params(kernel__length_scale=1).transform(X), expected, 1e-6
    )


def test_a_row_on_which_the_kernel_is_undefined_is_refused(random):
    X = 1 + random.random((50, 3))
    model = RKFPCA2(2, kernel="poly", degree=2.5).fit(X)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="fractional degree"):
        model.partial_fit(-5 * X[:1])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("weight", [1e-200, 1e-3])
def test_the_size_of_small_weights_does_not_matter(transformer, method, weight, random):
    X = random.normal(size=(100, 5))
    model = getattr(transformer(2), method)(X, sample_weight=np.full(100, weight))
    assert_allclose(
        model.explained_variance_, transformer(2).fit(X).explained_variance_
    )


def test_n_jobs_where_processes_are_preferred(X):
    with parallel_config(prefer="processes"):
        assert_allclose(
            RKFPCA2(2, n_jobs=2).fit_transform(X), RKFPCA2(2).fit_transform(X)
        )


def test_a_share_of_a_wide_stream_stays_bounded(random):
    model, sizes = StreamingPCA(0.9), []
    for _ in range(2):
        sizes.append(
            len(pickle.dumps(feed(model, random.normal(size=(400, 3000)), 100)))
        )
    assert sizes[1] == sizes[0] < 10e6
    with pytest.warns(UserWarning, match="out of reach"):
        assert model.explained_variance_ratio_.sum() < 0.9
    assert StreamingPCA(0.9).fit(random.normal(size=(500, 3000))).is_exact_


def test_ctrl_c_stops_the_row_loop(random, request):
    # A process that a script starts in the background ignores the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    X = random.normal(size=(700, 100))
    model = MRPCA(2).fit(X)
    before, scores = pickle.dumps(model), np.full((100_000, 2), np.nan)
    rows = np.resize(X, (len(scores), 100))
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model._state.updated_row_by_row(rows, None, 1.0, 1e-4, True, scores, False)
    assert np.isnan(scores[-1]).all()
    assert pickle.dumps(model) == before


@each(LINEAR)
@pytest.mark.parametrize("library", [pd, pl])
def test_a_later_frame_is_checked_as_the_first(make, library, X):
    columns = dict(zip("abcdef", X.T))
    model = make(2).fit(library.DataFrame(columns))
    assert_array_equal(
        model.transform(library.DataFrame(columns)), make(2).fit_transform(X)
    )
    for values, cause in [
        (np.arange(300).astype("datetime64[D]"), "'c' is not numeric"),
        (["1.5"] * 300, "'c' is not numeric"),
        (np.full(300, np.inf), r"infinity at row 0, column 2 \('c'\)"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(library.DataFrame({**columns, "c": values}))
