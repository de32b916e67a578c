"""Scoring in batches, stopping halfway, and files that Polars cannot make sense of."""

import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss

import neurotab
from neurotab.model import evaluate
from neurotab.table import read_table
from tests.helpers.scale import QUICK, customers, wait_for
from tests.helpers.users import PATIENCE


@pytest.fixture(scope="module")
def model():
    return neurotab.train(customers(), target="y", recipe=QUICK)


def test_a_folder_of_parts_scores_as_the_whole_frame(model, tmp_path, small_batches):
    frame = customers(seed=1)
    for number, part in enumerate(frame.iter_slices(300)):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    assert_frame_equal(model.predict(tmp_path), model.predict(frame), rel_tol=1e-4)
    assert model.drift(tmp_path).rows == len(frame)
    expected = log_loss(frame["y"] == "yes", model.predict(frame)["probability_yes"])
    assert model.evaluate(tmp_path).metrics["log_loss"].value == pytest.approx(expected, rel=1e-4)


def test_evaluate_keeps_a_uniform_sample_of_a_long_file(
    model, tmp_path, small_batches, monkeypatch
):
    frame = customers(20_000, seed=1).sort("y", "city")
    frame.write_csv(path := tmp_path / "sorted.csv")
    whole = model.evaluate(path)
    monkeypatch.setattr(evaluate, "MOST_ROWS", 3000)
    sampled = model.evaluate(path, by="city")
    assert 2500 < sampled.rows <= 3000
    assert sampled.source.startswith("a random sample of the 20,000 rows")
    assert sampled.positive_share == pytest.approx(whole.positive_share, abs=0.03)
    assert sampled.metrics["auc"].value == pytest.approx(whole.metrics["auc"].value, abs=0.01)
    assert sum(segment.evaluation.rows for segment in sampled.segments.segments) == sampled.rows


# Scores the table again and again, so that the signal is sure to come midway.
ENDLESS = """
import itertools, pathlib, signal
from neurotab.model import rows
from neurotab.cli import main
signal.signal(signal.SIGINT, signal.SIG_DFL)
read = rows.read_batches
def for_ever(*arguments, **options):
    for number, batch in enumerate(itertools.cycle(read(*arguments, **options))):
        if number == 3:
            pathlib.Path("midway").touch()
        yield batch
rows.read_batches = for_ever
main()
"""


@pytest.mark.parametrize(
    ("number", "name"),
    [
        (signal.SIGKILL, "out.csv"),
        (signal.SIGTERM, "out.csv"),
        (signal.SIGTERM, "out.parquet"),
        (signal.SIGINT, "out.parquet"),
    ],
)
def test_a_killed_job_leaves_nothing_under_the_final_name(model, tmp_path, number, name):
    model.save(tmp_path / "m.ntab")
    customers(500).write_csv(tmp_path / "in.csv")
    job = subprocess.Popen(
        [sys.executable, "-c", ENDLESS, "predict", "m.ntab", "in.csv", "-o", name],
        cwd=tmp_path,
    )
    try:
        wait_for((tmp_path / "midway").exists)
        job.send_signal(number)
        assert job.wait(PATIENCE) in (-number, 128 + number)
    finally:
        job.kill()
    assert not (tmp_path / name).exists()
    assert number == signal.SIGKILL or not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([1, None, 2**31 - 1], dtype=pl.Int32).cast(pl.Date),
        pl.Series([1, None, -(2**62)]).cast(pl.Datetime("ms")),
        pl.Series([1, None, 2**63 - 1]).cast(pl.Datetime("us", "Europe/Paris")),
        pl.Series([1, None, 2**63 - 1]).cast(pl.Duration("ms")),
        pl.Series([[1, 2], [], [3, 2**31 - 1]], dtype=pl.List(pl.Int32)).cast(pl.List(pl.Date)),
        pl.Series([1, None, 5_000_000], dtype=pl.Int32).cast(pl.Date).to_frame("on").to_struct(),
    ],
    ids=lambda cells: str(cells.dtype),
)
def test_an_absurd_date_is_located(cells, tmp_path):
    cells.to_frame("when").write_parquet(path := tmp_path / "dates.parquet")
    name = "when.on" if cells.dtype == pl.Struct else "when"
    with pytest.raises(neurotab.TableError, match=rf"'{name}', data row 3: .* years 1 to 9999"):
        read_table(path)
    assert len(read_table(cells.to_frame("when").head(2))) == 2


def test_damage_to_a_parquet_file_is_a_table_error(tmp_path):
    customers(300).write_parquet(path := tmp_path / "t.parquet", compression="uncompressed")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for at in range(4, len(whole) - 12, len(whole) // 60):
        path.write_bytes(whole[:at] + rng.bytes(2) + whole[at + 2 :])
        try:
            read_table(path)
        except neurotab.TableError:
            refused += 1
    assert refused
