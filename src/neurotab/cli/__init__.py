"""The `neurotab` command.

Start-up time matters here, so each command imports what it needs only when it runs.
"""

import errno
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stderr, suppress
from typing import Any, NoReturn, TextIO, cast

from neurotab.base.errors import NeurotabError, is_fault
from neurotab.base.files import buffered
from neurotab.base.urls import secret_part

_COMMANDS_THAT_COMPILE = ("train", "tune", "retrain", "demo")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FAULT = 70  # EX_SOFTWARE
_CLOSED_PIPE = 141  # as a shell reports SIGPIPE


def main() -> NoReturn:
    """Run the command line as a process of its own, whose settings it is free to change."""
    # Imports make a million objects and little garbage. Searching them takes a tenth of start-up.
    gc.set_threshold(200_000)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    sys.unraisablehook = _stop_again
    sys.stdout = buffered(sys.stdout)
    if not os.environ.get("NEUROTAB_TRACEBACK"):
        os.environ["RUST_BACKTRACE"] = "0"  # or a panic in Polars may print pages of frames
    # Or pydantic would search every installed package for plugins, and load what it finds.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    arguments = sys.argv[1:]
    if arguments and arguments[0] in _COMMANDS_THAT_COMPILE:
        from neurotab.cli.cache import keep_compiled_code

        keep_compiled_code()
    try:
        status = run(arguments)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = _FAULT
    # Results were flushed, and checked, as they were printed.
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    # Every file is closed by now. Taking JAX and Polars apart would only keep the user waiting.
    os._exit(status)


def _stop(number: int, _frame: object) -> NoReturn:
    """Unwind the stack, so that a half-written file is removed."""
    raise SystemExit(128 + number)


def _stop_again(lost: "sys.UnraisableHookArgs") -> None:
    """A signal that lands in a finaliser cannot unwind the stack from there, so send it again."""
    if isinstance(lost.exc_value, SystemExit) and isinstance(lost.exc_value.code, int):
        threading.Timer(0.2, signal.raise_signal, [lost.exc_value.code - 128]).start()
    else:
        sys.__unraisablehook__(lost)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with _hiding_passwords(arguments):
            return _run(arguments)
    except SystemExit as stopped:
        # Typer exits 1 on a closed pipe, which a caller would take for `drift`'s verdict.
        if isinstance(stopped.__context__, BrokenPipeError):
            return _CLOSED_PIPE
        return int(stopped.code or 0)


class _Censored:
    """Standard error, less some words."""

    def __init__(self, stream: TextIO, secrets: Sequence[str]) -> None:
        self._stream, self._secrets = stream, sorted(secrets, key=len, reverse=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        for secret in self._secrets:
            text = text.replace(secret, "...").replace(repr(secret)[1:-1], "...")
        return self._stream.write(text)


def _hiding_passwords(arguments: Sequence[str]) -> AbstractContextManager[object]:
    """A URL in the wrong place would be repeated, by Typer too, as any other mistake is."""
    if sys.stderr and (secrets := [*filter(None, map(secret_part, arguments))]):
        return redirect_stderr(cast(TextIO, _Censored(sys.stderr, secrets)))
    return nullcontext()


def _run(arguments: Sequence[str]) -> int:
    from neurotab.cli.app import app
    from neurotab.cli.console import tell

    try:
        app(list(arguments) or ["--help"], prog_name="neurotab")
    except NeurotabError as error:
        tell([f"Error: {error}"])
        return 2
    except MemoryError:
        tell(["Error: this needs more memory than is free. Use fewer rows or columns."])
        return 2
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            tell([f"Error: Cannot write {error.filename or 'the output'}: {error.strerror}."])
            return 2
        # Python would exit 1, which a scheduled job would take for `drift`'s verdict.
        if not is_fault(error) or os.environ.get("NEUROTAB_TRACEBACK"):
            raise
        tell(
            [
                f"Error: neurotab failed unexpectedly ({type(error).__name__}: {error}). Existing "
                "files are unchanged. If the model file was edited, use the original. Otherwise, "
                "report this with the details that setting NEUROTAB_TRACEBACK=1 prints."
            ]
        )
        return _FAULT
    return 0
