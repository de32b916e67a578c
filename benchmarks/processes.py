"""Measuring work in processes of their own.

A child's peak memory starts from its parent's, so this module, and whatever calls `measure`,
imports nothing large.
"""

import os
import pty
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Run:
    status: int
    seconds: float
    peak_mb: float  # resident, of the process or of its largest child
    output: str
    errors: str  # what a watched process wrote to standard error
    silence: float  # the longest wait for any of that


def call(function: Callable, *arguments: object) -> list[object]:
    """The interpreter's arguments for calling a module's function, with strings."""
    module = sys.modules[function.__module__].__spec__.name  # its real name, even as __main__
    code = f"import sys; from {module} import {function.__name__} as f; f(*sys.argv[1:])"
    return ["-c", code, *arguments]


def measure(
    arguments: Sequence[object],
    *,
    folder: Path | None = None,
    limit: float = threading.TIMEOUT_MAX,
    watched: bool = False,
) -> Run:
    """Run the interpreter in `folder`, and kill it after `limit` seconds.

    A watched process has a terminal for its standard error, so it shows what a user would see.
    """
    screen, terminal = pty.openpty()
    search_path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=terminal if watched else None,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": search_path, "TERM": "xterm"},
        )
        os.close(terminal)
        timer = threading.Timer(limit, _kill, [psutil.Process(child.pid)])
        timer.daemon = True
        timer.start()
        heard = list(_listen(screen))
        _, status, usage = os.wait4(child.pid, 0)
        end = time.perf_counter()
        timer.cancel()
        child.returncode = os.waitstatus_to_exitcode(status)
        moments = [moment for moment, _ in heard]
        output.seek(0)
        return Run(
            status=child.returncode,
            seconds=end - start,
            peak_mb=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
            output=output.read(),
            errors=b"".join(text for _, text in heard).decode(errors="replace"),
            silence=max(b - a for a, b in zip([start, *moments], [*moments, end], strict=True)),
        )


def _listen(screen: int) -> Iterator[tuple[float, bytes]]:
    """What appears on a terminal, and when. Linux signals its closing with an error."""
    with suppress(OSError):
        while text := os.read(screen, 65_536):
            yield time.perf_counter(), text
    os.close(screen)


def _kill(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            each.kill()


@contextmanager
def running(command: list[str], **environment: str):
    """Start a server on a free port, and yield its process and that port once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([*command, "--port", str(port)], env=os.environ | environment)
    try:
        while not any(c.status == "LISTEN" for c in psutil.Process(process.pid).net_connections()):
            if process.poll() is not None:
                raise SystemExit(f"{command} stopped before it listened")
            time.sleep(0.05)
        yield psutil.Process(process.pid), port
    finally:
        process.terminate()
        process.wait()
