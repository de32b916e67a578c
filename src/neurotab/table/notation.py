"""A file's decimal mark and date order, settled once for all its rows and batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import TypeVar

import polars as pl

from neurotab.table.dates import Order, proof_of_order
from neurotab.table.numbers import Mark, proof_of_decimal

_Choice = TypeVar("_Choice", Mark, Order)
_DECIMALS: dict[Mark, str] = {".": proof_of_decimal("."), ",": proof_of_decimal(",")}
_ORDERS: dict[Order, str] = {"day": proof_of_order("day"), "month": proof_of_order("month")}
_SAMPLE_ROWS = 1000


class Notation:
    """What the cells of one file prove. It reads on through the file only until it has proof."""

    def __init__(
        self,
        first: pl.DataFrame,
        later: Callable[[str], Iterator[pl.Series]] | None = None,
        *,
        separator: str | None = None,
        with_points: Iterable[str] = (),
    ) -> None:
        """`later` reads on through one column.

        `with_points` names text columns in which we wrote out the source's own numbers.
        """
        self.separator = separator
        self._first, self._later = first, later
        self._decimals: dict[str, Mark | None] = dict.fromkeys(with_points, ".")
        self._orders: dict[str, Order | None] = {}

    def decimal(self, name: str) -> Mark | None:
        """Return the decimal mark that the column proves, or else the rest of the file."""
        if name not in self._decimals:
            self._decimals[name] = self._proven(name, _DECIMALS)
        return self._decimals[name] or self.usual_decimal

    def order(self, name: str) -> Order | None:
        """Return the date order that the column proves, or else the rest of the file."""
        if name not in self._orders:
            self._orders[name] = self._proven(name, _ORDERS)
        return self._orders[name] or self.usual_order

    @cached_property
    def usual_decimal(self) -> Mark | None:
        """The decimal mark, if the columns that prove one agree."""
        return self._agreed(_DECIMALS) or self._implied_by_thousands()

    @cached_property
    def usual_order(self) -> Order | None:
        """The date order, if the columns that prove one agree."""
        return self._agreed(_ORDERS)

    def _implied_by_thousands(self) -> Mark | None:
        """Beside 856, 1.710 has a thousands mark: decimals would be 856.000, or else 1.71."""
        if self.separator in (None, ","):
            return None
        marks: set[Mark] = set()
        for cells in self._first.head(_SAMPLE_ROWS):
            text = cells.alias("cell")
            if text.str.contains(r"^\s*[1-9]\d\d\s*$").any():
                grouping = text.str.extract(r"^\s*[1-9]\d{0,2}([.,])\d\d0\s*$").drop_nulls()
                marks |= {"," if mark == "." else "." for mark in grouping.unique()}
        return marks.pop() if len(marks) == 1 else None

    def _proven(self, name: str, proofs: Mapping[_Choice, str]) -> _Choice | None:
        first = self._first.get_column(name)
        later = self._later(name) if self._later else ()
        for cells in chain([first.head(_SAMPLE_ROWS), first], later):
            if choice := _commonest(cells, proofs):
                return choice
        return None

    def _agreed(self, proofs: Mapping[_Choice, str]) -> _Choice | None:
        # Words in a column show that its digits may be something else, such as section numbers.
        choices = {
            _commonest(cells, proofs)
            for cells in self._first.head(_SAMPLE_ROWS)
            if cells.dtype == pl.String
            and cells.alias("cell").str.contains(r"\d").sum() * 2 >= cells.count()
        } - {None}
        return choices.pop() if len(choices) == 1 else None


def _commonest(cells: pl.Series, proofs: Mapping[_Choice, str]) -> _Choice | None:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    text = cells.alias("cell").cast(pl.String)
    counts = {choice: int(text.str.contains(proof).sum()) for choice, proof in proofs.items()}
    return max(counts, key=lambda choice: counts[choice]) if any(counts.values()) else None
