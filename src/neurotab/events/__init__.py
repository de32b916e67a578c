"""A log and an as-of day in, one row for each subject out."""
