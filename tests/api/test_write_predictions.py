"""`Model.write_predictions` puts in a file what `predict` returns."""

import os
import subprocess
import sys

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import neurotab
from neurotab.table.io import csv
from tests.helpers.deploying import DOCS, churn_model, customers
from tests.helpers.users import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

NEW = customers(120, seed=1).drop("Exited").cast({"Joined": str})
READERS = {"csv": pl.read_csv, "parquet": pl.read_parquet, "xlsx": pl.read_excel}


@pytest.fixture
def in_batches(write, monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 1000)
    return write(NEW)


@pytest.mark.parametrize("extension", READERS)
def test_each_format_holds_what_predict_returns(tmp_path, extension):
    path = tmp_path / f"scored.{extension}"
    assert churn_model().write_predictions(NEW, path) == 120
    assert_frame_equal(READERS[extension](path), churn_model().predict(NEW))


@pytest.mark.parametrize(
    ("options", "rows"),
    [({}, 120), ({"top": 7, "value": "Income", "explain": 1}, 7), ({"top": 500}, 120)],
)
def test_a_file_in_batches_is_scored_as_the_whole_frame(in_batches, tmp_path, options, rows):
    shares, path = [], tmp_path / "scored.csv"
    options = options | {"scores_only": True}
    written = churn_model().write_predictions(
        in_batches, path, progress=lambda _, share: shares.append(share), **options
    )
    assert written == rows and 0 < shares[0] < max(shares) == 1
    assert_frame_equal(pl.read_csv(path), churn_model().predict(NEW, **options), rel_tol=1e-4)


def test_a_dash_is_standard_output(capsys):
    assert churn_model().write_predictions(NEW, "-") == 120
    assert_frame_equal(pl.read_csv(capsys.readouterr().out.encode()), churn_model().predict(NEW))


def test_a_late_bad_cell_leaves_the_old_file_unless_it_counts_as_missing(in_batches, write):
    in_batches.write_text(in_batches.read_text() + "old,France,1,2020-01-01\n")
    path = write("earlier", "scored.csv")
    with pytest.raises(neurotab.TableError, match="data row 121"):
        churn_model().write_predictions(in_batches, path)
    assert path.read_text() == "earlier" and len(list(path.parent.iterdir())) == 2
    with pytest.warns(neurotab.DataWarning, match="'Age': 1 cell that could not be read"):
        assert churn_model().write_predictions(in_batches, path, bad_cells="missing") == 121


def test_the_input_is_never_overwritten(in_batches):
    with pytest.raises(neurotab.NeurotabError, match="overwrite"):
        churn_model().write_predictions(in_batches, in_batches)
    assert in_batches.read_text() == NEW.write_csv()


def test_times_with_a_zone_need_no_zones_from_the_system(churn_file, tmp_path):
    joined = pl.lit("2021-03-15 09:30").str.to_datetime().dt.replace_time_zone("Europe/Paris")
    NEW[:1].with_columns(Joined=joined).write_parquet(tmp_path / "in.parquet")
    script = "import neurotab, sys; neurotab.load(sys.argv[1]).write_predictions(*sys.argv[2:])"
    subprocess.run(
        [sys.executable, "-c", script, churn_file, tmp_path / "in.parquet", tmp_path / "out.xlsx"],
        env=os.environ | {"PYTHONTZPATH": ""},  # as on Windows
        check=True,
        timeout=PATIENCE,
    )
    assert str(openpyxl.load_workbook(tmp_path / "out.xlsx").active["D2"].value) == (
        "2021-03-15 09:30:00.000000+01:00"
    )
    # The tools that test neurotab bring these zones too, so only the declaration shows their lack.
    assert "tzdata" in (DOCS.parent / "pyproject.toml").read_text(encoding="utf-8")
