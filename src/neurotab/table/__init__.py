"""Files and frames in and out, and what their columns mean.

Later layers see a table only as `values`, a float64 matrix of (row, used column). A number is
itself, a date is days since 1970-01-01, a category is its index in `Column.levels` (-1 if training
never had it), and a gap is NaN.
"""

from neurotab.table.columns import BadCells, Column, Kind, Label, Style, Target, Task
from neurotab.table.frames import like_input
from neurotab.table.inference import Typed, infer_columns
from neurotab.table.parsing import (
    Counts,
    Parsed,
    Surprise,
    check_bad_cells,
    count_notes,
    parse_columns,
)
from neurotab.table.reading import Data, read_batches, read_table
from neurotab.table.records import RecordParser
from neurotab.table.roles import parse_groups, parse_numbers, parse_times, parse_weights
from neurotab.table.scratch import Scratch
from neurotab.table.sources import Upload
from neurotab.table.stored import StoredColumn, StoredTable, StoredValues, narrowest, open_table
from neurotab.table.table import CellError, Table
from neurotab.table.targets import infer_target, parse_target
from neurotab.table.writing import check_format, csv_bytes, join_scores, write_batches

__all__ = [
    "BadCells",
    "CellError",
    "Column",
    "Counts",
    "Data",
    "Kind",
    "Label",
    "Parsed",
    "RecordParser",
    "Scratch",
    "StoredColumn",
    "StoredTable",
    "StoredValues",
    "Style",
    "Surprise",
    "Table",
    "Target",
    "Task",
    "Typed",
    "Upload",
    "check_bad_cells",
    "check_format",
    "count_notes",
    "csv_bytes",
    "infer_columns",
    "infer_target",
    "join_scores",
    "like_input",
    "narrowest",
    "open_table",
    "parse_columns",
    "parse_groups",
    "parse_numbers",
    "parse_target",
    "parse_times",
    "parse_weights",
    "read_batches",
    "read_table",
    "write_batches",
]
