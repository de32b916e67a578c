"""Which columns are worth trying as text, and which rows have the same text pasted into them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from neurotab.base.arrays import Ints
from neurotab.base.groups import LARGEST_SHARE, dense, merge_groups
from neurotab.base.sampling import own_random, random_rows
from neurotab.base.threads import map_on_cores
from neurotab.table import Column, Schema, Table, UnusedColumn
from neurotab.table.kinds.text import blocks_of, is_prose
from neurotab.table.table import as_text
from neurotab.table.terms import Words, characters, find_terms, find_words
from neurotab.training.grouping import Structure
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
_PASTED_WORDS, _EDITED_WORDS = 5, 12  # from which two texts are not the same, or nearly so, by luck
_BANDS, _HASHES_IN_A_BAND = 4, 8


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A column whose words may help."""

    name: str
    is_asked_for: bool
    is_prose: bool
    by_letters: bool
    is_unspaced: bool  # its words are whole phrases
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
        if not is_asked_for and (name in asked or table.cells.schema[name].is_numeric()):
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
                is_prose=is_prose(texts) and 2 * len(texts) > len(sample),
                by_letters=by_letters,
                is_unspaced=is_late and letters > _LONG_WORD / 2 * count,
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


def with_pasted_texts(
    structure: Structure, table: Table, candidates: Collection[Candidate]
) -> Structure:
    """Also keep together the rows whose prose is the same, or the same but for a word or two."""
    for candidate in (each for each in candidates if each.is_prose):
        cells = candidate.cells(table)
        keys = np.concatenate(
            map_on_cores(lambda rows: _keys(cells[rows].to_list()), blocks_of(cells))  # noqa: B023
        )
        loose = structure.loose_groups
        structure = replace(
            structure,
            groups=_with_pastes(structure.groups, keys),
            loose_groups=None if loose is None else _with_pastes(loose, keys),
        )
    return structure


def _with_pastes(groups: Ints, keys: Ints) -> Ints:
    groups = _joined(groups, keys[:, 0], LARGEST_SHARE * len(groups))
    # Texts that fill in one template chain into a crowd, and are no copies of each other.
    largest = min(3 * np.bincount(groups).max() + 10, LARGEST_SHARE * len(groups))
    for band in keys.T[1:]:
        groups = _joined(groups, band, largest)
    return groups


def _joined(groups: Ints, keys: Ints, largest: float) -> Ints:
    """Link the rows that share a key other than 0, but make no group larger than `largest`."""
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    links = (keys != 0) & (counts[codes] > 1) & (counts[codes] <= largest)
    if not links.any():
        return groups
    merged = merge_groups(groups, np.where(links, codes, len(counts) + np.arange(len(keys))))
    fits = np.bincount(merged)[merged] <= largest
    return dense(np.where(fits, merged, len(groups) + groups))


def _keys(texts: list[str]) -> Ints:
    """(text, 1 + band): a hash of all the words, then MinHash of the pairs (Broder, 1997)."""
    words = find_words(np, characters(texts))
    keys = np.zeros((len(texts), 1 + _BANDS), np.int64)
    keys[:, 0] = words.wholes * (words.counts >= _PASTED_WORDS)
    if (is_long := words.counts >= _EDITED_WORDS).any():
        pairs = find_terms(np, words, by_letters=False)[1]
        hashes = (pairs.hashes[is_long[words.texts[pairs.words]]] >> 32).astype(np.uint32)
        sizes = words.counts[is_long] - 1
        factors = own_random().integers(2**32, size=(_BANDS * _HASHES_IN_A_BAND, 1), dtype="u4") | 1
        lowest = np.minimum.reduceat(factors * hashes, sizes.cumsum() - sizes, axis=1)
        mixed = (lowest.astype(np.int64) * factors).reshape(_BANDS, _HASHES_IN_A_BAND, -1)
        keys[is_long, 1:] = mixed.sum(axis=1).T
    return keys
