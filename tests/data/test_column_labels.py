"""Column labels of any type are checked, and kept in the results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import (
    TRANSFORMERS,
    each,
    every_estimator,
    monitor,
    output,
    reloaded,
    rolling,
    rotated,
)

from sklearn_rpca import (
    RFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.exceptions import DataWarning

NAMES = [*"abcdef"]
LABELS = {
    "pairs": pd.MultiIndex.from_product(
        [["in", "out"], [1, 2, 3]], names=["side", "n"]
    ),
    "dates": pd.date_range("2026-01-01", periods=6, tz="Europe/Oslo"),
    "months": pd.period_range("2026-01", periods=6, freq="M"),
    "bins": pd.interval_range(0, 6),
    "delays": pd.to_timedelta(np.arange(6), "h"),
}


@each([*TRANSFORMERS, monitor, rolling, rotated])
@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_are_checked(make, kind, X):
    frame = pd.DataFrame(X, columns=LABELS[kind])
    model = reloaded(make(2).fit(frame))
    output(model, frame)
    for method in (model.partial_fit, lambda rows: output(model, rows)):
        with pytest.raises(ValueError, match="same order"):
            method(frame.iloc[:, ::-1])


@pytest.mark.parametrize("kind", LABELS)
def test_results_keep_labels_of_any_type(kind, X):
    frame = pd.DataFrame(X, columns=LABELS[kind])
    faulty = frame + 40 * np.eye(6)[4]
    cells = RobustCellwisePCA(2).fit(frame).set_output(transform="pandas")
    pd.testing.assert_index_equal(cells.repair(frame).columns, frame.columns)
    assert cells.inverse_transform(cells.transform(frame)).columns.equals(frame.columns)
    assert frame.columns[4] in list(cells.bad_cells(faulty).column)
    watching = reloaded(PCAMonitor(StreamingPCA(3)).fit(frame))
    assert watching.episodes(faulty)[0].blame[0] == frame.columns[4]
    classifier = SIMCAClassifier().fit(frame, np.arange(300) % 2)
    with pytest.raises(ValueError, match="same order"):
        classifier.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("labels", [[*"abcdef"], np.linspace(400, 900, 6)])
def test_the_column_coordinates_of_an_xarray(labels, X):
    xarray = pytest.importorskip("xarray")
    table = xarray.DataArray(X, {"band": labels}, ("time", "band"))
    model = RobustCellwisePCA(2).fit(table)
    assert_array_equal(model.repair(table).band, labels)
    with pytest.raises(ValueError, match="same order"):
        model.transform(table[:, ::-1])
    episode = monitor(3).fit(table).episodes(table + 40 * np.eye(6)[4])[0]
    assert episode.blame[0] == labels[4]


@every_estimator
@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        (
            pd.date_range("2026-01-01", periods=6),
            pd.date_range("2026-01-02", periods=6),
            "01-02",
        ),
        (
            [400.0, 410, 420, 430, 440, 450],
            [400.0, 410, 425, 430, 440, 450],
            r"425\.0.*420\.0",
        ),
    ],
)
def test_other_labels_are_named_in_a_warning(make, before, after, named, X):
    model = make(2).fit(pd.DataFrame(X, columns=before))
    for method in (model.partial_fit, lambda rows: output(model, rows)):
        with pytest.warns(DataWarning, match=named) as caught:
            method(pd.DataFrame(X, columns=after))
        assert "sklearn" not in caught[0].filename.rsplit("/", 2)[1]


def test_the_coordinates_of_an_xarray(X):
    xarray = pytest.importorskip("xarray")
    times = pd.date_range("2026-01-01", periods=300, name="time")
    table = xarray.DataArray(X, {"time": times, "band": NAMES})
    model = RFPCA2(2).fit(table)
    assert model.diagnostics(table, as_frame=True).index.equals(times)
    with pytest.warns(DataWarning, match="'z', where fit had 'f'"):
        model.transform(table.assign_coords(band=[*"abcdez"]))
