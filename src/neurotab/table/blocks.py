"""Cutting a text file into blocks of whole rows, so that memory stays flat."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_LINE_BYTES
from neurotab.table.sources import Source

BLOCK_BYTES = 8_000_000
_SAMPLE_BYTES = 200_000
_LINES_IN_A_CELL = 1000
_WIDE_LINE_BYTES, _MOST_EXTRA_CHUNKS = 2000, 3


@dataclass(frozen=True)
class Block:
    """A piece of a text file."""

    text: bytes  # whole rows
    progress: float
    is_last: bool
    notes: tuple[str, ...] = ()


def read_blocks(source: Source, encoding: str) -> Iterator[Block]:
    """Yield the file in UTF-8, in at least one block."""
    chunks = source.utf8_chunks(BLOCK_BYTES, encoding)
    text, progress = next(chunks, (b"", 1.0))
    text = text.removeprefix(codecs.BOM_UTF8)
    old_mac = text.count(b"\r", 0, _SAMPLE_BYTES) > 2 * text.count(b"\n", 0, _SAMPLE_BYTES) + (
        b"\n" in text[:_SAMPLE_BYTES]
    )
    text = text.replace(b"\r", b"\n") if old_mac else text
    # Each column of each block has a fixed cost, so very wide rows come in larger blocks.
    line_bytes = min(len(text), _SAMPLE_BYTES) / (text.count(b"\n", 0, _SAMPLE_BYTES) + 1)
    least = BLOCK_BYTES * min(line_bytes // _WIDE_LINE_BYTES, _MOST_EXTRA_CHUNKS)
    for chunk, read in chunks:
        if end := _end_of_rows(text) if len(text) > least else 0:
            yield Block(text[:end], progress, is_last=False)
        elif len(text) > MAX_LINE_BYTES:
            raise TableError(
                f"{source.name} has a line of over {MAX_LINE_BYTES:,} bytes, which is the limit. "
                "Check that it is a table, with one row on each line."
            )
        text, progress = text[end:] + (chunk.replace(b"\r", b"\n") if old_mac else chunk), read
    yield Block(text, 1.0, is_last=True)


def count_character(text: bytes, character: str) -> int:
    """Count a character, several times as fast as `bytes.count` does."""
    codes, step = np.frombuffer(text, dtype=np.uint8), 2**18
    pieces = (codes[at : at + step] for at in range(0, len(codes), step))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _end_of_rows(text: bytes) -> int:
    """Return the place after the last line end that is outside quotes."""
    last = end = text.rfind(b"\n") + 1
    quotes = count_character(text, '"') - text.count(b'"', end) if b'"' in text else 0
    for _ in range(_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        previous = text.rfind(b"\n", 0, end - 1) + 1
        quotes -= text.count(b'"', previous, end)
        end = previous
    return last  # The odd quote opens no cell, as in 5" nail. If it does, the parser will say.
