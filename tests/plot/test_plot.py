import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import monitor

from sklearn_rpca import RFPCA2, plot
from sklearn_rpca.datasets import make_contaminated


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_control_chart(X):
    fitted = monitor().fit(X)
    display = plot.ControlChartDisplay.from_estimator(fitted, 2 * X)
    limits = fitted.t2_limit_, fitted.q_limit_
    for ax, values, limit in zip(display.ax_, fitted.statistics(2 * X), limits):
        line, alarms, dashed = ax.lines
        assert_allclose(line.get_ydata(), values)
        assert_allclose(alarms.get_xdata(), np.flatnonzero(values > limit))
        assert_allclose(dashed.get_ydata(), limit)


def test_control_chart_of_a_stream_from_empty(X):
    _, statistics = monitor().partial_fit_predict(X, return_statistics=True)
    display = plot.ControlChartDisplay(**statistics).plot()
    display.figure_.canvas.draw()
    assert_allclose(display.ax_[1].lines[2].get_ydata(), statistics.q_limit)


def test_contribution_names_are_plain_text(X):
    names = ["$a$", r"cost $\broken_$", "c", "d", "e", "f"]
    frame = pd.DataFrame(X, columns=names)
    fitted, faulty = monitor().fit(frame), frame + 30 * np.eye(6)[1]
    display = plot.ContributionDisplay.from_estimator(fitted, faulty)
    display.figure_.canvas.draw()
    assert display.ax_.get_yticklabels()[-1].get_text() == names[1]
    total = sum(bar.get_width() for bar in display.ax_.patches)
    assert_allclose(total, fitted.statistics(faulty)[1].mean())


def test_outlier_map_shows_the_screens_limits():
    X, _, bad = make_contaminated(random_state=0)
    display = plot.OutlierMapDisplay.from_estimator(RFPCA2(3).fit(X), X)
    assert (
        (display.orthogonal_distances > display.orthogonal_limit) == bad
    ).mean() > 0.99
    assert all(bad[int(label.get_text())] for label in display.ax_.texts)
    assert len(display.ax_.lines) == 2


def test_outlier_map_and_scree_plot_of_any_transformer(transformer, X):
    model, (left, right) = transformer(3).fit(X), plt.subplots(2)[1]
    plot.OutlierMapDisplay.from_estimator(model, X, ax=left)
    plot.ScreeDisplay.from_estimator(model, ax=right)
    heights = left.collections[0].get_offsets()[:, 1]
    assert_allclose(heights**2, model.reconstruction_error(X), rtol=0.2, atol=0.2)
    assert_allclose(
        [bar.get_height() for bar in right.patches], model.explained_variance_ratio_
    )


def test_convergence(X):
    model = RFPCA2(2).fit(X)
    display = plot.ConvergenceDisplay.from_estimator(model, label="fit")
    assert_allclose(display.ax_.lines[0].get_ydata(), model.objective_history_)


def test_the_extras_are_optional():
    script = """
import sys
class Absent:
    def find_spec(self, name, path, target=None):
        if name in ("matplotlib", "dask", "pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from sklearn_rpca import PCAMonitor, plot
PCAMonitor().fit([[0, 1], [1, 0], [2, 2]])
plot.ScreeDisplay([1.0]).plot()
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert "ImportError: Plots need matplotlib" in result.stderr
