"""A view as plain text and tables, which the terminal and the HTML report both lay out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from neurotab.report.terminal.page import Page


@dataclass(frozen=True)
class Section:
    """A heading, some sentences, a table, and more sentences."""

    title: str
    sentences: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # the first row holds the heads
    remarks: Sequence[str] = ()
    names: int = 1  # how many of the table's first columns hold names and not figures
    ends_in_words: bool = False  # its last column holds sentences
    optional: Sequence[int] = ()  # columns that a narrow terminal may drop, the first to go first


def show_sections(page: Page, sections: Iterable[Section]) -> None:
    """Add the sections to a terminal's page."""
    for section in sections:
        page.heading(section.title)
        for sentence in section.sentences:
            page.say(sentence, "  ")
        rows = section.table
        for dropped in range(1, len(section.optional) + 1):
            if not page.fits(rows):
                gone = section.optional[:dropped]
                rows = [[c for at, c in enumerate(row) if at not in gone] for row in section.table]
        if rows:
            align = ("<" * section.names).ljust(len(rows[0]), ">")
            page.table(rows, align[:-1] + "<" if section.ends_in_words else align)
        for remark in section.remarks:
            page.say(remark, "  ")
