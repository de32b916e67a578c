"""A table on disk must mean, split and train as the same table does in memory."""

import errno
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import neurotab
from neurotab.base.threads import silent
from neurotab.table import (
    Scratch,
    StoredColumn,
    narrowest,
    parse_groups,
    read_table,
)
from neurotab.table.kinds import category
from neurotab.training.assembly import build_dataset, open_dataset
from neurotab.training.disk import DiskRows, write_rows
from neurotab.training.options import Options
from tests.helpers.scale import QUICK, customers
from tests.helpers.training import with_signal

pytestmark = pytest.mark.usefixtures("little_memory")
ROWS = 4000


def awkward():
    """The last rows bring a fraction, a gap, a word, a category, a class and a day-first date."""
    rng = np.random.default_rng(1)
    frame = customers(ROWS).with_columns(
        customer_id=pl.Series([f"c{n}" for n in rng.integers(0, 900, ROWS)]),
        shop=rng.integers(0, 40, ROWS),
        w=rng.integers(0, 5, ROWS),
        day=pl.Series([f"0{1 + n * 9 // ROWS}/03/2020" for n in range(ROWS)]),
    )
    frame = frame.cast(pl.String)
    frame[ROWS - 1, "visits"], frame[ROWS - 2, "a"], frame[ROWS - 3, "b"] = "1.5", None, "ask us"
    frame[ROWS - 1, "city"], frame[ROWS - 1, "day"] = "Zug", "25/03/2020"
    frame[ROWS - 1, "y"], frame[ROWS - 1, "w"], frame[7, "y"] = "maybe", "1", None
    return frame


def saved(frame, folder, form="csv"):
    path = folder / f"table.{form}"
    if form == "parts":
        path.mkdir()
        for number, part in enumerate(frame.iter_slices(1500)):
            part.write_parquet(path / f"{number}.parquet")
    else:
        getattr(frame, f"write_{form}")(path)
    return path


def as_set(rows):
    table = np.column_stack([rows.values, rows.truth, rows.weights, rows.folds])
    return sorted(map(bytes, table))


@pytest.mark.parametrize(
    ("form", "given"),
    [
        ("csv", {}),
        ("parquet", {"weight": "w"}),
        ("parts", {"group": "shop"}),
        ("csv", {"test_size": 0.4, "weight": "w", "missing": {"visits": [0]}}),
        ("csv", {"time": "day"}),
        ("parquet", {"recipe": QUICK}),
    ],
)
def test_columns_rows_folds_and_notes_are_those_of_the_table_in_memory(tmp_path, form, given):
    path, options = saved(awkward(), tmp_path, form), Options(target="y", **given)
    expected = build_dataset(read_table(path), options)
    with open_dataset(path, options, silent) as dataset:
        assert isinstance(dataset.source, DiskRows)
        assert len(pickle.dumps(dataset.source)) < 1000
        for name in ("schema", "target", "notes", "group", "labelled_rows"):
            assert getattr(dataset, name) == getattr(expected, name)
        everything, sample = as_set(expected.source), dataset.sample.rows
        assert as_set(dataset.source.block(0, 1)) == everything
        assert 1000 <= len(sample) <= 1002
        assert set(as_set(sample)) <= set(everything)
        assert set(sample.truth) == {0, 1, 2}
        if expected.test:
            assert len(dataset.test.rows) <= 1002
            tested = set(map(bytes, expected.test.rows.values))
            assert set(map(bytes, dataset.test.rows.values)) <= tested
        if timeline := expected.timeline:
            periods = timeline.earlier, timeline.latest
            earlier, latest = (as_set(expected.source.take(rows)) for rows in periods)
            assert as_set(dataset.timeline.earlier_source.block(0, 1)) == earlier
            assert set(as_set(sample.take(dataset.timeline.latest))) <= set(latest)


def test_what_only_the_last_batch_holds_is_read(tmp_path):
    with open_dataset(saved(awkward(), tmp_path), Options(target="y"), silent) as dataset:
        columns = {column.name: column for column in dataset.schema.columns}
        values = dataset.source.block(0, 1).values
    assert "Zug" in columns["city"].levels
    assert columns["a"].has_gaps
    assert columns["day"].order == "day"
    assert np.count_nonzero(values[:, 2] == 1.5) == 1
    assert dataset.target.classes == ("maybe", "no", "yes")
    assert dataset.group == "customer_id"
    assert any(f"'ask us' in data row {ROWS - 2}" in note for note in dataset.notes)


def test_copies_at_both_ends_of_a_file_share_a_fold(tmp_path):
    path = saved(pl.concat([customers(2000)] * 2), tmp_path)
    with open_dataset(path, Options(target="y"), silent) as dataset:
        rows = dataset.source.block(0, 1)
    assert len(set(as_set(rows))) == 2000
    assert [finding.kind for finding in dataset.findings] == ["duplicates"]


def test_a_file_sorted_by_class_gives_mixed_blocks(tmp_path):
    path = saved(customers().sort("y"), tmp_path)
    with open_dataset(path, Options(target="y"), silent) as dataset:
        shares = [dataset.source.block(index, 10).truth.mean() for index in range(10)]
    np.testing.assert_allclose(shares, 0.5, atol=0.1)


def test_a_large_test_file_is_sampled_and_a_bad_label_in_it_is_located(tmp_path):
    path, other = saved(customers(), tmp_path), customers(seed=1)
    options = Options(target="y", test=saved(other, tmp_path, "parquet"))
    with open_dataset(path, options, silent) as dataset:
        assert len(dataset.test.rows) == 1000
        assert dataset.test_source.startswith("a sample of the test rows")
    other[3990, "y"] = "perhaps"
    saved(other, tmp_path, "parquet")
    with (
        pytest.raises(neurotab.TableError, match="data row 3991: 'perhaps'"),
        open_dataset(path, options, silent),
    ):
        pass


def test_a_model_trained_from_disk_scores_new_rows_as_it_said(tmp_path, scratch_folder):
    stages = set()
    model = neurotab.train(
        saved(customers().with_columns(at=np.arange(ROWS) // 7), tmp_path),
        target="y",
        recipe=QUICK,
        time="at",
        progress=lambda stage, share: stages.add(stage),
    )
    new = customers(seed=5).with_columns(at=500)
    auc = roc_auc_score(new["y"] == "yes", model.predict(new)["probability_yes"])
    assert auc > 0.9
    assert model.evaluation.metrics["auc"].value == pytest.approx(auc, abs=0.04)
    assert model.trained.provenance.trained_rows == ROWS
    assert stages >= {"Reading", "Checking columns", "Shuffling", "Training"}
    assert not list(scratch_folder.iterdir())


def test_countless_identifiers_still_group_the_rows(monkeypatch):
    monkeypatch.setattr(category, "MAX_CATEGORIES", 10)
    names = [f"K{n}" for n in range(100)]
    table = read_table(pl.DataFrame({"who": [*names, " k0", "K1 ", None, " ", "7", "7.0"]}))
    groups = parse_groups(table, "who")
    assert (groups[100], groups[101], groups[104]) == (groups[0], groups[1], groups[105])
    assert sorted(set(groups)) == list(range(103))
    frame = with_signal(500).with_columns(customer=np.repeat(names, 5))
    assert build_dataset(read_table(frame), Options(target="y")).group == "customer"


@given(st.lists(st.floats() | st.integers(-70_000, 70_000).map(float), min_size=1, max_size=150))
def test_narrowing_loses_nothing(cells):
    np.testing.assert_array_equal(narrowest(np.array(cells)).astype(float), cells)


@given(st.integers(1, 200), st.integers(1, 30))
def test_blocks_divide_the_rows_evenly(rows, count):
    numbers = np.arange(rows) + 0.1
    with Scratch() as scratch:
        column = StoredColumn.put(scratch.file(), numbers)
        labels = (2 * numbers, np.ones(rows), np.arange(rows) % 5)
        source = write_rows(scratch, [column], labels, np.ones(rows, bool), seed=0)
        parts = [source.block(index, count) for index in range(count)]
    assert max(map(len, parts)) <= -(-rows // count)
    assert all((part.truth == 2 * part.values[:, 0]).all() for part in parts)
    assert sorted(np.concatenate([part.values[:, 0] for part in parts])) == list(numbers)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
def test_a_failure_leaves_no_scratch_file(tmp_path, scratch_folder, failure):
    def fail(stage, share):
        if stage == "Training":
            assert list(scratch_folder.glob("*/*"))
            raise failure

    with pytest.raises(failure):
        neurotab.train(saved(customers(), tmp_path), target="y", recipe=QUICK, progress=fail)
    assert not list(scratch_folder.iterdir())


def test_sigterm_in_a_python_program_leaves_no_scratch_file(scratch_folder):
    script = (
        "import signal\nfrom neurotab.table import Scratch\n"
        "with Scratch() as scratch:\n"
        "    (scratch.folder / 'rows').touch(); print(scratch.folder, flush=True)\n"
        "    signal.raise_signal(signal.SIGTERM)"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == -signal.SIGTERM
    assert ended.stdout.startswith(str(scratch_folder))
    assert not list(scratch_folder.iterdir())


def test_a_full_disk_or_an_absent_folder_is_a_clear_error(tmp_path, scratch_folder, monkeypatch):
    resource, path = pytest.importorskip("resource"), saved(customers(), tmp_path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, usual[1]))
    try:
        with pytest.raises(neurotab.OutputError) as caught:
            neurotab.train(path, target="y")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert f"{scratch_folder}: {os.strerror(errno.EFBIG)}" in str(caught.value)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(neurotab.OutputError, match=r"absent.*TMPDIR"):
        neurotab.train(path, target="y")
