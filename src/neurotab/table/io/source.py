"""Where a file's bytes come from: a path, standard input or an upload, packed or not."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from neurotab.base.errors import OptionError, TableError
from neurotab.base.limits import MAX_ARCHIVE_RATIO, MAX_LINE_BYTES

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Upload:
    """A file that arrived as bytes. Its name is only shown, never opened."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Source:
    """A file that can be read from its start any number of times."""

    name: str
    content: Path | bytes

    @classmethod
    def of(cls, data: str | os.PathLike[str] | Upload) -> "Source":
        """Find a file. A pipe can be read only once, so its bytes are kept in memory."""
        if isinstance(data, Upload):
            return cls(data.name, data.content)
        if data == "-":
            return cls("Standard input", sys.stdin.buffer.read())
        if not str(data) or "\0" in str(data):
            raise TableError(f"{data!r} is not the name of a file.")
        path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path's own raises for an unknown user)
        with _reading(str(data)):
            return cls(str(data), path.read_bytes() if path.is_fifo() else path)

    @property
    def suffix(self) -> str:
        """The extension in lower case, looking through `.gz`."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def start(self) -> bytes:
        """Return the first bytes, unpacked."""
        return next(self.chunks(4096), (b"", 1.0))[0]

    def chunks(self, size: int) -> Iterator[tuple[bytes, float]]:
        """Yield the unpacked bytes in pieces, each with the share of the file read so far."""
        content = self.content
        with (
            _reading(self.name),
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as raw,
        ):
            total = max(raw.seek(0, os.SEEK_END), 1)
            raw.seek(0)
            is_packed = raw.read(2) == _GZIP
            raw.seek(0)
            stream = cast(BinaryIO, gzip.GzipFile(fileobj=raw) if is_packed else raw)
            while chunk := stream.read(size if is_packed else _to_line_end(stream, size)):
                if stream.tell() > MAX_LINE_BYTES + MAX_ARCHIVE_RATIO * raw.tell():
                    raise TableError(
                        f"{self.name} unpacks to over {MAX_ARCHIVE_RATIO} times its size, which "
                        "is the limit. If it really is a table, unpack it first."
                    )
                yield chunk, min(raw.tell() / total, 1.0)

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
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{name} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise TableError(f"Cannot read {name}: {error.strerror or error}.") from error
