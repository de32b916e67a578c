"""Reading the rows that a model takes: those of a table, or the subjects of a log."""

from collections.abc import Iterator, Sequence
from typing import Any

from neurotab.base.errors import OptionError
from neurotab.base.threads import Progress, silent
from neurotab.events.days import AsOf
from neurotab.events.derivation import Derivation
from neurotab.events.subjects import rows_of_log
from neurotab.model.trained import TrainedModel
from neurotab.table import BadCells, Data, Table, read_batches, read_table


def read_rows(
    trained: TrainedModel,
    data: Data | Table,
    *,
    needed: Sequence[str] = (),
    join: Data | Table | None = None,
    as_of: AsOf | None = None,
    with_outcomes: bool = False,
    only_data: bool = False,
    bad_cells: BadCells = "stop",
    any_history: bool = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
    progress: Progress = silent,
) -> Iterator[Table]:
    """`read_batches`, but a model of a log gets one row for each of a log's active subjects.

    `needed` names any columns besides the model's own.
    """
    needed = [*[trained.target.name] * with_outcomes, *trained.schema.names, *needed]
    only_data = only_data or with_outcomes
    if (derivation := trained.derivation) is None:
        refuse_log_options(join, as_of)
        return read_batches(
            data, encoding=encoding, sheet=sheet, needed=needed, only_data=only_data
        )
    per, needed = derivation.layout.per, [*derivation.layout.names, *needed]
    if join is not None:
        wanted = [per, *derivation.joined]
        join = read_table(join, encoding=encoding, needed=wanted, only_data=True)
    return rows_of_log(
        derivation,
        trained.schema,
        read_batches(data, encoding=encoding, sheet=sheet, needed=needed, only_data=only_data),
        join,
        as_of,
        with_outcomes=with_outcomes,
        bad_cells=bad_cells,
        any_history=any_history,
        progress=progress,
    )


def holds_events(derivation: Derivation, data: Any) -> bool:
    """Say whether records or a pandas frame are a log, and not rows that are already derived."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    names = first.keys() if hasattr(first, "keys") else ()
    return bool(len(names)) and not derivation.are_derived(map(str, names))


def refuse_log_options(join: object, as_of: object) -> None:
    """For rows that are no log."""
    if join is not None or as_of is not None:
        raise OptionError(
            "--join and --as-of are for a log, and a model that learned from one with --per."
        )
