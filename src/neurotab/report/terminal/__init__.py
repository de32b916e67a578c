"""Views in plain text, for a terminal and for `print`."""
