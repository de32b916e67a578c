"""One whole script per tool, as a user would write it for a classic recipe."""
