"""Each format of file, and Python's frames, into a `Table` and out again."""
