"""Which rows belong together, and so stay on one side of every split."""

from dataclasses import dataclass

import numpy as np

from neurotab.analysis.copies import find_copies
from neurotab.base.arrays import Bools, Ints
from neurotab.base.errors import OptionError
from neurotab.features.rows import Rows
from neurotab.table import Table, Typed, parse_groups
from neurotab.training import splits


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Rows in memory, and which of them belong together."""

    rows: Rows
    groups: Ints  # (row,) dense

    def take(self, chosen: Ints | Bools) -> "Sample":
        """The chosen rows."""
        return Sample(rows=self.rows.take(chosen), groups=splits.dense(self.groups[chosen]))


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """A table's groups, and what made them."""

    groups: Ints  # (row,) dense
    column: str | None
    copies: Ints | None  # (row,) equal for copies, if more rows repeat than chance explains
    joins_copies: bool


def find_grouping(table: Table, typed: Typed, chosen: str | None, *, folds: int) -> Grouping:
    """Group by the `chosen` column, or else by an identifier that repeats, and by copies."""
    repeating = (column.name for column in typed.columns if column.identifies_rows)
    name = table.find(chosen) if chosen else next(repeating, None)
    groups = np.arange(len(table)) if name is None else _by_column(table, name)
    copies, joins_copies = find_copies(typed.values), False
    if copies is not None:
        merged = splits.merge_groups(groups, copies)
        # Chance matches can chain most groups into one, which no split could divide.
        largest = max(len(merged) / folds, np.bincount(groups).max())
        if joins_copies := bool(np.bincount(merged).max() <= largest):
            groups = merged
    return Grouping(groups=groups, column=name, copies=copies, joins_copies=joins_copies)


def _by_column(table: Table, name: str) -> Ints:
    groups = splits.dense(parse_groups(table, name))
    if groups.max() < 2:
        raise OptionError(
            f"{name!r} has only {groups.max() + 1} different values. Keeping each group on one "
            "side of a split needs at least 3. Choose another --group."
        )
    return groups
