"""The compile cache holds machine code, so only a private one is used."""

import os
import stat
import sys

import pytest

from neurotab.cli.cache import keep_compiled_code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses XDG folders and modes")
VARIABLE = "JAX_COMPILATION_CACHE_DIR"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Return the folder that JAX would be told to use, in a run of its own."""

    def start(**settings):
        environment = {"XDG_CACHE_HOME": str(tmp_path / "home"), **settings}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            keep_compiled_code()
        return environment.get(VARIABLE)

    return start


def test_the_cache_is_private_under_any_umask(cache, tmp_path):
    usual = os.umask(0)
    try:
        assert cache() is not None
    finally:
        os.umask(usual)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")] == [0o700] * 4


@pytest.mark.parametrize(
    ("up", "mode", "is_used"),
    [
        *((up, mode, False) for up in (0, 1, 2) for mode in (0o770, 0o707, 0o1777)),
        (2, 0o755, True),
        (3, 0o777, False),
        (3, 0o1777, True),
    ],
)
def test_a_cache_that_others_may_write_to_is_not_used(cache, capsys, up, mode, is_used):
    folder = cache()
    os.chmod(exposed := folder.rsplit("/", up)[0], mode)  # noqa: PTH101
    assert cache() == (folder if is_used else None)
    assert (f"others may write to {exposed}." in capsys.readouterr().err) != is_used


def test_a_cache_that_another_user_owns_is_not_used(cache, monkeypatch):
    assert cache() is not None
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache() is None


def test_a_folder_of_the_users_choice_must_be_private_too(cache, tmp_path):
    chosen = {VARIABLE: str(tmp_path / "mine")}
    assert cache(**chosen) == chosen[VARIABLE]
    (tmp_path / "mine").chmod(0o777)
    assert cache(**chosen) is None
