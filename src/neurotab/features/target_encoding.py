"""Replacing a category by the target's average in it, without any row seeing its own target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.privacy import OwnedRows
from neurotab.features.rows import RowSource, blocks
from neurotab.table import UNSEEN

# A level's average is pulled towards the overall one as if by this many typical rows.
SMOOTHING = 10.0
_BLOCK_ROWS, _BLOCK_CELLS = 500_000, 8_000_000
# Entries before level 0 in a look-up table: a gap, then an unseen level.
LEADING_ENTRIES = 2


def smoothed_effects(weights: Floats, targets: Floats, smoothing: float = SMOOTHING) -> Floats:
    """From (level, ...) totals: each level's average less the overall one. A new level has 0."""
    overall = targets.sum(axis=0) / (weights.sum() or 1.0)
    effects: Floats = (targets - overall * weights) / (weights + smoothing)
    return effects


@dataclass(frozen=True)
class TargetLookup:
    """One target-encoded input."""

    column: int
    levels: int
    start: int  # of its entries in the encoder's table
    of_class: int | None  # None averages the target itself


@dataclass(frozen=True)
class LevelSums:
    """Totals per fold, from which the averages of any choice of folds follow."""

    lookup: TargetLookup
    weights: Floats  # (fold, entry)
    targets: Floats  # (fold, entry)

    def effects(self, without: Collection[int]) -> Floats:
        """Those of all folds but `without`."""
        kept = [fold for fold in range(len(self.weights)) if fold not in without]
        return smoothed_effects(self.weights[kept].sum(axis=0), self.targets[kept].sum(axis=0))

    def forget_lone_entries(self, owned: OwnedRows) -> None:
        """The average of the gaps, or of the levels that are not stored, may be one subject's."""
        cells = owned.values[:, self.lookup.column]
        for entry, rows in enumerate((np.isnan(cells), cells == UNSEEN)):
            if not owned.are_shared(rows):
                self.weights[:, entry] = self.targets[:, entry] = 0.0


def sum_levels(
    source: RowSource, lookups: Sequence[TargetLookup], folds: int, variables: int
) -> list[LevelSums]:
    """Total the target by fold and level, in one pass."""
    shapes = [(folds, lookup.levels + LEADING_ENTRIES) for lookup in lookups]
    totals = [
        LevelSums(lookup, np.zeros(shape), np.zeros(shape))
        for lookup, shape in zip(lookups, shapes, strict=True)
    ]
    for rows in blocks(source, min(_BLOCK_ROWS, _BLOCK_CELLS // variables)) if lookups else ():
        for total in totals:
            lookup = total.lookup
            codes = np.nan_to_num(rows.values[:, lookup.column], nan=UNSEEN - 1).astype(np.intp)
            cells = (rows.folds, codes + LEADING_ENTRIES)
            target = rows.truth if lookup.of_class is None else rows.truth == lookup.of_class
            np.add.at(total.weights, cells, rows.weights)
            np.add.at(total.targets, cells, rows.weights * target)
    return totals


def fill_table(table: Floats, sums: Sequence[LevelSums], without: Collection[int] = ()) -> Floats:
    """A copy of an encoder's look-up table, with the averages of all folds but `without`."""
    table = table.copy()
    for total in sums:
        effects = total.effects(without)
        table[total.lookup.start : total.lookup.start + len(effects)] = effects
    return table
