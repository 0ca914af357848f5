"""mypy reports the mistakes that a change is most likely to bring in."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A file, a right piece of it, the mistake, and how mypy must report it.
MISTAKES = [
    (
        "_robust/fuzzy_estimator.py",
        "weights, self._decay())",
        "weights, self._decayy())",
        'no attribute "_decayy"',
    ),
    (
        "_base/transformer.py",
        "_settings.half_life",
        "_settings.half_lif",
        'no attribute "half_lif"',
    ),
    (
        "_robust/stream.py",
        "fit(rows, weights, discounts",
        "fit(rows, discounts, weights",
        "_DiscountCount",
    ),
    (
        "_wrappers/estimator.py",
        "inner.inverse_transform(",
        "inner.inverse_transfrm(",
        'no attribute "inverse_transfrm"',
    ),
    (
        "_wrappers/rolling_estimator.py",
        "_settings.window",
        "_settings.windw",
        'no attribute "windw"',
    ),
    (
        "_monitoring/estimator.py",
        "settings.keep_history",
        "settings.keep_histry",
        'no attribute "keep_histry"',
    ),
    (
        "_streaming/exact_estimator.py",
        "def _makes_passes(",
        "def _make_passes(",
        '"_make_passes" is marked as an override',
    ),
    (
        "_robust/recipe.py",
        "rows.collect(region.admits)",
        "rows.collect(region.admits, weights)",
        'Argument 1 to "collect"',
    ),
]


@pytest.mark.slow
def test_planted_mistakes_are_reported(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    shutil.copytree(ROOT / "sklearn_rpca", tmp_path / "sklearn_rpca")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, right, wrong, _ in MISTAKES:
        path = tmp_path / "sklearn_rpca" / name
        source = path.read_text(encoding="utf-8")
        assert right in source
        path.write_text(source.replace(right, wrong), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    lines = api.run([])[0].splitlines()
    for name, *_, message in MISTAKES:
        assert any(name in line and message in line for line in lines), message
