"""Results to standard output; notes and progress to standard error."""

import os
import shutil
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurotab.base.errors import DataWarning
from neurotab.base.files import standard_output
from neurotab.base.threads import Progress
from neurotab.base.words import harmless
from neurotab.report.terminal.page import WIDTH, Page

if TYPE_CHECKING:
    from neurotab.model.trained import TrainedModel

_WIDEST = 100
_SECONDS_BEFORE_BAR = 0.4
_SECONDS_BETWEEN_LINES = 10.0


def new_page() -> Page:
    """A page as wide as the terminal, within what reads well."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH
    return Page(min(width, _WIDEST))


def print_page(page: Page) -> None:
    """Print a view."""
    print_text(page.text(bold=_is_lively(sys.stdout) and not os.environ.get("NO_COLOR")))


def print_json(facts: dict[str, Any]) -> None:
    """Print one JSON object."""
    from neurotab.report.facts import to_json

    print_text(to_json(facts))


def print_text(text: str) -> None:
    """Print a result, spelling out any letter that the output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    with standard_output():
        print(text.encode(encoding, "backslashreplace").decode(encoding))


def tell(notes: Iterable[str]) -> None:
    """Print notes. A run does not fail for want of somewhere to put them."""
    with suppress(OSError):
        # With standard error closed, `print` would put the notes among the results.
        for note in notes if sys.stderr else ():
            print(harmless(note), file=sys.stderr, flush=True)


def _is_lively(stream: Any) -> bool:
    return bool(stream and stream.isatty() and os.environ.get("TERM") != "dumb")


class _Display(threading.Thread):
    """Shows the latest stage and share. Quick work ends before it shows, or imports, anything."""

    def __init__(self, stage: str) -> None:
        super().__init__(daemon=True)
        self.latest = (stage, 0.0)
        self.finished = threading.Event()

    def note(self, stage: str, share: float) -> None:
        self.latest = (stage, share)

    def run(self) -> None:
        if not _is_lively(sys.stderr):
            while not self.finished.wait(_SECONDS_BETWEEN_LINES):
                stage, share = self.latest
                tell([f"{stage}: {share:.0%}" if share else f"{stage}..."])
        elif not self.finished.wait(_SECONDS_BEFORE_BAR):
            self._draw_bar()

    def _draw_bar(self) -> None:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task(self.latest[0], total=1.0)
            while not self.finished.wait(0.125):
                stage, share = self.latest
                # A bar that once reached its end would stop its clock for the later stages.
                bar.update(task, description=stage, completed=min(share, 0.999), refresh=True)


@contextmanager
def showing_progress(stage: str, *, hidden: bool = False) -> Iterator[Progress]:
    """Draw a bar on a terminal. Elsewhere, print a line now and then during a long wait."""
    display = _Display(stage)
    if hidden:
        yield display.note
        return
    display.start()
    try:
        yield display.note
    finally:
        display.finished.set()
        display.join()


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Gather what the Python interface gives as a `DataWarning`, for the command to print."""
    notes: list[str] = []
    show_other = warnings.showwarning

    def show(message: Warning | str, *details: Any) -> None:
        if isinstance(message, DataWarning):
            notes.extend(message.notes)
        else:
            show_other(message, *details)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield notes


def save_report(path: str | None, trained: "TrainedModel", file: str, **parts: Any) -> None:
    """Write the report, if one was asked for. It comes last, so its failure loses nothing else.

    `file` is where the model is saved, or empty.
    """
    if path is not None:
        from neurotab.report.save import write_report

        write_report(path, trained, file=Path(file).name, **parts)
        tell([f"Wrote the report to {path}."])
