"""Files that are in none of the formats that neurotab reads, and what to tell their owners."""

import codecs
import re

from neurotab.base.errors import TableError
from neurotab.table.io.source import Source

FORMATS = "CSV, Excel, Parquet, JSON, Arrow or Avro"

# By their first bytes, each enough to tell it from a header such as ORCID or FEA1.
_NOT_TABLES = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"%PDF-": "a PDF document",
    rb"(?s:.{8})DUCK[^,;]\0|\0\x01\0\0Standard (Jet|ACE)": "a database",
    rb"<!DOCTYPE|<!doctype|<html|<HTML|<table[ >]|<TABLE[ >]": "a web page",
    rb"<\?xml": "an XML document",
}
_OTHER_FORMATS = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"\$FL[23]@": "an SPSS file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": "an R file",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"\x80[\x02-\x05][\x95c(\]}]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy file",
    rb"ORC(?s:.{0,40})[\x01-\x08]": "an ORC file",
    rb"\x89HDF": "an HDF5 file",
    rb"FEA1\0{4}": "a Feather file of the first version",
    rb"(?s:.{257})ustar(\0| {2}\0)": "a tar archive",
}
_CONTROLS = frozenset([*range(9), *range(14, 27)])
_CONTROLS_IN_TEXT = 7  # UTF-16 without its mark has a few different ones


def refuse_foreign(source: Source, start: bytes, encoding: str) -> None:
    """Stop at a file that no choice of encoding would turn into a table."""
    if start.startswith(b"SQLite format"):
        raise TableError(
            f"{source.name} is a database, not a table. Export one of its tables as CSV. On the "
            f"command line or in Python, give sqlite:///{source.name} with --table or --query."
        )
    for mark, what in _NOT_TABLES.items():
        if re.match(mark, start):
            raise TableError(f"{source.name} is {what}, not a table. Give {FORMATS}.")
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or re.search(
        "16|32", encoding
    )
    if is_wide:
        return
    is_binary = len(_CONTROLS.intersection(start)) > _CONTROLS_IN_TEXT
    named = (what for mark, what in _OTHER_FORMATS.items() if re.match(mark, start))
    if found := next(named, "in a binary format" if is_binary else None):
        raise TableError(
            f"{source.name} is {found}, which neurotab does not read. Give {FORMATS}, "
            "or read it in Python and pass the frame."
        )
