"""Which files of a folder are the parts of its table. Any doubt is a refusal, or a note.

Polars' own search takes no part without the extension, puts part 10 before part 2, reads a table
format's deleted rows, and takes columns from folders above the one that was named.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from neurotab.base.errors import TableError
from neurotab.base.words import listed
from neurotab.table.io.footer import PARQUET_MARK

# These keep deleted and replaced rows in their files, and a log of which files are current.
_TABLE_FORMATS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "an Apache Hudi",
    "metadata/*.metadata.json*": "an Apache Iceberg",
}
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq", ".pqt")
_DATA_SUFFIXES = re.compile(
    r"|\.(csv|tsv|xls[xmb]?|ods|jsonl|ndjson|avro|orc|arrows?|feather|ipc|gz|bz2|xz|zst|zip|\d+)"
)
_RECORDS = re.compile(rb'\s*(\[\s*\{|\{".*\}\r?\n\{")')


@dataclass(frozen=True)
class Part:
    """One Parquet file of a table."""

    name: str
    content: Path | bytes
    partition: tuple[tuple[str, str | None], ...] = ()  # from folders such as year=2024


def find_parts(name: str, folder: Path) -> tuple[list[Part], list[str]]:
    """Return the parts in natural order, and a note on whatever else is there."""
    above = folder.resolve()
    while "=" in above.name or above.name == "data":
        _refuse_table_format(name, above := above.parent)
    parts: list[Part] = []
    others: list[str] = []
    skipped: list[str] = []
    try:
        for path in _walk(name, folder, {}):
            within, suffix = path.relative_to(folder), path.suffix.lower()
            if _is_hidden(path):
                if path.is_dir() or suffix in _PARQUET_SUFFIXES:
                    skipped.append(str(within))
                continue
            with path.open("rb") as file:
                start = file.read(4096)
            if start.startswith(PARQUET_MARK) or suffix in _PARQUET_SUFFIXES:
                parts.append(Part(str(Path(name, within)), path, _partition(within)))
            elif start:
                is_data = _DATA_SUFFIXES.fullmatch(suffix) and (suffix or not _is_prose(path))
                (others if is_data or _RECORDS.match(start) else skipped).append(str(within))
    except OSError as error:
        raise TableError(f"Cannot read {error.filename}, in {name}: {error.strerror}.") from error
    if not parts:
        raise TableError(f"{name} is a folder with no Parquet parts. Give the name of a file.")
    if others:
        raise TableError(
            f"{name} holds data that is not Parquet, whose rows would be left out: "
            f"{listed(others)}. Save it as Parquet, or move it out of the folder."
        )
    return parts, [f"Read the parts of {name}, and not {listed(skipped)}."] if skipped else []


def _walk(name: str, path: Path, seen: dict[Path, Path]) -> Iterator[Path]:
    """Yield the files in a folder, through links, and what is hidden without looking into it."""
    _refuse_table_format(name, path)
    for child in sorted(path.iterdir(), key=_natural_order):
        if _is_hidden(child):
            yield child
            continue
        real = Path(os.path.realpath(child, strict=True))
        first = path if path.resolve().is_relative_to(real) else seen.setdefault(real, child)
        if first != child:
            raise TableError(
                f"{name}: {child} and {first} lead to the same files, whose rows would count "
                "twice. Remove the link, or name the folder that you mean."
            )
        if child.is_dir():
            yield from _walk(name, child, seen)
        elif child.is_file():
            yield child


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda run: run[0].zfill(20), path.name + "/" * path.is_dir())


def _is_hidden(path: Path) -> bool:
    """Spark and its kin keep markers and unfinished parts under such names."""
    return path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name)


def _is_prose(path: Path) -> bool:
    return path.name.isalpha()  # README or LICENSE, where Hive's parts are like 000001_0


def _refuse_table_format(name: str, folder: Path) -> None:
    for log, what in _TABLE_FORMATS.items():
        if any(folder.glob(log)):
            raise TableError(
                f"{name} holds the files of {what} table, among which may be deleted rows. "
                "Export its current rows to Parquet, or read it in Python and pass the frame."
            )


def _partition(within: Path) -> tuple[tuple[str, str | None], ...]:
    pairs = (map(unquote, step.split("=", 1)) for step in within.parts[:-1] if "=" in step)
    return tuple(
        (key, None if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs
    )
