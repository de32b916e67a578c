import bz2
import errno
import lzma
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from neurotab.base.errors import OutputError
from neurotab.base.files import atomic_write, check_output

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.ntab"
    path.write_bytes(b"old")
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_old_file_stands_until_the_new_one_is_complete(old):
    with atomic_write(old) as stream:
        stream.write(b"new")
        stream.flush()
        assert old.read_bytes() == b"old"
    assert contents(old.parent) == {old.name: b"new"}


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt, BrokenPipeError])
def test_a_failure_while_writing_passes_through_and_leaves_only_the_old_file(old, failure):
    with pytest.raises(failure), atomic_write(old) as stream:
        stream.write(b"half")
        raise failure
    assert contents(old.parent) == {old.name: b"old"}


def test_a_disk_found_full_on_syncing_is_a_clear_error(old, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OutputError, match=r"model\.ntab: No space"), atomic_write(old) as stream:
        stream.write(b"new")
    assert contents(old.parent) == {old.name: b"old"}


@posix_only
@pytest.mark.parametrize("size", [2000, 1_000_000], ids=["buffered", "unbuffered"])
def test_a_write_that_the_system_cuts_short_leaves_only_the_old_file(old, size):
    script = f"""
import resource, sys
from neurotab.base.errors import OutputError
from neurotab.base.files import atomic_write
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    with atomic_write(sys.argv[1]) as stream:
        stream.write(bytes({size}))
except OutputError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", script, old], capture_output=True, text=True)
    assert "File too large. Existing files are unchanged." in result.stdout
    assert contents(old.parent) == {old.name: b"old"}


def test_a_missing_folder_is_a_clear_error(tmp_path):
    with pytest.raises(OutputError, match="Cannot write"), atomic_write(tmp_path / "no" / "a"):
        pass


def test_the_longest_name_can_be_written(tmp_path):
    with atomic_write(tmp_path / ("n" * 255)) as stream:
        stream.write(b"new")
    assert contents(tmp_path) == {"n" * 255: b"new"}


@posix_only
def test_a_new_file_gets_the_usual_mode_and_a_replaced_one_keeps_its_own(old):
    usual, new = old.stat().st_mode, old.with_name("new")
    old.chmod(0o600)
    for path in (old, new):
        with atomic_write(path):
            pass
    assert stat.S_IMODE(old.stat().st_mode) == 0o600
    assert new.stat().st_mode == usual


@posix_only
def test_a_link_is_written_through(old):
    link = old.with_name("latest")
    link.symlink_to(old)
    with atomic_write(link) as stream:
        stream.write(b"new")
    assert link.is_symlink() and old.read_bytes() == b"new"


@posix_only
def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(pipe) as stream:
            stream.write(b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_an_output_that_is_a_folder_or_in_no_folder_is_refused(tmp_path):
    with pytest.raises(OutputError, match="is a folder"):
        check_output(tmp_path)
    with pytest.raises(OutputError, match="there is no folder"):
        check_output(tmp_path / "no" / "a")


@posix_only
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_that_is_an_input_by_another_name_is_refused(old, link):
    alias = old.with_name("alias")
    link(alias, old)
    with pytest.raises(OutputError, match="would overwrite"):
        check_output(alias, None, str(old))


def test_two_outputs_that_do_not_exist_yet_cannot_share_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_output("a", "b", {"a frame": "not a path"})
    with pytest.raises(OutputError, match="would overwrite"):
        check_output("a", tmp_path / "a")


@pytest.mark.parametrize("packing", [bz2, lzma])
def test_a_packed_table_is_known_as_one(tmp_path, packing):
    (path := tmp_path / "rows.csv.packed").write_bytes(packing.compress(b"age\n40\n"))
    with pytest.raises(OutputError, match="is a table, which a model cannot replace"):
        check_output(path, sort="a model")
