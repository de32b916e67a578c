"""A workbook for people: a list that can be read, filtered and printed, and a sheet about it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import polars as pl

from neurotab.base.words import harmless, short
from neurotab.table.io.excel_output import check_size, column_writer, open_workbook, write_text
from neurotab.table.table import Table, as_text

# Widths are in digits of the default font, and heights in points.
_WIDEST, _WIDEST_WRAPPED, _ONE_LINE, _ARROW = 32, 36, 22, 3
_LINE, _PADDING, _TALLEST, _USUAL_LINES = 15, 5, 409, 3
_UPRIGHT_PAGE, _PAGE_ON_ITS_SIDE = 95, 170  # the widths that still print legibly
_MEASURED_ROWS = 2000
_ABOUT_WIDTHS = (22, 90)
_A4 = 9
_HEAD = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F3A5F", "text_wrap": True}
_CELL = {"valign": "vcenter", "bottom": 1, "bottom_color": "#D9DEE5"}


@dataclass(frozen=True)
class Field:
    """One column of a list."""

    head: str
    cells: pl.Series
    shape: str = ""  # Excel's format for its numbers
    wraps: bool = False  # its cells are words to be read whole
    stands_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Listing:
    """What the two sheets hold."""

    name: str  # of the first sheet
    title: str
    leading: Sequence[Field]  # which are always printed
    frozen: int  # how many of them stay in view
    others: Sequence[Field]
    about: Sequence[tuple[str, str]]  # each line's heading, which may be empty, and its text
    footer: str


def write_listing(listing: Listing, stream: BinaryIO, like: Table) -> None:
    """Write both sheets. `like` is the input, whose notation the cells keep."""
    with open_workbook(stream, like) as book:
        _write_list(book, listing, like)
        _write_about(book, listing)


def _write_list(book: Any, listing: Listing, like: Table) -> None:
    fields = [*listing.leading, *listing.others]
    rows = len(fields[0].cells)
    check_size(rows, len(fields))
    sheet, widths = book.add_worksheet(listing.name), [_width(field) for field in fields]
    heads = [_lines(f.head, width - _ARROW) for f, width in zip(fields, widths, strict=True)]
    sheet.set_row(0, _height(max(heads)))
    writers, lines = [], [[1] * rows]
    for at, (field, width) in enumerate(zip(fields, widths, strict=True)):
        sheet.set_column(at, at, width)
        style = _style(field)
        write_text(sheet, field.head, book.add_format(style | _HEAD), 0, at, field.head)
        write, cells = column_writer(book, sheet, field.cells.alias(field.head), like, style)
        writers.append((write, cells, book.add_format(style)))
        if field.wraps:
            lines.append([_lines(text or "", width) for text in as_text(field.cells)])
    # Sorting leaves each height where it was, so all but the oddest rows have the same.
    needed = [*map(max, zip(*lines, strict=True))]
    usual = min(max(needed, default=1), _USUAL_LINES)
    for row, own in enumerate(needed, 1):
        sheet.set_row(row, _height(max(own, usual)))
        for at, (write, cells, blank) in enumerate(writers):
            if (cell := cells[row - 1]) is None:
                sheet.write_blank(row, at, None, blank)
            else:
                write(row, at, cell)
    sheet.freeze_panes(1, listing.frozen)
    sheet.autofilter(0, 0, rows, len(fields) - 1)
    printed = len(fields) if sum(widths) <= _PAGE_ON_ITS_SIDE else len(listing.leading)
    sheet.print_area(0, 0, rows, printed - 1)
    sheet.repeat_rows(0)
    _set_page(sheet, listing, sum(widths[:printed]))


def _style(field: Field) -> dict[str, Any]:
    style = {**_CELL, "text_wrap": field.wraps, "bold": field.stands_out}
    if field.shape:  # The indent keeps the head clear of its filter's arrow.
        return style | {"align": "right", "indent": 2, "num_format": field.shape}
    return style | {"align": "left", "indent": 1}


def _write_about(book: Any, listing: Listing) -> None:
    sheet = book.add_worksheet("About")
    for at, width in enumerate(_ABOUT_WIDTHS):
        sheet.set_column(at, at, width)
    wrapped = {"text_wrap": True, "valign": "top"}
    styles = [book.add_format(wrapped | {"bold": is_heading}) for is_heading in (True, False)]
    for row, texts in enumerate(listing.about):
        sheet.set_row(row, _height(max(map(_lines, texts, _ABOUT_WIDTHS))))
        for at, (text, style) in enumerate(zip(texts, styles, strict=True)):
            write_text(sheet, "About", style, row, at, text)
    _set_page(sheet, listing, 0)


def _set_page(sheet: Any, listing: Listing, width: int) -> None:
    sheet.hide_gridlines(2)
    sheet.set_paper(_A4)
    if width > _UPRIGHT_PAGE:
        sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.set_margins(left=0.5, right=0.5, top=0.8, bottom=0.7)
    sheet.set_header(f'&L&"-,Bold"{_in_margin(listing.title)}')
    sheet.set_footer(f"&L{_in_margin(listing.footer)}&RPage &P of &N")


def _in_margin(text: str) -> str:
    """An ampersand starts a code there, and Excel takes 255 letters."""
    return short(harmless(text), 115).replace("&", "&&")


def _width(field: Field) -> int:
    """Enough for the longest cell, and for the longest word of the head beside its arrow."""
    cells = field.cells.head(_MEASURED_ROWS)
    if field.shape:
        size = max(map(abs, cells.drop_nulls()), default=0)
        longest = len(f"{size:,.0f}") + len(field.shape.rpartition(";")[2].lstrip("#,")) + 1
    else:
        longest = max(map(_length, as_text(cells).drop_nulls()), default=0)
        longest += 4 * (cells.dtype == pl.Time)  # for its thousandths
    head = _length(field.head)
    word = max([*map(_length, field.head.split()), head // 2 + 3 if head > _ONE_LINE else head])
    # A number that does not fit shows as ####.
    widest = (
        _WIDEST_WRAPPED if field.wraps else max(_WIDEST, longest + 3) if field.shape else _WIDEST
    )
    return min(max(longest + 3, word + _ARROW + 2), widest)


def _length(text: str) -> int:
    """In widths of a digit. Capitals are wider, and East Asian letters twice as wide."""
    if text.isascii():
        return len(text) + sum(map(str.isupper, text)) // 3
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _lines(text: str, width: int) -> int:
    """How many lines the words take in a column."""
    lines, room = 0, max(width - 2, 1)
    for paragraph in text.split("\n"):
        lines, used = lines + 1, -1
        for size in map(_length, paragraph.split(" ")):
            if (used := used + 1 + size) > room:
                whole, part = divmod(size - 1, room)
                lines, used = lines + max(whole, 0) + (used > size), part + 1
    return lines


def _height(lines: int) -> int:
    return min(lines * _LINE + _PADDING, _TALLEST)
