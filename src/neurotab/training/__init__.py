"""The one pipeline from a table to a model: check, split, encode, fit, blend, score."""
