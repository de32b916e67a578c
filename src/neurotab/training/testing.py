"""The rows that a model is tested on: a random share, the latest ones, or a second table."""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.base.arrays import Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.groups import dense
from neurotab.base.privacy import without_folders
from neurotab.features.rows import Rows
from neurotab.table import (
    Data,
    Schema,
    Scratch,
    StoredTable,
    Target,
    open_table,
    parse_groups,
    parse_target,
)
from neurotab.training import splits
from neurotab.training.disk import kinds_of_truth, sample_rows
from neurotab.training.labelling import Labelled, labelled_rows
from neurotab.training.options import Options
from neurotab.training.splits import Sample

TEST_SHARE = 0.2


@dataclass(frozen=True)
class UnreadTestRows:
    """Test rows, still as cells, since only the training rows may say how to read them."""

    labelled: Labelled
    groups: Ints | None
    source: str  # which rows these are, as a phrase
    notes: tuple[str, ...] = ()
    is_split_off: bool = False  # from the training table

    def within_memory(self, target: Target, columns: int, seed: int) -> "UnreadTestRows":
        """These rows, or a sample of them if they are on disk and too many."""
        truth = self.labelled.truth
        if not isinstance(self.labelled.table, StoredTable):
            return self
        kept = sample_rows(len(truth), columns, seed, [kinds_of_truth(truth, target)])
        if len(kept) == len(truth):
            return self
        return replace(
            self,
            labelled=self.labelled.take(kept),
            groups=None if self.groups is None else self.groups[kept],
            source=f"a sample of {self.source}",
        )

    def parse(self, schema: Schema) -> tuple[Sample, tuple[str, ...]]:
        """The rows in numeric form, and notes on them."""
        labelled, count = self.labelled, len(self.labelled.truth)
        parsed = schema.read(labelled.table, "missing")
        rows = Rows(parsed.values, labelled.truth, labelled.weights, np.zeros(count, np.intp))
        groups = np.arange(count) if self.groups is None else dense(self.groups)
        notes = (*self.notes, *(f"Test rows: {note}" for note in parsed.notes))
        origins = np.asarray(labelled.table.source_rows) if self.is_split_off else None
        return Sample(rows=rows, groups=groups, origins=origins), notes


def wants_random_split(options: Options) -> bool:
    """Whether a random share of the table is kept out of training."""
    wants_test = options.test_size or (options.network and not options.as_estimator)
    return bool(wants_test) and not options.time_column and options.test is None


def hold_out_at_random(
    labelled: Labelled, groups: Ints, target: Target, options: Options, pastes: Ints | None
) -> tuple[Ints, UnreadTestRows]:
    """The places of the training rows, and the others that repeat none of their `pastes`."""
    share = options.test_size or TEST_SHARE
    classes = None if target.task == "regression" else labelled.truth.astype(np.intp)
    trained, tested = splits.split_at_random(groups, classes, share, options.seed)
    if pastes is not None:
        tested = tested[~np.isin(pastes[tested], pastes[trained])]
    if len(tested) < 1 or len(np.unique(groups[trained])) < 2:
        raise OptionError(
            f"Testing on {share:.0%} of {len(groups):,} rows leaves one side nearly empty. "
            "Change --test-size."
        )
    source = f"a random {share:.0%} of the rows, kept out of training"
    return trained, UnreadTestRows(labelled.take(tested), groups[tested], source, is_split_off=True)


def read_test_rows(
    data: Data,
    scratch: Scratch,
    schema: Schema,
    target: Target,
    group: str | None,
    options: Options,
) -> UnreadTestRows:
    """Read a second table."""
    needed, notes = [target.name, *schema.names], list[str]()
    table = open_table(data, scratch, encoding=options.encoding, needed=needed)
    weight = options.weight if options.weight and table.has(options.weight) else None
    labelled = labelled_rows(table, parse_target(table, target), weight, notes)
    if not len(labelled.truth):
        raise TableError(
            f"{table.name} has no rows to score: none has a value for {target.name!r}. "
            "Give --test a table whose outcomes are known."
        )
    groups = parse_groups(labelled.table, group) if group and table.has(group) else None
    source = f"the test rows of {without_folders(table.name)}"
    return UnreadTestRows(labelled, groups, source, tuple(notes))
