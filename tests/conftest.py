"""Settings and fixtures that the tests share.

A model lasts for the session, since each new shape of network takes a second to compile.
"""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

import neurotab
from neurotab.cli import console, run
from neurotab.network.library import recipe_toml
from neurotab.table.io import csv, parquet, spill
from neurotab.training import disk
from tests.helpers.deploying import churn_model, mixed
from tests.helpers.users import CUSTOMERS, NEW, TINY, Ran

settings.register_profile(
    "repeatable",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

# What `make quick` runs, besides the tests marked one by one. CI runs the same on the oldest
# libraries allowed, so every library and every extra needs a test among them.
QUICK_PATHS = (
    "src/",
    "tests/analysis/checks/",
    "tests/analysis/explain/",
    "tests/analysis/test_cutoff.py",
    "tests/analysis/test_drift.py",
    "tests/analysis/test_ranges.py",
    "tests/api/test_verbs.py",
    "tests/api/test_write_predictions.py",
    "tests/base/",
    "tests/cli/test_stumbles.py",
    "tests/engine/test_xla.py",
    "tests/features/",
    "tests/metrics/",
    "tests/model/test_evaluate.py",
    "tests/model/test_migrations.py",
    "tests/model/test_old_files.py",
    "tests/model/test_score.py",
    "tests/network/test_recipes.py",
    "tests/predictor/",
    "tests/report/test_terminal.py",
    "tests/serve/test_service.py",
    "tests/table/",
    "tests/training/test_splits.py",
    "tests/training/tuning/test_parts.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(QUICK_PATHS) and "real_tables" not in item.fixturenames:
            item.add_marker(pytest.mark.quick)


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


@pytest.fixture(autouse=True)
def no_progress_lines(monkeypatch):
    """Otherwise what a command prints would depend on how busy the machine is."""
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 1e6)


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return call


@pytest.fixture
def write(tmp_path):
    """Save a frame, or some text, as a CSV file."""

    def save(content, name="table.csv"):
        text = content if isinstance(content, str) else content.write_csv()
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def tiny(shared):
    (shared / "tiny.toml").write_text(recipe_toml(TINY))
    return shared / "tiny.toml"


@pytest.fixture(scope="session")
def customers_csv(shared):
    CUSTOMERS.write_csv(shared / "customers.csv")
    return shared / "customers.csv"


@pytest.fixture(scope="session")
def new_csv(shared):
    NEW.write_csv(shared / "new.csv")
    return shared / "new.csv"


@pytest.fixture(scope="session")
def bank(customers_csv):
    """The default model, at its least effort, of who leaves."""
    return neurotab.train(customers_csv, target="Exited", effort="fast")


@pytest.fixture(scope="session")
def bank_file(bank, shared):
    bank.save(shared / "bank.ntab")
    return shared / "bank.ntab"


@pytest.fixture(scope="session")
def homes():
    """Synthetic prices near a million, whose noise grows with the area."""
    random = np.random.default_rng(0)
    area, town = random.uniform(50, 250, 2000), random.choice(["North", "South"], 2000)
    price = 8e5 + 2000 * area + 1e5 * (town == "North") + random.normal(0, 150 * area)
    return pl.DataFrame({"area": area.round(3), "town": town, "price": price.round()})


@pytest.fixture(scope="session")
def prices_file(homes, shared):
    neurotab.train(homes[:1200], target="price", effort="fast").save(shared / "prices.ntab")
    return shared / "prices.ntab"


@pytest.fixture(scope="session", params=["binary", "multiclass", "regression"])
def mixed_model(request):
    """A model of each task, with every kind of column."""
    return neurotab.train(mixed(request.param), target="y", effort="fast")


@pytest.fixture(scope="session")
def churn_file(shared):
    churn_model().save(shared / "churn.ntab")
    return shared / "churn.ntab"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 4000)


@pytest.fixture
def little_memory(monkeypatch, small_batches, scratch_folder):
    """Thresholds low enough for a few thousand rows to count as too many for memory."""
    monkeypatch.setattr(spill, "MOST_CELLS_IN_MEMORY", 5000)
    monkeypatch.setattr(spill, "_CELLS_AT_ONCE", 5000)
    monkeypatch.setattr(disk, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(disk, "_FEWEST_SAMPLE_ROWS", 1000)
