"""The table of `--join`, which has one row for each subject."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.base.privacy import without_folders
from neurotab.events.days import AsOf, parse_day
from neurotab.events.log import Log, id_text, loosely
from neurotab.table import CellError, Table
from neurotab.table.kinds.column import Cells, stop_at_bad_cell
from neurotab.table.kinds.date import DateColumn, read_dates
from neurotab.table.table import as_text

_FEW = 0.05  # of the subjects, such as the newest


@dataclass(frozen=True, eq=False)
class Joined:
    """A table, and each of a log's subjects' row in it."""

    table: Table
    names: tuple[str, ...]  # of its columns, less the id
    rows: Ints  # (subject,) or -1

    def cells(self, name: str, subjects: Ints) -> pl.Series:
        """One column's cells as they were written, with a blank for a subject that has no row."""
        rows = pl.Series(self.rows[subjects]).replace(-1, None)
        return self.table.column(self.table.find(name)).gather(rows).alias(name)

    def absences(self, subjects: Ints) -> list[str]:
        """A note, if more than a few of these subjects have no row."""
        absent = np.count_nonzero(self.rows[subjects] < 0)
        if absent <= _FEW * len(subjects):
            return []
        return [
            f"{without_folders(self.table.name)} has no row for {absent:,} of the "
            f"{len(subjects):,} active subjects, so they get blanks."
        ]

    def days(self, name: str, subjects: Ints, trained: DateColumn | None = None) -> Floats:
        """A column of dates, as whole days."""
        cells = Cells(self.table, self.table.find(name), trained.missing if trained else ())
        reading = read_dates(cells, trained)
        if not trained:
            stop_at_bad_cell(cells, reading, "date", DateColumn.example, None)
        return np.append(np.floor(reading.values), np.nan)[self.rows[subjects]]


def join_to(log: Log, table: Table, per: str) -> Joined:
    """Match ids as they are written, or else whatever their case and leading zeros."""
    if not table.has(per):
        raise CellError(
            f"{table.name} has no column {per!r}, which says whose each row is. Give its column "
            "of ids the name that it has in the log.",
            per,
        )
    name = table.find(per)
    theirs, ours = id_text(table.column(name)), id_text(log.ids)
    repeats = (~theirs.is_first_distinct() & theirs.is_not_null()).arg_true()
    for other in table.cells.columns if len(repeats) else ():
        pairs = pl.DataFrame({"id": theirs, "cell": as_text(table.column(other))})
        differs = pairs.select(pl.struct("id", "cell").is_first_distinct()).to_series()[repeats]
        if other != name and differs.any():
            problem = f"has an earlier row too, with another {other!r}. Keep one for each subject."
            raise table.cell_error(name, repeats.filter(differs)[0], problem)
    theirs = theirs.set(~theirs.is_first_distinct(), None)
    exact, loose = _places(ours, theirs), _places(_if_unique(ours), _if_unique(theirs))
    rows = np.where(exact >= 0, exact, loose)
    if (rows < 0).all():
        raise TableError(
            f"No {per!r} of {table.name} is in {log.name}. Write the ids alike in both."
        )
    return Joined(table, tuple(other for other in table.cells.columns if other != name), rows)


def _if_unique(ids: pl.Series) -> pl.Series:
    """Loose spellings, bar those that two ids share."""
    loose = loosely(ids)
    return loose.set(loose.is_duplicated(), None)


def _places(wanted: pl.Series, among: pl.Series) -> Ints:
    found = wanted.to_frame("id").join(
        among.to_frame("id").with_row_index(), "id", "left", maintain_order="left"
    )
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def column_of_days(joined: Joined | None, as_of: AsOf | None) -> str | None:
    """The joined column that `--as-of` names, if it names one. Otherwise it must be a date."""
    if joined and isinstance(as_of, str) and joined.table.has(as_of):
        return joined.table.find(as_of)
    if as_of is not None:
        parse_day(as_of)
    return None
