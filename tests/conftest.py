"""Settings and fixtures that every test shares."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def pytest_configure(config):
    """Set the environment before any test module is imported, so subprocesses inherit it too."""
    cache = tempfile.mkdtemp(prefix="neurotab-test-cache-")
    environment = pytest.MonkeyPatch()
    environment.setenv("KERAS_BACKEND", "jax")
    # Tests must neither read nor fill the developer's own compile cache.
    environment.setenv("XDG_CACHE_HOME", cache)
    config.add_cleanup(environment.undo)
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(scope="session")
def real_tables():
    """The folder of public benchmark tables, with their `manifest.json`."""
    folder = os.environ.get("NEUROTAB_DATA")
    if not folder:
        pytest.skip("set NEUROTAB_DATA to the folder of benchmark tables to run this test")
    if not (Path(folder) / "manifest.json").is_file():
        pytest.fail(f"NEUROTAB_DATA is {folder}, which holds no manifest.json")
    return Path(folder).resolve()
