"""A table that changes on disk while it is read stops the run."""

import os
import shutil
from pathlib import Path

import pytest

import neurotab
from neurotab.table import Table, read_batches, write_batches
from tests.helpers.members import MODEL, members

pytestmark = [
    pytest.mark.filterwarnings("ignore::neurotab.DataWarning"),
    pytest.mark.usefixtures("small_batches"),
]


def save(path, rows=3000):
    """Write a table, dated long ago so that any later write shows on a coarse clock."""
    path.parent.mkdir(exist_ok=True)
    write_batches([members(rows)], path)
    os.utime(path, (1e9, 1e9))
    return path


def replaced(path):
    shutil.copy2(path, copy := path.with_name("copy"))
    copy.replace(path)


CHANGES = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "rewritten": lambda path: path.write_bytes(path.read_bytes()[::-1]),
    "replaced": replaced,
    "removed": os.remove,
}


@pytest.fixture
def after_first_batch(monkeypatch):
    """Arrange a call for the moment when the first batch has been read."""
    calls, check = [], Table.check_calendar

    def check_and_call(table, names):
        check(table, names)
        while calls:
            calls.pop()()

    monkeypatch.setattr(Table, "check_calendar", check_and_call)
    return calls.append


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "name", ["a.csv", "a.csv.gz", "a.parquet", "a.json", "a.xlsx", "d/2.parquet"]
)
def test_predict_writes_nothing(cli, tmp_path, after_first_batch, name, change):
    data = file = save(tmp_path / name, 30 if name.endswith("xlsx") else 3000)
    if "/" in name:
        data = save(tmp_path / "d" / "1.parquet").parent
    after_first_batch(lambda: CHANGES[change](file))
    cli("predict", MODEL, data, "-o", tmp_path / "out.csv").refused(f"{data} changed while")
    assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize("verb", ["predict", "evaluate", "explain", "drift", "contributions"])
def test_every_verb_stops(tmp_path, after_first_batch, verb):
    data = save(tmp_path / "a.csv")
    after_first_batch(lambda: CHANGES["truncated"](data))
    with pytest.raises(neurotab.TableError, match="changed while"):
        getattr(neurotab.load(MODEL), verb)(data)


def test_training_stops(cli, tmp_path, after_first_batch):
    data = save(tmp_path / "a.csv")
    after_first_batch(lambda: CHANGES["truncated"](data))
    cli("train", data, "--target=y", "-o", tmp_path / "m").refused("changed while")


def test_a_new_part_is_a_change_but_a_log_beside_the_parts_is_not(tmp_path, after_first_batch):
    part = save(tmp_path / "d" / "1.parquet")
    after_first_batch(lambda: part.with_name("run.log").write_text("started"))
    after_first_batch(lambda: part.chmod(0o400))
    assert sum(map(len, read_batches(part.parent))) == 3000
    after_first_batch(lambda: save(part.with_name("2.parquet")))
    with pytest.raises(neurotab.TableError, match="changed while"):
        list(read_batches(part.parent))


def test_a_part_without_an_ending_is_watched_and_never_replaced(tmp_path, after_first_batch):
    part = save(tmp_path / "d" / "1.parquet").rename(tmp_path / "d" / "000001_0")
    with pytest.raises(neurotab.OutputError, match="part of the table"):
        neurotab.load(MODEL).write_predictions(part.parent, part)
    after_first_batch(part.touch)
    with pytest.raises(neurotab.TableError, match="changed while"):
        list(read_batches(part.parent))


def test_no_row_of_a_changed_part_is_passed_on(tmp_path, after_first_batch):
    first, second = (save(tmp_path / "d" / f"{number}.parquet") for number in (1, 2))
    after_first_batch(lambda: replaced(second))
    passed = []
    with pytest.raises(neurotab.TableError, match="changed while"):
        passed.extend(map(len, read_batches(first.parent)))
    assert 0 < sum(passed) <= 3000


def test_a_part_is_looked_at_no_more_often_in_a_larger_folder(tmp_path, monkeypatch):
    def looks(parts):
        files = [save(tmp_path / str(parts) / f"{at}.parquet", 600) for at in range(parts)]
        seen, stat = [], Path.stat
        with monkeypatch.context() as patch:
            patch.setattr(Path, "stat", lambda path, **how: seen.append(path) or stat(path, **how))
            assert len(list(read_batches(files[0].parent))) >= parts
        return seen.count(files[0])

    assert looks(8) == looks(2)
