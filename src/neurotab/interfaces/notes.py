"""How the Python API passes on what the command line prints to standard error."""

import warnings
from collections.abc import Iterable


class DataWarning(UserWarning):
    """Something in the data deserves a look, such as a category that training never had."""


def warn(notes: Iterable[str]) -> None:
    """Give all the notes as one warning, at the line that called the public function."""
    if text := "\n".join(notes):
        warnings.warn(text, DataWarning, stacklevel=3)
