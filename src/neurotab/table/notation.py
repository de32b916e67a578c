"""What a file's cells prove about how it is written, settled once for all its rows and batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

import polars as pl

_Choice = TypeVar("_Choice", bound=str)
SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Convention(Generic[_Choice]):
    """Something that regions write differently, such as the decimal mark."""

    proofs: Mapping[_Choice, str]  # a pattern for the cells that make sense only under each choice
    # Weaker evidence, from a file's first rows and its separator.
    implied: Callable[[pl.DataFrame, str | None], _Choice | None] = lambda _rows, _separator: None
    # Looser patterns for the column that is being read. Elsewhere, `v1.2` would prove a point.
    own_proofs: Mapping[_Choice, str] | None = None

    def commonest(self, cells: pl.Series, *, is_own: bool = False) -> _Choice | None:
        """Return the choice that most of these cells prove, if any proves one."""
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return None
        text = cells.alias("cell").cast(pl.String)
        proofs = self.own_proofs if is_own and self.own_proofs else self.proofs
        counts = {choice: text.str.contains(proof).sum() for choice, proof in proofs.items()}
        return max(counts, key=lambda choice: counts[choice]) if any(counts.values()) else None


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
        self.separator, self.with_points = separator, frozenset(with_points)
        self._first, self._later = first, later
        self._settled: dict[tuple[Convention[Any], str | None], Any] = {}

    def for_cells(
        self, first: pl.DataFrame, later: Callable[[str], Iterator[pl.Series]] | None = None
    ) -> "Notation":
        """Return the notation of the same source, once its cells are kept somewhere else."""
        return Notation(first, later, separator=self.separator, with_points=self.with_points)

    def settle(self, convention: Convention[_Choice], name: str, choice: _Choice) -> None:
        """Fix a column's choice, where the proof lay in a file that is now part of this table."""
        self._settled[convention, name] = choice

    def of_column(self, convention: Convention[_Choice], name: str) -> _Choice | None:
        """Return the choice that the column proves, or else the rest of the file."""
        if (convention, name) not in self._settled:
            first = self._first.get_column(name)
            parts = chain(
                [first.head(SAMPLE_ROWS), first], self._later(name) if self._later else ()
            )
            proven = filter(None, (convention.commonest(part, is_own=True) for part in parts))
            self._settled[convention, name] = next(proven, None)
        return self._settled[convention, name] or self.of_file(convention)

    def of_file(self, convention: Convention[_Choice]) -> _Choice | None:
        """Return the choice on which the columns that prove one agree."""
        if (convention, None) not in self._settled:
            start = self._first.head(SAMPLE_ROWS)
            # Words in a column show that its digits may be something else, such as section numbers.
            choices = {
                convention.commonest(cells)
                for cells in start
                if cells.dtype == pl.String
                and cells.alias("cell").str.contains(r"\d").sum() * 2 >= cells.count()
            } - {None}
            self._settled[convention, None] = (
                choices.pop() if len(choices) == 1 else convention.implied(start, self.separator)
            )
        choice: _Choice | None = self._settled[convention, None]
        return choice
