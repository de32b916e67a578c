"""The command as a real process: signals, pipes, full disks, terminals and the compile cache."""

import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from neurotab.cli import console
from neurotab.cli.cache import trim
from tests.helpers.users import COMMAND, NEW, PATIENCE, points

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and devices")


def after(statement="pass"):
    """The command, without the progress lines that it would print on a busy machine."""
    quiet = "from neurotab.cli import console, main; console._SECONDS_BETWEEN_LINES = 1e6"
    return [sys.executable, "-c", f"{statement}; {quiet}; main()"]


def run(*arguments, command=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run(
        [*(command or after()), *map(str, arguments)], timeout=PATIENCE, **options
    )


@pytest.fixture(scope="module")
def large_csv(shared):
    pl.concat([NEW] * 300).write_csv(shared / "large.csv")
    return shared / "large.csv"


@pytest.mark.parametrize(
    ("stop", "name"),
    [(signal.SIGINT, "s.csv"), (signal.SIGTERM, "s.csv"), (signal.SIGINT, "s.parquet")],
)
def test_a_stopped_run_leaves_the_old_file_and_nothing_else(
    bank_file, large_csv, tmp_path, stop, name
):
    (tmp_path / name).write_text("earlier")
    # A test run in the background of a shell would pass on its deafness to Ctrl-C.
    listening = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)"
    # However fast the machine, the run must not end before the signal comes.
    endless = (
        "import itertools, neurotab.model.rows as m; read = m.read_batches; "
        "m.read_batches = lambda *data, **options: itertools.cycle(read(*data, **options))"
    )
    command = after(f"{listening}; {endless}")
    with subprocess.Popen(
        [*command, "predict", bank_file, large_csv, "-o", tmp_path / name], stderr=subprocess.PIPE
    ) as process:
        while not list(tmp_path.glob(".*.partial")):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + stop
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}


def test_a_full_disk_gives_one_message_and_leaves_the_old_file(bank_file, new_csv, tiny, tmp_path):
    full = after("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000))")
    old = tmp_path / "old"
    for earlier, *command in (
        (b"earlier", "predict", bank_file, new_csv),
        (bank_file.read_bytes(), "train", new_csv, "--target=Exited", "--recipe", tiny),
    ):
        old.write_bytes(earlier)
        environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}
        ran = run(*command, "-o", old, command=full, env=environment)
        assert ran.returncode == 2 and ran.stderr.startswith(f"Error: Cannot write {old}")
        assert ran.stderr.count("\n") == 1
        assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == earlier


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_closed_pipe_is_quiet_and_a_full_one_is_not(bank_file, new_csv, command):
    reader, writer = os.pipe()
    os.close(reader)
    ran = run(command, bank_file, new_csv, stdout=writer)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (128 + signal.SIGPIPE, "")

    full = os.open("/dev/full", os.O_WRONLY)
    ran = run(command, bank_file, new_csv, stdout=full)
    os.close(full)
    assert ran.returncode == 2 and ran.stderr.startswith("Error: Cannot write to standard output")


def test_standard_input_is_read_and_never_overwritten(cli, bank_file, write):
    path = write(NEW)
    with path.open() as stream:
        assert run("predict", bank_file, "-", command=[COMMAND], stdin=stream).stdout == (
            cli("predict", bank_file, path).out
        )
    with path.open() as stream:
        assert run("predict", bank_file, "-", "-o", path, stdin=stream).returncode == 2


def test_the_compile_cache_changes_no_score_and_prints_nothing(write, tiny, tmp_path):
    def train(cache):
        command = ("train", write(points(["a", "b"])), "--target=y", "--recipe", tiny)
        # Importing JAX in this process has set its log level.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_C", "TF_"))}
        ran = run(*command, "-o", tmp_path / "m", env=environment | {"XDG_CACHE_HOME": str(cache)})
        assert (ran.returncode, ran.stderr) == (0, "")
        return ran.stdout.partition("Scores on")[2]

    first = train(tmp_path / "cache")
    entries = list((tmp_path / "cache").rglob("*-cache"))
    assert entries and train(tmp_path / "cache") == first
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert train(tmp_path / "cache") == first
    assert train(write("a file, where a folder should be", "blocked")) == first


def test_the_cache_keeps_its_most_recently_used_entries(tmp_path):
    (tmp_path / "cpu").mkdir()
    for age in range(5):
        (entry := tmp_path / "cpu" / f"{age}-cache").write_bytes(b"x" * 10)
        os.utime(entry, (1e9 - age, 1e9))
    trim(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["0-cache", "1-cache"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(
    monkeypatch, capsys, is_terminal
):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    shown, deadline = "", time.monotonic() + PATIENCE
    with console.showing_progress("Starting") as progress:
        progress("Training", 0.4)
        while "40%" not in shown and time.monotonic() < deadline:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert "Training" in shown and ("\x1b[" in shown) == is_terminal
