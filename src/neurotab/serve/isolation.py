"""Reading an uploaded Parquet file in a process of its own, before the service does.

The reader catches damage by its counts. But a file can be built so that they all agree, and yet a
page makes Polars ask for more memory than exists. That raises no error: it ends the process.
"""

import subprocess
import sys
from contextlib import suppress

from neurotab.base.errors import NeurotabError, TableError
from neurotab.table import Upload, read_batches
from neurotab.table.io.footer import PARQUET_MARK


def check_in_subprocess(upload: Upload) -> None:
    """Refuse a file that would end the service. Any lesser fault is left for the real reading."""
    if upload.content.startswith(PARQUET_MARK):
        command = [sys.executable, "-P", "-m", __name__]
        if subprocess.run(command, input=upload.content, capture_output=True).returncode:
            raise TableError(f"{upload.name} is a damaged Parquet file. Save it again.")


if __name__ == "__main__":
    with suppress(NeurotabError):
        for _ in read_batches("-"):
            pass
