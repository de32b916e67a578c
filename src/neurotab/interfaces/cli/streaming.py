"""Reading a table of any size for a command."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import replace

from neurotab.base.progress import Progress
from neurotab.table import Table, read_batches


def watched_batches(
    data: str,
    encoding: str,
    sheet: str | None,
    needed: Sequence[str],
    progress: Progress,
    *,
    stage: str = "Scoring",
    most_rows: int | None = None,
) -> Iterator[Table]:
    """Yield the batches, and report each as done when the next is asked for.

    `most_rows` divides them further, for work so slow that a whole batch would stall the bar.
    """
    done = 0.0
    for batch in read_batches(data, encoding=encoding, sheet=sheet, needed=needed):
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
