"""Rows that have one piece of prose pasted into them, perhaps with a word or two changed."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import LARGEST_SHARE, merge_groups, repeating_share
from neurotab.base.sampling import own_random
from neurotab.base.threads import map_on_cores
from neurotab.table import Schema, Table
from neurotab.table.kinds.text import blocks_of, most_copies
from neurotab.table.terms import characters, find_terms, find_words
from neurotab.training.grouping import Structure, join_up_to
from neurotab.training.text.candidates import Candidate

_PASTED_WORDS, _EDITED_WORDS = 5, 8  # from which two texts are not the same, or nearly so, by luck
_HASHES, _SORTED_BY, _SORTINGS = 32, 3, 16
# Shares of their words and pairs that two texts have in common. The closest are linked first, so
# that a crowd of texts from one template cannot hide the true copies among them.
_LIKENESSES = (0.8, 0.6, 0.42)
_MORE_REPEATS = 0.1  # of the test rows, beyond what the training rows lead one to expect


def with_pastes(structure: Structure, table: Table, candidates: Collection[Candidate]) -> Structure:
    """Note the copies in each column of prose, and keep them together as far as that can be."""
    pastes: Ints = np.arange(len(table))
    for candidate in (each for each in candidates if each.is_prose):
        pastes = _with_copies(pastes, candidate.cells(table))
    if pastes.max() + 1 == len(pastes):
        return structure
    join = partial(join_up_to, others=pastes, largest=LARGEST_SHARE * len(pastes))
    loose = None if structure.loose_groups is None else join(structure.loose_groups)
    return replace(structure, pastes=pastes, groups=join(structure.groups), loose_groups=loose)


def _with_copies(groups: Ints, cells: pl.Series) -> Ints:
    parts = map_on_cores(lambda rows: _signatures(cells[rows].to_list()), blocks_of(cells))
    wholes, counts, signatures = map(np.concatenate, zip(*parts, strict=True))
    rows, largest = np.arange(len(cells)), most_copies(len(cells))
    _, first, codes, repeats = np.unique(wholes, True, True, True)
    # More copies than that are a stock phrase, which new rows will have too.
    is_pasted = (counts >= _PASTED_WORDS) & (repeats[codes] <= largest)
    groups = join_up_to(groups, np.where(is_pasted, first[codes], rows), largest)

    # Sorting by a few hashes brings like texts side by side, where all their hashes are compared.
    compared = first[is_pasted[first] & (counts[first] >= _EDITED_WORDS)]
    own, links = signatures[compared], []
    for start in range(0, _HASHES, _HASHES // _SORTINGS):
        keys = own.take(range(start, start + _SORTED_BY), axis=1, mode="wrap").astype(np.int64)
        order = np.argsort(keys @ (1 << 16 * np.arange(_SORTED_BY))[::-1], kind="stable")
        ordered = own[order]
        likeness = np.count_nonzero(ordered[1:] == ordered[:-1], axis=1) / _HASHES
        links.append((compared[order], likeness))
    for least in _LIKENESSES:
        near: Ints = rows
        for ordered_rows, likeness in links:
            if (is_like := likeness >= least).any():
                runs = rows + len(rows)
                runs[ordered_rows] = np.cumsum(np.r_[False, ~is_like])
                near = merge_groups(near, runs)
        groups = join_up_to(groups, near, largest)
    return groups


def _signatures(texts: list[str]) -> tuple[Ints, Ints, Ints]:
    """Each text's hash, its words, and (text, hash) MinHash of those and their pairs.

    Two texts share a hash as often as they share a term (Broder, 1997).
    """
    words = find_words(np, characters(texts))
    lowest = np.full((_HASHES, len(texts)), 2**32 - 1, np.uint32)
    factors = own_random().integers(2**32, size=(_HASHES, 1), dtype=np.uint32) | np.uint32(1)
    for terms in find_terms(np, words, by_letters=False)[:2]:
        owners, starts = np.unique(words.texts[terms.words], return_index=True)
        if owners.size:
            mixed = factors * (terms.hashes >> 32).astype(np.uint32)
            own = np.minimum.reduceat(mixed, starts, axis=1)
            lowest[:, owners] = np.minimum(lowest[:, owners], own)
    return words.wholes, words.counts, (lowest.T ^ lowest.T >> 16).astype(np.uint16)


def check_test_texts(
    schema: Schema, prose: Collection[str], trained: Floats, tested: Floats
) -> tuple[Finding, ...]:
    """Name the columns of `prose` in which the test rows repeat training's texts unduly."""
    findings = []
    for place, variable in enumerate(schema.variables):
        if variable.scale != "hash" or (name := variable.column.name) not in prose:
            continue
        old, new = (own[~np.isnan(own)] for own in (trained[:, place], tested[:, place]))
        usual = repeating_share(np.unique_counts(old).counts) if old.size else 0.0
        if new.size and (share := np.isin(new, old).mean()) > usual + _MORE_REPEATS:
            message = (
                f"In {name!r}, {share:.0%} of the test rows have a training row's text, so the "
                "scores may be too good. Remove them from one of the two tables."
            )
            findings.append(Finding(kind="overlap", columns=(name,), message=message))
    return tuple(findings)
