"""How a model's verbs read their table: the keywords that they share, and progress through it."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from neurotab.base.threads import Progress, silent
from neurotab.events.days import AsOf
from neurotab.model.rows import read_rows
from neurotab.model.trained import TrainedModel
from neurotab.table import BadCells, Data, Selection, Table, locate, selection_in


@dataclass(kw_only=True, eq=False)
class Reading:
    """The keywords of every verb that puts a model to a table. `Model.predict` documents them."""

    join: Data | None = None
    as_of: AsOf | None = None
    bad_cells: BadCells = "stop"
    encoding: str = "utf-8"
    sheet: str | None = None
    query: str | None = None
    table: str | None = None
    join_query: str | None = None
    join_table: str | None = None

    def locate(self, data: object) -> Any:
        """Return `data` with any URL joined to its query, and do the same to `join` in place."""
        data, self.join = locate(selection_in(self), data, join=self.join)
        return data

    def rows(
        self,
        trained: TrainedModel,
        data: Data | Table,
        *,
        needed: Sequence[str] = (),
        with_outcomes: bool = False,
        only_data: bool = False,
        any_history: bool = False,
        progress: Progress = silent,
    ) -> Iterator[Table]:
        """`read_rows` of a located table, with these keywords."""
        return read_rows(
            trained,
            data,
            needed=needed,
            join=self.join,
            as_of=self.as_of,
            with_outcomes=with_outcomes,
            only_data=only_data,
            bad_cells=self.bad_cells,
            any_history=any_history,
            encoding=self.encoding,
            sheet=self.sheet,
            progress=progress,
        )


class ReadingKeywords(Selection, total=False):
    """The same keywords, for type checkers."""

    join: Data | None
    as_of: AsOf | None
    bad_cells: BadCells
    encoding: str
    sheet: str | None


def watched(
    batches: Iterator[Table], stage: str, progress: Progress, most_rows: int | None = None
) -> Iterator[Table]:
    """Yield the batches, and report each as done when the next is asked for.

    `most_rows` divides them further, for work so slow that a whole batch would stall the bar.
    """
    done = 0.0
    for batch in batches:
        if most_rows is None or len(batch) <= most_rows:
            yield batch
        else:
            for start in range(0, len(batch), most_rows):
                progress(stage, done + (batch.progress - done) * start / len(batch))
                part = batch.take(slice(start, start + most_rows))
                yield replace(part, notes=()) if start else part
        progress(stage, done := batch.progress)
        if done < 1:
            # The command line collects garbage rarely, and a cycle may hold a whole batch.
            gc.collect(1)
    progress("Finishing", 1.0)
