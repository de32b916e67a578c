"""Which columns are worth trying as text."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from neurotab.base.sampling import random_rows
from neurotab.table import Column, Schema, Table, UnusedColumn
from neurotab.table.kinds.text import is_prose
from neurotab.table.table import as_text
from neurotab.table.terms import Words, characters, find_words
from neurotab.training.options import Options

_JUDGED_ROWS = 1000
_FEWEST_LEVELS = 25
RARE_ROWS = 20  # from which a category is learned well enough by itself
_RARE_SHARE = 0.1  # of the rows, under which rare categories are not worth a trial
_LEAST_WORDS = 1.5  # in an average name
_FEWEST_SHARED_WORDS = 3
_SHORT_WORDS = 15  # in an average text, up to which groups of letters are worth their time
_LONG_WORD = 9  # letters. Such words are phrases, in a script without spaces.
_PHRASE = 6  # letters in an average text, without which it has no parts
_SPACED = 9  # letters between spaces, at most. One of Korean's syllables has two or three.


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A column whose words may help."""

    name: str
    is_asked_for: bool
    is_prose: bool
    by_letters: bool
    is_unspaced: bool  # groups of letters must stand in for its words
    missing: tuple[str, ...]
    size: float  # terms in an average cell, roughly

    def cells(self, table: Table) -> pl.Series:
        """With an empty text for a gap."""
        return as_text(table.column(self.name)).fill_null("")


def find_candidates(table: Table, schema: Schema, options: Options) -> list[Candidate]:
    """Judge by the cells alone. They come in an order that neither names nor places decide."""
    asked = {table.find(name): kind for name, kind in (options.kind or {}).items()}
    markers = {table.find(name): cells for name, cells in options.markers.items()}
    found = []
    for column in filter(_may_be_text, schema.columns):
        name, is_used = column.name, isinstance(column, Column)
        # An estimator must fit, whatever it is given.
        is_asked_for = asked.get(name) == "text" or (options.as_estimator and not schema.used)
        if not is_asked_for and (name in asked or table.cells[name].dtype.is_numeric()):
            continue
        filled = as_text(table.column(name)).drop_nulls()
        if is_used and not is_asked_for and not _has_rare_values(filled):
            continue
        sample = filled.gather(random_rows(len(filled), _JUDGED_ROWS)).to_list()
        texts = list(dict.fromkeys(sample))
        words = find_words(np, characters(texts))
        count, letters = len(words.hashes), int((words.stops - words.starts).sum())
        is_late = _share_of_late_scripts(texts) > 0.5
        is_unspaced = is_late or letters > _LONG_WORD * count
        are_phrases = is_unspaced and letters > _PHRASE * len(texts) and not _have_digits(texts)
        has_parts = count >= _LEAST_WORDS * len(texts) > 0 and (is_used or _share_words(words))
        if is_asked_for or are_phrases or has_parts:
            by_letters = is_unspaced or count <= _SHORT_WORDS * len(texts)
            candidate = Candidate(
                name=name,
                is_asked_for=is_asked_for,
                is_prose=is_prose(filled, texts),
                by_letters=by_letters,
                is_unspaced=is_late and letters > _SPACED * sum(len(t.split()) for t in texts),
                missing=markers.get(name, ()),
                size=(2 * (count + letters) if by_letters else 2.5 * count) / max(len(texts), 1),
            )
            found.append((words.wholes.tobytes(), candidate))
    return [candidate for _, candidate in sorted(found, key=lambda pair: pair[0])]


def _may_be_text(column: Column | UnusedColumn) -> bool:
    if isinstance(column, Column):
        return len(column.categories or ()) >= _FEWEST_LEVELS
    return column.kind_if_kept in ("category", "text")


def _has_rare_values(cells: pl.Series) -> bool:
    counts = cells.unique_counts()
    return counts.filter(counts < RARE_ROWS).sum() >= _RARE_SHARE * len(cells)


def _share_of_late_scripts(texts: Collection[str]) -> float:
    """Of the characters, those from Thai on, where most scripts without spaces lie."""
    joined = "".join(texts)[:5000]
    return sum(character >= "\u0e00" for character in joined) / max(len(joined), 1)


def _have_digits(texts: Collection[str]) -> bool:
    return 2 * sum(any(map(str.isdigit, text)) for text in texts) > len(texts)


def _share_words(words: Words) -> bool:
    """Say whether several words recur. The digits of a serial number only tell a row's place."""
    digits = np.cumsum((words.codes >= ord("0")) & (words.codes <= ord("9")))
    counts = np.unique_counts(words.hashes[digits[words.stops] == digits[words.starts - 1]]).counts
    return len(counts[(counts > 1) & (counts != len(words.wholes))]) >= _FEWEST_SHARED_WORDS
