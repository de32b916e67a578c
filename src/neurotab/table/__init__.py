"""Files and frames in and out, and what their columns mean.

Later layers see a table only as `values`, a float64 matrix of (row, variable), with NaN for a gap.
A `Schema` says what each variable is, and which of the user's columns it belongs to.
"""

from neurotab.table.infer import Typed, infer_columns
from neurotab.table.io.database import Selection, SelectionWithTest, locate, selection_in
from neurotab.table.io.frames import like_input
from neurotab.table.io.read import Data, read_batches, read_table
from neurotab.table.io.scratch import Scratch
from neurotab.table.io.source import Upload
from neurotab.table.io.spill import (
    StoredColumn,
    StoredTable,
    StoredValues,
    narrowest,
    open_table,
)
from neurotab.table.io.write import (
    check_format,
    join_scores,
    write_batches,
    write_stream,
)
from neurotab.table.kinds import KINDS
from neurotab.table.kinds.column import (
    UNSEEN,
    BadCells,
    Column,
    UnusedColumn,
    Variable,
    check_bad_cells,
)
from neurotab.table.records import Record, Records
from neurotab.table.roles import parse_groups, parse_numbers, parse_times, parse_weights
from neurotab.table.schema import Counts, Parsed, Schema, Surprise, count_notes
from neurotab.table.several import Tables, open_tables, sources
from neurotab.table.table import CellError, Table
from neurotab.table.target import Label, Target, Task, infer_target, parse_target

__all__ = [
    "KINDS",
    "UNSEEN",
    "BadCells",
    "CellError",
    "Column",
    "Counts",
    "Data",
    "Label",
    "Parsed",
    "Record",
    "Records",
    "Schema",
    "Scratch",
    "Selection",
    "SelectionWithTest",
    "StoredColumn",
    "StoredTable",
    "StoredValues",
    "Surprise",
    "Table",
    "Tables",
    "Target",
    "Task",
    "Typed",
    "UnusedColumn",
    "Upload",
    "Variable",
    "check_bad_cells",
    "check_format",
    "count_notes",
    "infer_columns",
    "infer_target",
    "join_scores",
    "like_input",
    "locate",
    "narrowest",
    "open_table",
    "open_tables",
    "parse_groups",
    "parse_numbers",
    "parse_target",
    "parse_times",
    "parse_weights",
    "read_batches",
    "read_table",
    "selection_in",
    "sources",
    "write_batches",
    "write_stream",
]
