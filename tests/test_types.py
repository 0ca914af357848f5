"""mypy reports the mistakes that a change is most likely to bring in."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A file, a right piece of it, the mistake, and where and how mypy must report it.
MISTAKES = [
    (
        "_robust/linear_estimator.py",
        "decay = self._decay()",
        "decay = self._decayy()",
        ("linear_estimator.py", 'no attribute "_decayy"'),
    ),
    (
        "_streaming/exact_estimator.py",
        "def _standardised(",
        "def _renamed(",
        ("adapters.py", 'no attribute "_standardised"'),
    ),
    (
        "_base/transformer.py",
        '["half_life"]',
        '["half_lif"]',
        ("transformer.py", 'no key "half_lif"'),
    ),
    (
        "_robust/linear_estimator.py",
        "fit(rows, weights, discounts",
        "fit(rows, discounts, weights",
        ("linear_estimator.py", "_DiscountCount"),
    ),
    (
        "_monitoring/fitted_estimator.py",
        "def _episodes(",
        "def _gone(",
        ("plot", 'no attribute "_episodes"'),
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
    for *_, (place, message) in MISTAKES:
        assert any(place in line and message in line for line in lines), message
