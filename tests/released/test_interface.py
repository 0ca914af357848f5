"""Programs written against each release keep working."""

import inspect
import json
import runpy
from operator import attrgetter
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from support import expects_refusals

import sklearn_rpca

HERE = Path(__file__).parent


def frozen(part):
    """Return one case for each entry of each release's interface."""
    return [
        pytest.param(name, entry, id=f"{path.stem}-{name}")
        for path in sorted(HERE.glob("interface_*.json"))
        for name, entry in json.loads(path.read_text(encoding="utf-8"))[part].items()
    ]


@pytest.mark.parametrize(("path", "released"), frozen("signatures"))
def test_parameters_keep_their_order_and_defaults(path, released):
    present = inspect.signature(attrgetter(path)(sklearn_rpca)).parameters.values()
    listed = [str(one.replace(annotation=one.empty)) for one in present]
    positional, keyword = released["positional"], released["keyword"]
    if path == "pipeline.StreamingPipeline":
        # It inherits its constructor, whose defaults are scikit-learn's to change.
        listed, keyword = (
            [text.split("=")[0] for text in part] for part in (listed, keyword)
        )
    assert listed[: len(positional)] == positional
    assert set(keyword) <= set(listed)
    for one, text in zip(present, listed):
        if text not in positional + keyword:
            assert one.kind is one.KEYWORD_ONLY
            assert one.default is not one.empty


@pytest.mark.parametrize(("name", "released"), frozen("attributes"))
def test_fitted_attributes_are_still_there(name, released, X):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = getattr(sklearn_rpca, name)().fit(frame, frame.index % 2)
    assert [one for one in released if not hasattr(model, one)] == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
# The examples plant groups of bad rows and cells, and the fits now say so.
@expects_refusals
# Nine of one example's sixty spectra are bad, and a robust monitor says so.
@pytest.mark.filterwarnings("ignore:The robust model left out 15% of the history")
@pytest.mark.parametrize(
    "path",
    sorted(HERE.glob("examples_*/*.py")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_the_released_examples_run_unchanged(path, capsys):
    if "import dask" in path.read_text(encoding="utf-8"):
        pytest.importorskip("dask.array")
    runpy.run_path(path)
    assert plt.get_fignums() or capsys.readouterr().out
    plt.close("all")
