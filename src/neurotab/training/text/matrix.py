"""A column's vocabulary, its matrix of TF-IDF weights, and its topics. No target is seen."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.groups import dense
from neurotab.base.limits import MAX_TERMS
from neurotab.base.privacy import LISTED_ROWS, STORED_TERM_ROWS
from neurotab.base.sampling import own_random
from neurotab.base.threads import map_on_cores
from neurotab.table import Scratch
from neurotab.table.io.scratch import SpillFile
from neurotab.table.kinds.text import SPARE_BITS, Vocabulary, blocks_of, describe, distinct
from neurotab.table.terms import characters, find_terms, find_words
from neurotab.training.text.linear import Sparse

_WEIGHT_OF_ANY_TEXT = 0.5  # keeps a text of one known term from counting as much as a whole one
_ROWS_AT_ONCE = 50_000
_TEXTS_TO_A_TOPIC, _FEWEST_TOPICS, _SPARE_TOPICS, _PASSES = 300, 16, 8, 2


@dataclass(frozen=True, kw_only=True)
class Lexicon:
    """A vocabulary, and what training knows of its terms. Arrays are (1 + term,)."""

    vocabulary: Vocabulary
    squares: Floats  # float16, of each term's weight
    is_listed: Bools
    sorts: Ints  # each one's place among those of `find_terms`

    @property
    def weights(self) -> Floats:
        """float32. That of the 0 which leads each text only counts towards its length."""
        weights: Floats = np.sqrt(self.squares.astype(np.float32))
        weights[0] = 0.0
        return weights

    def matrix(self, cells: pl.Series, missing: Sequence[str]) -> tuple[Floats, Sparse]:
        """What `describe` gives, and (row, 1 + term) as `TextColumn.trace` scales it."""
        weights, squares = self.weights, self.squares.astype(np.float64)

        def of_block(rows: slice) -> tuple[Floats, Sparse]:
            texts, places = distinct(cells[rows].to_list())
            words = find_words(np, characters(texts))
            terms, starts, new = self.vocabulary.terms_of(np, words)
            described, is_blank = describe(np, words, new, missing)
            scales = (~is_blank / np.sqrt(np.add.reduceat(squares[terms], starts))).astype("f4")
            bounds = np.append(starts, len(terms)).astype(np.int32)
            entries = weights[terms] * np.repeat(scales, np.diff(bounds))
            shape = len(texts), len(weights)
            matrix = sparse.csr_array((entries, terms.astype(np.int32), bounds), shape)
            return described[places], matrix if len(texts) == len(places) else matrix[places]

        described, matrices = zip(*map_on_cores(of_block, blocks_of(cells)), strict=True)
        return np.concatenate(described), sparse.vstack(matrices, format="csr")


def fit_lexicon(cells: pl.Series, holders: Ints, *, by_letters: bool, is_unspaced: bool) -> Lexicon:
    """Keep the terms that enough `holders` have. The rarer weigh more (Spärck Jones, 1972)."""
    holders = dense(holders)

    def of_block(rows: slice) -> list[Ints]:
        """For each sort of term, its hashes, with each one's holder in the spare bits."""
        words = find_words(np, characters(cells[rows].to_list()))
        return [
            terms.hashes & ~SPARE_BITS | holders[rows][words.texts[terms.words]]
            for terms in find_terms(np, words, by_letters=by_letters)
        ]

    sorts = zip(*map_on_cores(of_block, blocks_of(cells)), strict=True)
    found = map_on_cores(_common_terms, list(sorts))
    terms, counts = map(np.concatenate, zip(*found, strict=True))
    sort = np.repeat(np.arange(len(found)), [len(own) for own, _ in found])
    commonest = np.argsort(-counts, kind="stable")[:MAX_TERMS]
    kept = commonest[np.unique(terms[commonest], return_index=True)[1]]
    of_nothing = find_terms(np, find_words(np, characters([])), by_letters=by_letters)
    # Words and pairs can be read. Without spaces, groups of letters must stand in for them.
    is_readable = (sort[kept] < 2) | (is_unspaced & (sort[kept] > 2))
    rarity = 1 - np.log(counts[kept] + 1) / (1 + np.log(holders.max() + 2))
    weights = np.take([each.weight for each in of_nothing], sort[kept]) * rarity
    return Lexicon(
        vocabulary=Vocabulary(hashes=terms[kept], by_letters=by_letters),
        squares=np.square(np.r_[_WEIGHT_OF_ANY_TEXT, weights]).astype(np.float16),
        is_listed=np.r_[False, (counts[kept] >= LISTED_ROWS) & is_readable],
        sorts=np.r_[0, sort[kept]],
    )


def _common_terms(blocks: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The terms that may be stored, and how many holders have each."""
    pairs = np.concatenate(blocks)
    pairs.sort()
    terms = np.r_[pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]] & ~SPARE_BITS
    starts = np.flatnonzero(np.r_[len(terms) > 0, terms[1:] != terms[:-1]])
    counts = np.diff(np.r_[starts, len(terms)])
    return terms[starts[counts >= STORED_TERM_ROWS]], counts[counts >= STORED_TERM_ROWS]


def find_topics(matrix: Sparse, hashes: Floats, most: int) -> Floats:
    """(1 + term, topic): the leading singular vectors (Halko, Martinsson and Tropp, 2011).

    `hashes` shows which rows have one text. It counts once, or it would get a topic to itself.
    """
    matrix = matrix[np.sort(np.unique(hashes, return_index=True)[1])[:_ROWS_AT_ONCE]]
    count = min(max(matrix.shape[0] // _TEXTS_TO_A_TOPIC, _FEWEST_TOPICS), most)
    size = min(count + _SPARE_TOPICS, *matrix.shape)
    basis = own_random().standard_normal((matrix.shape[0], size), np.float32)
    for _ in range(_PASSES):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    loadings = (matrix.T @ basis).astype(np.float64)
    squares, turn = np.linalg.eigh(loadings.T @ loadings)
    kept = np.flatnonzero(squares > 1e-4 * squares.max())[::-1][:count]
    topics: Floats = loadings @ (turn[:, kept] / np.sqrt(squares[kept]))
    return topics.astype(np.float32)


class EveryRow:
    """The matrix of all rows. Where the fits saw only a sample, it waits on disk."""

    def __init__(
        self, described: Floats, parts: Sequence[Sparse | tuple[SpillFile, range]]
    ) -> None:
        self.described, self._parts = described, parts

    @classmethod
    def spilled(
        cls, lexicon: Lexicon, cells: pl.Series, missing: Sequence[str], scratch: Scratch
    ) -> "EveryRow":
        """Work through `cells` a block at a time."""
        file, described, parts = scratch.file(), [], []
        for start in range(0, len(cells), _ROWS_AT_ONCE):
            scratch.progress("Reading text", start / len(cells))
            own, matrix = lexicon.matrix(cells[start : start + _ROWS_AT_ONCE], missing)
            sparse.save_npz(piece := io.BytesIO(), matrix, compressed=False)
            described.append(own)
            parts.append((file, file.put(piece.getbuffer())))
        return cls(np.concatenate(described), parts)

    def times(self, coefficients: Floats) -> Iterator[tuple[slice, Floats]]:
        """The product with (1 + term, output), for one run of rows after another."""
        start = 0
        for part in self._parts:
            matrix: Sparse = part
            if isinstance(part, tuple):
                matrix = sparse.load_npz(io.BytesIO(part[0].get(part[1])))
            yield slice(start, start := start + matrix.shape[0]), matrix @ coefficients
