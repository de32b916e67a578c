"""`--report`, which comes last in a command, so that its failure loses nothing else."""

from typing import TYPE_CHECKING, Any

from neurotab.interfaces.cli.terminal import tell

if TYPE_CHECKING:
    from neurotab.model.trained import TrainedModel


def check_report(path: str | None, *files: str | None) -> None:
    """Refuse a report that cannot be written, or is one of the command's other `files`."""
    if path is not None:
        from neurotab.interfaces import reporting

        reporting.check_report(path, *files)


def save_report(path: str | None, trained: "TrainedModel", **measured: Any) -> None:
    """Write the report, if one was asked for, and say where it is."""
    if path is not None:
        from neurotab.interfaces.reporting import write_report

        write_report(path, trained, **measured)
        tell([f"Wrote the report to {path}."])
