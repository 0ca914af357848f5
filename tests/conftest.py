import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from support import TRANSFORMERS, structured
from threadpoolctl import threadpool_limits

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has one core, on which several BLAS threads would only wait.
    threadpool_limits(1)


@pytest.fixture(params=TRANSFORMERS, ids=lambda cls: cls.__name__)
def transformer(request):
    return request.param


@pytest.fixture
def X():
    return structured(300)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if "SKLEARN_RPCA_DATA" not in os.environ:
        pytest.skip("SKLEARN_RPCA_DATA is not set, so there is no public data")
    return Path(os.environ["SKLEARN_RPCA_DATA"])


@pytest.fixture(scope="session")
def plant(data_folder):
    return dict(np.load(data_folder / "tennessee_eastman.npz"))


@pytest.fixture(scope="session")
def philips(data_folder):
    return np.loadtxt(data_folder / "philips.csv", delimiter=",", skiprows=1)
