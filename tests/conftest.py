import os
import subprocess
import sys
from pathlib import Path

import pytest
from geomstats.test.conf import pytest_collection_modifyitems  # noqa: F401
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=15, database=None
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Tests run in parallel already, and idle BLAS threads would spin against them."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("GEOMSTATS_HGPM_TEST_DATA")
    if not folder:
        pytest.skip("GEOMSTATS_HGPM_TEST_DATA does not name the folder of outside data")
    return Path(folder)


@pytest.fixture
def public_data(data_dir, tmp_path, monkeypatch):
    """Let the fetch functions find their files in a cache, with no download."""
    cache = tmp_path / "cache"
    script = Path(__file__).parents[1] / ".ci" / "seed_cache.py"
    subprocess.run([sys.executable, script, data_dir, cache], check=True)
    monkeypatch.setenv("GEOMSTATS_HGPM_DATA", str(cache))
