"""Laying out paragraphs and tables for a terminal, so that the user's text stays text."""

import re
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from neurotab.base.words import harmless

WIDTH = 80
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
        """Add a table. `align` has `<` or `>` for each column; a last `<` column wraps."""
        cells = [[harmless(cell) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = [
                cell + padding if side == "<" else padding + cell
                for cell, width, side in zip(row, widths, align, strict=True)
                for padding in [" " * (width - cell_len(cell))]
            ]
            if align.endswith("<") and row[-1]:
                self.say(row[-1], "  ".join(["", *padded[:-1], ""]))
            else:
                self._lines.append(("  ".join(["", *padded]).rstrip(), False))

    def fits(self, rows: Sequence[Sequence[str]]) -> bool:
        """Whether a table of these rows stays within the page."""
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        return sum(widths) + 2 * len(widths) <= self.width

    def text(self, *, bold: bool = False) -> Text:
        """The page, with its headings in bold if it goes to a terminal."""
        lines = (f"\x1b[1m{line}\x1b[0m" if bold and head else line for line, head in self._lines)
        return Text("\n".join(lines).rstrip())

    def _wrap(self, text: str, lead: str) -> list[str]:
        indent = cell_len(lead)
        # Paths, and options with their values, must stay on one line to be copied.
        lines = textwrap.wrap(
            _OPTION.sub("\\1\0", harmless(text)),
            max(self.width - indent, 20),
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [
            (" " * indent if at else lead) + line.replace("\0", " ")
            for at, line in enumerate(lines)
        ]
