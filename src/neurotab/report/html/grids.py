"""Shaded tables, and the confusion matrix at any number of classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurotab.metrics import Confusion
from neurotab.report.html.text import has_long_word, least_letters
from neurotab.report.wording import cell_count, commonest_mistakes, percent

_MOST_CLASSES = 12
_LISTED = 10
_ROOM_FOR_HEADS = 36  # letters across a phone


@dataclass(frozen=True)
class Cell:
    """A figure, shaded from 0 to 1."""

    text: str
    shade: float
    is_mistake: bool = False


@dataclass(frozen=True)
class Grid:
    """A table of shaded cells. Where its heads are too long, numbers stand in for them."""

    title: str
    caption: str
    heads: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    is_numbered: bool

    @classmethod
    def of(
        cls,
        title: str,
        caption: str,
        heads: Sequence[str],
        rows: Sequence[tuple[str, Sequence[Cell]]],
    ) -> Self:
        """Number the heads if they need it."""
        word = max(len(word) for head in heads for word in [*head.split(), ""])
        is_long = any(has_long_word(head) or len(head) > _ROOM_FOR_HEADS for head in heads)
        return cls(title, caption, heads, rows, is_long or len(heads) * word > _ROOM_FOR_HEADS)

    @property
    def letters(self) -> int:
        """Its least width."""
        heads = ["(00)"] * len(self.heads) if self.is_numbered else self.heads
        rows = ([side, *(cell.text for cell in cells)] for side, cells in self.rows)
        return least_letters([["", *heads], *rows])


@dataclass(frozen=True)
class Mistakes:
    """What stands in for a confusion matrix that is too large to read."""

    commonest: list[tuple[str, str, str]]  # the class, what it was taken for, and how often
    hardest: list[tuple[str, str, str]]  # the class, its rows, and the share of them found


def confusion_view(confusion: Confusion) -> Grid | Mistakes:
    """The matrix, shaded by each cell's share of its true class, or else its worst parts."""
    labels, counts = confusion.labels, np.array(confusion.counts, dtype=float)
    sizes = counts.sum(axis=1)
    shares = counts / np.where(sizes, sizes, 1)[:, None]
    if len(labels) > _MOST_CLASSES:
        found = shares.diagonal()
        hardest = [at for at in np.lexsort((-sizes, found)) if sizes[at] and found[at] < 1][
            :_LISTED
        ]
        return Mistakes(
            commonest_mistakes(confusion, _LISTED),
            [(labels[at], cell_count(sizes[at]), percent(found[at])) for at in hardest],
        )
    places = range(len(labels))
    rows = [
        (name, [Cell(cell_count(counts[i, j]), float(shares[i, j]), i != j) for j in places])
        for i, name in enumerate(labels)
    ]
    caption = "Each line is what really happened, and each column what the model said."
    return Grid.of("Right and wrong answers (confusion matrix)", caption, labels, rows)
