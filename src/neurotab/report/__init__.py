"""Views of a model and its results, for a terminal and for a browser."""
