"""Nothing is lost on the way out: writes are checked, and no file replaces one of another sort."""

import codecs
import gzip
import os
import subprocess
import sys
from types import SimpleNamespace

import polars as pl
import pytest

import neurotab
from neurotab.base.files import atomic_write, check_output
from neurotab.network.library import recipe_names, recipe_text
from neurotab.predictor.predictor import Predictor
from neurotab.table import write_batches
from tests.helpers.members import MODEL, members
from tests.helpers.users import TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")


def run(*arguments, before="", **options):
    script = f"{before}\nimport neurotab.cli as c; c.main()"
    options = {"stderr": subprocess.PIPE, "text": True, "timeout": 120, **options}
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], **options)


@linux_only
@pytest.mark.parametrize("command", ["predict", "recipe", "--help"])
def test_a_short_write_to_unbuffered_output_is_an_error(write, tmp_path, command):
    arguments = [command, MODEL, write(members(500))] if command == "predict" else [command]
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (300, 300))"
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    with (tmp_path / "out").open("wb") as out:
        ran = run(*arguments, before=limit, stdout=out, env=environment)
    assert ran.returncode == 2 and ran.stderr.count("\n") == 1
    assert ran.stderr.startswith("Error: Cannot write") and "File too large" in ran.stderr
    if command == "predict":
        assert (tmp_path / "out").read_bytes() == b""


@linux_only
def test_a_closed_standard_output_is_an_error():
    ran = run("--version", before="import os, sys; os.close(1); sys.stdout = None")
    assert ran.returncode == 2 and ran.stderr.startswith("Error: Cannot write to standard output")


@linux_only
def test_a_pipe_that_does_not_block_gets_every_row(tmp_path):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with (tmp_path / "out").open("wb") as out, subprocess.Popen("cat", stdin=reader, stdout=out):
        try:
            write_batches([members(50_000)], f"/dev/fd/{writer}")
        finally:
            os.close(reader)
            os.close(writer)
    assert pl.read_csv(tmp_path / "out").equals(members(50_000))


@linux_only
def test_dev_stdout_appends(write):
    kept = write("earlier\n", "all.csv")
    with kept.open("ab") as out:
        assert run("predict", MODEL, write(members(3)), "-o/dev/stdout", stdout=out).returncode == 0
    assert kept.read_text().startswith("earlier\nnúmero,") and kept.read_text().count("\n") == 5


@linux_only
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/{own}/fd"])
def test_an_open_file_is_written_on_by_any_of_its_names(write, tmp_path, folder):
    kept, folder = write("earlier\n"), folder.format(own=os.getpid())
    with kept.open("ab") as out:
        (tmp_path / "link.csv").symlink_to(name := f"{folder}/{out.fileno()}")
        for path in (name, tmp_path / "link.csv"):
            write_batches([pl.DataFrame({"a": [1]})], path)
    assert kept.read_text() == "earlier\na\n1\na\n1\n"
    with pytest.raises(neurotab.OutputError, match="Bad file descriptor"):
        check_output(f"{folder}/987")


@linux_only
@pytest.mark.parametrize("theirs", [b"", b"theirs\n"])
def test_a_failed_append_is_taken_back_unless_another_has_written_too(write, theirs):
    kept = write("earlier\n")
    with (
        kept.open("ab", buffering=0) as out,
        pytest.raises(ZeroDivisionError),
        atomic_write(f"/dev/fd/{out.fileno()}") as stream,
    ):
        stream.write(b"ours\n")
        stream.flush()
        out.write(theirs)
        raise ZeroDivisionError
    assert kept.read_bytes() == b"earlier\n" + (b"ours\n" + theirs if theirs else b"")


@linux_only
def test_standard_output_cannot_be_the_input(write):
    data = write(members(3))
    with data.open("ab") as out:
        assert run("predict", MODEL, data, stdout=out).returncode == 2
    assert pl.read_csv(data).equals(members(3))


@linux_only
def test_a_model_is_not_mixed_with_the_view_on_standard_output():
    ran = run("threshold", MODEL, "--recall=0.8", "-o/dev/stdout", stdout=subprocess.PIPE)
    assert (ran.returncode, ran.stdout) == (2, "") and "standard output" in ran.stderr


@pytest.fixture(scope="module")
def writers():
    """For each sort of file, a usual name and the Python verb that writes one."""
    model = neurotab.load(MODEL)
    tuned = neurotab.TunedModel(model.trained, SimpleNamespace(winner=TINY))
    return {
        "m.ntab": model.save,
        "m.onnx": model.export,
        "m.html": lambda path: model.explain(report=path),
        "m.toml": tuned.save_recipe,
        **dict.fromkeys(
            ["t.csv", "t.csv.gz", "t.json", "t.parquet", "t.xlsx"],
            lambda path: model.write_predictions(members(3), path),
        ),
    }


def test_a_file_replaces_only_an_empty_one_or_its_own_sort(writers, tmp_path):
    contents = {"picture": b"\x89PNG\r\n\x1a\n\0\0\0\r"}
    for name, save in writers.items():
        (tmp_path / name).touch()
        save(tmp_path / name)
        contents[name] = (tmp_path / name).read_bytes()
    for name, save in writers.items():
        for other, content in contents.items():
            (tmp_path / name).write_bytes(content)
            if other == name or other[:2] == name[:2] == "t.":
                save(tmp_path / name)
            elif other != "picture" or name == "m.ntab":
                with pytest.raises(neurotab.OutputError, match="cannot replace"):
                    save(tmp_path / name)
                assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    "header", ["name", "name,description", "<5,5 to 9", "[id]\tsize", "# of rooms;price", "é"]
)
@pytest.mark.parametrize("name", ["out.csv", "out"])
def test_a_table_with_an_odd_header_is_still_a_table(write, header, name):
    check_output(write(f"{header}\n1\n", name), sort="a table")


def test_a_recipe_is_known_under_any_name_and_a_model_when_cut_short(write, tmp_path):
    for name in recipe_names():
        with pytest.raises(neurotab.OutputError, match="is a recipe"):
            check_output(write(recipe_text(name), "mine.txt"), sort="a table")
    (tmp_path / "cut").write_bytes(MODEL.read_bytes()[:100])
    check_output(tmp_path / "cut", sort="a model")


@pytest.mark.parametrize(
    "command",
    [
        ("threshold", MODEL, "--recall=0.8"),
        ("export", MODEL),
        ("train", "absent.csv", "--target=y"),
        ("tune", "absent.csv", "--target=y"),
    ],
    ids=lambda command: command[0],
)
def test_a_command_refuses_to_replace_a_table_before_it_reads_anything(cli, write, command):
    data = write(members(3))
    cli(*command, "-o", data).refused(f"{data} is a table")
    assert pl.read_csv(data).equals(members(3))


def test_a_file_that_appears_during_the_run_is_not_replaced(write, tmp_path):
    with pytest.raises(neurotab.OutputError), atomic_write(tmp_path / "late", "a model"):
        write("a,b\n", "late")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a,b\n"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_a_byte_order_mark_is_kept_in_csv_files_alone(cli, tmp_path, encoding):
    (data := tmp_path / "in.csv").write_bytes(members(3).write_csv().encode(encoding))
    mark = b"" if encoding == "utf-8" else codecs.BOM_UTF8
    for name in ("out.csv", "out.tsv.gz", "out.json"):
        ran = cli("predict", MODEL, data, "--encoding", encoding, "--top=2", "-o", tmp_path / name)
        assert ran.status == 0
    assert (tmp_path / "out.csv").read_bytes().startswith(mark + "número,".encode())
    unpacked = gzip.decompress((tmp_path / "out.tsv.gz").read_bytes())
    assert unpacked.startswith(mark + "número\t".encode())
    assert (tmp_path / "out.json").read_bytes().startswith(b"[")
    assert cli("predict", MODEL, data, "--encoding", encoding).out.startswith("número,")


def test_redirected_output_has_a_byte_order_mark_only_at_its_start(write, tmp_path, monkeypatch):
    data = write("\ufeff" + members(3).write_csv())
    with (tmp_path / "all.csv").open("a") as out:
        monkeypatch.setattr(sys, "stdout", out)
        for _ in range(2):
            neurotab.load(MODEL).write_predictions(data, "-")
    text = (tmp_path / "all.csv").read_text(encoding="utf-8")
    assert (text.rfind("\ufeff"), text.count("\n")) == (0, 8)


def test_a_panic_gives_a_message_and_exit_70(cli, write, tmp_path, monkeypatch):
    def panic(*_):
        raise pl.exceptions.PanicException("index out of bounds")

    monkeypatch.delenv("NEUROTAB_TRACEBACK", raising=False)
    monkeypatch.setattr(Predictor, "predict", panic)
    data = write(members(3))
    for command in (["drift"], ["predict", "-o", tmp_path / "out.parquet"]):
        ran = cli(*command, MODEL, data)
        assert ran.status == 70 and ran.err.count("\n") == 1 and "PanicException" in ran.err
    assert list(tmp_path.iterdir()) == [data]


def test_a_fault_exits_70_with_its_traceback_too():
    fail = "import neurotab.cli.app as a; a.print_text = lambda _: 1 / 0"
    ran = run("--version", before=fail, env=os.environ | {"NEUROTAB_TRACEBACK": "1"})
    assert ran.returncode == 70 and "Traceback" in ran.stderr
