"""Writing the HTML report. Nothing that draws it is imported until one is asked for."""

import os
from pathlib import Path
from typing import Any

from neurotab.analysis.drift import Drift
from neurotab.base.errors import OptionError, OutputError, is_fault
from neurotab.base.files import PathLike, atomic_write, check_output
from neurotab.model.trained import TrainedModel


def check_report(path: PathLike | None, *inputs: object) -> None:
    """Refuse, before any slow work, a report that cannot be written or would replace an input."""
    if path is None:
        return
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"report takes a path, not a value of type {type(path).__name__}.")
    check_output(path, *inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"A report is a web page. In place of {path}, give a name ending .html.")
    check_output(path, sort="a report")


def write_report(
    path: PathLike | None, trained: TrainedModel, drift: Drift | None = None, **parts: Any
) -> None:
    """Write the report, if there is a `path`. If that fails, a file already there stays whole.

    `parts` are the keywords of `report_page`, or with `drift` those of `drift_page`.
    """
    if path is None:
        return
    from neurotab.report.html import drift_page, report_page

    write_page(
        path, drift_page(trained, drift, **parts) if drift else report_page(trained, **parts)
    )


def write_page(path: PathLike, page: str) -> None:
    """Write a report that is already drawn."""
    with atomic_write(path, "a report") as stream:
        stream.write(page.encode())


def report_or_note(path: PathLike | None, trained: TrainedModel, **parts: Any) -> list[str]:
    """Write the report of a model that is not saved yet, where any error would lose the model."""
    try:
        write_report(path, trained, **parts)
    except BaseException as error:
        if not is_fault(error):
            raise
        return [f"The model is trained, but its report was not written. {error}"]
    return []
