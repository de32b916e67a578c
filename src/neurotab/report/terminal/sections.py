"""Sections on a page, such as those of a comparison or of drift."""

from collections.abc import Iterable

from neurotab.report.sections import Section
from neurotab.report.terminal.page import Page


def show_sections(page: Page, sections: Iterable[Section]) -> None:
    """Add the sections to a terminal's page."""
    for section in sections:
        page.heading(section.title)
        for sentence in section.sentences:
            page.say(sentence, "  ")
        rows = section.table
        for dropped in range(1, len(section.optional) + 1):
            if not page.fits(rows, section.names):
                gone = section.optional[:dropped]
                rows = [[c for at, c in enumerate(row) if at not in gone] for row in section.table]
        if rows:
            align = ("<" * section.names).ljust(len(rows[0]), ">")
            page.table(rows, align[:-1] + "<" if section.ends_in_words else align)
        for remark in section.remarks:
            page.say(remark, "  ")
