"""Laying out paragraphs and tables for a terminal, so that the user's text stays text."""

import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from neurotab.base.words import harmless

WIDTH = 80
_NARROWEST, _ROOM_FOR_A_NAME = 12, 26
_OPTION = re.compile(r"(--[a-z-]+) ")


class Text(str):
    """A string that a notebook or the Python prompt shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class Page:
    """Collects the lines of a view. It takes no markup: every string is shown literally."""

    def __init__(self, width: int = WIDTH) -> None:
        self.width = width
        self._lines: list[tuple[str, bool]] = []  # each with whether it is a heading

    def gap(self) -> None:
        """Leave one empty line, unless there is one."""
        if self._lines and self._lines[-1][0]:
            self._lines.append(("", False))

    def heading(self, text: str) -> None:
        """Start a section."""
        self.gap()
        self._lines += [(line, True) for line in self._wrap(text, "")]

    def say(self, text: str, lead: str = "") -> None:
        """Add a paragraph. Its first line starts with `lead`, and the others line up after it."""
        self._lines += [(line, False) for line in self._wrap(text, harmless(lead))]

    def table(self, rows: Sequence[Sequence[str]], align: str) -> None:
        """Add a table. `align` has `<` or `>` for each column. Names and heads wrap to fit."""
        cells = [[harmless(cell) for cell in row] for row in rows]
        columns = list(zip(*cells, strict=True))
        widths = [max(map(cell_len, column)) for column in columns]
        least = [
            min(width, _NARROWEST if side == "<" else max([_NARROWEST, *map(cell_len, column[1:])]))
            for column, width, side in zip(columns, widths, align, strict=True)
        ]
        for _ in range(sum(widths) + 2 * len(widths) - self.width):
            if slack := [at for at, width in enumerate(widths) if width > least[at]]:
                widths[max(slack, key=widths.__getitem__)] -= 1
        for row in cells:
            for line in zip_longest(*map(_folded, row, widths), fillvalue=""):
                padded = [
                    cell + padding if side == "<" else padding + cell
                    for cell, width, side in zip(line, widths, align, strict=True)
                    for padding in [" " * (width - cell_len(cell))]
                ]
                self._lines.append(("  ".join(["", *padded]).rstrip(), False))

    def fits(self, rows: Sequence[Sequence[str]], names: int = 0) -> bool:
        """Whether a table stays within the page, if its first `names` columns wrap a little."""
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        widths[:names] = [min(width, _ROOM_FOR_A_NAME) for width in widths[:names]]
        return sum(widths) + 2 * len(widths) <= self.width

    def text(self, *, bold: bool = False) -> Text:
        """The page, with its headings in bold if it goes to a terminal."""
        lines = (f"\x1b[1m{line}\x1b[0m" if bold and head else line for line, head in self._lines)
        return Text("\n".join(lines).rstrip())

    def _wrap(self, text: str, lead: str) -> list[str]:
        indent = cell_len(lead)
        lines = _lines(harmless(text), max(self.width - indent, 20))
        return [(" " * indent if at else lead) + line for at, line in enumerate(lines)]


def _lines(text: str, width: int) -> list[str]:
    """Paths, and options with their values, stay on one line to be copied."""
    joined = _OPTION.sub("\\1\0", text)
    lines = textwrap.wrap(joined, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _folded(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    return [part for line in _lines(cell, width) for part in chop_cells(line, width)]
