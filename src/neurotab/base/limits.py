"""The largest inputs that neurotab accepts. `docs/tables.md` and `docs/text.md` list them."""

MAX_MODEL_HEADER_BYTES = 90_000_000
MAX_MODEL_BYTES = 4_000_000_000

MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 200_000
MAX_TEXT_CHARACTERS = 10_000  # of a cell of free text that are read
MAX_TERMS = 100_000  # in the vocabulary of one column of text
MAX_CELL_BYTES = 1_000_000
MAX_LINE_BYTES = 64_000_000
MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked
MAX_SHEET_CELLS = 100_000_000  # from the first value to the last
MAX_EMPTY_ROWS = 10_000  # in one run, between the values of a sheet
MAX_EMPTY_COLUMNS = 1_000
MAX_EMPTY_CELLS = 10_000_000  # between the values of a sheet, beyond ten for each value
MAX_ARCHIVE_RATIO = 500  # unpacked bytes for each packed byte, beyond MAX_LINE_BYTES
MAX_PAGE_BYTES = 500_000_000  # of Parquet, unpacked
MAX_PARQUET_RATIO = 10_000  # unpacked bytes for each stored byte, beyond MAX_PAGE_BYTES
MAX_JSON_VALUES = 5_000_000  # beyond MAX_JSON_RATIO
MAX_JSON_RATIO = 20  # values for each packed byte
MAX_RECORD_DEPTH = 16  # of records within records that become columns
MAX_RECORD_FIELDS = 1_000  # keys in one column's records, beyond which they are data, not names
MAX_ABSENT_CELLS = 25_000_000  # from keys that a record lacks, beyond MAX_ABSENT_RATIO
MAX_ABSENT_RATIO = 20  # absent cells for each that is there

# The service. `docs/serving.md` lists these.
MAX_BYTES_IN_FLIGHT = 200_000_000  # of all large bodies that are arriving, waiting or being scored
MAX_HEAD_BYTES = 64_000  # a request's address and headers
MAX_HEAD_SECONDS = 10
MAX_STALL_SECONDS = 20  # in which no byte of a body, or of an answer, moves
MIN_BYTES_A_SECOND = 10_000  # of a body, on average, beyond MAX_STALL_SECONDS
