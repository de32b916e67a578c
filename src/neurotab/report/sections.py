"""A view as plain text and tables, which the terminal and the HTML report both lay out.

Names stand whole in a section. It is for the layout to wrap them.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    """A heading, some sentences, a table, and more sentences."""

    title: str
    sentences: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # the first row holds the heads
    remarks: Sequence[str] = ()
    names: int = 1  # how many of the table's first columns hold names and not figures
    ends_in_words: bool = False  # its last column holds sentences
    optional: Sequence[int] = ()  # columns that a narrow terminal may drop, the first to go first
    stressed: int | None = None  # the row of the table that the sentences are about
    is_alarm: bool = False  # it says that the scores, or the model, cannot be trusted
