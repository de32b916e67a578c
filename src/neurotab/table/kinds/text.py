"""Free text, as a few numbers: the sum of one row of a table for each term that a cell has.

The table depends on the target and on the folds, so `training/text` makes it. Until then, and for
good if its words do not help, a column of text is set aside.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from neurotab.base.arrays import Array, Floats, Ints, Namespace, Tensor
from neurotab.base.hash_index import HashIndex
from neurotab.base.limits import MAX_TEXT_CHARACTERS
from neurotab.base.threads import map_on_cores
from neurotab.table.kinds.column import (
    UNSURE,
    BadCells,
    Cell,
    Cells,
    Column,
    Fitted,
    Guess,
    Reading,
    Variable,
    unused,
)
from neurotab.table.table import Table, as_text
from neurotab.table.terms import ALONE, Words, characters, find_terms, find_words, spans

PROSE_WORDS = 6  # in an average cell
_ROWS_TO_JUDGE = 10
_CHARACTERS_AT_ONCE = 100_000  # whose arrays stay in the processor's cache
_TERM_BITS = 20  # hold a term's row in the table
SPARE_BITS = (1 << 20) - 1  # the lowest of a term's hash, which are mixed least, and left out
_HASH_BITS = 30
_RARITY_OF_A_GROUP = 0.3
_BLOCKS_WORTH_SCIPY = 10  # which sums five times as fast, but takes a while to import


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """The terms that training met often enough, by their hashes."""

    hashes: Tensor  # int64 (term,), rising
    by_letters: bool  # as `find_terms` takes it

    def find(self, xp: Namespace, hashes: Array) -> Array:
        """Number the known terms from 1. Any other is 0."""
        return self._index.find(xp, hashes & ~SPARE_BITS)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.hashes)

    def terms_of(self, xp: Namespace, words: Words) -> tuple[Array, Array, Array]:
        """Each text's terms once each, led by a 0; where each text's begin; and its new words."""
        terms = find_terms(xp, words, by_letters=self.by_letters)
        found = self.find(xp, xp.concat([each.hashes for each in terms]))
        texts = xp.take(words.texts, xp.concat([each.words for each in terms]))
        leaders = xp.nonzero(words.counts >= 0)[0] << _TERM_BITS
        keys = xp.sort(xp.concat([leaders, (texts << _TERM_BITS) + found]), stable=False)
        own = xp.concat([keys[:1], keys[1:][keys[1:] != keys[:-1]]]) & ((1 << _TERM_BITS) - 1)
        is_new = xp.astype(found == 0, xp.int64)  # The words come first.
        new = xp.take(xp.cumulative_sum(is_new, include_initial=True), words.firsts)
        return own, xp.nonzero(own == 0)[0], new[1:] - new[:-1]


@dataclass(frozen=True, kw_only=True)
class Pushes:
    """The words that most raise and lower one of a text's scores."""

    column: str
    of_class: str | None  # whose chance they change. None means the predicted number.
    up: tuple[str, ...]
    down: tuple[str, ...]


@dataclass(frozen=True)
class Mentions:
    """The terms of some texts that may be named. Arrays are (mention, ...)."""

    terms: Ints  # as `Vocabulary.find` numbers them
    pushes: Floats  # (mention, class), or one for a number: the gain in the text's scores
    rarities: Floats  # from 0 to 1
    joined: str  # the texts
    starts: Ints  # in those
    stops: Ints

    def spelling(self, at: int) -> str:
        """One mention as it was written, on one line."""
        return " ".join(self.joined[self.starts[at] : self.stops[at]].split())


@dataclass(frozen=True, kw_only=True, eq=False)
class TextColumn(Column):
    """Prose, or short names whose parts carry meaning."""

    title: ClassVar[str] = "Texts"
    example: ClassVar[str] = "Arrived late"
    reads_in_bulk: ClassVar[bool] = True

    kind: Literal["text"] = "text"
    vocabulary: Vocabulary
    # (1 + term, 1 + score + topic). The first number is the square of the term's weight, by whose
    # sum a text is scaled to unit length. Sums of float16 are exact in float64, so a text gives the
    # same bits in any order, batch or runtime.
    table: Tensor
    scores: int  # which predict the target: one for each of `classes` or for a number, or two
    classes: tuple[int, ...] = ()
    # A text with no known term gets the usual topics, and its length is held to the usual ones.
    centres: Tensor  # (score + topic,), taken off the sums of any other
    lengths: tuple[float, float]
    is_listed: Tensor  # (1 + term,) readable, and common enough for a report or the service
    words: tuple[Pushes, ...] = ()

    @classmethod
    def guess(cls, cells: Cells) -> Guess | None:
        series = cells.series
        if series.dtype != pl.String or series.count() < _ROWS_TO_JUDGE:
            return None
        # Most columns are plainly too short, and Python sees that soonest.
        if sum(map(len, sample := cells.sample.to_list())) < PROSE_WORDS * len(sample):
            return None
        return Guess(cls) if is_prose(series.drop_nulls(), sample) else None

    @classmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        return unused(cells.name, "free text", "text")

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        topics = self.table.shape[1] - 1 - self.scores
        return (
            Variable(self, "factor", label="length"),
            Variable(self, "novelty", label="share of new words"),
            Variable(self, "hash", label="hash"),
            *(Variable(self, "score", label=f"score {n + 1}") for n in range(self.scores)),
            *(Variable(self, "factor", label=f"topic {n + 1}") for n in range(topics)),
        )

    def is_valid(self) -> bool:
        hashes, table = self.vocabulary.hashes, self.table
        return (
            hashes.dtype == np.int64
            and hashes.shape == (len(table) - 1,)
            and bool((hashes[1:] > hashes[:-1]).all())
            and table.dtype == np.float16
            and table.ndim == 2
            and len(table) <= 1 << _TERM_BITS
            and 0 < self.scores < table.shape[1]
            and bool(np.isfinite(table).all() and (table[:, 0] > 0).all())
            and self.centres.shape == (table.shape[1] - 1,)
            and bool(np.isfinite([*self.centres, *self.lengths]).all())
            and self.is_listed.shape == (len(table),)
        )

    def trace(self, xp: Namespace, packed: Array, *, by_scipy: bool = False) -> Array:
        """`characters` -> float64 (text, variable)."""
        words = find_words(xp, packed)
        terms, starts, new = self.vocabulary.terms_of(xp, words)
        if xp is not np:
            sums = xp.sum_rows(self.table, terms, starts)
        elif by_scipy:
            from scipy.sparse import csr_array

            parts = np.ones(len(terms)), terms, np.append(starts, len(terms))
            sums = csr_array(parts, (len(starts), len(self.table))) @ self._wide_table
        else:
            sums = np.add.reduceat(self.table.take(terms, axis=0).astype(np.float64), starts)
        described, is_blank = describe(xp, words, new, self.missing)
        is_idle = is_blank | (sums[:, 0] == float(self.table[0, 0]))
        summed = sums[:, 1:] / xp.sqrt(sums[:, :1]) - xp.asarray(self.centres)
        (shortest, longest), length = self.lengths, described[:, :1]
        length = xp.where(length < shortest, shortest, xp.where(length > longest, longest, length))
        summed = xp.where(is_idle[:, None], 0.0, summed)
        return xp.concat([length, described[:, 1:], summed], axis=1)

    @cached_property
    def _wide_table(self) -> Floats:
        return self.table.astype(np.float64)

    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        cells = as_text(table.column(name)).fill_null("")
        values, blocks = np.empty((len(cells), len(self.variables))), blocks_of(cells)
        by_scipy = len(blocks) >= _BLOCKS_WORTH_SCIPY

        def read_block(rows: slice) -> None:
            texts, places = distinct(cells[rows].to_list())
            values[rows] = self.trace(np, characters(texts), by_scipy=by_scipy)[places]

        map_on_cores(read_block, blocks)
        odd = {
            "long text": int((cells.str.len_chars() > MAX_TEXT_CHARACTERS).sum()),
            "unknown text": int(np.count_nonzero(_is_unknown(values.T))),
        }
        return Reading(values=values, odd=odd)

    def read_cell(self, cell: Any) -> float | tuple[float, ...]:
        if cell is None:
            cell = ""
        if type(cell) is not str or len(cell) > MAX_TEXT_CHARACTERS:
            return UNSURE
        values = tuple(self.trace(np, characters([cell]))[0].tolist())
        return UNSURE if _is_unknown(values) else values  # so that `read` counts it

    def cell(self, *values: float) -> Cell:
        return None

    def show(self, *values: float) -> str:
        if math.isnan(values[0]):
            return "blank"
        return "no known word" if _is_unknown(values) else "no word that stands out"

    def mentions(self, texts: Sequence[str]) -> Mentions:
        """Find the listed terms. A word is credited with its groups of letters, or its place."""
        packed = characters(texts)
        words = find_words(np, packed)
        terms = find_terms(np, words, by_letters=self.vocabulary.by_letters)
        found = [self.vocabulary.find(np, each.hashes) for each in terms]
        width = len(self.classes) or 1
        scores = (self.table[own, 1 : 1 + self.scores].astype(np.float64) for own in found)
        pushes = [own.reshape(-1, self.scores // width, width).sum(axis=1) for own in scores]
        paired = terms[1].words
        # (terms, pushes, starts, stops) for each sort.
        sorts = [(found[0], pushes[0], words.starts, words.stops)]
        # Words with a comma and a space between them are no phrase.
        is_phrase = words.starts[paired + 1] - words.stops[paired] < 2
        ends = words.starts[paired], words.stops[paired + 1]
        # A word of Chinese is mostly two characters, which say little apart.
        is_one_word = np.minimum(words.codes[ends[0]], words.codes[ends[0] + 1]) >= ALONE
        sorts.append((found[1] * is_phrase, pushes[1] * (1 + is_one_word[:, None]), *ends))
        for size, group, own, push in zip((3, 4), terms[3:], found[3:], pushes[3:], strict=True):
            if group.letters is not None:
                starts = np.maximum(group.letters - 1, words.starts[group.words])
                stops = np.minimum(group.letters + size - 1, words.stops[group.words])
                sorts.append((own, push, starts, stops))
        for each, own in zip(terms[3:], pushes[3:], strict=True):
            np.add.at(pushes[0], each.words, own)
        named, all_pushes, starts, stops = map(np.concatenate, zip(*sorts, strict=True))
        kept = np.flatnonzero(self.is_listed[named])
        rarities = np.sqrt(self.table[named[kept], 0], dtype=np.float64)
        # A rare group of letters is mostly one that straddles two words.
        rarities[kept >= len(found[0]) + len(found[1])] = _RARITY_OF_A_GROUP
        return Mentions(
            named[kept],
            all_pushes[kept],
            rarities,
            " ".join(["", *(text[:MAX_TEXT_CHARACTERS] for text in texts)]),
            *spans(packed, starts[kept], stops[kept]),
        )


KIND = TextColumn


def _is_unknown(values: Sequence[float] | Floats) -> Any:
    """By (variable, ...): no word is known, nor any group of letters, so that all scores are 0."""
    return (values[1] == 1) & (values[3] == 0)


def describe(
    xp: Namespace, words: Words, new: Array, missing: Sequence[str]
) -> tuple[Array, Array]:
    """The variables that need no table, (text, 3), and which texts are blank or a marker."""
    is_blank = words.counts == 0
    for marker in find_words(np, characters(missing)).wholes.tolist() if missing else ():
        is_blank = is_blank | (words.wholes == marker)
    counts, new, hashes = (
        xp.astype(each, xp.float64)
        for each in (words.counts, new, words.wholes & ((1 << _HASH_BITS) - 1))
    )
    length = xp.sqrt(xp.where(is_blank, math.nan, counts))
    described = xp.stack([length, new / xp.where(is_blank, math.nan, counts), hashes], axis=1)
    return xp.where(is_blank[:, None], math.nan, described), is_blank


def is_prose(filled: pl.Series, sample: Sequence[str]) -> bool:
    """Say whether cells are sentences rather than names, and more than a few stock answers."""
    if (words := _average_words(sample)) < PROSE_WORDS:
        return False
    # A long text that recurs was pasted, whereas a shorter one may well be a product's name.
    is_long = words >= 2 * PROSE_WORDS and len(filled) > _ROWS_TO_JUDGE * most_copies(0)
    return len(filled) < filled.hash().n_unique() * (most_copies(0) if is_long else 2)


def most_copies(rows: int) -> float:
    """How often one text may be pasted into a table before it is rather a stock phrase."""
    return max(12, rows / 200)


def _average_words(texts: Sequence[str]) -> float:
    """In a script with spaces or without.

    >>> _average_words(["It came late, and torn."]), _average_words(["送货很慢包装也破"])
    (5.0, 5.0)
    """
    # An ideograph takes three bytes, as does a letter of Thai, and two or three make a word.
    spaced = sum(len(text.split()) for text in texts)
    unspaced = sum(len(text.encode(errors="replace")) - len(text) for text in texts) // 4
    return max(spaced, unspaced + len(texts)) / max(len(texts), 1)


def distinct(texts: Sequence[str]) -> tuple[list[str], Ints]:
    """Each text once, and every text's place among those."""
    seen: dict[str, int] = {}
    places = np.array([seen.setdefault(text, len(seen)) for text in texts], np.intp)
    return list(seen), places


def blocks_of(cells: pl.Series) -> list[slice]:
    """Cut a column of text into runs of rows that can be worked on at once."""
    sizes = cells.str.len_bytes().fill_null(0).clip(0, MAX_TEXT_CHARACTERS).to_numpy() + 10
    ends = sizes.cumsum(dtype=np.int64) // _CHARACTERS_AT_ONCE
    cuts = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(cells)]
    return [slice(start, stop) for start, stop in pairwise(cuts) if stop > start]
