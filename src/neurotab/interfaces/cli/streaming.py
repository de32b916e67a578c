"""Reading a table of any size for a command."""

import gc
from collections.abc import Iterator, Sequence

from neurotab.base.progress import Progress
from neurotab.table import Table, read_batches


def watched_batches(
    data: str, *, encoding: str, sheet: str | None, needed: Sequence[str], progress: Progress
) -> Iterator[Table]:
    """Yield the batches, and report each as done when the next is asked for."""
    for batch in read_batches(data, encoding=encoding, sheet=sheet, needed=needed):
        yield batch
        progress("Scoring", batch.progress)
        if batch.progress < 1:
            # The command line collects garbage rarely, and a cycle may hold a whole batch.
            gc.collect(1)
