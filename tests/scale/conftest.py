"""Thresholds low enough for a few thousand rows to count as too many for memory."""

import pytest

from neurotab.table.io import csv as blocks
from neurotab.table.io import parquet as reading
from neurotab.table.io import spill as stored
from neurotab.training import disk


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(reading, "BATCH_CELLS", 4000)


@pytest.fixture
def little_memory(monkeypatch, small_batches, scratch_folder):
    monkeypatch.setattr(stored, "MOST_CELLS_IN_MEMORY", 5000)
    monkeypatch.setattr(stored, "_CELLS_AT_ONCE", 5000)
    monkeypatch.setattr(disk, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(disk, "_FEWEST_SAMPLE_ROWS", 1000)
