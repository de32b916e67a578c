"""Synthetic workbooks. Formats that no test library writes are built from their specifications."""

import io
import struct
import zipfile
from xml.sax.saxutils import escape

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from neurotab.table import Upload

_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def cells_of(rows, top=0, left=0):
    """Map (row, column), from 0, to each cell that is not None."""
    return {
        (top + row, left + column): cell
        for row, line in enumerate(rows)
        for column, cell in enumerate(line)
        if cell is not None
    }


def _corners(merged):
    """Yield the first and last row, and the first and last column, of ranges such as `A2:B3`."""
    for left, top, right, bottom in map(range_boundaries, merged):
        yield top - 1, bottom - 1, left - 1, right - 1


def _zipped(name, parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in parts.items():
            archive.writestr(member, text)
    return Upload(name, content.getvalue())


def rewritten(upload, change):
    """Pass every part's name and content through `change`, from bytes to bytes."""
    with zipfile.ZipFile(io.BytesIO(upload.content)) as old:
        parts = {change(name.encode()).decode(): change(old.read(name)) for name in old.namelist()}
    return _zipped(upload.name, parts)


def xlsx(cells, merged=(), from_1904=False, finish=lambda book: None):
    book = openpyxl.Workbook()
    book.active.title = "Plan"
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    for (row, column), cell in cells.items():
        book.active.cell(row + 1, column + 1, cell)
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    finish(book)
    content = io.BytesIO()
    book.save(content)
    return Upload("book.xlsx", content.getvalue())


def xlsb(cells, merged=(), from_1904=False):
    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def record(kind, data=b""):
        return number(kind) + number(len(data)) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def links(kind, target):
        link = f'<Relationship Id="rId1" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        return f"<Relationships>{link}</Relationships>"

    sheet, last = [record(129), record(148, bytes(16)), record(145)], None
    for (row, column), cell in sorted(cells.items()):
        if row != last:
            sheet.append(record(0, struct.pack("<I13x", last := row)))
        kind, value = (6, text(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
        sheet.append(record(kind, struct.pack("<I4x", column) + value))
    sheet.append(record(146))
    if merged:
        ranges = [record(176, struct.pack("<4I", *ends)) for ends in _corners(merged)]
        sheet += [record(177, struct.pack("<I", len(merged))), *ranges, record(178)]
    book = [
        record(131),
        record(153, struct.pack("<I8x", from_1904)),
        record(143),
        record(156, struct.pack("<II", 0, 1) + text("rId1") + text("Plan")),
        record(144),
        record(157, bytes(26)),
        record(132),
    ]
    parts = {
        "_rels/.rels": links("officeDocument", "xl/workbook.bin"),
        "xl/workbook.bin": b"".join(book),
        "xl/_rels/workbook.bin.rels": links("worksheet", "worksheets/sheet1.bin"),
        "xl/worksheets/sheet1.bin": b"".join([*sheet, record(130)]),
    }
    return _zipped("book.xlsb", parts)


def xls(cells, merged=(), from_1904=False):
    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def start(offset):
        return (
            record(0x809, struct.pack("<HH12x", 0x600, 0x5))
            + record(0x22, struct.pack("<H", from_1904))
            + record(0x85, struct.pack("<I2xBB", offset, 4, 0) + b"Plan")
            + record(0x0A)
        )

    stream = start(len(start(0))) + record(0x809, struct.pack("<HH12x", 0x600, 0x10))
    for place, cell in sorted(cells.items()):
        if isinstance(cell, str):
            label = struct.pack("<HH2xHB", *place, len(cell), 1) + cell.encode("utf-16-le")
            stream += record(0x204, label)
        else:
            stream += record(0x203, struct.pack("<HH2xd", *place, cell))
    for ends in _corners(merged):
        stream += record(0xE5, struct.pack("<5H", 1, *ends))
    return Upload("book.xls", _compound_file(stream + record(0x0A)))


def _compound_file(stream):
    """Wrap up to 64 KB: a header, one sector of links, one of names, and the stream."""
    end, free, sectors = 0xFFFFFFFE, 0xFFFFFFFF, max(8, len(stream) // 512 + 1)

    def entry(name, kind, child, first, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBB3I36xIQ", name, len(name), kind, 1, free, free, child, first, size
        )

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    links = struct.pack(f"<{sectors + 2}I", 0xFFFFFFFD, end, *range(3, sectors + 2), end)
    names = entry("Root Entry", 5, 1, end, 0) + entry("Workbook", 2, free, 2, sectors * 512)
    return b"".join(
        [
            header.ljust(512, b"\xff"),
            links.ljust(512, b"\xff"),
            names.ljust(512, b"\0"),
            stream.ljust(sectors * 512, b"\0"),
        ]
    )


def ods(cells, merged=(), from_1904=False):
    """A cell of bytes is the rest of its tag, such as `b'table:formula="of:=1"/>'`."""
    spans = {
        (top, left): f'table:number-rows-spanned="{bottom - top + 1}" '
        f'table:number-columns-spanned="{right - left + 1}" '
        for top, bottom, left, right in _corners(merged)
    }
    body, next_row = "", 0
    for row in sorted({row for row, _ in cells}):
        if row > next_row:
            body += f'<table:table-row table:number-rows-repeated="{row - next_row}">'
            body += "<table:table-cell/></table:table-row>"
        body, next_row, next_column = body + "<table:table-row>", row + 1, 0
        for column in sorted(column for at, column in cells if at == row):
            if column > next_column:
                body += (
                    f'<table:table-cell table:number-columns-repeated="{column - next_column}"/>'
                )
            cell, next_column = cells[row, column], column + 1
            body += f"<table:table-cell {spans.get((row, column), '')}"
            if isinstance(cell, bytes):
                body += cell.decode()
            elif isinstance(cell, str):
                body += (
                    f'office:value-type="string"><text:p>{escape(cell)}</text:p></table:table-cell>'
                )
            else:
                body += f'office:value-type="float" office:value="{cell}"/>'
        body += "</table:table-row>"
    day_zero = '<table:null-date table:date-value="1904-01-01"/>' * from_1904
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": "<office:document-content><office:body><office:spreadsheet>"
        f"<table:calculation-settings>{day_zero}</table:calculation-settings>"
        f'<table:table table:name="Plan">{body}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>",
    }
    return _zipped("book.ods", parts)
