"""Arrow (Feather) and Avro files, which another process turns into Parquet.

Damage to one of these can make Polars end its process, and they have no footer to check first.
"""

import os
import subprocess
import sys

from neurotab.base.errors import TableError
from neurotab.table.io.folder import Part
from neurotab.table.io.parquet import SWITCHES
from neurotab.table.io.source import Source

# By a file's first bytes: its format, and the function of Polars that reads it.
MARKS = {
    b"ARROW1\0\0": ("Arrow", "scan_ipc"),
    b"\xff\xff\xff\xff": ("Arrow", "read_ipc_stream"),
    b"Obj\x01": ("Avro", "read_avro"),
}
_PROGRAM = """
import io, sys, polars
polars.{}(io.BytesIO(sys.stdin.buffer.read())).lazy().sink_parquet(sys.stdout.buffer)
"""


def as_parquet(source: Source, start: bytes) -> Part:
    """Convert the file that begins with `start`, which is one of the `MARKS`."""
    what, reader = next(found for mark, found in MARKS.items() if start.startswith(mark))
    ran = subprocess.run(
        [sys.executable, "-P", "-c", _PROGRAM.format(reader)],
        input=b"".join(chunk for chunk, _ in source.chunks(2**24)),
        capture_output=True,
        env=os.environ | SWITCHES,
    )
    if ran.returncode:
        detail = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = f" ({detail.partition(': ')[2]:.200})" if detail.startswith("polars.") else ""
        raise TableError(
            f"{source.name} is a damaged {what} file, or one that Polars cannot read{reason}. "
            "Save it again, as Parquet if you can."
        )
    return Part(source.name, ran.stdout)
