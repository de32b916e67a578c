"""Where a file's bytes come from: a path, standard input or an upload, packed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from neurotab.base.errors import OptionError, TableError
from neurotab.base.files import at_home
from neurotab.base.limits import MAX_ARCHIVE_RATIO, MAX_LINE_BYTES

_PACKINGS: dict[bytes, Callable[[BinaryIO], object]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
# Zstandard, 7-Zip, RAR and LZ4
_OTHER_PACKINGS = (b"(\xb5/\xfd", b"7z\xbc\xaf", b"Rar!\x1a", b'\x04"M\x18')
_DENSE_BYTES, _DENSE_RATIO = 1_000_000, 100


@dataclass(frozen=True)
class Upload:
    """A file that arrived as bytes. Its name is only shown, never opened."""

    name: str
    content: bytes
    # Called before a workbook is read whole, with a number of rows that its table surely passes.
    check_rows: Callable[[int], None] | None = None


@dataclass(frozen=True)
class Source:
    """A file that can be read from its start any number of times."""

    name: str
    content: Path | bytes
    check_rows: Callable[[int], None] | None = None  # as in `Upload`

    @classmethod
    def of(cls, data: str | os.PathLike[str] | Upload) -> "Source":
        """Find a file. A pipe can be read only once, so its bytes are kept in memory."""
        if isinstance(data, Upload):
            return cls(data.name, data.content, data.check_rows)
        if data == "-":
            if sys.stdin is None:
                raise TableError("Standard input is closed. Pipe a table into it, or name a file.")
            with _reading("standard input"):
                return cls("Standard input", sys.stdin.buffer.read())
        if not str(data) or "\0" in str(data):
            raise TableError(f"{data!r} is not the name of a file.")
        path = at_home(data)
        with _reading(str(data)):
            return cls(str(data), path.read_bytes() if path.is_fifo() else path)

    @property
    def suffix(self) -> str:
        """The extension in lower case, looking through that of a packing."""
        return Path(re.sub(r"\.(?:gz|bz2|xz|zip)$", "", self.name.lower())).suffix

    @property
    def size(self) -> int:
        """The number of bytes, still packed."""
        with _reading(self.name):
            content = self.content
            return len(content) if isinstance(content, bytes) else content.stat().st_size

    def start(self) -> bytes:
        """Return the first bytes, unpacked."""
        return next(self.chunks(4096), (b"", 1.0))[0]

    def chunks(self, size: int) -> Iterator[tuple[bytes, float]]:
        """Yield the unpacked bytes in pieces, each with the share of the file read so far."""
        is_checked, packed = False, 0
        for chunk, read, total in self._chunks(size):
            # Unpacking alone is quick, so a bomb is refused before any more of it is parsed.
            if not is_checked and len(chunk) > max(_DENSE_BYTES, _DENSE_RATIO * (read - packed)):
                is_checked = all(self._chunks(_DENSE_BYTES))
            packed = read
            yield chunk, min(read / total, 1.0)

    def _chunks(self, size: int) -> Iterator[tuple[bytes, int, int]]:
        """Yield each piece, with how many of the file's bytes are read and how many it has."""
        content = self.content
        with (
            _reading(self.name),
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as raw,
        ):
            total = max(raw.seek(0, os.SEEK_END), 1)
            stream = _unpacked(self.name, raw)
            while chunk := stream.read(_to_line_end(stream, size) if stream is raw else size):
                if stream.tell() > MAX_LINE_BYTES + MAX_ARCHIVE_RATIO * raw.tell():
                    raise TableError(
                        f"{self.name} unpacks to over {MAX_ARCHIVE_RATIO} times its size, which "
                        "is the limit. If it really is a table, unpack it first."
                    )
                yield chunk, raw.tell(), total

    def utf8_chunks(self, size: int, encoding: str) -> Iterator[tuple[bytes, float]]:
        """Yield pieces in UTF-8. Bytes that claim to be UTF-8 already are left for the parser."""
        try:
            b" ".decode(encoding, "ignore")
        except (LookupError, UnicodeError):
            raise OptionError(
                f"--encoding {encoding}: no such encoding. Try utf-8, cp1252 or utf-16."
            ) from None
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            yield from self.chunks(size)
            return
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            for chunk, progress in self.chunks(size):
                yield decoder.decode(chunk).encode(), progress
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise TableError(
                f"{self.name} is not {encoding} text. Give its --encoding, or save it as UTF-8."
            ) from error

    def decode(self, text: bytes, first_line: int = 1) -> str:
        """Decode UTF-8, or say where it is not and what to pass."""
        try:
            return text.decode()
        except UnicodeDecodeError as error:
            line = first_line + text.count(b"\n", 0, error.start)
            raise TableError(
                f"{self.name}, line {line}: the text is not UTF-8. Give its encoding, such as "
                "--encoding cp1252 for Excel's CSV or --encoding utf-16 for its Unicode text."
            ) from error


def _unpacked(name: str, raw: BinaryIO) -> BinaryIO:
    """Open what a packed file holds. A workbook is a zip file too, but never of one file."""
    raw.seek(0)
    start = raw.read(10)
    raw.seek(0)
    for mark, unpack in _PACKINGS.items():
        if re.match(mark, start):
            return cast(BinaryIO, unpack(raw))
    if start.startswith(_OTHER_PACKINGS):
        raise TableError(
            f"{name} is packed in a way that neurotab does not read. Unpack it, or pack it as "
            ".gz, .bz2, .xz or .zip."
        )
    if start.startswith(b"PK\x03\x04"):
        # A damaged archive is left for the reader of workbooks, which says so.
        with suppress(zipfile.BadZipFile, NotImplementedError, ValueError):
            archive = zipfile.ZipFile(raw)
            files = [
                each
                for each in archive.infolist()
                if not each.is_dir() and not each.filename.startswith("__MACOSX/")
            ]
            # Only these two methods are unpacked a piece at a time. Bit 0 marks a password.
            plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if len(files) == 1 and files[0].compress_type in plain and not files[0].flag_bits & 1:
                return cast(BinaryIO, archive.open(files[0]))
        raw.seek(0)
    return raw


def _to_line_end(stream: BinaryIO, size: int) -> int:
    """Stretch `size` to the end of a line, which spares the reader from copying every piece."""
    start = stream.tell()
    stream.seek(start + size)
    rest = len(stream.readline(size))
    stream.seek(start)
    return size + rest


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise TableError(f"There is no file {name}. Check its name and folder.") from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, EOFError, zlib.error) as error:
        raise TableError(f"{name} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        if error.errno is None:  # as from bzip2
            raise TableError(f"{name} is damaged ({error}). Copy it again.") from error
        raise TableError(f"Cannot read {name}: {error.strerror or error}.") from error
