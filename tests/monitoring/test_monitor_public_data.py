"""PCAMonitor on Tennessee Eastman and SKAB."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reloaded

from sklearn_rpca import MRPCA, RFPCA2, PCAMonitor, StreamingPCA

ONSET = 160


def alarm_rates(monitor, method, plant):
    """Return the false-alarm rate, then the detection rate of each fault."""
    runs = [plant[f"d{fault:02}_te"] for fault in range(22)]
    alarms = [getattr(reloaded(monitor), method)(run) == -1 for run in runs]
    return np.array([alarms[0].mean(), *(run[ONSET:].mean() for run in alarms[1:])])


@pytest.fixture(scope="module")
def static(plant):
    return PCAMonitor(StreamingPCA(11), alpha=0.02).fit(plant["d00"])


def test_the_published_table(static, plant, data_folder):
    table = pd.read_csv(
        data_folder / "tennessee_eastman_published.csv", index_col="fault"
    )
    limits = np.sort(static.statistics(plant["d00_te"]))[:, [-10]]
    for fault, published in table.iterrows():
        detected = static.statistics(plant[f"d{fault:02}_te"][ONSET:]) > limits
        assert_allclose(detected.mean(axis=1), published, atol=0.03)


def test_static_monitor(static, plant):
    rates = alarm_rates(static, "predict", plant)
    assert rates[0] <= 0.04
    assert rates[1:].mean() >= 0.66
    blame = static.contributions(plant["d04_te"][ONSET:])[1].mean(axis=0)
    assert plant["columns"][blame.argmax()] == "XMV10"


def test_adaptive_monitor(plant):
    monitor = PCAMonitor(MRPCA(11, half_life=350), alpha=0.02).fit(plant["d00"])
    rates = alarm_rates(monitor, "partial_fit_predict", plant)
    assert rates[0] <= 0.04
    assert rates[1:].mean() >= 0.60
    assert rates[4] >= 0.95


@pytest.mark.parametrize("fault", [1, 4, 7, 14])
@pytest.mark.filterwarnings("ignore:The .* left out")
def test_faulty_rows_in_the_training_data(fault, plant):
    X = np.vstack([plant["d00"], plant[f"d{fault:02}"][100:150]])
    rates = alarm_rates(PCAMonitor(RFPCA2(11), alpha=0.02).fit(X), "predict", plant)
    assert rates[[1, 4, 7, 14]].min() >= 0.95


def test_a_drifting_pump(data_folder):
    X = np.load(data_folder / "skab_normal.npz")["X"]
    monitor = PCAMonitor(MRPCA(4, half_life=350), alpha=0.02).fit(X[:500])
    assert (monitor.partial_fit_predict(X[500:]) == -1).mean() <= 0.10


def test_lags_and_smoothing(plant):
    monitor = PCAMonitor(lags=1, smoothing=0.2).fit(plant["d00"])
    rates = alarm_rates(monitor, "predict", plant)
    assert rates[0] <= 0.01
    assert rates[1:].mean() >= 0.79
    episode = monitor.episodes(plant["d04_te"])[-1]
    assert episode.start == ONSET
    assert plant["columns"][episode.blame[0]] in ("XMV10", "XMEAS9")


def test_the_stuck_valve_of_fault_21(static, plant):
    monitor = reloaded(static)
    monitor.partial_fit_predict(plant["d21_te"][: ONSET + 30])
    assert plant["columns"][monitor.stuck_] == "XMV4"
