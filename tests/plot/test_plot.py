import io
import subprocess
import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import clean, monitor, structured

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
    plot,
)
from sklearn_rpca.inspection import select_n_components
from sklearn_rpca.plot import ScoreDisplay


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
    display = plot.ContributionDisplay.from_estimator(fitted, faulty, statistic="q")
    total = sum(bar.get_width() for bar in display.ax_.patches)
    assert_allclose(total, fitted.statistics(faulty)[1].mean())


def test_outlier_map_draws_the_diagnostics_of_a_pipeline(random):
    X = random.normal(size=(1000, 30)) * np.linspace(2, 0.5, 30)
    X[:100, -1] += 4
    frame = pd.DataFrame(X, index=[f"lot ${row}^" for row in range(1000)])
    pipe = make_pipeline(StandardScaler(with_std=False), RFPCA2(3)).fit(frame)
    display = plot.OutlierMapDisplay.from_estimator(pipe, frame)
    display.figure_.canvas.draw()
    found = pipe[-1].diagnostics(X - X.mean(axis=0))
    points = display.ax_.collections[0]
    assert_allclose(
        points.get_offsets().T, [found.score_distance, found.orthogonal_distance]
    )
    assert display.orthogonal_limit == found.orthogonal_cutoff
    marked = (points.get_facecolors() == to_rgba("tab:red")).all(axis=1)
    assert_array_equal(marked, found.kind != "regular")
    # Most of the group is within both cut-offs, and refused by a wall alone.
    assert (found.orthogonal_distance[:100] < found.orthogonal_cutoff).mean() > 0.5
    assert marked[:100].all()
    assert all(label.get_text() in frame.index for label in display.ax_.texts)
    assert len(display.ax_.lines) == 2


@pytest.mark.parametrize("whiten", [False, True])
def test_a_biplot_with_classes(whiten):
    frame = pd.DataFrame(structured(4000), columns=["$a^", *"bcdef"])
    pipe = make_pipeline(StandardScaler(), MRPCA(3, whiten=whiten)).fit(frame)
    classes = np.where(frame.b > 3, "$high^", "low")
    display = plot.ScoreDisplay.from_estimator(
        pipe, frame, classes, components=(0, 2), biplot=True
    )
    display.figure_.canvas.draw()
    ax, scores = display.ax_, pipe.transform(frame)[:, [0, 2]]
    assert_allclose(ax.collections[0].get_offsets(), scores[frame.b > 3])
    assert_allclose(
        ax.lines[0].get_path().contains_points(scores).mean(), 0.975, atol=0.01
    )
    assert set(frame.columns) <= {text.get_text() for text in ax.texts}
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "$high^",
        "low",
    ]


def test_scores_of_any_transformer(transformer, X):
    model = transformer(2).fit(X)
    points = plot.ScoreDisplay.from_estimator(model, X).ax_.collections[0]
    assert_allclose(points.get_offsets(), model.transform(X))
    if hasattr(model, "membership"):
        assert_allclose(points.get_array(), model.membership(X))
    with pytest.raises(ValueError, match="has 2 components"):
        plot.ScoreDisplay.from_estimator(model, X, components=(0, 2))


def test_loadings_as_bars_or_curves(X, random):
    pipe = make_pipeline(StandardScaler(), MRPCA(2))
    ax = plot.LoadingDisplay.from_estimator(
        pipe.fit(pd.DataFrame(X, columns=[*"abcdef"]))
    ).ax_
    assert_allclose(
        [bar.get_height() for bar in ax.patches], pipe[-1].components_.ravel()
    )
    assert [label.get_text() for label in ax.get_xticklabels()] == [*"abcdef"]
    spectra = pd.DataFrame(
        random.normal(size=(20, 100)), columns=np.arange(900, 1100, 2)
    )
    model = MRPCA(4).fit(spectra)
    curve = plot.LoadingDisplay.from_estimator(model, components=[3]).ax_.lines[0]
    assert_allclose(curve.get_xydata().T, [spectra.columns, model.components_[3]])
    with pytest.raises(ValueError, match="no loadings"):
        plot.LoadingDisplay.from_estimator(RKFPCA2().fit(X))


def test_the_other_displays_take_a_pipeline(X):
    frame = pd.DataFrame(X, columns=[*"abcdef"])
    robust, watching = (
        make_pipeline(StandardScaler(), last).fit(frame)
        for last in (RFPCA2(2), monitor())
    )
    assert_allclose(
        plot.ScreeDisplay.from_estimator(robust).shares,
        robust[-1].explained_variance_ratio_,
    )
    assert (
        len(plot.ConvergenceDisplay.from_estimator(robust).objectives)
        == robust[-1].n_iter_
    )
    assert plot.ContributionDisplay.from_estimator(watching, frame).names == [*"abcdef"]
    chart = plot.ControlChartDisplay.from_estimator(watching, frame)
    assert_allclose(chart.q, watching[-1].statistics(watching[0].transform(frame))[1])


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


def assert_labels_are_clear(display):
    display.figure_.canvas.draw()
    texts = [text for text in display.ax_.texts if text.get_text()]
    boxes = [text.get_window_extent() for text in texts]
    assert all(text.get_visible() for text in texts)
    for box in boxes:
        assert box.count_overlaps(boxes) == 1
        assert display.ax_.bbox.contains(*box.p0)
        assert display.ax_.bbox.contains(*box.p1)
    return len(boxes)


@pytest.mark.filterwarnings("ignore:The screen kept")
def test_labels_overprint_nothing(random):
    X = structured(300, deviations=np.r_[9, 5, np.full(18, 0.2)])
    X[:10] = X[0] + 60 * np.sin(np.arange(20)) + 0.01 * random.normal(size=(10, 20))
    frame = pd.DataFrame(X, [f"sample number {row}" for row in range(300)])
    model = RFPCA2(2).fit(frame := frame.add_prefix("assay "))
    for display, count in [
        (plot.OutlierMapDisplay.from_estimator(model, frame), 10),
        (plot.ScoreDisplay.from_estimator(model, frame, biplot=True), 22),
        (plot.LoadingDisplay.from_estimator(model, kind="circle"), 20),
    ]:
        assert count - 5 <= assert_labels_are_clear(display) <= count


def test_every_outlier_map_draws_exactly_the_diagnostics(transformer, X):
    X[:20] += 25
    model = transformer(2).fit(X)
    display, found = (
        plot.OutlierMapDisplay.from_estimator(model, X),
        model.diagnostics(X),
    )
    assert display.score_limit == found.score_cutoff < np.inf
    assert display.orthogonal_limit == found.orthogonal_cutoff < np.inf
    colours = display.ax_.collections[0].get_facecolors()
    assert_array_equal(
        (colours == to_rgba("tab:red")).all(axis=1), found.kind != "regular"
    )


def test_the_correlation_circle_and_the_choice_of_components(X):
    model = MRPCA(3).fit(X)
    circle = plot.LoadingDisplay.from_estimator(model, components=(0, 2), kind="circle")
    assert_allclose(
        circle.ax_.collections[0].get_offsets().T, model.correlation_loadings_[[0, 2]]
    )
    with pytest.raises(ValueError, match="a pair of components"):
        plot.LoadingDisplay.from_estimator(model, components=[1], kind="circle")
    found = select_n_components(model, X)
    curve, mark = plot.ComponentSelectionDisplay.from_estimator(model, X).ax_.lines
    assert_allclose(curve.get_ydata(), found.q2)
    assert mark.get_xdata()[0] == found.n_components


def test_the_cell_map_shows_the_worst_or_the_chosen_rows():
    frame = pd.DataFrame(clean(400), [f"lot {row}" for row in range(400)])
    frame.iloc[[17, 333], 4] += 50
    model = RobustCellwisePCA(3).fit(frame)
    draw = partial(plot.CellMapDisplay.from_estimator, model)
    names = [label.get_text() for label in draw(frame).ax_.get_yticklabels()]
    assert len(names) <= 25
    assert {"lot 17", "lot 333"} <= set(names)
    chosen = draw(frame, rows=["lot 333", "lot 2"])
    assert_allclose(chosen.residuals, model.cell_residuals(frame).iloc[[333, 2]])
    assert list(draw(frame.to_numpy(), rows=[5, 9]).labels) == [5, 9]
    assert len(draw(frame.reset_index(drop=True)).residuals) == 400
    with pytest.raises(ValueError, match="'lot 999', which is not in the index"):
        draw(frame, rows=["lot 999"])


def test_nested_pipelines_passthrough_and_wrappers(X):
    frame = pd.DataFrame(X, columns=[*"abcdef"])
    for last in (MRPCA(2), RollingPCA(MRPCA(2, whiten=True)), RotatedPCA(MRPCA(2))):
        pipe = make_pipeline("passthrough", make_pipeline(StandardScaler(), last)).fit(
            frame
        )
        scores = plot.ScoreDisplay.from_estimator(pipe, frame, biplot=True)
        assert_allclose(scores.scores, pipe.transform(frame))
        assert_allclose(scores.radii / scores.scores.std(axis=0), 2.72, rtol=0.1)
        assert plot.LoadingDisplay.from_estimator(pipe).names == [*"abcdef"]
        assert plot.OutlierMapDisplay.from_estimator(pipe, frame).score_limit < 3


def test_a_biplot_of_unscaled_columns_and_many_groups():
    frame = load_wine(as_frame=True).data
    groups = np.arange(178) % 14
    ax = ScoreDisplay.from_estimator(
        StreamingPCA(2).fit(frame), frame, groups, biplot=True
    ).ax_
    tips = {text.get_text(): text.xy for text in ax.texts if text.get_text() in frame}
    assert abs(tips["proline"][0]) > ax.get_xlim()[1] / 3
    styles = {
        (*points.get_facecolor()[0], len(points.get_paths()[0].vertices))
        for points in ax.collections
    }
    assert len(styles) == 14


def test_the_ellipse_of_oblique_scores_is_tilted():
    random = np.random.default_rng(0)
    factors = random.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 2000)
    X = factors.repeat(4, axis=1) + 0.3 * random.normal(size=(2000, 8))
    model = RotatedPCA(StreamingPCA(2), rotation="promax").fit(X)
    ellipse = ScoreDisplay.from_estimator(model, X).ax_.lines[0].get_xydata()
    precision = np.linalg.inv(np.cov(model.transform(X).T))
    assert_allclose((ellipse @ precision * ellipse).sum(axis=1), -2 * np.log(0.025))


def test_a_name_with_dollars_stays_text_on_shared_axes(X):
    frame = pd.DataFrame(X, columns=["cost_$_per_$", *"bcdef"])
    monitor = PCAMonitor().fit(frame)
    figure, axes = plt.subplots(2, 2, sharex=True, sharey=True)
    plot.ContributionDisplay.from_estimator(monitor, frame[:1], ax=axes[0, 1])
    figure.savefig(io.BytesIO())
    labels = [*axes[1, 0].get_xticklabels(), *axes[1, 0].get_yticklabels()]
    assert "cost_$_per_$" in [label.get_text() for label in labels]
