"""The time and memory of every operation, on tables of many shapes."""
